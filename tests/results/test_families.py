"""Runs that belong together: a model and its control, its wordings, and its checkpoints."""

import json
from pathlib import Path

import pytest
from lm_eval.utils import handle_non_serializable

from lm_eval_idiomalign.report.checkpoints import named_step
from lm_eval_idiomalign.report.page import build_report
from lm_eval_idiomalign.report.tables import to_markdown
from lm_eval_idiomalign.results.runs import Results, Run
from tests.results.making import DEMO, chooser, copy, edit_json, idiomalign, refusal, save
from tests.results.test_report import MCQ, block, rows
from tests.support.harness import evaluate
from tests.support.players import picks

SMALL = "gidiomalign_demo_mcq"


def renamed(path, to, **model_args):
    """A copy of a run, as another model's."""
    folder = copy(path.parent, to)
    edit_json(folder / path.name, lambda run: run["config"].update(model_args=model_args))
    return folder


@pytest.fixture(scope="module")
def levels(tmp_path_factory):
    root = tmp_path_factory.mktemp("levels")
    return [save(root / str(skill), chooser("m", skill), SMALL) for skill in (0.3, 0.6, 0.9)]


@pytest.mark.parametrize(
    ("first", "second", "names"),
    [
        (
            {"pretrained": "/ckpt/sft/final"},
            {"pretrained": "/ckpt/dpo/final/"},
            ["local/sft/final", "local/dpo/final"],
        ),
        ({"pretrained": "a/m"}, {"pretrained": "a/m", "revision": "v2"}, ["a/m", "a/m@v2"]),
        ({"model": "m", "base_url": "http://a"}, {"model": "m", "base_url": "http://b"}, ["m #1", "m #2"]),
    ],
)
def test_each_model_has_its_own_name_and_control(tmp_path, controlled, first, second, names):
    right, wrong, blind_right, blind_wrong = controlled
    folders = [
        renamed(path, tmp_path / str(n), **args)
        for n, (path, args) in enumerate(
            [(right, first), (wrong, second), (blind_wrong, second), (blind_right, first)]
        )
    ]
    sections = build_report(folders)
    found = {name: row["All"].value for name, row in rows(sections[0], "Accuracy, beside").items()}
    for name, due in zip(names, (100, 0), strict=True):
        assert (found[name], found[f"{name}, source withheld"]) == (due, due)
        assert rows(sections[1], "Accuracy, beside")[name]["All"].value == due
    assert "ckpt" not in repr([section.blocks for section in sections])


@pytest.fixture(scope="module")
def controlled(tmp_path_factory):
    root = tmp_path_factory.mktemp("controlled")
    tasks = (f"{MCQ}_zh_en", f"{MCQ}_blind_zh_en")
    return [save(root / task / kind, picks(kind), task) for task in tasks for kind in ("reference", "lt")]


def test_another_models_control_is_never_shown(tmp_path, controlled):
    folders = [
        renamed(controlled[0], tmp_path / "a", pretrained="/ckpt/sft/final"),
        renamed(controlled[3], tmp_path / "b", pretrained="/ckpt/dpo/final"),
    ]
    assert not [name for name in rows(build_report(folders)[0], "Accuracy, beside") if "withheld" in name]


@pytest.mark.parametrize("default", [str, handle_non_serializable])
@pytest.mark.parametrize("task", [SMALL, f"{MCQ}_ll_zh_en"])
def test_the_dict_of_simple_evaluate_gives_the_same_report(tmp_path, task, default):
    results = evaluate(chooser("org/m", 0.5), task, DEMO, log_samples=True)
    (tmp_path / "dict").mkdir()
    (tmp_path / "dict" / "mine.json").write_text(json.dumps(results, default=default))
    (tmp_path / "dict" / "other.json").write_text('{"results": [1]}')
    found = build_report([tmp_path / "dict"])[0]
    due = build_report([save(tmp_path / "files", chooser("org/m", 0.5), task)])[0]
    assert found.blocks == due.blocks
    assert block(found, "Wrong answers").rows
    edit_json(tmp_path / "dict" / "mine.json", lambda run: run["samples"][task][2].pop("doc"))
    assert f"entry 3 of {task}, is not a sample" in refusal(
        "report", tmp_path / "dict", "--out", tmp_path / "r.html"
    )


