"""A static site that ranks verified submissions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.languages import language_name
from lm_eval_idiomalign.core.signature import format_signature
from lm_eval_idiomalign.core.text import digest, one_line, shortened
from lm_eval_idiomalign.files.folders import output_folder
from lm_eval_idiomalign.report import blocks as pages
from lm_eval_idiomalign.report import paper, views
from lm_eval_idiomalign.report.blocks import Section
from lm_eval_idiomalign.report.naming import MAX_NAME, numbered, short_names
from lm_eval_idiomalign.report.protocols import facts, presentation
from lm_eval_idiomalign.report.tables import Cell, Columns, Table, count, figure, p_text, slug
from lm_eval_idiomalign.results.comparing import ALL
from lm_eval_idiomalign.results.privacy import Setting
from lm_eval_idiomalign.results.result import TaskResult
from lm_eval_idiomalign.results.scored import Keep, Standing, between, everything, only, standings
from lm_eval_idiomalign.results.submission import SCHEMA, schema
from lm_eval_idiomalign.results.verify import Verified, unchecked, verify_all
from lm_eval_idiomalign.tasks.registry import page_order
from lm_eval_idiomalign.tasks.sources import Sources

Contender = tuple[Verified, TaskResult]


@dataclass(kw_only=True)
class Board(Section):
    views: dict[str, Table]
    anchor: str
    """Its place in a link. It outlasts other entries and new scoring versions."""


def build_site(
    paths: Sequence[Path], out: Path, sources: Sources, *, skip_invalid: bool = False
) -> tuple[list[Verified], list[str]]:
    """The submissions listed, and why the others were not."""
    with output_folder(out, "site") as staging:
        listed, faults = verify_all(paths, sources)
        if faults and not (skip_invalid and listed):
            hint = "\nNothing was written. --skip-invalid builds the site from the others." if listed else ""
            raise IdiomAlignError("\n".join(faults) + hint)
        boards = build_boards(listed)
        menu = sorted({view for board in boards for view in board.views} - {ALL})
        page = pages.render(
            "leaderboard.html",
            title="G-IdiomAlign and LoTbench leaderboard",
            boards=boards,
            views=[ALL, *sorted(menu, key=lambda view: view.startswith("From"))],
            paper=Section("Reported in the paper", [paper.multiple_choice(), paper.generation()]),
        )
        (staging / "index.html").write_text(page, "utf-8", "replace")
        (staging / SCHEMA).write_bytes(schema())
    return listed, faults


def build_boards(listed: Sequence[Verified]) -> list[Board]:
    """Runs share a board only if their recomputed signatures and their few-shot counts are equal."""
    groups: dict[tuple[Any, ...], list[Contender]] = {}
    for verified in listed:
        for found in verified.results:
            order, measure = page_order(found.task), format_signature(found.measure)
            groups.setdefault((order, found.examples, measure), []).append((verified, found))

    def place(key: tuple[Any, ...]) -> tuple[Any, ...]:
        """No new entry on a few languages, or on other data, displaces an established board."""
        return "languages" in groups[key][0][1].measure, key[:-1], -len(groups[key]), key[-1]

    boards = [_board(groups[key]) for key in sorted(groups, key=place)]
    for board, title in zip(boards, numbered([board.title for board in boards]), strict=True):
        board.title = title
    return boards


def _board(group: Sequence[Contender]) -> Board:
    first = group[0][1]
    task, signature = first.task, first.measure
    keeps: dict[str, Keep] = {ALL: everything}
    for source, target in first.directions:
        if source:
            keeps[f"From {language_name(source)}"] = between(source)
            keeps[f"Into {language_name(target)}"] = between(target=target)
    baselines = first.baselines(presentation(task).baselines)
    signed = list(zip(_short_names(group), (found.as_run for _, found in group), strict=True))
    title = [task.name]
    if "languages" in signature:
        title.append(f"languages {signature['languages']}")
    if first.examples:
        title.append(f"{first.examples}-shot")
    return Board(
        ", ".join(title),
        [],
        f"{task.about} Ranked by {task.headline}." if task.scorer.ranked else task.about,
        views.caveats(task, signed) + sorted({note for _, found in group for note in unchecked(found)}),
        facts(task, signature),
        views={name: _ranking(name, keeps[name], group, baselines) for name in sorted(keeps)},
        anchor=f"{slug(' '.join(title))}-{digest(signature | {'scoring_version': ''}, 6)}",
    )


def _short_names(group: Sequence[Contender]) -> list[str]:
    """Names short enough for a sentence. Models with one name also get their submission's folder."""
    names = short_names([verified.submission.model.name for verified, _ in group])
    return [
        f"{name} in {shortened(verified.folder.resolve().name, MAX_NAME)}" if names.count(name) > 1 else name
        for name, (verified, _) in zip(names, group, strict=True)
    ]


