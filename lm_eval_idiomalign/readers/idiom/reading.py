"""From a model's reply to the one idiom that it gives."""

from functools import lru_cache
from typing import NamedTuple

import regex

from lm_eval_idiomalign.core.rows import Pair, with_original_wording
from lm_eval_idiomalign.core.text import original_wording
from lm_eval_idiomalign.readers import discourse
from lm_eval_idiomalign.readers.idiom import cues, markup
from lm_eval_idiomalign.readers.idiom.candidates import Candidate, Rank, candidates
from lm_eval_idiomalign.readers.idiom.guards import Fault, find_fault

LONGEST_ANSWER = 500
_READ_AT_EACH_END = 4000
_INTERRUPTED = "…" * 3
# A model without a chat template goes on to invent the next question, and answers that too.
_NEXT_QUESTION = regex.compile(rf"\n(?:{cues.PROMPT_OPENING}|Target language:|Question:|Q:)")


class Answer(NamedTuple):
    idiom: str
    """Empty if the reply gives none."""
    fault: Fault | None


def read_idiom(reply: str, pair: Pair) -> str:
    return read_answer(reply, pair).idiom


# Embedding, the log and the metrics each ask for a reply's answer, a subtask or a run apart.
@lru_cache(maxsize=1 << 17)
def read_answer(reply: str, pair: Pair) -> Answer:
    """The best-ranked candidate, the first among equals.

    A reply often restates the source or adds a translation, so a candidate that is a copy or in another
    language gives way to one that is not. Nearness to the reference never decides between candidates.
    """
    pair = with_original_wording(pair)
    fallback = None
    for rank, text in sorted(_finished_candidates(reply, pair), key=lambda candidate: candidate.rank):
        idiom = original_wording(text)[:LONGEST_ANSWER]
        idiom = pair.target_idiom if idiom == pair.target_idiom else markup.trimmed(idiom)
        answer = Answer(idiom, find_fault(idiom, pair))
        if answer.fault == "empty":
            continue
        if rank == Rank.ASIDE:
            return fallback or answer
        if answer.fault is None or (answer.fault == "gloss_copy" and pair.target_lang == "en"):
            return answer
        fallback = fallback or answer
    return fallback or Answer("", "empty")


def _finished_candidates(reply: str, pair: Pair) -> list[Candidate]:
    text, cut = discourse.said_in(reply.encode(errors="ignore").decode())
    if cut and cues.DELIBERATION.match(text):
        return []
    if len(text) > 2 * _READ_AT_EACH_END:
        text = f"{text[:_READ_AT_EACH_END]}\n{text[-_READ_AT_EACH_END:].partition(chr(10))[2]}"
    if original_wording(text) == pair.target_idiom and not cut:
        return [Candidate(Rank.GIVEN, text)]
    text = cues.COURTESY.sub("", text) or text
    first, *later = _NEXT_QUESTION.split(text, maxsplit=1)
    if later and (found := [one for one in candidates(first, pair) if one.rank <= Rank.QUOTED]):
        return found
    if not cut:
        return list(candidates(text, pair))
    # Words that the cut interrupted are no answer. The ellipses show which candidates run up to it.
    marked = candidates(f"{text}{_INTERRUPTED}", pair)
    return [one for one in marked if one.rank < Rank.ASIDE and _INTERRUPTED not in one.text]
