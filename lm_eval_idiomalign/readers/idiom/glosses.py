"""Taking an English gloss apart."""

from functools import lru_cache

import regex

from lm_eval_idiomalign.core.text import comparison_form

_OPENER = regex.compile(r"^(?:to be|to|an?|the) ")
_CLAUSE_END = regex.compile(r"[;,.:；，。：→]")
_BRACKETS = regex.compile(r"[(（]([^()（）]*)[)）]")
_POINTER = regex.compile(r"(?:synonym|alternative (?:form|spelling)|ellipsis) of ([^(:;]+)", regex.I)


def core(text: str, lang: str = "en") -> str:
    """Folded, and in English without the word that dictionaries put before a phrase."""
    form = comparison_form(text, lang)
    return _OPENER.sub("", form) if lang == "en" else form


def clauses(text: str) -> list[str]:
    return [clause for part in _CLAUSE_END.split(text) if core(clause := part.strip())]


@lru_cache(maxsize=1 << 15)
def listed(gloss: str) -> tuple[str, ...]:
    """What the gloss gives as the meaning: its clauses outside brackets, or the entry it names."""
    named = pointer(gloss)
    return (named,) if named else tuple(clauses(" ".join(_BRACKETS.sub("", gloss).split())))


def pointer(gloss: str) -> str | None:
    """The entry that a gloss such as "Synonym of what can I say." names."""
    found = _POINTER.match(gloss)
    return found[1].strip(" .") if found else None


@lru_cache(maxsize=1 << 15)
def readings(gloss: str) -> frozenset[str]:
    """What a copy may look like: a clause with its bracketed words, without them, or those words alone."""
    outside = _BRACKETS.sub("", gloss)
    texts = (gloss, outside, *_BRACKETS.findall(gloss))
    return frozenset(map(core, [outside, *(clause for text in texts for clause in clauses(text))]))
