"""The wording by which a reply states, doubts or takes back a choice, in the benchmark's languages.

Every repetition that could scan far is bounded, so that reading stays linear in a reply's length.
"""

import re

import regex

from lm_eval_idiomalign.core.authors_prompt import OPENING
from lm_eval_idiomalign.readers.discourse import LITERAL, THEREFORE

_LATIN = "A-Za-zÀ-ɏ0-9"
_START, _END = rf"(?<![{_LATIN}])", rf"(?![{_LATIN}])"
_ALONE = rf"(?![{_LATIN}]|['’-][a-zà-ÿ])"  # Not the C of "C'est", nor the A of "A-list".
_WRAP = r"""[\s"'`*_$(\[{<>“”„«»「『【]{0,12}"""
_UNWRAP = r"""[ "'`*_$)\]}”»」』】]{0,8}"""

_ANSWER = (
    "answer|antwort|lösung|réponse|respuesta|resposta|risposta|odpowiedzią|odpowiedź|vastaus|ответ|đáp án"
    "|答案|正解|正答|答え|回答|解答|정답|(?<![가-힣])답|คำตอบ|الإجابة|الجواب"
)
_OPTION = (
    "option|choice|letter|equivalent|match|idiom|opción|opção|opcja|alternativa|letra|lettre|choix"
    "|vaihtoeh(?:to|don)|wariant|вариант|选项|選項|選択肢"
)
_RIGHT = (
    "correct[aeo]?|right|beste?|final|closest|most (?:appropriate|suitable|accurate|fitting|likely)"
    "|corret[ao]|richtige?|poprawna|prawidłowa|oikea|bonne|đúng|الصحيحة|正确的?|正確的?|最佳|最合适的|正しい"
)
_FILLER = (
    "therefore|thus|then|clearly|definitely|probably|most likely|likely|actually|indeed|also|donc|la|die"
)
_SHOULD = "[应應][该該]?"
_IS = (
    rf"(?:(?:is|was|(?:would|should|must|will|seems to) be|ist|lautet|est|es|é|è|to|jest|on|là|هي|هو){_END}"
    rf"(?: (?:{_FILLER}|a(?= (?:{_OPTION}) ))(?= )){{0,2}}|{_SHOULD}[是为為选選]|[是为為は은는]|คือ)"
    r"[ :、]{0,2}"
)
_PICK = (
    r"(?:I(?:'d|'ll| would| will)? (?:choose|pick|select|go with)|going with|je choisis|elijo|escolho"
    r"|wybieram|ich wähle|valitsen|tôi chọn|(?:the equivalent|my choice|my pick) is"
    r"|it(?:'s| is| must be)(?= \W{0,3}(?-i:[A-D])\W{0,3}$))(?![a-z]):?"
    rf"|(?:故|我的?|{_SHOULD}|^)[选選][择擇]?是?"
)
_OR = "or|and|oder|und|ou|et|o|y|e|lub|albo|i|tai|ja|或者|或|和|与|及|または|か|と"
_QUOTED_TEXT = r"""(?:[.,:]? ?[("“][^\n]{1,80}?[)"”]{1,2},? )?"""

CUE = re.compile(
    # A JSON field, or markup.
    rf"""(?P<field>["'](?:[a-z]{{1,12}}[_ ])?(?:{_ANSWER}|option|choice)["']\s{{0,4}}:)|\\boxed|<answer>"""
    # "Answer: B", "the answer is B".
    rf"|{_START}(?:{_ANSWER})(?: (?:{_RIGHT}|here|to (?:this|the|your) question))?{_UNWRAP}"
    rf"(?:[:=\n]|{_IS}|(?=[(\[]?(?-i:[A-D]){_UNWRAP}(?:[.。\n]|$)))"
    # "The correct option is B", "I choose B".
    rf"|(?P<weak>{_START}(?:(?:{_RIGHT}) ?(?:{_OPTION})|(?:{_OPTION}) (?:{_RIGHT}))[^.:\n]{{0,140}}?"
    rf"(?:{_UNWRAP}:|{_START}{_IS}))|{_START}(?P<pick>{_PICK})"
    # "B is correct".
    rf"|{_START}(?:option )?(?P<letters>(?-i:(?:[A-D] ?(?:{_OR}|,) ?){{0,3}}[A-D])){_UNWRAP}{_QUOTED_TEXT}"
    rf"(?:(?:is|ist|est|es|é|jest|on) (?:the |die |la |a )?(?:{_RIGHT}|answer){_END}(?! (?:only )?if )"
    r"|best (?:conveys|matches|captures|fits)|fits best"
    r"|(?:选项|選項)?是?正[确確]|が正解|が正しい|を選びま[すし]|[를을] 선택(?:합|하겠))",
    re.I,
)
CONCLUSION = re.compile(
    rf"{THEREFORE}[ ,:、*]{{0,5}}(?:la |a (?=(?-i:[A-D]))|it(?:'s| is) |[是选選])?"
    r"(?=(?P<value>[^\n]{1,200}?)(?<!\?)(?:です。)?$)",
    re.I | re.M,
)
ABOUT_WORDING = re.compile(
    r"(?:(?!\b(?:because|since|as|and|not|than|over|while|whereas|weil|car|porque|pois)\b)[^.,;:(\n。]){0,40}?"
    rf"{LITERAL}",
    re.I,
)
"""After "A is the correct", these say that it is only the literal rendering."""
QUALIFIED = re.compile(
    r"(?: \w+)? (?:in|on|only|for|when|if|but|trap|alternative|nur|solo|apenas|seulement|tylko|vain)\b|のは",
    re.I,
)
OTHERS = re.compile(r"\b(?:others?|why not|rest|remaining)\b|其他|(?:explanation|解析)\W{0,4}$", re.I)
"""Heads a remark on the options that were not chosen."""
QUOTED_VALUE = re.compile(r"""\s{0,8}(["'])(.*?)(?:\1(?=\s{0,8}(?:[,}]|$))|$)""", re.M)
OPENS_WITH_ANSWER = re.compile(
    rf"(?:[\W_]|json|the |(?:{_RIGHT}) ){{0,16}}(?:{_ANSWER}|boxed|(?<=correct )(?:{_OPTION}))", re.I
)
ANSWER_TEMPLATE = re.compile(
    r"""(?:Output Format:\s{0,4})?\{?\s{0,4}"Answer": "\(A, B, C, or D\)"\s{0,4}\}?"""
)
QUESTION = re.compile(
    rf"{re.escape(OPENING)}|Options:\s{{1,4}}(?P<options>(?:[A-D]\. [^\n]{{0,200}}\n){{4}})\s{{0,4}}Question:"
)

