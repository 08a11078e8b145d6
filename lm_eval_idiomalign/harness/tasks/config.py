"""A subtask's config: its YAML, completed from its task and the run's settings."""

from collections.abc import Mapping
from itertools import takewhile
from typing import Any

import msgspec
from datasets.fingerprint import Hasher

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.settings import KEYS, check_metadata, json_form
from lm_eval_idiomalign.core.text import within
from lm_eval_idiomalign.harness.compat.evaluation import join
from lm_eval_idiomalign.harness.compat.groups import BUILDER_KEY
from lm_eval_idiomalign.tasks.registry import task_named
from lm_eval_idiomalign.tasks.task import Dialogue, Task

WORDING = frozenset(
    {"doc_to_text", "doc_to_target", "doc_to_choice", "description", "gen_prefix", "fewshot_config"}
)
"""A user's YAML may set these. Its scores are then signed `prompt: custom`."""
_FIXED = ("dataset_kwargs", "custom_dataset", "process_docs", "filter_list", "process_results")


def named_task(config: Mapping[str, Any]) -> Task:
    settings = settings_of(config)
    with within("dataset_path in a task's YAML"):
        task = task_named(str(config.get("dataset_path")))
    return task.configured(settings)


def wording_label(config: Any) -> str:
    """Tells one user's wording from another's. A function is hashed with all that it refers to."""
    values = [getattr(config, key) for key in sorted(WORDING)]
    return f"yaml-{Hasher.hash(values)[:8]}"


def settings_of(config: Mapping[str, Any]) -> dict[str, Any]:
    evaluation = join()
    settings = {**(config.get("metadata") or {}), **evaluation.metadata}
    check_metadata(settings)
    _check_not_split(getattr(evaluation.command, "metadata", None) or {})
    return settings


def _check_not_split(given: Mapping[str, Any]) -> None:
    """Refuse a judge's arguments that `--metadata` has cut at their commas. The pieces follow the first."""
    keys = list(given)
    for at, key in enumerate(keys):
        stray = list(takewhile(lambda name: name not in KEYS, keys[at + 1 :]))
        if key.endswith("_judge_args") and isinstance(given[key], str) and "," not in given[key] and stray:
            raise IdiomAlignError(
                f"--metadata splits {key} at its commas, so {', '.join(stray)} would not reach the judge. "
                f"Set {key.upper()}, or use the JSON form with {key} last:\n  {json_form(key[:-5])}"
            )


def check_loaded_with_call_settings(subtask: str, settings: Mapping[str, Any]) -> None:
    """A subtask that was loaded before `simple_evaluate` was called has already read its settings."""
    given = join().metadata
    if late := [key for key in KEYS if key in given and given[key] != settings.get(key)]:
        raise IdiomAlignError(
            f"{subtask} is already loaded, so metadata= cannot change its {', '.join(late)}. "
            "Pass the task by name, or give the metadata to the TaskManager that loads it."
        )


def completed(config: Mapping[str, Any], task: Task) -> dict[str, Any]:
    if BUILDER_KEY in config:
        raise IdiomAlignError(
            f"The harness built the group of {config['task']} without our aggregation, so it would have no "
            "score. Ask for the group by its name."
        )
    # A game or a judge writes its own prompts as it goes.
    locked = (*_FIXED, *sorted(WORDING)) if isinstance(task.prompt, Dialogue) else _FIXED
    if fixed := [key for key in locked if key in config]:
        raise IdiomAlignError(
            f"{config['task']} sets {', '.join(fixed)}, which {task.name} does not allow. "
            "Choose the data in metadata, or write a plain task."
        )
    if config.get("repeats", 1) != 1:
        raise IdiomAlignError(
            f"{config['task']} sets repeats, but our tasks ask each prompt once. For more samples, run again "
            "with another --seed. For more episodes of LoTbench's game, set lotbench_repeats."
        )
    defaults: dict[str, Any] = {
        "gen_prefix": task.prompt.cue or None,
        "metric_list": [
            {"metric": name, "aggregation": "mean", "higher_is_better": metric.higher_is_better}
            for name, metric in task.metrics.items()
        ],
    }
    if config.get("output_type") == "multiple_choice":
        defaults["doc_to_choice"] = lambda doc: list(
            task.prompt.continuations(msgspec.convert(doc, task.data.row_type))
        )
    forced: dict[str, Any] = {
        "metadata": settings_of(config),
        "test_split": "test",
        "fewshot_split": "test",
        # Any value stops the harness from looking the metrics up among its own.
        "process_results": "catalogue",
    }
    if not task.prompt.takes_examples:
        forced["num_fewshot"] = 0  # The harness never overrides 0.
    return defaults | {key: value for key, value in config.items() if key != "class"} | forced
