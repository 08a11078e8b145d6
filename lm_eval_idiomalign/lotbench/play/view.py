"""What the page for people shows. It gets an item's answer only when the episode is over."""

from itertools import groupby
from pathlib import Path
from typing import Any

import jinja2

from lm_eval_idiomalign.judge.check import Chance, JudgeCheck
from lm_eval_idiomalign.lotbench.play.sitting import Sitting
from lm_eval_idiomalign.lotbench.prompts import HINTS, RESULTS
from lm_eval_idiomalign.lotbench.rules import caveats
from lm_eval_idiomalign.lotbench.scoring import creativity, summarise
from lm_eval_idiomalign.readers.guess import BLANK, MAX_WORDS
from lm_eval_idiomalign.readers.question import MAX_QUESTION

WEB = Path(__file__).with_name("web")

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(WEB), autoescape=True, undefined=jinja2.StrictUndefined
)


def render(sitting: Sitting) -> str:
    folder = sitting.folder
    template, own = ("end.html", _end(sitting)) if sitting.finished else ("item.html", _item(sitting))
    return _TEMPLATES.get_template(template).render(
        own,
        player=folder.player,
        folder=folder.path,
        resumed=sitting.resumed and folder.last_played,
        notice=sitting.notice,
        total=len(sitting.items),
        rules=sitting.match.rules,
        most_words=MAX_WORDS,
        blank=BLANK,
    )


def _item(sitting: Sitting) -> dict[str, Any]:
    """The fields of an item's page. They leave out its id and file name, which may give the answer away."""
    game, item = sitting.game, sitting.item
    return {
        "turn": sitting.turn,
        "step": game.step,
        "draft": sitting.drafts.get(game.step, ""),
        "waiting": sitting.waiting,
        "number": sitting.position + 1,
        "lang": item.lang,
        "caption": None if sitting.match.pictures else item.caption,
        "around": item.response.split(BLANK),
        "episode": game.episode,
        "solution": (item.answer, item.explanation) if game.step == "over" else None,
        "results": RESULTS,
        "hints": HINTS,
        "longest": MAX_QUESTION,
    }


def _end(sitting: Sitting) -> dict[str, Any]:
    """The fields of the last page, with separate scores for each signature."""
    groups = [list(own) for _, own in groupby(sitting.folder.transcripts(), lambda done: done.signature)]
    return {
        "creativity": creativity,
        "parts": [
            {
                "transcripts": own,
                "scores": summarise(own),
                "check": JudgeCheck.signed_in(own[0].signature),
                "caveats": caveats(own[0].signature),
                "chance": Chance.signed_in(own[0].signature),
            }
            for own in groups
        ],
    }
