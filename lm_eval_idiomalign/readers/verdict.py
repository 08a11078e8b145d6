"""Finding a judge's one-word verdict in its reply."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise

import regex

from lm_eval_idiomalign.readers import discourse

_LONGEST_VERDICT = 20
_JSON_STRING = regex.compile(r'"(?:[^"\\\n]|\\.)*+"')
_ESCAPE = regex.compile(r"\\(?:u\w{4}|.)")
_IN_QUOTATION = regex.compile(r'\w[:,]? ["“][^"“”\n]*\w[^"“”\n]*$')
_DENIAL = r"[* ]{0,3}[:(—–-][* ]{0,4}(?:not?\b|false\b|[❌✗✘])"
_CONTRAST = r"\b(?:but|however|(?:al)?though|yet|except)\b|但|不过|不過|しかし|[すん]が|지만"
# A word that opens such a reply is said to the request, not of the answer under test.
_ABOUT_THE_REQUEST = regex.compile(
    r"\bI(?: fully)? underst(?:and|ood)(?: (?:the|your|these) (?:rules|task|instructions|game)\b|[.!]|$)"
    r"|\bI(?:['’]m| am) ready\b|\bI(?: can|['’]ll| will) (?:help|assist|referee|be the referee|do that)\b"
    r"|\bplease (?:send|provide|share|give me)\b|\bunderstood[.!]"
    r"|\bI(?: can(?:not|['’]t)| won['’]t| will not|(?:['’]m| am) (?:unable|not able) to) "
    r"(?:help(?! but| \w+ing)|assist|comply|answer|respond|judge|evaluate|decide|determine|do that|take part"
    r"|participate|provide|engage|continue)\b"
    r"|我(?:已经?)?(?:明白|理解|了解)了?[规規]则|[无無]法(?:回答|[帮幫]助|判[断斷])|お答えできません|(?:理解|了解|承知)しました",
    regex.I,
)


class VerdictReader:
    """Reads one of `words`. The pattern `tail` may follow it, as "idiom" may follow "equivalent"."""

    def __init__(self, words: Sequence[str], tail: str = "") -> None:
        self._words, either = words, "|".join(words)
        word = f"({either})(?:{tail})?" if tail else f"({either})"
        # Not the "no" of "no doubt", either word of "yes and no", or the denied one of "Equivalent: no".
        closed = (
            word
            + r"(?=[*_`\"”'\]} ]{0,6}(?:$|[.,;:!(—–。，、]|- |\b(?:because|it|they|the|this|that|both)\b))"
            rf"(?![*_\s,]{{0,4}}(?:and|or) (?:{either})\b|{_DENIAL})"
        )
        pattern = partial(regex.compile, flags=regex.I | regex.M)
        self._heading = pattern(rf"^[\s*_`\"“'#>\[]{{0,12}}{closed}")
        self._labelled = pattern(
            r"(?:\b(?<!“|your )(?:verdict|answer|reply|decision|conclusion|class(?:ification)?|category)"
            rf"[*\"]{{0,2}}(?: is:?| ?:)|\\boxed\{{)[\s*_`\"“]{{0,8}}{closed}"
        )
        self._alone = pattern(rf"(?:^|(?<=\w\. ))[ *_`-]{{0,6}}{word}(?:\**:\** yes)?[ *_`.!]{{0,6}}$")
        self._concluded = pattern(rf"{discourse.THEREFORE}[\s,:*]{{1,6}}{word}[*.!]{{0,4}}\Z")
        self._taken_back = pattern(rf"(?:(?!\b(?:{either})\b).){{0,300}}?\s{{0,4}}(?:{_CONTRAST})")

    def __call__(self, reply: str, prompt: str = "") -> str | None:
        """In lower case. None unless the reply says just one, first, after a label or closing a line."""
        said = discourse.said_in(reply)
        *asides, own = _ABOUT_THE_REQUEST.split(self._own_words(said.text, prompt))
        # A reply that opens with a verdict may be going through them all.
        found = list(self._heading.finditer(own)) if not asides and self._heading.match(own) else []
        if not said.cut:  # What follows the first word of an unfinished reply may be half a thought.
            for stated in self._labelled.finditer(own):
                before = discourse.lead_up(own, stated.start())
                if not (discourse.ASIDE.search(before) or _IN_QUOTATION.search(before)):
                    found.append(stated)
            found += [*self._alone.finditer(own), *self._concluded.finditer(own)]
        words, after = {one[1].lower() for one in found}, own[max((one.end() for one in found), default=0) :]
        doubted = discourse.open_doubt(after) or self._taken_back.match(after)
        return words.pop() if len(words) == 1 and not doubted else None

    def _own_words(self, text: str, prompt: str) -> str:
        """`text` without the prompt's lines, which small models copy, and verdicts quoted from the player."""
        text, prompt = discourse.plain_letters(text), discourse.plain_letters(prompt)
        copied = {line for line in prompt.splitlines() if len(line) > _LONGEST_VERDICT}
        text = "\n".join(line for line in text.splitlines() if line.strip() not in copied)
        # A quoted word is known by its neighbour, since the judge may quote only a part, or in other marks.
        for quoted in _JSON_STRING.findall(prompt.lower()):
            for one, other in pairwise(regex.findall(r"\w+", _ESCAPE.sub(" ", quoted))):
                if one in self._words or other in self._words:
                    text = regex.sub(rf"\b{one}\W{{1,6}}{other}\b", "…", text, flags=regex.I)
        return text
