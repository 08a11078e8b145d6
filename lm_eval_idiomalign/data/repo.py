"""Reading a dataset repo: Parquet files, and a manifest that says what they are."""

import codecs
import hashlib
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.rows import PAIR_TEXTS, Pair, row_type, with_confirmed
from lm_eval_idiomalign.files.versions import decode_versioned

MANIFEST = "idiomalign.json"
FORMAT_VERSION = 1
NO_LICENCE = "none"
"""The licence of whatever comes from the authors' release."""
UNREPAIRED = "unrepaired"
"""The column with a repaired pair's PAIR_TEXTS as its source has them. Ids and hashes are made of those."""

# No part starts with a dot, so a manifest cannot point outside its folder.
InnerPath = Annotated[str, msgspec.Meta(pattern=r"^\w[\w.-]*(/\w[\w.-]*)*\Z", max_length=200)]


class Config(msgspec.Struct):
    path: InnerPath
    rows: int


class Source(msgspec.Struct, omit_defaults=True):
    name: str
    kind: Literal["wiktextract", "table", "release"]
    licence: str = ""
    credit: str = ""
    """Both are a table's own, as its maker stated them."""
    pairs: int = 0
    """How many it gave ready-made."""


class Alignment(msgspec.Struct):
    """One language pair's part of the funnel."""

    mutual: int
    kept: int
    cutoff: float | None
    fixed_cutoff: bool = False
    """There were too few scores for the paper's rule."""
    refused: int = 0
    """Pairs that failed the model check."""
    stated: int = 0
    """Pairs that the glosses name. They come on top of those `kept`."""


class Build(msgspec.Struct):
    embedder: str
    revision: str | None
    entries: dict[str, int]
    single_sense: dict[str, int]
    rejected: dict[str, int]
    alignments: dict[str, Alignment]
    checker: str | None = None
    """The model that checked the pairs."""
    unchecked: int = 0
    """Pairs that were kept although it gave no verdict on them."""
    paper_rule: bool = True
    """No pair is stated, and equal glosses count towards the cut-off."""


class Reviewer(msgspec.Struct):
    credit: str
    pairs_accepted: int = 0
    pairs_rejected: int = 0
    items_accepted: int = 0
    items_rejected: int = 0
    options_written: int = 0


class Distractors(msgspec.Struct):
    """Who wrote the wrong options, where it was not the authors' model."""

    model: str
    real_idioms: bool
    seed: int
    rejected: dict[str, int]


class Manifest(msgspec.Struct, kw_only=True):
    format_version: int = FORMAT_VERSION
    written_by: str
    licence: str
    sources: list[Source]
    build: Build | None = None
    extensions: list[Build] = []
    distractors: Distractors | None = None
    reviewers: list[Reviewer] = []
    apart: list[str] | None = None
    """The languages whose new pairs go to `pairs_extra`. None stands for those that only it holds."""
    unconfirmed: list[str] = []
    """The language pairs whose balanced sets hold pairs that are not confirmed."""
    gloss_leaks: int = 0
    """The rows of `pairs` whose source gloss gives the reference away."""
    configs: dict[str, Config] = {}
    files: dict[InnerPath, str] = {}
    """The SHA-256 of each file that must not change."""
    editable: dict[InnerPath, str] = {}
    """That of the card and `eval.yaml` as they were written. Their owner may edit them."""

    @property
    def funnels(self) -> list[Build]:
        return [self.build, *self.extensions] if self.build else self.extensions

    @property
    def from_release(self) -> bool:
        return self.licence == NO_LICENCE or any(source.kind == "release" for source in self.sources)

    @property
    def title(self) -> str:
        if not self.from_release:
            return "Idioms aligned by their glosses"
        return "G-IdiomAlign, with changes" if self.extensions or self.reviewers else "G-IdiomAlign"


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    if not path.is_file():
        raise IdiomAlignError(
            f"{folder} is not a dataset repo: it has no {MANIFEST}. "
            "`idiomalign build` and `idiomalign convert` write one. "
            "If a command was killed while writing it, run that again."
        )
    text = path.read_bytes().removeprefix(codecs.BOM_UTF8)
    return decode_versioned(text, Manifest, path, field="format_version", version=FORMAT_VERSION)


def read_file(folder: Path, manifest: Manifest, name: str) -> bytes:
    """One of the repo's files, checked against the manifest."""
    path = folder / name
    if not path.is_file():
        raise IdiomAlignError(f"{path} is missing, though {MANIFEST} lists it.")
    data = path.read_bytes()
    if hashlib.sha256(data).hexdigest() != manifest.files.get(name):
        cause = (
            "it is a Git LFS pointer. Run `git lfs pull`"
            if data.startswith(b"version https://git-lfs")
            else "it was changed or damaged. Download or build the dataset again"
        )
        raise IdiomAlignError(f"{path} does not match its hash in {MANIFEST}: {cause}.")
    return data


def read_config(folder: Path, config: str) -> list[Any]:
    """A config's rows; none if the repo lacks it."""
    import pyarrow
    import pyarrow.parquet

    manifest = read_manifest(folder)
    if config not in manifest.configs:
        return []
    name, kind = manifest.configs[config].path, row_type(config)
    data = pyarrow.BufferReader(read_file(folder, manifest, name))
    try:
        table = pyarrow.parquet.ParquetFile(data).read(use_threads=False)
        cells = [
            row | dict(zip(PAIR_TEXTS, row.get(UNREPAIRED) or (), strict=False)) for row in table.to_pylist()
        ]
        rows = msgspec.convert(cells, list[kind])  # type: ignore[valid-type]
    except (pyarrow.ArrowException, msgspec.ValidationError) as error:
        raise IdiomAlignError(f"{folder / name} does not hold the rows it should: {error}") from None
    is_older = kind is Pair and "confirmed" not in table.column_names
    return with_confirmed(rows) if is_older else rows
