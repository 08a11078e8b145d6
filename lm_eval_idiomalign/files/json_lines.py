"""Reading JSON Lines that may be a stranger's."""

from collections.abc import Iterator
from encodings.utf_8_sig import IncrementalDecoder
from pathlib import Path

from lm_eval_idiomalign.core.errors import IdiomAlignError


def json_lines(path: Path, megabytes: int = 10, name: object = None) -> Iterator[tuple[str, str]]:
    """Each line that is not blank, after its place. A line over the limit is refused before it is read."""
    limit = megabytes * 10**6
    with path.open("rb") as file:
        for number, line in enumerate(iter(lambda: file.readline(limit + 1), b""), 1):
            place = f"{name or path}, line {number}"
            if len(line) > limit:
                raise IdiomAlignError(f"{place} is longer than the limit of {megabytes} MB")
            try:
                # A line that was cut inside a character ends before it, and is broken like any cut line.
                text = IncrementalDecoder().decode(line.rstrip()).strip()
            except UnicodeDecodeError:
                raise IdiomAlignError(f"{place} is not UTF-8: save it as UTF-8") from None
            if text:
                yield place, text
