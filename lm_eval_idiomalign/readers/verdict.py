"""Finding a judge's one-word verdict in its reply."""

from collections.abc import Sequence

import regex

from lm_eval_idiomalign.core.replies import spoken
from lm_eval_idiomalign.readers import discourse

_LONGEST_VERDICT = 20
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
        # Not the "no" of "no doubt", nor either word of "yes and no".
        closed = (
            word
            + r"(?=[*_`\"”'\]} ]{0,6}(?:$|[.,;:!(—–。，、]|- |\b(?:because|it|they|the|this|that|both)\b))"
            rf"(?![*_\s,]{{0,4}}(?:and|or) (?:{either})\b)"
        )
        flags = regex.I | regex.M
        self._first = regex.compile(rf"[\s*_`\"“'#>\[]{{0,12}}{closed}", flags)
        self._labelled = regex.compile(
            rf"(?:\b(?<!“|your )(?:verdict|answer|reply|decision|conclusion)[*\"]{{0,2}}(?: is:?| ?:)"
            rf"|\\boxed\{{)[\s*_`\"“]{{0,8}}{closed}",
            flags,
        )
        self._alone = regex.compile(rf"(?:^|(?<=\w\. ))[ *_`]{{0,6}}{word}[ *_`.!]{{0,6}}$", flags)
        self._concluded = regex.compile(rf"{discourse.THEREFORE}[\s,:*]{{1,6}}{word}[*.!]{{0,4}}\Z", regex.I)

    def __call__(self, reply: str, prompt: str = "") -> str | None:
        """In lower case. None unless the reply says just one, first, after a label or closing a line."""
        said = spoken(reply)
        text = discourse.plain_letters(said.text)
        # Small models copy out the prompt, whose words, the player's among them, are no verdict.
        copied = {
            line for line in discourse.plain_letters(prompt).splitlines() if len(line) > _LONGEST_VERDICT
        }
        own = "\n".join(line for line in text.splitlines() if line.strip() not in copied)
        *asides, own = _ABOUT_THE_REQUEST.split(own)
        first = None if asides else self._first.match(text)
        words = [first[1]] if first else []
        if not said.cut:  # What follows the first word of an unfinished reply may be half a thought.
            words += self._stated(own)
        found = {word.lower() for word in words}
        return found.pop() if len(found) == 1 else None

    def _stated(self, text: str) -> Sequence[str]:
        """Every verdict that `text` gives as its own. One that it goes on to doubt counts as all."""
        found = [
            one
            for one in self._labelled.finditer(text)
            if not discourse.is_aside(discourse.lead_up(text, one.start()))
        ]
        found += [*self._alone.finditer(text), *self._concluded.finditer(text)]
        doubted = discourse.open_doubt(text[max((one.end() for one in found), default=0) :])
        return self._words if doubted else [one[1] for one in found]
