"""Generation, in one condition or both."""

import random
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from lm_eval_idiomalign.core.languages import language_name
from lm_eval_idiomalign.core.rows import Pair, with_original_wording
from lm_eval_idiomalign.core.text import original_wording
from lm_eval_idiomalign.embedding import PAPER_MODEL
from lm_eval_idiomalign.generation.metrics import PAPER_METRICS, reason
from lm_eval_idiomalign.generation.prompts import Condition
from lm_eval_idiomalign.generation.task import GenerationEvidence
from lm_eval_idiomalign.readers.idiom.guards import is_reference
from lm_eval_idiomalign.report import paper, views
from lm_eval_idiomalign.report.blocks import Block
from lm_eval_idiomalign.report.tables import Cell, Table, figure, p_value
from lm_eval_idiomalign.results.run_result import RunResult
from lm_eval_idiomalign.results.scored import Scored, Subtasks, everything
from lm_eval_idiomalign.tasks.task import Metrics, Rows

_CONDITIONS = {"nogloss": "No gloss", "gloss": "Gloss"}
_PAPER_NAMES = ("MeanSim", "Acc@.70", "Acc@.80")


def baselines(task: Any, rows: Rows) -> dict[str, Subtasks]:
    if task.scorer.judged or not (task.scorer.tools and task.scorer.tools.is_whole):
        return {}
    idioms: dict[str, list[str]] = {}
    for pair in (pair for pairs in rows.values() for pair in pairs):
        idioms.setdefault(pair.target_lang, []).append(original_wording(pair.target_idiom))
    draw = random.Random(0).choice
    drawn = {}
    for subtask, pairs in rows.items():
        replies = [[draw(idioms[pair.target_lang])] * len(task.prompt.conditions) for pair in pairs]
        evidence = task.scorer.measure(pairs, list(map(GenerationEvidence.of, pairs, replies)))
        drawn[subtask] = Scored.of(task, pairs, task.scorer.score(pairs, evidence, {}))
    return {"Chance: a random idiom of the language": drawn}


def blocks(task: Any, outcomes: Sequence[RunResult]) -> list[Block]:
    found: list[Block] = [views.score_table(outcomes, baselines)]
    titles = {metric: f"{metric} by direction" for metric in task.scorer.shown[: len(task.prompt.conditions)]}
    for outcome, maps in views.heat_maps(outcomes, titles).items():
        found += [_gain(outcome), *maps] if task.scorer.paired else maps
    found += [_paper_layout(task, outcomes), views.metric_table(outcomes)]
    signature = outcomes[0].signature
    if (task.data.config, signature.get("data"), signature.get("embedder")) == (
        "pairs",
        "release",
        PAPER_MODEL,
    ):
        found.append(paper.generation())
    verdict = ["Verdict"] if task.scorer.judged else []
    columns = [
        "Condition",
        "Source idiom",
        "Gloss",
        "Reference",
        "Answer",
        *verdict,
        "Reason",
        "sim",
        "Reply",
    ]
    note = (
        "Every answer but the reference itself. A low sim does not make an answer wrong: without a judge, a "
        "right idiom that the lexicon lacks often scores low."
    )
    filters = ["Condition", *verdict, "Reason"]
    listed = partial(_listed, task)
    return found + views.listing(outcomes, listed, "Answers", columns, filters, note, folded=["Reply"])


def _listed(task: Any, row: Pair, given: GenerationEvidence, scores: Metrics) -> Iterator[views.Listed]:
    texts = [*map(original_wording, (row.source_idiom, row.source_gloss, row.target_idiom))]
    for attempt, answer in zip(task.scorer.attempts(row, given.replies), given.answers, strict=True):
        if is_reference(attempt.idiom, with_original_wording(row)):
            continue
        why = [reason(attempt, answer.meaning) if answer.meaning else "older scoring"]
        if task.scorer.judged and answer.meaning:
            why.insert(0, str(attempt.settled(answer.meaning) or answer.verdict))
        sim = scores[_named(task, "sim", attempt.condition)] or 0
        yield [attempt.condition, *texts, attempt.idiom, *why, f"{sim * 100:.0f}", answer.reply], []


def _named(task: Any, metric: str, condition: Condition) -> str:
    return f"{metric}_{condition}" if task.scorer.paired else metric


def _paper_layout(task: Any, outcomes: Sequence[RunResult]) -> Table:
    columns = {
        f"{_CONDITIONS[condition]}: {title}": _named(task, metric, condition)
        for condition in task.prompt.conditions
        for metric, title in zip(PAPER_METRICS, _PAPER_NAMES, strict=True)
    }
    rows: list[list[Cell]] = [
        [outcome.label, *(figure(outcome.over(metric), task.metrics[metric]) for metric in columns.values())]
        for outcome in outcomes
    ]
    note = (
        "They compare an answer with the reference alone. Only the paper's embedder gives the paper's scale."
    )
    terms = {title: task.metrics[metric].about for title, metric in columns.items()}
    return Table("The paper's metrics", ["Run", *columns], rows, note, terms=terms)


def _gain(outcome: RunResult) -> Table:
    parts = {"All": everything} | {
        language_name(target): views.into(target) for target in views.targets(outcome)
    }
    without, given, gain = outcome.task.scorer.compared
    rows: list[list[Cell]] = []
    for name, keep in parts.items():
        found = {metric: outcome.over(metric, keep) for metric in (without, given, gain, "sim_gain_unleaked")}
        *figures, unleaked = (figure(each, outcome.task.metrics[m]) for m, each in found.items())
        rows.append([name, *figures, p_value(each.p if (each := found[gain]) else None), unleaked])
    headline = gain.removesuffix("_gain")
    columns = ["Into", f"{headline} without", f"{headline} with", "Gain", "p", "Gain in sim, unleaked"]
    note = (
        "Paired by item. An item counts 0 if either answer occurs in the gloss, so the gain is not the "
        "difference of the two means. “Unleaked” leaves out the pairs whose gloss contains the reference."
    )
    return Table(f"What the gloss adds: {outcome.label}", columns, rows, note)
