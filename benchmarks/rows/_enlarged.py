"""IDIOMALIGN_DATA at several times its size: each row is copied with new idioms."""

from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from benchmarks.measure import scratch
from benchmarks.rows._plain_tasks import benchmark
from lm_eval_idiomalign.data.rows import Item, Pair

AnyRow = TypeVar("AnyRow", Item, Pair)


def _copy(row: AnyRow, number: int) -> AnyRow:
    if not number:
        return row
    idiom = f"{row.source_idiom} {number}"
    copy = replace(row, id=f"{row.id}{number}", pair_id=f"{row.pair_id}{number}", source_idiom=idiom)
    if isinstance(copy, Pair):
        return replace(copy, target_idiom=f"{copy.target_idiom} {number}")
    options = tuple(f"{option} {number}" for option in copy.options)
    return replace(copy, options=options, prompt=copy.prompt.replace(row.source_idiom, idiom))


def enlarged(scale: int) -> Path:
    """A built dataset with the pairs and the multiple-choice items."""
    folder = scratch() / f"enlarged-{scale}"
    if not folder.exists():
        from idiomalign_builder.writing import write_repo
        from lm_eval_idiomalign.data.repo import NO_LICENCE, Manifest

        configs = {
            config: [_copy(row, number) for row in benchmark().rows(config) for number in range(scale)]
            for config in ("pairs", "mcq")
        }
        folder.mkdir()
        write_repo(folder, Manifest(written_by="benchmarks", licence=NO_LICENCE, sources=[]), configs)
    return folder
