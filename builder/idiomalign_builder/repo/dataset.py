"""A whole dataset in memory, and its layout on disk, as the commands that change one read and write it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from idiomalign_builder.alignment.records import (
    CHECKS,
    LEXICON,
    NOTES,
    REVIEW,
    PairCheck,
    read_lines,
    write_lines,
)
from idiomalign_builder.repo.card import CARD, EVAL_FILE, render_card, render_eval_file
from idiomalign_builder.sources.decisions import DECISIONS, Decision, listed_decisions, reviewers
from idiomalign_builder.sources.lexicon import (
    Idiom,
    IdiomKey,
    LexiconEntry,
    Sense,
    idiom_key,
    pair_key,
    single_senses,
)
from lm_eval_idiomalign import __version__
from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.rows import (
    CONFIGS,
    PAIR_TEXTS,
    Answers,
    Item,
    MatchItem,
    Pair,
    Row,
    grouped_by,
    repaired,
)
from lm_eval_idiomalign.data import release
from lm_eval_idiomalign.data.answers import shipped_key
from lm_eval_idiomalign.data.benchmark import open_benchmark
from lm_eval_idiomalign.data.repo import (
    MANIFEST,
    NO_LICENCE,
    UNREPAIRED,
    Config,
    Manifest,
    Source,
    read_file,
    read_manifest,
)
from lm_eval_idiomalign.data.sets import unconfirmed_language_pairs
from lm_eval_idiomalign.files.folders import LEDGER, file_hash, file_hashes, output_folder
from lm_eval_idiomalign.shortcuts.flaws import gloss_leaks

KIND = "dataset"
WRITTEN_BY = f"lm-eval-idiomalign {__version__}"

_TYPES = {"score": pa.float64(), "accepted": pa.list_(pa.string()), UNREPAIRED: pa.list_(pa.string())}
"""Of the columns that can be empty throughout. Arrow infers the others."""


@dataclass(frozen=True)
class Dataset:
    manifest: Manifest
    pairs: list[Pair] = field(default_factory=list)
    pairs_extra: list[Pair] = field(default_factory=list)
    mcq: list[Item] = field(default_factory=list)
    mcq_clean: list[Item] = field(default_factory=list)
    match: list[MatchItem] = field(default_factory=list)
    answers: list[Answers] = field(default_factory=list)
    """Of two lists for one id, the later counts."""
    idioms: list[Idiom] = field(default_factory=list)
    """The single-sense idioms, with a partner or without."""
    decisions: list[Decision] = field(default_factory=list)
    checks: list[PairCheck] = field(default_factory=list)
    carried: dict[str, bytes] = field(default_factory=dict)
    """The plots, and the other files of `review/`."""

    @property
    def all_pairs(self) -> list[Pair]:
        return [*self.pairs, *self.pairs_extra]

    @cached_property
    def apart(self) -> set[str]:
        """The languages whose new pairs go to `pairs_extra`."""
        if self.manifest.apart is not None:
            return set(self.manifest.apart)
        return {pair.source_lang for pair in self.pairs_extra} - {pair.source_lang for pair in self.pairs}

    @cached_property
    def languages(self) -> set[str]:
        return {lang for lang, _ in self.known}

    @cached_property
    def known(self) -> dict[IdiomKey, Idiom]:
        """`idioms`, and those of the pairs that cannot be aligned, such as one with several senses."""
        paired = (Idiom(pair.source_lang, pair.source_idiom, pair.source_gloss) for pair in self.all_pairs)
        return {idiom.key: idiom for idiom in (*dict.fromkeys(paired), *self.idioms)}


def read_dataset(folder: Path) -> Dataset:
    manifest = read_manifest(folder)
    data = open_benchmark(folder.resolve())
    carried = {name: read_file(folder, manifest, name) for name in manifest.files if name.endswith(".png")}
    carried |= {name: (folder / name).read_bytes() for name in NOTES if (folder / name).is_file()}
    rows: dict[str, Any] = {
        config: data.rows(config) for config in (*CONFIGS, "answers") if config in manifest.configs
    }
    return _with_paired_idioms(
        Dataset(
            manifest,
            **rows,
            idioms=read_lines(folder / LEXICON, Idiom),
            decisions=listed_decisions(folder, manifest),
            checks=read_lines(folder / CHECKS, PairCheck),
            carried=carried,
        )
    )


def read_release(folder: Path | None) -> Dataset:
    """The copy of the authors' release in `folder`, or a download."""
    data = open_benchmark(folder)
    changed = any(data.label(config) != "release" for config in release.FOLDERS)
    source = Source("G-IdiomAlign, modified" if changed else "G-IdiomAlign", "release")
    manifest = Manifest(written_by=WRITTEN_BY, licence=NO_LICENCE, sources=[source])
    rows: dict[str, Any] = {config: data.rows(config) for config in CONFIGS}
    answers = [Answers(*each) for each in shipped_key().accepted.items()]
    return _with_paired_idioms(Dataset(manifest, **rows, answers=answers))


