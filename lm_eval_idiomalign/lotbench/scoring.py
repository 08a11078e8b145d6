"""From transcripts to scores. Nothing here needs a model."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any, get_args

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.replies import was_refused
from lm_eval_idiomalign.core.signature import Signature
from lm_eval_idiomalign.core.stats import Interval, Scores, mean_interval
from lm_eval_idiomalign.core.text import within
from lm_eval_idiomalign.lotbench.rules import Game, is_older
from lm_eval_idiomalign.lotbench.transcripts import Episode, Judgement, Round, Rules, Transcript
from lm_eval_idiomalign.readers.guess import Refusal

_REFUSALS = get_args(Refusal)
_JUDGEMENTS: dict[Any, Any] = {name: name for name in get_args(Judgement)} | {"void": None}
_HINTS: dict[str | None, bool | None] = {"yes": True, "no": False, "void": None}


def creativity(k: int | None) -> float:
    return 1 / (1 + k) if k else 0.0


def score_episode(episode: Episode, rules: Rules) -> dict[str, float]:
    k, answers = episode.k, max(len(episode.rounds), 1)
    return {
        "creativity": creativity(k),
        "solved_rate": float(k is not None),
        "solved_at_1": float(k == 1),
        "solved_at_5": float(k is not None and k <= 5),
        "rounds": float(k or rules.rounds),
        "invalid_rate": sum(played.verdict in _REFUSALS for played in episode.rounds) / answers,
        "refused_rate": sum(was_refused(played.reply) for played in episode.rounds) / answers,
        "void_rate": float(episode.void),
        "gave_up_rate": float(episode.gave_up),
    }


def score_transcript(transcript: Transcript) -> dict[str, float]:
    """An item's metrics: the means over its repeats."""
    scores = [score_episode(episode, transcript.rules) for episode in transcript.episodes]
    return {metric: fmean(score[metric] for score in scores) for metric in scores[0]}


def summarise(transcripts: Sequence[Transcript]) -> dict[str, Interval]:
    """The means over items, with errors clustered by item: its repeats are not independent of it."""
    scores = [score_transcript(transcript) for transcript in transcripts]
    items = [transcript.item.id for transcript in transcripts]
    found = {name: mean_interval([Scores([own[name] for own in scores], items)]) for name in scores[0]}
    return {metric: value for metric, value in found.items() if value is not None}


def check_transcript(transcript: Transcript) -> None:
    """Replay the saved replies through the rules, and raise unless they give this very transcript.

    What the judge and the oracle said is taken on trust. So is each verdict under an older protocol, which
    read replies otherwise.
    """
    rules, where = transcript.rules, f"item {transcript.item.id!r}"
    for field in rules.__struct_fields__:
        if transcript.signature.get(field) != str(getattr(rules, field)):
            raise IdiomAlignError(f"{where}: its rules and its signature disagree on {field}")
    if len(transcript.episodes) != rules.repeats:
        raise IdiomAlignError(f"{where} has {len(transcript.episodes)} episodes, not {rules.repeats}")
    for number, episode in enumerate(transcript.episodes, 1):
        with within(f"{where}, episode {number}"):
            if restored(Game(transcript.item, rules), episode, transcript.signature).step != "over":
                raise IdiomAlignError("it stops before it is solved or reaches the round limit")
    if transcript.k != tuple(episode.k for episode in transcript.episodes):
        raise IdiomAlignError(f"{where}: k does not match the rounds played")


def restored(game: Game, episode: Episode, signature: Signature) -> Game:
    """`game` after the saved `episode`, whose last round may be unfinished."""
    game = (_as_recorded if is_older(signature) else _replayed)(game, episode.rounds)
    return game.given_up() if episode.gave_up else game


def _as_recorded(game: Game, rounds: Sequence[Round]) -> Game:
    for number, saved in enumerate(rounds, 1):
        if game.step != "answer":
            raise IdiomAlignError(f"round {number} follows one that was the last or is unfinished")
        game = Game(game.item, game.rules, (*game.rounds, saved))
    return game


def _replayed(game: Game, rounds: Sequence[Round]) -> Game:
    for number, saved in enumerate(rounds, 1):
        game = game.answered(saved.reply, typed=saved.typed)
        if game.step == "verdict" and saved.verdict in _JUDGEMENTS:
            game = game.judged(_JUDGEMENTS[saved.verdict])
        if game.step == "question" and saved.oracle == "skipped":
            game = game.skipped()
        if game.step == "question" and saved.question_reply is not None:
            game = game.asked(saved.question_reply, typed=saved.typed)
        if game.step == "oracle" and saved.oracle in _HINTS:
            game = game.told(_HINTS[saved.oracle])
        for field in Round.__struct_fields__:
            found, due = getattr(saved, field), getattr(game.rounds[-1], field)
            if found != due:
                raise IdiomAlignError(f"round {number}: its {field} is {found!r}, but the rules give {due!r}")
    return game
