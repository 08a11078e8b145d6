"""The small model-written set inside the package, which needs no download."""

import csv
from importlib.resources import files
from itertools import combinations

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.rows import OPTION_TYPES, Item, Pair, R, both_directions, by_direction, row_ids
from lm_eval_idiomalign.core.text import digest
from lm_eval_idiomalign.shortcuts.layouts import arranged

Entry = dict[str, str]
"""A line of demo.tsv: one meaning's idiom in one language."""


def read_config(config: str) -> list[Pair] | list[Item]:
    if config == "pairs":
        return _pairs()
    if config == "mcq":
        return _items()
    if config == "pairs_extra":
        return []
    raise IdiomAlignError(f"The demo set has no config {config!r}. It has pairs, pairs_extra and mcq.")


def _meanings() -> list[dict[str, Entry]]:
    lines = files(__package__).joinpath("demo.tsv").read_text(encoding="utf-8").splitlines()
    meanings: dict[str, dict[str, Entry]] = {}
    for entry in csv.DictReader((line for line in lines if not line.startswith("#")), delimiter="\t"):
        meanings.setdefault(entry["meaning"], {})[entry["lang"]] = entry
    return list(meanings.values())


def _pairs() -> list[Pair]:
    return _interleaved(
        [
            pair
            for meaning in _meanings()
            for a, b in combinations(meaning.values(), 2)
            for pair in both_directions(
                (a["lang"], b["lang"]), (a["idiom"], b["idiom"]), (a["gloss"], b["gloss"])
            )
        ]
    )


def _items() -> list[Item]:
    questions: dict[tuple[str, str], list[tuple[Entry, Entry, Entry]]] = {}
    for meaning in _meanings():
        english = meaning.pop("en")
        for entry in meaning.values():
            source, target = (english, entry) if entry["ask"] == "from_en" else (entry, english)
            questions.setdefault((source["lang"], target["lang"]), []).append((source, target, entry))
    return _interleaved(
        [
            _item(*question, answer=rank % len(OPTION_TYPES))
            for direction in questions.values()
            for rank, question in enumerate(sorted(direction, key=digest))
        ]
    )


def _item(source: Entry, target: Entry, distractors: Entry, answer: int) -> Item:
    ids = row_ids(source["lang"], source["idiom"], target["lang"], target["idiom"])
    types = sorted(OPTION_TYPES[1:], key=lambda kind: digest([ids[0], kind]))
    types.insert(answer, "reference")
    options = target["idiom"], distractors["lt"], distractors["lc"], distractors["ca"]
    head = *ids, source["lang"], target["lang"], source["idiom"]
    item = Item(*head, options, OPTION_TYPES, 0, "")  # type: ignore[arg-type]
    return arranged(item, tuple(types))


def _interleaved(rows: list[R]) -> list[R]:
    """One row of each direction in turn, shuffled, so that `--limit` meets many languages and meanings."""
    directions = [sorted(group, key=lambda row: row.id) for group in by_direction(rows).values()]
    directions.sort(key=lambda group: digest(group[0].direction))
    return [row for turn in zip(*directions, strict=True) for row in turn]
