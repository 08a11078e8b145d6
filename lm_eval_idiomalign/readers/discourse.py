"""How a reply moves around its answer: it concludes, remarks, checks or thinks again. Shared by all readers.

Every repetition that could scan far is bounded, so that reading stays linear in a reply's length.
"""

import re
import unicodedata

from lm_eval_idiomalign.core.replies import Spoken, spoken

THEREFORE = (
    r"(?:\b(?:(?<!if )(?<!not )so|therefore|thus|hence|overall|(?:in )?conclusion|(?:which|that|this) leaves"
    r"|daher|deshalb|somit|donc|por (?:lo )?tanto|así que|portanto|więc|zatem|dlatego|joten|поэтому)\b"
    r"|所以|因此|[综綜]上(?:所述)?|したがって|よって|따라서)"
)
LITERAL = (
    r"(?:\b(?:(?<!non-)literal\w{0,5}|word.for.word|distractor|wörtlich\w{0,2}|littéral\w{0,5}|dosłown\w{1,3}"
    r"|kirjaimelli\w{1,6})\b|字面|直[译譯訳]|직역)"
)
_MISTAKE = r"on second thought|scratch that|i (?:was wrong|misread)|my mistake|等等|不[对對]"
SECOND_THOUGHT = re.compile(
    rf"\b(?:final|actually|wait|correction|(?-i:Instead)|on reflection)\b|{_MISTAKE}", re.I
)
CHECK = re.compile(r"\b(?:let me|let's) (?:\w+[ -])?(?:check|verify|confirm)\b", re.I)
CONCLUDING = re.compile(rf"(?:^|[.!?。\n])[\s*]{{0,4}}{THEREFORE}[^.!?。\n]{{0,12}}$", re.I)
"""In a `lead_up`: the statement's sentence opens with "therefore" or the like."""
SUPPOSING = re.compile(
    r"(?:^|[.!?。\n])\W{0,4}(?:if|wenn|si|jeśli|on pourrait|se podría|man könnte)\b[^.!?。\n]*$", re.I
)
"""In a `lead_up`: its sentence opens with "if" or the like."""
ASIDE = re.compile(
    # "The tempting answer is", "a literal reader's order would be".
    rf"(?:{LITERAL}|\b(?:tempting|naive|careless|second.best|next.best|second|next|runner.up|conventional)\b)"
    r"(?: \w+'s| ?的)? ?$"
    # "Many learners think the answer is".
    r"|\b(?:many|some|one|people|readers?|learners?)(?: \w+)? (?:think|say|assume)(?: that)?(?: the)? $"
    # "Taken literally, the answer is".
    rf"|(?:^|[.!?。\n])\W{{0,4}}(?:(?:if|when|taken|read|by|for|in)\b[^.,\n]{{0,40}})?{LITERAL}"
    r"(?: \w+){0,2},? (?:the )?(?:correct |best )?$"
    rf"|(?:如果|若)按?{LITERAL}\w{{0,6}},?$",
    re.I,
)
"""In a `lead_up`: it is about a literal reading, a runner-up or others' view."""

_CONCLUSION = re.compile(
    rf"{THEREFORE}(?:[,:，：]\s{{0,3}}|\s{{0,3}}(?=[*\"“«「]))((?:(?!{THEREFORE})[^\n]){{1,200}})\Z", re.I
)
_RETRACTION = re.compile(
    rf"[\n.!?}}。]\s{{0,4}}(?:sorry, )?(?:wait|no,|hmm+|actually,? no|{_MISTAKE})(?![a-z])"
    r"(?![^\n]{0,80}\b(?:yes|that'?s (?:right|correct)|still)\b)",
    re.I,
)
_CONFIRMATION = re.compile(
    r"\b(?:match(?:es)?|fits|stands|holds|works|checks out|confirmed|confident|correct|right|good|yes)\b"
    r"|\bit is[.!]?$|符合|一致|正[确確]|没错|沒錯",
    re.I,
)
_RESERVATION = re.compile(
    r"\b(?:not|no|never|neither|wrong|but|better|too|maybe|if|whether|let me)\b|n['’]t\b|[不?]", re.I
)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|[。\n]")

_BOX = re.compile(r"<\|begin_of_box\|>(.{1,400}?)<\|end_of_box\|>", re.S)
_LOOK_ALIKES = str.maketrans("АВСΑΒеоο", "ABCABeoo")
_LOOK_ALIKE = re.compile(
    # Before a word, a Cyrillic or Greek capital is itself a word, unless it stands inside a sentence.
    r"(?<!\w)[АВСΑΒ](?!\w| [^\W\d_])|(?<=\w )[АВСΑΒ](?!\w)|(?<=[A-Za-z])[еоο]"
)


def said_in(reply: str) -> Spoken:
    """What is read of a reply. GLM models put their answer in a box, and then only that is."""
    said = spoken(reply)
    return Spoken(boxes[-1].strip(), False) if (boxes := _BOX.findall(said.text)) else said


def plain_letters(text: str) -> str:
    """`text` with wide letters, and Cyrillic or Greek ones that stand for Latin ones, as Latin letters."""
    text = unicodedata.normalize("NFKC", text)
    return _LOOK_ALIKE.sub(lambda found: found[0].translate(_LOOK_ALIKES), text)


def sentences(text: str) -> list[str]:
    return _SENTENCE_END.split(text)


def lead_up(text: str, position: int) -> str:
    """The words just before `position`, which say how a statement there is meant."""
    return text[max(0, position - 60) : position]


def conclusion(text: str) -> str:
    """The words that close `text`, set off after a "so" or a "therefore". Empty if there are none."""
    found = _CONCLUSION.search(text, max(0, len(text) - 250))
    return found[1] if found else ""


def open_doubt(after: str) -> bool:
    """Whether the text after an answer has second thoughts, and does not end by confirming the answer."""
    if not (thought := second_thoughts(after)):
        return False
    last = sentences(thought.strip(" \n。"))[-1]
    return not _CONFIRMATION.search(last) or bool(_RESERVATION.search(last))


def second_thoughts(after: str) -> str:
    """The text from the first "wait" or the like on. Empty if there is none."""
    found = _RETRACTION.search(after)
    return after[found.start() :] if found else ""
