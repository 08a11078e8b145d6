"""A reply's scores, as pure functions of its pair, its text and what was measured of it."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from importlib.metadata import version

from sacrebleu.metrics import CHRF

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.replies import was_refused
from lm_eval_idiomalign.core.rows import Pair
from lm_eval_idiomalign.core.text import comparison_form, original_wording
from lm_eval_idiomalign.generation.forms import idiom_key
from lm_eval_idiomalign.generation.judge import VERDICTS
from lm_eval_idiomalign.generation.meaning import PARAPHRASE_CAP, Meaning
from lm_eval_idiomalign.generation.measuring import Attempt, Measured
from lm_eval_idiomalign.generation.prompts import CONDITIONS
from lm_eval_idiomalign.readers.idiom.glosses import core, listed
from lm_eval_idiomalign.readers.idiom.guards import FAULTS, echoes
from lm_eval_idiomalign.shortcuts.flaws import gloss_holds, gloss_leaks

PAPER_METRICS = ("mean_sim", "acc_70", "acc_80")

_CHRF = CHRF(char_order=6, word_order=0, beta=2)
LIBRARIES = {
    "chrf": f"nc{_CHRF.char_order}-nw{_CHRF.word_order}-beta{_CHRF.beta}-folded",
    "langid": f"py3langid-{version('py3langid')}",
    "stemmer": f"snowball-{version('snowballstemmer')}",
}
"""The signature's fields for the libraries that decide a score."""
_REASONS = {
    "empty": "no answer",
    "copy": "copies the source",
    "gloss_copy": "copies the gloss",
    "off_target": "another language",
    "reference": "the reference",
    "listed": "known idiom that the gloss lists",
    "bridged": "known equivalent, through a third language",
}


def score_attempt(attempt: Attempt, measured: Measured, *, judged: bool = False) -> dict[str, float]:
    cosine, meaning, _ = measured
    fault = attempt.fault(known=bool(meaning.relation))
    said, reference = (comparison_form(text, attempt.pair.target_lang) for text in attempt.compared_texts)
    return {
        **(_verdict_rates(attempt, measured) if judged else {}),
        "mean_sim": cosine,
        "acc_70": float(cosine >= 0.7),
        "acc_80": float(cosine >= 0.8),
        "sim": 0.0 if fault else meaning.sim,
        "known_idiom_rate": float(bool(meaning.relation) and not fault),
        "chrf": _chrf(said, reference),
        "exact_match": float(said == reference),
        **{f"{name}_rate": float(fault == name) for name in FAULTS},
        "refused_rate": float(was_refused(attempt.reply)),
    }


def _verdict_rates(attempt: Attempt, measured: Measured) -> dict[str, float]:
    verdict = attempt.settled(measured.meaning) or measured.verdict
    if verdict is None:
        raise IdiomAlignError(f"item {attempt.pair.id} has an answer without the judge's verdict")
    counted = "wrong" if verdict == "unreadable" else verdict
    rates = {f"{name}_rate": float(counted == name) for name in VERDICTS}
    return rates | {"unjudged_rate": float(verdict == "unreadable")}


def contrast(attempts: Sequence[Attempt], scores: Sequence[Mapping[str, float]]) -> dict[str, float | None]:
    """A pair's scores without and with the gloss, each under its own name, and the gains."""
    without, given = scores
    # Copying the gloss must gain nothing, and nor may an answer that the guard zeroes in one condition only.
    counts = not any(occurs_in_gloss(attempt.idiom, attempt.pair) for attempt in attempts)
    gains = {
        f"{metric}_gain": given[metric] - without[metric] if counts else 0.0
        for metric in ("equivalent_rate", "sim")
        if metric in given
    }
    return {
        **{
            f"{metric}_{condition}": each[metric]
            for metric in without
            for condition, each in zip(CONDITIONS, scores, strict=True)
        },
        **gains,
        "sim_gain_unleaked": None if gloss_leaks(attempts[0].pair) else gains["sim_gain"],
        "mean_sim_gain": given["mean_sim"] - without["mean_sim"],
    }


def reason(attempt: Attempt, meaning: Meaning) -> str:
    """Why an answer has its `sim`, in a few words."""
    if fault := attempt.fault(known=bool(meaning.relation)):
        return _REASONS[fault]
    if meaning.is_equivalent:
        return _REASONS[str(meaning.relation)]
    if meaning.relation:
        return f"known idiom, {'close' if meaning.sim >= 0.5 else 'distant'} gloss"
    if meaning.literalness >= 0.5:
        return "not in the lexicon, follows the source's words"
    return f"not in the lexicon, {'close to' if meaning.sim >= PARAPHRASE_CAP / 2 else 'far from'} the gloss"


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
    return lang == "en" and idiom_key(answer, lang) in [idiom_key(phrase, lang) for phrase in listed(gloss)]
