"""Lets the harness find a subtask that has no YAML, such as a direction that only a built dataset has."""

from functools import wraps
from typing import Any

from lm_eval.tasks import TaskManager
from lm_eval.tasks._index import Entry, Kind
from lm_eval.tasks._yaml_loader import load_yaml


def subtask_entry(name: str) -> Entry | None:
    # The prefix spares other people's names any import.
    if not name.startswith("gidiomalign_"):
        return None
    from idiomalign_tasks.generate import subtask_config, template
    from lm_eval_idiomalign.tasks.registry import task_of

    task = task_of(name)
    return task and Entry(name, Kind.PY_TASK, None, load_yaml(template(task)) | subtask_config(task, name))


class _Index(dict[str, Entry]):
    def get(self, name: str, default: Any = None) -> Any:
        return super().get(name) or subtask_entry(name) or default

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and self.get(name) is not None

    def __missing__(self, name: str) -> Entry:
        if entry := subtask_entry(name):
            return entry
        raise KeyError(name)


def install() -> None:
    stock_init, stock_match = TaskManager.__init__, TaskManager.match_tasks

    @wraps(stock_init)
    def init(self: Any, *args: Any, **kwargs: Any) -> None:
        stock_init(self, *args, **kwargs)
        self._index = _Index(self._index)

    @wraps(stock_match)
    def match_tasks(self: Any, task_list: list[str]) -> list[str]:
        unlisted = [name for name in task_list if isinstance(name, str) and subtask_entry(name)]
        return sorted({*stock_match(self, task_list), *unlisted})

    TaskManager.__init__, TaskManager.match_tasks = init, match_tasks
