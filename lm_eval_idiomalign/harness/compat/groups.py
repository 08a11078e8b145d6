"""Lets a group's YAML name the function that builds it. Nothing is patched until one of ours is loaded."""

from dataclasses import fields
from functools import cache, partial, wraps
from typing import Any

from lm_eval.api.group import ConfigurableGroup, Group
from lm_eval.config.group import GroupConfig
from lm_eval.tasks._factory import TaskFactory

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.harness.compat.index import subtask_entry

BUILDER_KEY = "idiomalign_group"
"""Its value is called with the group's name, its config and a function that builds a subtask by name."""

_GROUP_KEYS = {BUILDER_KEY, *(field.name for field in fields(GroupConfig))} - {"metadata"}


@cache
def install(ours: type[Group]) -> None:
    stock_build, stock_convert = TaskFactory._build_group, ConfigurableGroup.from_group

    @wraps(stock_build)
    def build(self: Any, name: str, config: dict[str, Any], overrides: Any, registry: Any) -> Any:
        if BUILDER_KEY not in config:
            return stock_build(self, name, config, overrides, registry)
        overrides = {key: value for key, value in (overrides or {}).items() if key not in _GROUP_KEYS}
        metadata = overrides.get("metadata", {}) | config["metadata"]
        build_subtask = partial(_build_subtask, self, overrides, registry)
        return config[BUILDER_KEY](name, config | {"metadata": metadata}, build_subtask)

    def convert(group: Group) -> Any:
        if isinstance(group, ours):
            raise IdiomAlignError(
                f"{group.name} would have no score, because get_task_dict and load_task_or_group drop a "
                "group's aggregation. Use TaskManager.load."
            )
        return stock_convert(group)

    TaskFactory._build_group, ConfigurableGroup.from_group = build, staticmethod(convert)


def _build_subtask(factory: Any, overrides: dict[str, Any], registry: Any, name: str) -> Any:
    return factory.build(registry.get(name) or subtask_entry(name), overrides=overrides, registry=registry)