@pytest.mark.slow
def test_wordings_stand_together_with_their_spread_and_flips(tmp_path):
    kinds = {"default": "reference", "source_language": "lt", "file": "lc"}
    (tmp_path / "file").write_text("Pick for {source_idiom}:\n{options}")
    for wording, kind in kinds.items():
        spec = str(tmp_path / wording) if wording == "file" else wording
        player = (
            picks(kind, "org/m")
            if wording == "file"
            else chooser("org/m", 1 if kind == "reference" else 0.75)
        )
        save(tmp_path / "runs" / wording, player, SMALL, DEMO | {"idiomalign_prompt": spec})
    save(tmp_path / "runs" / "shots", picks("ca", "org/m"), SMALL, num_fewshot=1, limit=5)
    save(tmp_path / "runs" / "other", picks("ca", "org/other"), SMALL, limit=5)
    *apart, together, _ = build_report([tmp_path / "runs"])
    scores = {name.partition("-")[0]: row["acc"].value for name, row in rows(together, "Scores by").items()}
    assert list(scores) == ["default", "file", "source_language"]
    spread = rows(together, "Spread")["acc"]
    assert [spread[key].value for key in ("Lowest", "Highest", "Spread")] == [0, 100, 100]
    table = block(together, "Paired differences")
    pair = dict(zip(table.columns, table.rows[1], strict=True))
    lost = 100 - scores["source_language"]
    assert 15 < lost < 35
    assert (pair["A − B"].value, pair["Answers that flip, %"].value) == pytest.approx((lost, lost))
    assert "from 0.0 to 100.0 (acc), and 100.0% of its answers change" in together.findings[0]
    assert len({section.title for section in apart}) == 3
    assert [len(section.findings) for section in apart] == [1, 0, 0]
    assert all("sections of their own" in " ".join(section.warnings) for section in apart)


@pytest.mark.slow
def test_a_wording_from_another_server_is_left_out_with_the_reason(tmp_path):
    for port, wording in enumerate(("default", "source_language")):
        named = f"model=m,base_url=http://127.0.0.1:{port}"
        save(
            tmp_path,
            chooser("m", 0.5),
            SMALL,
            DEMO | {"idiomalign_prompt": wording},
            model_args=named,
            limit=4,
        )
    together = build_report([tmp_path])[-2]
    assert "of m #2 is not counted here: it ran at another address" in together.warnings[-1]


def test_long_names_keep_the_part_in_which_they_differ(levels, tmp_path):
    form = "an-organisation/a-large-model-sft-mix7-step-{}-lr3e-5-cosine-packed-bfloat16-merged"
    for step, path in zip((1000, 2000, 3000), levels, strict=True):
        renamed(path, tmp_path / str(step), model=form.format(step))
    section = build_report([tmp_path])[0]
    names = [row[0] for row in block(section, "Checkpoints").rows]
    assert names == [f"an-organisation/a-la…step-{step}…oat16-merged" for step in (1000, 2000, 3000)]
    (family,) = block(section, "acc by training step").lines
    assert family.startswith("an-organisation/")


def test_stored_custom_prompts_are_equal_only_if_their_configs_are(levels, tmp_path):
    def custom(name, text):
        def change(run):
            run["configs"][SMALL]["metadata"]["signature"]["prompt"] = "custom"
            run["configs"][SMALL]["doc_to_text"] = text

        folder = renamed(levels[0], tmp_path / name, model=name)
        edit_json(folder / levels[0].name, change)
        return folder

    texts = {"a": "One {{prompt}}", "b": "One {{prompt}}", "c": "Two {{prompt}}"}
    texts |= dict.fromkeys("de", "<function ask at 0x7f00>")
    *sections, _ = build_report([custom(*each) for each in texts.items()])
    assert [[row[1] for row in section.summary] for section in sections] == [["a", "b"], ["c"], ["d"], ["e"]]


