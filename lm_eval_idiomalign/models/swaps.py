"""Checks that a server still holds the model whose stored replies a run is about to reuse."""

import math
import random
from collections.abc import Callable, Sequence
from itertools import chain, zip_longest
from typing import NoReturn, TypeVar

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.replies import Reply, spoken
from lm_eval_idiomalign.core.rows import grouped_by
from lm_eval_idiomalign.models.decoding import Query

Stored = TypeVar("Stored")

MOST_PROBES = 64
_TOO_MANY = 3
"""Of 64 answers, so many differ in 96% of runs if one in ten does, and in 3% if one in a hundred does."""
_SHORT, _COMPARED = 60, 200
"""Characters. A server's long greedy replies drift apart with the load, whatever the model."""
_LIKELIHOOD_TOLERANCE = {"abs_tol": 0.25, "rel_tol": 0.02}


class SwapCheck:
    """Asks up to 64 stored prompts again, over all the batches of one run.

    A model that is not `scored`, such as a writer, may resume from samples unchecked.
    """

    def __init__(self, model: str, scored: bool = True) -> None:
        self.model, self.scored = model, scored
        self.probes = self.different = self.reworded = 0

    def replies(
        self, stored: Sequence[tuple[Query, Reply]], ask: Callable[[list[Query]], list[Reply]]
    ) -> None:
        """Raise if the server now answers otherwise, or if nothing can show that it does not."""
        said = [(query, reply) for query, reply in stored if reply.ending != "refused"]
        probes = self._spread([each for each in said if each[1].decoding.get("temperature") == 0])
        if not probes:
            if said:
                self.only_samples()
            return
        again = ask([query for query, _ in probes])
        present = {reply.model for reply in again if reply.model}
        if present and (others := {reply.model for _, reply in stored if reply.model} - present):
            self._stop(
                f"seem to be another model's: the server now names {min(present)!r}, not {min(others)!r}"
            )
        for (query, old), new in zip(probes, again, strict=True):
            if query.read:
                self.different += query.read(old.logged) != query.read(new.logged)
            elif len(_words(old)) <= _SHORT:  # A guess or a verdict.
                self.different += _words(old) != _words(new)
            else:
                self.reworded += _words(old) != _words(new)
        self._judge(len(probes))

    def likelihoods(
        self, stored: Sequence[tuple[Query, float]], ask: Callable[[list[Query]], list[float]]
    ) -> None:
        if probes := self._spread(stored):
            for (_, old), new in zip(probes, ask([query for query, _ in probes]), strict=True):
                self.different += not math.isclose(old, new, **_LIKELIHOOD_TOLERANCE)
            self._judge(len(probes))

    def only_samples(self) -> None:
        if self.scored and not self.probes:
            self._stop("were sampled, so nothing can show that the server still holds the same model")

    def _spread(self, stored: Sequence[tuple[Query, Stored]]) -> list[tuple[Query, Stored]]:
        """From each subtask in turn, and from any time in the run."""
        mixed = random.Random(0).sample(stored, len(stored))
        subtasks = grouped_by(mixed, lambda each: each[0].origin and each[0].origin.task_name)
        return list(filter(None, chain(*zip_longest(*subtasks.values()))))[: MOST_PROBES - self.probes]

    def _judge(self, probes: int) -> None:
        self.probes += probes
        if self.different >= _TOO_MANY or (self.different + self.reworded) * 2 > self.probes:
            other = (
                f"{self.different + self.reworded} of {self.probes} prompts asked again got another answer"
            )
            self._stop(f"seem to be another model's: {other}")

    def _stop(self, cause: str) -> NoReturn:
        raise IdiomAlignError(
            f"The stored replies of {self.model} {cause}. Run again with IDIOMALIGN_REUSE=yes to reuse them "
            "all the same, or IDIOMALIGN_REUSE=no to start afresh."
        )


def _words(reply: Reply) -> str:
    """What the model said after thinking, or its thinking if it said nothing."""
    return " ".join((spoken(reply.logged).text or reply.text).split())[:_COMPARED]
