"""Each protocol's module, by the name that the catalogue gives it."""

from collections.abc import Sequence
from typing import Any, Protocol

from lm_eval_idiomalign.report.blocks import Block
from lm_eval_idiomalign.report.protocols import game, generation, judging, match, mcq, recognition
from lm_eval_idiomalign.results.run_result import RunResult
from lm_eval_idiomalign.results.scored import Subtasks
from lm_eval_idiomalign.tasks.task import Rows


class Presentation(Protocol):
    def baselines(self, task: Any, rows: Rows) -> dict[str, Subtasks]:
        """What players that do not understand the question score on `rows`."""

    def blocks(self, task: Any, outcomes: Sequence[RunResult]) -> list[Block]:
        """The report on runs of a task with one measure."""


PRESENTATIONS: dict[str, Presentation] = {
    "match": match,
    "mcq": mcq,
    "generation": generation,
    "lotbench": game,
    "lotbench_choice": recognition,
    "lotbench_daeso": judging,
}
