import json
from importlib.metadata import version

import pytest
import yaml
from huggingface_hub import parse_eval_result_entries

from lm_eval_idiomalign.data.benchmark import open_benchmark
from lm_eval_idiomalign.results.prompt_check import PromptCheck
from lm_eval_idiomalign.tasks.registry import all_tasks
from tests.lotbench import table
from tests.results.making import (
    DEMO,
    chooser,
    copy,
    edit_json,
    edit_lines,
    everything_in,
    idiomalign,
    refusal,
    save,
    writer,
)
from tests.support.harness import run_lm_eval, task_manager
from tests.support.players import ScriptedLM

MCQ, ONE_SUBTASK = "gidiomalign_mcq", "gidiomalign_demo_mcq"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def refused(tmp_path, out):
    def run(model, tasks, **options):
        reason = refusal("submit", save(tmp_path / "run", model, tasks, **options), "--out", out)
        assert not out.exists()
        return reason

    return run


def manifest(folder):
    return json.loads((folder / "submission.json").read_bytes())


@pytest.mark.parametrize(
    ("tasks", "options", "reason"),
    [
        (MCQ, {"limit": 2}, "scored 32 of 320 items. Run it without --limit"),
        (ONE_SUBTASK, {"samples": {ONE_SUBTASK: [0, 5]}}, "scored 2 of 320 items"),
        (f"{MCQ}_en_target", {}, "8 of its directions are missing (en_de, en_es"),
        (ONE_SUBTASK, {"log_samples": False}, "--log_samples"),
        (ONE_SUBTASK, {"system_instruction": "Prefer short options."}, "the prompt was changed by a system"),
        (ONE_SUBTASK, {"predict_only": True}, "holds no scores"),
    ],
)
def test_an_incomplete_run_is_refused_with_the_reason(refused, tasks, options, reason):
    assert reason in refused(chooser("m", 0.5), tasks, **options)


@pytest.mark.slow
@pytest.mark.parametrize("chat", [False, True])
@pytest.mark.parametrize(
    ("task", "change", "options"),
    [
        (MCQ, {"doc_to_text": "{{prompt}} Think first."}, {}),
        (MCQ, {"description": "Prefer Traditional characters.\n"}, {}),
        (MCQ, {"description": "Prefer Traditional characters.\n"}, {"num_fewshot": 1}),
        (MCQ, {"gen_prefix": "The best is"}, {}),
        (f"{MCQ}_ll", {"gen_prefix": "Surely the Answer:"}, {}),
        (f"{MCQ}_ll", {"doc_to_choice": ["a", "b", "c", "d"]}, {}),
    ],
)
def test_a_changed_prompt_is_refused(refused, task, change, options, chat):
    subtasks = list(task_manager(DEMO).load([task])["tasks"].values())
    for key, value in change.items():
        for subtask in subtasks:
            subtask.set_config(key, value)
    assert "the prompt was changed" in refused(
        chooser("m", 0.5), subtasks, apply_chat_template=chat, **options
    )


def test_a_changed_prompt_is_found_in_the_log_whatever_the_signature_says(world, tmp_path, out):
    folder = copy(world.runs["weak"].parent, tmp_path / "run")
    (path,) = folder.glob(f"samples_{MCQ}_zh_en_*")

    def change(lines):
        request = lines[7]["arguments"]["gen_args_0"]
        request["arg_0"] = request["arg_0"].replace("figurative", "literal")

    edit_lines(path, change)
    assert "the prompt was changed: the one logged for item zh_en:" in refusal("submit", folder, "--out", out)


@pytest.mark.slow
@pytest.mark.parametrize("turns", [False, True])
@pytest.mark.parametrize("task", [f"{MCQ}_ll", f"{MCQ}_clean_blind"])
def test_examples_in_a_chat_template_are_not_a_changed_prompt(tmp_path, out, task, turns):
    options = {"num_fewshot": 1, "apply_chat_template": True, "fewshot_as_multiturn": turns}
    idiomalign("submit", save(tmp_path / "run", chooser("m", 0.5), task, **options), "--out", out)
    assert manifest(out)["tasks"][task]["signature"]["fewshot"].startswith("1,")


