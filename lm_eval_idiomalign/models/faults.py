"""Tells from a server's error what to do about it. Servers share no codes, so their words are read too."""

import json
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, Literal

from lm_eval_idiomalign.core.secrets import hide_in_error

FaultKind = Literal[
    "passing",  # Ask again.
    "overload",  # Ask again, and slow down.
    "unclear",  # Ask again, but not for long if the server has never answered.
    "length",  # Lower the cap.
    "spent",  # The reply ran into the cap.
    "filtered",  # The reply is refused.
    "rejected",  # Change the request, or stop.
    "fatal",  # Stop.
]

_BAD_REQUEST = (400, 413, 422)
_NO_QUOTA = re.compile(
    r"insufficient[_ ](?:quota|credits?|balance|funds)|credit balance|billing_(?:hard|not)|billing_error"
    r"|(?:usage|spend(?:ing)?) limit|budget (?:has been )?exceeded|out of credits|PerDayPer|models-per-day",
    re.I,
)
_WITHHELD = re.compile(
    r"(?:prompt|input|content|request) (?:was|has been) flagged|inappropriate content|PROHIBITED_CONTENT"
    r"|limited access to this content|Content Exists Risk|敏感内容",
    re.I,
)
"""A filter's verdict. Gateways pass it on under any status."""
_FILTER = re.compile(
    r"content[_ ]?(?:filter|policy|management policy)|ResponsibleAIPolicy|data_?inspection_?failed"
    r"|flagged as",
    re.I,
)
"""Under 5xx these mean that the filter itself failed."""
_LENGTH = re.compile(
    r"context[_ ](?:length|window|size|limit)|(?:prompt|input|request) (?:is )?too (?:long|large)"
    r"|max(?:imum)?[_ -]model[_ -]len|too many (?:input )?tokens|exceeds the maximum number of tokens"
    r"|reduce the length|max\w*tokens\b.{0,60}(?:too large|exceed|less than|at most|between|<=|> ?\d)"
    r"|range of max_tokens|max\w*tokens value of",
    re.I,
)
_NOT_READY = re.compile(
    r"\bloading\b|warming up|starting up|not ready|overloaded|\bbusy\b|temporar|try again (?:later|in)"
    r"|please wait|throttl|timed out",
    re.I,
)
_WRONG_KEY_OR_MODEL = re.compile(
    r"api[_ ]?key|authentication|unauthori[sz]ed|model_not_found|(?:invalid|unknown|no such) model"
    r"|not a valid model|model\b.{0,120}(?:not exist|not found)",
    re.I,
)
_REJECTED = re.compile(
    r"unsupported|n[o']t support|only support|unknown|unrecogni[sz]ed|unexpected|invalid|deprecated|required"
    r"|not (?:permitted|allowed)|extra_forbidden|must|should be|(?:may|can) only|cannot|BadRequestError",
    re.I,
)
_TYPE_STATUS = {
    "authentication_error": 401,
    "permission_error": 403,
    "not_found_error": 404,
    "invalid_request_error": 400,
    "rate_limit_error": 429,
    "overloaded_error": 529,
}
_NO_CONNECTION = re.compile(r"Connection|Connect(?:or)?Error")
_CUT_LINE = re.compile(r"Disconnected|PayloadError|Chunked|Protocol|ReadError|ConnectionReset")
_GAVE_UP = (408, 499, 504, 524)
"""Somebody on the way stopped waiting. The model may have written on, and be paid for it."""


class Fault(Exception):
    """A response that is no reply. Its text is the server's own words, without keys."""

    def __init__(
        self, kind: FaultKind, words: str, retry_after: float | None = None, tokens: int | None = 0
    ) -> None:
        super().__init__(" ".join(hide_in_error(words).split())[:500])
        self.kind = kind
        self.retry_after = retry_after
        self.tokens = tokens
        """What the request used all the same. None if the server may have gone on to the cap."""


class Silence(Fault):
    """A well-formed response with nothing in it, as from an outage or a filter that gives no reason."""


class Down(Fault):
    """Nothing listens at the server's address. What comes back there may be another model."""


