"""The New Yorker's caption contest: cartoons, and tables of readers' captions with the best first."""

import csv
import io
import os
from collections.abc import Sequence
from pathlib import Path

from lm_eval_idiomalign.core.settings import cache_dir
from lm_eval_idiomalign.data.download import Pin, PinnedCommit, download, read_own_copy
from lm_eval_idiomalign.files.folders import replacing
from lm_eval_idiomalign.files.pixels import plain_picture

SOURCE = PinnedCommit(
    "nextml/caption-contest-data-api", "9e38b2b73a4541dd26111e05b90bcca6bdcae008", "LOTBENCH_CARTOONS"
)
MAX_SIDE = 1024


def read_files(pins: Sequence[Pin]) -> list[bytes]:
    """Their checked contents: from the user's clone, or else a download."""
    if clone := os.environ.get(SOURCE.override):
        return [read_own_copy(SOURCE, pin, Path(clone).expanduser() / pin.path) for pin in pins]
    folder = download(SOURCE, pins)
    return [(folder / pin.name).read_bytes() for pin in pins]


def read_captions(table: Pin) -> list[str]:
    rows = csv.DictReader(io.StringIO(read_files([table])[0].decode(), newline=""))
    return [" ".join(row["caption"].split()) for row in rows]


def read_cartoons(pins: Sequence[Pin]) -> list[bytes]:
    """JPEG files within `MAX_SIDE`. They are kept, since a stored reply is tied to its picture's bytes."""
    paths = {pin: cache_dir() / "cartoons" / f"{pin.sha256[:16]}-{MAX_SIDE}.jpg" for pin in pins}
    new = [pin for pin, path in paths.items() if not path.is_file()]
    for pin, original in zip(new, read_files(new), strict=True):
        with replacing(paths[pin]) as draft:  # Ranks may scale one picture at the same time.
            plain_picture(original, MAX_SIDE).save(draft, "JPEG", quality=90)
    return [paths[pin].read_bytes() for pin in pins]