def test_edited_results_are_refused(world, tmp_path, out):
    folder = copy(world.runs["weak"].parent, tmp_path / "run")
    edit_json(folder / world.runs["weak"].name, lambda run: run["results"][MCQ].update({"acc,none": 0.9}))
    assert f"score acc of {MCQ} is given as 0.9" in refusal("submit", folder, "--out", out)


def test_runs_in_one_folder_keep_their_own_samples(tmp_path, out):
    first = save(tmp_path / "runs", chooser("right", 1), ONE_SUBTASK, name="m")
    second = save(tmp_path / "runs", chooser("wrong", 0), ONE_SUBTASK, name="m")
    assert first.parent == second.parent
    assert "holds 2 runs" in refusal("submit", tmp_path / "runs", "--out", out)
    for path, acc in ((first, 1), (second, 0)):
        idiomalign("submit", path, "--out", out)
        assert manifest(out)["tasks"][ONE_SUBTASK]["scores"][ONE_SUBTASK]["acc"]["value"] == acc


def test_many_empty_replies_are_refused_only_where_they_may_be_faults(tmp_path, out):
    lost = {item.prompt for item in open_benchmark("demo").mcq()[:20]}
    path = save(tmp_path / "run", ScriptedLM(lambda r: "" if r.args[0] in lost else "A"), ONE_SUBTASK)
    assert "Wrote" in idiomalign("submit", path, "--out", tmp_path / "today")
    # Version 0.1.0 scored a server's faults as empty replies, and did not record this key.
    edit_json(path, lambda run: run["configs"][ONE_SUBTASK]["metadata"].pop("local"))
    assert "20 of 320 replies are empty" in refusal("submit", path, "--out", out)


@pytest.mark.slow
def test_the_real_command_with_an_api_leaves_no_key_address_or_path(tmp_path, out, serve, monkeypatch):
    key = "sk-test-0123456789abcdef"
    monkeypatch.setenv("OPENAI_API_KEY", key)
    folder = "/srv/private/checkpoint-7"
    server = serve(lambda call: f"A\n\n(served by {server.url}/v1/chat/completions from {folder} for {key})")
    run_lm_eval(
        *("--model", "local-chat-completions", "--model_args", server.chat_args(folder, num_concurrent=4)),
        *("--tasks", ONE_SUBTASK, "--apply_chat_template", "--num_fewshot", 1, "--log_samples"),
        *("--gen_kwargs", "user=/home/someone/x,reasoning_effort=low", "--use_cache", tmp_path / "cache"),
        *("--output_path", tmp_path / "run" / "mine.json"),
    )
    idiomalign("submit", tmp_path / "run", "--out", out, "--dataset-id", "org/bench")
    idiomalign("report", tmp_path / "run", "--out", tmp_path / "report.html")
    text = everything_in(out)
    for private in (key, "127.0.0.1", "/srv", "/home", str(tmp_path)):
        assert private not in text
        assert private not in (tmp_path / "report.html").read_text("utf-8")
    assert manifest(out)["model"]["name"] == "local/checkpoint-7"
    assert manifest(out)["versions"]["lm_eval"] == version("lm_eval")
    assert manifest(out)["tasks"][ONE_SUBTASK]["settings"]["reasoning_effort"] == "low"
    assert "verified" in idiomalign("verify", out)


def test_a_local_folder_is_named_without_its_path(tmp_path, out, tiny_model):
    arguments = f"pretrained={tiny_model},dtype=float32"
    path = save(
        tmp_path,
        "hf",
        "lotbench_choice",
        {},
        model_args=arguments,
        device="cpu",
        batch_size=32,
        gen_kwargs="max_gen_toks=1",
        apply_chat_template=True,
    )
    idiomalign("submit", path, "--out", out)
    assert str(tiny_model.parent) not in everything_in(out)
    model = manifest(out)["model"]
    assert (model["name"], model["back_end"], model["revision"]) == (f"local/{tiny_model.name}", "hf", None)
    idiomalign("submit", path, "--out", out, "--name", "org/tiny")
    assert manifest(out)["model"]["name"] == "org/tiny"


