"""What a run would ask, worked out from the tasks alone. It equals the harness's with a chat template."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.settings import check_metadata
from lm_eval_idiomalign.models import decoding
from lm_eval_idiomalign.tasks.idiom_data import IdiomData
from lm_eval_idiomalign.tasks.registry import BUNDLES, owner, task_named
from lm_eval_idiomalign.tasks.sampling import Doc, Examples, chosen_rows
from lm_eval_idiomalign.tasks.slicing import subtasks_under
from lm_eval_idiomalign.tasks.task import Rows, Settings, Task, TaskData

Turns = tuple[str, ...]
"""Each example's prompt and answer, and then the item's prompt."""


class Job(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The fields have the names of the harness's own arguments."""

    tasks: Annotated[list[str], Meta(min_length=1)]
    model: str = ""
    metadata: dict[str, Any] = {}
    limit: Annotated[int, Meta(ge=1)] | None = None
    num_fewshot: Annotated[int, Meta(ge=0)] = 0
    seed: int = decoding.STOCK_SEED
    gen_kwargs: dict[str, Any] = {}
    system_instruction: str | None = None

    @classmethod
    def of(cls, tasks: str | Sequence[str], **fields: Any) -> "Job":
        """From a user's arguments. None stands for the default."""
        names = map(str.strip, (tasks if isinstance(tasks, str) else ",".join(tasks)).split(","))
        given = {key: value for key, value in fields.items() if value is not None}
        try:
            plain = msgspec.to_builtins(given | {"tasks": list(filter(None, names))}, enc_hook=str)
            job = msgspec.convert(plain, cls)
        except msgspec.ValidationError as error:
            raise IdiomAlignError(f"Bad argument. {error}".replace("`$.", "`")) from None
        check_metadata(job.metadata)
        cap = job.generation_kwargs["max_gen_toks"]
        if not (isinstance(cap, int) and cap > 0):
            raise IdiomAlignError(f"max_gen_toks must be a whole number of tokens, not {cap!r}.")
        return job

    @property
    def generation_kwargs(self) -> dict[str, Any]:
        try:
            return decoding.merged({"until": [], "max_gen_toks": decoding.DEFAULT_CAP}, self.gen_kwargs)
        except IdiomAlignError:
            raise
        except (TypeError, ValueError):
            raise IdiomAlignError("The temperature in gen_kwargs must be a number.") from None

    def messages(self, turns: Turns) -> list[dict[str, str]]:
        system = [{"role": "system", "content": self.system_instruction}] if self.system_instruction else []
        return system + [
            {"role": "assistant" if n % 2 else "user", "content": text} for n, text in enumerate(turns)
        ]

    def open(self, *, unshuffled: bool = False) -> list["Part"]:
        """`unshuffled` gives the multiple-choice items in their stored order, as release 0.2.0 asked them."""
        wanted: dict[str, list[str]] = {}
        for name in (member for given in self.tasks for member in BUNDLES.get(given, [given])):
            wanted.setdefault(owner(name).name, []).append(name)
        return [self._part(task_named(task), names, unshuffled) for task, names in wanted.items()]

    def _part(self, task: Task, names: Sequence[str], unshuffled: bool) -> "Part":
        task = task.configured(self.metadata)
        if unshuffled and isinstance(task.data, IdiomData):
            task = replace(task, data=replace(task.data, shuffled=False))
        data = task.open(self.metadata)
        members = task.members(data.rows)
        if unknown := [name for name in names if name not in members and name not in data.rows]:
            raise IdiomAlignError(
                f"{unknown[0]} is no task on this data. {task.name} has: {', '.join([*members, *data.rows])}."
            )
        subtasks = {subtask for name in names for subtask in subtasks_under(name, members)}
        rows = {
            subtask: own[: len(chosen_rows(subtask, len(own), task.data.unit, self.limit, None))]
            for subtask, own in data.rows.items()
            if subtask in subtasks
        }
        examples = self.num_fewshot if task.prompt.takes_examples else 0
        return Part(task, data, rows, examples, self.seed, self.metadata)


def check_data(task: Task, data: TaskData, due: str | None, made: str) -> None:
    """Refuse `data` unless it has the hash `due`, that of the data from which the replies were `made`."""
    if (found := data.signature[task.data.hash_key]) != due:
        raise IdiomAlignError(
            f"The replies are for other data: {task.name} was {made} data with the hash {due}, and the data "
            f"here has {found}. Name it with {task.data.option}."
        )


@dataclass
class Part:
    """One task of a job."""

    task: Task
    data: TaskData
    rows: Rows
    examples: int
    seed: int | None
    settings: Settings

    def turns(self, subtask: str) -> Iterator[list[Turns]]:
        """For each of the subtask's rows, one conversation to a prompt."""
        task = self.task
        if not self.examples:
            return ([(prompt,) for prompt in task.prompt.texts(row)] for row in self.rows[subtask])
        pool = task.data.examples(self.data.rows[subtask], self.settings)
        docs = {row.id: {"id": row.id, "row": row, "prompts": task.prompt.texts(row)} for row in pool}
        sampler = Examples(subtask, list(docs.values()), lambda doc: task.data.idioms(doc["row"]))
        sampler.set_rnd(self.seed)

        def conversations(doc: Doc) -> list[Turns]:
            shown = [(d["prompts"], task.prompt.target(d["row"])) for d in sampler.sample(self.examples, doc)]
            return [
                (*(text for prompts, answer in shown for text in (prompts[n], answer)), prompt)
                for n, prompt in enumerate(doc["prompts"])
            ]

        return (conversations(docs[row.id]) for row in self.rows[subtask])

    @cached_property
    def size(self) -> int:
        return sum(map(len, self.rows.values()))
