"""`eval.yaml`, which the Hub needs before it shows a dataset's `.eval_results` as a leaderboard.

The format is that of huggingface.co/docs/hub/eval-results.
"""

import yaml

from lm_eval_idiomalign.data.repo import Manifest
from lm_eval_idiomalign.tasks.idiom_data import IdiomData
from lm_eval_idiomalign.tasks.registry import all_tasks

EVAL_FILE = "eval.yaml"
FRAMEWORK = "lm-evaluation-harness"
STILL_TO_REQUEST = (
    f"The Hub shows a leaderboard only after you ask Hugging Face for two things: that `{FRAMEWORK}` be on "
    "its list of evaluation frameworks, and that this dataset be on its allow-list of benchmarks. "
    "See https://huggingface.co/docs/hub/eval-results"
)


def render_eval_file(manifest: Manifest) -> str:
    """A task's id is its name, which `submit --dataset-id` writes as `task_id`."""
    tasks = [
        {"id": task.name, "config": task.data.config, "split": "test"}
        for task in all_tasks()
        if isinstance(task.data, IdiomData) and not task.data.pinned and task.data.config in manifest.configs
    ]
    benchmark = {
        "name": manifest.title,
        "description": "Can a model find the idiom that means the same in another language? "
        "The tasks are those of the lm-eval-idiomalign plugin.",
        "evaluation_framework": FRAMEWORK,
        "tasks": tasks,
    }
    return yaml.safe_dump(benchmark, sort_keys=False)
