"""`idiomalign export`: a job's requests, as a batch or as a table."""

from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any

from lm_eval_idiomalign.core.errors import IdiomAlignError, log
from lm_eval_idiomalign.core.settings import check_metadata, setting
from lm_eval_idiomalign.data.benchmark import DEMO
from lm_eval_idiomalign.lotbench.items import READY
from lm_eval_idiomalign.models.adjusting import ReplyAttempt
from lm_eval_idiomalign.models.decoding import chosen_fields
from lm_eval_idiomalign.offline import batches, forms
from lm_eval_idiomalign.offline.job import Job
from lm_eval_idiomalign.offline.requests import CAP_NAME, QUESTION_KEYS, Order
from lm_eval_idiomalign.tasks.wordings import SHIPPED

_WITHOUT = ("temperature", "seed", CAP_NAME)


def export(
    tasks: str | Sequence[str],
    model: str,
    out: str | Path,
    *,
    metadata: Mapping[str, Any] | None = None,
    limit: int | None = None,
    num_fewshot: int | None = None,
    seed: int | None = None,
    gen_kwargs: Mapping[str, Any] | None = None,
    system_instruction: str | None = None,
    without: Sequence[str] = (),
) -> list[Path]:
    """Write the requests that `lm_eval` would send with these arguments, and return their files.

    `out` ends in .jsonl for OpenAI's batch API, or in .csv, .tsv or .xlsx for a table to fill in.
    `without` names fields that the provider refuses.
    """
    path = Path(out)
    suffix = path.suffix.lower()
    if suffix != ".jsonl" and suffix not in forms.SUFFIXES:
        raise IdiomAlignError(
            f"{path} must end in .jsonl for a batch, or in .csv, .tsv or .xlsx for a table."
        )
    if suffix != ".jsonl" and (num_fewshot or gen_kwargs or system_instruction or without):
        raise IdiomAlignError(
            "A table holds one prompt to a row. Examples, a system instruction and generation "
            "settings need .jsonl."
        )
    if not model.strip():
        raise IdiomAlignError("Name the model, system or person that will reply.")
    job = Job.of(
        tasks,
        model=model,
        metadata=_pinned(metadata or {}),
        limit=limit,
        num_fewshot=num_fewshot,
        seed=seed,
        gen_kwargs=gen_kwargs and dict(gen_kwargs),
        system_instruction=system_instruction,
    )
    allowed = [name for name in _WITHOUT if name not in chosen_fields(job.generation_kwargs)]
    if wrong := [name for name in without if name not in allowed]:
        raise IdiomAlignError(
            f"These requests cannot go without {wrong[0]!r}, only without {' or '.join(allowed)}."
        )
    order = Order(job, suffix, set(without))
    return write_requests(order, dict.fromkeys(range(len(order.turns)), order.first_attempt), path)


def write_requests(order: Order, attempts: Mapping[int, ReplyAttempt], path: Path) -> list[Path]:
    """Write the requests and their record. No file is replaced, since it may be filled in or under way."""
    files = batches.request_files(order, attempts, path) if order.is_batch else {path: None}
    for each, content in files.items():
        if each.exists() and not (each.is_file() and each.read_bytes() == content):
            raise IdiomAlignError(f"{each} exists. Remove it, or choose another name.")
    path.parent.mkdir(parents=True, exist_ok=True)
    for each, content in files.items():
        if content is None:
            forms.write_form(order, attempts, each)
        else:
            each.write_bytes(content)
    order.record.save(path)
    return list(files)


def write_pending(order: Order, attempts: Mapping[int, ReplyAttempt], folder: Path) -> list[Path]:
    number = next(n for n in count(1) if not any(folder.glob(f"pending-{n}[.-]*")))
    return write_requests(order, attempts, folder / f"pending-{number}{order.suffix}")


def _pinned(metadata: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that decide what is asked, with whole paths: `score` may run in another folder."""
    check_metadata(metadata)
    if unused := [key for key in metadata if key not in QUESTION_KEYS]:
        log.warning("An export does not keep %s. Give such settings to `score`.", ", ".join(unused))
    found = {key: value for key in QUESTION_KEYS if (value := setting(key, metadata)) is not None}
    return found | {key: str(Path(value).resolve()) for key, value in found.items() if _is_path(key, value)}


def _is_path(key: str, value: Any) -> bool:
    """Whether a setting names a file or folder. As in a run, a shipped name such as `demo` never does."""
    is_name = {
        "idiomalign_data": value == DEMO,
        "idiomalign_languages": True,
        "idiomalign_prompt": str(value).lower() in SHIPPED,
        "lotbench_data": isinstance(value, str) and value in READY,
    }
    return not is_name[key] and isinstance(value, str | Path) and Path(value).exists()
