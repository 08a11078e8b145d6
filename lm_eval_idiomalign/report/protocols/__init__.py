"""What the pages show of each protocol, in a module of the protocol's name.

`baselines(task, rows)` gives players that do not understand the question, and `blocks(task, outcomes)` the
report on runs with one measure. `FACTS` are the fields of that measure that a reader must see.
"""

from importlib import import_module
from typing import Any

from lm_eval_idiomalign.core.signature import Signature
from lm_eval_idiomalign.tasks.task import Task


def presentation(task: Task) -> Any:
    return import_module(f"{__name__}.{task.protocol}")


def facts(task: Task, signature: Signature) -> list[tuple[str, str]]:
    keys = (*presentation(task).FACTS, "wording")
    return [(key, signature[key]) for key in keys if key in signature and key not in task.scorer.incidental]
