"""Measuring a judge on labelled triples, with the prompts and the reading that the game uses."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.judges import Decider
from lm_eval_idiomalign.core.questions import Question
from lm_eval_idiomalign.core.replies import was_refused
from lm_eval_idiomalign.core.signature import Signature
from lm_eval_idiomalign.lotbench.chains import chain_prompt, read_chain
from lm_eval_idiomalign.lotbench.items import Joke
from lm_eval_idiomalign.lotbench.judge import CONDITIONS, condition_prompts, judge_answers
from lm_eval_idiomalign.lotbench.triples import Triple, TripleSet

PROTOCOL_NAME = "lotbench-daeso"
_BALANCED = {
    "balanced_acc": ("daeso", "acc"),
    "idea_balanced_acc": ("same_idea", "idea_acc"),
    "function_balanced_acc": ("same_function", "function_acc"),
}
_VERDICTS: dict[Any, tuple[bool | None, bool | None]] = {
    **CONDITIONS,
    "unreadable": (None, None),
    "refused": (None, None),
}


def first_prompt(triple: Triple) -> str:
    return condition_prompts(triple.item, triple.candidate)[0]


def judge_triples(judge: Decider, triples: Sequence[Triple]) -> list[str]:
    """Each triple's verdict, even for a candidate that the game's rules would settle without the judge.

    Where an item has no causal chain the judge writes one. If it does not, the item gets no verdicts.
    """
    bare = {t.item: Question(chain_prompt(t.item)) for t in triples if not t.item.chain}
    written = dict(zip(bare, judge.ask(list(bare.values())), strict=True))
    chains = {joke: read_chain(reply) for joke, reply in written.items()}
    judge.forget([bare[joke] for joke, chain in chains.items() if not chain])
    cases = [(replace(t.item, chain=t.item.chain or chains[t.item]), t.candidate) for t in triples]
    asked = [case for case in cases if case[0].chain]
    found = dict(zip(asked, judge_answers(judge, asked), strict=True))

    def why_none(joke: Joke, candidate: str) -> str:
        last = [judge.unreadable.get(prompt, "") for prompt in condition_prompts(joke, candidate)]
        return "refused" if any(map(was_refused, last if joke.chain else [written[joke]])) else "unreadable"

    return [found.get(case) or why_none(*case) for case in cases]


def score_triple(triple: Triple, verdict: str) -> dict[str, float | None]:
    """None where a metric does not apply to the triple. With no verdict, the triple is wrong in every way."""
    if verdict not in _VERDICTS:
        raise IdiomAlignError(f"triple {triple.id!r}: {verdict[:80]!r} is not one of {', '.join(_VERDICTS)}")
    idea, function = _VERDICTS[verdict]
    accepted = idea and function
    near_miss = {triple.same_idea, triple.same_function} == {True, False}
    return {
        "acc": float(accepted == triple.daeso),
        "always_no_acc": float(not triple.daeso),
        "recall": float(accepted is True) if triple.daeso else None,
        "false_accept_rate": None if triple.daeso else float(accepted is True),
        "near_miss_acc": float(accepted is False) if near_miss else None,
        "idea_acc": None if triple.same_idea is None else float(idea == triple.same_idea),
        "function_acc": None if triple.same_function is None else float(function == triple.same_function),
        "invalid_rate": float(accepted is None),
        "refused_rate": float(verdict == "refused"),
    }


class Balance:
    """Weights under which a condition's mean accuracy over `triples` gives its yes and its no half each."""

    def __init__(self, triples: Sequence[Triple]) -> None:
        self._counts = {label: Counter(getattr(t, label) for t in triples) for label, _ in _BALANCED.values()}

    def scores(self, triple: Triple, plain: Mapping[str, float | None]) -> dict[str, float | None]:
        """From the triple's `plain` scores. None where the triples lack one of the two labels."""
        found: dict[str, float | None] = dict.fromkeys(_BALANCED)
        for metric, (label, unbalanced) in _BALANCED.items():
            counts, right = self._counts[label], plain[unbalanced]
            if right is not None and counts[True] and counts[False]:
                weight = (counts[True] + counts[False]) / (2 * counts[getattr(triple, label)])
                # The mistakes carry the weights, so that a judge with none has no spread.
                found[metric] = 1 - (1 - right) * weight
        return found


def score_triples(triples: Sequence[Triple], verdicts: Sequence[str]) -> list[dict[str, float | None]]:
    balance, plain = Balance(triples), map(score_triple, triples, verdicts)
    return [scores | balance.scores(triple, scores) for triple, scores in zip(triples, plain, strict=True)]


def triples_signature(triples: TripleSet) -> Signature:
    return {
        "triples": triples.name,
        "labels": triples.labels,
        "data": triples.digest,
        "chains": "given" if all(triple.item.chain for triple in triples.triples) else "by-judge",
    }
