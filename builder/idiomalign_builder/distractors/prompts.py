"""What the writer is asked, and how its replies are read. The wording is ours."""

from collections.abc import Sequence
from typing import Annotated, TypeVar

import msgspec

from lm_eval_idiomalign.core.languages import language_name
from lm_eval_idiomalign.core.replies import spoken
from lm_eval_idiomalign.core.rows import Pair

T = TypeVar("T")
_Option = Annotated[str, msgspec.Meta(min_length=1, max_length=300)]


class DistractorDraft(msgspec.Struct, frozen=True):
    """A pair's three wrong options. The meanings are in English."""

    lt: _Option
    lc: _Option = ""
    lc_meaning: _Option = ""
    ca: _Option = ""
    ca_meaning: _Option = ""

    @property
    def options(self) -> tuple[str, str, str]:
        return self.lt, self.lc, self.ca


class _Review(msgspec.Struct):
    same: list[Annotated[int, msgspec.Meta(ge=1, le=3)]]


def writing_prompt(pair: Pair, literal_only: bool, refused: Sequence[str] = ()) -> str:
    source, target = language_name(pair.source_lang), language_name(pair.target_lang)
    keys = [f'"lt": one phrase in {target}, the literal, word-for-word translation of the {source} idiom']
    if not literal_only:
        keys += [
            f'"lc": a real {target} idiom that shares a salient word or image with the {source} idiom, '
            "but means something else",
            '"lc_meaning": what it means, in a few English words',
            f'"ca": a real {target} idiom from a related situation, with another meaning, often opposite',
            '"ca_meaning": what it means, in a few English words',
        ]
    lines = [
        f"Write wrong options for a quiz that asks for the {target} equivalent of an idiom.",
        "",
        f"{source} idiom: {pair.source_idiom}",
        f"Meaning: {pair.source_gloss}",
        f"Right answer: {pair.target_idiom}",
        "",
        "Reply with one JSON object. Each value is one string, never a list. It has these keys:",
        *keys,
        "",
        f"Write each option in {target} alone, as a dictionary headword like the right answer, with no note. "
        "No option may mean the same as the right answer.",
    ]
    if refused:
        lines += ["", "Earlier tries were refused:", *(f"- {note}" for note in refused)]
    return "\n".join(lines)


def review_prompt(pair: Pair, draft: DistractorDraft) -> str:
    return (
        f"The {language_name(pair.target_lang)} idiom «{pair.target_idiom}» means: {pair.target_gloss}\n\n"
        "Which of these phrases would a native speaker accept as an idiom with that same meaning?\n"
        f"1. {draft.lt}\n2. {draft.lc}\n3. {draft.ca}\n\n"
        'Reply with one JSON object whose key "same" lists their numbers. If there are none, leave it empty.'
    )


def read_draft(reply: str, literal_only: bool) -> DistractorDraft | None:
    return _read(reply, DistractorDraft, ["lt"] if literal_only else DistractorDraft.__struct_fields__)


def read_review(reply: str, draft: DistractorDraft) -> list[str] | None:
    """The options that the model takes for right answers."""
    found = _read(reply, _Review, ["same"])
    return [draft.options[number - 1] for number in found.same] if found else None


def _read(reply: str, shape: type[T], keys: Sequence[str]) -> T | None:
    """Each of `keys` must be there, in any letter case. Others are ignored."""
    text = spoken(reply).text
    try:
        fields = msgspec.json.decode(text[text.find("{") : text.rfind("}") + 1], type=dict[str, object])
        fields = {key.lower(): value for key, value in fields.items()}
        return msgspec.convert({key: fields.get(key) for key in keys}, shape, strict=False)
    except (msgspec.MsgspecError, RecursionError):
        return None
