"""Reads the order in which a reply ranks four options. A reply with no single whole order has none."""

import re
from collections.abc import Sequence

from lm_eval_idiomalign.core.authors_prompt import LETTERS
from lm_eval_idiomalign.readers import discourse

_NOISE = re.compile(
    r"\\(?:text(?:bf)?|mathrm|boxed)|[*_`$\"“”「」{}\[\]]|(?<!\w)'|'(?!\w)|\b[Oo]ption (?=[A-D]\b)"
)
_ARROW = re.compile(r"->|=>|→|≻|&gt;|\\(?:gt|succ|to|rightarrow)\b")
_BRACKETED = re.compile(r"\(([A-D])\)")
_BARE = re.compile(r"[a-d](?:[ >,]{1,3}[a-d]){3}\.?", re.I)
_EDGE = r"(?![A-Za-z0-9])"
_LETTER = rf"[A-H]{_EDGE}(?: \([^()\n]{{1,80}}\))?"
_JOIN = r"(?:[ ]{0,3}[>,;、<=-]{1,3}[ ]{0,3}(?:(?:and|then|or) )?| (?:and|then|or) | )"
_RUN = re.compile(rf"(?<![A-Za-z0-9])(?:{_LETTER}(?:{_JOIN}{_LETTER}){{2,7}}|[A-D]{{4}}{_EDGE})")
_REMARK = re.compile(r"\([^()]*\)")
_UNDECIDED = re.compile(r"[<=]|\bor\b")
_CUE = re.compile(
    r"(?:ranking|answer|order|排序|排名|順位|答案)[^\n:]{0,40}(?::| is| would be)\s{0,4}$", re.I
)
_THEREFORE = re.compile(rf"{discourse.THEREFORE}[\s,:]{{0,3}}$", re.I)
_MENTION = re.compile(r"(?:options|letters|choices|between|among|of):? \(?$", re.I)
_PREDICATE = re.compile(r" (?:all|are|each|were)\b")
_OFFERED = re.compile(r"\n *$|\b(?:or|alternatively|instead)\b[^.\n]*$", re.I)
"""Before a second order, these make it a rival of the first and no remark on it."""
_REVERSED = re.compile(r"\b(?:worst|least)(?: \w+){0,2} to (?:best|most)\b", re.I)
_ENTRY = re.compile(rf"[ #•-]{{0,4}}(?:([1-4])(?:st|nd|rd|th)?[.):]? {{0,3}})?([A-D]){_EDGE}(?! [a-z])(.*)")


def read_ranking(reply: str, options: Sequence[str]) -> tuple[int, ...] | None:
    """The options' indexes from best to worst, or None."""
    said = discourse.said_in(reply)
    text = _tidy(said.text)
    if _BARE.fullmatch(text) and not said.cut:
        return _indexes(_order(text.upper()))
    text, listed = _lettered(text, options), text
    runs = [run for run in _RUN.finditer(text) if not _is_mention(run)]
    if said.cut:
        # One that ranks at once and then runs on has answered; one stopped on its way has not.
        opens = runs and "\n" not in text[: runs[0].start()] and "\n" in text[runs[0].end() :]
        orders, end = {_order(run[0]) for run in runs} if opens else set(), len(text)
    elif given := _given(runs):
        orders, end = {_order(given[0])}, given.end()
    else:
        # Three letters in a row are a remark on those options.
        whole = [run for run in runs if len(_order(run[0])) != len(LETTERS) - 1]
        orders = {_order(run[0]) for run in whole} or {_list(text, listed)}
        end = whole[-1].end() if whole else len(text)
    own_line = text[end:].partition("\n")[0]
    if len(orders) != 1 or _REVERSED.search(text[:end] + own_line) or discourse.open_doubt(text[end:]):
        return None
    return _indexes(orders.pop())


def _given(runs: list[re.Match[str]]) -> re.Match[str] | None:
    """The last order that is stated, or else the one that opens the reply, or else its conclusion."""
    stated = [run for run in runs if _is_stated(run)]
    if stated or not runs:
        return stated[-1] if stated else None
    first, last = runs[0], runs[-1]
    concluded = last if _THEREFORE.search(_before(last)) and _indexes(_order(last[0])) else None
    if first.start() > 0 or (concluded and discourse.CONCLUDING.search(_before(last))):
        return concluded
    rivals = [run for run in runs if _indexes(_order(run[0])) and _order(run[0]) != _order(first[0])]
    return None if any(_OFFERED.search(_before(run)) for run in rivals) else first


def _is_mention(run: re.Match[str]) -> bool:
    """Whether the letters only name options, as in "among A, B, C and D" and "A, B, C, D all fit"."""
    subject = ">" not in run[0] and _PREDICATE.match(run.string, run.end())
    return bool(subject or _MENTION.search(_before(run)))


def _is_stated(run: re.Match[str]) -> bool:
    before = _before(run)
    if cue := _CUE.search(before):
        return not (discourse.ASIDE.search(before[: cue.start()]) or discourse.SUPPOSING.search(before))
    return bool(discourse.SECOND_THOUGHT.search(discourse.sentences(before)[-1]) and _indexes(_order(run[0])))


def _indexes(order: str) -> tuple[int, ...] | None:
    return tuple(map(LETTERS.index, order)) if sorted(order) == list(LETTERS) else None


def _tidy(text: str) -> str:
    return _BRACKETED.sub(r"\1.", _NOISE.sub("", _ARROW.sub(">", discourse.plain_letters(text))))


def _lettered(text: str, options: Sequence[str]) -> str:
    """`text` with each option, named by its words or by letter and words, cut down to its letter."""
    spelt = [re.escape(_tidy(option).strip()) or "(?!)" for option in options]
    # Longest first, so that an option inside another is not taken for it.
    places = sorted(range(len(options)), key=lambda place: -len(spelt[place]))
    named = "|".join(rf"(?P<{LETTERS[i]}>(?:{LETTERS[i]}[.):]? (?:- )?)?(?i:{spelt[i]}))" for i in places)
    text = re.sub(rf"(?<![A-Za-z0-9])(?:{named}){_EDGE}", lambda found: str(found.lastgroup), text)
    return re.sub(r"(?<=\b[A-D])\.(?= ?[>,])", "", text)


def _before(run: re.Match[str]) -> str:
    return discourse.lead_up(run.string, run.start())


def _order(run: str) -> str:
    run = _REMARK.sub("", run)
    return "" if _UNDECIDED.search(run) else "".join(re.findall("[A-H]", run))


def _list(text: str, as_written: str) -> str:
    """The order of a list with one option to a line."""
    entries = [entry for line in text.splitlines() if (entry := _ENTRY.fullmatch(line))]
    if numbered := [entry for entry in entries if entry[1]]:
        numbered = numbered[-len(LETTERS) :]
        in_order = "".join(entry[1] for entry in numbered) == "1234"
        order = "".join(entry[2] for entry in numbered) if in_order else ""
        # A numbered discussion of A to D in turn ranks nothing.
        return "" if order == "ABCD" and any(len(entry[3]) > 2 for entry in numbered) else order
    order = "".join(entry[2] for entry in entries)
    # Nor does a copy of the options.
    return "" if order == "ABCD" and as_written.split() != list(LETTERS) else order
