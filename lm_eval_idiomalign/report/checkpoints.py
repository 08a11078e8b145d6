"""A family of checkpoints: its score against the training step."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.text import shortened
from lm_eval_idiomalign.report.blocks import Chart
from lm_eval_idiomalign.report.findings import headline
from lm_eval_idiomalign.report.naming import MAX_NAME, model_names, whole_name
from lm_eval_idiomalign.report.tables import Table, count
from lm_eval_idiomalign.results.run_result import RunResult
from lm_eval_idiomalign.results.runs import Run

# Some names go on to count the tokens, as in step1000-tokens5B and step-50K-105b.
_STEP = re.compile(
    r"(?<![a-z])(?:(?:global_?)?steps?|checkpoint|ckpt|iter(?:ation)?)[-_=]?(\d{1,12})(k?)(?![a-z\d]|\.\d)"
    r"(?:[-_](?:tokens?[-_]?)?[\d.]+[mbt](?![a-z]))?",
    re.IGNORECASE,
)
_GIVEN = "Given steps"


def give_steps(runs: Sequence[Run], given: Sequence[str]) -> None:
    """Apply each `--step RUN=STEP`. RUN is a model's name, a results file or a folder of them."""
    shown = model_names(runs)
    names = {run: (shown[run.identity], run.full_name.rstrip("/\\")) for run in runs}
    for text in given:
        name, _, step = text.rpartition("=")
        if not name or not re.fullmatch(r"[0-9]{1,12}", step.strip()):
            raise IdiomAlignError(f"--step is written RUN=STEP, such as runs/final=5000, not {text!r}.")
        named = [run for run in runs if name.rstrip("/\\") in names[run]]
        named = named or [run for run in runs if run.path.resolve().is_relative_to(Path(name).resolve())]
        if not named:
            raise IdiomAlignError(
                f"--step {text}: no run has that name or path. The runs are {', '.join(shown.values())}."
            )
        if len({names[run] for run in named}) > 1:
            raise IdiomAlignError(f"--step {text}: that holds runs of several models. Name one.")
        for run in named:
            if run.step not in (None, int(step)):
                raise IdiomAlignError(f"--step {text}: {names[run][0]} already has the step {run.step}.")
            run.step = int(step)


def named_step(run: Run) -> tuple[str, int] | None:
    return _step_in("/".join(filter(None, [run.full_name.rstrip("/\\"), run.weights, run.revision])))


def _step_in(name: str) -> tuple[str, int] | None:
    """The name with a star for its step, and the step. The last step in the name counts."""
    if not (found := list(_STEP.finditer(name))):
        return None
    last = found[-1]
    return f"{name[: last.start(1)]}*{name[last.end() :]}", int(last[1]) * (1000 if last[2] else 1)


def _family(run: Run, families: set[str]) -> str:
    """A run without a step in its name joins the one family of its repo or its folder."""
    if found := named_step(run):
        return found[0]
    name = run.full_name.rstrip("/\\")
    near = {family for family in families if family.startswith(f"{name}/")}
    if run.model != run.full_name:
        near = near or {family for family in families if Path(family).parent == Path(name).parent}
    return near.pop() if len(near) == 1 else _GIVEN


def families(outcomes: Sequence[RunResult]) -> dict[str, list[tuple[int, RunResult]]]:
    """The runs of each family with two steps or more, in order, by a name for the family."""
    named = {outcome: named_step(outcome.run) for outcome in outcomes}
    known = {found[0] for found in named.values() if found}
    members: dict[tuple[object, ...], list[tuple[int, RunResult]]] = {}
    for outcome, found in named.items():
        step = found[1] if found and outcome.run.step is None else outcome.run.step
        if step is not None:
            members.setdefault((_family(outcome.run, known), outcome.asking), []).append((step, outcome))
    lines: dict[str, list[tuple[int, RunResult]]] = {}
    for line in members.values():
        if len({step for step, _ in line}) > 1:
            steps = (_step_in(whole_name(o.run, [each.run for each in outcomes])) for _, o in line)
            name = next((shortened(found[0], MAX_NAME) for found in steps if found), _GIVEN)
            name = f"{name} ({len(lines) + 1})" if name in lines else name
            lines[name] = sorted(line, key=lambda point: point[0])
    return lines


def blocks(
    outcomes: Sequence[RunResult], levels: Mapping[str, float]
) -> tuple[list[Chart | Table], list[str]]:
    """The chart and its table, and a sentence on each family."""
    name = outcomes[0].task.headline
    chart = Chart(f"{name} by training step", "Step", name, {}, dict(levels))
    table = Table("Checkpoints", ["Run", "Step", name, "Items"], [], half=True)
    findings = []
    for family, line in families(outcomes).items():
        points = chart.lines[family] = [(step, headline(outcome)) for step, outcome in line]
        table.rows += [[o.label, count(step), headline(o), count(o.size)] for step, o in line]
        (first, start), (last, end) = points[0], points[-1]
        findings.append(
            f"Over {len(points)} checkpoints ({family}), {name} on {outcomes[0].title} goes from "
            f"{start.point} at step {first:,} to {end.point} at step {last:,}."
        )
    return ([chart, table] if findings else []), findings
