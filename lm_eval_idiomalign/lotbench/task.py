"""LoTbench's tasks, and the parts of its game. An item's one response is its transcript."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from lm_eval_idiomalign.core.errors import IdiomAlignError, log
from lm_eval_idiomalign.core.settings import setting, share
from lm_eval_idiomalign.core.signature import Signature
from lm_eval_idiomalign.judge.check import JUDGE_FIELDS, check_fault
from lm_eval_idiomalign.judge.opening import open_judge
from lm_eval_idiomalign.lotbench import choice, daeso, rules, scoring, transcripts
from lm_eval_idiomalign.lotbench.chance import signed_with_chance
from lm_eval_idiomalign.lotbench.contest import fetched
from lm_eval_idiomalign.lotbench.game import MAX_VOID, Match, VoidLimit, play
from lm_eval_idiomalign.lotbench.items import open_items
from lm_eval_idiomalign.lotbench.judge import check_sample, read_judge
from lm_eval_idiomalign.lotbench.prompts import PLAIN_STOPS, player_prompt
from lm_eval_idiomalign.lotbench.transcripts import MAX_ROUNDS, Episode, Puzzle, Round, Rules, Transcript
from lm_eval_idiomalign.models.model import Model, Session
from lm_eval_idiomalign.tasks.evidence import Evidence
from lm_eval_idiomalign.tasks.record import Framing
from lm_eval_idiomalign.tasks.task import REFUSED, Dialogue, Metric, Metrics, Scorer, Settings, Task, TaskData

Rounds = Annotated[list[Round], Meta(min_length=1, max_length=MAX_ROUNDS)]

_METRICS = {
    "creativity": Metric("1 / (1 + rounds used), or 0 if unsolved.", scale=1, decimals=3, highest=0.5),
    "solved_rate": Metric("Episodes solved within the round limit."),
    "solved_at_1": Metric("Episodes solved in the first round."),
    "solved_at_5": Metric("Episodes solved within five rounds."),
    "rounds": Metric(
        "Rounds used. An unsolved episode counts as the limit.", False, scale=1, highest=MAX_ROUNDS
    ),
    "invalid_rate": Metric("Answers that lost their round without reaching the judge.", False),
    "refused_rate": REFUSED,
    "void_rate": Metric("Episodes that score 0 because the judge kept refusing or hedging.", False),
}


class ExplainedPuzzle(Puzzle, frozen=True):
    """Logged samples also say why the response works. A live run's rows are the whole items."""

    explanation: str


class GameEvidence(Evidence):
    """Each episode's rounds. A round's `clue` is the clue's number, not its text."""

    episodes: Annotated[list[Rounds], Meta(max_length=transcripts.MAX_REPEATS)]

    @classmethod
    def of(cls, row: Puzzle, responses: Sequence[Any], readings: Sequence[Any] = ()) -> "GameEvidence":
        numbers = {clue: str(number) for number, clue in enumerate(row.clues, 1)}
        episodes = transcripts.decode(responses[0]).episodes
        return cls(row.id, [_with_clues(episode.rounds, numbers) for episode in episodes])

    @property
    def replies(self) -> list[str]:
        said = (text for rounds in self.episodes for r in rounds for text in (r.reply, r.question_reply))
        return [text for text in said if text is not None]

    def logged(self, row: Puzzle, signature: Signature, player: str) -> Sequence[Any]:
        return [transcripts.encode(self.transcript(row, signature, player))]

    def played(self, row: Puzzle) -> tuple[Episode, ...]:
        clues = {str(number): clue for number, clue in enumerate(row.clues, 1)}
        return tuple(Episode(tuple(_with_clues(rounds, clues))) for rounds in self.episodes)

    def transcript(self, row: Puzzle, signature: Signature, player: str = "") -> Transcript:
        return Transcript.of(
            player, signature, rules.signed_rules(signature), Puzzle.of(row), self.played(row)
        )


def _with_clues(rounds: Sequence[Round], swap: Mapping[str, str]) -> list[Round]:
    return [
        msgspec.structs.replace(played, clue=played.clue and swap.get(played.clue, played.clue))
        for played in rounds
    ]


@dataclass(frozen=True)
class Puzzles(rules.ItemSetData):
    pictures: bool

    row_type = ExplainedPuzzle

    def open(self, task: str, settings: Settings) -> TaskData:
        items = open_items(setting(self.setting, settings))
        if self.pictures and not items.has_pictures:
            raise IdiomAlignError(
                f"Not every item of '{items.about.name}' has a picture. Use --tasks lotbench_text."
            )
        return TaskData({task: items.items}, rules.items_signature(items))


