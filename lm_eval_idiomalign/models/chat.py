"""The two chat formats, as pure functions: a request to its JSON body, and a response's body to a reply."""

import json
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import wraps
from typing import Any

from lm_eval_idiomalign.core.replies import Ending, Reply, Tokens
from lm_eval_idiomalign.core.secrets import hider
from lm_eval_idiomalign.models.decoding import STOP_NAMES, stop_strings
from lm_eval_idiomalign.models.faults import Fault, Silence, read_error

Body = dict[str, Any]
Hide = Callable[[str], str]
"""Removes keys from a text. Give one to read many responses, since finding the keys takes a while."""
CAP_NAMES = ("max_tokens", "max_completion_tokens")

_LEAST_WINDOW = 256
_HARNESS_ONLY = ("max_gen_toks", "do_sample", "until")
_CUT = ("length", "max_tokens", "model_length", "model_context_window_exceeded", "repetition")
_REFUSED = (
    "content_filter",
    "refusal",
    "safety",
    "recitation",
    "prohibited_content",
    "blocklist",
    "sensitive",
)
_BROKEN = ("error", "fail", "insufficient_system_resource", "abort", "cancel", "timeout", "pause_turn")


@dataclass(frozen=True)
class ChatRequest:
    messages: Any
    """In OpenAI's form, whichever format is sent. For a completion, its text or its tokens."""
    settings: Mapping[str, Any]
    """Generation settings in the harness's names. `max_gen_toks` is required."""
    seed: int | None = None
    chosen: frozenset[str] = frozenset()
    """The fields of the body that the user gave. We added the others, so we may drop them."""
    name: str = ""
    """What an error calls this request."""

    @property
    def cap(self) -> int:
        return int(self.settings["max_gen_toks"])


def openai_body(model: str, request: ChatRequest, cap_name: str = "max_tokens") -> Body:
    body = {"model": model, "messages": request.messages, cap_name: request.cap, **_passed_on(request)}
    if stops := stop_strings(request.settings):
        body["stop"] = stops
    if request.seed is not None:
        body["seed"] = request.seed
    return body


def anthropic_body(model: str, request: ChatRequest) -> Body:
    turns = [
        {"role": message["role"], "content": _blocks(message["content"])}
        for message in request.messages
        if message["role"] != "system"
    ]
    body = {"model": model, "messages": turns, "max_tokens": request.cap, **_passed_on(request)}
    if system := [
        block for m in request.messages if m["role"] == "system" for block in _blocks(m["content"])
    ]:
        body["system"] = system
    if stops := stop_strings(request.settings):
        body["stop_sequences"] = stops
    return body


def decoding_of(body: Body, request: ChatRequest, refused: Collection[str] = ()) -> dict[str, Any]:
    """The generation settings in a request's body, apart from the cap, and those that it lacks."""
    asked = {name: value for name, value in _passed_on(request).items() if name not in refused}
    sent = {name: value for name, value in body.items() if name in (*asked, "seed", *STOP_NAMES)}
    if body.keys().isdisjoint(("messages", "prompt")):  # A body of another shape may hold them anywhere.
        return asked | sent
    lacking = [name for name in asked if name not in body]
    if stop_strings(request.settings) and {*body, *refused}.isdisjoint(STOP_NAMES):
        lacking.append("stop")
    return sent | ({"dropped": lacking} if lacking else {})


def check_read_whole(request: ChatRequest, reply: Reply, is_ollama: bool) -> None:
    """Raise if the server reports far fewer tokens than the prompt has words and marks, each at least one."""
    read = reply.tokens.input if reply.tokens else 0
    if read < (1 if is_ollama else _LEAST_WINDOW):  # Others may have counted only what they had not cached.
        return
    turns = [{"content": request.messages}] if isinstance(request.messages, str) else request.messages
    blocks = (block for turn in turns if isinstance(turn, dict) for block in _blocks(turn["content"]))
    least = sum(len(re.findall(r"\w+|[^\w\s]+", block.get("text", ""))) for block in blocks)
    if read < 0.9 * least:
        raise Fault(
            "fatal",
            f"it read only {read} tokens of a prompt of at least {least}, so it shortened the prompt. "
            "Give it a larger window (for Ollama, OLLAMA_CONTEXT_LENGTH), or set idiomalign_max_cut=1.",
        )


