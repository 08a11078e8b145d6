"""Multiple choice, by reply and by likelihood."""

from collections.abc import Mapping, Sequence
from typing import Any

from lm_eval_idiomalign.core.authors_prompt import LETTERS
from lm_eval_idiomalign.core.rows import grouped_by, subgroup
from lm_eval_idiomalign.report import answers, blind, paper, views
from lm_eval_idiomalign.report.blocks import Block
from lm_eval_idiomalign.report.tables import Columns, Number, Table, figure
from lm_eval_idiomalign.results.result import Baselines
from lm_eval_idiomalign.results.run_result import RunResult
from lm_eval_idiomalign.results.scored import Keep, everything
from lm_eval_idiomalign.tasks.task import Rows, Task

FACTS = views.IDIOM_FACTS
_CHANCE = 1 / len(LETTERS)
_SUBGROUPS = {"zh_target": "Chinese", "en_target": "English", "other_target": "others"}
_OUTCOMES = {"acc": "Right", "lt_rate": "LT", "lc_rate": "LC", "ca_rate": "CA", "invalid_rate": "Invalid"}


def baselines(task: Task, rows: Rows) -> Baselines:
    def player(scores: Mapping[str, float]) -> Any:
        return lambda items: [{"acc": scores[item.id]} for item in items]

    players = {name: player(scores) for name, scores in blind.blind_scores(rows).scores.items()}
    return {"Chance": lambda items: [{"acc": _CHANCE}] * len(items), **players}


def blocks(task: Task, outcomes: Sequence[RunResult]) -> list[Block]:
    found: list[Block] = [
        _accuracy(task, outcomes),
        *(_error_types(o) for o in outcomes if views.by_target(o)),
    ]
    found += [views.metric_table(outcomes), *views.heat_maps(outcomes, {"acc": "Accuracy by direction"})]
    if task.name == "gidiomalign_mcq" and outcomes[0].signature.get("data") == "release":
        found.append(paper.multiple_choice())
    return found + answers.wrong_choices(outcomes)


def _accuracy(task: Task, outcomes: Sequence[RunResult]) -> Table:
    """Each run, followed by the baselines on its own items. Runs on the same items share theirs."""
    present = {subgroup(target) for outcome in outcomes for _, target in outcome.directions if target}
    parts = {"All": everything} | {
        f"Into {label}": _within(name) for name, label in _SUBGROUPS.items() if name in present
    }
    rows = [
        each
        for own in grouped_by(outcomes, lambda o: o.ids).values()
        for each in views.players(own, baselines)
    ]
    columns: Columns = {
        "Run": [each.label for each in rows],
        **{name: [views.cell(each, "acc", keep) for each in rows] for name, keep in parts.items()},
        "All, by items": [views.cell(each, "acc", by_items=True) for each in rows],
    }
    muted = {place for place, each in enumerate(rows) if each not in outcomes}
    table = Table.of("Accuracy, beside the blind baselines", columns | views.beside(rows), muted=muted)
    table.terms = {
        "Accuracy": task.metrics["acc"].about,
        "All": "The mean over directions. “By items” weights each direction by its size.",
    }
    if widest := max(outcomes, key=lambda outcome: len(outcome.ids)).rows:
        rules = blind.blind_scores(widest).rules
        best = "; ".join(f"into {_SUBGROUPS[name]}, {rule}" for name, rule in rules.items())
        table.note = (
            "Baselines never see the source idiom, and are cross-validated on the items of the runs above "
            f"them. Best rules: {best}."
        )
    else:
        table.muted.add(len(table.rows))
        chance = dict.fromkeys(columns, Number(100 * _CHANCE)) | {"Run": "Chance"}
        table.rows.append([chance.get(name, "") for name in table.columns])
        table.note = "The blind baselines need --log_samples; `idiomalign audit` prints them too."
    return table


def _within(name: str) -> Keep:
    return lambda _, target: subgroup(target) == name


def _error_types(outcome: RunResult) -> Table:
    table = Table(f"Errors by target language: {outcome.label}", ["Into", *_OUTCOMES.values()], [], half=True)
    table.terms = {name: outcome.task.metrics[metric].about for metric, name in _OUTCOMES.items()}
    for language, keep in views.by_target(outcome).items():
        found = {metric: outcome.over(metric, keep) for metric in _OUTCOMES}
        cells = [figure(each, outcome.task.metrics[metric], bare=True) for metric, each in found.items()]
        table.rows.append([language, *cells])
        table.bars.append([each.mean if each else 0 for each in found.values()])
    return table
