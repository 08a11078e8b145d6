"""Calls a chat server through its provider's SDK, with our own retries, address and headers."""

import importlib
import json
import ssl
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from msgspec.structs import replace

from lm_eval_idiomalign.asking import chat
from lm_eval_idiomalign.asking.adjusting import Adjuster
from lm_eval_idiomalign.asking.chat import CAP_NAMES, Body, ChatRequest, Hide
from lm_eval_idiomalign.asking.dispatch import Dispatcher
from lm_eval_idiomalign.asking.faults import Fault, fault_of
from lm_eval_idiomalign.asking.spending import Claims
from lm_eval_idiomalign.core.replies import Reply

_TIME_TO_START = 300
_SLOWEST_TOKENS_A_SECOND = 5
_TIME_TO_CONNECT = 30
_SDK_HEADERS = (
    *("host", "accept", "accept-encoding", "connection", "user-agent"),
    *("content-type", "content-length", "anthropic-version"),
)


def default_timeout(cap: int) -> float:
    """Seconds in which even a slow server writes `cap` tokens."""
    return _TIME_TO_START + cap / _SLOWEST_TOKENS_A_SECOND


@dataclass(frozen=True)
class ChatServer:
    provider: Literal["openai", "anthropic"]
    url: str
    """The whole address that requests are posted to."""
    model: str
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    """The key among them. No other credential is sent."""
    cap_name: str = "max_tokens"
    timeout: float | None = None
    verify: bool | str = True
    """Whether to check the server's certificate, or the file of the authority to check it by."""
    think_end_token: str | None = None

    def body(self, request: ChatRequest, refused: frozenset[str] = frozenset()) -> Body:
        """The JSON that is sent for `request`."""
        if self.provider == "anthropic":
            body = chat.anthropic_body(self.model, request)
        else:
            other_name = next(name for name in CAP_NAMES if name != self.cap_name)
            cap_name = self.cap_name if refused.isdisjoint(CAP_NAMES) else other_name
            body = chat.openai_body(self.model, request, cap_name)
        return {name: value for name, value in body.items() if name in CAP_NAMES or name not in refused}

    def read(self, response: Any, sent: Body, hide: Hide | None = None) -> Reply:
        """The reply in the decoded `response` to the body `sent`. Raises `Fault` if there is none."""
        reply = (chat.read_anthropic if self.provider == "anthropic" else chat.read_openai)(response, hide)
        text, end = reply.text, self.think_end_token
        if end:
            still_thinking = reply.ending == "cut" and end not in text
            text = "" if still_thinking else text.split(end)[-1].lstrip()
        return replace(reply, text=text, decoding=chat.decoding_of(sent))


class ChatClient:
    def __init__(self, server: ChatServer, dispatcher: Dispatcher) -> None:
        self.server = server
        self.dispatcher = dispatcher
        self._adjuster = Adjuster()

    def ask(
        self,
        requests: Sequence[ChatRequest],
        on_reply: Callable[[int, Reply], None],
        claims: Claims | None = None,
    ) -> None:
        """Call `on_reply(index, reply)` in this thread as each reply arrives. It may raise to stop."""
        if not requests:
            return
        sdk = self._sdk  # Made here, so that the threads share one.

        def send(request: ChatRequest) -> Reply:
            return self._adjuster.send(request, lambda sent, refused: self._call(sdk, sent, refused))

        self.dispatcher.run(requests, send, on_reply, lambda request: request.name, self._timeout, claims)

    def _call(self, sdk: Any, request: ChatRequest, refused: frozenset[str]) -> Reply:
        body, seconds = self.server.body(request, refused), self._timeout(request)
        timeout = self._library.Timeout(seconds, connect=min(seconds, _TIME_TO_CONNECT))
        try:
            # As bytes, because the SDK's types do not hold what other servers really send.
            content = sdk.post(self.server.url, body=body, cast_to=bytes, options={"timeout": timeout})
        except self._library.APIError as error:
            raise fault_of(error) or Fault("passing", str(error)) from None
        text = content.decode(errors="replace")
        try:
            response = json.loads(text)
        except ValueError:
            raise Fault("passing", f"a response that is not JSON: {text}") from None
        return self.server.read(response, body)

    def _timeout(self, request: ChatRequest) -> float:
        return self.server.timeout or default_timeout(request.cap)

    @cached_property
    def _library(self) -> Any:
        return importlib.import_module(self.server.provider)

    @cached_property
    def _sdk(self) -> Any:
        library, verify = self._library, self.server.verify
        http = library.DefaultHttpxClient(
            verify=ssl.create_default_context(cafile=verify) if isinstance(verify, str) else verify,
            follow_redirects=False,  # The key would follow too.
            event_hooks={"request": [self._set_headers]},
        )
        kind = library.Anthropic if self.server.provider == "anthropic" else library.OpenAI
        # With no key or address, the SDK would take them from the environment.
        return kind(api_key="unused", base_url=self.server.url, max_retries=0, http_client=http)

    def _set_headers(self, request: Any) -> None:
        """Send our headers alone: the SDKs add those that they find in OPENAI_* and ANTHROPIC_* variables."""
        for name in list(request.headers):
            if name.lower() not in _SDK_HEADERS:
                del request.headers[name]
        request.headers.update(self.server.headers)
