"""One page on one or more runs."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime, timezone
from itertools import combinations
from pathlib import Path

from lm_eval_idiomalign.attention.summary import FORMAT_VERSION, SUMMARY, Summary
from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.rows import grouped_by
from lm_eval_idiomalign.core.signature import format_signature
from lm_eval_idiomalign.core.text import shortened
from lm_eval_idiomalign.files.folders import output_folder
from lm_eval_idiomalign.files.versions import decode_versioned
from lm_eval_idiomalign.report import blocks as pages
from lm_eval_idiomalign.report import checkpoints, comparisons, findings, naming, views, wordings
from lm_eval_idiomalign.report.blocks import Listing, Picture, Section
from lm_eval_idiomalign.report.protocols import facts, presentation
from lm_eval_idiomalign.report.tables import FORMATS, Columns, Table, count, export, percent, slug
from lm_eval_idiomalign.results import privacy
from lm_eval_idiomalign.results.comparing import differing
from lm_eval_idiomalign.results.run_result import RunResult, results_of
from lm_eval_idiomalign.results.runs import find_results, read_run, runs_in
from lm_eval_idiomalign.results.scored import progress
from lm_eval_idiomalign.tasks.registry import page_order
from lm_eval_idiomalign.tasks.sources import Sources

_MOST_FINDINGS = 6


def build_report(
    paths: Sequence[Path], sources: Sources | None = None, steps: Sequence[str] = ()
) -> list[Section]:
    """`steps` are written RUN=STEP."""
    outcomes: list[RunResult] = []
    analyses: dict[Path, Section] = {}
    skipped = []
    for path in paths:
        own = dict(_attention(path))
        analyses |= own
        if not own:
            runs_in(path)
    for path in find_results(path for path in paths if path.name != SUMMARY):
        found = results_of(read_run(path))
        outcomes += found
        skipped += [] if found else [f"{path.name} holds no scores of G-IdiomAlign or LoTbench."]
    if not outcomes and not analyses:
        raise IdiomAlignError(" ".join(skipped))
    checkpoints.give_steps(list(dict.fromkeys(outcome.run for outcome in outcomes)), steps)
    naming.label(outcomes)
    sources = sources or Sources()
    for outcome in progress(outcomes, "Reading runs"):
        outcome.load(sources)
    for outcome in outcomes:
        outcome.control = naming.find_control(outcome, outcomes)

    ordered = sorted(outcomes, key=lambda each: page_order(each.task))
    alike = grouped_by(ordered, lambda each: (each.task.name, format_signature(each.measure)))
    groups = progress(alike.values(), "Baselines and tests")
    sections = [*(_section(group, outcomes) for group in groups), *wordings.sections(outcomes)]
    for section in sections:
        for block in section.blocks:
            if section.task and isinstance(block, Table):
                block.explain({**section.task.metrics, **views.JUDGE_METRICS})
    sections += analyses.values()
    return sections + ([Section("Runs", [_runs(outcomes)], warnings=skipped)] if outcomes else [])


def check_destination(out: Path) -> None:
    """Refuses to replace anything but a web page, so that `--out results.json` cannot overwrite a run."""
    if out.is_dir() or (out.is_file() and out.suffix.lower() not in (".html", ".htm")):
        raise IdiomAlignError(f"{out} exists and is not a web page. Give --out a name such as report.html.")


def write_report(sections: Sequence[Section], out: Path) -> None:
    found = [finding for section in sections for finding in section.findings]
    if len(found) > _MOST_FINDINGS:
        found[_MOST_FINDINGS:] = ["The sections below have the other results."]
    page = pages.render(
        "report.html", title="G-IdiomAlign and LoTbench report", sections=sections, findings=found
    )
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_text(page, "utf-8", "replace")


def write_exports(sections: Sequence[Section], folder: Path) -> None:
    """Every table in each format, every list as CSV, and every figure as SVG and PDF."""
    from lm_eval_idiomalign.report.figures import write_figure  # Matplotlib takes a second to import.

    blocks = [
        (slug(f"{section.title} {block.title}"), block) for section in sections for block in section.blocks
    ]
    seen: Counter[str] = Counter()
    with output_folder(folder, "tables") as staging:
        for name, block in progress(blocks, "Tables and figures"):
            seen[name] += 1
            stem = staging / (f"{name}_{seen[name]}" if seen[name] > 1 else name)
            write_figure(block, stem)
            if isinstance(table := block.table() if isinstance(block, Listing) else block, Table):
                for suffix in ["csv"] if isinstance(block, Listing) else FORMATS:
                    Path(f"{stem}.{suffix}").write_bytes(export(table, suffix))


def _section(group: Sequence[RunResult], everyone: Sequence[RunResult]) -> Section:
    """The section for runs that share a task and a measure, and can therefore be compared."""
    first = group[0]
    task = first.task
    # The largest runs come first: a score on fewer items may be higher only because those are easier.
    ranked = sorted(group, key=lambda outcome: (-outcome.size, -findings.headline(outcome).value))
    leader, baselines = ranked[0], findings.strongest_baselines(group)
    compared = comparisons.compare(ranked)
    baseline = baselines.get(leader)
    levels = {baseline.label: findings.headline(baseline).value} if baseline else {}
    curves, found = checkpoints.blocks(group, levels)
    if not all(_is_side_run(outcome, everyone) for outcome in group):
        found.insert(0, findings.sentences(ranked, baseline, comparisons.rivals(compared, leader)))
    main, *rest = presentation(task).blocks(task, group)
    return Section(
        first.title,
        [*views.by_language(ranked), main, *comparisons.blocks(compared, leader), *curves, *rest],
        task.about,
        [*findings.worn_out(ranked), *_about_runs(group), *_not_compared(group, everyone)],
        facts(task, first.public_signature),
        task,
        found,
        [findings.summary_row(outcome, baselines.get(outcome)) for outcome in ranked],
    )


def _is_side_run(outcome: RunResult, everyone: Sequence[RunResult]) -> bool:
    """Whether it is another run's blind control or rewording, and so needs no opening sentence."""
    reworded = "wording" in outcome.signature
    return any(
        other.control is outcome
        or (
            reworded
            and "wording" not in other.signature
            and wordings.family(other) == wordings.family(outcome)
        )
        for other in everyone
    )


