"""Picks the top-rated usable response to each scene, and copies its picture, before any model is asked."""

import hashlib
import math
import os
from collections.abc import Sequence
from pathlib import Path

from idiomalign_builder.lotbench.drafts import Draft, Drops, Unusable
from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.rows import grouped_by
from lm_eval_idiomalign.core.text import comparison_form, digest
from lm_eval_idiomalign.files.pixels import plain_picture
from lm_eval_idiomalign.lotbench.items import (
    MAX_ANSWER,
    MAX_CLUES,
    MAX_TEXT,
    TYPED_BLANK,
    WEAKER,
    leak_faults,
    picture_format,
    read_picture,
    with_blank,
)

_FOLDER = "pictures"
_MAX_SIDE = 1024
_SUFFIXES = ("", ".jpg", ".jpeg", ".png", ".webp", ".gif")


def pick(
    drafts: Sequence[Draft],
    pictures: Path,
    out: Path,
    drops: Drops,
    *,
    min_rating: float | None,
    limit: int | None,
    need_pictures: bool,
) -> list[Draft]:
    """The best first. Unrated responses come last, in their own order, and several may share a scene."""
    ranked = sorted(drafts, key=lambda draft: math.inf if draft.rating is None else -draft.rating)
    rivals = grouped_by(ranked, lambda draft: draft.picture or draft.caption)
    picked: dict[str, Draft] = {}
    won, seen = set(), set()
    for draft in ranked:
        scene = draft.picture or draft.caption
        try:
            if min_rating is not None and (draft.rating is None or draft.rating < min_rating):
                raise Unusable("it has no rating" if draft.rating is None else f"rated under {min_rating:g}")
            if need_pictures and not draft.picture:
                raise Unusable("it has no picture, though other rows do (--text keeps it)")
            if scene in won:
                raise Unusable("another response to its scene is rated as high or higher")
            if len(picked) == limit:
                raise Unusable("beyond --limit")
            _check(draft)
            content = digest([scene, draft.response, draft.answer], 10)
            draft.id = draft.id or content
            if content in seen or draft.id in picked:
                raise Unusable("it repeats another row" if content in seen else "its id is used twice")
            draft.picture = draft.picture and _copy_picture(draft, pictures, out)
        except Unusable as why:
            drops.add(draft, why)
            continue
        picked[draft.id] = draft
        seen.add(content)
        if draft.rating is not None:
            won.add(scene)
            draft.weaker = draft.weaker or _weaker(draft, rivals[scene], min_rating)
    return list(picked.values())


def _check(draft: Draft) -> None:
    """Blank the key words, and refuse what no writer could mend without changing people's words."""
    if not draft.response:
        raise Unusable("it has no response")
    if not (draft.picture or draft.caption):
        raise Unusable("it has neither picture nor caption")
    texts = (draft.id, draft.response, draft.caption, draft.explanation, draft.chain, *draft.clues)
    if max(map(len, texts)) > MAX_TEXT or max(map(len, (draft.answer, *draft.weaker))) > MAX_ANSWER:
        raise Unusable(
            "a text is too long", f"{MAX_ANSWER} characters for an answer, {MAX_TEXT} for the rest"
        )
    if len(draft.clues) > MAX_CLUES or len(draft.weaker) > WEAKER:
        raise Unusable(f"it has more than {MAX_CLUES} clues or {WEAKER} weaker answers")
    blanks = len(TYPED_BLANK.findall(draft.response))
    if blanks > 1:
        raise Unusable("it has several blanks")
    if draft.answer:
        blank_out(draft, draft.answer)
    elif blanks:
        raise Unusable("it has a blank but no answer")


def blank_out(draft: Draft, words: str) -> None:
    try:
        response, answer = with_blank(draft.response, words)
    except IdiomAlignError as error:
        raise Unusable(str(error)) from None
    if leak := next(leak_faults(answer, draft.lang, draft.caption, response, draft.clues), None):
        raise Unusable(f"its {leak}")
    draft.response, draft.answer = response, answer


def _copy_picture(draft: Draft, source: Path, out: Path) -> str:
    """Its path in the set `out`. The copy is upright, of modest size and without metadata."""
    # Oogiri-GO names its pictures without their suffix.
    found = (draft.picture + end for end in _SUFFIXES if os.path.isfile(source / (draft.picture + end)))
    try:
        if (data := draft.picture_data) is None:
            data = read_picture(source, next(found, draft.picture))
        suffix = "jpeg" if picture_format(data, draft.picture) == "jpeg" else "png"
        name = f"{_FOLDER}/{hashlib.sha256(data).hexdigest()[:16]}.{suffix}"
        picture = plain_picture(data, _MAX_SIDE)
    except (IdiomAlignError, OSError) as error:
        raise Unusable("its picture cannot be used", str(error).replace(str(source), "the folder")) from None
    (out / _FOLDER).mkdir(exist_ok=True)
    picture.save(out / name, quality=90)
    return name


def _weaker(best: Draft, rivals: Sequence[Draft], min_rating: float | None) -> tuple[str, ...]:
    """Other people's words for the same blank, each rated lower than the one before."""
    weaker: list[str] = []
    used = {comparison_form(best.answer, best.lang), comparison_form(best.literal, best.lang)}
    # One that is good enough to be an item is no wrong answer.
    above = best.rating if min_rating is None else min_rating
    for rival in rivals:
        if rival.rating is None or above is None or rival.rating >= above or not rival.answer:
            continue
        if rival.writers.get("response") == "model" or len(rival.answer) > MAX_ANSWER:
            continue
        try:
            response, answer = with_blank(rival.response, rival.answer)
        except IdiomAlignError:
            continue
        if response == best.response and (key := comparison_form(answer, best.lang)) not in used:
            weaker.append(answer)
            used.add(key)
            above = rival.rating
    return tuple(weaker[:WEAKER])
