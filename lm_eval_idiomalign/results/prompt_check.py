"""Checks that a logged prompt is the task's own, with only a chat template and few-shot examples added."""

import json
import re
from collections.abc import Sequence
from functools import cache
from typing import Any

_SLOT = "{prompt}"
_OPENING = 24
# Some chat templates state the day, which can change during a run.
_DATE = re.compile(r"\d+|Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec")


class PromptCheck:
    def __init__(self, frame: str, own_prompts: Sequence[str], examples: int, cue: str) -> None:
        """`frame` is the chat template around `{prompt}`, and `cue` the start of the model's own turn."""
        self._before, _, self._after = frame.partition(_SLOT)
        self._examples, self._cue = examples, cue
        self._is_example = cache(lambda text: any(text.startswith(own.strip()) for own in own_prompts))

    def holds(self, logged: Any, own: str) -> bool:
        text, before, after = logged, self._before, self._after
        if not isinstance(logged, str):  # A chat API's messages, as a list or as JSON in a list.
            messages = json.loads(logged[0]) if isinstance(logged[0], str) else logged
            text, before, after = "\n".join(message["content"] for message in messages), "", ""
        # Chat templates may trim a message.
        head, found, tail = text.rpartition(own.strip())
        return bool(found) and self._starts_well(head, before, own) and self._ends_well(tail, after)

    def _starts_well(self, head: str, before: str, own: str) -> bool:
        opening = own.strip()[:_OPENING]
        start, *examples = head.split(opening)
        return (
            _DATE.sub("", start).strip() == _DATE.sub("", before).strip()
            and len(examples) == self._examples
            and all(self._is_example(opening + example) for example in examples)
        )

    def _ends_well(self, tail: str, after: str) -> bool:
        if not self._cue:
            return tail.strip() == after.strip()
        between = tail.strip().removesuffix(self._cue)
        # A template may open a turn that has text otherwise than an empty one, but only with its own markup.
        words = set(re.findall(r"\w+", re.sub(r"<[^<>\s]{1,40}>", " ", between)))
        return tail.strip().endswith(self._cue) and words <= {*re.findall(r"\w+", after), "final"}
