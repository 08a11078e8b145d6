"""Multiple choice with typed distractors, by reply and by likelihood."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from msgspec.structs import replace

from lm_eval_idiomalign.catalogue.evidence import Evidence, LikelihoodEvidence, ReplyEvidence
from lm_eval_idiomalign.catalogue.idioms import IdiomTask
from lm_eval_idiomalign.catalogue.metric import REFUSED, Metric
from lm_eval_idiomalign.catalogue.task import Metrics, Responses
from lm_eval_idiomalign.catalogue.wordings import WITH_OPTIONS
from lm_eval_idiomalign.core.signature import Signature
from lm_eval_idiomalign.data.rows import LETTERS, Item
from lm_eval_idiomalign.mcq import metrics
from lm_eval_idiomalign.mcq.prompt import OPENING, authors_prompt, lettered, model_answer, withheld
from lm_eval_idiomalign.mcq.reading import read_choice

_METRICS = {
    "acc": Metric("Chose the equivalent idiom, or an option with the same text."),
    "lt_rate": Metric("Chose the literal translation.", False),
    "lc_rate": Metric("Chose the lexical cue: an idiom that shares a word or image.", False),
    "ca_rate": Metric("Chose the contextual association: an idiom from a related situation.", False),
    "invalid_rate": Metric("Gave no single readable choice.", False),
    "acc_strict": Metric("Chose the very letter of the authors' key."),
    "unfinished_rate": Metric("Invalid because the reply was cut off or empty.", False),
}


@dataclass(frozen=True, eq=False, kw_only=True)
class ChoiceByReply(IdiomTask):
    config: str = "mcq"
    prompt: Callable[[Item], str] = authors_prompt
    prompt_name: str = "authors"
    blind: bool = False
    """Whether the source idiom is withheld."""
    control: str | None = None
    """The task that asks the same items with the source idiom withheld."""
    in_paper: bool = False
    """Whether the paper's table is of this task."""

    protocol = "mcq"
    row_type = Item
    form = WITH_OPTIONS
    evidence: ClassVar[type[Evidence]] = ReplyEvidence
    scoring_version = 2

    def why_empty(self) -> str:
        return f"{super().why_empty()} `idiomalign distract` adds them."

    def prompts(self, row: Item, signature: Signature) -> list[str]:
        row = withheld(row) if self.blind else row
        if text := self.reworded(row):
            row = replace(row, prompt=text)
        return [self.prompt(row)]

    def reworded(self, row: Any) -> str | None:
        """The question in the user's wording, if they chose one."""
        if not self.wording:
            return None
        return self.wording.fill(row, source_idiom=row.source_idiom, options=lettered(row.options))

    def target(self, row: Item) -> str:
        return model_answer(row)

    def stop_text(self, row: Item, examples: int) -> str | None:
        if self.wording:
            return self.wording.opening(row)
        return OPENING if examples else None

    @property
    def metrics(self) -> Mapping[str, Metric]:
        return _METRICS | {"refused_rate": REFUSED}

    @property
    def shown(self) -> Sequence[str]:
        return ("acc", "lt_rate", "lc_rate", "ca_rate", "invalid_rate")

    def choice(self, row: Item, evidence: Any) -> int | None:
        """The option that the model chose."""
        return read_choice(evidence.reply, row.options)

    def answers(self, row: Item, evidence: Any) -> Sequence[object]:
        return [self.choice(row, evidence)]

    def readings(self, row: Item, evidence: Any) -> list[str] | None:
        if (choice := self.choice(row, evidence)) is not None:
            return [LETTERS[choice]]
        return ["unfinished" if metrics.is_unfinished(evidence.reply) else "invalid"]

    def recall(self, row: Item, responses: Responses, readings: Sequence[Any]) -> Any:
        return ReplyEvidence(row.id, responses[0])

    def replies(self, evidence: Any) -> list[str]:
        return [evidence.reply]

    def score(self, rows: Sequence[Item], evidence: Sequence[Any], signature: Signature) -> list[Metrics]:
        return [metrics.score_reply(row, given.reply) for row, given in zip(rows, evidence, strict=True)]

    def asking(self, chosen: Signature) -> Signature:
        return {"prompt": self.prompt_name, "scoring": self.template}


class ChoiceByLikelihood(ChoiceByReply):
    template = "likelihood"
    evidence = LikelihoodEvidence
    scoring_version = 1
    # Not the prompt's JSON: many tokenizers join a quotation mark to the letter after it.
    answer_cue = "Answer:"

    def continuations(self, row: Item) -> Sequence[str]:
        return LETTERS

    def target(self, row: Item) -> str:
        return LETTERS[row.answer]

    @property
    def metrics(self) -> Mapping[str, Metric]:
        return _METRICS

    def choice(self, row: Item, evidence: Any) -> int | None:
        return metrics.likeliest([-math.inf if each is None else each for each in evidence.loglikelihoods])

    def readings(self, row: Item, evidence: Any) -> None:
        return None

    def recall(self, row: Item, responses: Responses, readings: Sequence[Any]) -> Any:
        a, b, c, d = responses
        return LikelihoodEvidence(row.id, (a, b, c, d))

    def replies(self, evidence: Any) -> list[str]:
        return []

    def score(self, rows: Sequence[Item], evidence: Sequence[Any], signature: Signature) -> list[Metrics]:
        pairs = zip(rows, evidence, strict=True)
        return [metrics.score_choice(row, self.choice(row, given)) for row, given in pairs]
