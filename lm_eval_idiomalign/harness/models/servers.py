"""From one of the harness's API back ends to our client for the same server."""

import json
from collections.abc import Mapping
from typing import Any, Literal
from urllib.parse import urlsplit

from lm_eval_idiomalign.asking.client import ChatClient, ChatServer
from lm_eval_idiomalign.asking.dispatch import Dispatcher, wait_setting
from lm_eval_idiomalign.asking.pace import CEILING
from lm_eval_idiomalign.core import secrets
from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.harness.compat.models import STOCK_TIMEOUT

HEADERS_VARIABLE = "IDIOMALIGN_HEADERS"

_OPENAI = "lm_eval.models.openai_completions"
# By name, because importing a back end imports its libraries. Each has its provider and its name for the cap.
_STOCK: dict[tuple[str, str], tuple[Literal["openai", "anthropic"], str]] = {
    (_OPENAI, "LocalChatCompletion"): ("openai", "max_tokens"),
    (_OPENAI, "OpenAIChatCompletion"): ("openai", "max_completion_tokens"),
    (_OPENAI, "AzureOpenaiChatCompletionsLM"): ("openai", "max_completion_tokens"),
    ("lm_eval.models.anthropic_llms", "AnthropicChat"): ("anthropic", "max_tokens"),
}


def chat_client(
    lm: Any, given: Mapping[str, Any] | None = None, headers_variable: str = HEADERS_VARIABLE
) -> ChatClient | None:
    """Our client for a stock chat back end. None for any other, whose class may have changed the call.

    Either way, `lm` gets the headers in `headers_variable` and its keys are kept out of logs.
    `given` holds the user's arguments and settings, since `lm` cannot tell a default from a choice.
    """
    if gateway := secrets.headers_from(headers_variable):
        lm.header = {name.lower(): value for name, value in (*lm.header.items(), *gateway.items())}
    _protect_keys(lm)
    stock = _STOCK.get((type(lm).__module__, type(lm).__name__))
    if stock is None:
        return None
    provider, cap_name = stock
    if not str(lm.base_url).lower().startswith(("http://", "https://")):
        raise IdiomAlignError(
            "The model's arguments need a base_url such as http://localhost:8000/v1/chat/completions."
        )
    server = ChatServer(
        provider,
        lm.base_url,
        lm.model,
        _headers(lm),
        cap_name,
        timeout=lm.timeout if lm.timeout != STOCK_TIMEOUT or "timeout" in (given or {}) else None,
        verify=lm.verify_certificate and (lm.ca_cert_path or lm.verify_certificate),
        think_end_token=getattr(lm, "think_end_token", None),
    )
    return ChatClient(server, dispatcher(lm, given, threads=True))


def dispatcher(lm: Any, given: Mapping[str, Any] | None = None, threads: bool = False) -> Dispatcher:
    """Sends one request at a time, unless `threads` says that the call is safe in several."""
    concurrent = max(1, getattr(lm, "_concurrent", 1))
    ceiling = concurrent if concurrent > 1 or "num_concurrent" in (given or {}) else CEILING
    host = urlsplit(str(getattr(lm, "base_url", None) or "")).netloc.rpartition("@")[2]
    name = getattr(lm, "model", None) or "the model"
    return Dispatcher(
        f"{name} at {host}" if host else str(name), wait_setting(given), ceiling if threads else 1
    )


def _protect_keys(lm: Any) -> None:
    """Keep this back end's keys out of logs and tracebacks, also while other people's tasks call it."""
    secrets.remember_headers(getattr(lm, "header", None) or {})
    secrets.remember("base_url", getattr(lm, "base_url", None))
    secrets.hide_in_logs()


def messages_of(context: Any) -> list[dict[str, Any]]:
    """A rendered prompt as messages. Plain text becomes a user's turn."""
    if isinstance(context, str):
        return [{"role": "user", "content": context}]
    return list(json.loads(context.prompt) if hasattr(context, "prompt") else context)


def _headers(lm: Any) -> dict[str, str]:
    headers = {
        name.lower(): secrets.header_value(str(value), f"The key or header {name}")
        for name, value in lm.header.items()
    }
    if type(lm).__name__.startswith("Azure"):  # It takes a bearer for a login token, not for a key.
        headers.setdefault("api-key", secrets.header_value(lm.api_key, "The key"))
    return {name: value for name, value in headers.items() if value not in ("", "Bearer")}
