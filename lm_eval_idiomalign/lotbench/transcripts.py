"""What happened in a game. The harness and the page for people save the same record."""

from typing import Annotated, Literal

import msgspec

from lm_eval_idiomalign.core.signature import Signature
from lm_eval_idiomalign.files.versions import decode_versioned
from lm_eval_idiomalign.lotbench.items import LotItem
from lm_eval_idiomalign.readers.guess import Refusal

FORMAT = 1
MAX_ROUNDS = 100
MAX_REPEATS = 100

Judgement = Literal["daeso", "wrong_idea", "wrong_function", "wrong_both"]
Verdict = Literal["exact", Judgement, Refusal, "void"]
"""`void` ends the episode unsolved: the judge kept refusing or hedging."""
Hint = Literal["yes", "no", "refused", "void", "skipped"]
"""The oracle's word. A `refused` question never reached it, and only a person can skip one."""


class Rules(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    rounds: Annotated[int, msgspec.Meta(ge=1, le=MAX_ROUNDS)] = 15
    repeats: Annotated[int, msgspec.Meta(ge=1, le=MAX_REPEATS)] = 3
    clue_every: Annotated[int, msgspec.Meta(ge=0, le=MAX_ROUNDS)] = 5
    """One more clue after this many failed rounds; 0 gives none."""


class Puzzle(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """All that the rules know of an item."""

    id: str
    lang: str
    caption: str
    response: str
    answer: str
    clues: tuple[str, ...]

    @classmethod
    def of(cls, item: "LotItem | Puzzle") -> "Puzzle":
        return cls(item.id, item.lang, item.caption, item.response, item.answer, item.clues)


class Round(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A field is None until its step is played. An episode's last round ends with its verdict."""

    reply: str
    """The player's whole reply, from which `answer` was read."""
    answer: str
    verdict: Verdict | None = None
    question_reply: str | None = None
    question: str | None = None
    oracle: Hint | None = None
    clue: str | None = None
    typed: bool = False
    """Whether a person typed the answer and the question. They are then taken as they stand."""

    @property
    def solved(self) -> bool:
        return self.verdict in ("exact", "daeso")


class Episode(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    rounds: tuple[Round, ...] = ()
    gave_up: bool = False

    @property
    def void(self) -> bool:
        return bool(self.rounds) and "void" in (self.rounds[-1].verdict, self.rounds[-1].oracle)

    @property
    def k(self) -> int | None:
        """The rounds used, the successful one included; None if unsolved."""
        return len(self.rounds) if self.rounds and self.rounds[-1].solved else None


class Transcript(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """One player's episodes on one item, one to a repeat."""

    format: int = FORMAT
    player: str
    signature: Signature
    rules: Rules
    item: Puzzle
    episodes: tuple[Episode, ...]
    k: tuple[int | None, ...]
    """Each episode's k, so that a reader can apply another decay without knowing the rules."""

    @classmethod
    def of(
        cls, player: str, signature: Signature, rules: Rules, item: Puzzle, episodes: tuple[Episode, ...]
    ) -> "Transcript":
        k = tuple(episode.k for episode in episodes)
        return cls(player=player, signature=signature, rules=rules, item=item, episodes=episodes, k=k)


def encode(transcript: Transcript) -> str:
    return msgspec.json.encode(transcript).decode()


def decode(text: str | bytes) -> Transcript:
    return decode_versioned(text, Transcript, "the transcript", field="format", version=FORMAT)
