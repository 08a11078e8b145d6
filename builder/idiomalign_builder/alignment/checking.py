"""A model's second look at each pair. An embedder takes opposites for neighbours, and a reader does not."""

import re
from collections.abc import Sequence

from idiomalign_builder.alignment.records import Finding, PairCheck
from idiomalign_builder.sources.lexicon import Idiom
from idiomalign_builder.writer import Writer
from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.languages import language_name
from lm_eval_idiomalign.core.replies import Question, spoken
from lm_eval_idiomalign.core.rows import Pair

_WORDS: tuple[Finding, ...] = ("same", "close", "opposite", "unrelated")
_TRIAL = 32
_ENOUGH_TO_DOUBT = 5
_OPENING = re.compile(rf"\W*(?:(?:answer|verdict)\W+)?({'|'.join(_WORDS)})\b(?! or\b)")
_NEGATION = re.compile(r"\b(?:not|no|neither|nor|never)\b|n['’]t\b")


def check_pairs(pairs: Sequence[Pair], model: Writer) -> list[PairCheck]:
    """One question for each pair. A model that cannot answer is found out before all are paid for."""
    asked = [pair for pair in pairs if pair.source_lang < pair.target_lang]
    questions = [Question(check_prompt(pair)) for pair in asked]
    replies = _try_out(questions[:_TRIAL], model) + model.ask(questions[_TRIAL:])
    verdicts = list(map(read_verdict, replies))
    model.forget([q for q, verdict in zip(questions, verdicts, strict=True) if verdict == "unreadable"])
    return [
        PairCheck(
            Idiom(p.source_lang, p.source_idiom), Idiom(p.target_lang, p.target_idiom), verdict, model.name
        )
        for p, verdict in zip(asked, verdicts, strict=True)
    ]


def _try_out(questions: Sequence[Question], model: Writer) -> list[str]:
    replies = model.ask(questions)
    unreadable = [reply for reply in replies if read_verdict(reply) == "unreadable"]
    if 2 * len(unreadable) > len(replies):
        model.forget(questions)
        raise IdiomAlignError(
            f"Most of the model's first {len(replies)} replies gave no verdict on a pair. Use a stronger "
            f"model or more tokens. One was: {unreadable[0][:200]!r}"
        )
    # Most pairs that reach the cut-off are right, yet a small model can call even equal glosses opposite.
    if len(replies) >= _ENOUGH_TO_DOUBT and {"same", "close"}.isdisjoint(map(read_verdict, replies)):
        raise IdiomAlignError(
            f"The model {model.name} accepted none of the first {len(replies)} pairs, although their glosses "
            "are close. Use a stronger model, or leave out --check-model and review the pairs."
        )
    return replies


def check_prompt(pair: Pair) -> str:
    return (
        "Compare the meanings of two idioms.\n\n"
        f"{language_name(pair.source_lang)}: {pair.source_idiom}\nMeaning: {pair.source_gloss}\n\n"
        f"{language_name(pair.target_lang)}: {pair.target_idiom}\nMeaning: {pair.target_gloss}\n\n"
        "Reply with one of these four words.\n"
        "same: one could translate the other\n"
        "close: one could translate the other in some contexts\n"
        "opposite: they say contrary things\n"
        "unrelated: neither could translate the other, even if they share a topic"
    )


def read_verdict(reply: str) -> Finding:
    """The word that opens the reply, or else the only one of the four in a reply that denies nothing."""
    text = spoken(reply).text.lower()
    opening = _OPENING.match(text)
    if not opening and _NEGATION.search(text):
        return "unreadable"
    named = [word for word in _WORDS if re.search(rf"\b{word}s?\b", opening[1] if opening else text)]
    return named[0] if len(named) == 1 else "unreadable"