def _checked(read: Callable[[Body, Hide], Reply]) -> Callable[..., Reply]:
    """Make an error under HTTP 200, or a body of another shape, a fault."""

    @wraps(read)
    def checked(body: Any, hide: Hide | None = None) -> Reply:
        if not isinstance(body, dict) or body.get("error") or body.get("object") == "error":
            raise read_error(200, body)
        try:
            return read(body, hide or hider())
        except (LookupError, TypeError, AttributeError, ValueError, OverflowError):
            raise Fault("passing", f"a response that holds no reply: {json.dumps(body)}") from None

    return checked


@_checked
def read_openai(body: Body, hide: Hide) -> Reply:
    """The reply in a chat or text completion. Raises `Fault` if there is none."""
    [choice, *_] = body["choices"] or [{}]
    if choice.get("error"):
        raise read_error(200, choice)
    message, usage = choice.get("message") or {}, body.get("usage") or {}
    prompt = int(usage.get("prompt_tokens") or 0)
    tokens = Tokens(
        prompt,
        # Some servers count reasoning in the total alone.
        max(int(usage.get("completion_tokens") or 0), int(usage.get("total_tokens") or 0) - prompt),
        int((usage.get("completion_tokens_details") or {}).get("reasoning_tokens") or 0),
    )
    text = _text(message.get("content") if message else choice.get("text"))
    reason = "refusal" if message.get("refusal") and not text else choice.get("finish_reason")
    if reason == "stop":  # Gateways say this of any ending that they do not know.
        reason = (choice.get("provider_specific_fields") or choice).get("native_finish_reason")
    thought = bool(message.get("reasoning") or message.get("reasoning_content"))
    return _reply(text, reason, tokens if usage else None, body.get("model"), hide, thought)


@_checked
def read_anthropic(body: Body, hide: Hide) -> Reply:
    """The reply in a message. Raises `Fault` if there is none."""
    usage = body.get("usage") or {}
    inputs = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
    tokens = Tokens(
        sum(int(usage.get(name) or 0) for name in inputs),
        int(usage.get("output_tokens") or 0),
        int((usage.get("output_tokens_details") or {}).get("thinking_tokens") or 0),
    )
    return _reply(
        _text(body["content"]), body.get("stop_reason"), tokens if usage else None, body.get("model"), hide
    )


def _reply(
    text: str, reason: str | None, tokens: Tokens | None, model: object, hide: Hide, thought: bool = False
) -> Reply:
    reason, used = (reason or "").lower(), tokens.input + tokens.output if tokens else 0
    if any(word in reason for word in _BROKEN):
        raise Fault("passing", f"a reply that broke off with `{reason}`", tokens=used)
    ending: Ending = "refused" if reason.startswith(_REFUSED) else "cut" if reason in _CUT else "answered"
    # A model that chooses to say nothing still spends a token on ending its turn.
    if ending == "answered" and not (text.strip() or thought or (tokens and tokens.output)):
        raise Silence("passing", "an empty reply on which the model spent no token", tokens=used)
    text = "" if ending == "refused" else hide(text.encode(errors="replace").decode())  # No lone surrogates.
    return Reply(text, ending, tokens=tokens, model=hide(str(model)) if model else None)


def _text(content: Any) -> str:
    """What the model said, without the chunks in which it thought."""
    if content is None or isinstance(content, str):
        return content or ""
    return "".join(chunk["text"] for chunk in content if chunk.get("type", "text") == "text")


def _passed_on(request: ChatRequest) -> Body:
    return {"temperature": 0} | {k: v for k, v in request.settings.items() if k not in _HARNESS_ONLY}


def _blocks(content: Any) -> list[Body]:
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    return [_picture(part["image_url"]["url"]) if part["type"] == "image_url" else part for part in content]


def _picture(data_url: str) -> Body:
    media_type, _, data = data_url.removeprefix("data:").partition(";base64,")
    return {"type": "image", "source": {"type": "base64", "media_type": media_type, "data": data}}
