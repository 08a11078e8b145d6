"""Multiple choice with typed distractors, by a reply and by the likelihood of the letter."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from lm_eval_idiomalign.core.authors_prompt import LETTERS, OPENING, lettered, render_prompt
from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.replies import spoken, was_refused
from lm_eval_idiomalign.core.rows import Item
from lm_eval_idiomalign.core.settings import setting
from lm_eval_idiomalign.core.signature import Signature
from lm_eval_idiomalign.data.benchmark import DEMO
from lm_eval_idiomalign.readers.choice import read_choice
from lm_eval_idiomalign.tasks.evidence import LikelihoodEvidence
from lm_eval_idiomalign.tasks.idiom_data import IdiomData
from lm_eval_idiomalign.tasks.slicing import BY_SUBGROUP
from lm_eval_idiomalign.tasks.task import REFUSED, Metric, Metrics, Prompt, Scorer, Settings, Task
from lm_eval_idiomalign.tasks.wordings import WITH_OPTIONS, Wording, open_wording

WITHHELD = "(withheld)"

_METRICS = {
    "acc": Metric("Chose the equivalent idiom, or an option with the same text."),
    "lt_rate": Metric("Chose the literal translation.", False),
    "lc_rate": Metric("Chose the lexical cue: an idiom that shares a word or image.", False),
    "ca_rate": Metric("Chose the contextual association: an idiom from a related situation.", False),
    "invalid_rate": Metric("Gave no single readable choice.", False),
    "acc_strict": Metric("Chose the very letter of the authors' key."),
    "unfinished_rate": Metric("Invalid because the reply was cut off or empty.", False),
}
_SHOWN: Sequence[str] = ("acc", "lt_rate", "lc_rate", "ca_rate", "invalid_rate")


@dataclass(frozen=True)
class LetterPrompt(Prompt):
    """The authors' question, as the dataset holds it."""

    name: str = "authors"
    edit: Callable[[str], str] = str
    """Changes the question, for a variant."""
    blind: bool = False
    """Whether the source idiom is withheld."""
    wording: Wording | None = None

    takes_examples = True

    def configured(self, settings: Settings) -> "LetterPrompt":
        return replace(self, wording=open_wording(setting("idiomalign_prompt", settings), WITH_OPTIONS))

    def texts(self, row: Item) -> list[str]:
        idiom = WITHHELD if self.blind else row.source_idiom
        if self.wording:
            text = self.wording.fill(row, source_idiom=idiom, options=lettered(row.options))
        elif self.blind:
            text = render_prompt(idiom, row.source_lang, row.target_lang, row.options)
        else:
            text = row.prompt
        return [self.edit(text)]

    def target(self, row: Item) -> str:
        return f'{{"Answer": "{LETTERS[row.answer]}"}}'

    def stop_text(self, row: Item, examples: int) -> str | None:
        if self.wording:
            return self.wording.opening(row)
        return OPENING if examples else None

    @property
    def signed(self) -> Signature:
        return {"prompt": self.name, "scoring": self.kind} | (self.wording.signed if self.wording else {})


class LetterLikelihoodPrompt(LetterPrompt):
    kind = "likelihood"
    # Not the prompt's JSON: many tokenizers join a quotation mark to the letter after it.
    cue = "Answer:"

    def continuations(self, row: Item) -> Sequence[str]:
        return LETTERS

    def target(self, row: Item) -> str:
        return LETTERS[row.answer]


@dataclass(frozen=True)
class ChoiceScorer(Scorer):
    """Reads the option that a reply chooses."""

    first_version = 2
    readers: tuple[str, ...] = ("choice",)
    metrics = _METRICS | {"refused_rate": REFUSED}
    shown = _SHOWN

    def answers(self, row: Any, evidence: Any) -> list[int | None]:
        return [read_choice(evidence.reply, row.options)]

    def readings(self, row: Any, evidence: Any) -> list[str] | None:
        if (choice := self.answers(row, evidence)[0]) is not None:
            return [LETTERS[choice]]
        return ["unfinished" if is_unfinished(evidence.reply) else "invalid"]

    def score(self, rows: Sequence[Any], evidence: Sequence[Any], signature: Signature) -> list[Metrics]:
        return [
            score_choice(row, self.answers(row, given)[0], given.replies)
            for row, given in zip(rows, evidence, strict=True)
        ]


