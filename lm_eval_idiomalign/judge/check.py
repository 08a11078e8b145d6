"""Checking a judge on labelled answers before a run pays for anything else, and signing how it did."""

import math
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

from lm_eval_idiomalign.core.settings import cache_dir
from lm_eval_idiomalign.core.signature import Signature
from lm_eval_idiomalign.core.stats import Interval
from lm_eval_idiomalign.core.text import digest

FIELD = "judge_check"
JUDGE_FIELDS = ("judge", "judge_id", FIELD)
OFF = "off"
LEAST_BALANCED = 0.7
LEAST_EACH = 0.6
"""On 40 good and 40 bad answers, a judge that is right 80% of the time passes both in 98 checks of 100."""

_SIGNED = re.compile(r"recall=(\d{1,6})/(\d{1,6}),false_accept=(\d{1,6})/(\d{1,6}),rejected=(\d{1,6})/\4")


@dataclass(frozen=True)
class JudgeCheck:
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


FLOOR = (
    f"The floor is a balanced accuracy of {LEAST_BALANCED:.0%}, and {LEAST_EACH:.0%} right on the good "
    "and on the bad answers alike."
)


def check_fault(signature: Signature) -> str | None:
    """Why the verdicts behind scores with this signature are not to be believed."""
    if signature.get(FIELD) == OFF:
        return "The judge's check was turned off, so these scores only try the machinery."
    if (check := JudgeCheck.signed_in(signature)) is None:
        return "The judge was not checked on labelled answers."
    return None if check.passed else f"The judge failed its check: {check}. {FLOOR}"


def judge_figures(signature: Signature) -> dict[str, Interval]:
    """The figures that stand beside a score. Nothing where the signature records no check."""
    if not (check := JudgeCheck.signed_in(signature)):
        return {}
    return {
        "judge_recall": _share(check.accepted, check.good),
        "judge_false_accept_rate": _share(check.false_accepts, check.bad),
    }


def _share(count: int, total: int) -> Interval:
    share = count / total
    return Interval(share, math.sqrt(share * (1 - share) / total))


Case = TypeVar("Case")

_PROBES_OF_EACH_LABEL = 2


@dataclass(frozen=True)
class CheckSample(Generic[Case]):
    cases: Sequence[Case]
    labels: Sequence[bool]
    """Whether each should be accepted."""
    prompts: Sequence[str]
    """All that the judge is sent for the cases. Other prompts make another check."""
    accepts: Callable[[Sequence[Case]], Sequence[bool | None]]
    """Asks the judge. None stands for no readable verdict."""


def check_judge(judge: str, sample: CheckSample[Case], *, certain: bool, fresh: bool = False) -> JudgeCheck:
    """The check of the judge whose identity is `judge`. A passed one is kept, unless `fresh` asks anew.

    Where the identity is not `certain` to mean the same model, as with a server, a few cases are asked again.
    """
    path = cache_dir() / "judge_checks" / f"{digest([judge, sample.prompts, sample.labels], 32)}.json"
    kept = None if fresh else _kept(path, len(sample.cases))
    if kept is not None and (certain or _still_holds(sample, kept)):
        return JudgeCheck.of(sample.labels, kept)
    accepts = sample.accepts(sample.cases)
    check = JudgeCheck.of(sample.labels, accepts)
    with suppress(OSError):  # The check is then made again next time.
        path.unlink(missing_ok=True)
        if check.passed:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(msgspec.json.encode(accepts))
    return check


def _kept(path: Path, length: int) -> list[bool | None] | None:
    with suppress(OSError, msgspec.DecodeError):
        kept = msgspec.json.decode(path.read_bytes(), type=list[bool | None])
        return kept if len(kept) == length else None
    return None


def _still_holds(sample: CheckSample[Case], kept: Sequence[bool | None]) -> bool:
    """Whether the judge repeats a few of its right verdicts, on good cases and on bad ones."""
    right = [n for n, label in enumerate(sample.labels) if kept[n] == label]
    probes = [
        n for label in (True, False) for n in [n for n in right if kept[n] == label][:_PROBES_OF_EACH_LABEL]
    ]
    return list(sample.accepts([sample.cases[n] for n in probes])) == [kept[n] for n in probes]
