"""A small item set, and a player and a judge whose every reply is known."""

import json
import re
import threading
from contextlib import contextmanager
from functools import cache

from PIL import Image

from lm_eval_idiomalign.judge.decider import Decider
from lm_eval_idiomalign.lotbench.game import Match
from lm_eval_idiomalign.lotbench.items import About, LotItem, WrittenBy, write_items
from lm_eval_idiomalign.lotbench.judge import check_triples, condition_prompts
from lm_eval_idiomalign.lotbench.play.page import Page
from lm_eval_idiomalign.lotbench.play.progress import PlayFolder
from lm_eval_idiomalign.lotbench.play.sitting import Sitting
from lm_eval_idiomalign.lotbench.transcripts import Rules

FIELDS = ("picture", "caption", "response", "answer", "explanation", "clues", "chain")
KINDS = ("first", "third", "clue", "never")
CREATIVITY = {"first": 1 / 2, "third": 1 / 4, "clue": 1 / 7, "never": 0}


def item(name="first", **changes):
    fields = {
        "id": f"item-{name}",
        "picture": f"{name}.png",
        "caption": f"A frog hops on a sleeping man ({name}).",
        "response": "What a lively ____ this morning!",
        "answer": "alarm clock",
        "explanation": "EXPLAINED: it jumps about and wakes him.",
        "chain": "CHAINED: it croaks -> he wakes",
        "clues": ("It makes a noise.", "It stands by the bed."),
        "written_by": WrittenBy(**dict.fromkeys(FIELDS, "model")),
    }
    return LotItem(**fields | changes)


def item_set(folder, items=None):
    folder.mkdir(parents=True, exist_ok=True)
    items = items or [item(name, response=f"What a lively ____ this morning! ({name})") for name in KINDS]
    for shade, each in enumerate(items):
        Image.new("RGB", (64, 48), (shade * 50 % 256, 160, 90)).save(folder / each.picture)
    return write_items(folder, About(name="test", credit="tests", licence="MIT"), items)


def player(prompt):
    """Solves each item when its name says."""
    number = len(re.findall(r"^Round \d+", prompt, re.M))
    if prompt.endswith("Question:"):
        return "Does it ring?" if number == 1 else f"Is it older than {number} years?"
    kind = re.search(r"\((\w+)\)", prompt)[1]
    solved = {"first": True, "third": number == 3, "clue": "It makes a noise." in prompt, "never": False}
    return "mobile phone" if solved[kind] else ["flea", "drum", f"turnip {number}"][min(number - 1, 2)]


@cache
def check_labels():
    return {p: t.daeso for t in check_triples() for p in condition_prompts(t.item, t.candidate)}


def judge(prompt):
    """The paper's example: a flea has the idea, a drum the function, and a mobile phone both.

    It also knows the labels of the check.
    """
    if (good := check_labels().get(prompt.removesuffix("\nReply:"))) is not None:
        return "Yes." if good else "No."
    text = json.loads(re.search(r"^The player's (?:words|question): (.*)", prompt, re.M)[1])
    if "Test the idea" in prompt:
        return "Yes." if text in ("mobile phone", "flea") else "No."
    if "Test the function" in prompt:
        return "Yes." if text in ("mobile phone", "drum") else "No."
    return "Yes, an alarm clock does." if "ring" in text else "No, not an alarm clock."


class Recorded:
    """An `Ask` that keeps its batches."""

    def __init__(self, reply):
        self.reply, self.batches = reply, []

    def __call__(self, questions):
        if questions:
            self.batches.append(list(questions))
        return [self.reply(question.text) for question in questions]

    @property
    def texts(self):
        return [question.text for batch in self.batches for question in batch]


def match(items, ask=None, pictures=False, **rules):
    return Match(
        items, Rules(**rules), Decider("scripted", ask or Recorded(judge)), pictures, {"judge": "scripted"}
    )


def sit(items, folder, ask=None, player="human", **rules):
    folder.mkdir(exist_ok=True)
    return Sitting(PlayFolder(folder, match(items, ask, True, repeats=1, **rules), player), items.items)


def move(sitting, text="", action="play"):
    sitting.act(sitting.turn, action, text)
    sitting.wait(60)


@contextmanager
def served(sitting):
    with Page(sitting) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
