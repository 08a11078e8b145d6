"""Prints the manual's list of tasks: `python -m lm_eval_idiomalign.cli.task_list > docs/tasks.md`."""

from collections.abc import Iterable, Iterator, Sequence

from lm_eval_idiomalign.core.languages import language_name
from lm_eval_idiomalign.core.rows import grouped_by
from lm_eval_idiomalign.generation.prompts import CONDITIONS
from lm_eval_idiomalign.generation.scorer import IdiomScorer
from lm_eval_idiomalign.tasks.registry import BUNDLES, all_tasks
from lm_eval_idiomalign.tasks.task import Metric, Task

_INTRO = """\
# Tasks, metrics and directions

Give any task's name to `lm_eval --tasks`. Add a direction to run only that subtask, as in
`gidiomalign_match_ja_de`. The [README](../README.md#which-task-to-run) says which suits which job.

`python -m lm_eval_idiomalign.cli.task_list` prints this page."""
_NEEDS = {
    "reply": "Replies",
    "likelihood": "Log-likelihoods",
    "game": "Replies, and a judge",
    "judging": "Replies",
}


def page() -> str:
    return "\n\n".join([_INTRO, *_tasks(), *_metrics(), *_directions()]) + "\n"


def _tasks() -> Iterator[str]:
    yield "## Tasks"
    yield _table(
        ["Task", "What it is", "Needs", "Ranked by", "Subtasks", "Scoring version"],
        (
            [
                *(f"`{task.name}`", task.about, _NEEDS[task.prompt.kind]),
                f"`{task.headline}`" if task.scorer.ranked else "A judge, if you name one",
                *(str(len(task.data.released(task.name))), str(task.scorer.version)),
            ]
            for task in all_tasks()
        ),
    )
    for name, members in BUNDLES.items():
        yield f"`{name}` runs {_listed(members)}."


def _metrics() -> Iterator[str]:
    yield "## Metrics"
    yield "Each has a standard error. A rate runs from 0 to 1 in the results, and pages show it times 100."
    for metrics, tasks in grouped_by(all_tasks(), lambda task: tuple(_own_metrics(task).items())).items():
        yield f"### {_listed(task.name for task in tasks)}"
        rows = (
            [f"`{name}`", each.about, "Higher" if each.higher_is_better else "Lower"]
            for name, each in metrics
        )
        yield _table(["Metric", "Meaning", "Better"], rows)
        if tasks[0].protocol == "generation":
            yield (
                "A task with both conditions reports each metric twice, ending in `_nogloss` and `_gloss`, "
                "and adds the gains. The metrics of the judge's verdicts need `idiomalign_judge`."
            )


def _own_metrics(task: Task) -> dict[str, Metric]:
    """For generation, those of one condition and then the gains, with the judge's."""
    if task.protocol != "generation":
        return dict(task.metrics)
    one, both = (IdiomScorer(each, judged=True).metrics for each in (CONDITIONS[:1], CONDITIONS))
    return dict(one) | {name: metric for name, metric in both.items() if metric.is_difference}


def _directions() -> Iterator[str]:
    yield "## Directions"
    yield "These are the subtasks on the authors' release. On another dataset a group has that dataset's."
    groups = (task for task in all_tasks() if task.members(task.data.released(task.name)))
    alike = grouped_by(groups, lambda t: tuple(filter(None, map(t.languages, t.data.released(t.name)))))
    for directions, tasks in alike.items():
        yield f"### {_listed(task.name for task in tasks)}"
        into = grouped_by(directions, lambda direction: language_name(direction[1]))
        rows = ([name, _listed("_".join(filter(None, each)) for each in into[name])] for name in sorted(into))
        yield _table(["Into", "Subtasks"], rows)
    parted = (task.name for task in all_tasks() if task.data.slicing.subgroups)
    yield f"These also have the subgroups `_en_target`, `_zh_target` and `_other_target`: {_listed(parted)}."


def _listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [columns, ["---"] * len(columns), *rows])


if __name__ == "__main__":
    print(page(), end="")
