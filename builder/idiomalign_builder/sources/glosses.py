"""From a dictionary's definition to its core English gloss."""

import re
from typing import NamedTuple

_LABEL_WORDS = (
    r"idiom|idiomatic|idiomatically|figurative|figuratively|fig\.|informal|colloquial|slang|vulgar|archaic|"
    r"dated|obsolete|rare|humorous|derogatory|pejorative|euphemistic|ironic|sarcastic|formal|literary|"
    r"transitive|intransitive|reflexive|chiefly|UK|US|British|Australia|Canada"
)
_INSIDE = r"(?:[^()]|\([^()]{0,200}\)){0,300}"
# Brackets that open a clause hold a label, or else its first words: "(to vanish) without a trace".
_FIRST_WORDS = r"(?:to|that|it|be|an?|the|someone|something|very)\b|(?:as|from|in|on|at|with)\)"
_OPENING_BRACKETS = re.compile(
    rf"(?:^|(?<=;))(?:\s?\((?!{_FIRST_WORDS}){_INSIDE}\):?){{1,4}}(?=\s?[^\s.;,])", re.I
)
_NOTES = re.compile(
    rf"\((?:(?:{_LABEL_WORDS})(?:,? (?:or |and )?)?){{1,6}}\)"
    rf"|\((?:(?:more )?literally|literal|lit|e\.g|for example|cf|compare|see also|classifier|usage)\b"
    rf"{_INSIDE}\)"
    r"|\[(?:\+|with |from |since |until |first |c\. |ca\. | ?\d| )[^\[\]]{0,200}\]"
    r"|</?(?:a|b|i|u|p|em|strong|span|div|br|sup|sub)(?: [^<>]{0,200})?/?>",
    re.I,
)
_TRAILING_NOTE = re.compile(
    r"(?:(?<=[.;,!?]) (?:(?:Examples?|Usage(?: notes?)?|Notes?|Synonyms?|Antonyms?|Literally):"
    r"|e\.g\.|cf\.)"
    r"|(?<=\.) (?:See also|Compare|For example|E\.g\.|Literally,)| Cf\."
    r"|(?<=[.;]) (?i:usually|often|mostly|chiefly|only|(?:nearly )?always)"
    r" (?:used (?:with|in)|followed by)\b)"
    r"(?![^(]*\))"
)
_LITERAL_USE = re.compile(r"used other than (?:figuratively|with a figurative|as an idiom)", re.I)
_KINDS = (
    r"alternative|alternate|obsolete|archaic|dated|rare|uncommon|nonstandard|informal|standard|superseded|"
    r"variant|short|shortened|simplified|traditional|pronunciation|censored|euphemistic|elongated|letter-case"
)
_POINTER = re.compile(
    rf"(?:(?:(?:{_KINDS}) ){{1,3}}(?:form|spelling) of|(?:eye dialect|[\w-]{{2,20}}) spelling of|synonym of"
    r"|(?:misspelling|misconstruction|abbreviation|initialism|acronym|clipping|ellipsis|inflection) of"
    r"|short for|see(?: also)?:|only used in) (?P<rest>.+)",
    re.I,
)
_SEE = re.compile(r"See (?P<rest>[^\x00-\u024f].*)")
_OWN_GLOSS = re.compile(r"“(?P<quoted>[^“”]+)”|[:;] (?P<after>[^()]+)$|, (?P<verb>to .+)")

MAX_LENGTH = 2000


class Pointer(NamedTuple):
    """A definition that names another entry."""

    target: str
    gloss: str
    """The meaning that it gives beside the name, if any."""


def core_gloss(definition: str) -> str:
    """`definition` without labels, usage notes, literal readings and examples."""
    text = " ".join(definition.replace("\u200b", "").split())
    text = " ".join(_NOTES.sub(" ", text).split())
    text = _OPENING_BRACKETS.sub("", text)
    text = _TRAILING_NOTE.split(text, maxsplit=1)[0]
    text = re.sub(r" (?=[.,;:](?: |$))", "", " ".join(text.split())).strip(" ,;:")
    return text if re.search(r"\w", text) else ""


def is_literal_use(gloss: str) -> bool:
    """Wiktionary's note that the words can also mean just what they say. It defines nothing."""
    return bool(_LITERAL_USE.match(gloss))


def read_pointer(gloss: str, target: str = "") -> Pointer | None:
    """`target` is the entry that Wiktextract says the sense is a form of, if it says so."""
    if found := _POINTER.fullmatch(gloss) or _SEE.fullmatch(gloss):
        rest = found["rest"]
    elif target:
        rest = gloss[max(gloss.find(target), 0) :]
    else:
        return None
    own = _OWN_GLOSS.search(rest.removeprefix(target))
    named = target or re.split(r" \(|[:;]|, to ", rest, maxsplit=1)[0].rstrip(".,")
    return Pointer(named, core_gloss(own[own.lastgroup or 0]) if own else "")
