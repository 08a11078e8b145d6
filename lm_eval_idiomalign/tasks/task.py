"""A task is data, a prompt and a scorer. Each protocol's folder has its own three, and lists its tasks."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import msgspec

from lm_eval_idiomalign.core.signature import Signature
from lm_eval_idiomalign.readers import revisions
from lm_eval_idiomalign.tasks.evidence import Evidence, ReplyEvidence
from lm_eval_idiomalign.tasks.slicing import WHOLE, Slicing

if TYPE_CHECKING:
    from lm_eval_idiomalign.models.model import Model, Session
    from lm_eval_idiomalign.tasks.record import Framing
    from lm_eval_idiomalign.tasks.sources import Sources

Settings = Mapping[str, Any]
"""The keys of `--metadata`. One that is absent falls back on its environment variable."""
Metrics = Mapping[str, float | None]
"""An item's scores. None where a metric does not apply to it."""
Rows = Mapping[str, Sequence[Any]]
"""A task's items, by subtask."""


class Metric(NamedTuple):
    about: str
    higher_is_better: bool = True
    is_difference: bool = False
    scale: int = 100
    """Pages show the value times this."""
    decimals: int = 1
    highest: float = 1
    in_every_subtask: bool = False
    """Whether a group goes without it unless each of its subtasks has a value."""


REFUSED = Metric("Prompts that the provider's filter turned down. They count as invalid or empty too.", False)


class Place(NamedTuple):
    id: str
    cluster: str
    """Items of one cluster are not independent."""
    source: str = ""
    target: str = ""
    """Empty, like `source`, where the task has no directions."""


class TaskData(NamedTuple):
    rows: Rows
    signature: Signature
    """The fields that name the data."""


class Part:
    """One of a task's three parts. Each is a frozen dataclass, and these methods return changed copies."""

    def configured(self, settings: Settings) -> Any:
        """As a run with these settings has it."""
        return self

    def as_signed(self, signature: Signature) -> Any:
        """As it was for the stored scores with this signature."""
        return self

    def opened(self, task: Task, settings: Settings, rows: Sequence[Any]) -> Any:
        """With what it needs for `rows`, those of all ranks. This comes before any call to a model."""
        return self

    def with_judge(self, session: Session) -> Any:
        """An opened part with its judge, loaded and checked."""
        return self

    @property
    def signed(self) -> Signature:
        """Its fields in a signature."""
        return {}

    def caveats(self, signature: Signature) -> list[str]:
        """What a reader of these scores must be told."""
        return []


class Data(Part):
    row_type: type
    setting: ClassVar[str]
    option: ClassVar[str]
    """The option of `verify` that gives `setting`."""
    hash_key: ClassVar[str] = "data"
    """The signature's field for the data's hash."""
    unit: ClassVar[int] = 1
    """So many neighbouring rows are scored together, and are never parted."""
    slicing: Slicing = WHOLE

    def open(self, task: str, settings: Settings) -> TaskData:
        raise NotImplementedError

    def candidates(self, sources: Sources, claimed: Signature) -> list[Settings]:
        """The settings that open each dataset on which stored scores may have been made."""
        return [{self.setting: spec} for spec in sources.specs(self.setting)]

    def released(self, task: str) -> list[str]:
        """The subtasks on the default data, known without reading it."""
        return [task]

    def doc(self, row: Any) -> dict[str, Any]:
        """A row as the harness logs it."""
        return dict(msgspec.to_builtins(row))

    def place(self, row: Any) -> Place:
        return Place(row.id, row.id)

    def examples(self, rows: Sequence[Any], settings: Settings) -> Sequence[Any]:
        """A subtask's rows in the order from which examples are drawn."""
        return rows

    def idioms(self, row: Any) -> set[str]:
        """An item's examples share none of these with it."""
        return set()


class Prompt(Part):
    kind: str = "reply"
    """Its YAML template: `reply`, `likelihood`, or a dialogue's own."""
    cue: str = ""
    """What follows the prompt, in the model's own turn."""
    takes_examples: bool = False
    pictures: bool = False
    conditions: tuple[str, ...] = ()
    """The names of an item's prompts, where they have any."""
    older: bool = False
    """Whether this stands for an older protocol, which had other prompts or rules."""

    def texts(self, row: Any) -> list[str]:
        """The item's prompts. As an example for another item's n-th prompt, it shows its own n-th."""
        return [row.prompt]

    def continuations(self, row: Any) -> Sequence[str]:
        """The texts whose likelihoods after the prompt are compared."""
        return ()

    def target(self, row: Any) -> str:
        """The right response, as an example shows it."""
        return str(row.target)

    def stop_text(self, row: Any, examples: int) -> str | None:
        """How the next question opens. A model without a chat template goes on to write it."""
        return None


