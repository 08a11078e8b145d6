"""Generation, in one condition or both."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from lm_eval_idiomalign.core.rows import Pair
from lm_eval_idiomalign.core.text import original_wording
from lm_eval_idiomalign.embedding.loading import PAPER_MODEL
from lm_eval_idiomalign.generation.metrics import PAPER_METRICS
from lm_eval_idiomalign.generation.scorer import GenerationEvidence, IdiomScorer
from lm_eval_idiomalign.report import paper, views
from lm_eval_idiomalign.report.blocks import Block
from lm_eval_idiomalign.report.tables import Cell, Columns, Table, figure, p_value
from lm_eval_idiomalign.results.result import Baselines
from lm_eval_idiomalign.results.run_result import RunResult
from lm_eval_idiomalign.results.scored import everything
from lm_eval_idiomalign.tasks.task import Metrics, Rows

FACTS = views.IDIOM_FACTS
_CONDITIONS = {"nogloss": "No gloss", "gloss": "Gloss"}
_PAPER_NAMES = ("MeanSim", "Acc@.70", "Acc@.80")
_FAULTS = {
    "empty": "no answer",
    "copy": "copies the source",
    "gloss_copy": "copies the gloss",
    "off_target": "another language",
}


def baselines(task: Any, rows: Rows) -> Baselines:
    scorer = replace(task.scorer, named={}, embedder=None, key=task.scorer.known_key)
    if task.scorer.judged or not (task.scorer.by_key and scorer.key):
        return {}
    idioms: dict[str, list[str]] = {}
    for pair in (pair for pairs in rows.values() for pair in pairs):
        idioms.setdefault(pair.target_lang, []).append(original_wording(pair.target_idiom))
    draw = random.Random(0).choice

    def guessing(pairs: Sequence[Pair]) -> Any:
        guesses = [
            GenerationEvidence.of(p, [draw(idioms[p.target_lang])] * len(scorer.conditions)) for p in pairs
        ]
        return scorer.score(pairs, scorer.measure(pairs, guesses), {})

    return {"Chance: a random idiom of the language": guessing}


def blocks(task: Any, outcomes: Sequence[RunResult]) -> list[Block]:
    scorer = replace(task.scorer, key=task.scorer.known_key)
    found: list[Block] = [views.score_table(outcomes, baselines)]
    titles = {metric: f"{metric} by direction" for metric in scorer.compared[: len(scorer.conditions)]}
    found += [*map(_gain, outcomes if scorer.compared[2:] else ()), *views.heat_maps(outcomes, titles)]
    # Runs with different embedders share a section, so the paper's metrics stand only beside the embedder.
    papers = {name for name in task.metrics if name.startswith(tuple(PAPER_METRICS))}
    found += [*_paper_layout(outcomes), views.metric_table(outcomes, without=papers)]
    signed = {(each.signature.get("data"), each.signature.get("embedder")) for each in outcomes}
    if task.data.config == "pairs" and ("release", PAPER_MODEL) in signed:
        found.append(paper.generation())
    columns = ["Condition", "Source idiom", "Gloss", "Answer", "Reason", "Key", "Reference", "Reply"]
    listed, filters = partial(_not_accepted, scorer), ["Condition", "Reason"]
    return found + views.listing(
        outcomes, listed, "Answers that were not accepted", columns, filters, folded=["Reply"]
    )


def _not_accepted(scorer: IdiomScorer, row: Pair, evidence: Any, scores: Metrics) -> Iterator[views.Listed]:
    idiom, gloss, reference = map(original_wording, (row.source_idiom, row.source_gloss, row.target_idiom))
    for attempt, given in scorer.attempts(row, evidence):
        if attempt.verdict(given) != "equivalent":
            unlisted = "the item has no key" if given.in_key is None else "not in the key"
            why = _FAULTS.get(attempt.fault(given) or "") or (
                f"judged {given.verdict}" if given.verdict else unlisted
            )
            key = "; ".join(scorer.accepted(row))
            yield [attempt.condition, idiom, gloss, attempt.idiom, why, key, reference, given.reply], []


def _paper_layout(outcomes: Sequence[RunResult]) -> list[Table]:
    scorer: Any = outcomes[0].task.scorer
    runs = [each for each in outcomes if "embedder" in each.signature]
    columns: Columns = {"Run": [each.label for each in runs]}
    terms = {}
    for place, condition in enumerate(scorer.conditions):
        for (name, metric), title in zip(PAPER_METRICS.items(), _PAPER_NAMES, strict=True):
            heading, own = f"{_CONDITIONS[condition]}: {title}", scorer.in_conditions(name)[place]
            columns[heading], terms[heading] = [figure(each.over(own), metric) for each in runs], metric.about
    columns["Embedder"] = [each.signature["embedder"] for each in runs]
    note = (
        "They compare an answer with the reference alone. Only the paper's embedder gives the paper's scale."
    )
    return [Table.of("The paper's metrics", columns, note=note, terms=terms)] if runs else []


def _gain(outcome: RunResult) -> Table:
    parts = {"All": everything} | views.by_target(outcome)
    *_, gain = names = outcome.task.scorer.compared
    rows: list[list[Cell]] = []
    for language, keep in parts.items():
        found = {name: outcome.over(name, keep) for name in names}
        figures = (figure(each, outcome.task.metrics[name]) for name, each in found.items())
        rows.append([language, *figures, p_value(each.p if (each := found[gain]) else None)])
    headline = gain.removesuffix("_gain")
    columns = ["Into", f"{headline} without", f"{headline} with", "Gain", "p"]
    return Table(f"What the gloss adds: {outcome.label}", columns, rows, outcome.task.metrics[gain].about)
