import re
import subprocess
import sys
from pathlib import Path

import lm_eval
import pytest
from lm_eval.tasks import TaskManager
from lm_eval.tasks._factory import TaskFactory

from idiomalign_tasks import TASK_FOLDER, generate
from lm_eval_idiomalign.core.errors import IdiomAlignError
from tests.support.harness import evaluate, task_manager
from tests.support.players import ScriptedLM, picks

DEMO = {"idiomalign_data": "demo"}
SUBTASK = "gidiomalign_mcq_zh_en"
PLAIN_TASK = """
task: {name}
dataset_path: json
dataset_kwargs: {{data_files: {{test: {data}}}, cache_dir: {cache}}}
test_split: test
output_type: generate_until
doc_to_text: q
doc_to_target: a
metric_list: [{{metric: exact_match, aggregation: mean, higher_is_better: true}}]
"""


@pytest.fixture
def plain_task(tmp_path, monkeypatch):
    monkeypatch.setattr("datasets.config.HF_UPDATE_DOWNLOAD_COUNTS", False)

    def write(name):
        (tmp_path / "rows.jsonl").write_text('{"q": "one", "a": "A"}\n{"q": "two", "a": "B"}\n')
        path = tmp_path / "plain.yaml"
        path.write_text(PLAIN_TASK.format(name=name, data=tmp_path / "rows.jsonl", cache=tmp_path / "cache"))
        return path

    return write


def with_users_folder(folder):
    return TaskManager(include_path=[TASK_FOLDER, folder], include_defaults=False)


def test_the_generated_yaml_is_not_stale():
    on_disk = {path: path.read_text("utf-8") for path in generate.FOLDER.rglob("*.yaml")}
    assert on_disk == generate.generated_files(), "run: python -m idiomalign_tasks.generate"


@pytest.mark.slow
def test_the_users_own_path_wins_and_include_defaults_is_respected(plain_task):
    path = plain_task("gidiomalign_mcq_zh_en")
    manager = TaskManager(include_path=str(path.parent))
    assert manager.task_index["gidiomalign_mcq_zh_en"].yaml_path == path
    assert {"gidiomalign_mcq", "gidiomalign_gen_gloss_zh_en", "lotbench", "hellaswag"} <= set(
        manager.all_tasks
    )
    assert TaskManager(include_path=path.parent, include_defaults=False).all_tasks == [
        "gidiomalign_mcq_zh_en"
    ]


def test_another_task_runs_beside_ours_as_it_does_alone(plain_task):
    task = str(plain_task("plain"))
    alone = evaluate(ScriptedLM(lambda request: "A"), task)
    beside = evaluate(ScriptedLM(lambda request: "A"), ["gidiomalign_demo_mcq", task])
    assert alone["results"]["plain"] == beside["results"]["plain"]
    assert alone["results"]["plain"]["exact_match,none"] == 0.5


def test_a_users_group_can_hold_ours(tmp_path):
    group = tmp_path / "mine.yaml"
    group.write_text("group: mine\ntask: [gidiomalign_mcq_zh_target, gidiomalign_demo_mcq]")
    manager = TaskManager(
        include_path=[TASK_FOLDER, tmp_path], include_defaults=False, metadata={"idiomalign_data": "demo"}
    )
    results = lm_eval.evaluate(picks("reference"), manager.load("mine"), limit=2)
    assert results["results"]["gidiomalign_mcq_zh_target"]["acc,none"] == 1


def test_a_plain_task_in_place_of_a_subtask_runs_alone_and_is_refused_in_our_group(plain_task):
    manager, player = with_users_folder(plain_task(SUBTASK).parent), ScriptedLM(lambda request: "A")
    with pytest.raises(IdiomAlignError, match=f"cannot hold your own {SUBTASK}"):
        evaluate(player, "gidiomalign_mcq", DEMO, task_manager=manager)
    assert not player.requests
    assert evaluate(player, SUBTASK, task_manager=manager)["results"][SUBTASK]["exact_match,none"] == 0.5


