"""Serves the page on which a person plays. The server holds the game, and the answer with it."""

import secrets
import sys
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, get_args
from urllib.parse import parse_qs

import msgspec

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.settings import cache_dir
from lm_eval_idiomalign.core.text import digest
from lm_eval_idiomalign.lotbench.items import picture_format
from lm_eval_idiomalign.lotbench.play.sitting import Action, Sitting
from lm_eval_idiomalign.lotbench.play.view import WEB, render

HOST = "127.0.0.1"
MAX_FORM_BYTES = 8192

_PATIENCE = 1.0
"""Seconds for which a move waits for the judge, before the page says that it is waiting."""
_FILES = {"page.css": "text/css", "page.js": "text/javascript"}
_ELSEWHERE = (
    b"This is not the game's address, so nothing was played. Open the address that "
    b"`idiomalign lotbench play` printed. Every earlier move is saved."
)
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; "
    "form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Page(ThreadingHTTPServer):
    """Serves a sitting on loopback, under a path that other users and other sites cannot guess.

    A folder keeps its address where it can, so that an open tab outlives a restart.
    """

    def __init__(self, sitting: Sitting, port: int = 0) -> None:
        # Not in the folder itself, which people share.
        kept = cache_dir() / "play" / f"{digest(str(sitting.folder.path.resolve()))}.json"
        last_port, self.root = _last_address(kept)
        for tried in [port] if port else [last_port, 0]:
            try:
                super().__init__((HOST, tried), _Handler)
                break
            except OSError as error:
                reason = error.strerror
        else:
            raise IdiomAlignError(f"Cannot listen on port {tried} ({reason}). Try --port 0.")
        self.sitting = sitting
        self.url = f"http://{HOST}:{self.server_port}{self.root}"
        with suppress(OSError):
            kept.parent.mkdir(parents=True, exist_ok=True)
            kept.touch(0o600)
            kept.write_bytes(msgspec.json.encode((self.server_port, self.root)))

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exc_info()[1], ConnectionError):  # A tab that was closed is no error.
            super().handle_error(request, client_address)


def _last_address(file: Path) -> tuple[int, str]:
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode(file.read_bytes(), type=tuple[int, str])
    return 0, f"/{secrets.token_urlsafe(16)}/"


class _Handler(BaseHTTPRequestHandler):
    server: Page
    timeout = 30

    def do_GET(self) -> None:
        if (route := self._route()) is None:
            return
        with self.server.sitting.lock:
            found = self._content(route, self.server.sitting)
        if found:
            self._send(HTTPStatus.OK, *found)
        else:
            self._send(HTTPStatus.NOT_FOUND, b"Not found.")

    def _content(self, route: str, sitting: Sitting) -> tuple[bytes, str] | None:
        if route == "":
            return render(sitting).encode(), "text/html; charset=utf-8"
        if route == "waiting":
            return sitting.turn.encode() if sitting.waiting else b"", "text/plain"
        if route in _FILES:
            return (WEB / route).read_bytes(), _FILES[route]
        if sitting.match.pictures and not sitting.finished and route == f"picture/{sitting.position + 1}":
            picture = sitting.match.items.pictures([sitting.item])[sitting.item.id]
            return picture, f"image/{picture_format(picture, route)}"
        return None

    def do_POST(self) -> None:
        if self._route() is None:
            return
        length = self.headers.get("Content-Length", "")
        if not (length.isdecimal() and len(length) < 9 and int(length) <= MAX_FORM_BYTES):
            self._send(
                HTTPStatus.REQUEST_ENTITY_TOO_LARGE, b"A move needs a Content-Length of at most 8 KiB."
            )
            return
        fields = parse_qs(self.rfile.read(int(length)).decode(errors="replace"))
        form: dict[str, Any] = {name: values[0] for name, values in fields.items()}
        if (action := form.get("do", "play")) in get_args(Action):
            self.server.sitting.act(form.get("turn", ""), action, form.get("text", ""))
            self.server.sitting.wait(_PATIENCE)
        self._send(HTTPStatus.SEE_OTHER, b"", Location=self.server.root)

    def _route(self) -> str | None:
        """The path below the root; None, with the refusal sent, for another host, origin or root."""
        host, root = self.headers.get("Host", ""), self.server.root
        # Any port, because a tunnel to a remote machine may change it.
        local = host.partition(":")[0] in (HOST, "localhost")
        ours = self.headers.get("Origin", f"http://{host}") == f"http://{host}"
        if local and ours and secrets.compare_digest(self.path[: len(root)].encode(), root.encode()):
            return self.path[len(root) :]
        self._send(HTTPStatus.FORBIDDEN, _ELSEWHERE)
        return None

    def _send(self, status: HTTPStatus, body: bytes, kind: str = "text/plain", **headers: str) -> None:
        self.send_response(status)
        for name, value in {**_HEADERS, **headers, "Content-Type": kind, "Content-Length": len(body)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """Requests hold the secret path, and would bury the address in the terminal."""
