"""The check set: model-written, model-labelled answers to pairs of the release and of the demo set."""

from collections.abc import Sequence
from dataclasses import replace
from importlib.resources import files
from itertools import cycle
from typing import Literal

import msgspec

from lm_eval_idiomalign.core.rows import Pair
from lm_eval_idiomalign.data.benchmark import DEMO, Benchmark, open_benchmark
from lm_eval_idiomalign.generation.judge import Case, ask_judge
from lm_eval_idiomalign.generation.measuring import Attempt, Measurer
from lm_eval_idiomalign.generation.scorer_parts import open_lexicon
from lm_eval_idiomalign.judge.check import CheckSample
from lm_eval_idiomalign.judge.decider import Decider
from lm_eval_idiomalign.tasks.sampling import fair_order

KINDS = ("right", "paraphrase", "literal", "wrong")
OF_EACH_LABEL = 40


class Check(msgspec.Struct, frozen=True):
    id: str
    """Its pair's. The package holds none of the release's text."""
    split: Literal["tune", "held_out"]
    right: str
    """An idiom with the source's meaning, other than the reference."""
    paraphrase: str
    literal: str
    wrong: str


def checks_on(pairs: Sequence[Pair], split: str) -> dict[Pair, Check]:
    """One half of the release's checks, or else all of the demo set's. Empty if `pairs` are neither."""
    by_id = {pair.id: pair for pair in pairs}
    for name in ("release", "demo"):
        lines = files(__package__).joinpath(f"checks/{name}.jsonl").read_bytes()
        checks = msgspec.json.Decoder(Check).decode_lines(lines)
        if all(check.id in by_id for check in checks):
            return {by_id[check.id]: check for check in checks if check.split == split or name == "demo"}
    return {}


def judge_sample(measurer: Measurer, checks: dict[Pair, Check]) -> tuple[list[Case], list[bool]]:
    """Answers that only a judge can settle, and whether each is an equivalent idiom."""
    pairs = fair_order(list(checks))
    right = [Attempt(pair, "nogloss", checks[pair].right) for pair in pairs[: 2 * OF_EACH_LABEL]]
    unsettled = zip(right, measurer.measure(right), strict=True)
    good = [(one.pair, one.reply) for one, found in unsettled if not one.settled(found.meaning)][
        :OF_EACH_LABEL
    ]
    kinds = zip(pairs[:OF_EACH_LABEL], cycle(KINDS[1:]))
    bad = [(pair, getattr(checks[pair], kind)) for pair, kind in kinds]
    return measurer.cases(good + bad), [True] * len(good) + [False] * len(bad)


def check_sample(benchmark: Benchmark, measurer: Measurer, judge: Decider) -> CheckSample[Case]:
    """The labelled answers for a judge's check: the release's, or on another dataset the demo set's."""
    if not checks_on(benchmark.pairs(), "tune"):
        benchmark = open_benchmark(DEMO)
    cases, labels = judge_sample(
        replace(measurer, lexicon=open_lexicon(benchmark)), checks_on(benchmark.pairs(), "tune")
    )

    def accepts(asked: Sequence[Case]) -> list[bool | None]:
        return [None if each == "unreadable" else each == "equivalent" for each in ask_judge(judge, asked)]

    return CheckSample(cases, labels, [case.prompt for case in cases], accepts)
