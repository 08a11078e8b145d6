"""Checks a judge on labelled answers before a run pays for anything else, and tells judges apart."""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

from lm_eval_idiomalign.core.judge_check import JudgeCheck
from lm_eval_idiomalign.core.settings import cache_dir
from lm_eval_idiomalign.core.text import digest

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


def public_id(*private: object) -> str:
    """A short fingerprint that may be published. The hash is slow, since an address is easy to guess."""
    return hashlib.scrypt(
        digest(private, 64).encode(), salt=b"idiomalign-judge", n=2**13, r=8, p=1, dklen=5
    ).hex()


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
