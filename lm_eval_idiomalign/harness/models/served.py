"""Asks an API back end's server, one request at a time from each of several threads."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from lm_eval_idiomalign.asking import chat
from lm_eval_idiomalign.asking.adjusting import Adjuster
from lm_eval_idiomalign.asking.chat import CAP_NAMES, ChatRequest
from lm_eval_idiomalign.asking.client import ChatClient, default_timeout
from lm_eval_idiomalign.asking.faults import Fault, fault_of
from lm_eval_idiomalign.asking.spending import Claims
from lm_eval_idiomalign.core.replies import Reply
from lm_eval_idiomalign.core.secrets import header_value, headers_from, hide
from lm_eval_idiomalign.harness.compat import models as compat
from lm_eval_idiomalign.harness.models import caps, decoding, pictures, servers
from lm_eval_idiomalign.harness.models.backends import BackEnd, Context
from lm_eval_idiomalign.harness.models.prompts import OnReply, Prompt, SeedOf


class SdkCall:
    """Asks a stock chat back end's server through the provider's SDK."""

    def __init__(self, back_end: BackEnd, client: ChatClient, seed_of: SeedOf) -> None:
        self.back_end, self.client, self.seed_of = back_end, client, seed_of

    def write(self, prompts: Sequence[Prompt], on_reply: OnReply, claims: Claims | None) -> None:
        requests = [
            _request(prompt, servers.messages_of(_context(self.back_end, prompt)), prompt.cap, self.seed_of)
            for prompt in prompts
        ]
        self.client.ask(requests, on_reply, claims)


class ApiCall:
    """Asks through any other API back end, which builds the body and posts it. We read the response."""

    def __init__(
        self,
        back_end: BackEnd,
        given: Mapping[str, Any],
        seed_of: SeedOf,
        headers_variable: str,
        own_key: bool,
    ) -> None:
        self.back_end, self.lm, self.seed_of = back_end, back_end.lm, seed_of
        stock = self.lm.model_call.__module__.startswith("lm_eval.")
        threads = stock or compat.asked_concurrency(self.lm) > 1
        self._dispatcher, self._adjuster = servers.dispatcher(self.lm, given, threads), Adjuster()
        # The harness's default window is a guess. Without the user's word, the server says what fits.
        self._knows_window = back_end.window != compat.STOCK_WINDOW or "max_length" in given
        self._timeout = self.lm.timeout if self.lm.timeout != compat.STOCK_TIMEOUT else None
        self._headers = {k: header_value(str(v), f"The header {k}") for k, v in self.lm.header.items()}
        is_litellm = back_end.is_a("LiteLLMChatCompletion")
        self._routing = (
            _litellm_routing(self.lm, headers_from(headers_variable), own_key) if is_litellm else {}
        )

    def write(self, prompts: Sequence[Prompt], on_reply: OnReply, claims: Claims | None) -> None:
        self._dispatcher.run(
            [self._prepare(prompt) for prompt in prompts],
            lambda item: self._adjuster.send(
                item[0], lambda sent, refused: self._call(item[1], sent, refused)
            ),
            on_reply,
            lambda item: item[0].name,
            lambda item: self._seconds(item[0]),
            claims,
        )

    def _prepare(self, prompt: Prompt) -> tuple[ChatRequest, Any]:
        """The request, and its prompt in the form that the back end sends."""
        cap, message = prompt.cap, _context(self.back_end, prompt)
        if self._knows_window:
            cap = caps.fit_cap(self.back_end, prompt.context, prompt.picture, cap)
        if self.lm.tokenized_requests:
            message = self.lm.tok_encode(message, add_special_tokens=self.lm.add_bos_token)
        return _request(prompt, [], cap, self.seed_of), message

    def _seconds(self, request: ChatRequest) -> float:
        return float(self._timeout or default_timeout(request.cap))

    def _call(self, message: Any, request: ChatRequest, refused: frozenset[str]) -> Reply:
        settings = {name: value for name, value in request.settings.items() if name != "seed"}
        body = compat.payload(self.lm, message, settings, request.seed)
        if "temperature" in body:  # The OpenAI back end sets 1 for any model with a 5 in its name.
            body["temperature"] = settings.get("temperature", 0)
        if not refused.isdisjoint(CAP_NAMES):
            other_name = dict(zip(CAP_NAMES, reversed(CAP_NAMES), strict=True))
            body = {other_name.get(name, name): value for name, value in body.items()}
        body = {name: value for name, value in body.items() if name in CAP_NAMES or name not in refused}
        routing = self._routing | {"timeout": self._seconds(request)} if self._routing else {}
        try:
            response = compat.post(
                self.lm, message, settings, body | routing, self._seconds(request), self._headers
            )
        except Exception as error:
            raise fault_of(error) or error from None
        reply = self._read(response)
        # A body of another shape may hold the temperature anywhere.
        unseen = {} if "temperature" in refused else {"temperature": settings.get("temperature", 0)}
        sent = {name: value for name, value in chat.decoding_of(body).items() if name in (*settings, "seed")}
        return replace(reply, decoding=unseen | sent)

    def _read(self, response: Any) -> Reply:
        """How it ended, where the response has a known shape, and the text that the back end finds in it."""
        fields = response if isinstance(response, dict) else {}
        reply = None
        if "choices" in fields or fields.get("error"):
            reply = chat.read_openai(response)
        elif fields.get("type") == "message":
            reply = chat.read_anthropic(response)
        parsed = None
        with suppress(LookupError, TypeError, ValueError, AttributeError):
            [parsed] = self.lm.parse_generations(outputs=response)
        text = hide(parsed.encode(errors="replace").decode()) if isinstance(parsed, str) else None
        if reply is None:
            if not (text and text.strip()):
                raise Fault("passing", f"a response that holds no reply: {response}")
            return Reply(text)
        end = getattr(self.lm, "think_end_token", None)
        if end and reply.ending == "cut" and end not in reply.text:
            return replace(reply, text="")
        return replace(reply, text=text) if text and reply.ending != "refused" else reply


def _litellm_routing(lm: Any, headers: dict[str, str], own_key: bool) -> dict[str, Any]:
    """The address, headers and key for litellm. The harness gives it none, so it would use its defaults."""
    routing: dict[str, Any] = {"max_retries": 0}
    if lm.base_url:
        routing["api_base"] = lm.base_url.removesuffix("/chat/completions")
    if headers:
        routing["extra_headers"] = headers
    if own_key:
        routing["api_key"] = lm.api_key or "none"
    return routing


def _context(back_end: BackEnd, prompt: Prompt) -> Context:
    context = back_end.as_message(prompt.context)
    return pictures.attach(back_end, context, prompt.picture)[0] if prompt.picture else context


def _request(prompt: Prompt, messages: list[dict[str, Any]], cap: int, seed_of: SeedOf) -> ChatRequest:
    chosen = decoding.chosen_fields(prompt.settings)
    return ChatRequest(messages, prompt.settings_with(cap), seed_of(prompt), chosen, prompt.name)
