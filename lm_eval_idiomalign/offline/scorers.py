"""Turns replies into evidence with the embedder and the judge that the user chose."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from tqdm import tqdm

from lm_eval_idiomalign.asking.store import ReplyStore, reuse_setting
from lm_eval_idiomalign.asking.tally import USAGE
from lm_eval_idiomalign.catalogue.task import Responses, Scorer, Settings, Task
from lm_eval_idiomalign.core.settings import ASKING_KEYS, KEYS, setting
from lm_eval_idiomalign.core.text import digest
from lm_eval_idiomalign.offline.saving import LoggedLeaf

if TYPE_CHECKING:
    from lm_eval_idiomalign.harness.models.model import Session

SCORER_KEYS = tuple(
    key
    for key in KEYS
    if key.startswith("idiomalign_") and any(word in key for word in ("embedder", "judge", "lexicon"))
)


def has_scorer(task: Task) -> bool:
    return type(task).open_scorer is not Task.open_scorer


class Scorers:
    """The embedder and judge of one `score`. `command` names it, so that a repeat resumes the judging."""

    def __init__(self, settings: Settings, command: object) -> None:
        self.settings, self._command = settings, command
        self._session: Session | None = None

    @property
    def chosen(self) -> bool:
        """Whether the user named an embedder, a judge or a lexicon."""
        return any(setting(key, self.settings) for key in SCORER_KEYS)

    def measure(
        self,
        task: Task,
        leaves: Mapping[str, LoggedLeaf],
        responses: Mapping[str, Sequence[Responses]],
        settings: Settings,
    ) -> Scorer:
        """Give each leaf its evidence. `settings` name the dataset too."""
        scorer = task.open_scorer(settings)
        if judged := getattr(task, "judged", False):
            scorer = self._with_judge(task, scorer, settings, next(iter(leaves)))
        for name, leaf in tqdm(leaves.items(), f"Scoring {task.name}", delay=3, leave=False, disable=None):
            if self._session:
                self._session.task = name
            leaf.evidence = task.measure(leaf.rows, responses[name], scorer)
            if judged and self._session:
                [judge] = self._session.models
                usage = {"judge_usage": {key: judge.usage[name][key] for key in USAGE}}
                leaf.config = leaf.config | {"metadata": leaf.config["metadata"] | usage}
        return scorer

    def finish(self) -> None:
        """Marks the judge's run as finished. Call it once the results are saved."""
        if self._session:
            self._session.store.finish()

    def _with_judge(self, task: Task, scorer: Scorer, settings: Settings, first_leaf: str) -> Scorer:
        # Late, because the harness takes seconds to import.
        from lm_eval_idiomalign.harness.models.model import Session
        from lm_eval_idiomalign.harness.tasks.generation import with_judge

        if self._session is None:
            name = digest(["score", self._command, [str(setting(key, settings)) for key in SCORER_KEYS]], 32)
            asking = {key: settings.get(key) for key in ASKING_KEYS}
            self._session = Session(ReplyStore(name, reuse_setting(settings)), asking)
        self._session.task = first_leaf
        return with_judge(task, scorer, settings, self._session)
