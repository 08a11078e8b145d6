"""Few-shot examples that cannot give the answer away."""

import random
from collections.abc import Callable
from functools import cache
from itertools import islice
from typing import Any

from lm_eval_idiomalign.core.errors import IdiomAlignError

Doc = dict[str, Any]


class Examples:
    """A leaf's docs in a seeded order; an item gets the first ones that share no idiom with it.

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
