"""The items of IDIOMALIGN_DATA at several times their number: each is copied with a new source idiom."""

from pathlib import Path

from msgspec.structs import replace

from benchmarks.measure import scratch
from benchmarks.rows._plain_tasks import benchmark
from lm_eval_idiomalign.data.rows import Item


def _copy(item: Item, number: int) -> Item:
    idiom = f"{item.source_idiom} {number}"
    prompt = item.prompt.replace(item.source_idiom, idiom)
    return replace(
        item, id=f"{item.id}{number}", pair_id=f"{item.pair_id}{number}", source_idiom=idiom, prompt=prompt
    )


def enlarged(scale: int) -> Path:
    """A built dataset."""
    folder = scratch() / f"enlarged-{scale}"
    if not folder.exists():
        from idiomalign_builder.writing import write_repo
        from lm_eval_idiomalign.data.repo import NO_LICENCE, Manifest

        items = [_copy(item, number) for item in benchmark().mcq() for number in range(scale)]
        folder.mkdir()
        write_repo(folder, Manifest(written_by="benchmarks", licence=NO_LICENCE, sources=[]), {"mcq": items})
    return folder
