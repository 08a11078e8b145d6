"""The rules, as a pure state machine. The batched game and the page for people both drive it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import msgspec

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.settings import setting
from lm_eval_idiomalign.core.signature import Signature
from lm_eval_idiomalign.judge.check import Chance, check_fault
from lm_eval_idiomalign.lotbench import contest, headlines
from lm_eval_idiomalign.lotbench.contest import LateRow, fetched
from lm_eval_idiomalign.lotbench.items import READY, ItemSet
from lm_eval_idiomalign.lotbench.transcripts import Episode, Hint, Judgement, Puzzle, Round, Rules
from lm_eval_idiomalign.readers import revisions
from lm_eval_idiomalign.readers.guess import read_answer, typed_answer
from lm_eval_idiomalign.readers.question import read_question, typed_question
from lm_eval_idiomalign.tasks.sources import Sources
from lm_eval_idiomalign.tasks.task import Data, Settings, Task

PROTOCOL = 2 + revisions("move", "verdict")
"""Rises with anything that can change how a game goes: these rules, the reading of replies, or a prompt."""
_NO_CHANCE = "Chance was not measured, so part of this score may be the judge's false accepts."
_MODEL_WRITTEN = (
    "These items are model-written, in whole or in part. Scores on them are not the LoTbench paper's."
)

Step = Literal["answer", "verdict", "question", "oracle", "over"]


@dataclass(frozen=True)
class Game:
    """An episode under way. `step` names what it waits for, and each move returns the next state."""

    item: Puzzle
    rules: Rules
    rounds: tuple[Round, ...] = ()
    gave_up: bool = False

    @property
    def step(self) -> Step:
        if self.gave_up or self.episode.void:
            return "over"
        if not self.rounds:
            return "answer"
        last = self.rounds[-1]
        if last.verdict is None:
            return "verdict"
        if last.solved or len(self.rounds) >= self.rules.rounds:
            return "over"
        if last.question is None:
            return "question"
        return "oracle" if last.oracle is None else "answer"

    @property
    def awaits_judge(self) -> bool:
        return self.step in ("verdict", "oracle")

    @property
    def episode(self) -> Episode:
        return Episode(self.rounds, self.gave_up)

    def answered(self, reply: str, *, typed: bool = False) -> "Game":
        """A model's reply is searched for its answer. What a person `typed` is the answer."""
        self._expect("answer")
        guess = (typed_answer if typed else read_answer)(reply, self.item)
        return replace(self, rounds=(*self.rounds, Round(reply, *guess, typed=typed)))

    def judged(self, judgement: Judgement | None) -> "Game":
        self._expect("verdict")
        return self._with(verdict=judgement or "void")

    def asked(self, reply: str, *, typed: bool = False) -> "Game":
        self._expect("question")
        question, fair = (typed_question if typed else read_question)(reply)
        game = self._with(question_reply=reply, question=question)
        return game if fair else game._hinted("refused")

    def skipped(self) -> "Game":
        self._expect("question")
        return self._with(question="")._hinted("skipped")

    def told(self, yes: bool | None) -> "Game":
        self._expect("oracle")
        return self._with(oracle="void") if yes is None else self._hinted("yes" if yes else "no")

    def taken_back(self) -> "Game":
        """Without the move, if any, that awaits the judge."""
        if self.step == "verdict":
            return replace(self, rounds=self.rounds[:-1])
        return self._with(question_reply=None, question=None) if self.step == "oracle" else self

    def given_up(self) -> "Game":
        if self.step != "question":
            self._expect("answer")
        return replace(self, gave_up=True)

    def _hinted(self, hint: Hint) -> "Game":
        every, clues = self.rules.clue_every, self.item.clues
        due, rest = divmod(len(self.rounds), every) if every else (0, 1)
        return self._with(oracle=hint, clue=clues[due - 1] if not rest and due <= len(clues) else None)

    def _with(self, **fields: str | None) -> "Game":
        return replace(self, rounds=(*self.rounds[:-1], msgspec.structs.replace(self.rounds[-1], **fields)))

    def _expect(self, step: Step) -> None:
        if self.step != step:
            waiting = "the episode is over" if self.step == "over" else f"the rules call for the {self.step}"
            raise IdiomAlignError(f"round {len(self.rounds)}: {waiting}, not the {step}")


