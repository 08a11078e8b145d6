"""Which of a subtask's rows a run asks, on which rank, and after which examples."""

import hashlib
import math
import random
from collections.abc import Callable, Sequence
from functools import cache
from itertools import islice
from typing import Any

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.rows import R

Doc = dict[str, Any]


class Examples:
    """A subtask's docs in a seeded order; an item gets the first ones that share no idiom with it.

    So an item's examples do not depend on its rank or on `--limit`, and most items share a prompt prefix.
    """

    def __init__(self, task_name: str, docs: list[Doc], idioms: Callable[[Doc], set[str]]) -> None:
        self._task_name = task_name
        self._docs = docs
        self._idioms = idioms
        self._idioms_at = cache(lambda index: idioms(docs[index]))
        self.fields: Doc = {}
        """Added to each example, as they are to the item."""
        self.set_rnd(0)
        self.seed_given = False
        """`simple_evaluate` and the command always give one. A bare `evaluate` does not."""

    def set_rnd(self, seed: int | None) -> None:
        self.seed, self.seed_given = seed, True
        self._order: list[int] = []

    def sample(self, n: int, eval_doc: Doc) -> list[Doc]:
        self._order = self._order or random.Random(self.seed).sample(range(len(self._docs)), len(self._docs))
        own = self._idioms(eval_doc)
        apart = (
            i for i in self._order if self._docs[i]["id"] != eval_doc["id"] and not own & self._idioms_at(i)
        )
        chosen = list(islice(apart, n))
        if len(chosen) < n:
            raise IdiomAlignError(
                f"{self._task_name} has only {len(chosen)} examples that share no idiom with the item "
                f"{eval_doc['id']}; lower --num_fewshot"
            )
        return [self._docs[index] | self.fields for index in chosen]


def chosen_rows(
    subtask: str, size: int, unit: int, limit: int | None, samples: Sequence[int] | None
) -> list[int]:
    """The docs' positions, in order. `limit` rounds up to whole units."""
    if not samples:
        return list(range(min(size, math.ceil(limit / unit) * unit) if limit else size))
    if outside := [index for index in samples if not 0 <= index < size]:
        raise IdiomAlignError(f"--samples names {outside} for {subtask}, whose items are 0 to {size - 1}.")
    whole = {index - index % unit + step for index in samples for step in range(unit)}
    if missing := sorted(whole - set(samples)):
        raise IdiomAlignError(f"{subtask} scores its items in sets of {unit}. Add {missing} to --samples.")
    return sorted(whole)


def rank_share(positions: Sequence[int], unit: int, rank: int, world_size: int) -> list[int]:
    """The positions that one rank asks. The first rank never has fewer than another."""
    return [position for n, position in enumerate(positions) if n // unit % world_size == rank]


def fair_order(rows: Sequence[R]) -> list[R]:
    """By a hash of the id, so that the first few of any direction are a random sample of it."""
    return sorted(rows, key=lambda row: hashlib.sha256(row.id.encode()).digest())
