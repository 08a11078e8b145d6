"""What a row of the catalogue says of its task. Each protocol is a subclass, and each variant an instance."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, ClassVar, NamedTuple

import msgspec

from lm_eval_idiomalign.catalogue.evidence import Evidence
from lm_eval_idiomalign.catalogue.metric import Metric
from lm_eval_idiomalign.catalogue.slicing import WHOLE, Slicing
from lm_eval_idiomalign.catalogue.sources import Sources
from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.signature import Signature, with_scoring_version

Settings = Mapping[str, Any]
"""The keys of `--metadata`. One that is absent falls back on its environment variable."""
Metrics = Mapping[str, float | None]
"""An item's scores. None where a metric does not apply to it."""
Rows = Mapping[str, Sequence[Any]]
"""A task's items, by leaf."""
Responses = Sequence[Any]
"""What the model gave for one item: a logged reply to each prompt, or a log-likelihood to each option."""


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


@dataclass(frozen=True)
class Scorer:
    """What turns responses into evidence, such as an embedder. Most tasks need nothing."""

    signature: Signature = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Task:
    name: str
    about: str
    slicing: Slicing = WHOLE

    protocol: ClassVar[str]
    template: ClassVar[str] = "reply"
    """How the harness asks it: `reply`, `likelihood`, `game` or `judging`."""
    row_type: ClassVar[type]
    evidence: ClassVar[type[Evidence]]
    scoring_version: ClassVar[int]
    """Rises with any change that can move a score. A new metric moves none."""
    data_setting: ClassVar[str]
    data_option: ClassVar[str]
    """The option of `verify` that gives `data_setting`."""
    hash_key: ClassVar[str] = "data"
    """The signature's field for the data's hash."""
    facts: ClassVar[tuple[str, ...]]
    """The signature's fields that a reader must see beside a ranking."""
    unit: ClassVar[int] = 1
    """So many neighbouring rows are scored together, and are never parted."""
    takes_examples: ClassVar[bool] = False
    answer_cue: ClassVar[str] = ""
    """What follows the prompt, in the model's own turn."""

    # Variants that a setting chooses

    def configured(self, settings: Settings) -> "Task":
        """The task as a run with these settings asks and scores it."""
        return self

    def as_signed(self, signature: Signature) -> "Task":
        """The task as it was for the stored scores with this signature."""
        return self

    # Data

    def open(self, settings: Settings) -> TaskData:
        raise NotImplementedError

    def candidates(self, sources: Sources, claimed: Signature) -> list[Settings]:
        """The settings that open each dataset on which stored scores may have been made."""
        return [{self.data_setting: spec} for spec in sources.specs(self.data_setting)]

    def released_leaves(self) -> list[str]:
        """The leaves on the default data, known without reading it."""
        return [self.name]

    def languages(self, leaf: str) -> tuple[str, str] | None:
        return self.slicing.languages(self.name, leaf)

    def members(self, leaves: Iterable[str]) -> dict[str, list[str]]:
        return self.slicing.members(self.name, leaves)

    def doc(self, row: Any) -> dict[str, Any]:
        """A row as the harness logs it."""
        return dict(msgspec.to_builtins(row))

    def row(self, doc: Mapping[str, Any]) -> Any:
        return msgspec.convert(doc, self.row_type)

    def place(self, row: Any) -> Place:
        return Place(row.id, row.id)

    # Prompts

    def prompts(self, row: Any, signature: Signature) -> list[str]:
        """The item's prompts. As an example for another item's n-th prompt, it shows its own n-th."""
        raise NotImplementedError

    def continuations(self, row: Any) -> Sequence[str]:
        """The texts whose likelihoods after the prompt are compared."""
        return ()

    def target(self, row: Any) -> str:
        """The right response, as an example shows it."""
        raise NotImplementedError

    def examples(self, rows: Sequence[Any], settings: Settings) -> Sequence[Any]:
        """A leaf's rows in the order from which examples are drawn."""
        return rows

    def idioms(self, row: Any) -> set[str]:
        """An item's examples share none of these with it."""
        return set()

    def stop_text(self, row: Any, examples: int) -> str | None:
        """How the next question opens. A model without a chat template goes on to write it."""
        return None

    # Scoring: responses become evidence, and evidence becomes scores.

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

    def open_scorer(self, settings: Settings) -> Scorer:
        return Scorer()

    def find_scorer(self, signature: Signature, sources: Sources) -> Scorer | None:
        """The scorer that stored scores name, or None if `sources` lacks it."""
        return Scorer()

    def measure(self, rows: Sequence[Any], responses: Sequence[Responses], scorer: Scorer) -> list[Any]:
        """Each row's evidence. This is the only step that may cost more than reading."""
        return [self.recall(row, given, ()) for row, given in zip(rows, responses, strict=True)]

    def measure_again(self, rows: Sequence[Any], evidence: Sequence[Any], scorer: Scorer) -> list[Any]:
        """Today's evidence from that of an older scoring version."""
        return list(evidence)

    def readings(self, row: Any, evidence: Any) -> list[str] | None:
        """What the harness logs as `filtered_resps`. None logs the responses as they are."""
        return None

    def recall(self, row: Any, responses: Responses, readings: Sequence[Any]) -> Any:
        """The evidence in a logged sample."""
        raise NotImplementedError

    def replies(self, evidence: Any) -> list[str]:
        """The model's own texts in the evidence."""
        return []

    def answers(self, row: Any, evidence: Any) -> Sequence[object]:
        """What the model answered to each prompt, however it put it. Equal answers compare equal."""
        return self.readings(row, evidence) or self.replies(evidence)

    def score(self, rows: Sequence[Any], evidence: Sequence[Any], signature: Signature) -> list[Metrics]:
        """Each row's scores. `rows` are whole units of one leaf, in its order."""
        raise NotImplementedError

    def audit(
        self, rows: Sequence[Any], evidence: Sequence[Any], scorer: Scorer | None, tolerance: float
    ) -> None:
        """Measure the evidence again, as far as `scorer` allows, and refuse it if it differs."""

    def unchecked(self, signature: Signature, scorer: Scorer | None) -> list[str]:
        """Notes on the parts of the evidence that `audit` cannot check."""
        return []

    # Signature

    def signature(self, data: TaskData, chosen: Signature) -> Signature:
        """What is measured. `chosen` holds what the user picked, such as the embedder or the judge.

        In a run that is the scorer's signature. For stored scores it is their own signature.
        """
        return data.signature | self.asking(chosen) | self.scoring(chosen)

    def asking(self, chosen: Signature) -> Signature:
        """The fields that say what the model was asked. Rescoring cannot change them."""
        return {}

    def scoring(self, chosen: Signature) -> Signature:
        """The fields that say how responses are scored today."""
        return {"scoring_version": str(self.scoring_version)}

    def scored_as_today(self, signature: Signature) -> bool:
        """False under an older scoring version."""
        version = with_scoring_version(signature)["scoring_version"]
        if version not in map(str, range(1, self.scoring_version + 1)):
            raise IdiomAlignError(
                f"{self.name} was scored under scoring version {version[:20]!r}, and this program knows "
                f"versions up to {self.scoring_version}. Upgrade lm-eval-idiomalign."
            )
        return version == str(self.scoring_version)

    def asked_as_today(self, signature: Signature) -> bool:
        """False where an older protocol had other prompts or rules."""
        return True

    def unsubmittable(self, signature: Signature) -> str | None:
        """Why `submit` and `verify` refuse scores with this signature."""
        return None

    def caveats(self, signature: Signature) -> list[str]:
        """What a reader of these scores must be told."""
        return []


@cache
def variant(task: Task, **changes: Any) -> Any:
    """`task` with other fields. Equal changes give the same object, so its leaves share what it caches."""
    return replace(task, **changes)
