"""A loopback chat server that answers at once, in a process of its own."""

import multiprocessing
from collections.abc import Callable
from multiprocessing.connection import Connection

from tests.support.server import Call, ModelServer


def start(reply: Callable[[Call], str]) -> str:
    """Returns its `base_url`. It ends with this process."""
    ours, theirs = multiprocessing.Pipe()
    multiprocessing.get_context("fork").Process(target=_serve, args=(reply, theirs), daemon=True).start()
    return f"{ours.recv()}/v1/chat/completions"


def _serve(reply: Callable[[Call], str], parent: Connection) -> None:
    def forgetting(call: Call) -> str:
        server.calls.clear()
        return reply(call)

    server = ModelServer(forgetting, keep_alive=True)
    parent.send(server.url)
    parent.recv()
