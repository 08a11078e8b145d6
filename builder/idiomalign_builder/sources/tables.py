"""A linguist's tables: idioms with their glosses, ready-made pairs, or an answer key."""

import re
import unicodedata
from collections.abc import Container
from pathlib import Path
from typing import NamedTuple

from idiomalign_builder.sources.decisions import PairDecision
from idiomalign_builder.sources.glosses import core_gloss
from idiomalign_builder.sources.lexicon import Idiom, LexiconEntry, Reject, Sense, headword
from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.languages import typed_language_code
from lm_eval_idiomalign.core.rows import Answers, grouped_by
from lm_eval_idiomalign.core.text import within
from lm_eval_idiomalign.data.repo import Source
from lm_eval_idiomalign.files.columns import Columns, Record
from lm_eval_idiomalign.files.tables import ERROR_VALUE, parse_records, read_table

_SPELLINGS = {
    "language": "lang",
    "lang code": "lang",
    "language code": "lang",
    "english gloss": "gloss",
    "meaning": "gloss",
    "definition": "gloss",
}
_IDIOMS = Columns(("lang", "idiom", "gloss"), (), _SPELLINGS)
_PAIRS = Columns(
    ("source_lang", "source_idiom", "target_lang", "target_idiom"),
    ("source_gloss", "target_gloss", "gloss"),
    {f"{side} {other}": f"{side}_{own}" for side in ("source", "target") for other, own in _SPELLINGS.items()}
    | {other: own for other, own in _SPELLINGS.items() if own == "gloss"},
)

_PLACEHOLDER = re.compile(
    r"[\W_]*(?:n ?[./]? ?[ad]|nan|null|nil|none|undefined|unknown|missing|empty|blank|pending|true|false"
    r"|to[ _-]?do|tb[acd]|fixme|wip|x+|[\d.,]+|(?-i:(?:TODO|TBD|FIXME)\b.*)"
    r"|not (?:applicable|available|found)|no (?:gloss|definition|translation)"
    r"|to be (?:added|confirmed|defined|filled in|translated))?[\W_]*",
    re.I,
)
_DITTO = re.compile(
    r"""-?(?:["“”„〃″]{1,2}|''|,,)-?|(?:ditto|idem|do\.|(?:same |see )?(?:as )?above)\.?""", re.I
)
_NOTE_LINE = re.compile(
    r"(?:(?:examples?|ex|usage|notes?|literally|lit|synonyms?|source)[:.]|e\.g\.|cf\.)", re.I
)
_NUMBER = re.compile(r"(?:^|\s)\(?[1-9][.)]\s")


class Lexicons(NamedTuple):
    sources: list[Source]
    from_dumps: list[LexiconEntry]
    from_tables: list[LexiconEntry]
    rejects: list[Reject]
    ready_made: list[PairDecision]


def is_placeholder(text: str) -> bool:
    """What people and programs leave in a cell that has no value yet: `N/A`, `TODO`, `NULL`, `?`."""
    return bool(ERROR_VALUE.fullmatch(text) or _PLACEHOLDER.fullmatch(text[:100]))


def is_placeholder_idiom(text: str) -> bool:
    """In lower case, `todo` and `na` are words."""
    return (text.isupper() or text in ("nan", "n/a", "null", "None", "-", "?")) and is_placeholder(text)


def read_own_table(found: Lexicons, data: bytes, name: str, credited_as: str) -> None:
    """Add the table's rows to `found`."""
    for record in parse_records(data, name, _IDIOMS, _PAIRS):
        for column, cell in record.values.items():
            if _DITTO.fullmatch(cell) and not (column.endswith("idiom") and cell[0].isalpha()):
                raise IdiomAlignError(f"{record.place}: '{column}' holds a ditto mark, {cell}. Write it out.")
            if column.endswith("idiom") and "\n" in cell:
                raise IdiomAlignError(
                    f"{record.place}: '{column}' has several lines. Give each idiom its own row."
                )
        if "idiom" in record.values:
            _add_idiom(found, record)
        else:
            _add_pair(found, record, credited_as)


def read_answers(path: Path, ids: Container[str]) -> list[Answers]:
    """A row has a pair's id and one accepted idiom."""
    by_id = grouped_by(read_table(path, ("id", "accepted")), lambda row: row.need("id").lower())
    for item, rows in by_id.items():
        if item not in ids:
            raise IdiomAlignError(f"{rows[0].place}: the dataset has no pair with the id {item}.")
    return [Answers(item, tuple(dict.fromkeys(r.need("accepted") for r in by_id[item]))) for item in by_id]


def cell_language(record: Record, column: str) -> str:
    written = record.need(column)
    with within(record.place):
        return typed_language_code(unicodedata.normalize("NFKC", written).rstrip("."))


def _add_idiom(found: Lexicons, record: Record) -> None:
    lang, idiom, gloss = cell_language(record, "lang"), record.need("idiom"), record["gloss"]
    senses = _senses(gloss)
    if is_placeholder_idiom(idiom) or (gloss and not senses):
        found.rejects.append(Reject(lang, idiom, "placeholder", gloss[:80]))
    else:
        found.from_tables.append(LexiconEntry(lang, idiom, tuple(map(Sense, senses))))


def _add_pair(found: Lexicons, record: Record, credited_as: str) -> None:
    """A side without a gloss of its own takes the shared one, or its partner's."""
    sides = []
    for side, other in (("source", "target"), ("target", "source")):
        lang, idiom = cell_language(record, f"{side}_lang"), record.need(f"{side}_idiom")
        if is_placeholder_idiom(idiom):
            found.rejects.append(Reject(lang, idiom, "placeholder", record[f"{other}_idiom"]))
            return
        cells = (record[column] for column in (f"{side}_gloss", "gloss", f"{other}_gloss"))
        senses = next(filter(None, map(_senses, cells)), [])
        if not senses:
            raise IdiomAlignError(f"{record.place}: the pair has no English meaning. Give one under 'gloss'.")
        found.from_tables.append(LexiconEntry(lang, idiom, tuple(map(Sense, senses))))
        sides.append(Idiom(lang, headword(idiom), "; ".join(core_gloss(sense) or sense for sense in senses)))
    first, second = sorted(sides)
    if first.lang == second.lang:
        raise IdiomAlignError(f"{record.place}: both idioms are in one language, {first.lang}.")
    found.ready_made.append(PairDecision(first, second, accepted=True, table=credited_as))


def _senses(cell: str) -> list[str]:
    """Each line is a sense, unless it is a note. So is each part of `1. first 2. second`."""
    senses: list[str] = []
    for line in cell.splitlines():
        line = line.strip().lstrip("•*- ")
        if not (senses and _NOTE_LINE.match(line)):
            senses += _NUMBER.split(line) if _NUMBER.match(line) else [line]
    return [sense for sense in senses if not is_placeholder(sense)]