@pytest.mark.parametrize(
    ("arguments", "step"),
    [
        ({"pretrained": "EleutherAI/pythia-70m", "revision": "step143000"}, 143000),
        ({"pretrained": "allenai/OLMo-2", "revision": "stage1-step1000-tokens5B"}, 1000),
        ({"pretrained": "TinyLlama/TinyLlama-1.1B-intermediate-step-480k-1T"}, 480000),
        ({"pretrained": "base", "peft": "/out/run_step2/checkpoint-500/"}, 500),
        ({"pretrained": "/out/global_step_20/actor"}, 20),
        ({"pretrained": "/out/iter_0001000"}, 1000),
        ({"pretrained": "stepfun-ai/Step-3.5-Flash"}, None),
        ({"pretrained": "org/twostep7"}, None),
        ({"pretrained": "org/checkpoint-7b"}, None),
        ({"pretrained": "/ckpt/2024/final"}, None),
    ],
)
def test_the_step_in_a_name(arguments, step):
    found = named_step(Run(Path(), Results({}, {}, {}, {"model_args": arguments})))
    assert (found and found[1]) == step


def test_checkpoints_are_drawn_against_their_steps(levels, tmp_path):
    low, middle, high = levels
    runs = tmp_path / "runs"
    renamed(middle, runs / "a", pretrained="/ckpt/sft/checkpoint-1000")
    renamed(low, runs / "b", pretrained="/ckpt/sft/checkpoint-200")
    renamed(high, runs / "c", pretrained="/ckpt/sft/final")
    renamed(low, runs / "d", pretrained="org/m", revision="step10-tokens1B")
    renamed(high, runs / "e", pretrained="org/m", revision="step20-tokens2B")
    renamed(high, runs / "f", pretrained="/ckpt/dpo/checkpoint-300")
    section = build_report([runs], steps=["/ckpt/sft/final=1500"])[0]
    lines = block(section, "acc by training step").lines
    scores = [rows(build_report([path])[0], "Accuracy, beside")["m"]["All"] for path in levels]
    assert lines == {
        "local/checkpoint-*": list(zip((200, 1000, 1500), scores, strict=True)),
        "org/m@step*": [(10, scores[0]), (20, scores[2])],
    }
    assert "| local/final, step 1500 | 1,500 |" in to_markdown(block(section, "Checkpoints"))
    out = ("--out", tmp_path / "r.html")
    assert "is written RUN=STEP" in refusal("report", runs, "--step", "final=last", *out)
    assert "no run has that name" in refusal("report", runs, "--step", "nothing=3", *out)
    assert "several models" in refusal("report", runs, "--step", f"{runs}=3", *out)


@pytest.mark.slow
def test_the_summary_has_at_most_25_lines(levels, tmp_path):
    out = ("--out", tmp_path / "r.html")
    header, row, _ = idiomalign("report", levels[2], *out).splitlines()
    table = rows(build_report([levels[2]])[0], "Accuracy, beside")
    score = table.pop("m")["All"]
    name = max(table, key=lambda name: table[name]["All"].value)
    assert row.split() == f"{SMALL} m 320 acc {score} {table[name]['All'].point} ({name})".split()
    assert header.index("Run") == row.index(" m ") + 1
    for n in range(25):
        renamed(levels[2 if n == 24 else 0], tmp_path / "runs" / str(n), model=f"model-{n}")
    lines = idiomalign("report", tmp_path / "runs", *out).splitlines()
    assert len(lines) == 25
    assert "model-24" in lines[1]
    assert lines[-2] == "3 more are in the page."
