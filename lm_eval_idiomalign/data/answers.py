"""The answer key of generation: for each item, by its id, the idioms that count as right."""

import lzma
from collections.abc import Mapping
from functools import cache, lru_cache
from importlib.resources import files
from typing import NamedTuple

import msgspec

from lm_eval_idiomalign.core.rows import Answers
from lm_eval_idiomalign.core.text import digest
from lm_eval_idiomalign.data.benchmark import Benchmark


class AnswerKey(NamedTuple):
    accepted: Mapping[str, tuple[str, ...]]
    """An item with no equivalent has an empty list."""
    own: frozenset[str]
    """The items whose lists are the dataset's, and not the package's."""
    digest: str


@cache
def shipped_key() -> AnswerKey:
    """Model-written and model-labelled. Compression and a canary keep it out of training text."""
    packed = files(__package__).joinpath("answers.jsonl.xz").read_bytes()
    _, _, lines = lzma.decompress(packed).partition(b"\n")
    accepted = {row.id: row.accepted for row in msgspec.json.Decoder(Answers).decode_lines(lines)}
    return AnswerKey(accepted, frozenset(), digest(accepted))


@lru_cache(maxsize=4)
def answer_key(benchmark: Benchmark) -> AnswerKey:
    """The package's key, with the lists of the dataset's config `answers` over it."""
    shipped = shipped_key()
    rows = benchmark.rows("answers")
    if not (own := {row.id: row.accepted for row in rows if shipped.accepted.get(row.id) != row.accepted}):
        return shipped
    return AnswerKey({**shipped.accepted, **own}, frozenset(own), digest([shipped.digest, own]))
