"""The ready set of cartoons: the contest's captions, joined by row to the notes in the package."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec

from lm_eval_idiomalign.data.caption_contest import read_captions, read_files
from lm_eval_idiomalign.data.download import Pin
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
Row = TypeVar("Row")
MakeDoc = Callable[[Any], dict[str, Any]]


class LateRow:
    """Stands for the row that `make` reads from `pin`. Reading any field but `id` downloads it.

    The harness lists all rows before it applies `--limit`.
    """

    def __init__(self, outline: Any, pin: Pin, make: Callable[[], Any]) -> None:
        self.id, self.pin, self._known, self._make = outline.id, pin, outline, make
        self._docs: list[tuple[dict[str, Any], MakeDoc]] = []

    def __getattr__(self, field: str) -> Any:
        return getattr(self.row, field)

    @cached_property
    def row(self) -> Any:
        self._known = self._make()
        for doc, make_doc in self._docs:
            doc |= make_doc(self._known)
        return self._known

    def doc(self, make_doc: MakeDoc) -> dict[str, Any]:
        """The outline's doc. It becomes the row's when that is fetched, and so before it can be logged."""
        self._docs.append((doc := make_doc(self._known), make_doc))
        return doc


def fetched(rows: Sequence[Row]) -> list[Row]:
    """The rows themselves. The files of those not yet read are downloaded and checked all at once."""
    read_files(list({row.pin for row in rows if isinstance(row, LateRow) and "row" not in vars(row)}))
    return [row.row if isinstance(row, LateRow) else row for row in rows]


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
