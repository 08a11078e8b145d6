"""An export's requests, their ids, and the record by which `score` knows what was asked."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import msgspec

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.settings import cache_dir
from lm_eval_idiomalign.core.text import digest, one_line
from lm_eval_idiomalign.files.versions import decode_versioned
from lm_eval_idiomalign.models import decoding
from lm_eval_idiomalign.models.adjusting import ReplyAttempt
from lm_eval_idiomalign.models.chat import Body, ChatRequest, openai_body
from lm_eval_idiomalign.offline.job import Job, Part, Turns, check_data

RECORD_SUFFIX = ".job.json"
QUESTION_KEYS = ("idiomalign_data", "idiomalign_languages", "idiomalign_prompt", "lotbench_data")
"""The settings that decide what is asked. A record gives no others, so it can name no server."""
CAP_NAME = "max_completion_tokens"
DROPPABLE = {"temperature": "t", "seed": "s", "stop": "p", CAP_NAME: "c", "max_tokens": "m"}
"""The fields that a request can go without, each with its letter in the request's id."""

_ID = re.compile(r"r([0-9a-f]{10})-([1-9]\d{0,8})(?:-([1-9]\d{0,8})([tspcm]{0,5}))?", re.ASCII)
_NOT_EXPORTED = {
    "likelihood": "it needs log-likelihoods, which chat batches and tables do not give",
    "game": "each of a game's prompts depends on the replies before it",
    "judging": "a judge is asked again, depending on its replies",
}


class JobRecord(msgspec.Struct, frozen=True, forbid_unknown_fields=True, dict=True):
    """What an export asked, kept in NAME.job.json because a batch's lines have no room for it."""

    format_version: Literal[1]
    job: Job
    suffix: str
    without: list[str]
    data: dict[str, str]
    """Each task's data hash."""
    prompts: str
    """A hash of all conversations, in order."""

    @cached_property
    def id(self) -> str:
        return digest(self, 10)

    def save(self, export: Path) -> None:
        """Beside `export` and in the cache, so that replies find it anywhere on this machine."""
        for place in (record_path(export), _cached(self.id)):
            place.parent.mkdir(parents=True, exist_ok=True)
            place.write_bytes(msgspec.json.format(msgspec.json.encode(self)) + b"\n")


def find_record(request_id: str, place: str, folders: Iterable[Path]) -> tuple[JobRecord, list[Path]]:
    """The record of the export that a request belongs to, and the batch files that stand beside it."""
    job, unread = _parse(request_id, place)[1], ""
    beside = [path for folder in dict.fromkeys(folders) for path in sorted(folder.glob(f"*{RECORD_SUFFIX}"))]
    for path in filter(Path.is_file, [*beside, _cached(job)]):
        try:
            text = path.read_bytes().removeprefix(BOM_UTF8)
            record = decode_versioned(text, JobRecord, path, field="format_version", version=1)
        except IdiomAlignError as error:  # It may be another export's.
            unread = f" {error}"
            continue
        if record.id == job:
            own = re.escape(Path(path.name.removesuffix(RECORD_SUFFIX)).stem) + r"(-\d+-of-\d+)?\.jsonl"
            return record, sorted(each for each in path.parent.iterdir() if re.fullmatch(own, each.name))
    raise IdiomAlignError(
        f"{place}: nothing here says what {request_id} asked. Name its export with --requests, and keep the "
        f"file NAME{RECORD_SUFFIX} that `idiomalign export` wrote beside that, unchanged.{unread}"
    )


def record_path(export: Path) -> Path:
    return export.with_name(export.name + RECORD_SUFFIX)


