"""The ready set of cartoons: the contest's captions, joined by row to the notes in the package."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from lm_eval_idiomalign.data.caption_contest import read_captions
from lm_eval_idiomalign.data.download import Pin
from lm_eval_idiomalign.lotbench.late import LateRow
from lm_eval_idiomalign.readers.guess import BLANK

NAME = "cartoons"
FOLDER = Path(__file__).with_name(NAME)
CAVEAT = (
    "Readers of The New Yorker wrote and rated these captions. The blanks, scene descriptions, explanations, "
    "causal chains and clues are model-written. Scores on them are not the LoTbench paper's."
)


class Span(NamedTuple):
    """A reader's words: a row of the contest's table, and characters of its caption."""

    row: int
    start: int
    end: int


Quote = Callable[[Span], str]


class CartoonNote(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What a model wrote about one contest. `{answer}` stands for the reader's key words."""

    id: str
    summary: str
    """The name of its table."""
    starts: tuple[tuple[int, int, str], ...]
    """Starts of that table, the shortest first: the last row, the bytes up to its end, and their SHA-256."""
    picture: str
    """The cartoon's SHA-256."""
    caption: Span
    answer: Span
    scene: str
    explanation: str
    chain: str
    clues: tuple[str, ...]
    rivals: tuple[Span, ...]
    """Captions that were rated clearly lower, the best first; none where the votes are too few."""
    ranked: bool
    """Whether the votes also part each rival from the next."""
    triples: tuple[tuple[str, str | Span], ...]
    """Each candidate's kind, and the model's words or another reader's."""

    @property
    def cartoon(self) -> Pin:
        return Pin(f"contests/info/{self.id}/{self.id}.jpg", self.picture)

    def joke_fields(self, quote: Quote) -> dict[str, Any]:
        (row, start, end), answer = self.caption, quote(self.answer)
        before, after = Span(row, start, self.answer.start), Span(row, self.answer.end, end)
        return {
            "id": self.id,
            "caption": self.scene,
            "response": quote(before) + BLANK + quote(after),
            "answer": answer,
            "explanation": self.explanation.format(answer=answer),
            "chain": self.chain.format(answer=answer),
        }

    def item_fields(self, quote: Quote) -> dict[str, Any]:
        writers = dict.fromkeys(("picture", "response"), "person")
        writers |= dict.fromkeys(("caption", "answer", "explanation", "chain", "clues"), "model")
        return self.joke_fields(quote) | {
            "picture": self.cartoon.path,
            "clues": self.clues,
            "written_by": writers,
        }

    def rows(
        self, make: Callable[["CartoonNote", Quote], Sequence[Any]], also: Iterable[Span] = ()
    ) -> list[Any]:
        """What `make` gives, as late rows. It may quote the caption, and `also`."""
        needed = max(span.row for span in (self.caption, *also))
        size, sha256 = next((size, sha256) for last, size, sha256 in self.starts if last >= needed)
        table = Pin(f"contests/summaries/{self.summary}", sha256, size)

        @cache
        def made() -> Sequence[Any]:
            captions = read_captions(table)
            return make(self, lambda span: captions[span.row][span.start : span.end])

        outlines = enumerate(make(self, lambda span: "…"))
        return [LateRow(outline, table, partial(lambda n: made()[n], n)) for n, outline in outlines]


@cache
def read_notes() -> list[CartoonNote]:
    return msgspec.json.Decoder(CartoonNote).decode_lines((FOLDER / "notes.jsonl").read_bytes())
