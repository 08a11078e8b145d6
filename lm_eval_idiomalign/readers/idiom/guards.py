"""Answers that an embedder would reward although they are no translation."""

from functools import lru_cache
from typing import Literal

import regex

from lm_eval_idiomalign.core.rows import Pair
from lm_eval_idiomalign.core.text import comparison_form
from lm_eval_idiomalign.readers.idiom.language import off_target

Fault = Literal["empty", "copy", "gloss_copy", "off_target"]
FAULTS: tuple[Fault, ...] = ("empty", "copy", "gloss_copy", "off_target")

_OPENER = regex.compile(r"^(?:to be|to|an?|the) ")
_CLAUSE_END = regex.compile(r"[;,.:；，。：→]")
_BRACKETS = regex.compile(r"[(（]([^()（）]*)[)）]")
_POINTER = regex.compile(r"(?:synonym|alternative (?:form|spelling)|ellipsis) of ([^(:;]+)", regex.I)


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


def core(text: str, lang: str = "en") -> str:
    """Folded, and in English without the word that dictionaries put before a phrase."""
    form = comparison_form(text, lang)
    return _OPENER.sub("", form) if lang == "en" else form


def clauses(text: str) -> list[str]:
    return [clause for part in _CLAUSE_END.split(text) if core(clause := part.strip())]


@lru_cache(maxsize=1 << 15)
def listed(gloss: str) -> tuple[str, ...]:
    """What the gloss gives as the meaning: its clauses outside brackets, or the entry it names."""
    pointer = _POINTER.match(gloss)  # As in "Synonym of what can I say."
    named = pointer and pointer[1].strip(" .")
    return (named,) if named else tuple(clauses(" ".join(_BRACKETS.sub("", gloss).split())))


@lru_cache(maxsize=1 << 15)
def readings(gloss: str) -> frozenset[str]:
    """What a copy may look like: a clause with its bracketed words, without them, or those words alone."""
    outside = _BRACKETS.sub("", gloss)
    texts = (gloss, outside, *_BRACKETS.findall(gloss))
    return frozenset(map(core, [outside, *(clause for text in texts for clause in clauses(text))]))
