"""Humicroedit: news headlines that people made funny by replacing one word."""

import html
import os
import re
from pathlib import Path
from typing import NamedTuple

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.data.download import Pin, PinnedCommit, download, read_own_copy
from lm_eval_idiomalign.files.columns import Record

SOURCE = PinnedCommit(
    "enhuiz/humicroedit", "8fa9c1f095f3ade6a4f807349684f40be2891bdd", "LOTBENCH_HUMICROEDIT"
)
FILE = "data/humicroedit/task-1/train.csv"
SHA256 = "635b38eab604275aba337463bdb2a23a407a40c46dd2612c1fce3cb58fa262ce"

_EDITED = re.compile(r"<([^<>]+)/>")
_SPLIT_OFF = re.compile(r" (?=[,.:;?!%)’”](?: |$)|(?:['’](?:s|re|ll|ve|d|m)|n['’]t)\b)|(?<=[($‘“]) ")


class Headline(NamedTuple):
    before: str
    word: str
    """The word, or name, that was replaced."""
    after: str

    def with_word(self, word: str) -> str:
        # The corpus has a space between all tokens.
        tokens = html.unescape(f"{self.before}{word}{self.after}").split()
        return _SPLIT_OFF.sub("", " ".join(tokens))

    @property
    def text(self) -> str:
        return self.with_word(self.word)


def read_headline(record: Record) -> Headline:
    parts = _EDITED.split(record["original"])
    if len(parts) != 3:
        raise IdiomAlignError(f"{record.place}: 'original' must mark one word as <word/>.")
    return Headline(*parts)


def pinned_table() -> Path:
    """The training file, checked: the user's copy, or else a download."""
    pin = Pin(FILE, SHA256)
    if not (given := os.environ.get(SOURCE.override)):
        return download(SOURCE, [pin]) / FILE
    path = Path(given).expanduser()
    if path.is_dir():
        path = path / FILE if (path / FILE).exists() else path / Path(FILE).name
    read_own_copy(SOURCE, pin, path)
    return path
