"""LoTbench's tasks and commands.

Game: `lotbench_text` through the harness at `num_concurrent=16`, against a loopback server that takes 200 ms
for each reply, on 16 made-up items (times the scale) with 3 repeats and a limit of 2 rounds. One answer in
five is right. The baseline plays one episode at a time over a kept-alive connection, with the same prompts
and rules, and also asks the judge nothing twice. Both must give the same episodes, with no judge prompt sent
twice.

Our own cost: `simple_evaluate` against a server that answers at once. The game has 5 items (times the scale)
of 3 unsolved 15-round episodes, `lotbench_choice` 100 items and `lotbench_daeso` 400 triples.

The judge's check: the labelled and the stray answers on 40 items (times the scale), against a server that
answers at once. It knows the labels, and accepts one stray in two hundred.

Rescoring: `idiomalign lotbench score` on 100 items (times the scale) of 3 unsolved 15-round episodes.
"""

import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from benchmarks.measure import Row, scratch
from benchmarks.rows import _instant_server, _plain_tasks
from idiomalign_tasks import TASK_FOLDER
from lm_eval_idiomalign.core.replies import Question
from lm_eval_idiomalign.core.signature import Signature
from lm_eval_idiomalign.core.text import comparison_form
from lm_eval_idiomalign.judge.decider import Decider
from lm_eval_idiomalign.judge.opening import open_judge
from lm_eval_idiomalign.lotbench.chance import signed_with_chance
from lm_eval_idiomalign.lotbench.game import Match, play, referee
from lm_eval_idiomalign.lotbench.items import About, ItemSet, LotItem, WrittenBy, write_items
from lm_eval_idiomalign.lotbench.judge import check_sample, read_judge
from lm_eval_idiomalign.lotbench.prompts import player_prompt
from lm_eval_idiomalign.lotbench.saved import read_runs
from lm_eval_idiomalign.lotbench.transcripts import Episode, Rules, decode, encode
from lm_eval_idiomalign.models.model import Session
from tests.support.server import ModelServer

LATENCY = 0.2
CONCURRENT = 16
RULES = Rules(rounds=2)
SEED = 1234

Outcome = tuple[list[tuple[Episode, ...]], int]
"""Each item's episodes, and how often the most repeated judge prompt was sent."""


def _reply(prompt: str, seed: int) -> str:
    draw = zlib.crc32(f"{seed}{prompt}".encode())
    if prompt.endswith("Question:"):
        return f"Is it older than {draw % 1000} years?"
    if prompt.endswith("Answer:"):
        return f"{'turnip' if draw % 5 else 'gong'} {draw % 1000}"
    return "Yes" if '"gong' in prompt else "No"


def _server() -> ModelServer:
    return ModelServer(lambda call: _reply(call.text, call.body["seed"]), LATENCY, keep_alive=True)


def _most_repeated(server: ModelServer) -> int:
    return max(Counter(call.text for call in server.calls if call.body["model"] == "judge").values())


def _never_right(prompt: str, seed: int) -> str:
    return (
        "It is B > A > D > C" if prompt.endswith("Ranking:") else _reply(prompt, seed).replace("gong", "leek")
    )


def _items(count: int) -> ItemSet:
    folder = scratch() / f"lotbench-{count}"
    folder.mkdir(exist_ok=True)
    fields = ("caption", "response", "answer", "explanation", "clues", "chain", "weaker")
    writers: dict[str, Any] = dict.fromkeys(fields, "model")
    items = [
        LotItem(
            id=str(n),
            caption=f"{n + 2} frogs hop on a sleeping man.",
            response="What a lively ____!",
            answer="alarm clock",
            explanation="They jump about and wake him.",
            chain="They croak -> he wakes",
            clues=("It makes a noise.",),
            weaker=(f"drum {n}", "frog", "comma"),
            written_by=WrittenBy(**writers),
        )
        for n in range(count)
    ]
    return write_items(folder, About(name="benchmark", credit="made up", licence="MIT"), items)


def _in_step(count: int) -> Callable[[], Outcome]:
    from lm_eval import evaluate
    from lm_eval.models.openai_completions import LocalChatCompletion
    from lm_eval.tasks import TaskManager

    server = _server()
    arguments = {"base_url": f"{server.url}/v1/chat/completions", "num_concurrent": CONCURRENT}
    manager = TaskManager(
        metadata={
            "lotbench_data": str(_items(count).folder),
            "lotbench_judge": "local-chat-completions",
            "lotbench_judge_args": {"model": "judge", **arguments},
            "lotbench_judge_check": "no",
            "lotbench_rounds": RULES.rounds,
        }
    )
    player, tasks = LocalChatCompletion(model="player", seed=SEED, **arguments), manager.load("lotbench_text")

    def job() -> Outcome:
        samples = evaluate(player, tasks, apply_chat_template=True)["samples"]["lotbench_text"]
        return [decode(sample["resps"][0][0]).episodes for sample in samples], _most_repeated(server)

    return job


