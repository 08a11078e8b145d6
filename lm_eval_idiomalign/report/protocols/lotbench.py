"""LoTbench's game."""

import io
from collections.abc import Iterator, Sequence
from contextlib import suppress
from statistics import fmean
from typing import Any

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.files.pixels import plain_picture
from lm_eval_idiomalign.judge.check import Chance
from lm_eval_idiomalign.lotbench.items import open_items
from lm_eval_idiomalign.lotbench.rules import signed_rules
from lm_eval_idiomalign.lotbench.task import GameEvidence
from lm_eval_idiomalign.lotbench.transcripts import Puzzle, Round, Rules
from lm_eval_idiomalign.report import views
from lm_eval_idiomalign.report.blocks import Block, Chart
from lm_eval_idiomalign.report.tables import Cell, Number, Table, count
from lm_eval_idiomalign.results.result import Baselines
from lm_eval_idiomalign.results.run_result import RunResult
from lm_eval_idiomalign.tasks.task import Metrics, Rows, Task

FACTS = ("protocol", "items", "data", "judge", *Rules.__struct_fields__)
_SIDE = 480
_COLUMNS = ["Item", "Outcome", "Rounds", "Scene", "Response", "Hidden words", "Repeat"]
_ROUND_COLUMNS = ["Round", "Answer", "Verdict", "Question", "Oracle", "Clue", "Reply"]


def baselines(task: Any, rows: Rows) -> Baselines:
    chance = Chance.signed_in(task.prompt.signed)
    return {"Chance": lambda items: [{"creativity": chance.score.mean}] * len(items)} if chance else {}


def blocks(task: Task, outcomes: Sequence[RunResult]) -> list[Block]:
    found: list[Block] = [views.score_table(outcomes, baselines)]
    if lines := {outcome.label: _solved_by_round(outcome) for outcome in outcomes if outcome.rows}:
        _, *rounds = zip(*lines.values(), strict=True)
        rows: list[list[Cell]] = [[count(k), *shares] for k, shares in enumerate(rounds, 1)]
        table = Table("Episodes solved by round, %", ["Round", *lines], rows, half=True)
        chart = Chart("Solved by round", "Round", "%", {}, y_range=(0, 100))
        chart.lines = {name: list(enumerate(shares)) for name, shares in lines.items()}
        found += [chart, table]
    pictures = _pictures(outcomes) if task.prompt.pictures else None
    return found + views.listing(
        outcomes, _episodes, "Transcripts", _COLUMNS, ["Outcome"], _ROUND_COLUMNS, pictures=pictures
    )


def _episodes(row: Puzzle, given: GameEvidence, scores: Metrics) -> Iterator[views.Listed]:
    for repeat, episode in enumerate(given.played(row), 1):
        rounds = [
            [str(number), *(text or "" for text in _told(played))]
            for number, played in enumerate(episode.rounds, 1)
        ]
        outcome = "solved" if episode.k else "void" if episode.void else "unsolved"
        yield [row.id, outcome, str(len(rounds)), row.caption, row.response, row.answer, str(repeat)], rounds


def _told(played: Round) -> list[str | None]:
    verdict = str(played.verdict).replace("_", " ")
    reply = "" if played.reply == played.answer else played.reply
    return [played.answer, verdict, played.question, played.oracle, played.clue, reply]


def _solved_by_round(outcome: RunResult) -> list[Number]:
    """The percentage of episodes that are solved by each round, from round 0."""
    used = [episode.k for row, given, _ in outcome.items() for episode in given.played(row)]
    limit = signed_rules(outcome.signature).rounds
    return [Number(100 * fmean(k is not None and k <= last for k in used)) for last in range(limit + 1)]


def _pictures(outcomes: Sequence[RunResult]) -> dict[str, bytes]:
    """By id, for the items that the runs played. Empty if their item set is not on this machine."""
    played = frozenset[str]().union(*(outcome.ids for outcome in outcomes))
    named = [folder for outcome in outcomes for folder in outcome.own_folder("lotbench_data")]
    first = outcomes[0]
    usual = [each["lotbench_data"] for each in first.task.data.candidates(first.sources, first.signature)]
    for spec in (*named, *usual) if played else ():
        with suppress(IdiomAlignError):  # The set is not there, or its pictures could not be downloaded.
            if (items := open_items(spec)).digest == first.signature.get("data"):
                files = items.pictures([item for item in items.items if item.id in played])
                return {name: _small(file) for name, file in files.items()}
    return {}


def _small(file: bytes) -> bytes:
    out = io.BytesIO()
    plain_picture(file, _SIDE).save(out, "JPEG")
    return out.getvalue()
