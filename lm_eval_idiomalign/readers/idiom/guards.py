"""Answers that an embedder would reward although they are no translation."""

from typing import Literal

from lm_eval_idiomalign.core.rows import Pair
from lm_eval_idiomalign.core.text import comparison_form
from lm_eval_idiomalign.readers.idiom.glosses import clauses, core, readings
from lm_eval_idiomalign.readers.idiom.language import off_target

Fault = Literal["empty", "copy", "gloss_copy", "off_target"]
FAULTS: tuple[Fault, ...] = ("empty", "copy", "gloss_copy", "off_target")


def find_fault(answer: str, pair: Pair) -> Fault | None:
    """The first fault that an answer seems to have. The reference has none.

    `pair` comes from `with_original_wording`. Reading a reply goes by this function alone, so that neither
    the condition nor the key changes what is read.
    """
    if is_reference(answer, pair):
        return None
    if not comparison_form(answer, pair.target_lang):
        return "empty"
    if is_source(answer, pair):
        return "copy"
    if echoes(answer, pair.source_gloss):
        return "gloss_copy"
    return "off_target" if off_target(answer, pair.target_lang, pair.source_lang) else None


def is_reference(answer: str, pair: Pair) -> bool:
    return core(answer, pair.target_lang) == core(pair.target_idiom, pair.target_lang)


def is_source(answer: str, pair: Pair) -> bool:
    lang = "zh" if pair.target_lang == "zh" else pair.source_lang
    return core(answer, lang) == core(pair.source_idiom, lang)


def is_gloss(answer: str, pair: Pair) -> bool:
    return core(answer) == core(pair.source_gloss)


def echoes(answer: str, gloss: str) -> bool:
    """Whether the answer is the gloss, holds all of a long one, or is made of its clauses."""
    whole, said, copies = core(gloss), core(answer), readings(gloss)
    if said == whole or said in copies or (whole.count(" ") >= 3 and f" {whole} " in f" {said} "):
        return True
    own = set(map(core, clauses(answer)))
    return bool(own) and own <= copies