def _one_at_a_time(count: int) -> Callable[[], Outcome]:
    import requests

    server, session, items = _server(), requests.Session(), _items(count)

    def chat(model: str, prompt: str, seed: int = SEED) -> str:
        body: Any = {"model": model, "seed": seed, "messages": [{"role": "user", "content": prompt}]}
        return str(session.post(server.url, json=body).json()["choices"][0]["message"]["content"])

    match = Match(items, RULES, Decider("judge", lambda qs: [chat("judge", q.text) for q in qs]), False, {})

    def episode(item: LotItem, repeat: int) -> Episode:
        game = match.start(item)
        while game.step != "over":
            reply = chat("player", player_prompt(game, pictures=False), SEED + repeat)
            game = game.answered(reply) if game.step == "answer" else game.asked(reply)
            [game] = referee(match.judge, [game], [item])
        return game.episode

    def job() -> Outcome:
        played = [tuple(episode(item, repeat) for repeat in range(RULES.repeats)) for item in items.items]
        return played, _most_repeated(server)

    return job


def _at_once(task: str, count: int) -> Callable[[], int]:
    url = _instant_server.start(lambda call: _never_right(call.text, call.body["seed"]))
    from lm_eval.models.openai_completions import LocalChatCompletion

    items = _items(count)
    triples = items.folder / "triples.csv"
    labelled = (f"{item.id},bell {n},{n % 2}" for item in items.items for n in range(4))
    triples.write_text("\n".join(["item,candidate,daeso", *labelled]))
    settings = {
        "lotbench_data": str(items.folder),
        "lotbench_triples": str(triples),
        "lotbench_judge": "local-chat-completions",
        "lotbench_judge_args": {"model": "judge", "base_url": url},
        "lotbench_judge_check": "no",
    }
    player = LocalChatCompletion(model="player", base_url=url)
    job = _plain_tasks.evaluation(
        player, Path(TASK_FOLDER), [task], metadata=settings, apply_chat_template=True
    )
    return lambda: len(job())


def _checking(count: int) -> Callable[[], Signature]:
    from lm_eval_idiomalign.harness.back_ends import adapter
    from tests.lotbench.table import check_labels

    labels = check_labels()
    url = _instant_server.start(
        lambda call: "Yes" if labels.get(call.text, zlib.crc32(call.text.encode()) % 14 == 0) else "No"
    )
    arguments = {"model": "judge", "base_url": url}
    spec = read_judge({"lotbench_judge": "local-chat-completions", "lotbench_judge_args": arguments})
    items = [replace(item, answer=f"gong {item.id}") for item in _items(count).items]
    session = Session.named(adapter, "benchmark")
    return lambda: signed_with_chance(open_judge(spec, session, check_sample), items, Rules())


def _rescoring(count: int) -> Callable[[], str]:
    def player(questions: Sequence[Question]) -> list[str]:
        return [_never_right(question.text, question.repeat) for question in questions]

    items = _items(count)
    match = Match(items, Rules(), Decider("judge", lambda questions: ["No"] * len(questions)), False, {})
    path = Path(items.folder, "transcripts.jsonl")
    path.write_text("".join(encode(played) + "\n" for played in play(match, items.items, player, "player")))
    comparison_form.cache_clear()
    return lambda: read_runs([path])[0].as_text()


def rows(scale: int) -> Iterator[Row]:
    yield Row(
        "LoTbench, 200 ms a reply",
        ours=partial(_in_step, 16 * scale),
        baseline=partial(_one_at_a_time, 16 * scale),
        target=10,
        same=lambda baseline, ours: baseline == ours and ours[1] == 1,
    )
    for task, count in (("lotbench_text", 5), ("lotbench_choice", 100), ("lotbench_daeso", 100)):
        yield Row(f"`{task}`, replies at once", partial(_at_once, task, count * scale))
    yield Row("The judge's check, with strays", partial(_checking, 40 * scale))
    yield Row("`idiomalign lotbench score`", ours=partial(_rescoring, 100 * scale))
