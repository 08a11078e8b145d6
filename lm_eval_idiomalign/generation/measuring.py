"""The steps of scoring that need a model: the embedders and the judge."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from lm_eval_idiomalign.core.rows import Pair
from lm_eval_idiomalign.core.text import original_wording
from lm_eval_idiomalign.embedding import Embedder
from lm_eval_idiomalign.generation.judge import Case, IdiomJudge, Verdict
from lm_eval_idiomalign.generation.lexicon import Lexicon
from lm_eval_idiomalign.generation.meaning import Comparison, Meaning, comparison, meanings
from lm_eval_idiomalign.generation.prompts import Condition
from lm_eval_idiomalign.readers.idiom.guards import Fault, counted_fault
from lm_eval_idiomalign.readers.idiom.reading import read_answer

_MOST_EQUIVALENTS = 8


class Attempt(NamedTuple):
    """A reply to one of a pair's prompts."""

    pair: Pair
    condition: Condition
    reply: str

    @property
    def idiom(self) -> str:
        return read_answer(self.reply, self.pair).idiom

    @property
    def compared_texts(self) -> tuple[str, str]:
        """The answer and the reference as they are written, for the paper's cosine."""
        return self.idiom, original_wording(self.pair.target_idiom)

    def fault(self, *, known: bool) -> Fault | None:
        idiom, seeming = read_answer(self.reply, self.pair)
        return counted_fault(idiom, seeming, self.pair, shown=self.condition == "gloss", known=known)

    def comparison(self, lexicon: Lexicon) -> Comparison:
        """An answer with a fault is compared with nothing."""
        found = None if self.fault(known=True) else comparison(lexicon, self.pair, self.idiom)
        return found if found and not self.fault(known=bool(found.relation)) else Comparison(None)

    def settled(self, meaning: Meaning) -> Verdict | None:
        """The verdict that needs no judge."""
        if self.fault(known=bool(meaning.relation)):
            return "wrong"
        return "equivalent" if meaning.is_equivalent else None


class Measured(NamedTuple):
    cosine: float
    meaning: Meaning
    verdict: Verdict | None = None
    """The judge's. None without one, and for an answer that is settled without it."""


@dataclass(frozen=True)
class Measurer:
    lexicon: Lexicon
    embedder: Embedder
    """For the paper's metrics."""
    sim_embedder: Embedder

    def measure(self, attempts: Sequence[Attempt], judge: IdiomJudge | None = None) -> list[Measured]:
        """Give many at once: they are embedded and judged in batches."""
        cosines = self.embedder.cosines([attempt.compared_texts for attempt in attempts])
        found = meanings(self.sim_embedder, [attempt.comparison(self.lexicon) for attempt in attempts])
        verdicts: dict[Attempt, Verdict] = {}
        if judge:
            asked = [one for one, meaning in zip(attempts, found, strict=True) if not one.settled(meaning)]
            cases = self.cases([(one.pair, one.idiom) for one in asked])
            verdicts = dict(zip(asked, judge.verdicts(cases), strict=True))
        return list(map(Measured, cosines, found, map(verdicts.get, attempts)))

    def cases(self, answers: Sequence[tuple[Pair, str]]) -> list[Case]:
        """Each answer as the judge sees it, beside its pair's known equivalents."""
        known = {pair: [original_wording(pair.target_idiom)] for pair, _ in answers}
        near = [(p, entry.idiom) for p in known for entry in self.lexicon.listed(p) + self.lexicon.bridged(p)]
        found = meanings(self.sim_embedder, [comparison(self.lexicon, *each) for each in near])
        for (pair, idiom), meaning in zip(near, found, strict=True):
            if meaning.is_equivalent and idiom not in known[pair]:
                known[pair].append(idiom)
        return [Case(pair, known[pair][:_MOST_EQUIVALENTS], answer) for pair, answer in answers]
