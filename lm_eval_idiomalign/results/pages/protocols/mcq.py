"""Multiple choice, by reply and by likelihood."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from lm_eval_idiomalign.catalogue.evidence import LikelihoodEvidence
from lm_eval_idiomalign.catalogue.mcq import ChoiceByReply
from lm_eval_idiomalign.catalogue.task import Metrics, Rows, Scorer
from lm_eval_idiomalign.core.languages import language_name
from lm_eval_idiomalign.core.stats import Interval
from lm_eval_idiomalign.data.rows import LETTERS, Item, subgroup
from lm_eval_idiomalign.results.pages import blind, paper, views
from lm_eval_idiomalign.results.pages.blocks import Block
from lm_eval_idiomalign.results.pages.tables import Table, figure
from lm_eval_idiomalign.results.read.outcomes import Outcome
from lm_eval_idiomalign.results.read.scored import Keep, Leaves, everything, interval, only, scored_by

_CHANCE = 1 / len(LETTERS)
_SUBGROUPS = {"zh_target": "Chinese", "en_target": "English", "other_target": "others"}
_OUTCOMES = {"acc": "Right", "lt_rate": "LT", "lc_rate": "LC", "ca_rate": "CA", "invalid_rate": "Invalid"}
_ERRORS = {"lt": "literal", "lc": "lexical cue", "ca": "contextual", "invalid": "invalid"}


def baselines(task: ChoiceByReply, rows: Rows, scorer: Scorer | None) -> dict[str, Leaves]:
    def leaves(by_item: Any) -> Leaves:
        return scored_by(task, rows, lambda item: {"acc": by_item[item.id]})

    scores = blind.blind_scores([item for leaf in rows.values() for item in leaf]).scores
    chance = scored_by(task, rows, lambda _: {"acc": _CHANCE})
    return {"Chance": chance} | {name: leaves(by_item) for name, by_item in scores.items()}


def blocks(task: ChoiceByReply, outcomes: Sequence[Outcome]) -> list[Block]:
    found: list[Block] = [_accuracy(task, outcomes)]
    for outcome, maps in views.heat_maps(outcomes, {"acc": "Accuracy by direction"}).items():
        found += [*maps, *_error_types(outcome)]
    found.append(views.metric_table(outcomes))
    if task.in_paper and outcomes[0].signature.get("data") == "release":
        found.append(paper.multiple_choice())
    said = "Log-likelihoods of A to D" if task.evidence is LikelihoodEvidence else "Reply"
    columns = ["Source idiom", "Reference", "Chosen", "Error", said]
    wrong = views.listing(outcomes, partial(_wrong, task), "Wrong answers", columns, ["Error"])
    return found + wrong


def _wrong(task: ChoiceByReply, row: Item, given: Any, scores: Metrics) -> Iterator[views.Listed]:
    if scores["acc"]:
        return
    if isinstance(given, LikelihoodEvidence):
        said = ", ".join("-inf" if value is None else f"{value:.2f}" for value in given.loglikelihoods)
    else:
        said = given.reply
    choice = task.choice(row, given)
    kind = next(name for kind, name in _ERRORS.items() if scores[f"{kind}_rate"])
    chosen = "" if choice is None else f"{LETTERS[choice]}. {row.options[choice]}"
    yield [row.source_idiom, f"{LETTERS[row.answer]}. {row.reference}", chosen, kind, said], []


def _accuracy(task: ChoiceByReply, outcomes: Sequence[Outcome]) -> Table:
    """Each run, followed by the baselines on its own items. Runs on the same items share theirs."""
    present = {subgroup(target) for outcome in outcomes for _, target in outcome.directions if target}
    parts = {"All": everything} | {
        f"Into {label}": _within(name) for name, label in _SUBGROUPS.items() if name in present
    }
    by_items: dict[frozenset[str], list[Outcome]] = {}
    for outcome in outcomes:
        by_items.setdefault(outcome.ids, []).append(outcome)
    table = Table("Accuracy, beside the blind baselines", ["Run", *parts, "All, by items"], [])
    table.terms = {
        "Accuracy": task.metrics["acc"].about,
        "All": "The mean over directions. “By items” weights each direction by its size.",
    }
    kinds = [*((keep, False) for keep in parts.values()), (everything, True)]

    def add(name: str, found: Sequence[Interval | None], *, muted: bool) -> None:
        if muted:
            table.muted.add(len(table.rows))
        table.rows.append([name, *(figure(each, task.metrics["acc"]) for each in found)])

    for alike in by_items.values():
        named = [(run.label, run) for run in alike]
        named += [(views.control_name(run), run.control) for run in alike if run.control]
        for name, run in named:
            add(name, [run.over("acc", keep, by_items=by) for keep, by in kinds], muted=run not in alike)
        for name, leaves in alike[0].baselines(baselines).items():
            add(name, [interval(only(leaves, keep), "acc", by_items=by) for keep, by in kinds], muted=True)
    if widest := max(outcomes, key=lambda outcome: len(outcome.ids)).rows:
        rules = blind.blind_scores([item for leaf in widest.values() for item in leaf]).rules
        best = "; ".join(f"into {_SUBGROUPS[name]}, {rule}" for name, rule in rules.items())
        table.note = (
            "Baselines never see the source idiom, and are cross-validated on the items of the runs above "
            f"them. Best rules: {best}."
        )
    else:
        add("Chance", [Interval(_CHANCE)] * len(kinds), muted=True)
        table.note = "The blind baselines need --log_samples; `idiomalign audit` prints them too."
    return table


def _within(name: str) -> Keep:
    return lambda _, target: subgroup(target) == name


def _error_types(outcome: Outcome) -> list[Block]:
    table = Table(f"Errors by target language: {outcome.label}", ["Into", *_OUTCOMES.values()], [], half=True)
    table.terms = {name: outcome.task.metrics[metric].about for metric, name in _OUTCOMES.items()}
    for target in views.targets(outcome):
        found = {metric: outcome.over(metric, views.into(target)) for metric in _OUTCOMES}
        cells = [figure(each, outcome.task.metrics[metric], bare=True) for metric, each in found.items()]
        table.rows.append([language_name(target), *cells])
        table.bars.append([each.mean if each else 0 for each in found.values()])
    return [table] if table.rows else []
