"""Many episodes at once: each step of a round is one batch."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from tqdm import tqdm

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.replies import Ask, Question
from lm_eval_idiomalign.core.signature import Signature
from lm_eval_idiomalign.core.text import digest
from lm_eval_idiomalign.judge.decider import Decider
from lm_eval_idiomalign.lotbench.items import ItemSet, Joke, LotItem
from lm_eval_idiomalign.lotbench.judge import answer_questions, judge_answers
from lm_eval_idiomalign.lotbench.prompts import player_prompt
from lm_eval_idiomalign.lotbench.rules import Game, items_signature, play_signature
from lm_eval_idiomalign.lotbench.transcripts import Puzzle, Rules, Transcript

MAX_VOID = 0.05
_ENOUGH_EPISODES = 20


@dataclass(frozen=True)
class Match:
    """All that is fixed for a run, whoever plays."""

    items: ItemSet
    rules: Rules
    judge: Decider
    pictures: bool
    judge_fields: Signature
    """The judge's name, id and check."""

    @cached_property
    def signature(self) -> Signature:
        played = play_signature(self.rules, self.judge_fields, pictures=self.pictures)
        return items_signature(self.items) | played

    def start(self, item: LotItem) -> Game:
        return Game(Puzzle.of(item), self.rules)


@dataclass(frozen=True)
class VoidLimit:
    """Stops a run whose score would measure the judge's refusals."""

    episodes: int
    """Of the whole run, on all its ranks."""
    share: float = MAX_VOID

    def check(self, void: int, judge: Decider) -> None:
        if self.episodes < _ENOUGH_EPISODES or void / self.episodes <= self.share:
            return
        example = next((f" One reply was {reply[:200]!r}." for reply in judge.unreadable.values()), "")
        raise IdiomAlignError(
            f"The judge {judge.name} gave no readable yes or no in {void} of {self.episodes} episodes, more "
            f"than {self.share:.0%}, so nothing was scored.{example} Run the same command again to ask it "
            "anew, choose another judge, or set LOTBENCH_MAX_VOID=1 to score those episodes as 0. The "
            "player's replies are kept."
        )


def referee(judge: Decider, games: Sequence[Game], jokes: Sequence[Joke]) -> list[Game]:
    """The games, with every verdict and oracle's reply that they were waiting for."""
    games = list(games)
    waiting = _at("verdict", games)
    cases = [(jokes[n], games[n].rounds[-1].answer) for n in waiting]
    for n, judgement in zip(waiting, judge_answers(judge, cases), strict=True):
        games[n] = games[n].judged(judgement)
    waiting = _at("oracle", games)
    cases = [(jokes[n], str(games[n].rounds[-1].question)) for n in waiting]
    for n, yes in zip(waiting, answer_questions(judge, cases), strict=True):
        games[n] = games[n].told(yes)
    return games


def play(
    match: Match,
    items: Sequence[LotItem],
    ask: Ask,
    player: str,
    *,
    limit: VoidLimit | None = None,
    progress: bool = False,
) -> list[Transcript]:
    """Play every repeat of `items`. Equal replies give equal questions, so saved replies resume a run.

    Replies saved for other items or rules are not this run's, but those saved under another judge are.
    """
    repeats, setting = match.rules.repeats, digest([match.items.digest, match.rules])
    seats = [item for item in items for _ in range(repeats)]
    games = [match.start(item) for item in seats]
    limit = limit or VoidLimit(len(games))
    pictures = match.items.pictures(items) if match.pictures else {}

    def question(n: int) -> Question:
        text, item = player_prompt(games[n], pictures=match.pictures), seats[n].id
        # The tag keeps another setting's samples out of this run, though its early prompts are the same.
        return Question(text, pictures.get(item), repeat=n % repeats, tag=f"{setting}:{item}")

    with tqdm(total=match.rules.rounds, desc="LoTbench", unit="round", disable=not progress) as bar:
        while _at("answer", games):
            for step, move in (("answer", Game.answered), ("question", Game.asked)):
                waiting = _at(step, games)
                for n, reply in zip(waiting, ask([question(n) for n in waiting]), strict=True):
                    games[n] = move(games[n], reply)
                games = referee(match.judge, games, seats)
                limit.check(sum(game.episode.void for game in games), match.judge)
            bar.set_postfix_str(
                f"{sum(g.episode.k is not None for g in games)}/{len(games)} solved", refresh=False
            )
            bar.update()
    episodes = tuple(game.episode for game in games)
    return [
        Transcript.of(player, match.signature, match.rules, games[n].item, episodes[n : n + repeats])
        for n in range(0, len(games), repeats)
    ]


def _at(step: str, games: Sequence[Game]) -> list[int]:
    return [n for n, game in enumerate(games) if game.step == step]
