"""Tables of people's responses: a user's own, Oogiri-GO and Humicroedit."""

import math
import re
import unicodedata
from collections.abc import Mapping
from pathlib import Path

from idiomalign_builder.lotbench.drafts import FIELDS, Draft
from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.languages import typed_language_code
from lm_eval_idiomalign.core.text import within
from lm_eval_idiomalign.data.humicroedit import read_headline
from lm_eval_idiomalign.files.columns import Record
from lm_eval_idiomalign.files.tables import read_table
from lm_eval_idiomalign.lotbench.items import MAX_CLUES, WEAKER, Writer
from lm_eval_idiomalign.readers.guess import BLANK

_NUMBERED = {
    "clues": [f"clue_{n}" for n in range(1, MAX_CLUES + 1)],
    "weaker": [f"weaker_{n}" for n in range(1, WEAKER + 1)],
}
COLUMNS = (*FIELDS, "rating", "id", "lang", "model_written")
_ALL_COLUMNS = (*COLUMNS, *_NUMBERED["clues"], *_NUMBERED["weaker"])
_ALIASES = {
    "image": "picture",
    "description": "caption",
    "key_words": "answer",
    "clue": "clues",
    "language": "lang",
    "score": "rating",
    "likes": "rating",
}
_OOGIRI_COLUMNS = {"response": "text", "picture": "image", "caption": "question", "rating": "star"}
_OOGIRI_LANGUAGES = {"en": "en", "cn": "zh", "jp": "ja"}

_THOUSANDS = re.compile(r"[1-9]\d{0,2}(?:,\d{3})+")


def read_own(path: Path, lang: str | None, columns: Mapping[str, str]) -> list[Draft]:
    return [_draft(record, path, lang) for record in _records(path, columns)]


def read_oogiri(path: Path, lang: str | None, columns: Mapping[str, str]) -> list[Draft]:
    if not (lang := lang or _OOGIRI_LANGUAGES.get(path.stem)):
        raise IdiomAlignError(f"{path.name} is not en.jsonl, cn.jsonl or jp.jsonl, so give its --lang.")
    drafts = []
    for record in _records(path, _OOGIRI_COLUMNS | dict(columns), asked=columns):
        # The dataset spells some of its gaps out, and its ratings are counts.
        record.values.update(
            {name: "" for name in ("caption", "picture", "rating") if record[name] == "None"}
        )
        record.values["rating"] = record["rating"].replace(",", "")
        drafts.append(_draft(record, path, lang))
    return drafts


def read_humicroedit(path: Path) -> list[Draft]:
    drafts = []
    for record in read_table(path, ("original", "edit", "meanGrade"), ("id",)):
        headline = read_headline(record)
        drafts.append(
            Draft(
                _place(record, path),
                headline.with_word(BLANK),
                id=record["id"],
                rating=_rating(record, "meanGrade"),
                caption=f"A real news headline reads: {headline.text}",
                answer=record["edit"],
                literal=headline.word,
            )
        )
    return drafts


def _records(path: Path, columns: Mapping[str, str], asked: Mapping[str, str] | None = None) -> list[Record]:
    """The rows under our column names. `columns` gives the table's own heading for some of them."""
    if unknown := columns.keys() - set(_ALL_COLUMNS):
        raise IdiomAlignError(f"--column: {min(unknown)!r} is not one of {', '.join(COLUMNS)}.")
    taken = {heading.lower() for heading in columns.values()}
    # A heading that was given to one column is not also read as the column of its own name.
    headings = {name: name for name in _ALL_COLUMNS if name not in taken} | dict(columns)
    required = [headings.get("response", "response"), *(columns if asked is None else asked).values()]
    aliases = {alias: name for alias, name in _ALIASES.items() if alias not in taken and name not in columns}
    aliases = {alias: name for alias, name in aliases.items() if name in headings}
    optional = [heading for heading in headings.values() if heading not in required]
    records = read_table(path, list(dict.fromkeys(required)), optional, aliases)
    empty = dict.fromkeys(_ALL_COLUMNS, "")
    return [Record(r.place, r.line, empty | {name: r[h] for name, h in headings.items()}) for r in records]


def _draft(record: Record, path: Path, lang: str | None) -> Draft:
    with within(record.place):
        code = typed_language_code(record["lang"] or lang or "en")
    return Draft(
        _place(record, path),
        record["response"],
        id=record["id"],
        lang=code,
        rating=_rating(record),
        picture=record["picture"].replace("\\", "/"),
        caption=record["caption"],
        answer=record["answer"],
        explanation=record["explanation"],
        clues=_listed(record, "clues"),
        chain=record["chain"],
        weaker=_listed(record, "weaker"),
        writers=_writers(record),
    )


def _place(record: Record, path: Path) -> str:
    """Without the folder, since the list of dropped rows travels with the set."""
    return path.name + record.place.removeprefix(str(path))


def _listed(record: Record, column: str) -> tuple[str, ...]:
    parts = [*re.split(r"[\n|]", record[column]), *(record[name] for name in _NUMBERED[column])]
    return tuple(part.strip() for part in parts if part.strip())


def _writers(record: Record) -> dict[str, Writer]:
    names = re.findall(r"\w+", record["model_written"].lower())
    if unknown := set(names) - {*FIELDS, "all"}:
        raise IdiomAlignError(
            f"{record.place}: 'model_written' names {min(unknown)!r}; "
            f"it takes all, or any of {', '.join(FIELDS)}."
        )
    return dict.fromkeys(FIELDS if "all" in names else names, "model")


def _rating(record: Record, column: str = "rating") -> float | None:
    text = unicodedata.normalize("NFKC", record[column])
    if _THOUSANDS.fullmatch(text):
        raise IdiomAlignError(
            f"{record.place}: '{column}' is {text}, where the comma could mark decimals or thousands. "
            "Write it with a point or with neither."
        )
    try:
        rating = float(text.replace(",", ".")) if text else None
    except ValueError:
        rating = math.nan
    if rating is not None and not math.isfinite(rating):
        raise IdiomAlignError(f"{record.place}: '{column}' must be a number or empty, not {text[:40]!r}.")
    return rating