def including(subtask, folder, changes, name=None):
    path = task_manager().task_index[subtask].yaml_path
    (folder / "mine.yaml").write_text(f"include: {path}\ntask: {name or subtask}\n{changes}\n")
    return with_users_folder(folder)


@pytest.mark.parametrize(("name", "asked"), [(SUBTASK, "gidiomalign_mcq"), ("mine", "mine")])
def test_a_users_wording_of_our_subtask_is_used_and_signed(tmp_path, name, asked):
    manager = including(SUBTASK, tmp_path, "doc_to_text: 'Pick for {{source_idiom}}: {{options}}'", name)
    results = evaluate(picks("reference"), asked, DEMO, task_manager=manager, limit=2, num_fewshot=1)
    assert results["results"][asked]["acc,none"] == 1
    assert results["samples"][name][0]["arguments"][0][0].count("Pick for ") == 2
    prompts = {
        subtask: config["metadata"]["signature"]["prompt"] for subtask, config in results["configs"].items()
    }
    assert prompts == dict.fromkeys(prompts, "authors") | {name: "custom"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("subtask", "change"),
    [
        (SUBTASK, "filter_list: []"),
        (SUBTASK, "dataset_path: x"),
        (SUBTASK, "repeats: 3"),
        ("lotbench", "doc_to_text: x"),
    ],
)
def test_a_change_that_would_have_no_effect_is_refused(tmp_path, subtask, change):
    with pytest.raises(IdiomAlignError, match=change.split(":")[0]):
        including(subtask, tmp_path, change).load(subtask)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_group_that_would_lose_our_aggregation_fails(monkeypatch):
    with pytest.raises(IdiomAlignError, match="would have no score"):
        task_manager(DEMO).load_task_or_group("gidiomalign_gen")
    monkeypatch.setattr(TaskFactory, "_build_group", TaskFactory._build_group.__wrapped__)
    with pytest.raises(IdiomAlignError, match="without our aggregation"):
        task_manager(DEMO).load("gidiomalign_mcq")


def test_a_direction_that_the_release_lacks_runs_by_name_and_in_a_users_group(tmp_path):
    subtask = "gidiomalign_mcq_clean_en_fi"
    assert subtask not in task_manager().all_tasks
    (tmp_path / "mine.yaml").write_text(f"group: mine\ntask: [{subtask}]")
    for asked in (subtask, "mine"):
        results = evaluate(picks("reference"), asked, DEMO, task_manager=with_users_folder(tmp_path))
        assert results["results"][subtask]["acc,none"] == 1
        assert {sample["doc"]["target_lang"] for sample in results["samples"][subtask]} == {"fi"}


@pytest.mark.parametrize("managers_own", [None, {"idiomalign_data": "missing"}])
def test_metadata_is_honoured_beside_a_task_manager(managers_own):
    manager = task_manager(managers_own)
    results = evaluate(picks("lt"), "gidiomalign_mcq", DEMO, task_manager=manager, limit=1)
    assert {config["metadata"]["signature"]["data"] for config in results["configs"].values()} == {"demo"}
    assert manager.load("gidiomalign_demo_mcq")["tasks"].popitem()[1].config.metadata.get(
        "idiomalign_data"
    ) == (managers_own and "missing")


def test_metadata_that_comes_too_late_for_a_loaded_task_is_refused():
    subtasks = list(task_manager(DEMO).load(SUBTASK)["tasks"].values())
    with pytest.raises(IdiomAlignError, match="cannot change its idiomalign_data"):
        evaluate(picks("lt"), subtasks, {"idiomalign_data": "other"})


@pytest.mark.slow
def test_a_run_imports_only_its_own_protocol():
    script = (
        "import sys; from tests.support.harness import evaluate; "
        "evaluate('dummy', 'gidiomalign_match_ja_en', {'idiomalign_data': 'demo'}, limit=4); "
        "print(*(name for name in sys.modules if 'idiomalign' in name))"
    )
    ours = subprocess.check_output(
        [sys.executable, "-c", script], cwd=Path(__file__).parents[2], text=True
    ).split()
    assert len(ours) <= 90
    assert not [
        name for name in ours if re.search(r"\.(generation|lotbench|embedding|report|offline)\b", name)
    ]