def _ranking(title: str, keep: Keep, group: Sequence[Contender], baselines: Sequence[TaskResult]) -> Table:
    runs, names = [found for _, found in group], _short_names(group)
    task, models = runs[0].task, [verified.submission.model for verified, _ in group]
    entries = [verified.submission.tasks[task.name] for verified, _ in group]
    places = standings(
        [only(run.scored, keep) for run in runs], task.headline, by_items=task.data.slicing.by_items
    )

    def figures(name: str) -> list[Cell]:
        metric, bare = task.metrics[name], name not in task.scorer.compared
        return [figure(each.over(name, keep), metric, bare=bare) for each in (*runs, *baselines)]

    def tied(place: Standing) -> str:
        ties = sorted(place.ties.items(), key=lambda tie: -(tie[1] or 1))
        return ",\n".join(f"{names[other]} ({p_text(p)})" for other, p in ties)

    listed = (m.name + (" (rescored)" if run.rescored else "") for m, run in zip(models, runs, strict=True))
    columns: Columns = {
        "Rank": [count(place.rank) for place in places if task.scorer.ranked],
        "Model": [*map(one_line, listed), *(each.label for each in baselines)],
        **{name: figures(name) for name in task.scorer.shown},
        **views.beside(runs),
        "Thinking": [thinking_mode(run.thought, e.settings) for run, e in zip(runs, entries, strict=True)],
        "Chat template": [entry.signature["chat"] for entry in entries],
        "Decoding": [one_line(e.signature.get("decoding", "likelihood").split(",")[0][:24]) for e in entries],
        "Revision": [one_line((model.revision or "")[:10]) for model in models],
        "Submission": [one_line(verified.folder.resolve().name) for verified, _ in group],
        "Tied with": [*map(tied, places)],
    }
    table = Table.of(title, columns, note=_split_ties(names, places), aside=True)
    order = sorted(enumerate(table.rows), key=lambda row: (-getattr(row[1][2], "value", 0), str(row[1][1])))
    table.rows = [row for _, row in order]
    table.muted = {place for place, (n, _) in enumerate(order) if n >= len(runs)}
    table.explain({**task.metrics, **views.JUDGE_METRICS})
    return table


def _split_ties(names: Sequence[str], places: Sequence[Standing]) -> str:
    """Names the best two runs that are tied although their ranks differ, since that looks like a gap."""
    order = sorted(range(len(places)), key=lambda n: places[n].rank)
    for a, b in combinations(order, 2):
        if b in places[a].ties and places[a].rank != places[b].rank:
            first, second = (f"{names[n]} (rank {places[n].rank})" for n in (a, b))
            return (
                f"Different ranks need not mean a real gap: {first} and {second} are tied, at "
                f"{p_text(places[a].ties[b])}. Their ranks differ because more runs beat one of them."
            )
    return ""


def thinking_mode(thought: float, settings: Mapping[str, Setting]) -> str:
    """From the replies where they show it, since a server may think unasked; otherwise from the settings."""
    said = [str(value).lower() for key, value in settings.items() if "think" in key or "effort" in key]
    if thought >= 0.01:
        return "on" if thought >= 0.5 else f"in {thought:.0%} of replies"
    if not said:
        return "not seen"
    return "off" if {"false", "disabled", "none", "0"} & set(said) else "on"
