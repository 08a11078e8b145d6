"""LoTbench's game."""

from collections.abc import Iterator, Sequence
from functools import partial
from statistics import fmean

from lm_eval_idiomalign.catalogue.game import GameEvidence, Play
from lm_eval_idiomalign.catalogue.task import Metrics, Rows, Scorer
from lm_eval_idiomalign.lotbench.rules import signed_rules
from lm_eval_idiomalign.lotbench.transcripts import Puzzle, Round
from lm_eval_idiomalign.results.pages import views
from lm_eval_idiomalign.results.pages.blocks import Block
from lm_eval_idiomalign.results.pages.charts import Chart
from lm_eval_idiomalign.results.pages.pictures import item_pictures
from lm_eval_idiomalign.results.pages.tables import Cell, Number, Table, count
from lm_eval_idiomalign.results.read.outcomes import Outcome
from lm_eval_idiomalign.results.read.scored import Leaves

_COLUMNS = ["Item", "Outcome", "Rounds", "Scene", "Response", "Hidden words", "Repeat"]
_ROUND_COLUMNS = ["Round", "Answer", "Verdict", "Question", "Oracle", "Clue", "Reply"]


def baselines(task: Play, rows: Rows, scorer: Scorer | None) -> dict[str, Leaves]:
    return {}


def blocks(task: Play, outcomes: Sequence[Outcome]) -> list[Block]:
    found: list[Block] = [views.score_table(outcomes, baselines)]
    if lines := {outcome.label: _solved_by_round(task, outcome) for outcome in outcomes if outcome.rows}:
        _, *rounds = zip(*lines.values(), strict=True)
        rows: list[list[Cell]] = [[count(k), *shares] for k, shares in enumerate(rounds, 1)]
        table = Table("Episodes solved by round, %", ["Round", *lines], rows, half=True)
        chart = Chart("Solved by round", "Round", "%", {}, y_range=(0, 100))
        chart.lines = {name: list(enumerate(shares)) for name, shares in lines.items()}
        found += [chart, table]
    episodes = partial(_episodes, task)
    pictures = item_pictures(outcomes) if task.pictures else None
    return found + views.listing(
        outcomes, episodes, "Transcripts", _COLUMNS, ["Outcome"], "", _ROUND_COLUMNS, pictures=pictures
    )


def _episodes(task: Play, row: Puzzle, given: GameEvidence, scores: Metrics) -> Iterator[views.Listed]:
    for repeat, episode in enumerate(task.episodes(row, given), 1):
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


def _solved_by_round(task: Play, outcome: Outcome) -> list[Number]:
    """The percentage of episodes that are solved by each round, from round 0."""
    used = [episode.k for row, given, _ in outcome.items() for episode in task.episodes(row, given)]
    limit = signed_rules(outcome.signature).rounds
    return [Number(100 * fmean(k is not None and k <= last for k in used)) for last in range(limit + 1)]