CAPITAL = re.compile(rf"{_START}[A-Z]{_END}")
LETTER = re.compile(rf"{_START}(?<![-'’])(?<![A-Z]\.)[A-D]{_ALONE}(?!\.[A-Z]\.)")
LETTER_ALONE = re.compile(r"[\W_]{0,24}([A-Da-d])(?:(?!\?)[\W_]){0,24}")
SMALL_LETTER = re.compile(r"[\s*\"']{0,4}[(\[]?([a-d])[)\].](?:\s|$)")
LEADING_LETTERS = re.compile(
    rf"{_WRAP}(?i:(?:either |both |the )?(?:{_OPTION})s?{_WRAP}:?{_WRAP}|either |both )?"
    rf"([A-H]{_ALONE}(?:{_UNWRAP}(?:[,/&、|]\s?(?:{_OR})?|{_OR}){_WRAP}(?i:option )?[A-D]{_ALONE}"
    rf"(?! (?:is|would|has|means|does){_END})){{0,7}})"
)
OPENS_WITH_LETTER = re.compile(
    r"[\s*\"'`]{0,6}[(\[]?[A-D](?:[.):\]]|\*\*| [-–—] |,? (?P<reason>because|since) )"
)
ALTERNATIVE = re.compile(
    rf"(?:\b(?:or|and|oder|ou|lub|tai)\b|或者?)(?: maybe| perhaps| possibly)?{_WRAP}([A-D]){_ALONE}(?! is)"
)
LIST_ENTRY = re.compile(r"(?:^[ *\-•]{0,6}(?:Option )?|(?<= ))\(?([A-D])\*{0,2}[.):]\*{0,2} ", re.M)
LIST_AHEAD = re.compile(r"\W{0,8}A[.):] [^\n]*\n[^\w\n]{0,4}B[.):] ")
WORDS_BETWEEN = re.compile(
    rf"{_START}(?!(?:{_ANSWER}|{_RIGHT}|the|json|boxed|option){_END})[^\W\d_]{{3}}|(?i:final)", re.I
)

NOT_ASSERTED = re.compile(
    r"(?:\b(?:if|whether|unless|suppose|assuming|wrong|incorrect|tempting|neither|nor|for example|e\.g\.)"
    r"|(?:n't|not) (?:think|believe|sure|say)(?: that)?|might think(?: that)?|如果|不|(?:错误|錯誤)的?)"
    r"[\s,:{]{0,4}(?:the )?(?:correct )?$",
    re.I,
)
DENIED = re.compile(
    rf"{_UNWRAP}(?:\?|unless\b|is(?: not|n't| wrong| incorrect| too| a literal)\b|では[なあ])", re.I
)
WAVERING = re.compile(
    r"\b(?:wait|hmm+|actually|second thought|reconsider|let me|unless|but)\b|等等|不[对對]", re.I
)
DOUBT = re.compile(
    r"\b(?:not|no|never|none|neither|nor|cannot|wrong|incorrect[ao]?|unsure|maybe|perhaps|unlikely|unrelated"
    r"|unless|out|eliminate|except|nicht|keine?|falsch|pas|faux|fausse|não|incorret[ao]|errad[ao]|nie|ei|väärin"
    rf"|không|غير|ليس|خطأ)\b|n't\b|{LITERAL}|不|没|错|违|ない|ません|아[니닙]|않|틀[리렸린]|오답|ไม่|ผิด"
)
"""Matched against folded text."""

_OTHER = r"(?![A-D])\p{Latin}"
_IN_WORD = regex.compile(
    r"(?<!(?i:option) )A (?!(?:is|was|and|or|because|since|as|seems|fits|best|would|ist|est|es|é|o|ou|y|jest"
    r"|on)\b)[\"'“]?\p{L}"
    rf"|(?<=(?<![\w.]){_OTHER}(?:[/\\&.]| / |\. (?=\w\.)))|\w(?:(?:[/\\&]| / ){_OTHER}\b|\.{_OTHER}\.)"
)


def is_word(text: str, position: int) -> bool:
    """Whether the capital at `position` is a word or part of one: "A piece of cake", "N/A", "k.A."."""
    return _IN_WORD.match(text, position) is not None
