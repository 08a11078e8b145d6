"""Finds a task by its name. Only the module that defines it is imported."""

from collections.abc import Iterator
from importlib import import_module

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.tasks.task import Task

_MODULES = {
    ("gidiomalign_match", "gidiomalign_demo_match"): "match.task",
    ("gidiomalign_mcq", "gidiomalign_demo_mcq"): "mcq.task",
    ("gidiomalign_gen", "gidiomalign_demo_gen"): "generation.task",
    ("lotbench",): "lotbench.task",
}
"""By how the names of their `TASKS` start, in the order in which pages list them."""

BUNDLES = {"gidiomalign_demo": ("gidiomalign_demo_mcq", "gidiomalign_demo_gen")}
"""Groups that run several tasks and have no figure of their own."""


def _candidates(name: str | None = None) -> Iterator[Task]:
    for starts, module in _MODULES.items():
        if name is None or name.startswith(starts):
            yield from import_module(f"lm_eval_idiomalign.{module}").TASKS


def all_tasks() -> list[Task]:
    return list(_candidates())


def task_named(name: str) -> Task:
    if found := next((task for task in _candidates(name) if task.name == name), None):
        return found
    raise IdiomAlignError(f"There is no task {name!r}. They are: {', '.join(t.name for t in all_tasks())}.")


def task_of(subtask: str) -> Task | None:
    """The task that a subtask of this name belongs to, on any dataset."""
    return next((task for task in _candidates(subtask) if task.languages(subtask)), None)


def owner(name: str) -> Task:
    """The task that a group or a subtask would belong to by its name."""
    owners = [task for task in _candidates(name) if f"{name}_".startswith(f"{task.name}_")]
    return max(owners, key=lambda task: len(task.name)) if owners else task_named(name)


def page_order(task: Task) -> tuple[int, int]:
    module = next(n for n, starts in enumerate(_MODULES) if task.name.startswith(starts))
    return module, [each.name for each in _candidates(task.name)].index(task.name)
