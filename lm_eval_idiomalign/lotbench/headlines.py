"""The ready set of people's jokes: Humicroedit's rows, joined by id to the notes in the package."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from lm_eval_idiomalign.data.humicroedit import read_headline
from lm_eval_idiomalign.files.tables import read_table
from lm_eval_idiomalign.readers.guess import BLANK

NAME = "humicroedit"
FOLDER = Path(__file__).with_name(NAME)
CAVEAT = (
    "People wrote these jokes (Humicroedit). The explanations, causal chains, clues and most weaker answers "
    "are model-written. Scores on them are not the LoTbench paper's."
)

# The joke's author saw the real headline, and could put in only one word.
_CAPTION = "The joke puts one word in place of “{word}” in this real news headline: {headline}"


class HeadlineNote(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What a model wrote about one row. `{answer}` stands for the person's word."""

    id: str
    explanation: str
    chain: str
    clues: tuple[str, ...]
    weaker_edits: tuple[str, ...]
    """The ids of people's lower-graded edits of the same word, the best first."""
    weaker: tuple[str, ...]


def read_notes() -> list[HeadlineNote]:
    return msgspec.json.Decoder(HeadlineNote).decode_lines((FOLDER / "notes.jsonl").read_bytes())


def item_fields(table: Path) -> Iterator[dict[str, Any]]:
    rows = {row["id"]: row for row in read_table(table, ("id", "original", "edit"))}
    for note in read_notes():
        headline, answer = read_headline(rows[note.id]), rows[note.id]["edit"]
        weaker_by = "model" if not note.weaker_edits else "both" if note.weaker else "person"
        yield {
            "id": note.id,
            "caption": _CAPTION.format(word=headline.word, headline=headline.text),
            "response": headline.with_word(BLANK),
            "answer": answer,
            "explanation": note.explanation.format(answer=f"“{answer}”"),
            "chain": note.chain.format(answer=answer),
            "clues": note.clues,
            "weaker": [*(rows[edit]["edit"] for edit in note.weaker_edits), *note.weaker],
            "written_by": dict.fromkeys(("caption", "response", "answer"), "person")
            | dict.fromkeys(("explanation", "chain", "clues"), "model")
            | {"weaker": weaker_by},
        }