def _about_runs(group: Sequence[RunResult]) -> Iterator[str]:
    yield from views.caveats(group[0].task, [(outcome.label, outcome.as_run) for outcome in group])
    if parts := [each for each in group if each.is_part or each.size < each.full_size]:
        sizes = (
            f"{', '.join(o.label for o in own)}: {size}"
            for size, own in grouped_by(parts, findings.extent).items()
        )
        yield f"Not the whole task, so compare by the paired differences. {'; '.join(sizes)}."
    notes = {
        "Run under older scoring, and rescored from the samples": [o for o in group if o.rescored],
        "Left with the figures of older scoring, which could not be redone": [o for o in group if o.outdated],
        "Without sample files (--log_samples), and so without answers or comparisons": [
            o for o in group if not o.scored
        ],
    }
    yield from (f"{note}: {', '.join(o.label for o in own)}." for note, own in notes.items() if own)


def _not_compared(group: Sequence[RunResult], everyone: Sequence[RunResult]) -> Iterator[str]:
    first = group[0]
    same_task = [other for other in everyone if other.task.name == first.task.name]
    labels = {outcome.label for outcome in group}
    others = [other for other in same_task if other not in group]
    apart = [o for o in others if wordings.measure_but_wording(o) != wordings.measure_but_wording(first)]
    for why, own in grouped_by(apart, lambda o: differing(first, o, first.measure | o.measure)).items():
        names = (f"Another run of {o.label}" if o.label in labels else o.label for o in own)
        yield f"{', '.join(names)} cannot be compared with the runs in this section: {why}."
    if len(others) > len(apart):
        yield "Runs in another wording are another measure, so they have sections of their own."
    if absent := sorted({other.model for other in everyone} - {other.model for other in same_task}):
        yield f"Cannot be compared here, having no run of this task: {', '.join(absent)}."
    pairs = combinations([outcome for outcome in group if outcome.scored], 2)
    if any(a.ids.isdisjoint(b.ids) for a, b in pairs):
        yield "Runs that share no item cannot be compared, so they have no paired difference."


def _runs(outcomes: Sequence[RunResult]) -> Table:
    def started(date: float | None) -> str:
        return f"{datetime.fromtimestamp(date, timezone.utc):%Y-%m-%d %H:%M}" if date else ""

    columns: Columns = {
        "Run": [f"{o.label} = {o.run.model}" if "…" in o.label else o.label for o in outcomes],
        "Task": [o.task.name for o in outcomes],
        "Back end": [o.run.back_end for o in outcomes],
        "Started (UTC)": [started(o.run.raw.date) for o in outcomes],
        "Items": [count(o.size) for o in outcomes],
        "Replies reused, %": [percent(o.reused) for o in outcomes],
        "Signature": [format_signature(o.public_signature).replace("|", " | ") for o in outcomes],
    }
    return Table.of("Settings", columns, prose=True, cards=True)


def _attention(path: Path) -> Iterator[tuple[Path, Section]]:
    for file in [path] if path.name == SUMMARY and path.is_file() else sorted(path.rglob(SUMMARY)):
        text = file.read_bytes()
        if b'"idiomalign-attention"' not in text:
            continue
        summary = decode_versioned(text, Summary, file, field="version", version=FORMAT_VERSION)
        told = Table("Findings", ["Finding"], [[finding] for finding in summary.findings], prose=True)
        figures = [
            Picture(caption, (file.parent / Path(name).with_suffix(".png").name).read_bytes())
            for name, caption in summary.figures.items()
        ]
        title = f"Attention: {shortened(privacy.public_name(summary.model), naming.MAX_NAME)}"
        yield file.resolve(), Section(title, [told, *figures], f"{summary.pairs:,} pairs.")
