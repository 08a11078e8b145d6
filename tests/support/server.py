"""A scripted OpenAI-compatible server on loopback."""

import json
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Call:
    body: dict
    headers: dict

    @property
    def text(self):
        """The prompt, or the text of all messages. Token ids, if the back end sent those."""
        if "messages" not in self.body:
            return self.body["prompt"]
        contents = [message["content"] for message in self.body["messages"]]
        parts = [p for c in contents for p in ([{"text": c}] if isinstance(c, str) else c)]
        return "\n".join(part["text"] for part in parts if "text" in part)


@dataclass
class Raw:
    """A response exactly as given."""

    body: object
    status: int = 200


@dataclass
class Cut:
    """A reply that ran into the token cap."""

    text: str | None


class LoopbackServer(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, handler):
        super().__init__(("127.0.0.1", 0), handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, request, client_address):
        """Tests kill their clients."""

    def close(self):
        self.shutdown()
        self.server_close()


class QuietHandler(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def respond(self, status, payload, length=None):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(length or len(payload)))
        self.end_headers()
        self.wfile.write(payload)


class _ModelHandler(QuietHandler):
    def do_POST(self):
        call = Call(json.loads(self.rfile.read(int(self.headers["Content-Length"]))), dict(self.headers))
        self.server.calls.append(call)
        time.sleep(self.server.latency)
        reply = self.server.reply(call)
        if not isinstance(reply, Raw):
            text, reason = (reply.text, "length") if isinstance(reply, Cut) else (reply, "stop")
            choice = {"index": 0, "text": text, "message": {"content": text}, "finish_reason": reason}
            reply = Raw({"choices": [choice]})
        self.respond(reply.status, json.dumps(reply.body).encode())


class ModelServer(LoopbackServer):
    """`reply(call)` gives text, None (null content), a Cut or a Raw. `calls` holds what was asked."""

    def __init__(self, reply, latency=0.0):
        self.reply, self.latency, self.calls = reply, latency, []
        super().__init__(_ModelHandler)

    def chat_args(self, model="scripted", **more):
        """`--model_args` for `local-chat-completions`."""
        arguments = {"model": model, "base_url": f"{self.url}/v1/chat/completions", "max_retries": 1, **more}
        return ",".join(f"{key}={value}" for key, value in arguments.items())
