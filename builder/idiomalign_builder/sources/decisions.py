"""What people have decided about pairs and items. A dataset keeps these in `decisions.jsonl`."""

from collections import Counter
from collections.abc import Container, Iterable, Sequence
from pathlib import Path

import msgspec

from idiomalign_builder.sources.lexicon import Idiom, PairKey, both_keys, seats
from lm_eval_idiomalign.core.errors import log
from lm_eval_idiomalign.data.repo import MANIFEST, Manifest, Reviewer, read_file, read_manifest
from lm_eval_idiomalign.files.failures import failing

DECISIONS = "decisions.jsonl"


class TwoIdioms(msgspec.Struct, frozen=True):
    first: Idiom
    second: Idiom

    @property
    def key(self) -> PairKey:
        return both_keys(self.first.key, self.second.key)

    def __str__(self) -> str:
        return f"{self.first.text} = {self.second.text}"


class PairDecision(TwoIdioms, frozen=True, omit_defaults=True, tag_field="about", tag="pair"):
    accepted: bool
    by: str = ""
    table: str = ""
    """The source that gave the pair ready-made. Empty for a decision made in a review."""
    row: str = ""
    """The seal of the workbook's row, by which a change to that row is known."""
    inherited: bool = False
    """Copied from the extended dataset, whose later word replaces it."""

    @property
    def typed(self) -> list[Idiom]:
        """The idiom that the reviewer wrote, if any. A ready-made pair has a gloss on both sides."""
        glossed = [idiom for idiom in (self.first, self.second) if idiom.gloss]
        return glossed if len(glossed) == 1 else []


class ItemDecision(msgspec.Struct, frozen=True, omit_defaults=True, tag_field="about", tag="item"):
    id: str
    accepted: bool
    options: dict[str, str] = {}
    """The wrong options of an accepted item, by type."""
    typed: list[str] = []
    """The types of those that the person wrote."""
    by: str = ""
    inherited: bool = False

    @property
    def key(self) -> str:
        return self.id

    def __str__(self) -> str:
        return f"the item {self.id}"


Decision = PairDecision | ItemDecision


def about_pairs(decisions: Iterable[Decision]) -> dict[PairKey, PairDecision]:
    return {decision.key: decision for decision in decisions if isinstance(decision, PairDecision)}


def about_items(decisions: Iterable[Decision]) -> dict[str, ItemDecision]:
    return {decision.key: decision for decision in decisions if isinstance(decision, ItemDecision)}


def reviewed(decisions: Iterable[Decision]) -> list[Decision]:
    """The decisions made in a review, without a table's ready-made pairs."""
    return [d for d in decisions if not (isinstance(d, PairDecision) and d.table)]


def merged(decisions: Sequence[Decision]) -> list[Decision]:
    """The last word on each pair and item, in a fixed order. A review wins over a table."""
    pairs = about_pairs(decisions) | about_pairs(reviewed(decisions))
    return [d for _, d in sorted(pairs.items())] + [d for _, d in sorted(about_items(decisions).items())]


def agree(a: Decision, b: Decision) -> bool:
    if isinstance(a, ItemDecision) and isinstance(b, ItemDecision):
        return (a.accepted, a.options) == (b.accepted, b.options)
    return (a.accepted, a.typed) == (b.accepted, b.typed)


def inherit(original: Sequence[Decision], own: Sequence[Decision]) -> tuple[list[Decision], list[Decision]]:
    """The extended dataset's decisions, marked as inherited, and those of the extension, which win."""
    theirs = {decision.key: decision for decision in reviewed(original)}
    own = [decision for decision in own if not (decision.inherited and decision.key in theirs)]
    taken = {s for key, d in about_pairs(own).items() if d.accepted and key not in theirs for s in seats(key)}
    rivals = [key for key, d in about_pairs(theirs.values()).items() if d.accepted and taken & seats(key)]
    for key in (*rivals, *(d.key for d in own if not agree(d, theirs.get(d.key, d)))):
        log.warning("A decision made in --out overrules the extended dataset's on %s.", theirs[key])
    return [msgspec.structs.replace(d, inherited=True) for d in original if d.key not in rivals], own


def read_decisions(folder: Path) -> list[Decision]:
    """Those of the dataset in `folder`. A folder without the file or without a manifest has none."""
    if not ((folder / DECISIONS).is_file() and (folder / MANIFEST).is_file()):
        return []
    return listed_decisions(folder, read_manifest(folder))


def listed_decisions(folder: Path, manifest: Manifest) -> list[Decision]:
    """If the manifest lists the file, it must be there."""
    data = read_file(folder, manifest, DECISIONS) if DECISIONS in manifest.files else b""
    with failing(f"{folder / DECISIONS} is damaged"):
        return msgspec.json.Decoder(Decision).decode_lines(data)


def reviewers(decisions: Iterable[Decision], present: Container[object]) -> list[Reviewer]:
    """Who decided how much. An acceptance counts only while its pair or item is in the dataset."""
    counts: dict[str, Counter[str]] = {}
    for decision in reviewed(decisions):
        if decision.key in present or not decision.accepted:
            count = counts.setdefault(decision.by, Counter())
            about = "pairs" if isinstance(decision, PairDecision) else "items"
            count[f"{about}_{'accepted' if decision.accepted else 'rejected'}"] += 1
            count["options_written"] += len(decision.typed) if isinstance(decision, ItemDecision) else 0
    return [Reviewer(credit, **count) for credit, count in sorted(counts.items())]
