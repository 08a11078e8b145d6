"""OpenAI's batch format: JSON Lines of requests, and of what came of each."""

import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from lm_eval_idiomalign.core.errors import IdiomAlignError, log
from lm_eval_idiomalign.core.replies import Reply
from lm_eval_idiomalign.core.secrets import hider
from lm_eval_idiomalign.files.json_lines import json_lines
from lm_eval_idiomalign.models.adjusting import ReplyAttempt
from lm_eval_idiomalign.models.chat import Hide, decoding_of, read_openai
from lm_eval_idiomalign.models.faults import Fault, read_error
from lm_eval_idiomalign.offline.replies import Returned
from lm_eval_idiomalign.offline.requests import Order

MAX_REQUESTS = 50_000
MAX_BYTES = 200 * 10**6
_URL = "/v1/chat/completions"

Line = TypeVar("Line")


class _RequestLine(msgspec.Struct):
    custom_id: str
    method: str
    url: str
    body: dict[str, Any]


class _Response(msgspec.Struct):
    status_code: int = 200
    body: Any = None
    candidates: Any = None
    """Only Gemini's own format has them."""


class _OutputLine(msgspec.Struct):
    custom_id: str = ""
    response: _Response | None = None
    error: Any = None
    method: str | None = None
    """Only a request has one."""
    result: Any = None
    """Only Anthropic's own format has one."""


def request_files(order: Order, attempts: Mapping[int, ReplyAttempt], path: Path) -> dict[Path, bytes]:
    """`path`, or NAME-1-of-3.jsonl and so on if the provider's limits call for several files."""
    parts: list[list[bytes]] = [[]]
    size, encode = 0, msgspec.json.Encoder().encode
    for number, attempt in attempts.items():
        request = _RequestLine(order.id(number, attempt), "POST", _URL, order.body(number, attempt))
        line = encode(request) + b"\n"
        if len(parts[-1]) == MAX_REQUESTS or size + len(line) > MAX_BYTES:
            parts.append([])
            size = 0
        parts[-1].append(line)
        size += len(line)
    names = [path.with_stem(f"{path.stem}-{n + 1}-of-{len(parts)}") for n in range(len(parts))]
    return dict(zip(names if parts[1:] else [path], map(b"".join, parts), strict=True))


def check_requests(order: Order, path: Path) -> None:
    """Raises if a request in the file was edited after the export, since the signature would be false."""
    for place, text in json_lines(path):
        line = _decode(place, text, _RequestLine)
        due = order.body(*order.locate(line.custom_id, place))
        if line.body != due:
            changed = min(key for key in due | line.body if due.get(key, ...) != line.body.get(key, ...))
            raise IdiomAlignError(
                f"{place}: `{changed[:40]}` was changed after the export, so the replies are for other "
                "requests. Make the change with the options of `idiomalign export`."
            )


def first_id(path: Path) -> tuple[str, str]:
    """The first line's place and id, in a file of requests or of output."""
    place, line = next(_whole_lines(path))
    return place, line.custom_id


def read_outputs(order: Order, paths: Iterable[Path]) -> Iterator[Returned]:
    sent: dict[ReplyAttempt, dict[str, Any]] = {}
    hide = hider()
    for path, (place, line) in ((file, each) for file in paths for each in _whole_lines(file)):
        if line.method and not (line.response or line.error):
            raise IdiomAlignError(f"{path} holds requests. Send them, and give the batch's output instead.")
        number, attempt = order.locate(line.custom_id, place)
        if attempt not in sent:  # Only the messages differ, and reading needs none.
            sent[attempt] = decoding_of(order.body(number, attempt), order.request(number), attempt.refused)
        yield Returned(number, attempt, place, _outcome(line, sent[attempt], hide))


def _outcome(line: _OutputLine, sent: dict[str, Any], hide: Hide) -> Reply | Fault:
    response = line.response or _Response()
    if response.status_code != 200:
        return read_error(response.status_code, response.body or line.error)
    if line.error:
        # An error of the batch itself has no status. Azure's filter answers so too.
        return read_error(400, line.error)
    try:
        return msgspec.structs.replace(read_openai(response.body, hide), decoding=sent)
    except Fault as fault:
        return fault


def _whole_lines(path: Path) -> Iterator[tuple[str, _OutputLine]]:
    """A broken line is left out, so that its request is pending. A file must have a whole one."""
    broken, whole = [], False
    for place, text in json_lines(path):
        try:
            line = _decode(place, text, _OutputLine)
        except IdiomAlignError as error:
            broken.append(error)
            continue
        if line.result or (line.response and line.response.candidates):
            raise IdiomAlignError(
                f"{place} is in {'Anthropic' if line.result else 'Gemini'}'s own format for batch results. "
                "Only OpenAI's format is read: convert the lines, or put the replies in an exported table."
            )
        whole = True
        yield place, line
    if not whole:
        raise IdiomAlignError(f"{broken[0]} Give the provider's file as it is.")
    if broken:
        log.warning("%s It is left out, like any other broken line (%d in all).", broken[0], len(broken))


def _decode(place: str, text: str, kind: type[Line]) -> Line:
    try:
        try:
            return msgspec.json.decode(text, type=kind)
        except msgspec.DecodeError:
            # A reply that was cut inside an emoji holds half of it, which only this parser lets through.
            return msgspec.convert(json.loads(text), kind)
    except (ValueError, RecursionError) as error:
        raise IdiomAlignError(f"{place} is not a line of a batch ({str(error)[:200]}).") from None
