"""Data, a prompt and a scorer are all that the harness needs to run a task."""

import re
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from lm_eval.tasks import TaskManager

from idiomalign_tasks import TASK_FOLDER, generate
from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.match import task as match
from lm_eval_idiomalign.mcq import task as mcq
from lm_eval_idiomalign.readers import REVISIONS
from lm_eval_idiomalign.tasks.idiom_data import IdiomData
from lm_eval_idiomalign.tasks.registry import all_tasks
from lm_eval_idiomalign.tasks.sampling import chosen_rows, rank_share
from lm_eval_idiomalign.tasks.task import Metric, Task
from tests.support.harness import evaluate, evaluate_on_ranks
from tests.support.players import ScriptedLM

DOCS = Path(__file__).resolve().parents[2] / "docs"


@pytest.mark.slow
@pytest.mark.parametrize("protocol", [mcq, match])
def test_the_documented_variant_is_sent_and_signed(protocol, tmp_path, monkeypatch):
    function, row = re.findall(r"```python\n(.*?)```", (DOCS / "development.md").read_text("utf-8"), re.S)
    names = dict(vars(protocol))
    exec(function, names)
    if protocol is match:
        row = row.replace("mcq", "match").replace("ChoiceScorer", "LetterScorer")
    task = eval(row, names)
    monkeypatch.setattr(protocol, "TASKS", (*protocol.TASKS, task))
    shutil.copytree(TASK_FOLDER, tmp_path / "tasks", ignore=shutil.ignore_patterns("generated"))
    monkeypatch.setattr(generate, "FOLDER", tmp_path / "tasks" / "generated")
    generate.main()

    manager = TaskManager(include_path=tmp_path, include_defaults=False)
    player = ScriptedLM(lambda request: "ABCD"[request.doc["answer"]])
    results = evaluate(player, task.name, {"idiomalign_data": "demo"}, task_manager=manager, limit=2)
    assert results["groups"][task.name]["acc,none"] == 1
    assert all(request.args[0].endswith("It is wrong.\n") for request in player.requests)
    assert results["configs"][f"{task.name}_zh_en"]["metadata"]["signature"]["prompt"] == "warned"


def test_a_change_of_a_reader_raises_the_version_of_every_task_that_uses_it(monkeypatch):
    before = {task.name: task.scorer.version for task in all_tasks()}
    monkeypatch.setitem(REVISIONS, "choice", REVISIONS["choice"] + 1)
    raised = {task.name for task in all_tasks() if task.scorer.version > before[task.name]}
    assert {"gidiomalign_match", "gidiomalign_mcq_clean", "gidiomalign_demo_mcq", "lotbench_choice"} <= raised
    assert raised.isdisjoint({"gidiomalign_match_cloze", "gidiomalign_mcq_ll", "gidiomalign_gen"})


class InFours(IdiomData):
    unit = 4


class ShareOfFour(mcq.ChoiceScorer):
    @property
    def metrics(self):
        return {"set_acc": Metric("Right answers in the item's set.")}

    def score(self, rows, evidence, signature):
        right = [scores["acc"] for scores in super().score(rows, evidence, signature)]
        return [{"set_acc": sum(right[n - n % 4 :][:4]) / 4} for n in range(len(rows))]


NAME = "gidiomalign_mcq_fours"
FOURS = Task(NAME, "Made up.", "mcq", InFours("mcq", pinned="demo"), mcq.LetterPrompt(), ShareOfFour())


def player_of_fours():
    mcq.TASKS = (*mcq.TASKS, FOURS)  # Here, so that each rank's process has the task too.
    return ScriptedLM(lambda request: "A")


@pytest.fixture
def fours(tmp_path, monkeypatch):
    monkeypatch.setattr(mcq, "TASKS", mcq.TASKS)  # Restored afterwards.
    path = tmp_path / "fours.yaml"
    path.write_text(f"include: {generate.template(FOURS)}\ntask: fours\ndataset_path: {NAME}\n")
    return str(path)


def set_scores(results):
    return {sample["doc_id"]: sample["set_acc"] for sample in results["samples"]["fours"]}


def expected(positions):
    right = [row.answer == 0 for row in FOURS.open({}).rows[NAME]]
    return {n: sum(right[n - n % 4 :][:4]) / 4 for n in positions}


def test_a_limit_rounds_up_to_whole_units_and_the_count_is_true(fours):
    results = evaluate(player_of_fours(), fours, limit=5)
    assert results["n-samples"]["fours"]["effective"] == 8
    assert set_scores(results) == expected(range(8))


def test_samples_must_be_whole_units_in_any_order(fours):
    samples = [9, 8, 11, 10, 0, 1, 2, 3]
    assert set_scores(evaluate(player_of_fours(), fours, samples={"fours": samples})) == expected(samples)
    player = player_of_fours()
    with pytest.raises(IdiomAlignError, match=r"sets of 4. Add \[4, 7\]"):
        evaluate(player, fours, samples={"fours": [5, 6]})
    assert not player.requests


@pytest.mark.slow
def test_ranks_never_part_a_unit(fours):
    results = evaluate_on_ranks(2, player_of_fours, fours, limit=9)
    assert results["n-samples"]["fours"]["effective"] == 12
    assert set_scores(results) == expected(range(12))


@given(st.integers(1, 9), st.integers(1, 4), st.integers(1, 40), st.integers(1, 5))
def test_the_ranks_shares_are_whole_units_that_cover_the_limit(units, unit, limit, world_size):
    chosen = chosen_rows("subtask", units * unit, unit, limit, None)
    own = [rank_share(chosen, unit, rank, world_size) for rank in range(world_size)]
    assert min(limit, units * unit) <= len(chosen) < limit + unit
    assert sorted(position for share in own for position in share) == chosen
    assert all(len({position // unit for position in share}) * unit == len(share) for share in own)
    assert len(own[0]) == max(map(len, own))
