"""How a judge did in its check, as a signature records it, and the floor that it must reach."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from lm_eval_idiomalign.core.signature import Signature
from lm_eval_idiomalign.core.stats import Interval

FIELD = "judge_check"
CHANCE_FIELD = "judge_chance"
THRESHOLD_FIELD = "judge_threshold"
JUDGE_FIELDS = ("judge", "judge_id", THRESHOLD_FIELD, FIELD, CHANCE_FIELD)
OFF = "off"
LEAST_BALANCED = 0.7
LEAST_EACH = 0.6
"""On 40 good and 40 bad answers, a judge that is right 80% of the time passes both in 98 checks of 100."""
MOST_CHANCE = 0.05
"""A tenth of a game's best score."""

_SIGNED = re.compile(r"recall=(\d{1,6})/(\d{1,6}),false_accept=(\d{1,6})/(\d{1,6}),rejected=(\d{1,6})/\4")
_SCORE = r"(\d\.\d{4})\+-(\d\.\d{4})"
_SIGNED_CHANCE = re.compile(rf"creativity={_SCORE},default_rules={_SCORE},items=([1-9]\d{{0,5}})")


class JudgeCheck(NamedTuple):
    accepted: int
    good: int
    false_accepts: int
    bad: int
    rejected: int
    """A bad answer with no readable verdict is neither this nor a false accept."""

    @classmethod
    def of(cls, labels: Sequence[bool], accepts: Sequence[bool | None]) -> "JudgeCheck":
        count, good = list(zip(labels, accepts, strict=True)).count, sum(labels)
        return cls(count((True, True)), good, count((False, True)), len(labels) - good, count((False, False)))

    @classmethod
    def signed_in(cls, signature: Signature) -> "JudgeCheck | None":
        """None where the signature records no check."""
        if not (found := _SIGNED.fullmatch(signature.get(FIELD, ""))):
            return None
        check = cls(*map(int, found.groups()))
        possible = check.accepted <= check.good and check.false_accepts + check.rejected <= check.bad
        return check if possible and check.good and check.bad else None

    @property
    def signed(self) -> str:
        return (
            f"recall={self.accepted}/{self.good},false_accept={self.false_accepts}/{self.bad},"
            f"rejected={self.rejected}/{self.bad}"
        )

    @property
    def balanced(self) -> float:
        return (self.accepted * self.bad + self.rejected * self.good) / (2 * self.good * self.bad)

    @property
    def passed(self) -> bool:
        weaker = min(self.accepted / self.good, self.rejected / self.bad)
        return self.balanced >= LEAST_BALANCED and weaker >= LEAST_EACH

    def __str__(self) -> str:
        unreadable = self.bad - self.false_accepts - self.rejected
        return (
            f"recall {self.accepted / self.good:.0%} ({self.accepted} of {self.good} good answers accepted), "
            f"false-accept rate {self.false_accepts / self.bad:.0%} ({self.false_accepts} of {self.bad} bad "
            f"answers accepted{f', {unreadable} with no readable verdict' if unreadable else ''}), "
            f"balanced accuracy {self.balanced:.0%}"
        )

    @property
    def fault(self) -> str | None:
        floor = (
            f"The floor is a balanced accuracy of {LEAST_BALANCED:.0%}, and {LEAST_EACH:.0%} right on the "
            "good and on the bad answers alike."
        )
        return None if self.passed else f"{self}. {floor}"


class Chance(NamedTuple):
    """What stray answers score in a game under this judge."""

    score: Interval
    by_default: Interval
    """Under the default rules. The judge is held to this, so that fewer rounds cannot get it through."""

    @classmethod
    def signed_in(cls, signature: Signature) -> "Chance | None":
        if not (found := _SIGNED_CHANCE.fullmatch(signature.get(CHANCE_FIELD, ""))):
            return None
        items = int(found[5])
        return cls(
            *(Interval(float(found[n]), float(found[n + 1]) if items > 1 else None, items) for n in (1, 3))
        )

    @property
    def signed(self) -> Signature:
        own, default = (f"{each.mean:.4f}+-{each.stderr or 0:.4f}" for each in self)
        return {CHANCE_FIELD: f"creativity={own},default_rules={default},items={self.score.clusters}"}


def chance_fault(signature: Signature) -> str | None:
    """Why the judge is too lax for a game, if the signature shows that it is."""
    if not (chance := Chance.signed_in(signature)):
        return None
    mean, margin = chance.by_default.mean, chance.by_default.margin
    if margin is None or mean - margin <= MOST_CHANCE:
        return None
    return (
        f"under the default rules, answers that have nothing to do with the item would score {mean:.3f} of a "
        f"possible 0.5 (chance_creativity; 95% interval {mean - margin:.3f} to {mean + margin:.3f}). That "
        f"interval may not lie wholly above {MOST_CHANCE}."
    )


def check_fault(signature: Signature) -> str | None:
    """Why the verdicts behind scores with this signature are not to be believed."""
    if signature.get(FIELD) == OFF:
        return "The judge's check was turned off, so these scores only try the machinery."
    if (check := JudgeCheck.signed_in(signature)) is None:
        return "The judge was not checked on labelled answers."
    fault = check.fault or chance_fault(signature)
    return fault and f"The judge failed its check: {fault}"


def judge_figures(signature: Signature) -> dict[str, Interval]:
    """The figures that stand beside a score. Nothing where the signature records no check."""
    if not (check := JudgeCheck.signed_in(signature)):
        return {}
    chance = Chance.signed_in(signature)
    return ({"chance_creativity": chance.score} if chance else {}) | {
        "judge_recall": _share(check.accepted, check.good),
        "judge_false_accept_rate": _share(check.false_accepts, check.bad),
    }


def _share(count: int, total: int) -> Interval:
    share = count / total
    return Interval(share, math.sqrt(share * (1 - share) / total))
