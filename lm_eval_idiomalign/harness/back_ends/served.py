"""Asks an API back end's server, one request at a time from each of several threads.

The body, the post and the reading are ours, unless the back end's class has its own.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from msgspec.structs import replace

from lm_eval_idiomalign.core.replies import Reply
from lm_eval_idiomalign.core.secrets import header_value, headers_from, hider
from lm_eval_idiomalign.core.settings import share
from lm_eval_idiomalign.harness.back_ends import pictures
from lm_eval_idiomalign.harness.back_ends.batched import BatchCall
from lm_eval_idiomalign.harness.compat import back_ends as compat
from lm_eval_idiomalign.models import chat, decoding
from lm_eval_idiomalign.models.adjusting import Adjuster, ReplyAttempt
from lm_eval_idiomalign.models.back_end import BackEnd
from lm_eval_idiomalign.models.budget import Claims
from lm_eval_idiomalign.models.chat import CAP_NAMES, Body, ChatRequest
from lm_eval_idiomalign.models.decoding import OnReply, Query, SeedOf
from lm_eval_idiomalign.models.faults import Down, Fault, Silence, fault_of
from lm_eval_idiomalign.models.transport import Transport, default_timeout

# The harness's own bodies keep four stop strings, add empty ones, and sample for a model with 5 in its name.
_BODIES: dict[str, Callable[[str, ChatRequest], Body]] = {
    "LocalChatCompletion": chat.openai_body,
    "OpenAIChatCompletion": partial(chat.openai_body, cap_name="max_completion_tokens"),
    "AnthropicChat": chat.anthropic_body,
}
_SILENCES = 5
"""After so many, a prompt may be the cause."""


class ServerCall(BatchCall):
    """`role` starts the names of a judge's or writer's variables. It is empty for the model under test."""

    def __init__(self, back_end: BackEnd, given: Mapping[str, Any], seed_of: SeedOf, role: str) -> None:
        super().__init__(back_end, given, seed_of)
        lm, poster = self.lm, compat.stock_class(self.lm, "model_call")
        gateway = headers_from(f"{role or 'IDIOMALIGN'}_HEADERS")
        self._headers = _headers(back_end)
        self._adjuster, self._hide = Adjuster(), hider()
        self._dispatcher = self.dispatcher(threads=bool(poster) or compat.asked_concurrency(lm) > 1)
        builder = compat.stock_class(lm, "_create_payload")
        self._own_body = _BODIES.get(builder)
        self._neutral = None if poster == "TemplateAPI" and builder.startswith("Local") else False
        """Whether the server takes neutral values; None until it has answered."""
        self._silences = Counter[int]()
        self._minds_window = share("idiomalign_max_cut", given) != 1
        self._timeout = lm.timeout if lm.timeout != compat.STOCK_TIMEOUT or "timeout" in given else None
        # The harness's default window is a guess. Without the user's word, the server says what fits.
        self._knows_window = back_end.window != compat.STOCK_WINDOW or "max_length" in given
        self._routing = _litellm_routing(lm, gateway, role) if back_end.is_a("LiteLLMChatCompletion") else {}
        self._transport = None
        if poster == "TemplateAPI":
            verify = lm.verify_certificate and (lm.ca_cert_path or lm.verify_certificate)
            self._transport = Transport(
                str(lm.base_url), self._headers, verify, self._dispatcher.pace.ceiling
            )

    def write(self, queries: Sequence[Query], on_reply: OnReply, claims: Claims | None = None) -> None:
        self._silences.clear()
        self._dispatcher.run(
            [self._prepare(query) for query in queries],
            self._ask,
            on_reply,
            lambda item: item[0].name,
            lambda item: self._seconds(item[0]),
            claims,
        )

    def _prepare(self, query: Query) -> tuple[ChatRequest, Any]:
        """The request, and its prompt in the form that the back end's own call takes."""
        cap = self._fitted(query, query.cap) if self._knows_window else query.cap
        message = self.back_end.as_message(query.context)
        if query.picture:
            message = pictures.attach(self.back_end, message, query.picture)[0]
        if self.lm.tokenized_requests:
            message = self.back_end.encode(message)
        settings, chosen = query.settings_with(cap), decoding.chosen_fields(query.settings)
        messages = self.lm.create_message([message])
        return ChatRequest(messages, settings, self.seed_of(query), chosen, query.name), message

    def _ask(self, item: tuple[ChatRequest, Any]) -> Reply:
        """A prompt that keeps getting nothing, from a server that answers another, counts as refused."""
        request, message = item
        if suspect := self._silences[id(request)] >= _SILENCES:
            control, text = self._prepare(Query("Say yes.", {"max_gen_toks": 16}))
            self._adjuster.send(control, partial(self._post, text))
        try:
            return self._adjuster.send(request, partial(self._post, message))
        except Down:
            self.outages += 1
            raise
        except Silence:
            if suspect:
                return Reply("", "refused", request.cap)
            self._silences[id(request)] += 1
            raise

    def _seconds(self, request: ChatRequest) -> float:
        return float(self._timeout or default_timeout(request.cap))

    def _post(self, message: Any, request: ChatRequest, attempt: ReplyAttempt) -> Reply:
        whole = self._own_body(self.lm.model, request) if self._own_body else compat.payload(self.lm, request)
        if self.back_end.is_a("AnthropicChat"):  # Its cap has one name.
            attempt = attempt._replace(refused=attempt.refused.difference(CAP_NAMES))
        body, seconds, neutral = attempt.applied(whole), self._seconds(request), False
        try:
            if self._transport:
                post = partial(self._transport.post, seconds=seconds)
                response, neutral = self._post_neutrally(post, body, request)
            else:
                routed = body | self._routing | ({"timeout": seconds} if self._routing else {})
                response = compat.post(self.lm, message, request.settings, routed, seconds, self._headers)
        except Exception as error:
            raise fault_of(error) or error from None
        reply, sent = self._read(response), chat.decoding_of(body, request, attempt.refused)
        is_ollama = isinstance(response, dict) and response.get("system_fingerprint") == "fp_ollama"
        if self._minds_window:
            chat.check_read_whole(request, reply, is_ollama)
        if is_ollama and self._transport and reply.tokens:
            # It ignores the neutral values, and forgets the prompt's start to write on past its window.
            neutral, window = False, self._transport.ollama_window(reply.model)
            if window and reply.ending == "answered" and reply.tokens.input + reply.tokens.output > window:
                reply = replace(reply, text="", ending="cut")
        return replace(reply, decoding=sent | ({decoding.NEUTRAL: True} if neutral else {}))

    def _post_neutrally(self, post: Callable[..., Any], body: Body, asked: ChatRequest) -> tuple[Any, bool]:
        """The response, and whether the request held the neutral values. A refusal may not name them."""
        if self._neutral is not False:
            try:
                response, self._neutral = post(decoding.neutral_fields(asked.settings) | body), True
                return response, True
            except Fault as fault:
                if self._neutral or fault.kind not in ("rejected", "unclear"):
                    raise
        response, self._neutral = post(body), False
        return response, False

    def _read(self, response: Any) -> Reply:
        """How it ended, where the response has a known shape, and the text that the back end finds in it."""
        fields = response if isinstance(response, dict) else {}
        is_message = self.back_end.is_a("AnthropicChat") or fields.get("type") == "message"
        own_reader = not compat.stock_class(self.lm, "parse_generations")
        reply, text = None, ""
        if is_message or "choices" in fields or fields.get("error") or not own_reader:
            reply = (chat.read_anthropic if is_message else chat.read_openai)(response, self._hide)
        with suppress(LookupError, TypeError, ValueError, AttributeError):
            [parsed] = self.lm.parse_generations(outputs=response) if own_reader else [""]
            text = parsed and self._hide(parsed.encode(errors="replace").decode())
        if reply is None:
            if not (text and text.strip()):
                raise Fault("passing", f"a response that holds no reply: {response}")
            return Reply(text)
        if end := getattr(self.lm, "think_end_token", None):
            if reply.ending == "cut" and end not in reply.text:
                return replace(reply, text="")
            reply = replace(reply, text=reply.text.split(end)[-1].lstrip())
        return replace(reply, text=text) if text and reply.ending != "refused" else reply


def _headers(back_end: BackEnd) -> dict[str, str]:
    lm = back_end.lm
    headers = {
        name.lower(): header_value(str(v), f"The key or header {name}") for name, v in lm.header.items()
    }
    if back_end.is_a("AzureOpenaiChatCompletionsLM"):  # It takes a bearer for a login token, not for a key.
        headers.setdefault("api-key", header_value(lm.api_key, "The key"))
    return {name: value for name, value in headers.items() if value not in ("", "Bearer")}


def _litellm_routing(lm: Any, headers: dict[str, str], role: str) -> dict[str, Any]:
    """The address, headers and key for litellm. The harness gives it none, so it would use its defaults."""
    routing: dict[str, Any] = {"max_retries": 0}
    if lm.base_url:
        routing["api_base"] = lm.base_url.removesuffix("/chat/completions")
    if headers:
        routing["extra_headers"] = headers
    if role:
        routing["api_key"] = lm.api_key or "none"
    return routing
