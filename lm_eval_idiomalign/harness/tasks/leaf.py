"""A leaf of any task that is asked by reply or by likelihood."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any

import pyarrow as pa
from datasets import Dataset

from lm_eval_idiomalign import __version__
from lm_eval_idiomalign.catalogue.task import Metrics, Scorer
from lm_eval_idiomalign.core import judge_check
from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.judge_check import judge_figures
from lm_eval_idiomalign.core.signature import Signature
from lm_eval_idiomalign.core.stats import Scores, estimate
from lm_eval_idiomalign.core.text import digest
from lm_eval_idiomalign.harness.compat import errors, evaluator
from lm_eval_idiomalign.harness.compat.evaluator import Request, RoutedTask
from lm_eval_idiomalign.harness.models import decoding
from lm_eval_idiomalign.harness.models.backends import BackEnd, context_text
from lm_eval_idiomalign.harness.models.model import Model, Session
from lm_eval_idiomalign.harness.models.prompts import Prompt
from lm_eval_idiomalign.harness.run import answer_requests
from lm_eval_idiomalign.harness.tasks import shares
from lm_eval_idiomalign.harness.tasks.columns import FILTER, columns
from lm_eval_idiomalign.harness.tasks.config import (
    WORDING,
    check_loaded_with_call_settings,
    completed,
    named_task,
    wording_label,
)
from lm_eval_idiomalign.harness.tasks.fewshot import Doc, Examples
from lm_eval_idiomalign.harness.tasks.framing import Framing
from lm_eval_idiomalign.harness.tasks.generation import ask_judges, with_judge

evaluator.install(answer_requests)
# Someone else's task may call the server before ours does, and its failure would log the key.
errors.install()


class Leaf(RoutedTask):
    """In the YAML, `dataset_path` names the catalogue row and `dataset_name` the slice of its data."""

    def __init__(self, config: dict[str, Any]) -> None:
        self.task = named_task(config)
        self.reworded = not WORDING.isdisjoint(config)
        self.cap_given = False
        self.scorer = Scorer()
        self.scores: dict[str, Scores] = {}
        self._prompts = cache(lambda item: self.task.prompts(self.rows[item], self.chosen()))
        self._prompt_index = 0
        super().__init__(config=completed(config, self.task))
        docs = dict(zip(self.rows, self.docs, strict=True))
        pool = [docs[row.id] for row in self.task.examples(list(self.rows.values()), self.config.metadata)]
        self.sampler = Examples(self.task_name, pool, lambda doc: self.task.idioms(self.rows[doc["id"]]))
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
            present = ", ".join(leaf.removeprefix(f"{self.task.name}_") for leaf in self.data.rows)
            raise IdiomAlignError(
                f"{self.task_name}: the dataset has no rows for {part}{among}. It has: {present}."
            )
        self.rows = {row.id: row for row in rows}
        self.docs = [self.task.doc(row) for row in rows]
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
        chosen = shares.chosen(self.task_name, len(self.docs), self.task.unit, limit, samples)
        # The evaluator takes a doc's id for its place in `samples`.
        ids = {position: place for place, position in enumerate(samples or chosen)}
        return ((ids[at], self.docs[at]) for at in shares.share(chosen, self.task.unit, rank, world_size))

    # Prompts

    def doc_to_text(self, doc: Doc, doc_to_text: Any = None) -> Any:
        if doc_to_text or self.config.doc_to_text:
            return super().doc_to_text(doc, doc_to_text)
        return self._prompts(doc["id"])[self._prompt_index]

    def doc_to_target(self, doc: Doc, doc_to_target: Any = None) -> Any:
        if doc_to_target or self.config.doc_to_target:
            return super().doc_to_target(doc, doc_to_target)
        row = self.rows[doc["id"]]
        target, options = self.task.target(row), self.task.continuations(row)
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
        # The harness builds every task's requests before it sends any, so a failure here costs nothing.
        self.scorer = self.task.open_scorer(self.config.metadata)
        self.framing = Framing(system_instruction, apply_chat_template, fewshot_as_multiturn, chat_template)
        by_rank = [
            list(self.doc_iterator(rank=each, limit=limit, world_size=world_size, samples=samples))
            for each in range(world_size)
        ]
        # In the order in which the harness gathers the ranks' scores.
        self._clusters = [self.task.place(self.rows[d["id"]]).cluster for own in by_rank for _, d in own]
        # The harness fails on a rank with no request, and pads other tasks' requests for an uneven one.
        lacking = by_rank[0][len(by_rank[rank]) :]
        self._requests = self.submit(
            [request for doc_id, doc in by_rank[rank] for request in self._requests_for(doc_id, doc)],
            fillers=[request for _, doc in lacking for request in self._requests_for(-1, doc)],
        )

    def _requests_for(self, doc_id: int, doc: Doc) -> list[Any]:
        examples, chat = self.config.num_fewshot or 0, self.framing.apply_chat_template
        conditions = getattr(self.task, "conditions", None)
        requests = []
        for index in range(len(self._prompts(doc["id"]))):
            self._prompt_index = index
            # A user's own doc_to_text tells an item's prompts apart by this field.
            self.sampler.fields = {"condition": conditions[index]} if conditions else {}
            asked = doc | self.sampler.fields
            context = self.fewshot_context(
                doc=asked, num_fewshot=examples, gen_prefix=self._cue(asked), **vars(self.framing)
            )
            built = self.construct_requests(
                doc=asked, ctx=context, metadata=(self.task_name, doc_id, 1), apply_chat_template=chat
            )
            requests += built if isinstance(built, list) else [built]
        self._prompt_index = 0
        opening = None if chat else self.task.stop_text(self.rows[doc["id"]], examples)
        for index, request in enumerate(requests):
            request.idx = index
            if opening and request.request_type == "generate_until":
                until = request.args[1]["until"]
                stops = [until] if isinstance(until, str) else until
                request.args[1]["until"] = [*stops, self.config.fewshot_delimiter + opening]
        return requests

    def _cue(self, doc: Doc) -> str | None:
        """Only a user's own cue can be a template."""
        return self.doc_to_prefix(doc) if self.reworded else self.config.gen_prefix

    # Asking

    def check_model(self, lm: Any) -> None:
        """Refuse a back end before any of our tasks has called it."""
        if self.OUTPUT_TYPE == "multiple_choice" and BackEnd(lm).is_chat_only:
            raise IdiomAlignError(
                f"{self.task_name} needs log-likelihoods, which chat APIs do not give. "
                "Use the task without _ll or _cloze."
            )

    def prepare(self, session: Session) -> None:
        """Load and check what judges this leaf, before any of our tasks has called the model."""
        self.scorer = with_judge(self.task, self.scorer, self.config.metadata, session)

    def in_chat(self, model: Model) -> bool:
        return self.framing.apply_chat_template or model.back_end.is_chat_only

    @classmethod
    def answer(cls, model: Model, requests: Sequence[Request]) -> list[Any]:
        """One response to each request of all leaves of this class."""
        written = [request for request in requests if request.kind == "generate_until"]
        scored = [request for request in requests if request.kind != "generate_until"]
        prompts = [Prompt(r.args[0], r.args[1], origin=r) for r in written]
        logged = [reply.logged for reply in model.generate(prompts)]
        ask_judges(model.session, written, logged)
        replies, likelihoods = iter(logged), iter(model.loglikelihood(scored))
        return [next(replies if request.kind == "generate_until" else likelihoods) for request in requests]

    def chosen(self) -> Signature:
        """What the user picked that decides the scores."""
        return self.scorer.signature

    def signature(self) -> Signature:
        custom = {"prompt": "custom", "wording": wording_label(self.config)} if self.reworded else {}
        checked = {key: value for key, value in self.chosen().items() if key == judge_check.FIELD}
        return self.task.signature(self.data, self.chosen()) | custom | checked

    def record(self, model: Model) -> None:
        """Save how this leaf was run with its config, which the harness writes to the results."""
        examples = self.config.num_fewshot or 0
        run = self.framing.signature(examples, self.sampler.seed, chat=self.in_chat(model))
        self.config.metadata |= {
            "protocol": self.task.protocol,
            "signature": self.signature() | run | {"version": __version__},
            "chat_frame": context_text(self.framing.render("{prompt}")),
        }

    # Scoring

    def apply_filters(self) -> None:
        """Scores all of this rank's rows at once, since a score can depend on a whole unit."""
        for request in self.instances:
            request.filtered_resps[FILTER] = request.resps[0]
        asked: dict[str, list[Request]] = {}
        for request in self._requests:
            asked.setdefault(request.doc["id"], []).append(request)
        self._item_scores = dict(zip(asked, self._score(asked), strict=True)) if asked else {}

    def _score(self, asked: dict[str, list[Request]]) -> list[Metrics]:
        rows = [self.rows[item] for item in asked]
        # A log-likelihood comes with a flag that no task reads.
        responses = [
            [r.resps[0] if r.kind == "generate_until" else r.resps[0][0] for r in requests]
            for requests in asked.values()
        ]
        evidence = self.task.measure(rows, responses, self.scorer)
        for row, given, requests in zip(rows, evidence, asked.values(), strict=True):
            for request, reading in zip(requests, self.task.readings(row, given) or (), strict=False):
                request.filtered_resps[FILTER] = reading
        return self.task.score(rows, evidence, self.signature())

    def process_results(self, doc: Doc, results: Sequence[Any]) -> Any:
        return super().process_results(doc, results) if self.predict_only else self._item_scores[doc["id"]]

    def aggregate(self, raw_metrics: dict[tuple[str, str], list[Any]]) -> tuple[dict[str, Any], int]:
        self.scores = {metric: Scores(values, self._clusters) for (metric, _), values in raw_metrics.items()}
        estimates = {name: estimate([each]) for name, each in self.scores.items()}
        return columns(estimates | judge_figures(self.signature())), len(self._clusters)
