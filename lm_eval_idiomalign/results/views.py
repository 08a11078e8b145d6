"""The parts of a report that several protocols share."""

from collections.abc import Sequence
from dataclasses import replace

from lm_eval_idiomalign.languages import language_name
from lm_eval_idiomalign.results.outcomes import Outcome
from lm_eval_idiomalign.results.pages import Block, Listing
from lm_eval_idiomalign.results.scored import Keep, interval
from lm_eval_idiomalign.results.sources import Sources
from lm_eval_idiomalign.results.tables import Cell, Number, Table, count, figure

_SHOWN_CHARACTERS = 400


def clipped(text: str) -> str:
    """A long reply's start and its end, where the answer usually is."""
    half = _SHOWN_CHARACTERS // 2
    return text.strip() if len(text) <= _SHOWN_CHARACTERS else f"{text[:half]} […] {text[-half:]}".strip()


def into(language: str) -> Keep:
    return lambda _, target: target == language


def out_of(language: str) -> Keep:
    return lambda source, _: source == language


def targets(outcome: Outcome) -> list[str]:
    return sorted({target for _, target in outcome.directions if target}, key=language_name)


def score_table(outcomes: Sequence[Outcome]) -> Table:
    widest = max(outcomes, key=lambda outcome: (bool(outcome.rows), outcome.size))
    task = widest.task
    baselines = task.baselines(widest.rows, widest.signature, Sources(embed=False)) if widest.rows else {}
    rows: list[list[Cell]] = [
        [outcome.label, count(outcome.size), *(figure(outcome.over(metric), metric) for metric in task.shown)]
        for outcome in outcomes
    ]
    for name, leaves in baselines.items():
        size = count(sum(len(leaf.places) for leaf in leaves.values()))
        rows.append([name, size, *(figure(interval(leaves, metric), metric) for metric in task.shown)])
    return Table("Scores", ["Run", "Items", *task.shown], rows, muted=set(range(len(outcomes), len(rows))))


def metric_table(outcomes: Sequence[Outcome]) -> Table:
    """Every metric, as the harness reports it and weighted by items."""
    task = outcomes[0].task
    both = not task.by_items and any(len(outcome.leaves) > 1 for outcome in outcomes)
    kinds = [(o, by_items) for o in outcomes for by_items in ((False, True) if both else (False,))]
    return Table(
        "All metrics",
        ["Metric", *(outcome.label + ", by items" * by_items for outcome, by_items in kinds)],
        [[m, *(figure(o.over(m, by_items=by_items), m) for o, by_items in kinds)] for m in task.metrics],
        "“By items” weights each direction by its size; other figures are means over directions." * both,
    )


def heat_map(outcome: Outcome, metric: str, title: str) -> list[Block]:
    directions = {direction for direction in outcome.directions if all(direction)}
    if not directions:
        return []
    sources, columns = (sorted(set(side), key=language_name) for side in zip(*directions, strict=True))

    def cell(direction: tuple[str, str]) -> Cell:
        found = outcome.over(metric, lambda *other: other == direction) if direction in directions else None
        shown = figure(found, metric, bare=True)
        return (
            replace(shown, shade=min(9, max(0, int(shown.value // 10)))) if isinstance(shown, Number) else ""
        )

    rows: list[list[Cell]] = [[language_name(s), *(cell((s, t)) for t in columns)] for s in sources]
    note = "Rows are source languages, columns targets. The shade steps every 10 points from 0 to 100."
    return [Table(f"{title}: {outcome.label}", ["From / into", *columns], rows, note, heat=True)]


def listing(
    outcomes: Sequence[Outcome],
    title: str,
    columns: list[str],
    filters: Sequence[str],
    note: str = "",
    detail_columns: Sequence[str] = (),
) -> list[Block]:
    if not any(outcome.scored for outcome in outcomes):
        return []
    several = len(outcomes) > 1
    columns = ["Run"] * several + columns
    rows = [[outcome.label] * several + row for outcome in outcomes for row, _ in outcome.listed]
    details = [detail for outcome in outcomes for _, detail in outcome.listed] if detail_columns else []
    menus = [place for place, name in enumerate(columns) if name in ("Run", *filters)]
    return [Listing(title, columns, rows, note, menus, list(detail_columns), details)]
