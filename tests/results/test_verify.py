import json
import os

import jsonschema
import pytest

from lm_eval_idiomalign.results import submission
from lm_eval_idiomalign.tasks.registry import task_named
from tests.results.making import copy, edit_json, edit_lines, embeddings, idiomalign, refusal

MCQ, GEN, GAME = "gidiomalign_mcq", "gidiomalign_demo_gen", "lotbench_text"


@pytest.fixture
def tampered(world, tmp_path):
    """Why verify refuses a submission after `change` to one of its files."""

    def run(name, file, change, *options):
        folder = copy(world.submissions / name, tmp_path / name)
        if file.endswith(".jsonl"):
            edit_lines(folder / "evidence" / file, change)
        else:
            edit_json(
                folder / "submission.json", lambda document: change(document["tasks"].get(file, document))
            )
        return refusal("verify", folder, *(options or world.options))

    return run


def test_every_protocol_verifies_with_the_scores_of_the_harness(world):
    printed = idiomalign("verify", world.submissions, *world.options)
    assert printed.count(": verified") == len(world.runs)
    assert "lotbench_text: creativity 0.2232 on 4 items" in printed  # (1/2 + 1/4 + 1/7 + 0) / 4
    assert "cosines" not in printed
    for name, path in world.runs.items():
        results = json.loads(path.read_bytes())["results"]
        for task, entry in json.loads((world.submissions / name / "submission.json").read_bytes())[
            "tasks"
        ].items():
            score = entry["scores"][task][metric := task_named(task).headline]
            assert score["value"] == pytest.approx(results[task][f"{metric},none"])
            assert score["stderr"] == pytest.approx(results[task][f"{metric}_stderr,none"])


@pytest.mark.parametrize(
    ("group", "metric", "part", "named"),
    [
        (MCQ, "acc", "value", f"score acc of {MCQ} is given as 0.99"),
        (MCQ, "acc", "stderr", f"standard error of acc of {MCQ} is"),
        (f"{MCQ}_zh_target", "lt_rate", "value", f"score lt_rate of {MCQ}_zh_target"),
        (f"{MCQ}_zh_en", "acc_strict", "value", f"score acc_strict of {MCQ}_zh_en"),
    ],
)
def test_an_edited_score_fails_by_name(tampered, group, metric, part, named):
    assert named in tampered("weak", MCQ, lambda entry: entry["scores"][group][metric].update({part: 0.99}))


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda entry: entry["signature"].update(scoring_version="99"), "Upgrade lm-eval-idiomalign"),
        (lambda entry: entry["scores"][MCQ].update(iq={"value": 1, "stderr": 0}), "no score iq"),
        (lambda entry: entry["scores"][MCQ]["acc"].update(stderr=None), "standard error of acc"),
        (lambda entry: entry["signature"].update(data_hash="0" * 16), "a different dataset"),
        (
            lambda entry: entry["signature"].update(data="release"),
            "has data 'release', but the task gives 'demo'",
        ),
        (lambda entry: entry["signature"].update(scoring="likelihood"), "has scoring 'likelihood'"),
        (lambda entry: entry["signature"].update(league="mine"), "has league 'mine'"),
        (lambda entry: entry["signature"].update(fewshot="00"), "fewshot cannot be '00'"),
        (lambda entry: entry["signature"].update(system="abc"), "system instruction"),
        (lambda entry: entry["signature"].update(version="9"), "version"),
        (lambda entry: entry.update(group="mine"), "unknown field `group`"),
    ],
)
def test_other_edits_fail_by_name(tampered, change, named):
    assert named in tampered("weak", MCQ, change)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda lines: lines.pop(3), "item {3} is missing"),
        (lambda lines: lines.append(lines[2]), "item {2} is repeated"),
        (lambda lines: lines.__setitem__(5, lines[0]), "item {0} is repeated"),
        (lambda lines: lines[1].update(id="zh_en:new"), "item zh_en:new is not in the dataset"),
        (lambda lines: [line.update(reply="A") for line in lines], f"of {MCQ} is given as"),
        (lambda lines: lines[4].update(reply=[[["A"]]]), "line 5: Expected `str`"),
    ],
)
def test_edited_evidence_fails_by_name(world, tampered, change, named):
    lines = (world.submissions / "weak" / "evidence" / f"{MCQ}_zh_en.jsonl").read_bytes().splitlines()
    assert named.format(*(json.loads(line)["id"] for line in lines)) in tampered(
        "weak", f"{MCQ}_zh_en.jsonl", change
    )


def test_a_dropped_direction_and_a_stray_file_fail(world, tmp_path):
    folder = copy(world.submissions / "weak", tmp_path / "weak")
    (folder / "evidence" / "run.py").write_text("")
    assert "run.py belongs to none" in refusal("verify", folder, *world.data)
    (folder / "evidence" / f"{MCQ}_zh_en.jsonl").unlink()
    assert f"{MCQ}_zh_en.jsonl is missing" in refusal("verify", folder, *world.data)


def test_the_verifier_chooses_the_data(world):
    assert "a different dataset (demo" in refusal("verify", world.submissions / "weak")
    assert "--lotbench-data" in refusal("verify", world.submissions / "game")


