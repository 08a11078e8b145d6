"""The embedder and the judge of one `score`."""

import re
from collections.abc import Mapping
from functools import partial

from lm_eval_idiomalign.core.settings import KEYS, setting
from lm_eval_idiomalign.models.model import Session
from lm_eval_idiomalign.results.result import TaskResult
from lm_eval_idiomalign.results.saving import Log
from lm_eval_idiomalign.tasks.record import usage_record
from lm_eval_idiomalign.tasks.task import Settings

SCORER_KEYS = tuple(key for key in KEYS if re.match("idiomalign_.*(embedder|judge)", key))


class Scorers:
    """`command` names it, so that a repeat resumes the judging."""

    def __init__(self, settings: Settings, command: object) -> None:
        self.settings, self._command = settings, command
        self._session: Session | None = None

    @property
    def chosen(self) -> bool:
        """Whether the user named an embedder or a judge."""
        return any(setting(key, self.settings) for key in SCORER_KEYS)

    def measure(self, result: TaskResult, logs: Mapping[str, Log], settings: Settings) -> None:
        """Score a result's replies with the tools that `settings` name. They name the dataset too."""
        task = result.task
        rows = [row for own in result.rows.values() for row in own]
        scorer = task.scorer.configured(settings).opened(task, settings, rows)
        if not scorer.judged:
            result.rescore(scorer)
            return
        # Late, because the harness takes seconds to import.
        from lm_eval_idiomalign.harness.back_ends import adapter

        name = "score", self._command, [str(setting(key, settings)) for key in SCORER_KEYS]
        session = self._session = self._session or Session.named(adapter, name, settings)
        session.subtask = next(iter(result.rows))
        result.rescore(scorer.with_judge(session), partial(setattr, session, "subtask"))
        for subtask in result.rows:
            logs[subtask].config["metadata"] |= usage_record(
                subtask, "judge_usage", [session.models[0].tally]
            )

    def finish(self) -> None:
        """Marks the judge's run as finished. Call it once the results are saved."""
        if self._session:
            self._session.store.finish()
