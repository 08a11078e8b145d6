"""How a task's rows are divided into subtasks, and its subtasks into groups."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from lm_eval_idiomalign.core.rows import subgroup

_SLICES = {"nothing": "()()", "direction": "_([a-z]{2,3})_([a-z]{2,3})", "target": "()_([a-z]{2,3})"}


@dataclass(frozen=True)
class Slicing:
    by: Literal["nothing", "direction", "target"]
    subgroups: bool = False
    """Whether the subtasks stand in the paper's three groups of target languages."""

    @property
    def by_items(self) -> bool:
        """Whether a group's figure is the mean over items. Otherwise it is the mean over subtasks."""
        return self.by == "target"

    def subtask(self, task: str, direction: str) -> str:
        """The subtask that holds a direction such as `de_en`."""
        if self.by == "nothing":
            return task
        return f"{task}_{direction if self.by == 'direction' else direction.split('_')[1]}"

    def languages(self, task: str, subtask: str) -> tuple[str, str] | None:
        """A subtask's source and target language, each empty if it has several. None for another task's."""
        found = re.fullmatch(task + _SLICES[self.by], subtask)
        return (found[1], found[2]) if found else None

    def members(self, task: str, subtasks: Iterable[str]) -> dict[str, list[str]]:
        """Each group's direct members, from the top group down. A task of one subtask has no group."""
        if self.by == "nothing":
            return {}
        if not self.subgroups:
            return {task: sorted(subtasks)}
        subgroups: dict[str, list[str]] = {}
        for subtask in sorted(subtasks):
            subgroups.setdefault(f"{task}_{subgroup(subtask.rpartition('_')[2])}", []).append(subtask)
        return {task: sorted(subgroups), **subgroups}


def subtasks_under(name: str, members: Mapping[str, list[str]]) -> list[str]:
    """A group's subtasks at any depth. A subtask gives itself."""
    if not members.get(name):
        return [name]
    return [subtask for member in members[name] for subtask in subtasks_under(member, members)]


WHOLE = Slicing("nothing")
BY_DIRECTION = Slicing("direction")
BY_SUBGROUP = Slicing("direction", subgroups=True)
BY_TARGET = Slicing("target")
