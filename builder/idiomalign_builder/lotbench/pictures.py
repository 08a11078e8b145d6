"""Copies a source's pictures into the set, upright, of modest size and without their metadata."""

import hashlib
import os
from pathlib import Path

from idiomalign_builder.lotbench.drafts import Draft, Unusable
from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.files.pixels import plain_picture
from lm_eval_idiomalign.lotbench.items import picture_format, read_picture

FOLDER = "pictures"
MAX_SIDE = 1024
_SUFFIXES = ("", ".jpg", ".jpeg", ".png", ".webp", ".gif")


def copy_picture(draft: Draft, source: Path, out: Path) -> str:
    """The picture's path in the set `out`."""
    try:
        data = _read(draft.picture, source) if draft.picture_data is None else draft.picture_data
        suffix = "jpeg" if picture_format(data, draft.picture) == "jpeg" else "png"
        name = f"{FOLDER}/{hashlib.sha256(data).hexdigest()[:16]}.{suffix}"
        picture = plain_picture(data, MAX_SIDE)
    except (IdiomAlignError, OSError) as error:
        raise Unusable("its picture cannot be used", str(error).replace(str(source), "the folder")) from None
    (out / FOLDER).mkdir(exist_ok=True)
    picture.save(out / name, quality=90)
    return name


def _read(name: str, folder: Path) -> bytes:
    # Oogiri-GO names its pictures without their suffix.
    found = (name + suffix for suffix in _SUFFIXES if os.path.isfile(folder / (name + suffix)))
    return read_picture(folder, next(found, name))