class Order:
    """A job's requests. As in a run, equal conversations are asked once."""

    def __init__(self, job: Job, suffix: str, without: Iterable[str] = (), unshuffled: bool = False) -> None:
        self.job, self.suffix, self.parts = job, suffix, job.open(unshuffled=unshuffled)
        self.origins: list[tuple[Part, str, Any]] = []
        """For each request, the part, subtask and row of the first item to ask it."""
        self.numbers: dict[str, list[list[int]]] = {}
        """By subtask and row, each prompt's request."""
        known: dict[Turns, int] = {}
        for part in self.parts:
            if why := _NOT_EXPORTED.get(part.task.prompt.kind):
                raise IdiomAlignError(
                    f"{part.task.name} cannot be exported: {why}. Run it with lm_eval; "
                    "`idiomalign score` can rescore that run."
                )
            for subtask, rows in part.rows.items():
                numbers = self.numbers[subtask] = list[list[int]]()
                for row, conversations in zip(rows, part.turns(subtask), strict=True):
                    numbers.append([known.setdefault(each, len(known)) for each in conversations])
                    self.origins += [(part, subtask, row)] * (len(known) - len(self.origins))
        self.turns = list(known)
        self.settings = job.generation_kwargs
        self.first_attempt = ReplyAttempt(self.settings["max_gen_toks"], frozenset(without))
        self._seed = decoding.request_seed(self.settings, job.seed)
        self._chosen = decoding.chosen_fields(self.settings)
        hashes = {part.task.name: part.data.signature[part.task.data.hash_key] for part in self.parts}
        self.record = JobRecord(1, job, suffix, sorted(without), hashes, digest(self.turns))

    @classmethod
    def reopen(cls, record: JobRecord, settings: dict[str, Any]) -> "Order":
        """The order that `record` describes. `settings` may say where the data now is."""
        recorded = {key: value for key, value in record.job.metadata.items() if key in QUESTION_KEYS}
        job = msgspec.structs.replace(record.job, metadata=recorded | settings)
        order = cls(job, record.suffix, record.without)
        for part in order.parts:
            check_data(part.task, part.data, record.data.get(part.task.name), "exported from")
        if order.record.prompts != record.prompts:  # An older export may have them in the stored order.
            order = cls(job, record.suffix, record.without, unshuffled=True)
        if order.record.prompts != record.prompts:
            raise IdiomAlignError(
                "The replies are for other prompts than these settings give. Score them with the languages, "
                "the template and the version of lm-eval-idiomalign with which they were exported."
            )
        order.record = record
        return order

    @property
    def is_batch(self) -> bool:
        return self.suffix == ".jsonl"

    def name(self, number: int) -> str:
        _, subtask, row = self.origins[number]
        return f"{self.id(number)} ({subtask}, item {row.id})"

    def id(self, number: int, attempt: ReplyAttempt | None = None) -> str:
        """A request's id. That of a changed request ends in its cap and the fields left out."""
        plain = f"r{self.record.id}-{number + 1}"
        if attempt is None or attempt == self.first_attempt:
            return plain
        return f"{plain}-{attempt.cap}{''.join(sorted(DROPPABLE[field] for field in attempt.refused))}"

    def locate(self, request_id: str, place: str) -> tuple[int, ReplyAttempt]:
        _, job, number, cap, letters = _parse(request_id, place).group(0, 1, 2, 3, 4)
        if job != self.record.id or int(number) > len(self.turns):
            raise IdiomAlignError(
                f"{place}: {request_id} belongs to another export than r{self.record.id}, so it answers "
                "other prompts, data or settings, or is another model's. Score each export by itself."
            )
        if not cap:
            return int(number) - 1, self.first_attempt
        refused = frozenset(field for field, letter in DROPPABLE.items() if letter in letters)
        return int(number) - 1, ReplyAttempt(int(cap), refused)

    def request(self, number: int) -> ChatRequest:
        return ChatRequest(self.job.messages(self.turns[number]), self.settings, self._seed, self._chosen)

    def body(self, number: int, attempt: ReplyAttempt) -> Body:
        return attempt.applied(openai_body(self.job.model, attempt.capped(self.request(number)), CAP_NAME))


def _parse(request_id: str, place: str) -> re.Match[str]:
    if not (found := _ID.fullmatch(request_id.lower())):
        raise IdiomAlignError(
            f"{place}: {one_line(request_id[:80])!r} is not an id that `idiomalign export` wrote."
        )
    return found


def _cached(job: str) -> Path:
    return cache_dir() / "exports" / f"{job}{RECORD_SUFFIX}"
