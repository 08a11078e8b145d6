"""Writing a dataset's pairs and options as a workbook, the most doubtful first."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import combinations, islice
from pathlib import Path

import numpy as np

from idiomalign_builder.alignment.align import nearest
from idiomalign_builder.alignment.vectors import (
    DEFAULT_EMBEDDER,
    TABLE_EMBEDDER,
    EmbedderSpec,
    Glosses,
    gloss_embedder,
)
from idiomalign_builder.repo.dataset import Dataset, read_dataset
from idiomalign_builder.sources.decisions import Decision, PairDecision, about_items, about_pairs
from idiomalign_builder.sources.lexicon import Idiom, IdiomKey, PairKey, Seat, both_keys, headword, idiom_key
from idiomalign_builder.workbook.layout import ITEM_COLUMNS, PAIR_COLUMNS, RIVALS, Layout, seal
from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.languages import language_name, typed_language_code
from lm_eval_idiomalign.core.rows import Pair, grouped_by
from lm_eval_idiomalign.core.text import fix_mojibake
from lm_eval_idiomalign.embedding import Embedder
from lm_eval_idiomalign.files.sheets import Cell, Sheet, write_workbook
from lm_eval_idiomalign.shortcuts.flaws import item_flaws

Cells = dict[str, Cell]
Doubt = tuple[int, float]
"""Rows are sorted by this."""


def export_review(
    folder: Path, out: Path, languages: Collection[str] = (), embedder: EmbedderSpec = None
) -> dict[str, int]:
    """Returns each sheet's number of rows. One language gives all its pairs; several, those among them."""
    if out.suffix.lower() != ".xlsx":
        raise IdiomAlignError(f"The workbook's name must end in .xlsx, and {out} does not.")
    if out.exists():
        raise IdiomAlignError(f"{out} exists, and may hold decisions. Delete it, or choose another name.")
    dataset = read_dataset(folder)
    present = dataset.languages
    asked = set(map(typed_language_code, languages))
    if unknown := sorted(asked - present):
        raise IdiomAlignError(
            f"{folder} has no {language_name(unknown[0])}. It has {', '.join(sorted(present))}."
        )
    wanted = [two for two in combinations(sorted(present), 2) if len(asked & set(two)) == min(len(asked), 2)]
    # Only our own defaults are taken from the manifest: a downloaded one could name any model.
    last = [funnel.embedder for funnel in dataset.manifest.funnels[-1:]]
    embedder = embedder or (DEFAULT_EMBEDDER if last == [DEFAULT_EMBEDDER] else TABLE_EMBEDDER)
    sheet = _PairSheet(dataset, {lang for two in wanted for lang in two}, gloss_embedder(embedder))
    pairs = [row for two in wanted for row in sheet.rows(*two)]
    items = list(_item_rows(dataset, {"-".join(two) for two in wanted}))
    write_workbook(out, {"pairs": _sheet(PAIR_COLUMNS, pairs), "options": _sheet(ITEM_COLUMNS, items)})
    return {"pairs": len(pairs), "options": len(items)}


def _sheet(columns: Layout, rows: list[tuple[Doubt, Cells]]) -> Sheet:
    ordered = (cells | {"seal": seal(cells, columns)} for _, cells in sorted(rows, key=lambda row: row[0]))
    return Sheet(columns, ([cells.get(column.heading) for column in columns] for cells in ordered))


