"""A scripted OpenAI-compatible server on loopback."""

import json
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any


@dataclass
class Call:
    body: dict[str, Any]
    headers: dict[str, Any]
    path: str = ""

    def header(self, name: str) -> Any:
        return next((value for key, value in self.headers.items() if key.lower() == name.lower()), None)

    @property
    def cap(self) -> Any:
        return self.body.get("max_tokens") or self.body.get("max_completion_tokens")

    @property
    def text(self) -> Any:
        """The prompt, or the text of all messages. Token ids, if the back end sent those."""
        if "messages" not in self.body:
            return self.body["prompt"]
        contents = [message["content"] for message in self.body["messages"]]
        parts = [p for c in contents for p in ([{"text": c}] if isinstance(c, str) else c)]
        return "\n".join(part["text"] for part in parts if "text" in part)


@dataclass
class Raw:
    """A response exactly as given. Bytes are sent as they are, anything else as JSON."""

    body: Any
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)


HANG_UP = Raw(None, status=0)
"""The server closes the connection without a response."""


def error(status: int, message: str, headers: dict[str, str] | None = None, **fields: Any) -> Raw:
    return Raw({"error": {"message": message, **fields}}, status, headers or {})


def completion(text: Any, reason: str = "stop", **more: Any) -> Raw:
    choice = {"index": 0, "text": text, "message": {"content": text}, "finish_reason": reason}
    return Raw({"choices": [choice], **more})


def anthropic_message(*blocks: Any, reason: str = "end_turn") -> Raw:
    content = [{"type": "text", "text": block} if isinstance(block, str) else block for block in blocks]
    usage = {"input_tokens": 10, "output_tokens": 5}
    return Raw(
        {"type": "message", "model": "claude", "content": content, "stop_reason": reason, "usage": usage}
    )


FAULTS = {
    "error under 200": Raw({"error": {"code": 502, "message": "Provider returned error"}}),
    "finish_reason error": completion("At first sight the answer is A, but", "error"),
    "out of resources": completion("At first sight the answer is A, but", "insufficient_system_resource"),
    "429": error(429, "Rate limit reached", {"Retry-After": "0"}),
    "400 while loading": error(400, "model is loading"),
    "500": error(500, "The server had an error"),
    "529": error(529, "Overloaded", type="overloaded_error"),
    "a proxy's page": Raw(b"<html>Bad gateway</html>", 502),
    "a page under 200": Raw(b"<html>Back soon</html>"),
    "no choices": Raw({"choices": []}),
    "null content": completion(None),
    "hang-up": HANG_UP,
}
"""Responses that must be waited out and never scored."""

REFUSALS = {
    "400 content_filter": error(400, "The response was filtered", code="content_filter", param="prompt"),
    "finish_reason content_filter": completion("The answer is A", "content_filter"),
    "finish_reason refusal": completion(None, "refusal"),
}
"""The ways in which a provider's filter withholds one reply."""


@dataclass
class Cut:
    """A reply that ran into the token cap."""

    text: str | None


class LoopbackServer(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, handler: type[BaseHTTPRequestHandler], port: int = 0) -> None:
        super().__init__(("127.0.0.1", port), handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Tests kill their clients."""

    def close(self) -> None:
        self.shutdown()
        self.server_close()


class QuietHandler(BaseHTTPRequestHandler):
    def log_message(self, *args: Any) -> None:
        pass

    def respond(
        self, status: int, payload: bytes, length: int | None = None, headers: dict[str, str] | None = None
    ) -> None:
        self.send_response(status)
        for name, value in (headers or {}).items():
            self.send_header(name, value)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(length or len(payload)))
        self.end_headers()
        self.wfile.write(payload)


class _ModelHandler(QuietHandler):
    server: "ModelServer"

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        call = Call(body, dict(self.headers), self.path)
        self.server.calls.append(call)
        time.sleep(self.server.latency)
        reply = self.server.reply(call)
        if not isinstance(reply, Raw):
            reply = completion(reply.text, "length") if isinstance(reply, Cut) else completion(reply)
        if reply is not HANG_UP:
            payload = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
            self.respond(reply.status, payload, headers=reply.headers)


class _KeptAliveHandler(_ModelHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True


class ModelServer(LoopbackServer):
    """`reply(call)` gives text, None (null content), a Cut or a Raw. `calls` holds what was asked."""

    def __init__(
        self, reply: Callable[[Call], Any], latency: float = 0.0, keep_alive: bool = False, port: int = 0
    ) -> None:
        self.reply, self.latency = reply, latency
        self.calls: list[Call] = []
        super().__init__(_KeptAliveHandler if keep_alive else _ModelHandler, port)

    def chat_args(self, model: str = "scripted", **more: Any) -> str:
        """`--model_args` for `local-chat-completions`."""
        arguments = {"model": model, "base_url": f"{self.url}/v1/chat/completions", "max_retries": 1, **more}
        return ",".join(f"{key}={value}" for key, value in arguments.items())
