import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import numpy as np
import pytest

from lm_eval_idiomalign.embedding import endpoint, loading


@pytest.fixture
def server(monkeypatch):
    """An embeddings endpoint whose vector for a text is (its length, 1), listed last to first."""
    monkeypatch.setattr(endpoint, "_BACKOFF", 0)
    monkeypatch.delenv(endpoint.KEY_VARIABLE, raising=False)
    loading._load.cache_clear()
    state = SimpleNamespace(requests=[], script=[], most_texts=2048, as_numbers=False)

    def entry(index, text):
        vector = np.array([len(text), 1], "<f4")
        value = vector.tolist() if state.as_numbers else base64.b64encode(vector.tobytes()).decode()
        return {"index": index, "embedding": value}

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            state.requests.append(SimpleNamespace(path=self.path, headers=self.headers, **body))
            if state.script:
                status, reply = state.script.pop(0)
            elif len(body["input"]) > state.most_texts:
                status, reply = 413, {"error": "too many inputs"}
            else:
                status, reply = 200, {"data": [entry(*one) for one in enumerate(body["input"])][::-1]}
            content = json.dumps(reply).encode()
            self.send_response(status)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

        def log_message(self, *args):
            pass

    httpd = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()

    def stop():
        httpd.shutdown()
        httpd.server_close()

    state.url, state.stop = f"http://127.0.0.1:{httpd.server_port}/v1", stop
    state.spec = f"{state.url}#org/model"
    yield state
    stop()