@dataclass(frozen=True)
class GamePrompt(Dialogue):
    pictures: bool = False
    game_rules: Rules = field(default_factory=Rules)
    fields: Signature = field(default_factory=dict)
    """What a signature has beside the rules: the judge, a limit on void episodes, an older protocol."""
    older: bool = False
    # The rest is known once it is opened.
    match: Any = None
    played: Any = None
    spec: Any = None
    limit: Any = None
    judge: Any = None

    kind = "game"

    def configured(self, settings: Settings) -> "GamePrompt":
        return replace(self, game_rules=rules.read_rules(settings))

    def as_signed(self, signature: Signature) -> "GamePrompt":
        keys = (*JUDGE_FIELDS, "protocol") if rules.is_older(signature) else JUDGE_FIELDS
        fields = {"judge": ""} | {key: signature[key] for key in keys if key in signature}
        older = rules.is_first(signature)
        return replace(self, game_rules=rules.signed_rules(signature), fields=fields, older=older)

    def opened(self, task: Task, settings: Settings, rows: Sequence[Any]) -> "GamePrompt":
        most, items = share("lotbench_max_void", settings), open_items(setting(task.data.setting, settings))
        items.pictures(rows if self.pictures else ())  # A download must not fail after the judge is paid.
        return replace(
            self,
            fields={} if most is None else {"max_void": f"{most:g}"},
            match=Match(items, self.game_rules, self.judge, self.pictures, {}),
            played=fetched(rows),
            spec=read_judge(settings),
            limit=VoidLimit(len(rows) * self.game_rules.repeats, MAX_VOID if most is None else most),
        )

    def with_judge(self, session: Session) -> "GamePrompt":
        judge = open_judge(self.spec, session, check_sample)
        signed = signed_with_chance(judge, self.played, self.game_rules)
        match = replace(self.match, judge=judge.decider, judge_fields=signed)
        return replace(self, match=match, judge=judge, fields=signed | self.fields)

    @property
    def signed(self) -> Signature:
        return rules.play_signature(self.game_rules, self.fields, pictures=self.pictures)

    def texts(self, row: Puzzle) -> list[str]:
        return [player_prompt(rules.Game(row, self.game_rules), pictures=self.pictures)]

    def target(self, row: Puzzle) -> str:
        return row.answer

    def converse(self, model: Model, rows: Sequence[Any], settings: Any, framing: Framing) -> list[str]:
        if not (framing.chat or settings["until"]):
            settings["until"] = list(PLAIN_STOPS)
        first_rank = model.back_end.lm.rank == 0
        if self.game_rules.repeats > 1 and not settings["do_sample"] and first_rank:
            log.warning("Greedy decoding makes LoTbench's repeats copies. Set lotbench_repeats=1.")
        model.old_cache.begin_game(self.match.signature, self.judge.model.identity, framing.seed)
        ask = model.asker(settings, framing.render)
        played = play(self.match, fetched(rows), ask, model.name, limit=self.limit, progress=first_rank)
        return list(map(transcripts.encode, played))

    def check(self, values: Mapping[str, Sequence[Any]]) -> None:
        self.limit.check(round(sum(values["void_rate"]) * self.game_rules.repeats), self.judge.decider)


@dataclass(frozen=True)
class GameScorer(Scorer):
    evidence = GameEvidence
    metrics = _METRICS

    def score(self, rows: Sequence[Puzzle], evidence: Sequence[Any], signature: Signature) -> list[Metrics]:
        scores: list[Metrics] = []
        for item, given in zip(fetched(rows), evidence, strict=True):
            played = given.transcript(item, signature)
            if any(r.typed or r.oracle == "skipped" for episode in played.episodes for r in episode.rounds):
                raise IdiomAlignError(f"item {item.id!r} has a move that only a person can make")
            scoring.check_transcript(played)
            found = scoring.score_transcript(played)
            scores.append({metric: found[metric] for metric in _METRICS})
        return scores

    def unchecked(self, signature: Signature) -> list[str]:
        replayed = "are whole" if rules.is_older(signature) else "were replayed"
        return [f"The games {replayed}, but the judge, its check and its verdicts are the submitter's word."]

    def unsubmittable(self, signature: Signature) -> str | None:
        if rules.is_first(signature):  # `caveats` marks these.
            return None
        return check_fault(signature) if "judge_id" in signature else "its signature has no judge_id"

    def caveats(self, signature: Signature) -> list[str]:
        return rules.caveats(signature)


def _game(name: str, seen: str, *, pictures: bool) -> Task:
    about = f"LoTbench's game, from the {seen}. The best score is 0.5."
    return Task(name, about, "lotbench", Puzzles(pictures), GamePrompt(pictures), GameScorer())


TASKS = (
    _game("lotbench", "picture", pictures=True),
    _game("lotbench_text", "caption", pictures=False),
    choice.TASK,
    daeso.TASK,
)
