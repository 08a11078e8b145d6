"""A leaf of LoTbench's game. A doc is an item, and its response is the transcript."""

import logging
import sys
from collections.abc import Sequence
from typing import Any

from lm_eval_idiomalign.catalogue.game import Play
from lm_eval_idiomalign.core.settings import setting, share
from lm_eval_idiomalign.core.signature import Signature
from lm_eval_idiomalign.harness.compat.evaluator import Request
from lm_eval_idiomalign.harness.models.judge import check_not_split, read_judge
from lm_eval_idiomalign.harness.models.model import Model, Session
from lm_eval_idiomalign.harness.models.pictures import check_takes_pictures
from lm_eval_idiomalign.harness.models.referee import open_referee
from lm_eval_idiomalign.harness.tasks.columns import FILTER
from lm_eval_idiomalign.harness.tasks.leaf import Leaf
from lm_eval_idiomalign.lotbench import transcripts
from lm_eval_idiomalign.lotbench.game import MAX_VOID, Match, VoidLimit, play
from lm_eval_idiomalign.lotbench.items import open_items
from lm_eval_idiomalign.lotbench.prompts import PLAIN_STOPS
from lm_eval_idiomalign.lotbench.rules import play_signature, read_rules

_log = logging.getLogger("lm_eval.idiomalign")


class GameLeaf(Leaf):
    task: Play
    match: Match | None = None
    """Known once the judge has been checked."""

    def download(self, *args: Any, **kwargs: Any) -> None:
        check_not_split(sys.argv)
        self.judge_spec = read_judge(self.config.metadata)
        self.rules = read_rules(self.config.metadata)
        self.max_void = share("lotbench_max_void", self.config.metadata)
        self.item_set = open_items(setting(self.task.data_setting, self.config.metadata))
        super().download()

    def chosen(self) -> Signature:
        judge = self.match.judge_fields if self.match else {}
        return play_signature(self.rules, judge, pictures=self.task.pictures)

    def signature(self) -> Signature:
        limit = {} if self.max_void is None else {"max_void": f"{self.max_void:g}"}
        return super().signature() | limit

    def check_model(self, lm: Any) -> None:
        if self.task.pictures:
            check_takes_pictures(lm, "Use --tasks lotbench_text, which sends each picture's caption.")

    def prepare(self, session: Session) -> None:
        judge, fields = open_referee(self.judge_spec, session)
        self.match = Match(self.item_set, self.rules, judge, self.task.pictures, fields)

    @classmethod
    def answer(cls, model: Model, requests: Sequence[Request]) -> list[Any]:
        played: dict[tuple[GameLeaf, str], str] = {}
        for leaf in dict.fromkeys(request.task for request in requests):
            model.session.task = leaf.task_name
            ids = [request.doc["id"] for request in requests if request.task is leaf]
            for transcript in leaf._play(model, leaf.match, ids):
                played[leaf, transcript.item.id] = transcripts.encode(transcript)
        return [played[request.task, request.doc["id"]] for request in requests]

    def _play(self, model: Model, match: Match, ids: Sequence[str]) -> list[transcripts.Transcript]:
        settings = self.config.generation_kwargs
        if not (self.in_chat(model) or settings["until"]):
            settings["until"] = list(PLAIN_STOPS)
        first_rank = model.lm.rank == 0
        if note := " ".join(self.task.caveats(match.signature)):
            self.config.metadata["note"] = note
        if note and first_rank:
            _log.warning(note)
        if self.rules.repeats > 1 and not settings["do_sample"] and first_rank:
            _log.warning("Greedy decoding makes LoTbench's repeats copies. Set lotbench_repeats=1.")
        items = {item.id: item for item in self.item_set.items}
        judge = self.judge_spec.open(model.session)
        model.old_cache.begin_game(match.signature, judge.identity, self.sampler.seed)
        return play(
            match,
            [items[name] for name in dict.fromkeys(ids)],
            model.asker(settings, self.framing.render),
            model.name,
            limit=self._void_limit,
            progress=first_rank,
        )

    def aggregate(self, raw_metrics: dict[tuple[str, str], list[Any]]) -> tuple[dict[str, Any], int]:
        """Check the void episodes of all ranks together, then aggregate as any leaf does."""
        if self.match:
            void = sum(raw_metrics["void_rate", FILTER]) * self.rules.repeats
            self._void_limit.check(round(void), self.match.judge)
        return super().aggregate(raw_metrics)

    @property
    def _void_limit(self) -> VoidLimit:
        episodes = len(self._clusters) * self.rules.repeats
        return VoidLimit(episodes, MAX_VOID if self.max_void is None else self.max_void)
