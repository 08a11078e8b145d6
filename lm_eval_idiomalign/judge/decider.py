"""Getting a verdict out of a model. A reply that holds none is never taken for one."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.replies import Ask, Forget, Question, forget_nothing

Verdict = TypeVar("Verdict")
Weigh = Callable[[Sequence[str], Sequence[str]], list[list[float]]]
"""For each prompt, the probability that the reply starts with each of the words."""

MIN_MASS = 0.25
"""A model that thinks aloud puts next to nothing on the verdicts; SmolLM2-135M puts 0.4 or more."""


def inert(text: str) -> str:
    """`text` as a JSON string for a judge's prompt. Without "<", it cannot hold a chat template's token."""
    return json.dumps(text, ensure_ascii=False).replace("<", "\\u003c")


@dataclass(frozen=True)
class VerdictForm(Generic[Verdict]):
    """The verdicts that a kind of prompt allows, and how they are read."""

    words: Mapping[str, Verdict]
    """The first words of a reply by whose likelihood a local model is read."""
    read: Callable[[str, str], Verdict | None]
    """From a reply and its prompt."""
    retries: tuple[str, ...]
    """Added in turn to a prompt that got no verdict. They differ, since a greedy model repeats itself."""
    accepting: Verdict | None = None
    """The verdict that accepts an answer. A judge's threshold applies to it."""

    def likeliest(self, probabilities: Sequence[float], threshold: float | None = None) -> Verdict | None:
        mass = dict.fromkeys(self.words.values(), 0.0)
        for verdict, probability in zip(self.words.values(), probabilities, strict=True):
            mass[verdict] += probability
        if not sum(mass.values()) >= MIN_MASS:  # True of NaN too.
            return None
        if threshold is not None and self.accepting is not None:
            mass = {
                each: p * (1 - threshold if each == self.accepting else threshold) for each, p in mass.items()
            }
        first, second, *_ = sorted(mass, key=mass.__getitem__, reverse=True)
        return None if math.isclose(mass[first], mass[second]) else first


@dataclass
class Decider:
    """A model that gives verdicts. It is sent each distinct prompt once."""

    name: str
    ask: Ask
    weigh: Weigh | None = None
    forget: Forget = forget_nothing
    threshold: float | None = None
    """The share of the verdicts' probability that accepting an answer needs, in place of half."""
    unreadable: dict[str, str] = field(default_factory=dict, init=False)
    """The last reply to each prompt that got no verdict. Clear it to have those asked again."""
    _known: dict[str, Any] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        if self.threshold is not None and not self.weigh:
            raise IdiomAlignError(
                f"A judge's threshold needs a local model that is read by likelihood, and {self.name} is "
                "read by its replies. Leave the threshold out."
            )

    def decide(self, prompts: Sequence[str], form: VerdictForm[Verdict]) -> list[Verdict | None]:
        """None where the judge kept refusing or hedging. Those replies are not stored for a later run."""
        waiting = [p for p in dict.fromkeys(prompts) if p not in self._known and p not in self.unreadable]
        if waiting and self.weigh:
            weighed = self.weigh(waiting, list(form.words))
            waiting = self._keep(waiting, [form.likeliest(p, self.threshold) for p in weighed])
        endings = ("", *form.retries)
        last: dict[str, str] = {}
        for ending in endings:
            if waiting:
                last = dict(zip(waiting, self.ask([Question(p + ending) for p in waiting]), strict=True))
                waiting = self._keep(waiting, [form.read(last[p], p + ending) for p in waiting])
        if waiting:
            self.unreadable |= {prompt: last[prompt] for prompt in waiting}
            self.forget([Question(prompt + ending) for prompt in waiting for ending in endings])
        return [self._known.get(prompt) for prompt in prompts]

    def accepts(self, cases: Sequence[Sequence[str]], form: VerdictForm[Any]) -> list[bool | None]:
        """Whether all of each answer's prompts accept it. None if one of them gets no verdict."""
        self.decide([prompt for prompts in cases for prompt in prompts], form)
        found = ({self._known.get(prompt) for prompt in prompts} for prompts in cases)
        return [None if None in verdicts else verdicts == {form.accepting} for verdicts in found]

    def _keep(self, prompts: Sequence[str], verdicts: Sequence[Any]) -> list[str]:
        """Note the verdicts, and return the prompts that still have none."""
        self._known |= {
            p: verdict for p, verdict in zip(prompts, verdicts, strict=True) if verdict is not None
        }
        return [prompt for prompt in prompts if prompt not in self._known]