class _PairSheet:
    def __init__(self, dataset: Dataset, languages: Collection[str], embedder: Embedder) -> None:
        self._idioms = grouped_by(
            (i for i in dataset.known.values() if i.lang in languages), lambda i: i.lang
        )
        self._known, self._glosses = dataset.known, Glosses(embedder)
        self._checks = {check.key: check.verdict for check in dataset.checks}
        self._pairs: defaultdict[Seat, dict[IdiomKey, Pair]] = defaultdict(dict)
        for pair in dataset.all_pairs:
            partners = self._pairs[idiom_key(pair.source_lang, pair.source_idiom), pair.target_lang]
            partners.setdefault(idiom_key(pair.target_lang, pair.target_idiom), pair)
        self._decided = about_pairs(dataset.decisions)
        self._history: defaultdict[Seat, list[str]] = defaultdict(list)
        for decision in self._decided.values():
            for own, other in ((decision.first, decision.second), (decision.second, decision.first)):
                self._history[own.key, other.lang].append(f"{_past(decision)} {other.text}")

    def rows(self, *langs: str) -> Iterator[tuple[Doubt, Cells]]:
        """A row for each idiom of the language that has fewer, so that each pair is judged once."""
        own, other = sorted(langs, key=lambda lang: (len(self._idioms[lang]), lang == "en"))
        found = nearest(
            *(self._glosses.vectors([i.gloss for i in self._idioms[lang]]) for lang in (own, other))
        )
        for idiom, indexes, scores in zip(self._idioms[own], *found, strict=True):
            key = idiom.key
            partners = self._pairs.get((key, other), {})
            near = zip(map(self._idioms[other].__getitem__, indexes), scores.tolist(), strict=True)
            candidates = (
                (rival, score)
                for rival, score in near
                if rival.key not in partners and both_keys(key, rival.key) not in self._decided
            )
            rivals = list(islice(candidates, len(RIVALS)))
            cells = self._idiom_cells(idiom, other, rivals)
            for partner, pair in partners.items():
                yield self._paired(cells, both_keys(key, partner), pair)
            if not partners:
                group = 3 if cells["decided"] else 0 if cells["model_check"] else 2
                yield (group, -rivals[0][1] if rivals else 0), cells

    def _idiom_cells(self, idiom: Idiom, other: str, rivals: Sequence[tuple[Idiom, float]]) -> Cells:
        cells: Cells = {
            "lang": idiom.lang,
            "idiom": headword(idiom.text),
            "gloss": idiom.gloss,
            "partner_lang": other,
        }
        verdicts = []
        for number, (rival, score) in zip(RIVALS, rivals, strict=False):
            name = f"rival_{number}"
            cells |= {
                name: headword(rival.text),
                f"{name}_gloss": rival.gloss,
                f"{name}_score": round(score, 3),
            }
            if verdict := self._checks.get(both_keys(idiom.key, rival.key)):
                verdicts.append(f"rival {number}: {verdict}")
        history = self._history.get((idiom.key, other), [])
        return cells | {"model_check": "; ".join(verdicts), "decided": "; ".join(history)}

    def _paired(self, cells: Cells, key: PairKey, pair: Pair) -> tuple[Doubt, Cells]:
        if (score := pair.score) is None:
            score = float(np.dot(*self._glosses.vectors([self._known[side].gloss for side in key])))
        accepted, verdict = key in self._decided, self._checks.get(key)
        doubted = not pair.confirmed or verdict in ("close", "unreadable")
        backing = "stated" if pair.stated else "by a third language" if pair.confirmed else "no"
        return (3 if accepted else 0 if doubted else 1, score), cells | {
            "partner": headword(pair.target_idiom),
            "partner_gloss": fix_mojibake(pair.target_gloss),
            "score": round(score, 3),
            "confirmed": "by a person" if accepted else backing,
            "model_check": verdict or cells["model_check"],
        }


def _item_rows(dataset: Dataset, wanted: Collection[str]) -> Iterator[tuple[Doubt, Cells]]:
    pairs: Mapping[str, Pair] = {pair.id: pair for pair in dataset.pairs}
    decided = about_items(dataset.decisions)
    for item in dataset.mcq:
        if item.language_pair in wanted:
            flaws = item_flaws(item)
            pair, decision = pairs.get(item.id), decided.get(item.id)
            cells: Cells = {
                "id": item.id,
                "idiom": headword(item.source_idiom),
                "gloss": fix_mojibake(pair.source_gloss) if pair else None,
                "flaws": ", ".join(flaws),
                "decided": _past(decision) if decision else None,
            }
            cells.update(zip(item.option_types, item.options, strict=True))
            yield (2 if decision else 0 if flaws else 1, 0), cells


def _past(decision: Decision) -> str:
    if isinstance(decision, PairDecision) and decision.table:
        return "ready-made with"
    return "accepted" if decision.accepted else "rejected"
