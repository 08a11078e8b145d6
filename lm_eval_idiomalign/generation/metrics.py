"""A reply's scores, as pure functions of its pair, its text and what was measured of it."""

from collections.abc import Sequence
from functools import lru_cache
from importlib.metadata import version
from typing import Annotated, Literal, NamedTuple

import regex
from msgspec import Meta
from sacrebleu.metrics import CHRF

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.replies import spoken, was_refused
from lm_eval_idiomalign.core.rows import Pair
from lm_eval_idiomalign.core.text import comparison_form, original_wording
from lm_eval_idiomalign.generation.forms import is_form_of
from lm_eval_idiomalign.generation.judge import VERDICTS, Verdict
from lm_eval_idiomalign.generation.prompts import CONDITIONS, Condition
from lm_eval_idiomalign.readers.idiom.guards import FAULTS, Fault, core, echoes, listed
from lm_eval_idiomalign.readers.idiom.language import off_target
from lm_eval_idiomalign.readers.idiom.reading import read_answer
from lm_eval_idiomalign.shortcuts.flaws import gloss_holds
from lm_eval_idiomalign.tasks.evidence import ReplyText, Strict
from lm_eval_idiomalign.tasks.task import REFUSED, Metric, Metrics

Cosine = Annotated[float, Meta(ge=-1.001, le=1.001)]

_CHRF = CHRF(char_order=6, word_order=0, beta=2)
LIBRARIES = {
    "chrf": f"nc{_CHRF.char_order}-nw{_CHRF.word_order}-beta{_CHRF.beta}-folded",
    "langid": f"py3langid-{version('py3langid')}",
    "stemmer": f"snowball-{version('snowballstemmer')}",
}
"""The signature's fields for the libraries that decide a score."""

KEY_METRICS = {"key_acc": Metric("Answers that are in the item's answer key.", in_every_subtask=True)}
JUDGED_METRICS = {
    "equivalent_rate": Metric(
        "Answers that are an idiom with the source's meaning, by the key or the judge."
    ),
    "paraphrase_rate": Metric("Answers that the judge calls the right meaning in plain words.", False),
    "literal_rate": Metric("Answers that the judge calls a word-for-word rendering of the source.", False),
    "wrong_rate": Metric("All other answers, those with a fault among them.", False),
    "unjudged_rate": Metric("Answers on which the judge gave no verdict. They count as wrong too.", False),
}
PAPER_METRICS = {
    "mean_sim": Metric("The paper's MeanSim: the cosine of the answer and the reference."),
    "acc_70": Metric("The paper's Acc@.70: answers whose cosine is at least 0.70."),
    "acc_80": Metric("The paper's Acc@.80: answers whose cosine is at least 0.80."),
}
TEXT_METRICS = {
    "chrf": Metric("The overlap of the answer's and the reference's character sequences."),
    "exact_match": Metric("Answers that are the reference, apart from case, punctuation and script."),
    "empty_rate": Metric("Replies that give no idiom.", False),
    "copy_rate": Metric("Answers that copy the source idiom.", False),
    "gloss_copy_rate": Metric("Answers that copy a gloss that was shown, and are not in the key.", False),
    "off_target_rate": Metric("Answers in another language than the target.", False),
    "refused_rate": REFUSED,
}
_GUARDED = "What the gloss adds to {}. An item counts 0 if either answer occurs in the gloss."
GAINS = {
    "equivalent_rate": Metric(_GUARDED.format("equivalent_rate"), is_difference=True),
    "key_acc": Metric(_GUARDED.format("key_acc"), is_difference=True, in_every_subtask=True),
    "mean_sim": Metric("What the gloss adds to mean_sim.", is_difference=True),
}
_LIST = regex.compile(r"(?:\n(?:[-*•]|\d+[.)]) [^\n]+){2,}|\n[^\n]+?(?: [/|] |[\"”] or [\"“])[^\n]+")


def described(*, judged: bool, embeds: bool) -> dict[str, Metric]:
    """The metrics of one answer."""
    return (JUDGED_METRICS if judged else {}) | KEY_METRICS | (PAPER_METRICS if embeds else {}) | TEXT_METRICS


