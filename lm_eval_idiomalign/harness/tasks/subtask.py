"""One subtask of any of our tasks, as the harness runs it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

import pyarrow as pa
from datasets import Dataset

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.secrets import hide_in_logs
from lm_eval_idiomalign.core.text import digest
from lm_eval_idiomalign.harness.compat import evaluator
from lm_eval_idiomalign.harness.compat.evaluator import Request, RoutedTask
from lm_eval_idiomalign.harness.run import answer_requests
from lm_eval_idiomalign.harness.tasks.config import (
    WORDING,
    check_loaded_with_call_settings,
    completed,
    named_task,
    wording_label,
)
from lm_eval_idiomalign.models import decoding
from lm_eval_idiomalign.models.model import Model
from lm_eval_idiomalign.models.tally import Tally
from lm_eval_idiomalign.results.result import FILTER, TaskResult
from lm_eval_idiomalign.results.scored import Scored
from lm_eval_idiomalign.tasks.record import Framing, answering, run_record
from lm_eval_idiomalign.tasks.sampling import Doc, Examples, chosen_rows, rank_share
from lm_eval_idiomalign.tasks.task import Dialogue, Metrics

evaluator.install(answer_requests)
# Someone else's task may call the server before ours does, and its failure would log the key.
hide_in_logs()


class Subtask(RoutedTask):
    """In the YAML, `dataset_path` names the task and `dataset_name` the slice of its data."""

    def __init__(self, config: dict[str, Any]) -> None:
        self.task = named_task(config)
        self.reworded = not WORDING.isdisjoint(config)
        self.cap_given = False
        self._prompts = cache(lambda item: self.task.prompt.texts(self.rows[item]))
        self._item_scores: dict[str, Metrics] = {}
        self._prompt_index = 0
        super().__init__(config=completed(config, self.task))
        docs = dict(zip(self.rows, self.docs, strict=True))
        pool = [
            docs[row.id] for row in self.task.data.examples(list(self.rows.values()), self.config.metadata)
        ]
        self.sampler = Examples(self.task_name, pool, lambda doc: self.task.data.idioms(self.rows[doc["id"]]))
        if self.config.generation_kwargs is not None:
            cap = {key: value for key, value in self.config.metadata.items() if key == "max_gen_toks"}
            self.set_config("generation_kwargs", cap, update=True)

    def set_config(self, key: str, value: Any, update: bool = False) -> None:
        self.reworded = self.reworded or key in WORDING
        if key == "generation_kwargs" and update:
            self.cap_given = self.cap_given or decoding.gives_cap(value)
            value, update = decoding.merged(self.config.generation_kwargs, value), False
        super().set_config(key, value, update)

    # Data

    def download(self, *args: Any, **kwargs: Any) -> None:
        self.data = self.task.open(self.config.metadata)
        part = self.config.dataset_name
        rows = self.data.rows.get(f"{self.task.name}_{part}" if part else self.task.name)
        if not rows:
            among = " among idiomalign_languages" if "languages" in self.data.signature else ""
            present = ", ".join(subtask.removeprefix(f"{self.task.name}_") for subtask in self.data.rows)
            raise IdiomAlignError(
                f"{self.task_name}: the dataset has no rows for {part}{among}. It has: {present}."
            )
        self.rows = {row.id: row for row in rows}
        self.docs = [self.task.data.doc(row) for row in rows]
        # Without a fingerprint, datasets pickles the table, which fails if pyarrow is outside site-packages.
        self.dataset = {"test": Dataset(pa.Table.from_pylist(self.docs), fingerprint=digest(self.task_name))}

    def fewshot_docs(self) -> None:
        """None, or the harness would convert every row for a sampler that `__init__` then replaces."""

    def doc_iterator(
        self,
        *,
        rank: int = 0,
        limit: int | None = None,
        world_size: int = 1,
        samples: list[int] | None = None,
    ) -> Iterator[tuple[int, Doc]]:
        chosen = chosen_rows(self.task_name, len(self.docs), self.task.data.unit, limit, samples)
        # The evaluator takes a doc's id for its place in `samples`.
        ids = {position: place for place, position in enumerate(samples or chosen)}
        return ((ids[at], self.docs[at]) for at in rank_share(chosen, self.task.data.unit, rank, world_size))

    # Prompts

    def doc_to_text(self, doc: Doc, doc_to_text: Any = None) -> Any:
        if doc_to_text or self.config.doc_to_text:
            return super().doc_to_text(doc, doc_to_text)
        return self._prompts(doc["id"])[self._prompt_index]

    def doc_to_target(self, doc: Doc, doc_to_target: Any = None) -> Any:
        if doc_to_target or self.config.doc_to_target:
            return super().doc_to_target(doc, doc_to_target)
        row = self.rows[doc["id"]]
        target, options = self.task.prompt.target(row), self.task.prompt.continuations(row)
        return options.index(target) if options else target

    def build_all_requests(
        self,
        *,
        limit: int | None = None,
        samples: list[int] | None = None,
        rank: int = 0,
        world_size: int = 1,
        system_instruction: str | None = None,
        apply_chat_template: bool = False,
        fewshot_as_multiturn: bool = False,
        chat_template: Callable[..., Any] | None = None,
        **_: Any,
    ) -> None:
        """Never from `--cache_requests`, whose key ignores the data and the generation settings."""
        check_loaded_with_call_settings(self.task_name, self.config.metadata)
        examples, seed = self.config.num_fewshot or 0, self.sampler.seed
        if chat_template and self.OUTPUT_TYPE == "multiple_choice" and not self.config.gen_prefix:
            chat_template = answering(chat_template)  # As a cue would have it.
        self.framing = Framing(
            system_instruction, chat_template, apply_chat_template, fewshot_as_multiturn, examples, seed
        )
        by_rank = [
            list(self.doc_iterator(rank=each, limit=limit, world_size=world_size, samples=samples))
            for each in range(world_size)
        ]
        # In the order in which the harness gathers the ranks' scores.
        self._all_rows = [self.rows[doc["id"]] for own in by_rank for _, doc in own]
        # The harness builds every task's requests before it sends any, so a failure here costs nothing.
        self.task = self.task.opened(self.config.metadata, self._all_rows)
        # The harness fails on a rank with no request, and pads other tasks' requests for an uneven one.
        lacking = by_rank[0][len(by_rank[rank]) :]
        self._requests = self.submit(
            [request for doc_id, doc in by_rank[rank] for request in self._requests_for(doc_id, doc)],
            fillers=[request for _, doc in lacking for request in self._requests_for(-1, doc)],
        )

    def _requests_for(self, doc_id: int, doc: Doc) -> list[Any]:
        framing, conditions = self.framing, self.task.prompt.conditions
        examples, chat = framing.examples, framing.chat
        requests = []
        for index in range(len(self._prompts(doc["id"]))):
            self._prompt_index = index
            # A user's own doc_to_text tells an item's prompts apart by this field.
            self.sampler.fields = {"condition": conditions[index]} if conditions else {}
            asked = doc | self.sampler.fields
            context = self.fewshot_context(
                asked, examples, framing.system, chat, framing.turns, framing.template, self._cue(asked)
            )
            built = self.construct_requests(
                doc=asked, ctx=context, metadata=(self.task_name, doc_id, 1), apply_chat_template=chat
            )
            requests += built if isinstance(built, list) else [built]
        self._prompt_index = 0
        opening = None if chat else self.task.prompt.stop_text(self.rows[doc["id"]], examples)
        for index, request in enumerate(requests):
            request.idx = index
            if opening and request.request_type == "generate_until":
                stops = decoding.stop_strings(request.args[1])
                request.args[1]["until"] = [*stops, self.config.fewshot_delimiter + opening]
        return requests

    def _cue(self, doc: Doc) -> str | None:
        """Only a user's own cue can be a template."""
        return self.doc_to_prefix(doc) if self.reworded else self.config.gen_prefix

    # Scoring

    def answer_in(self, request: Request, reply: str) -> object:
        scorer, row = self.task.scorer, self.rows[request.doc["id"]]
        replies = [reply] * len(self._prompts(row.id))
        return scorer.answers(row, scorer.evidence.of(row, replies))[request.idx]

    def measure(self, responses: Mapping[int, Any]) -> None:
        """Turn this rank's responses, by their request's id, into evidence. A judge is asked here."""
        self._asked: dict[str, list[Request]] = {}
        for request in self._requests:
            self._asked.setdefault(request.doc["id"], []).append(request)
        # A log-likelihood comes with a flag that no task reads.
        given = [
            [responses[id(r)] if r.kind == "generate_until" else responses[id(r)][0] for r in requests]
            for requests in self._asked.values()
        ]
        scorer, rows = self.task.scorer, [self.rows[item] for item in self._asked]
        self._evidence = scorer.measure(rows, list(map(scorer.evidence.of, rows, given)))

    def record(self, model: Model, judges: Sequence[Tally]) -> None:
        """Save how this subtask was run with its config, which the harness writes to the results."""
        run, metadata = run_record(
            self.task_name, self.framing, self.config.generation_kwargs, model.tally, judges
        )
        custom = {"prompt": "custom", "wording": wording_label(self.config)} if self.reworded else {}
        self.result = TaskResult(self.task, self.task.signature(self.data) | custom | run)
        self.config.metadata |= metadata | self.result.metadata | {"local": model.back_end.is_local}

    def apply_filters(self) -> None:
        """Scores all of this rank's rows at once, since a score can depend on a whole unit."""
        for request in self.instances:
            request.filtered_resps[FILTER] = request.resps[0]
        if self._asked:
            self.result.add(self.task_name, [self.rows[item] for item in self._asked], self._evidence)
        for row, given, scores in self.result.items():
            self._item_scores[row.id] = scores
            readings = self.task.scorer.readings(row, given) or ()
            for request, reading in zip(self._asked[row.id], readings, strict=False):
                request.filtered_resps[FILTER] = reading

    def process_results(self, doc: Doc, results: Sequence[Any]) -> Any:
        return super().process_results(doc, results) if self.predict_only else self._item_scores[doc["id"]]

    def aggregate(self, raw_metrics: dict[tuple[str, str], list[Any]]) -> tuple[dict[str, Any], int]:
        values = {metric: own for (metric, _), own in raw_metrics.items()}
        if isinstance(self.task.prompt, Dialogue):
            self.task.prompt.check(values)
        self.result.scored[self.task_name] = Scored(list(map(self.task.data.place, self._all_rows)), values)
        columns = self.result.columns([self.task_name])
        return columns, columns.pop("sample_len")
