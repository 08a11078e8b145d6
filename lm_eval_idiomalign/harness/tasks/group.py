"""Groups that take their subtasks from the dataset and report the mean over directions."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from lm_eval.api.group import Group
from lm_eval.config.group import GroupConfig

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.harness.compat import groups
from lm_eval_idiomalign.harness.tasks.config import named_task, settings_of
from lm_eval_idiomalign.harness.tasks.subtask import Subtask


class DirectionGroup(Group):
    """The harness would take the subtasks as independent, and lose the error if one has a single item."""

    @property
    def has_aggregation(self) -> bool:
        return True

    def aggregate(self, task_metrics: dict[str, Any]) -> dict[str, Any]:
        results = [subtask.result for subtask in self.get_all_tasks()]
        whole = replace(
            results[0], scored={name: own for each in results for name, own in each.scored.items()}
        )
        return {"alias": self.alias or self.name, "name": self.name, **whole.columns(whole.scored)}


groups.install(DirectionGroup)


def build_group(name: str, config: dict[str, Any], build_subtask: Callable[[str], Any]) -> DirectionGroup:
    task, settings = named_task(config), settings_of(config)
    members = task.members(task.open(settings).rows)
    if name not in members:
        raise IdiomAlignError(
            f"{name}: the dataset has no rows for this group. It has: {', '.join(members)}."
        )

    def build(member: str) -> Any:
        if member in members:
            group = DirectionGroup.from_config(GroupConfig(group=member, metadata=settings))
            for child in members[member]:
                group.add(build(child))
            return group
        subtask = build_subtask(member)
        if not (isinstance(subtask, Subtask) and subtask.task == task):
            raise IdiomAlignError(
                f"{name} cannot hold your own {member}, which is not scored as its other subtasks are. "
                "Run that task by itself, rename it, or make its YAML `include` the subtask that it replaces."
            )
        return subtask

    return build(name)