class OldMeaning(Strict, omit_defaults=True):
    """What scoring version 2 knew of an answer. Its judge was not asked about a known equivalent."""

    relation: Literal["reference", "listed", "bridged", "other"] | None = None
    gloss: float = 0.0
    source: float = 0.0

    @property
    def is_equivalent(self) -> bool:
        return self.relation in ("reference", "listed") or (self.relation == "bridged" and self.gloss >= 0.5)


class Generated(Strict, omit_defaults=True):
    """One reply, and what was measured of it."""

    reply: ReplyText
    cosine: Cosine | None = None
    in_key: bool | None = None
    """None where the item has no key."""
    verdict: Verdict | None = None
    """None without a judge, and for an answer that needs none."""
    # Only in older evidence:
    meaning: OldMeaning | None = None
    folded_cosine: Cosine | None = None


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

    def is_among(self, accepted: Sequence[str]) -> bool | None:
        """None if there is no accepted idiom. A copy of the source and a list of guesses never are."""
        if not accepted:
            return None
        idiom, source = self.idiom, original_wording(self.pair.source_idiom)
        copied = comparison_form(idiom, "") == comparison_form(source, "")
        listed = _LIST.fullmatch("\n" + spoken(self.reply).text[:1000])
        return not (copied or listed) and is_form_of(idiom, accepted, self.pair.target_lang)

    def fault(self, given: Generated) -> Fault | None:
        idiom, seeming = read_answer(self.reply, self.pair)
        if given.in_key:
            return None
        if seeming == "gloss_copy" and self.condition != "gloss":  # It was not shown.
            return "off_target" if off_target(idiom, self.pair.target_lang, self.pair.source_lang) else None
        return seeming

    def verdict(self, given: Generated) -> Verdict | None:
        """The judge's, or else the one that needs no judge."""
        return given.verdict or ("equivalent" if given.in_key else "wrong" if self.fault(given) else None)


def score_attempt(attempt: Attempt, given: Generated, *, judged: bool = False) -> dict[str, float | None]:
    fault = attempt.fault(given)
    said, reference = (comparison_form(text, attempt.pair.target_lang) for text in attempt.compared_texts)
    scores = {
        "key_acc": None if given.in_key is None else float(given.in_key),
        "chrf": _chrf(said, reference),
        "exact_match": float(said == reference),
        **{f"{name}_rate": float(fault == name) for name in FAULTS},
        "refused_rate": float(was_refused(attempt.reply)),
    }
    if (cosine := given.cosine) is not None:
        scores |= {"mean_sim": cosine, "acc_70": float(cosine >= 0.7), "acc_80": float(cosine >= 0.8)}
    if judged:
        if (verdict := attempt.verdict(given)) is None:
            raise IdiomAlignError(f"item {attempt.pair.id} has an answer without the judge's verdict")
        counted = "wrong" if verdict == "unreadable" else verdict
        scores |= {f"{name}_rate": float(counted == name) for name in VERDICTS}
        scores["unjudged_rate"] = float(verdict == "unreadable")
    return scores


def contrast(attempts: Sequence[Attempt], scores: Sequence[Metrics]) -> dict[str, float | None]:
    """A pair's scores without and with the gloss, each under its own name, and the gains."""
    both = {f"{name}_{at}": own[name] for at, own in zip(CONDITIONS, scores, strict=True) for name in own}
    # Copying the gloss must gain nothing, and nor may an answer that the guard zeroes in one condition only.
    leaked = any(occurs_in_gloss(attempt.idiom, attempt.pair) for attempt in attempts)
    for name in GAINS:
        if (without := scores[0].get(name)) is not None and (given := scores[1][name]) is not None:
            both[f"{name}_gain"] = 0.0 if leaked and name != "mean_sim" else given - without
    return both


@lru_cache(maxsize=1 << 10)
def _chrf(answer: str, reference: str) -> float:
    return 1.0 if answer == reference else _CHRF.sentence_score(answer, [reference]).score / 100


def occurs_in_gloss(answer: str, pair: Pair) -> bool:
    """Whether the answer could come from the gloss: a part of it, a copy, or a clause inflected."""
    lang, gloss = pair.target_lang, original_wording(pair.source_gloss)
    if not (said := core(answer, lang)):
        return False
    if gloss_holds(pair, said) or echoes(answer, gloss):
        return True
    return lang == "en" and is_form_of(answer, listed(gloss), lang)