def read_rules(metadata: Mapping[str, Any] | None = None) -> Rules:
    """The rules that the settings ask for."""
    given = {field: setting(f"lotbench_{field}", metadata) for field in Rules.__struct_fields__}
    try:
        return msgspec.convert({k: v for k, v in given.items() if v is not None}, Rules, strict=False)
    except msgspec.ValidationError as error:
        raise IdiomAlignError(f"Bad LoTbench setting. {error}".replace("`$.", "`lotbench_")) from error


def signed_rules(signature: Signature) -> Rules:
    """The rules that a signature names."""
    given = {field: signature.get(field) for field in Rules.__struct_fields__}
    try:
        return msgspec.convert(given, Rules, strict=False)
    except msgspec.ValidationError as error:
        raise IdiomAlignError(f"its signature does not give the game's rules: {error}") from None


def items_signature(items: ItemSet) -> Signature:
    """The set's digest covers its causal chains, clues and pictures."""
    return {"items": items.about.name, "origin": items.origin, "data": items.digest}


def play_signature(rules: Rules, judge: Signature, *, pictures: bool) -> Signature:
    """`judge` holds the fields that sign the judge."""
    return {
        "protocol": f"lotbench-{PROTOCOL}",
        "input": "picture" if pictures else "caption",
        **judge,
        **{field: str(value) for field, value in msgspec.structs.asdict(rules).items()},
        "score": "1/(1+k)",
    }


def is_older(signature: Signature, name: str = "lotbench") -> bool:
    """Whether a signature names an earlier version of the protocol `name`."""
    return signature.get("protocol") in [f"{name}-{version}" for version in range(1, PROTOCOL)]


def is_first(signature: Signature, name: str = "lotbench") -> bool:
    """Whether it names the only version that had other prompts, and no check of the judge."""
    return signature.get("protocol") == f"{name}-1"


def protocol_caveats(signature: Signature, name: str = "lotbench") -> list[str]:
    older = (
        f"Run under the older protocol {signature.get('protocol')}. The scores come from the recorded "
        "verdicts, and do not compare with those of today's protocol."
    )
    return [older] if is_older(signature, name) else []


def caveats(signature: Signature) -> list[str]:
    """What a reader of a game's scores must be told."""
    judging = check_fault(signature) or (None if Chance.signed_in(signature) else _NO_CHANCE)
    return [*item_caveats(signature), *protocol_caveats(signature), *filter(None, [judging])]


def item_caveats(signature: Signature) -> list[str]:
    if signature.get("origin") == "human-written":
        return [ready.CAVEAT for ready in (headlines, contest) if signature.get("items") == ready.NAME]
    return [_MODEL_WRITTEN]


@dataclass(frozen=True)
class ItemSetData(Data):
    """A task's data from an item set."""

    setting = "lotbench_data"
    option = "--lotbench-data"
    name_key = "items"
    """The signature's field for the set's name. The reader of a stored score need not name a ready set."""

    def opened(self, task: Task, settings: Settings, rows: Sequence[Any]) -> "ItemSetData":
        fetched(rows)
        return self

    def doc(self, row: Any) -> dict[str, Any]:
        return row.doc(self.fields_of) if isinstance(row, LateRow) else self.fields_of(row)

    def fields_of(self, row: Any) -> dict[str, Any]:
        return super().doc(msgspec.convert(row, self.row_type, from_attributes=True))

    def candidates(self, sources: Sources, claimed: Signature) -> list[Settings]:
        name = claimed.get(self.name_key)
        return [*super().candidates(sources, claimed), *([{self.setting: name}] if name in READY else [])]
