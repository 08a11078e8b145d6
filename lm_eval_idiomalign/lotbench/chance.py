"""What a player of stray answers would score, from the judge's verdicts on a few hundred of them.

If an item accepts a stray with probability p, it scores p times the sum over k of (1 - p)^(k - 1) / (1 + k).
A few strays estimate p, and the run of rejections after an accepted one estimates the sum. The two are
independent, so their product is unbiased for each item, however the judge's mistakes cluster.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from random import Random
from typing import NamedTuple

from lm_eval_idiomalign.core.signature import Signature
from lm_eval_idiomalign.core.stats import Interval, Scores, mean_interval
from lm_eval_idiomalign.core.text import digest
from lm_eval_idiomalign.judge.check import Chance, chance_fault
from lm_eval_idiomalign.judge.opening import Judge
from lm_eval_idiomalign.lotbench.items import Joke, LotItem, open_items
from lm_eval_idiomalign.lotbench.judge import accepted, condition_prompts
from lm_eval_idiomalign.lotbench.scoring import creativity
from lm_eval_idiomalign.lotbench.transcripts import Rules
from lm_eval_idiomalign.readers.guess import screen

STRAYS = 400
_DEFAULT_ROUNDS = Rules().rounds


class Strays(NamedTuple):
    """Other items' answers, in the order in which they are tried on `item`."""

    item: LotItem
    answers: list[str]
    first: int
    """So many are always judged. The others follow an accepted one."""

    def due(self, verdicts: Sequence[bool]) -> list[str]:
        if not verdicts:
            return self.answers[: self.first]
        in_a_run = any(verdicts[: self.first]) and not any(verdicts[self.first :])
        return self.answers[len(verdicts) : len(verdicts) + 1] if in_a_run else []

    def score(self, verdicts: Sequence[bool], rounds: int) -> float:
        # Where the answers ran out, a run goes on from the first.
        ring = [*verdicts, *verdicts]
        runs = (ring.index(True, at + 1) - at for at in range(self.first) if ring[at])
        return sum(creativity(k) for run in runs for k in range(1, min(run, rounds) + 1)) / self.first


def draw_strays(items: Sequence[LotItem], rounds: int) -> list[Strays]:
    """`STRAYS` first answers, shared out evenly. Only `items` and the starter set are read."""
    items, more = sorted(items, key=lambda item: digest(item.id)), max(rounds, _DEFAULT_ROUNDS) - 1
    pool = items if len(items) > STRAYS // len(items) + more + 1 else [*items, *open_items("starter").items]
    drawn = []
    for place, item in enumerate(items[:STRAYS]):
        others = (
            o for o in pool if o.caption != item.caption and not (o.picture and o.picture == item.picture)
        )
        answers = list(dict.fromkeys(other.answer for other in others))
        Random(item.id).shuffle(answers)
        first = len(range(place, STRAYS, len(items)))
        # What the rules settle never reaches the judge.
        if judged := list(islice((words for words in answers if not screen(words, item)), first + more)):
            drawn.append(Strays(item, judged, min(first, len(judged))))
    return drawn


def measure_chance(
    strays: Sequence[Strays], accepts: Callable[[list[tuple[Joke, str]]], list[bool]], rounds: int
) -> Chance:
    verdicts: list[list[bool]] = [[] for _ in strays]
    while due := [(n, words) for n, own in enumerate(strays) for words in own.due(verdicts[n])]:
        for (n, _), verdict in zip(due, accepts([(strays[n].item, words) for n, words in due]), strict=True):
            verdicts[n].append(verdict)

    def under(limit: int) -> Interval:
        scores = [own.score(found, limit) for own, found in zip(strays, verdicts, strict=True)]
        return mean_interval([Scores(scores, [own.item.id for own in strays])]) or Interval(0, None, 1)

    return Chance(under(rounds), under(_DEFAULT_ROUNDS))


def signed_with_chance(judge: Judge, items: Sequence[LotItem], rules: Rules) -> Signature:
    """The judge's fields, with its chance on the items to be played. One that is too lax is refused."""
    if not judge.spec.checked:
        return judge.signed
    strays = draw_strays(items, rules.rounds)
    asked = [rules.rounds, [(condition_prompts(own.item, ""), own.answers, own.first) for own in strays]]
    return judge.signed | judge.passed(
        "stray answers",
        # Other verdicts on the labelled answers show that a server now holds another model.
        [judge.signed, judge.verdicts, asked],
        Signature,
        ask=lambda: measure_chance(strays, partial(accepted, judge.decider), rules.rounds).signed,
        fault=chance_fault,
    )
