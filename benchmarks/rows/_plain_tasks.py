"""The tasks that a user would write without the plugin: a JSON Lines and a YAML file for each subtask."""

import json
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from lm_eval_idiomalign.core.authors_prompt import LETTERS
from lm_eval_idiomalign.core.replies import CUT_MARK
from lm_eval_idiomalign.core.rows import Item
from lm_eval_idiomalign.data.benchmark import Benchmark, open_benchmark

# Each reply or log-likelihood, by its context and its continuation.
Answers = dict[tuple[str, str], Any]

WRITTEN = {
    "output_type": "generate_until",
    "doc_to_target": "target",
    "generation_kwargs": {"until": [], "do_sample": False},
    "metric_list": [{"metric": "exact_match", "aggregation": "mean", "higher_is_better": True}],
}
CLOZE: dict[str, Any] = {
    "output_type": "multiple_choice",
    "doc_to_choice": "options",
    "doc_to_target": "answer",
    "metric_list": [{"metric": "acc", "aggregation": "mean", "higher_is_better": True}],
}
CHOICE_TASKS: dict[str, dict[str, Any]] = {
    "gidiomalign_mcq_ll": CLOZE | {"gen_prefix": "Answer:", "doc_to_choice": list(LETTERS)},
    "gidiomalign_mcq": WRITTEN
    | {
        "filter_list": [
            {
                "name": "none",
                "filter": [
                    {"function": "regex", "regex_pattern": r"\b([A-D])\b"},
                    {"function": "take_first"},
                ],
            }
        ]
    },
}


def benchmark() -> Benchmark:
    return open_benchmark(os.environ.get("IDIOMALIGN_DATA"))


def choice_docs(items: Iterable[Item]) -> list[dict[str, Any]]:
    return [{"prompt": item.prompt, "answer": item.answer, "target": LETTERS[item.answer]} for item in items]


def write_tasks(
    folder: Path, config: Mapping[str, Any], subtasks: Mapping[str, list[dict[str, Any]]]
) -> None:
    folder.mkdir()
    for name, docs in subtasks.items():
        data = folder / f"{name}.jsonl"
        data.write_text("".join(json.dumps(doc) + "\n" for doc in docs))
        source = {"data_files": {"test": str(data)}, "cache_dir": str(folder / "cache")}
        task = {"task": f"plain_{name}", "tag": "plain", "test_split": "test", "doc_to_text": "prompt"}
        task_file = {**task, "dataset_path": "json", "dataset_kwargs": source, **config}
        (folder / f"{name}.yaml").write_text(json.dumps(task_file))


def warm_cache(folder: Path) -> None:
    """The baseline is timed as on its second run, with its files already converted to Arrow."""
    import datasets

    datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = False  # Or each subtask waits for the Hub's counter.
    for data in folder.glob("*.jsonl"):
        datasets.load_dataset("json", data_files={"test": str(data)}, cache_dir=str(folder / "cache"))


def evaluation(model: Any, folder: Path, tasks: list[str], **options: Any) -> Callable[[], Answers]:
    """The job, less what the harness does for any task: imports, its own index, listing versions."""
    from lm_eval import evaluator
    from lm_eval.tasks import TaskManager
    from lm_eval.utils import set_torch_seed

    set_torch_seed(0)  # It imports torch.
    evaluator.add_env_info = evaluator.add_tokenizer_info = lambda *_: None

    def job() -> Answers:
        manager = TaskManager(include_path=str(folder), include_defaults=False)
        return _answers(evaluator.simple_evaluate(model, tasks=tasks, task_manager=manager, **options))

    return job


def _answers(results: Mapping[str, Any]) -> Answers:
    found = {}
    for sample in (sample for samples in results["samples"].values() for sample in samples):
        for (context, second), (response,) in zip(sample["arguments"], sample["resps"], strict=True):
            if isinstance(response, str):
                found[context, ""] = response.removesuffix(CUT_MARK)
            else:
                found[context, second] = response[0]
    return found
