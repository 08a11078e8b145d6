"""A plan and a set of results as text for a terminal."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from lm_eval_idiomalign.core.signature import format_signature
from lm_eval_idiomalign.core.text import one_line
from lm_eval_idiomalign.offline.planning import Plan, PlanLine, Span
from lm_eval_idiomalign.tasks.registry import task_named, task_of
from lm_eval_idiomalign.tasks.slicing import subtasks_under


def plan_text(plan: Plan) -> str:
    rows = [["task", "who", "items", "calls", "input tokens", "output tokens", "price", "95% interval"]]
    rows += [
        [line.task, line.who, f"{line.items:,}", *_costs([line]), _interval(line)] for line in plan.lines
    ]
    if plan.lines[1:]:
        rows.append(["total", "", "", *_costs(plan.lines), ""])
    return "\n".join([*_aligned(rows), "", *map(one_line, plan.notes)])


def _costs(lines: Sequence[PlanLine]) -> list[str]:
    bound = "" if all(line.output_measured for line in lines) else "≥ "
    prices = [line.price for line in lines if line.price]
    return [
        _span((line.calls for line in lines), "{:,}".format),
        _span((line.input_tokens for line in lines), _rough),
        bound + _span((line.output_tokens for line in lines), _rough),
        bound + _span(prices, _dollars) if len(prices) == len(lines) else "?",
    ]


def _interval(line: PlanLine) -> str:
    if not (line.metric and line.margin):
        return ""
    metric = task_named(line.task).metrics.get(line.metric)
    scale, decimals = (metric.scale, metric.decimals) if metric else (100, 1)
    return f"{line.metric} ±{_span([line.margin], lambda value: f'{value * scale:.{decimals}f}')}"


def _span(spans: Iterable[Span], show: Callable[[float], str]) -> str:
    return " to ".join(dict.fromkeys(show(sum(end)) for end in zip(*spans, strict=True)))


def _rough(tokens: float) -> str:
    return f"{float(f'{tokens:.3g}'):,.0f}"


def _dollars(amount: float) -> str:
    """In cents, or to the first digit of less than a cent."""
    decimals = max(2, -math.floor(math.log10(amount))) if amount else 2
    return f"${amount:,.{decimals}f}"


def results_text(results: Mapping[str, Any]) -> str:
    """The main metrics of the groups and subtasks that stand in no group, and the signatures."""
    inner = {member for members in results["group_subtasks"].values() for member in members}
    rows = [["task", "metric", "items", "value", "stderr"]]
    signatures = {subtask: config["metadata"]["signature"] for subtask, config in results["configs"].items()}
    for name, scores in results["results"].items():
        subtask = subtasks_under(name, results["group_subtasks"])[0]
        task = task_of(subtask)
        for metric in task.as_signed(signatures[subtask]).scorer.shown if task and name not in inner else ():
            if (value := scores.get(f"{metric},none")) is not None:
                error = scores[f"{metric}_stderr,none"]
                shown = error if isinstance(error, str) else f"{error:.4f}"
                rows.append([name, metric, f"{scores['sample_len']:,}", f"{value:.4f}", shown])
    signed = dict.fromkeys(f"Signature: {one_line(format_signature(each))}" for each in signatures.values())
    return "\n".join([*_aligned(rows), *signed])


def _aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """The first two columns to the left, the others to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(
            cell.ljust(widths[n]) if n < 2 else cell.rjust(widths[n]) for n, cell in enumerate(row)
        ).rstrip()
        for row in rows
    ]