def read_error(status: int, body: Any, headers: Mapping[str, str] | None = None) -> Fault:
    """The fault in an error response. `body` is its text or its decoded JSON, and `status` may be 200."""
    if isinstance(body, str):
        with suppress(ValueError):
            body = json.loads(body)
    if isinstance(body, list) and body:  # Gemini wraps its error in a list.
        body = body[0]
    error = body.get("error") or body if isinstance(body, dict) else body
    whole = error if isinstance(error, str) else json.dumps(error, ensure_ascii=False)
    fields = error if isinstance(error, dict) else {}
    message = fields["message"] if isinstance(fields.get("message"), str) else whole
    if (param := fields.get("param")) and str(param) not in message:
        message += f" ({param})"
    if isinstance(fields.get("metadata"), dict) and (raw := fields["metadata"].get("raw")):
        message += f" ({raw})"  # OpenRouter's place for the words of the provider behind it.
    meant = status
    if status == 200:
        code = str(fields.get("code"))
        meant = (
            int(code) if re.fullmatch(r"[45]\d\d", code) else _TYPE_STATUS.get(str(fields.get("type")), 500)
        )
    headers = {name.lower(): value for name, value in (headers or {}).items()}
    if 300 <= status < 400:
        message = f"the address has moved to {headers.get('location', 'another').partition('?')[0]}"
    words, used = f"HTTP {status}: {message}", None if meant in _GAVE_UP else 0
    return Fault(_kind(meant, message, whole), words, _retry_after(headers), used)


def fault_of(error: BaseException) -> Fault | None:
    """The fault behind an exception of litellm, requests or aiohttp; None if it is not a server's."""
    if isinstance(error, Fault):
        return error
    classes = " ".join(kind.__name__ for kind in type(error).__mro__)
    if "Timeout" in classes:
        words = "no reply within the timeout (if the model is slow, raise `timeout`)"
        return Fault("overload", words, tokens=None)
    if _line_was_cut(error):
        return Fault("passing", f"no connection ({error})", tokens=None)
    response = getattr(error, "response", None)
    statuses = (getattr(response, "status_code", None), getattr(error, "status_code", None))
    if isinstance(status := statuses[0] or statuses[1] or getattr(error, "status", None), int):
        body = getattr(response, "text", None) or getattr(error, "message", None) or str(error)
        return read_error(status, body, getattr(response, "headers", None) or getattr(error, "headers", None))
    cause = str(error.__cause__ or error)
    if "CERTIFICATE_VERIFY_FAILED" in cause:
        return Fault("fatal", f"{cause} (name your own authority's file in `ca_cert_path`)")
    if _NO_CONNECTION.search(classes):
        return Down("passing", f"no connection ({cause})")
    # The second is how the harness meets an error under HTTP 200.
    if "JSONDecodeError" in classes or (isinstance(error, KeyError) and error.args == ("choices",)):
        return Fault("passing", "a response that holds no reply")
    return None


def _line_was_cut(error: BaseException | None) -> bool:
    """litellm reports it as HTTP 500, so the errors behind this one are read too."""
    return bool(error and (_CUT_LINE.search(type(error).__name__) or _line_was_cut(error.__context__)))


def _kind(status: int, message: str, whole: str) -> FaultKind:
    if "in_flight_budget" in whole:  # OpenRouter's 402 holds only until the requests in flight are done.
        return "overload"
    if status == 402 or _NO_QUOTA.search(whole):
        return "fatal"
    if status == 429:
        # No wait helps a request that alone is over the limit of tokens a minute.
        return "length" if "request too large" in message.lower() else "overload"
    # Before any kind that ends in a score.
    if status in _BAD_REQUEST and _NOT_READY.search(message):
        return "passing"
    if _WITHHELD.search(whole) or (status in (400, 403, 422, 451) and _FILTER.search(whole)):
        return "filtered"
    if status in _BAD_REQUEST and "output limit was reached" in message:
        return "spent"
    if status in _BAD_REQUEST and _LENGTH.search(whole):
        return "length"
    # llama.cpp answers 500 when the requests in flight together fill its window.
    if status in (503, 529) or (status == 500 and _LENGTH.search(whole)):
        return "overload"
    if status >= 500 or status in (408, 409, 424, 425, 498, 499):
        return "passing"
    if status not in _BAD_REQUEST:
        return "fatal"
    if _WRONG_KEY_OR_MODEL.search(message) and not re.search(r"param|field|argument", message, re.I):
        return "fatal"
    return "rejected" if status != 400 or _REJECTED.search(whole) else "unclear"


def _retry_after(headers: Mapping[str, str]) -> float | None:
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after"]))
    with suppress(KeyError, ValueError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None
