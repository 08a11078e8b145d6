"""Rows whose text is downloaded on first use. The harness lists all rows before it applies `--limit`."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, TypeVar

from lm_eval_idiomalign.data.caption_contest import read_files
from lm_eval_idiomalign.data.download import Pin

Row = TypeVar("Row")
MakeDoc = Callable[[Any], dict[str, Any]]


class LateRow:
    """Stands for the row that `make` reads from `pin`. Reading any field but `id` fetches it."""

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
    """The rows themselves. What they lack is downloaded all at once."""
    read_files(list({row.pin for row in rows if isinstance(row, LateRow)}))
    return [row.row if isinstance(row, LateRow) else row for row in rows]
