"""Made-up items, pictures and a scripted writer."""

import io
import json
import re
from contextlib import nullcontext

import msgspec
from PIL import Image

from idiomalign_builder.writer import Writer
from lm_eval_idiomalign.lotbench.items import About, LotItem, WrittenBy, write_items

ABOUT = About(name="made-up", credit="nobody", licence="MIT")
BY_PEOPLE = WrittenBy(**dict.fromkeys(WrittenBy.__struct_fields__, "person"))
ITEM = LotItem(
    id="clock",
    picture="a.png",
    caption="A fish flaps about on a bedside table.",
    response="What a lively ____!",
    answer="alarm clock",
    explanation="It jumps about and makes a noise.",
    chain="fish flaps -> noise beside a bed -> it wakes you",
    clues=("It is loud.", "It wakes you."),
    weaker=("drum", "fish", "comma"),
    written_by=BY_PEOPLE,
)


def picture(colour="red", kind="PNG", size=(8, 6), **options):
    data = io.BytesIO()
    Image.new("RGB", size, colour).save(data, kind, **options)
    return data.getvalue()


def changed(**fields):
    return msgspec.structs.replace(ITEM, **fields)


def save_set(folder, *items):
    folder.mkdir(exist_ok=True)
    (folder / "a.png").write_bytes(picture())
    return write_items(folder, ABOUT, items or [ITEM])


def read_lines(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def step_of(prompt):
    """Which field a prompt of the builder asks for."""
    cues = {
        "caption": "Describe this picture",
        "answer": "carry its surprise",
        "explanation": "Explain in one",
        "clues": "three clues",
        "chain": "causal chain",
        "weaker": "poorer answers",
    }
    return next(field for field, cue in cues.items() if cue in prompt)


def good_reply(prompt):
    if step_of(prompt) == "answer":
        response = re.search("Witty response: (.*)", prompt)[1].strip(".!?")
        return response.split()[-1] if " " in response else response[-2:]
    return {
        "caption": "Something odd is going on.",
        "explanation": "The words clash with the scene.",
        "clues": "1. Faintly so.\n2. More clearly so.\n3. Strongly so.",
        "chain": "the scene -> a leap -> the words",
        "weaker": "1. nearly\n2. literally\n3. unrelatedly",
    }[step_of(prompt)]


class Scripted:
    """Stands in for `open_writer`. A keyword gives one field's replies, in turn; the last one repeats."""

    def __init__(self, **replies):
        self.replies, self.questions, self.hints = replies, [], []

    def __call__(self, hint):
        self.hints.append(hint)
        return nullcontext(Writer("scripted", lambda questions: list(map(self._reply, questions))))

    def _reply(self, question):
        self.questions.append(question)
        queue = self.replies.get(step_of(question.text)) or [good_reply(question.text)]
        return queue.pop(0) if len(queue) > 1 else queue[0]

    @property
    def steps(self):
        return [step_of(question.text) for question in self.questions]
