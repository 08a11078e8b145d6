"""A prompt as a back end is asked it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from lm_eval.api.instance import Instance

from lm_eval_idiomalign.core.replies import Reply
from lm_eval_idiomalign.harness.models.backends import Context
from lm_eval_idiomalign.harness.models.decoding import DEFAULT_CAP


@dataclass
class Prompt:
    context: Context
    settings: Mapping[str, Any]
    picture: bytes | None = None
    repeat: int = 0
    tag: str = ""
    origin: Instance | None = field(default=None, repr=False)

    @property
    def cap(self) -> int:
        """The token cap that was asked for."""
        return int(self.settings.get("max_gen_toks", DEFAULT_CAP))

    @property
    def name(self) -> str:
        """What an error calls this prompt; empty if it has no name."""
        return f"{self.origin.task_name} item {self.origin.doc_id}" if self.origin else ""

    def settings_with(self, cap: int) -> dict[str, Any]:
        until = self.settings.get("until") or []
        # A list of its own, because back ends append to it.
        stops = [until] if isinstance(until, str) else list(until)
        return {**self.settings, "until": stops, "max_gen_toks": cap}


OnReply = Callable[[int, Reply], None]
"""Takes a prompt's index and its reply, as soon as that arrives."""
SeedOf = Callable[[Prompt], int]
