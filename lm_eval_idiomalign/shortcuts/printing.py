"""An audit as text for a terminal or a log."""

from collections.abc import Iterator

from lm_eval_idiomalign.core.authors_prompt import LETTERS
from lm_eval_idiomalign.shortcuts.audit import (
    SURFACE_LIMIT,
    Audit,
    Baseline,
    ConfigAudit,
    OptionAudit,
    SetAudit,
)
from lm_eval_idiomalign.shortcuts.picking import PICKERS

_FAILURES_SHOWN = 5


def audit_lines(found: Audit, *, brief: bool = False) -> Iterator[str]:
    """`brief` leaves out the checks that found nothing and the baselines within the limit."""
    for name, config in found.configs.items():
        yield f"== {name}: {config.rows:,} rows =="
        yield from _defects(config, brief)
        if config.options:
            yield from _options(config.options)
            yield from _baselines(config.options, found.limit, brief)
        if config.sets:
            yield from _sets(config.sets, brief)
        yield ""
    if {"mcq", "mcq_clean"} <= found.configs.keys():
        share = found.configs["mcq_clean"].rows / found.configs["mcq"].rows
        yield f"mcq_clean keeps {share:.1%} of the items."
    for name, config in found.configs.items():
        yield f"{name}: {_verdict(config.passed)}"
        yield from (f"  {failure}" for failure in config.failures[:_FAILURES_SHOWN])
        if len(config.failures) > _FAILURES_SHOWN:
            yield f"  ...and {len(config.failures) - _FAILURES_SHOWN} more, listed above."
    yield f"Verdict: {_verdict(found.passed)}"


def _verdict(passed: bool) -> str:
    return "PASS" if passed else "FAIL"


def _defects(config: ConfigAudit, brief: bool) -> Iterator[str]:
    for defect in config.defects:
        if defect.count or not brief:
            status = defect.severity if defect.count else "ok"
            example = f", such as {defect.examples[0]}" if defect.count else ""
            yield f"{status:8}{defect.description}: {defect.count:,} of {defect.of:,} {defect.unit}{example}"


def _options(options: OptionAudit) -> Iterator[str]:
    text, times = options.commonest_distractor
    yield f"{'note':8}Items that have their reverse in the set: {options.with_reverse:,}"
    yield f"{'note':8}Uses of the commonest distractor, {text!r}: {times:,}"
    yield ""
    yield "Position" + "".join(f"{letter:>8}" for letter in LETTERS)
    for name, counts in options.positions.items():
        yield f"{name:8}" + "".join(f"{count:8,}" for count in counts)


def _baselines(options: OptionAudit, limit: float, brief: bool) -> Iterator[str]:
    yield ""
    yield "Blind baselines in percent, over items / as a mean over directions. Chance is 25; ties are split."
    yield f"! marks a score over {limit:.0%} that luck does not explain."
    yield "Items: " + ", ".join(f"{name} {size:,}" for name, size in options.subgroups.items())
    header = "".join(f"{name:>13} " for name in options.baselines[0].scores)
    for held, title in [(True, "Rules that decide the verdict"), (False, "Measured only")]:
        shown = [b for b in options.baselines if b.held == held and (not brief or _highest(b) > limit)]
        yield ""
        yield f"{header} {title}" if shown else f"{title}: none is over {limit:.0%}."
        for baseline in sorted(shown, key=_highest, reverse=True):
            cells = (
                f"{100 * score.by_items:7.1f}/{100 * score.by_directions:5.1f}"
                + ("!" if score.too_high else " ")
                for score in baseline.scores.values()
            )
            yield f"{''.join(cells)} {baseline.name}"


def _sets(sets: SetAudit, brief: bool) -> Iterator[str]:
    yield f"{'note':8}Items in opaque sets: {sets.opaque:,}"
    yield ""
    yield "Every set is balanced, so a player that ignores the source idiom scores exactly 25%."
    yield "Matchers that see it, in percent. Each has three ways to pick: " + " / ".join(PICKERS) + "."
    names = list(dict.fromkeys(score.name for score in sets.matchers))
    yield from (f"  ({number}) {name}" for number, name in enumerate(names, 1))
    yield f"{'':18}{'Items':>7}" + "".join(f"{f'({number})':>20}" for number in range(1, len(names) + 1))
    starts, total = range(0, len(sets.matchers), len(PICKERS)), sum(sets.directions.values())

    def line(label: str, size: int, shares: list[float]) -> str:
        cells = ("/".join(f"{100 * s:5.1f}" for s in shares[at : at + len(PICKERS)]) for at in starts)
        return f"{label:18}{size:7,}" + "".join(f"{cell:>20}" for cell in cells)

    yield line("over items", total, [score.by_items for score in sets.matchers])
    yield line("over directions", total, [score.by_directions for score in sets.matchers])
    for direction, size in sets.directions.items():
        if not brief or any(s.held and s.directions[direction] > SURFACE_LIMIT for s in sets.matchers):
            yield line(direction, size, [score.directions[direction] for score in sets.matchers])


def _highest(baseline: Baseline) -> float:
    return max(max(score.by_items, score.by_directions) for score in baseline.scores.values())
