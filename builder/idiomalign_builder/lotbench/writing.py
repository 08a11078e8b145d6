"""A model writes the fields that a source lacks. It never replaces one that the source has."""

import re
from collections.abc import Sequence
from itertools import starmap
from pathlib import Path

from tqdm import tqdm

from idiomalign_builder.lotbench.drafts import Draft, Drops, Unusable
from idiomalign_builder.lotbench.picking import blank_out
from idiomalign_builder.writer import Writer
from lm_eval_idiomalign.core.languages import language_name
from lm_eval_idiomalign.core.replies import Question, spoken
from lm_eval_idiomalign.core.text import comparison_form
from lm_eval_idiomalign.lotbench.items import MAX_ANSWER, MAX_TEXT, WEAKER
from lm_eval_idiomalign.lotbench.judge import ask_for_chains, read_chain
from lm_eval_idiomalign.lotbench.leaks import gives_away

_ASKED_TWICE = ("caption", "answer", "explanation", "clues")
NEEDED = (*_ASKED_TWICE, "chain")
_BATCH = 512
"""Rows whose pictures are in memory at once."""
_MAX_KEY_WORDS = 5
_MIN_SENTENCE = 10
_CLUES = 3

_JOKE = "Scene: {d.caption}\nWitty response: {filled}\nKey words: {d.answer}\n"
_CAPTION = (
    "Describe this picture in two or three plain sentences, for someone who cannot see it. Say what is odd "
    "in it, and quote any text that it holds. Write only the description."
)
_ANSWER = (
    "Scene: {d.caption}\nWitty response: {d.response}\n\n"
    "Which words of the response carry its surprise? Choose one to four words that stand together, and that "
    "the scene does not mention. Copy them exactly, and write nothing else."
)
_EXPLANATION = (
    _JOKE + "\nExplain in one to three sentences why the key words make the response witty: what links them "
    "to the scene, and what they do in it. Write only the explanation."
)
_CLUE_LIST = (
    _JOKE + "Why it works: {d.explanation}\n\n"
    "A player sees the response without its key words, and must find them. Write three clues, numbered "
    "1 to 3, one short sentence to a line: a faint one, a clearer one and a strong one. No clue may contain "
    "the key words. Write only the clues."
)
_WEAKER_LIST = (
    _JOKE + "With a blank: {d.response}\n\n"
    "Write three poorer answers for the blank, in {language}, each about as long as the key words and "
    "grammatical in their place. Write only these three lines, numbered 1 to 3:\n"
    "1. one that suits the sentence but misses the joke\n"
    "2. one that is plainly literal\n"
    "3. one that has nothing to do with the scene"
)
_AGAIN = "\n\nAn earlier reply was refused: {why}. Do better this time."

_LABEL = re.compile(r"^\W{0,3}(?:description|key ?words?|explanation|answer)\W{0,2}:[*\s]*", re.I)
_ENTRY = re.compile(
    r"^[\s*#-]{0,6}(?:clue )?\d[.):、]\**\s*(?:\*{0,2}(?:faint|clear|strong)\w*(?: clue)?\*{0,2}:\**)?(.+)",
    re.I | re.M,
)
_QUOTES = ' *`"“”「」'


def write_missing(drafts: list[Draft], writer: Writer, folder: Path, drops: Drops) -> list[Draft]:
    """The drafts that are complete afterwards. One with no weaker answers is kept: the game needs none."""
    for field in _ASKED_TWICE:
        lacking = [draft for draft in drafts if not getattr(draft, field)]
        for draft, why in _write(field, lacking, writer, folder):
            drops.add(draft, Unusable(f"the writer gave no usable {field}", why))
        for draft in lacking:
            draft.writers[field] = "model"
        drafts = [draft for draft in drafts if getattr(draft, field)]
    bare = [draft for draft in drafts if not draft.chain]
    replies = ask_for_chains([draft.joke() for draft in bare], writer.ask, writer.forget)
    for draft, reply in zip(bare, replies, strict=True):
        draft.chain, draft.writers["chain"] = read_chain(reply), "model"
        if not draft.chain:
            drops.add(draft, Unusable("the writer gave no usable chain"))
    drafts = [draft for draft in drafts if draft.chain]
    _write("weaker", [draft for draft in drafts if not complete_weaker(draft)], writer, folder)
    return drafts


def complete_weaker(draft: Draft, near: str = "", literal: str = "", unrelated: str = "") -> bool:
    """Fill up the weaker answers, people's first; say whether that was possible."""
    own = [*draft.weaker, draft.literal]
    weaker = [*(draft.weaker or [near]), draft.literal or literal, unrelated][:WEAKER]
    keys = {comparison_form(words, draft.lang) for words in weaker if 0 < len(words) <= MAX_ANSWER}
    if len(keys - {comparison_form(draft.answer, draft.lang)}) < WEAKER:
        return False
    if added := [words for words in weaker if words not in own]:
        if any(gives_away(words, draft.answer, draft.lang) for words in added):
            return False
        alone = len(added) == WEAKER or (draft.writers.get("weaker") == "model" and not draft.literal)
        draft.writers["weaker"] = "model" if alone else "both"
    draft.weaker = tuple(weaker)
    return True