class Dialogue(Prompt):
    """Writes its next prompts from the replies so far."""

    def converse(self, model: Model, rows: Sequence[Any], settings: Any, framing: Framing) -> list[str]:
        """One response to each row. `settings` are those of generation."""
        raise NotImplementedError

    def check(self, values: Mapping[str, Sequence[Any]]) -> None:
        """Refuse the scores of all ranks together, if they measure something else than the model."""


class Scorer(Part):
    """Responses become evidence, and evidence becomes scores."""

    evidence: type[Evidence] = ReplyEvidence
    first_version: ClassVar[int] = 1
    """Raise it with any change of its own that can move a score. A new metric moves none."""
    readers: tuple[str, ...] = ()
    has_tools: ClassVar[bool] = False
    """Whether a user can choose what measures the evidence, such as an embedder."""
    judged: bool = False

    @property
    def metrics(self) -> Mapping[str, Metric]:
        raise NotImplementedError

    @property
    def shown(self) -> Sequence[str]:
        """The metrics in the main tables. Runs are ranked by the first."""
        return list(self.metrics)

    @property
    def compared(self) -> Sequence[str]:
        """The metrics on which runs are tested against each other."""
        return self.shown[:1]

    @property
    def ranked(self) -> bool:
        """False where no metric can be trusted to order runs."""
        return True

    @property
    def incidental(self) -> tuple[str, ...]:
        """The fields of its signature on which the shown metrics do not depend."""
        return ()

    def counts(self, values: Mapping[str, Sequence[float | None]]) -> dict[str, int]:
        """Numbers of a subtask's items, for the results."""
        return {}

    @property
    def version(self) -> int:
        return self.first_version + revisions(*self.readers)

    @property
    def signed(self) -> Signature:
        return {"scoring_version": str(self.version)}

    def found(self, task: Task, signature: Signature, sources: Sources) -> Scorer:
        """With the tools that stored scores name, as far as `sources` has them."""
        return self

    def measure(self, rows: Sequence[Any], evidence: Sequence[Any]) -> list[Any]:
        """New or older evidence, with all that today's scores need. Only this may cost more than reading."""
        return list(evidence)

    def readings(self, row: Any, evidence: Any) -> list[str] | None:
        """What the harness logs as `filtered_resps`. None logs the responses as they are."""
        return None

    def answers(self, row: Any, evidence: Any) -> Sequence[Any]:
        """What the model answered to each prompt, however it put it. Equal answers compare equal."""
        return self.readings(row, evidence) or evidence.replies

    def score(self, rows: Sequence[Any], evidence: Sequence[Any], signature: Signature) -> list[Metrics]:
        """Each row's scores. `rows` are whole units of one subtask, in its order."""
        raise NotImplementedError

    def audit(self, rows: Sequence[Any], evidence: Sequence[Any], tolerance: float) -> None:
        """Measure the evidence again, as far as the tools at hand allow, and refuse it if it differs."""

    def unchecked(self, signature: Signature) -> list[str]:
        """Notes on the parts of the evidence that `audit` cannot check."""
        return []

    def unsubmittable(self, signature: Signature) -> str | None:
        """Why `submit` and `verify` refuse scores with this signature."""
        return None


@dataclass(frozen=True)
class Task:
    name: str
    about: str
    protocol: str
    data: Data
    prompt: Prompt
    scorer: Scorer

    def configured(self, settings: Settings) -> Task:
        return self._with_each(lambda part: part.configured(settings))

    def as_signed(self, signature: Signature) -> Task:
        return self._with_each(lambda part: part.as_signed(signature))

    def opened(self, settings: Settings, rows: Sequence[Any]) -> Task:
        return self._with_each(lambda part: part.opened(self, settings, rows))

    def with_judge(self, session: Session) -> Task:
        return self._with_each(lambda part: part.with_judge(session))

    def open(self, settings: Settings) -> TaskData:
        return self.data.open(self.name, settings)

    def signature(self, data: TaskData) -> Signature:
        """What is measured. `tasks.record` adds how the model was run."""
        return data.signature | self.prompt.signed | self.scorer.signed

    def caveats(self, signature: Signature) -> list[str]:
        return [note for part in (self.data, self.prompt, self.scorer) for note in part.caveats(signature)]

    def languages(self, subtask: str) -> tuple[str, str] | None:
        return self.data.slicing.languages(self.name, subtask)

    def members(self, subtasks: Iterable[str]) -> dict[str, list[str]]:
        return self.data.slicing.members(self.name, subtasks)

    @property
    def metrics(self) -> Mapping[str, Metric]:
        return self.scorer.metrics

    @property
    def headline(self) -> str:
        return self.scorer.shown[0]

    def _with_each(self, change: Callable[[Part], Any]) -> Task:
        return replace(self, data=change(self.data), prompt=change(self.prompt), scorer=change(self.scorer))
