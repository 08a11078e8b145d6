"""What is kept of one item: all that its scores are computed from. Submissions hold these as JSON."""

import math
from collections.abc import Sequence
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from lm_eval_idiomalign.core.signature import Signature

Text = Annotated[str, Meta(min_length=1, max_length=200)]
ReplyText = Annotated[str, Meta(max_length=500_000)]


class Strict(msgspec.Struct, forbid_unknown_fields=True):
    """No field is free-form, so nothing can be nested deeper than these types are."""


class Evidence(Strict):
    id: Text

    @classmethod
    def of(cls, row: Any, responses: Sequence[Any], readings: Sequence[Any] = ()) -> Any:
        """From the responses and the `filtered_resps` of a logged sample."""
        return cls(row.id, *responses)

    @property
    def replies(self) -> list[str]:
        """The model's own texts."""
        return []

    def logged(self, row: Any, signature: Signature, player: str) -> Sequence[Any]:
        """What the harness logs of each of the item's requests."""
        return self.replies


class ReplyEvidence(Evidence):
    """The reply to a question with lettered options."""

    reply: ReplyText

    @property
    def replies(self) -> list[str]:
        return [self.reply]


class LikelihoodEvidence(Evidence):
    """The log-likelihood of each of the four options. Null stands for one that is not finite."""

    loglikelihoods: tuple[float | None, float | None, float | None, float | None]

    @classmethod
    def of(cls, row: Any, responses: Sequence[Any], readings: Sequence[Any] = ()) -> Any:
        a, b, c, d = responses
        return cls(row.id, (a, b, c, d))

    @property
    def values(self) -> list[float]:
        return [-math.inf if value is None else value for value in self.loglikelihoods]

    def logged(self, row: Any, signature: Signature, player: str) -> Sequence[Any]:
        return [[str(value), "False"] for value in self.values]
