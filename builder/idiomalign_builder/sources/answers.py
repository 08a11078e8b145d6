"""A user's answer key: a table with a pair's id and one accepted idiom to a row."""

from collections.abc import Container
from pathlib import Path

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.rows import Answers, grouped_by
from lm_eval_idiomalign.files.tables import read_table


def read_answers(path: Path, ids: Container[str]) -> list[Answers]:
    found = []
    for item, rows in grouped_by(
        read_table(path, ("id", "accepted")), lambda row: row.need("id").lower()
    ).items():
        if item not in ids:
            raise IdiomAlignError(f"{rows[0].place}: the dataset has no pair with the id {item}.")
        found.append(Answers(item, tuple(dict.fromkeys(row.need("accepted") for row in rows))))
    return found
