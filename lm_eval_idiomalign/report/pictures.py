"""The pictures of LoTbench's items, small enough for a page."""

import io
from collections.abc import Sequence
from pathlib import Path

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.files.pixels import plain_picture
from lm_eval_idiomalign.lotbench.items import ItemSet, open_items
from lm_eval_idiomalign.results.run_result import RunResult

_SIDE = 480


def item_pictures(outcomes: Sequence[RunResult]) -> dict[str, bytes]:
    """By id, for the items that the runs played. Empty if their item set is not on this machine."""
    played = {row.id for outcome in outcomes for rows in outcome.rows.values() for row in rows}
    items = next(filter(None, map(_item_set, outcomes)), None) if played else None
    if items is None:
        return {}
    try:
        files = items.pictures([item for item in items.items if item.id in played])
    except IdiomAlignError:  # They could not be downloaded.
        return {}
    return {name: _small(file) for name, file in files.items()}


def _item_set(outcome: RunResult) -> ItemSet | None:
    own = str(outcome.run.metadata(outcome.subtasks[0]).get("lotbench_data") or "")
    # A run may be a stranger's, so it can name a folder or a ready set, but nothing else to fetch.
    named = [own] if own and Path(own).is_dir() else []
    usual = outcome.task.data.candidates(outcome.sources, outcome.signature)
    for spec in (*named, *(settings["lotbench_data"] for settings in usual)):
        try:
            items = open_items(spec)
        except IdiomAlignError:
            continue
        if items.digest == outcome.signature.get("data"):
            return items
    return None


def _small(file: bytes) -> bytes:
    out = io.BytesIO()
    plain_picture(file, _SIDE).save(out, "JPEG")
    return out.getvalue()
