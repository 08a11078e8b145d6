"""Counts the calls and tokens of a task without asking anything."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from lm_eval_idiomalign.generation.judge import OF_EACH_LABEL, Case
from lm_eval_idiomalign.lotbench.chance import draw_strays
from lm_eval_idiomalign.lotbench.contest import fetched
from lm_eval_idiomalign.lotbench.judge import check_triples, condition_prompts, oracle_prompt
from lm_eval_idiomalign.lotbench.prompts import player_prompt
from lm_eval_idiomalign.lotbench.rules import Game
from lm_eval_idiomalign.lotbench.transcripts import Round
from lm_eval_idiomalign.lotbench.triples import Triple
from lm_eval_idiomalign.offline.job import Part, Turns

# Fitted to OpenAI's o200k_base on the release's prompts. docs/measurements.md gives the error.
_PER_ASCII, _PER_OTHER, _PER_LINE = 0.216, 1.35, 1.07
_PER_MESSAGE, _PER_CALL = 4, 3
_GUESS, _QUESTION, _VERDICT = "a wrong guess", "Is it something that people use at home?", "Yes."


@dataclass(frozen=True)
class Load:
    """Calls and their tokens. `output` is that of bare answers, with no thinking or comment."""

    calls: int = 0
    input: float = 0
    output: float = 0

    def __add__(self, other: "Load") -> "Load":
        return Load(self.calls + other.calls, self.input + other.input, self.output + other.output)

    def __mul__(self, times: int) -> "Load":
        return Load(self.calls * times, self.input * times, self.output * times)


class LoadRange(NamedTuple):
    least: Load
    most: Load


def tokens(texts: Iterable[str]) -> float:
    text = "".join(texts)
    plain = len(text.encode("ascii", "ignore"))
    return _PER_ASCII * plain + _PER_OTHER * (len(text) - plain) + _PER_LINE * text.count("\n")


def chat_load(conversations: Sequence[Turns], answers: Iterable[str], system: str | None = None) -> Load:
    calls = len(conversations)
    around = _PER_CALL + (tokens([system]) + _PER_MESSAGE if system else 0)
    said = sum(
        tokens(text for turns in conversations[at : at + 1000] for text in turns)
        for at in range(0, calls, 1000)
    )
    # A model also spends a token on ending its turn.
    return Load(
        calls, said + _PER_MESSAGE * sum(map(len, conversations)) + around * calls, tokens(answers) + calls
    )


def count(part: Part, system: str | None, asked: set[Any]) -> dict[str, LoadRange]:
    """The load on the `model` and any `judge`. Requests in `asked` are free, and new ones are added to it."""
    fetched(part.rows.get(part.task.name, ()))
    if part.task.prompt.kind == "game":
        return _game(part, system)
    if part.task.prompt.kind == "judging":
        load = _conditions(part.rows[part.task.name], system)
    else:
        load = sum((_subtask(part, subtask, system, asked) for subtask in part.rows), Load())
    judging = {"judge": _idiom_judge(part)} if part.task.scorer.judged else {}
    return {"model": LoadRange(load, load), **judging}


def _conditions(triples: Sequence[Triple], system: str | None = None) -> Load:
    return _verdicts([p for each in triples for p in condition_prompts(each.item, each.candidate)], system)


def _idiom_judge(part: Part) -> LoadRange:
    """The judge's load: nothing at least, and at most its check and one call for every answer."""
    rows = [row for own in part.rows.values() for row in own]
    some = rows[:: max(1, len(rows) // 500)]
    sample = _verdicts([Case(row, (), row.target_idiom).prompt for row in some])
    calls = len(rows) * len(part.task.prompt.conditions) + 2 * OF_EACH_LABEL
    return LoadRange(Load(), Load(1, sample.input / sample.calls, sample.output / sample.calls) * calls)


def _subtask(part: Part, subtask: str, system: str | None, asked: set[Any]) -> Load:
    task, conversations, answers = part.task, [], []
    for row, own in zip(part.rows[subtask], part.turns(subtask), strict=True):
        if options := task.prompt.continuations(row):
            own = [(*turns[:-1], f"{turns[-1]}{task.prompt.cue} {text}") for turns in own for text in options]
        new = [turns for turns in own if turns not in asked]
        asked.update(new)
        conversations += new
        answers += [] if options else [task.prompt.target(row)] * len(new)
    return chat_load(conversations, answers, system)


def _game(part: Part, system: str | None) -> dict[str, LoadRange]:
    """From every episode won at once, to every episode lost after its last round."""
    task: Any = part.task
    rules = task.prompt.game_rules
    first = lost = judged = Load()
    for row in part.rows[task.name]:
        game, prompts, answers = Game(row, rules), [], []
        while game.step != "over":
            prompts.append((player_prompt(game, pictures=task.prompt.pictures),))
            if game.step == "answer":
                game = Game(row, rules, (*game.rounds, Round(_GUESS, _GUESS, "wrong_both")))
                answers.append(_GUESS)
            else:
                game = game.asked(_QUESTION).told(False)
                answers.append(_QUESTION)
        first += chat_load(prompts[:1], [row.answer], system)
        lost += chat_load(prompts, answers, system)
        judged += _verdicts(condition_prompts(row, _GUESS)) * rules.rounds
        judged += _verdicts([oracle_prompt(row, _QUESTION)]) * (rules.rounds - 1)
    # The judge's check is not among the least, since it can be cached or turned off.
    strays = draw_strays(part.rows[task.name], rules.rounds)
    check = _conditions(check_triples()) + _verdicts(
        [p for own in strays for words in own.answers for p in condition_prompts(own.item, words)]
    )
    return {
        "model": LoadRange(first * rules.repeats, lost * rules.repeats),
        "judge": LoadRange(Load(), check + judged * rules.repeats),
    }


def _verdicts(prompts: Sequence[str], system: str | None = None) -> Load:
    distinct = [(prompt,) for prompt in dict.fromkeys(prompts)]
    return chat_load(distinct, [_VERDICT] * len(distinct), system)
