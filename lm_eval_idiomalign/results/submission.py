"""The submission format, and reading it from a stranger's folder."""

import os
from codecs import BOM_UTF8
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.files.json_lines import json_lines
from lm_eval_idiomalign.files.versions import decode_versioned
from lm_eval_idiomalign.tasks.evidence import Evidence, Strict, Text
from lm_eval_idiomalign.tasks.registry import all_tasks

MANIFEST = "submission.json"
EVIDENCE = "evidence"
SCHEMA = "submission.schema.json"

MB = 10**6
MAX_MANIFEST = 5 * MB
MAX_FILE = 100 * MB  # GitHub takes nothing larger.
MAX_TOTAL = 2000 * MB
MAX_FILES = 5000

Name = Annotated[str, Meta(pattern="^[a-z0-9_]+$", max_length=100)]


class SubmittedModel(Strict):
    name: Text
    back_end: Text
    revision: Text | None
    parameters: int | None


class Figure(Strict):
    value: float
    stderr: float | None


class TaskEntry(Strict):
    """One task. Its scores go by group or subtask, then by metric."""

    signature: Annotated[dict[Name, Annotated[str, Meta(max_length=1000)]], Meta(max_length=40)]
    settings: Annotated[dict[Text, Text | bool | int | float], Meta(max_length=100)]
    scores: dict[Name, dict[Name, Figure]]
    reused: Annotated[float, Meta(ge=0, le=1)] | None = None
    """The share of the replies that came from the reply store, if the run counted them."""


class Submission(Strict):
    """submission.json. Beside it, evidence/SUBTASK.jsonl holds one line of evidence for each item."""

    format: Literal["idiomalign-submission"]
    format_version: Literal[1]
    model: SubmittedModel
    date: Annotated[str, Meta(pattern="^[0-9]{4}-[0-9]{2}-[0-9]{2}$")] | None
    chat_template_sha: Annotated[str, Meta(pattern="^[0-9a-f]{64}$")] | None
    versions: Annotated[dict[Name, Text], Meta(max_length=20)]
    tasks: Annotated[dict[Name, TaskEntry], Meta(min_length=1, max_length=50)]


E = TypeVar("E", bound=Evidence)


def evidence_file(folder: Path, subtask: str) -> Path:
    return folder / EVIDENCE / f"{subtask}.jsonl"


def read_submission(folder: Path) -> Submission:
    path = folder / MANIFEST
    if not os.path.lexists(path):
        raise IdiomAlignError(f"there is no {MANIFEST}: give a folder that `idiomalign submit` wrote")
    _check_files(folder)
    text = path.read_bytes().removeprefix(BOM_UTF8)
    return decode_versioned(text, Submission, MANIFEST, field="format_version", version=1)


def _check_files(folder: Path) -> None:
    """Refuses files that are too large or not plain: a link could point anywhere, and a pipe never ends."""
    if folder.is_symlink() or (folder / EVIDENCE).is_symlink():
        raise IdiomAlignError(f"the submission or its {EVIDENCE} folder is a symbolic link")
    total, evidence = 0, (folder / EVIDENCE).iterdir() if (folder / EVIDENCE).is_dir() else ()
    for number, path in enumerate(chain([folder / MANIFEST], evidence)):
        name, limit = path.relative_to(folder), MAX_MANIFEST if path.name == MANIFEST else MAX_FILE
        if path.is_symlink() or not path.is_file():
            raise IdiomAlignError(f"{name} is not a plain file")
        if (size := path.stat().st_size) > limit:
            raise IdiomAlignError(f"{name} is larger than the limit of {limit // MB} MB")
        total += size
        if total > MAX_TOTAL or number > MAX_FILES:
            raise IdiomAlignError(f"it is larger than the limit of {MAX_TOTAL // MB} MB or {MAX_FILES} files")


def read_evidence(folder: Path, subtask: str, kind: type[E]) -> Iterator[E]:
    path = evidence_file(folder, subtask)
    if not path.is_file():
        raise IdiomAlignError(f"{EVIDENCE}/{path.name} is missing")
    decoder = msgspec.json.Decoder(kind)
    for place, line in json_lines(path, name=f"{EVIDENCE}/{path.name}"):
        try:
            yield decoder.decode(line)
        except ValueError as error:
            raise IdiomAlignError(f"{place}: {str(error)[:300]}") from None


def schema() -> bytes:
    kinds = dict.fromkeys(task.scorer.evidence for task in all_tasks())
    (root, *lines), definitions = msgspec.json.schema_components([Submission, *kinds])
    line = {"description": "One line of evidence/SUBTASK.jsonl.", "oneOf": lines}
    document: dict[str, Any] = {"$schema": "https://json-schema.org/draft/2020-12/schema", **root}
    document["$defs"] = definitions | {"Evidence": line}
    return msgspec.json.format(msgspec.json.encode(document)) + b"\n"
