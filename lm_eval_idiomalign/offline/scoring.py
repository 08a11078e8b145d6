"""`idiomalign score`: ordinary results from replies that were made anywhere."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from lm_eval_idiomalign.core.errors import IdiomAlignError, log
from lm_eval_idiomalign.core.replies import Reply
from lm_eval_idiomalign.core.settings import check_metadata
from lm_eval_idiomalign.offline import batches, forms
from lm_eval_idiomalign.offline.exporting import write_pending
from lm_eval_idiomalign.offline.new_runs import Scorers, from_export, from_run, from_submission
from lm_eval_idiomalign.offline.replies import Incomplete, settle
from lm_eval_idiomalign.offline.requests import RECORD_SUFFIX, Order, find_record, record_path
from lm_eval_idiomalign.results.runs import only_run, read_run
from lm_eval_idiomalign.results.saving import NewRun, save
from lm_eval_idiomalign.results.submission import MANIFEST
from lm_eval_idiomalign.tasks.task import Task

Paths = str | Path | Sequence[str | Path]

_SAMPLES = re.compile(r"samples_(.+)_(\d{4}-\d\d-\d\dT[\d.-]+)\.jsonl")


def score(
    inputs: Paths,
    out: str | Path,
    *,
    requests: Paths = (),
    metadata: Mapping[str, Any] | None = None,
    shown: str | None = None,
    partial: bool = False,
) -> dict[str, Any]:
    """Score a batch's output files, filled-in tables, one earlier run or one submission.

    Results and samples are added to the folder `out`. The results are returned, with their file under `path`.
    If requests lack a reply, they are written to `out` and `Incomplete` is raised, unless `partial` is true.
    """
    paths, folder, settings = _paths(inputs), Path(out), dict(metadata or {})
    check_metadata(settings)
    if not paths:
        raise IdiomAlignError("There is nothing to score. Name a file or folder.")
    if folder.exists() and not folder.is_dir():
        raise IdiomAlignError(f"{folder} is a file, not a folder. Choose another place for the results.")
    command = [str(path.resolve()) for path in paths]
    if any(map(_is_earlier, paths)):
        if requests or shown or partial:
            raise IdiomAlignError("--requests, --shown and --partial are for the replies to an export.")
        scorers = Scorers(settings, command)
        run = _earlier(paths, scorers)
        _check_judge(settings, [result.task for result in run.results])
    else:
        order, replies = _answered(paths, _paths(requests, exported=True), settings, folder, shown, partial)
        scorers = Scorers(order.job.metadata, command)
        run = from_export(order, replies, shown, scorers)
    results = save(run, folder)
    scorers.finish()
    return results


def _paths(given: Paths, *, exported: bool = False) -> list[Path]:
    """Each file once. If they were `exported` and split, the export's `--out` stands for its record."""
    paths = [Path(given)] if isinstance(given, str | Path) else list(map(Path, given))
    paths = [record_path(p) if exported and not p.exists() and record_path(p).exists() else p for p in paths]
    if absent := [path for path in paths if not path.exists()]:
        raise IdiomAlignError(f"{absent[0]} does not exist.")
    return list({path.resolve(): path for path in paths}.values())


def _is_earlier(path: Path) -> bool:
    if path.is_dir() or _SAMPLES.fullmatch(path.name):
        return True
    return path.suffix.lower() == ".json" and not _is_batch(path)


def _is_batch(path: Path) -> bool:
    """Whether a file starts like a batch. Its name does not tell, and a table may be JSON Lines too."""
    with path.open("rb") as file:
        start = file.read(1 << 16).removeprefix(b"\xef\xbb\xbf").lstrip()
        start += file.readline(10**7)
    return start.startswith((b"{", b"[")) and (b'"custom_id"' in start or b'"candidates":' in start)


def _earlier(paths: Sequence[Path], scorers: Scorers) -> NewRun:
    first, samples = paths[0], [_SAMPLES.fullmatch(path.name) for path in paths]
    runs = {(path.parent, found[2]) if found else path for path, found in zip(paths, samples, strict=True)}
    if len(runs) > 1:
        raise IdiomAlignError("Score one run, one submission or the replies to one export at a time.")
    if samples[0]:
        results = next(first.parent.glob(f"*_{samples[0][2]}.json"), None)
        if results is None:
            raise IdiomAlignError(
                f"{first} has no results_{samples[0][2]}.json beside it, which says what the run asked."
            )
        return from_run(read_run(results), [found[1] for found in samples if found], scorers)
    if first.name == MANIFEST or (first / MANIFEST).exists():
        return from_submission(first if first.is_dir() else first.parent, scorers)
    return from_run(only_run(first), (), scorers)


def _check_judge(settings: Mapping[str, Any], tasks: Sequence[Task]) -> None:
    """Refuse a judge for a game, which is rescored from its recorded verdicts."""
    unused = settings.get("idiomalign_judge") and not any(task.scorer.has_tools for task in tasks)
    if (unused or settings.get("lotbench_judge")) and any(task.protocol == "lotbench" for task in tasks):
        raise IdiomAlignError(
            "A game is rescored from its recorded verdicts. With another judge it would have gone otherwise, "
            "so play it again with lm_eval."
        )


def _answered(
    paths: Sequence[Path],
    requests: Sequence[Path],
    settings: dict[str, Any],
    out: Path,
    shown: str | None,
    partial: bool,
) -> tuple[Order, dict[int, Reply]]:
    # A batch without failures may come with an empty file of them.
    paths = [path for path in paths if path.stat().st_size] or paths
    outputs = list(filter(_is_batch, paths))
    records = [record for path in paths if path not in outputs for record in forms.read_form(path)]
    sent = [path for path in requests if not path.name.endswith(RECORD_SUFFIX)]
    if _is_batch(first := [*sent, *paths][0]):
        place, request_id = batches.first_id(first)
    else:
        row = (forms.read_form(first) if sent else records)[0]
        place, request_id = row.place, row.need("id")
    record, beside = find_record(request_id, place, [path.parent for path in (*requests, *paths)])
    order = Order.reopen(record, settings)
    if records if order.is_batch else outputs:
        form = "a batch, so give its output" if order.is_batch else "a table, so give that table filled in"
        raise IdiomAlignError(f"These requests were exported as {form}.")
    if shown is not None:
        forms.check_shown(order, shown)
    for path in _paths([*sent, *beside]) if order.is_batch else ():
        batches.check_requests(order, path)
    lines = batches.read_outputs(order, outputs) if outputs else forms.filled_in(order, records)
    settled = settle(order, lines)
    if settled.pending:
        pending = write_pending(order, settled.pending, out)
        gaps = f"{settled.gaps}\nThey are in {', '.join(map(str, pending))}."
        if not partial:
            raise Incomplete(
                f"{gaps} Nothing was scored. Get their replies and score all the files together, or add "
                "--partial to score the rest.",
                pending,
            )
        log.warning("%s The scores leave them out.", gaps)
    return order, settled.replies