def _with_paired_idioms(dataset: Dataset) -> Dataset:
    listed = {idiom.key for idiom in dataset.idioms}
    others = {
        LexiconEntry(pair.source_lang, pair.source_idiom, (Sense(pair.source_gloss),))
        for pair in dataset.all_pairs
        if idiom_key(pair.source_lang, pair.source_idiom) not in listed
    }
    return replace(dataset, idioms=sorted([*dataset.idioms, *single_senses(others)[0]]))


def write_dataset(staging: Path, dataset: Dataset) -> Manifest:
    """A file that is already in `staging` replaces the carried one."""
    for name, data in dataset.carried.items():
        if not (staging / name).exists():
            (staging / name).parent.mkdir(parents=True, exist_ok=True)
            (staging / name).write_bytes(data)
    write_lines(staging / LEXICON, dataset.idioms)
    if dataset.checks:
        write_lines(staging / CHECKS, dataset.checks)
    credited = []
    if dataset.decisions:
        write_lines(staging / DECISIONS, dataset.decisions)
        present: set[object] = {*map(pair_key, dataset.all_pairs), *(item.id for item in dataset.mcq)}
        credited = reviewers(dataset.decisions, present)
    configs: dict[str, Sequence[Row | Answers]] = {config: getattr(dataset, config) for config in CONFIGS}
    configs |= grouped_by(dataset.all_pairs, lambda pair: pair.language_pair)
    keyed = {row.id: row for row in dataset.answers}
    configs["answers"] = [keyed[pair.id] for pair in dataset.all_pairs if pair.id in keyed]
    unconfirmed = unconfirmed_language_pairs(dataset.match, dataset.pairs)
    leaks = sum(map(gloss_leaks, dataset.pairs))
    manifest = msgspec.structs.replace(
        dataset.manifest, reviewers=credited, unconfirmed=unconfirmed, gloss_leaks=leaks
    )
    return write_repo(staging, manifest, configs)


def write_repo(folder: Path, manifest: Manifest, configs: Mapping[str, Sequence[Row | Answers]]) -> Manifest:
    """Add `configs`, the card, `eval.yaml` and the manifest to `folder`. Empty configs are left out."""
    (folder / "data").mkdir(exist_ok=True)
    listed = {}
    for name, rows in configs.items():
        if rows:
            listed[name] = Config(f"data/{name}.parquet", len(rows))
            cells = list(map(_cells, rows))
            columns = {key: pa.array([row[key] for row in cells], _TYPES.get(key)) for key in cells[0]}
            pq.write_table(pa.table(columns), folder / listed[name].path)
    manifest = msgspec.structs.replace(
        manifest,
        written_by=WRITTEN_BY,
        configs={name: listed[name] for name in sorted(listed, key=lambda n: ("-" in n, n[0] != "p", n))},
        files={name: sha for name, sha in file_hashes(folder).items() if not name.startswith(f"{REVIEW}/")},
    )
    for name, render in ((CARD, render_card), (EVAL_FILE, render_eval_file)):
        (folder / name).write_text(render(manifest), encoding="utf-8")
        manifest.editable = manifest.editable | {name: file_hash(folder / name)}
    (folder / MANIFEST).write_bytes(msgspec.json.format(msgspec.json.encode(manifest)) + b"\n")
    return manifest


def _cells(row: Row | Answers) -> dict[str, object]:
    if not isinstance(row, Pair):
        return msgspec.structs.asdict(row)
    shown = repaired(row)
    texts = None if shown == row else [getattr(row, name) for name in PAIR_TEXTS]
    return msgspec.structs.asdict(shown) | {UNREPAIRED: texts}


def rewriting(folder: Path) -> AbstractContextManager[Path]:
    """`output_folder` for the dataset in `folder`, which may be a copy from the Hub and have no ledger."""
    return output_folder(folder, KIND, () if (folder / LEDGER).exists() else _downloaded_files(folder))


def _downloaded_files(folder: Path) -> Iterator[str]:
    """A generator, since the manifest may be missing until `output_folder` has undone a killed run."""
    manifest = read_manifest(folder)
    for name in (CARD, EVAL_FILE):
        if (folder / name).exists() and file_hash(folder / name) != manifest.editable.get(name):
            raise IdiomAlignError(f"{folder / name} may hold edits, which would be lost. Move the file away.")
    yield from (*manifest.files, MANIFEST, CARD, EVAL_FILE, LEXICON, CHECKS, *NOTES)