def _write(field: str, drafts: Sequence[Draft], writer: Writer, folder: Path) -> list[tuple[Draft, str]]:
    """Ask for one field, and once more where the reply is refused. The failures, each with its cause."""
    prompt, accept = _STEPS[field]

    def question(draft: Draft, refusal: str) -> Question:
        text = prompt.format(d=draft, filled=draft.joke().filled(), language=language_name(draft.lang))
        again = _AGAIN.format(why=refusal) if refusal else ""
        return Question(text + again, (folder / draft.picture).read_bytes() if field == "caption" else None)

    waiting = [(draft, "") for draft in drafts]
    for attempt in (field, f"{field}, again"):
        asked, waiting = waiting, []
        with tqdm(total=len(asked), desc=f"Writing {attempt}", unit="item", disable=not asked) as progress:
            for start in range(0, len(asked), _BATCH):
                batch = asked[start : start + _BATCH]
                for (draft, _), reply in zip(batch, writer.ask(list(starmap(question, batch))), strict=True):
                    try:
                        accept(draft, _said(reply))
                    except Unusable as refusal:
                        waiting.append((draft, refusal.reason))
                progress.update(len(batch))
    # Only where both tries failed: a first refusal leads to the second question, whose reply may be in use.
    first_refusals = {id(draft): why for draft, why in asked}
    for draft, _ in waiting:
        writer.forget([question(draft, why) for why in ("", first_refusals[id(draft)])])
    return waiting


def _said(reply: str) -> str:
    said = spoken(reply)
    if said.cut or len(said.text) > MAX_TEXT:
        raise Unusable("it was too long")
    if not said.text:
        raise Unusable("it was empty")
    return _LABEL.sub("", said.text)


def _sentences(text: str) -> str:
    if len(text) < _MIN_SENTENCE:
        raise Unusable("it was too short")
    return " ".join(text.split())


def _accept_caption(draft: Draft, text: str) -> None:
    if draft.answer and gives_away(text, draft.answer, draft.lang):
        raise Unusable(f"it used the words {draft.answer!r}, which must stay hidden")
    draft.caption = _sentences(text)


def _accept_answer(draft: Draft, text: str) -> None:
    words = text.strip(_QUOTES + ".,!?'。！？")
    if (
        not comparison_form(words, draft.lang)
        or len(words) > MAX_ANSWER
        or len(words.split()) > _MAX_KEY_WORDS
    ):
        raise Unusable("it was not one to four words")
    if comparison_form(words, draft.lang) == comparison_form(draft.response, draft.lang):
        raise Unusable("it was the whole response")
    try:
        blank_out(draft, words)
    except Unusable as why:
        raise Unusable(f"it chose {words!r}, but {why.reason}") from None


def _accept_explanation(draft: Draft, text: str) -> None:
    if comparison_form(text, draft.lang) in comparison_form(
        f"{draft.caption} {draft.joke().filled()}", draft.lang
    ):
        raise Unusable("it only repeated the scene or the response")
    draft.explanation = _sentences(text)


def _entries(text: str) -> list[str]:
    return [entry for found in _ENTRY.findall(text) if (entry := found.strip().strip(_QUOTES))]


def _accept_clues(draft: Draft, text: str) -> None:
    clues = list(dict.fromkeys(_entries(text)))[:_CLUES]
    fair = [clue for clue in clues if not gives_away(clue, draft.answer, draft.lang)]
    if len(fair) < 2:
        raise Unusable(
            "its clues contained the key words" if len(clues) > 1 else "it was not a numbered list"
        )
    draft.clues = tuple(fair)


def _accept_weaker(draft: Draft, text: str) -> None:
    # A full stop that only the wrong options have would mark them.
    entries = [entry.rstrip(".。") for entry in _entries(text)]
    longest = 3 * len(draft.answer) + 15
    if len(entries) != WEAKER or max(map(len, entries)) > longest or not complete_weaker(draft, *entries):
        raise Unusable("it was not a numbered list of three new, short answers")


_STEPS = {
    "caption": (_CAPTION, _accept_caption),
    "answer": (_ANSWER, _accept_answer),
    "explanation": (_EXPLANATION, _accept_explanation),
    "clues": (_CLUE_LIST, _accept_clues),
    "weaker": (_WEAKER_LIST, _accept_weaker),
}
"""Each field's prompt, and the function that fills the field from the reply or raises Unusable."""