def test_another_dataset_fails(world, release):
    assert "a different dataset" in refusal("verify", world.submissions / "weak", "--data", release)


def _answers(lines):
    return [answer for line in lines for answer in line["answers"]]


def _partial(lines):
    return [answer for answer in _answers(lines) if 0 < answer["cosine"] < 0.99]


def test_cosines_are_embedded_again(tampered):
    assert "has a cosine of 0.9999" in tampered(
        "gen", f"{GEN}.jsonl", lambda ls: _partial(ls)[0].update(cosine=0.9999)
    )


def test_cosines_nudged_within_the_tolerance_fail_on_average(tampered):
    def nudge(lines):
        for answer in _partial(lines):
            answer["cosine"] += 0.0019

    assert "on average" in tampered("gen", f"{GEN}.jsonl", nudge)


def test_without_the_embedder_verify_says_so_and_checks_what_it_can(world, tampered):
    assert "Not checked. The cosines" in idiomalign("verify", world.submissions / "gen")
    blank = tampered("gen", f"{GEN}.jsonl", lambda lines: _partial(lines)[0].update(reply=""), *world.data)
    assert "its reply gives 0.0000" in blank


def test_a_submission_cannot_make_the_verifier_load_an_embedder(world, tmp_path, serve):
    server = serve(embeddings)
    folder = copy(world.submissions / "gen", tmp_path / "gen")
    named = {"embedder": f"{server.url}/v1#mine"}
    edit_json(folder / "submission.json", lambda document: document["tasks"][GEN]["signature"].update(named))
    assert "Not checked. The cosines" in idiomalign("verify", folder, *world.options)
    assert not server.calls


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda lines: lines[3]["episodes"][0].pop(), "stops before it is solved"),
        (lambda lines: lines[3]["episodes"].pop(), "has 1 episodes, not 2"),
        (lambda lines: lines[1]["episodes"][0][0].update(verdict="exact"), "its verdict is 'exact'"),
        (lambda lines: lines[3]["episodes"][0][0].update(clue="1"), "its clue is"),
    ],
)
def test_a_transcript_must_obey_the_rules(tampered, change, named):
    assert named in tampered("game", f"{GAME}.jsonl", change)


def test_another_format_version_is_named(tampered):
    assert "format version 2" in tampered("weak", "", lambda document: document.update(format_version=2))


def test_a_strangers_text_cannot_reach_the_terminal_as_commands(tampered):
    said = tampered("weak", f"{MCQ}_zh_en.jsonl", lambda lines: lines[0].update(id="x\n::error::\x1b[2J"))
    assert said.isprintable()


@pytest.mark.parametrize(
    ("file", "content", "named"),
    [
        ("submission.json", submission.MAX_MANIFEST + 1, "larger than the limit of 5 MB"),
        (f"evidence/{MCQ}_zh_en.jsonl", submission.MAX_FILE + 1, "larger than the limit of 100 MB"),
        (f"evidence/{MCQ}_zh_en.jsonl", 20 * 10**6, "longer than the limit of 10 MB"),
        ("submission.json", b'{"tasks":' + b"[" * 10**6, "submission.json"),
        ("submission.json", b"\x1f\x8b\x08\x00", "submission.json"),
        (f"evidence/{MCQ}_zh_en.jsonl", b'{"id":"x","more":' + b"[" * 10**6, "line 1"),
    ],
    ids=["manifest", "file", "line", "nested manifest", "gzip", "nested line"],
)
def test_oversized_and_nested_files_are_refused(world, tmp_path, file, content, named):
    folder = copy(world.submissions / "weak", tmp_path / "weak")
    if isinstance(content, int):
        os.truncate(folder / file, content)
    else:
        (folder / file).write_bytes(content)
    assert named in refusal("verify", folder, *world.data)


@pytest.mark.parametrize("name", ["submission.json", "evidence", f"evidence/{MCQ}_zh_en.jsonl"])
def test_links_are_not_followed(world, tmp_path, name):
    folder = copy(world.submissions / "weak", tmp_path / "weak")
    (folder / name).rename(tmp_path / "elsewhere")
    (folder / name).symlink_to(tmp_path / "elsewhere")
    assert any(words in refusal("verify", folder, *world.data) for words in ("link", "not a plain file"))


def test_files_as_windows_and_git_save_them_verify(world, tmp_path):
    folder = copy(world.submissions / "weak", tmp_path / "weak")
    for path in [folder / "submission.json", *(folder / "evidence").iterdir()]:
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    assert "verified" in idiomalign("verify", folder, *world.data)


def test_the_schema_describes_real_submissions(world):
    schema = json.loads(submission.schema())
    whole = jsonschema.Draft202012Validator(schema)
    whole.check_schema(schema)
    line = jsonschema.Draft202012Validator(schema | {"$ref": "#/$defs/Evidence"})
    for folder in world.submissions.iterdir():
        document = json.loads((folder / "submission.json").read_bytes())
        whole.validate(document)
        assert not whole.is_valid(document | {"rank": 1})
        for path in sorted((folder / "evidence").iterdir())[:2]:
            line.validate(json.loads(path.read_bytes().splitlines()[-1]))
