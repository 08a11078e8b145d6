"""The plan against the runs that it foretells."""

import json
import re
import subprocess
import sys

import pytest

from lm_eval_idiomalign.offline import planning
from lm_eval_idiomalign.tasks.registry import all_tasks
from tests.lotbench import table
from tests.offline.batching import guess
from tests.results.making import DEMO, idiomalign, refusal, save
from tests.support.harness import evaluate
from tests.support.players import ScriptedLM, picks

CHAT = "local-chat-completions"


def lines(tasks, *options):
    return json.loads(idiomalign("plan", "--tasks", tasks, "--data", "demo", "--json", *options))["lines"]


@pytest.mark.slow
def test_a_short_run_foretells_the_whole(serve, tmp_path):
    server = serve(guess)
    options = {"model_args": server.chat_args(), "apply_chat_template": True}
    pilot = save(tmp_path, CHAT, "gidiomalign_mcq", limit=1, **options)
    server.calls.clear()
    whole = evaluate(CHAT, "gidiomalign_mcq", DEMO, **options)
    used = [config["metadata"]["usage"] for config in whole["configs"].values()]
    [line] = lines("gidiomalign_mcq", "--like", pilot, "--price", "2,10")
    assert line["calls"] == [len(server.calls)] * 2
    for kind in ("input_tokens", "output_tokens"):
        assert line[kind][0] == pytest.approx(sum(each[kind] for each in used), rel=0.1)
    assert line["price"][0] == pytest.approx(
        (2 * line["input_tokens"][0] + 10 * line["output_tokens"][0]) / 1e6, 1e-3
    )


def test_the_interval_is_that_of_a_coin(tmp_path):
    [line] = lines("gidiomalign_mcq_zh_en")
    assert line["margin"] == pytest.approx([1.96 * 0.5 / 20**0.5] * 2, 1e-3)
    [line] = lines("gidiomalign_gen_gloss", "--metadata", "idiomalign_languages=zh,en")  # Pairs, both ways.
    assert line["margin"][1] == pytest.approx(line["margin"][0] * 2**0.5)


def test_likelihoods_and_shared_prompts_are_counted_as_a_run_asks_them():
    tasks, model = ["gidiomalign_mcq_ll_zh_en", "gidiomalign_mcq", "gidiomalign_demo_mcq"], picks("lt")
    evaluate(model, tasks, DEMO)
    assert sum(line["calls"][0] for line in lines(",".join(tasks))) == len(model.requests)


@pytest.mark.slow
@pytest.mark.parametrize("wins", [True, False])
def test_a_game_lies_at_the_ends_of_its_range(wins, serve, tmp_path):
    judge = serve(lambda call: table.judge(call.text))
    items = table.item_set(tmp_path / "items")
    settings = {"lotbench_data": str(items.folder), "lotbench_rounds": 3, "lotbench_repeats": 2}

    def reply(request):
        prompt = request.args[0]
        if prompt.endswith("Question:"):
            return f"Is it {len(prompt)} metres tall?"
        answer = next(item.answer for item in items.items if item.caption in prompt)
        return answer if wins else f"teapot {len(prompt)}"

    player = ScriptedLM(reply)
    judging = {"lotbench_judge": CHAT, "lotbench_judge_args": judge.chat_args("referee")}
    evaluate(player, "lotbench_text", settings | judging)
    planned, refereed = lines("lotbench_text", "--metadata", json.dumps(settings))
    assert planned["calls"][0 if wins else 1] == len(player.requests)
    assert refereed["calls"][0] <= len(judge.calls) <= refereed["calls"][1]


def test_prices_come_from_litellms_table_without_importing_it(tmp_path, monkeypatch):
    (tmp_path / "litellm").mkdir()
    (tmp_path / "litellm" / "__init__.py").write_text("raise SystemExit")
    costs = {"input_cost_per_token": 2e-6, "output_cost_per_token": 8e-6}
    costs |= {f"{key}_batches": value / 2 for key, value in costs.items()}
    (tmp_path / "litellm" / planning._TABLE).write_text(json.dumps({"m": costs}))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "litellm", raising=False)
    monkeypatch.setattr(planning, "_table", planning._table.__wrapped__)
    [live], [batch], [unknown] = (
        lines("gidiomalign_mcq", "--model", *more) for more in (["m"], ["m", "--batch"], ["other"])
    )
    assert live["price"][0] == pytest.approx(
        2e-6 * live["input_tokens"][0] + 8e-6 * live["output_tokens"][0], 1e-3
    )
    assert batch["price"][0] == pytest.approx(live["price"][0] / 2)
    assert unknown["price"] is None


def test_a_price_under_a_cent_shows_its_first_digit():
    printed = idiomalign("plan", "--tasks", "gidiomalign_demo_mcq", "--limit", 1, "--price", "1,1")
    assert re.search(r" ≥ \$0\.000[1-9] ", printed)


@pytest.mark.parametrize("price", ["3", "1,2,3", "-1,2", "nan,1", "0,15;0,60"])
def test_a_bad_price_is_refused(price):
    assert "such as 0.15,0.60" in refusal("plan", "--tasks", "gidiomalign_demo", "--price", price)


@pytest.mark.slow
def test_every_task_is_planned_without_the_harness_or_a_model():
    tasks = ",".join(task.name for task in all_tasks() if "extra" not in task.name)
    program = (
        "import sys; from lm_eval_idiomalign.cli.main import app;"
        f"app(['plan', '--tasks', '{tasks}', '--data', 'demo'], standalone_mode=False);"
        "assert not {'torch', 'datasets', 'openai', 'lm_eval.api'} & set(sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert all(f"\n{name} " in done.stdout for name in tasks.split(","))
