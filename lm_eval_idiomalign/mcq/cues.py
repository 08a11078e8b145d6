"""The wording by which a reply states, doubts or takes back a choice, in the benchmark's languages."""

import re

_LATIN = r"A-Za-zÀ-ɏ0-9"
_START, _END = rf"(?<![{_LATIN}])", rf"(?![{_LATIN}])"
# Not the C of "C'est" nor the A of "A-list".
_ALONE = rf"(?![{_LATIN}]|['’-][a-zà-ÿ])"
_WRAP = r"""[\s"'`*_$(\[{<>“”„«»「『【]{0,12}"""
_UNWRAP = r"""[ "'`*_$)\]}”»」』】]{0,8}"""

_ANSWER = (
    r"answer|antwort|lösung|réponse|respuesta|resposta|risposta|odpowiedź|odpowiedzią|vastaus|ответ|đáp án"
    r"|答案|正解|正答|答え|回答|解答|정답|답|คำตอบ|الإجابة|الجواب"
)
_OPTION = (
    r"option|choice|letter|equivalent|match|idiom|opción|opção|opcja|alternativa|letra|lettre|choix"
    r"|vaihtoehto|wariant|вариант|选项|選項|選択肢"
)
_RIGHT = (
    r"correct[ae]?|right|best|final|closest|most (?:appropriate|suitable|accurate|fitting|likely)|corret[ao]"
    r"|richtige?|poprawna|prawidłowa|oikea|bonne|đúng|الصحيحة|正确的?|正確的?|最佳|正しい"
)
_IS = (
    r"is|was|would be|should be|must be|will be|seems to be|ist|lautet|est|es|é|è|to|jest|on|là"
    r"|是|为|為|应该是|应为|应选|应该选|は|は、|은|는|คือ|هي|هو"
)
_FILLER = (
    r"therefore|thus|then|here|clearly|definitely|probably|most likely|likely|actually|indeed|also|la|a|die"
)
_PICK = (
    r"I(?:'d|'ll| would| will)? (?:choose|pick|select|go with|say)|going with|it(?:'s| is| must be| should be)"
    r"|je choisis|elijo|escolho|wybieram|ich wähle|valitsen|选择|選擇|故选|应选|我选|选|選"
)
_NAMED = rf"(?:(?:the )?(?:{_OPTION}){_WRAP}:?{_WRAP})?"
_OR = r"or|and|either|oder|und|ou|et|o|y|e|lub|albo|i|tai|ja|或者|或|和|与|及|または|か|と"

CUE = re.compile(
    rf"""(?P<field>["'](?:[a-z]{{1,12}}[_ ])?(?:{_ANSWER}|{_OPTION})["']\s{{0,4}}:)"""
    rf"|\\boxed|<answer>"
    rf"|{_START}(?:{_ANSWER})(?: (?:{_RIGHT}|to (?:this|the|your) question))?{_UNWRAP}"
    rf"(?:[:=]|(?:{_IS}){_END}(?: (?:{_FILLER})(?= ))*[ :]{{0,2}}|(?:是|为|為|は)|\n|(?= ?[(\[]?(?-i:[A-D]){_ALONE}))"
    rf"|(?P<weak>{_START}(?:(?:{_RIGHT}) ?(?:{_OPTION})|(?:{_OPTION}) (?:{_RIGHT}))[^.:\n]{{0,80}}?"
    rf"(?:{_UNWRAP}:| (?:{_IS}){_END}:?|是|为|為|は)|{_START}(?:{_PICK})(?![a-z]):?)",
    re.I,
)
LETTER_THEN_CUE = re.compile(
    rf"{_START}((?:[A-D] ?(?:{_OR}|,) ?){{0,3}}[A-D]){_UNWRAP}"
    rf"(?i:(?:is|ist|est|es|é|jest|on) (?:the |die |la |a )?(?:{_RIGHT}|answer){_END}(?! (?:only )?(?:if|in|for) )"
    r"|(?:选项)?(?:是)?正确|が正解|が正しい)"
)
QUOTED_VALUE = re.compile(r"""\s{0,8}(["'])(.*?)(?:\1(?=\s*(?:[,}]|$))|$)""", re.M)
OPENS_WITH_ANSWER = re.compile(rf"(?:[\W_]|json|the |(?:{_RIGHT}) ){{0,16}}(?:{_ANSWER}|boxed)", re.I)

