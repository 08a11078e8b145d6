"""Finding and hiding keys and passwords, so that none reaches a result, log or cache."""

import logging
import os
import re
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, lru_cache
from typing import Any, NoReturn

from lm_eval_idiomalign.core.errors import IdiomAlignError

REMOVED = "[removed]"
ALREADY_LOGGED = "The harness may have logged it already: if others can read this log, replace the key."

# Tokenizers have tokens too (`eos_token`, `think_end_token`), so those that open doors are listed.
_NAME = (
    r"(?:[\w-]{0,40}(?:api[-_]?key|secret|password|passwd|authorization)"
    r"|(?:[\w-]{0,40}[-_])?(?:(?:access|secret|subscription|private|auth|app|functions|master|license|virtual)"
    r"[-_]?key|(?:api|auth|hf|hub|access|bearer|session|security|refresh|private|gateway)[-_]?token|auth|cookie)"
    r"|[\w-]{0,40}-(?:key|token)|key|token)"
)
_SECRET_NAME = re.compile(_NAME, re.I)
_NOT_A_VALUE = r"""(?!["']?(?:empty|none|true|false)\b)"""
_SECRET_IN_TEXT = re.compile(
    rf"""(?:(?:^|[,?&{{\s"'-]){_NAME}["']?\s*[=:]\s*|[?&](?:code|sig|signature)=){_NOT_A_VALUE}"""
    r"""["']?(?P<value>(?:(?:Bearer|Basic) )?[^\s,&"'}]+)"""
    r"|://[^/\s@:]+:(?P<password>[^/\s@]+)@",
    re.I,
)
_KEY_VARIABLE = re.compile(r"(?:^|_)(?:\w*KEY|TOKEN|SECRET|PASSWORD)(?:_|$)", re.I)
_SENT_VARIABLE = re.compile(r"_API_KEY$|^HF_TOKEN$")
_SCHEME = re.compile(r"^(?:Bearer|Basic|Token)\s+", re.I)
_remembered: set[str] = set()


def holds_secret(name: str, value: object) -> bool:
    """Whether an argument is, or contains, a key or a password."""
    return any(secrets_in(name, value))


def secrets_in(name: str, value: object) -> Iterator[str]:
    """The keys and passwords in an argument, however deeply it nests them."""
    if isinstance(value, Mapping):
        for key, inner in value.items():
            yield from secrets_in(str(key), inner)
    elif isinstance(value, list | tuple):
        for inner in value:
            yield from secrets_in(name, inner)
    elif value is None or isinstance(value, bool) or _bare(str(value)).lower() in ("", "empty", "none"):
        return
    elif _SECRET_NAME.fullmatch(name):
        yield _bare(str(value))
    elif isinstance(value, str):
        yield from (_bare(found["value"] or found["password"]) for found in _SECRET_IN_TEXT.finditer(value))


def remember(name: str, value: object) -> None:
    """Have `hide` remove the secrets in this argument from now on."""
    _remembered.update(secrets_in(name, value))


def key_from(variable: str) -> str:
    """The key in an environment variable, without the line end that a file may have left on it."""
    key = header_value(os.environ.get(variable, ""), variable)
    remember("key", key)
    return key


def headers_from(variable: str) -> dict[str, str]:
    """A gateway's own headers, one `Name: value` to a line. Every value counts as a secret."""
    headers = {}
    for number, line in enumerate(os.environ.get(variable, "").splitlines(), 1):
        if not line.strip():
            continue
        name, colon, value = line.partition(":")
        if not colon or not re.fullmatch(r"[\w-]+", name.strip(), re.ASCII):
            raise IdiomAlignError(f"Line {number} of {variable} must be written `Name: value`.")
        headers[name.strip()] = header_value(value, variable)
        remember("key", value)
    return headers


def header_value(value: str, source: str) -> str:
    """`value` stripped. HTTP libraries quote a value that they refuse, so it is checked here first."""
    value = value.strip()
    if not (value.isascii() and value.isprintable()):
        raise IdiomAlignError(f"{source} holds a character that no key has.")
    return value


def hider(also: Iterable[str] = (), names: re.Pattern[str] = _SENT_VARIABLE) -> Callable[[str], str]:
    """Removes from a reply the keys that a run sends, and the strings in `also`.

    A server can echo no others, and a variable such as THINK_END_TOKEN holds text that scoring needs.
    """
    variables = (os.environ[name].strip() for name in _variables(names, tuple(os.environ)))
    # A local server's key is often a word such as "whatever", which a reply may hold for its own sake.
    keys = (key for key in (*variables, *_remembered) if not (key.isalpha() and len(key) < 16))
    secrets = sorted({text for text in (*keys, *also) if len(text) >= 8}, key=len, reverse=True)
    pattern = re.compile("|".join(map(re.escape, secrets)) or "(?!)")
    return lambda text: pattern.sub(REMOVED, text)


def hide(text: str, also: Iterable[str] = ()) -> str:
    """A message, without the value of any variable whose name suggests a secret."""
    return hider(also, _KEY_VARIABLE)(text)


def hide_in_error(text: str) -> str:
    """Like `hide`, and also removes a remembered key that is short or a word: an error is not scored."""
    for key in [key for key in tuple(_remembered) if len(key) >= 4]:
        text = re.sub(rf"(?<![\w-]){re.escape(key)}(?![\w-])", REMOVED, text)
    return hide(text)


@cache
def hide_in_logs() -> None:
    """Hide keys in every log record of this process, whichever library wrote it."""
    make_record = logging.getLogRecordFactory()

    def hidden_record(*args: Any, **kwargs: Any) -> logging.LogRecord:
        record = make_record(*args, **kwargs)
        try:
            message = record.getMessage()
        except (TypeError, ValueError, KeyError):  # Logging reports a malformed call itself, and goes on.
            return record
        if (hidden := hide_in_error(message)) != message:
            record.msg, record.args = hidden, ()
        if record.exc_info and (trace := _hidden_traceback(record.exc_info[1])):
            record.exc_info, record.exc_text = None, trace
        return record

    logging.setLogRecordFactory(hidden_record)


def raise_hidden(error: Exception) -> NoReturn:
    """Raise `error`, or a stand-in without keys if its traceback would show one."""
    if not (hidden := _hidden_traceback(error)):
        raise error
    if isinstance(error, IdiomAlignError):
        raise IdiomAlignError(hide_in_error(str(error))) from None
    raise RuntimeError(f"This error is shown without its keys:\n{hidden}") from None


def _hidden_traceback(error: BaseException | None) -> str | None:
    """The error's traceback without its keys; None if it holds none."""
    text = "".join(traceback.format_exception(error)).rstrip() if error else ""
    hidden = hide_in_error(text)
    return hidden if hidden != text else None


@lru_cache(maxsize=2)
def _variables(wanted: re.Pattern[str], names: tuple[str, ...]) -> list[str]:
    return [name for name in names if wanted.search(name)]


def _bare(value: str) -> str:
    return _SCHEME.sub("", value.lstrip()).strip()
