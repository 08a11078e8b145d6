"""The two prompts. The paper does not give its wording, so this is ours."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from lm_eval_idiomalign.core.languages import language_name
from lm_eval_idiomalign.core.rows import Pair
from lm_eval_idiomalign.core.settings import setting
from lm_eval_idiomalign.core.signature import Signature
from lm_eval_idiomalign.core.text import original_wording
from lm_eval_idiomalign.readers.idiom.cues import PROMPT_OPENING
from lm_eval_idiomalign.tasks.task import Prompt, Settings
from lm_eval_idiomalign.tasks.wordings import WITH_GLOSS, Wording, open_wording

PROMPT_VERSION = "1"
Condition = Literal["nogloss", "gloss"]
CONDITIONS: tuple[Condition, Condition] = ("nogloss", "gloss")
Span = tuple[int, int]


class SpannedPrompt(NamedTuple):
    text: str
    idiom_span: Span
    """`text[start:end]` is the source idiom."""
    gloss_span: Span | None
    """None without the gloss."""


def build_prompt(pair: Pair, condition: Condition) -> SpannedPrompt:
    """What varies comes last, so that a prefix cache serves a whole direction and then both conditions."""
    source, target = language_name(pair.source_lang), language_name(pair.target_lang)
    text = (
        f"{PROMPT_OPENING} that has the same meaning as the source idiom. "
        "Reply with one idiom only, with no explanation.\n\n"
        f"Target language: {target}\n"
        f"{source} idiom: "
    )
    text, idiom_span = _append(text, pair.source_idiom)
    gloss_span = None
    if condition == "gloss":
        text, gloss_span = _append(f"{text}\nMeaning: ", pair.source_gloss)
    return SpannedPrompt(f"{text}\n{target} idiom:", idiom_span, gloss_span)


def as_shown(text: str) -> str:
    """An idiom or a gloss as any wording shows it: repaired, and on one line."""
    return " ".join(original_wording(text).split())


def _append(text: str, value: str) -> tuple[str, Span]:
    line = as_shown(value)
    return text + line, (len(text), len(text) + len(line))


@dataclass(frozen=True)
class IdiomPrompt(Prompt):
    conditions: tuple[Condition, ...] = CONDITIONS
    wording: Wording | None = None

    takes_examples = True

    def configured(self, settings: Settings) -> "IdiomPrompt":
        return replace(self, wording=open_wording(setting("idiomalign_prompt", settings), WITH_GLOSS))

    def texts(self, row: Pair) -> list[str]:
        if not self.wording:
            return [build_prompt(row, condition).text for condition in self.conditions]
        idiom, shown = as_shown(row.source_idiom), {"nogloss": None, "gloss": as_shown(row.source_gloss)}
        return [self.wording.fill(row, source_idiom=idiom, gloss=shown[each]) for each in self.conditions]

    def target(self, row: Pair) -> str:
        return original_wording(row.target_idiom)

    def stop_text(self, row: Pair, examples: int) -> str | None:
        return self.wording.opening(row) if self.wording else PROMPT_OPENING

    @property
    def signed(self) -> Signature:
        return {"prompt": PROMPT_VERSION} | (self.wording.signed if self.wording else {})