def test_a_submission_holds_no_copy_of_the_data(world):
    text = everything_in(world.submissions / "strong") + everything_in(world.submissions / "ll")
    for item in open_benchmark("demo").mcq():
        assert not any(idiom in text for idiom in (item.source_idiom, *item.options))
    assert "cross lingual" not in text
    game = everything_in(world.submissions / "game")
    for private in (
        "alarm clock",
        "A frog hops",
        "It makes a noise",
        "EXPLAINED",
        "127.0.0.1",
        world.game["lotbench_data"],
    ):
        assert private not in game
    assert "127.0.0.1" not in everything_in(world.submissions / "gen")


def test_each_subtask_has_one_catalogue_row():
    for subtask in task_manager().all_subtasks:
        assert sum(bool(task.languages(subtask)) for task in all_tasks()) == 1, subtask


def test_one_condition_with_examples(world, tmp_path, out):
    metadata = DEMO | {"idiomalign_embedder": world.endpoint}
    path = save(tmp_path / "run", writer("m"), "gidiomalign_gen_gloss", metadata, num_fewshot=1)
    idiomalign("submit", path, "--out", out)
    assert "on 2,880 items" in idiomalign("verify", out, *world.options)


def test_the_pooled_additional_languages(world, release, tmp_path, out):
    metadata = {"idiomalign_data": str(release), "idiomalign_embedder": world.endpoint}
    idiomalign("submit", save(tmp_path / "run", writer("m"), "gidiomalign_gen_extra", metadata), "--out", out)
    assert "verified" in idiomalign("verify", out, "--data", release, "--embedder", world.endpoint)


def test_the_game_with_pictures(world, tmp_path, out, serve):
    arguments = serve(lambda call: table.player(call.text)).chat_args()
    game = world.game | {"lotbench_rounds": 3}
    path = save(
        tmp_path, "local-chat-completions", "lotbench", game, model_args=arguments, apply_chat_template=True
    )
    idiomalign("submit", path, "--out", out)
    assert "lotbench: creativity 0.1875" in idiomalign("verify", out, *world.data)


@pytest.mark.parametrize(
    ("logged", "holds"),
    [
        ("<s>1 Feb<user>Q?<end><assistant>\n<think>\n\n</think>\n\nAnswer:", True),
        ("<s>31 Jan<user>Q?<end><assistant><|channel|>final<|message|>Answer:", True),
        ("<s>31 Jan<user>Q? Be brief.<end><assistant>Answer:", False),
        ("<s>31 Jan<user>Hint. Q?<end><assistant>Answer:", False),
        ("<s>31 Jan<user>Q?<end><assistant>", False),
    ],
)
def test_what_chat_templates_do_is_not_a_changed_prompt(logged, holds):
    framing = PromptCheck("<s>31 Jan<user>{prompt}<end><assistant>", ["Q?\n"], 0, "Answer:")
    assert framing.holds(logged, "Q?\n") is holds


def test_impossible_letters_survive_json(tmp_path, out):
    player = ScriptedLM(likelihood=lambda request: -1.0 if request.args[1] == " B" else float("-inf"))
    idiomalign("submit", save(tmp_path / "run", player, f"{MCQ}_ll", DEMO), "--out", out)
    assert '"loglikelihoods":[null,-1.0,null,null]' in everything_in(out)
    assert "verified" in idiomalign("verify", out, "--data", "demo")


def test_the_hubs_own_parser_reads_the_result_files(world, out):
    idiomalign("submit", world.runs["strong"], "--out", out, "--dataset-id", "org/bench@abc123")
    (entry,) = parse_eval_result_entries(yaml.safe_load((out / ".eval_results" / f"{MCQ}.yaml").read_bytes()))
    assert (entry.dataset_id, entry.dataset_revision, entry.task_id) == ("org/bench", "abc123", MCQ)
    assert entry.value == pytest.approx(manifest(out)["tasks"][MCQ]["scores"][MCQ]["acc"]["value"] * 100)
    assert "OWNER/NAME" in refusal("submit", world.runs["strong"], "--out", out, "--dataset-id", "../x")