LETTER = re.compile(rf"{_START}(?<![-'’.])[A-D]{_ALONE}")
LEADING_LETTERS = re.compile(
    rf"{_WRAP}(?i:{_NAMED})([A-H]{_ALONE}(?:{_UNWRAP}(?:[,/&、|]\s?(?:{_OR})?|{_OR}){_WRAP}"
    rf"(?:option )?[A-D]{_ALONE}(?! (?:is|are|would|has|means|does){_END}))*)"
)
BRACKETED_SMALL = re.compile(r"[\s*\"']{0,4}[(\[]?([a-d])[)\].](?:\s|$)")
OPENS_WITH_LETTER = re.compile(r"[\s*\"'`]{0,6}[(\[]?[A-D](?:[.):\]]|\*\*| [-–—] |, (?:because|since|as) )")
ALTERNATIVE = re.compile(
    rf"(?:\b(?:or|and|oder|ou|lub|tai)\b|或者?)(?: maybe| perhaps| possibly)?{_WRAP}([A-D]){_ALONE}(?! is)"
)
LIST_ENTRY = re.compile(r"(?:^[\s*\-•]{0,6}(?:Option )?|(?<= ))\(?([A-D])\*{0,2}[.):]\*{0,2} ", re.M)
LIST_AHEAD = re.compile(r"\s{0,8}\W{0,4}[A-D][.):][^\n]*\n\s{0,4}\W{0,4}[A-D][.):]")

NOT_ASSERTED = re.compile(
    r"(?:\b(?:if|whether|unless|suppose|assuming|wrong|incorrect|tempting|neither|nor|for example|e\.g\.)"
    r"|(?:n't|not) (?:think|believe|sure|say)(?: that)?|might think(?: that)?|如果|不|错误的?)"
    r"[\s,:{]{0,4}(?:the |option )?(?:correct )?$",
    re.I,
)
DENIED = re.compile(
    rf"{_UNWRAP}(?:\?|unless\b|is(?: not|n't| wrong| incorrect| too| a literal)\b|ではな|ではあり)", re.I
)
FINALLY = re.compile(r"\b(?:final(?:ly)?|actually|wait|correction|instead|second thought)\b[^\n]*$", re.I)
SECOND_THOUGHT = re.compile(
    r"\b(?:wait|hmm+|actually|second thought|reconsider|let me|unless)\b|等等|不对", re.I
)
RETRACTION = re.compile(
    r"(?:^|[\n.!?}] ?)\s{0,4}(?:wait|no,|hmm+|actually,? no|on second thought|scratch that|等等|不对)(?![a-z])"
    r"(?![^\n]{0,80}\b(?:yes|that'?s (?:right|correct)|still)\b)",
    re.I,
)
DOUBT = re.compile(
    r"\b(?:not|no|never|none|neither|nor|cannot|\w+n't|wrong|incorrect|unsure|maybe|perhaps|unlikely|unrelated"
    r"|literal|out|eliminate|except|nicht|kein\w*|falsch|pas|não|nie|ei|incorrect[ao]|incorret[ao])\b"
    r"|不|没|错|ない|ません"
)

_NEXT_QUESTION = re.compile(
    r"You are a cross lingual expert|^\W{0,4}Source Idiom:[^\n]*\n[\s\S]{0,200}?Options:|^(?:Question|Input):",
    re.M,
)
_TEMPLATE = re.compile(r"""(?:Output Format:\s{0,4})?\{?\s{0,4}"Answer": "\(A, B, C, or D\)"\s{0,4}\}?""")
_WORD = re.compile(
    r"A (?!(?:is|was|and|or|because|since|as|seems|fits|would|ist|est|es|é|o|ou|y|jest|on)\b)[\"'“]?[^\W\d_]"
)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|[。\n]")


def own_turn(text: str) -> tuple[str, bool]:
    """The reply without the prompt's answer template, and up to any question that the model invents next.

    Base models go on to write a new question and answer that too. The flag says whether this one did.
    """
    text = _TEMPLATE.sub("", text).strip()
    found = _NEXT_QUESTION.search(text)
    if (
        found
        and found.start()
        and not found[0].startswith("Q" if "Options:" not in text[found.end() :] else "\0")
    ):
        before = text[: found.start()].strip()
        if CUE.search(before) or LEADING_LETTERS.match(before) or found[0].startswith("You"):
            return before, True
    return text, False


def is_word(text: str, position: int) -> bool:
    """Whether the capital at `position` is a word, as in "A piece of cake" and "A resposta"."""
    return _WORD.match(text, position) is not None and not text[:position].lower().endswith("option ")


def sentences(text: str) -> list[str]:
    return _SENTENCE_END.split(text)


def first_sentence(text: str) -> str:
    return _SENTENCE_END.split(text, maxsplit=1)[0]


def without_phrase(text: str, phrase: str) -> tuple[str, int]:
    """`text` with each whole-word occurrence of `phrase` blanked, and their number."""
    return re.subn(rf"{_START}{re.escape(phrase)}{_END}", "|", text) if phrase in text else (text, 0)
