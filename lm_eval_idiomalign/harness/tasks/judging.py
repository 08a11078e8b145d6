"""A leaf whose model is LoTbench's judge. A doc is a labelled triple, and its response is the verdict."""

from collections.abc import Sequence
from typing import Any

from lm_eval_idiomalign.harness.compat.evaluator import Request
from lm_eval_idiomalign.harness.models.judge import as_judge
from lm_eval_idiomalign.harness.models.model import Model
from lm_eval_idiomalign.harness.tasks.leaf import Leaf
from lm_eval_idiomalign.lotbench import daeso


class JudgingLeaf(Leaf):
    def build_all_requests(self, **options: Any) -> None:
        super().build_all_requests(**options)
        docs = self.doc_iterator(limit=options.get("limit"), samples=options.get("samples"))
        self._balance = daeso.Balance([self.rows[doc["id"]] for _, doc in docs])

    def process_results(self, doc: dict[str, Any], results: Sequence[Any]) -> Any:
        """A triple's scores, with its labels balanced over the triples of all ranks."""
        scores = super().process_results(doc, results)
        return scores if self.predict_only else scores | self._balance.scores(self.rows[doc["id"]], scores)

    @classmethod
    def answer(cls, model: Model, requests: Sequence[Request]) -> list[Any]:
        verdicts: dict[int, str] = {}
        for leaf in dict.fromkeys(request.task for request in requests):
            own = [request for request in requests if request.task is leaf]
            model.session.task = leaf.task_name
            judge = as_judge(
                model, leaf.config.generation_kwargs, leaf.framing.render, chat=leaf.in_chat(model)
            )
            found = daeso.judge_triples(judge, [leaf.rows[request.doc["id"]] for request in own])
            verdicts.update(zip(map(id, own), found, strict=True))
        return [verdicts[id(request)] for request in requests]
