"""Checks that a server still holds the model whose stored replies a run is about to reuse."""

import logging
import math
from collections.abc import Callable, Sequence
from typing import TypeVar

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.replies import Reply, spoken

Asked = TypeVar("Asked")

MOST_PROBES = 8
_COMPARED_CHARACTERS = 200
"""A server's long greedy replies drift apart with the load, whatever the model."""
_LIKELIHOOD_TOLERANCE = 0.25
_log = logging.getLogger("lm_eval.idiomalign")


class SwapCheck:
    """Asks up to eight stored prompts again, over all the batches of one run."""

    def __init__(self, model: str) -> None:
        self.model = model
        self.probes = self.different = 0
        self._stored_names: set[str] = set()
        self._present_names: set[str] = set()
        self._only_sampled = False

    def replies(
        self,
        stored: Sequence[tuple[Asked, Reply]],
        is_greedy: Callable[[Asked, Reply], bool],
        ask: Callable[[list[Asked]], list[Reply]],
    ) -> None:
        """Raise if the server now answers otherwise. `stored` is oldest first, so any later swap shows."""
        self._stored_names |= {reply.model for _, reply in stored if reply.model}
        said = [(asked, reply) for asked, reply in stored if reply.ending != "refused"]
        greedy = [(asked, reply) for asked, reply in said if is_greedy(asked, reply)]
        if probes := greedy[: MOST_PROBES - self.probes]:
            again = ask([asked for asked, _ in probes])
            self._compare_names(again)
            self._count([_answer(old) != _answer(new) for (_, old), new in zip(probes, again, strict=True)])
        elif said and not (self.probes or self._only_sampled):
            self._only_sampled = True
            if self._stored_names:
                self._compare_names(ask([said[0][0]]))
            _log.warning(
                "The stored replies of %s were sampled, so %s. If it is another, set idiomalign_reuse=no.",
                self.model,
                "only its name shows that it is the same model"
                if self._stored_names
                else "there is no way to check that it is the same model",
            )
        self._compare_names([])  # A later batch may hold another name.

    def likelihoods(
        self, stored: Sequence[tuple[Asked, float]], ask: Callable[[list[Asked]], list[float]]
    ) -> None:
        if probes := stored[: MOST_PROBES - self.probes]:
            pairs = zip(probes, ask([asked for asked, _ in probes]), strict=True)
            self._count(
                [not math.isclose(old, new, abs_tol=_LIKELIHOOD_TOLERANCE) for (_, old), new in pairs]
            )

    def _compare_names(self, replies: Sequence[Reply]) -> None:
        self._present_names |= {reply.model for reply in replies if reply.model}
        if self._present_names and (others := self._stored_names - self._present_names):
            raise self._swapped(f"the server now names {min(self._present_names)!r}, not {min(others)!r}")

    def _count(self, differences: Sequence[bool]) -> None:
        self.probes += len(differences)
        self.different += sum(differences)
        if self.different * 2 > self.probes:
            raise self._swapped(f"{self.different} of {self.probes} prompts asked again got another answer")

    def _swapped(self, evidence: str) -> IdiomAlignError:
        return IdiomAlignError(
            f"The stored replies of {self.model} seem to be another model's: {evidence}. Run again with "
            "IDIOMALIGN_REUSE=yes to reuse them all the same, or IDIOMALIGN_REUSE=no to start afresh."
        )


def _answer(reply: Reply) -> str:
    """What the model said after thinking, or its thinking if it said nothing."""
    return " ".join((spoken(reply.logged).text or reply.text).split())[:_COMPARED_CHARACTERS]
