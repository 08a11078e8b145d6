"""How the builder's commands grow. There is no baseline.

The tables are made up: 300 meanings (times the scale), each with an idiom and a gloss in every language.
For one meaning in five, the other glosses only name the English idiom, and so give stated pairs.
The commands run in this process, and hashed words stand in for each embedder, whose own time would hide
ours. The alignment row times a real one. The workbook accepts nine pairs in ten, and rejects the tenth.
"""

import csv
import random
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from tempfile import mkdtemp

from benchmarks.measure import Row, scratch

_MEANINGS = 300
_LANGUAGES = ("en", "it", "nl")

Job = Callable[[], None]


def _write_tables(folder: Path, meanings: int) -> None:
    rng = random.Random(0)
    words = ["".join(rng.choices("aeioubdfgklmnprstv", k=rng.randint(3, 8))) for _ in range(5000)]

    def phrase(length: int) -> str:
        return " ".join(rng.sample(words, length))

    cores = [phrase(6) for _ in range(meanings)]
    idioms = {lang: [(lang, phrase(3), f"{core} {phrase(1)}") for core in cores] for lang in _LANGUAGES}
    for lang in _LANGUAGES[1:]:
        idioms[lang][::5] = [(lang, phrase(3), f"to {english}") for _, english, _ in idioms["en"][::5]]
    tables: dict[str, list[Sequence[str]]] = {
        "three": [("lang", "idiom", "gloss"), *(row for rows in idioms.values() for row in rows)],
        "italian": [("lang", "idiom", "gloss"), *idioms["it"]],
        "pairs": [
            ("source_lang", "source_idiom", "target_lang", "target_idiom", "gloss"),
            *((*row[:2], "en", phrase(3), row[2]) for row in idioms["it"]),
        ],
    }
    for name, table in tables.items():
        with (folder / f"{name}.csv").open("w", newline="") as file:
            csv.writer(file).writerows(table)


def _idiomalign(folder: Path, command: str) -> Job:
    from sklearn.feature_extraction.text import HashingVectorizer

    from idiomalign_builder.alignment import vectors
    from idiomalign_builder.sets import making
    from lm_eval_idiomalign.cli.main import main
    from lm_eval_idiomalign.embedding import Embedder

    hashed = HashingVectorizer(n_features=384, analyzer=str.split, alternate_sign=False).transform
    words = Embedder("words", "1", lambda texts: iter([(range(len(texts)), hashed(texts).toarray())]))
    for module in (vectors, making):
        setattr(module, "load_embedder", lambda spec: words)  # noqa: B010

    def job() -> None:
        """Through `main`, which sets up the garbage collector as a user's command has it."""
        sys.argv = ["idiomalign", *(part.replace("{}", str(folder)) for part in command.split())]
        try:
            main()
        except SystemExit as ending:
            if ending.code:
                raise

    return job


def _decide(workbook: Path) -> None:
    import openpyxl

    book = openpyxl.load_workbook(workbook)
    header, *rows = book["pairs"].iter_rows()
    column = {cell.value: number for number, cell in enumerate(header)}
    for number, row in enumerate(rows):
        if row[column["partner"]].value:
            row[column["decision"]].value = "accept" if number % 10 else "reject"
    book.save(workbook)


_BUILD = "build {}/three.csv --out {}/data"
_EXPORT = "review export {}/data --out {}/review.xlsx"
_APPLY = "review apply {}/data {}/review.xlsx"


def _side(scale: int, command: str, before: Sequence[str]) -> Job:
    folder = Path(mkdtemp(dir=scratch()))
    _write_tables(folder, _MEANINGS * scale)
    for earlier in before:
        _idiomalign(folder, earlier)()
    if command == _APPLY:
        _decide(folder / "review.xlsx")
    return _idiomalign(folder, command)


def rows(scale: int) -> Iterator[Row]:
    jobs: dict[str, tuple[str, Sequence[str]]] = {
        "`idiomalign build`, three languages": (_BUILD, ()),
        "`idiomalign build --extend release`, idioms": (
            "build {}/italian.csv --extend release --lang it,en --out {}/data",
            (),
        ),
        "`idiomalign build --extend release`, ready-made pairs": (
            "build {}/pairs.csv --extend release --lang it,en --out {}/data",
            (),
        ),
        "`idiomalign review export`": (_EXPORT, [_BUILD]),
        "`idiomalign review apply`": (_APPLY, [_BUILD, _EXPORT]),
    }
    for name, (command, before) in jobs.items():
        yield Row(name, partial(_side, scale, command, before))