@dataclass(frozen=True)
class LikeliestScorer(ChoiceScorer):
    evidence = LikelihoodEvidence
    first_version = 1
    readers: tuple[str, ...] = ()
    metrics = _METRICS

    def answers(self, row: Any, evidence: Any) -> list[int | None]:
        return [likeliest(evidence.values)]

    def readings(self, row: Any, evidence: Any) -> None:
        return None


def score_choice(item: Item, choice: int | None, replies: Sequence[str]) -> Metrics:
    """`replies` is empty where the choice came from likelihoods."""
    kind = "invalid" if choice is None else item.option_types[choice]
    if choice is not None and item.options[choice].strip() == item.reference.strip():
        kind = "reference"
    return {
        "acc": float(kind == "reference"),
        **{f"{wrong}_rate": float(kind == wrong) for wrong in ("lt", "lc", "ca", "invalid")},
        "acc_strict": float(choice == item.answer),
        "unfinished_rate": float(choice is None and any(map(is_unfinished, replies))),
        "refused_rate": float(any(map(was_refused, replies))),
    }


def is_unfinished(reply: str) -> bool:
    said = spoken(reply)
    return (said.cut or not said.text) and not was_refused(reply)


def likeliest(likelihoods: Sequence[float]) -> int | None:
    """The first of the likeliest letters, as in the harness; None if the model tells none apart."""
    if any(math.isnan(value) for value in likelihoods):
        raise IdiomAlignError("The model gave a log-likelihood of NaN. Try another dtype, such as float32.")
    best = max(likelihoods)
    return None if best == min(likelihoods) else likelihoods.index(best)


_ALL = IdiomData("mcq", BY_SUBGROUP, shuffled=True, lacking="mcq rows. `idiomalign distract` adds them.")
_CLEAN = IdiomData("mcq_clean", BY_SUBGROUP, lacking="mcq_clean rows. `idiomalign distract` adds them.")
_DEMO = IdiomData("mcq", pinned=DEMO, shuffled=True)
_REPLY = LetterPrompt(), ChoiceScorer()
_LIKELIHOOD = LetterLikelihoodPrompt(), LikeliestScorer()
_BLIND = LetterPrompt("blind", blind=True), ChoiceScorer()
_NO_SHORTCUTS = "Multiple choice, with known surface shortcuts removed"
_BY_LETTER = "scored by the likelihood of the letter."
_CONTROL = "A control: the source idiom is withheld, so this is what the options give away."

TASKS = (
    Task("gidiomalign_mcq", "Multiple choice.", "mcq", _ALL, *_REPLY),
    Task("gidiomalign_mcq_ll", f"Multiple choice, {_BY_LETTER}", "mcq", _ALL, *_LIKELIHOOD),
    Task("gidiomalign_mcq_blind", f"Multiple choice. {_CONTROL}", "mcq", _ALL, *_BLIND),
    Task("gidiomalign_mcq_clean", f"{_NO_SHORTCUTS}.", "mcq", _CLEAN, *_REPLY),
    Task("gidiomalign_mcq_clean_ll", f"{_NO_SHORTCUTS}, {_BY_LETTER}", "mcq", _CLEAN, *_LIKELIHOOD),
    Task("gidiomalign_mcq_clean_blind", f"{_NO_SHORTCUTS}. {_CONTROL}", "mcq", _CLEAN, *_BLIND),
    Task("gidiomalign_demo_mcq", "Multiple choice on the demo set.", "mcq", _DEMO, *_REPLY),
)
