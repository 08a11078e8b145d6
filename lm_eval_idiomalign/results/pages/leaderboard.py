"""A static site that ranks verified submissions."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from pathlib import Path

from lm_eval_idiomalign.catalogue.sources import Sources
from lm_eval_idiomalign.catalogue.table import TASKS
from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.languages import language_name
from lm_eval_idiomalign.core.lines import one_line, shortened
from lm_eval_idiomalign.core.signature import RUN_FIELDS, Signature, format_signature
from lm_eval_idiomalign.core.stats import Interval
from lm_eval_idiomalign.files.folders import output_folder
from lm_eval_idiomalign.results.pages import blocks as pages
from lm_eval_idiomalign.results.pages import paper, views
from lm_eval_idiomalign.results.pages.blocks import Section
from lm_eval_idiomalign.results.pages.protocols.index import PRESENTATIONS
from lm_eval_idiomalign.results.pages.tables import Cell, Table, count, figure, p_text
from lm_eval_idiomalign.results.read.naming import MAX_NAME
from lm_eval_idiomalign.results.read.privacy import Setting
from lm_eval_idiomalign.results.read.scored import (
    Keep,
    Leaves,
    Standing,
    everything,
    interval,
    only,
    standings,
)
from lm_eval_idiomalign.results.submit.submission import SCHEMA
from lm_eval_idiomalign.results.submit.verify import Verified, VerifiedTask, verify_all

ALL = "All languages"
Contender = tuple[Verified, VerifiedTask]


@dataclass
class Board:
    title: str
    intro: str
    facts: list[tuple[str, str]]
    warnings: list[str]
    views: dict[str, Table]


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
        page = pages.render(
            "leaderboard.html",
            title="G-IdiomAlign and LoTbench leaderboard",
            boards=boards,
            views=[ALL, *sorted({view for board in boards for view in board.views} - {ALL}, key=_menu_order)],
            paper=Section("Reported in the paper", [paper.multiple_choice(), paper.generation()]),
        )
        (staging / "index.html").write_text(page, "utf-8", "replace")
        (staging / SCHEMA.name).write_bytes(SCHEMA.read_bytes())
    return listed, faults


def _menu_order(view: str) -> tuple[bool, str]:
    return view.startswith("From"), view


def build_boards(listed: Sequence[Verified]) -> list[Board]:
    """Runs share a board only if their recomputed signatures and their few-shot counts are equal."""
    groups: dict[tuple[int, bool, int, str], list[Contender]] = {}
    for verified in listed:
        for found in verified.tasks:
            place, measure = list(TASKS).index(found.task.name), format_signature(found.signature)
            groups.setdefault((place, bool(found.unchecked), found.examples, measure), []).append(
                (verified, found)
            )
    boards = [_board(groups[key]) for key in sorted(groups)]
    titles = [board.title for board in boards]
    for place, board in enumerate(boards):
        if titles.count(board.title) > 1:
            board.title += f" ({titles[: place + 1].count(board.title)})"
    return boards


def _board(group: Sequence[Contender]) -> Board:
    first = group[0][1]
    task, signature = first.task, first.signature
    directions = {direction for leaf in first.leaves.values() for direction in leaf.directions}
    keeps: dict[str, Keep] = {ALL: everything}
    for source, target in directions:
        if source:
            keeps[f"From {language_name(source)}"] = views.out_of(source)
            keeps[f"Into {language_name(target)}"] = views.into(target)
    baselines = (
        {}
        if first.standing == "outdated"
        else PRESENTATIONS[task.protocol].baselines(task, first.rows, first.scorer)
    )
    signed = list(zip(_short_names(group), (_run_fields(each) | signature for each in group), strict=True))
    title = [task.name]
    if "languages" in signature:
        title.append(f"languages {signature['languages']}")
    if first.examples:
        title.append(f"{first.examples}-shot")
    return Board(
        ", ".join(title),
        task.about if first.standing == "outdated" else f"{task.about} Ranked by {task.shown[0]}.",
        views.facts(task, signature),
        views.caveats(task, signed) + first.unchecked,
        {
            name: _ranking(name, keeps[name], group, baselines)
            for name in [ALL, *sorted(keeps.keys() - {ALL})]
        },
    )


def _short_names(group: Sequence[Contender]) -> list[str]:
    """Names short enough for a sentence. Models with one name also get their submission's folder."""
    names = [shortened(verified.submission.model.name, MAX_NAME) for verified, _ in group]
    return [
        f"{name} in {shortened(verified.folder.resolve().name, MAX_NAME)}" if names.count(name) > 1 else name
        for name, (verified, _) in zip(names, group, strict=True)
    ]


def _run_fields(contender: Contender) -> Signature:
    """How the model was run, in the submitter's word."""
    verified, found = contender
    signature = verified.submission.tasks[found.task.name].signature
    return {key: value for key, value in signature.items() if key in RUN_FIELDS}


def _ranking(title: str, keep: Keep, group: Sequence[Contender], baselines: Mapping[str, Leaves]) -> Table:
    task = group[0][1].task

    def cells(over: Callable[[str], Interval | None]) -> list[Cell]:
        return [figure(over(name), task.metrics[name], bare=name not in task.compared) for name in task.shown]

    def scores(leaves: Leaves) -> list[Cell]:
        return cells(partial(interval, leaves, by_items=task.slicing.by_items))

    runs = [only(found.leaves, keep) for _, found in group]
    places = standings(runs, task.shown[0], by_items=task.slicing.by_items)
    names = _short_names(group)
    told = [key for key in views.RUN_FACTS if any(key in _run_fields(each) for each in group)]
    columns = ["Rank", "Model", *task.shown]
    judged = "judge" in group[0][1].signature
    columns += list(views.JUDGE_METRICS) if judged else []
    columns += ["Thinking", "Chat template", "Decoding", *map(views.RUN_FACTS.__getitem__, told)]
    columns += ["Revision", "Submission", "Tied with"]
    rows: list[tuple[bool, list[Cell]]] = []
    for (verified, found), leaves, place in zip(group, runs, places, strict=True):
        model, entry = verified.submission.model, verified.submission.tasks[task.name]
        how = [
            thinking_mode(found.thought, entry.settings),
            entry.signature["chat"],
            entry.signature.get("decoding", "likelihood").split(",")[0][:24],
            *(shortened(entry.signature.get(key, ""), MAX_NAME) for key in told),
            (model.revision or "")[:10],
            verified.folder.resolve().name,
        ]
        name = one_line(f"{model.name} (rescored)" if found.standing == "rescored" else model.name)
        rank: Cell = ""
        if found.standing == "outdated":
            own = found.scores[task.name]
            figures = cells({key: Interval(each.value, each.stderr) for key, each in own.items()}.get)
        else:
            rank, figures = count(place.rank), scores(leaves)
        figures += views.judge_cells(entry.signature) if judged else []
        ties = sorted(place.ties.items(), key=lambda tie: -(tie[1] or 1))
        tied = ",\n".join(f"{names[other]} ({p_text(p)})" for other, p in ties)
        rows.append((False, [rank, name, *figures, *map(one_line, how), tied]))
    for name, player in baselines.items():
        row: list[Cell] = ["", name, *scores(only(player, keep))]
        rows.append((True, row + [""] * (len(columns) - len(row))))
    rows.sort(key=lambda row: (-getattr(row[1][2], "value", 0), str(row[1][1])))
    muted = {place for place, (is_baseline, _) in enumerate(rows) if is_baseline}
    table = Table(title, columns, [row for _, row in rows], _split_ties(names, places), muted, aside=True)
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
