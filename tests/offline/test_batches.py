"""Batches: the same requests and scores as a live run, and nothing scored that did not come back."""

import json
import random
import shutil
from collections import Counter
from pathlib import Path

import pytest

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.offline import Incomplete, batches, export, score
from lm_eval_idiomalign.tasks.registry import all_tasks
from tests.offline.batching import figures, guess, lines_of, output_line, run_batch, signature, write_lines
from tests.results.making import DEMO, edit_lines, idiomalign, refusal, save
from tests.support.harness import saved_samples
from tests.support.served import TASK, right
from tests.support.server import FAULTS, HANG_UP, REFUSALS, Cut, completion, error


@pytest.fixture
def requests(tmp_path):
    [path] = export(TASK, "m", tmp_path / "requests.jsonl", metadata=DEMO)
    return path


def unordered(bodies):
    return Counter(json.dumps(body, sort_keys=True) for body in bodies)


def value(results, metric="acc"):
    return results["results"][TASK][f"{metric},none"]


EXPORTED = [task.name for task in all_tasks() if task.prompt.kind == "reply" and "extra" not in task.name]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("tasks", "settings", "options"),
    [
        (EXPORTED, {"idiomalign_languages": "zh+en"}, {"limit": 3}),
        (["gidiomalign_mcq"], {}, {}),
        (["gidiomalign_mcq_blind_zh_en", "gidiomalign_demo_gen"], {}, {"num_fewshot": 2, "limit": 5}),
        (
            ["gidiomalign_mcq_clean"],
            {"idiomalign_languages": "zh+en", "idiomalign_prompt": "terse"},
            {
                "num_fewshot": 1,
                "seed": 7,
                "system_instruction": "Be brief.",
                "gen_kwargs": {
                    "temperature": 0.6,
                    "max_tokens": 99,
                    "until": "##",
                    "reasoning_effort": "low",
                },
            },
        ),
    ],
)
def test_requests_scores_and_samples_are_a_live_runs(
    tasks, settings, options, serve, embedder, tmp_path, monkeypatch
):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-for-the-loopback-server")
    server, settings = serve(guess), DEMO | settings | {"idiomalign_embedder": embedder}
    live = {key.replace("seed", "fewshot_random_seed"): each for key, each in options.items()}
    live |= {"model_args": server.chat_args("m"), "apply_chat_template": True}
    path = save(tmp_path / "live", "openai-chat-completions", tasks, settings, **live)

    [requests] = export(tasks, "m", tmp_path / "requests.jsonl", metadata=settings, **options)
    assert unordered(line["body"] for line in lines_of(requests)) == unordered(c.body for c in server.calls)
    results = score(run_batch(requests, guess), tmp_path / "scored", requests=requests, metadata=settings)

    theirs = json.loads(path.read_bytes())
    assert figures(results) == figures(path)
    for key in ("n-samples", "group_subtasks", "task_hashes"):
        assert results[key] == theirs[key]
    assert results["n-shot"].items() >= theirs["n-shot"].items()
    for subtask, config in theirs["configs"].items():
        ours = results["configs"][subtask]["metadata"]
        assert ours["signature"] == config["metadata"]["signature"] | {"replies_from": "batch"}
        for key in ("chat_frame", "served_as", "token_cap"):
            assert ours[key] == config["metadata"][key]
        assert saved_samples(tmp_path / "scored", subtask) == saved_samples(tmp_path / "live", subtask)


def test_report_submit_and_verify_take_the_results(tmp_path):
    [requests] = export("gidiomalign_mcq", "org/m", tmp_path / "r.jsonl", metadata=DEMO, num_fewshot=1)
    idiomalign("score", run_batch(requests, guess), "--out", tmp_path / "out")
    idiomalign("report", tmp_path / "out", "--out", tmp_path / "report.html")
    assert "org/m" in (tmp_path / "report.html").read_text("utf-8")
    idiomalign("submit", tmp_path / "out", "--out", tmp_path / "submission")
    assert "verified (org/m)" in idiomalign("verify", tmp_path / "submission", "--data", "demo")


def test_files_are_split_at_the_limits_and_a_lost_one_is_noticed(tmp_path, monkeypatch):
    monkeypatch.setattr(batches, "MAX_REQUESTS", 8)
    parts = export(TASK, "m", tmp_path / "r.jsonl", metadata=DEMO)
    assert {path.name: len(lines_of(path)) for path in parts} == {
        f"r-{n}-of-3.jsonl": size for n, size in ((1, 8), (2, 8), (3, 4))
    }
    outputs = [run_batch(path, right) for path in parts]
    with pytest.raises(Incomplete, match="4 of 20 requests have no reply"):
        score(outputs[:2], tmp_path / "out")
    assert value(score(outputs[::-1], tmp_path / "out", requests=parts)) == 1
    monkeypatch.setattr(batches, "MAX_BYTES", 2000)
    assert all(path.stat().st_size <= 2000 for path in export(TASK, "m", tmp_path / "s.jsonl", metadata=DEMO))


def test_failed_and_missing_lines_are_named_and_sent_again(requests, tmp_path):
    asked = lines_of(requests)
    faults = [
        fault for fault in FAULTS.values() if fault is not HANG_UP and not isinstance(fault.body, bytes)
    ]
    lines = [output_line(r, lambda _, fault=fault: fault) for r, fault in zip(asked, faults, strict=False)]
    expired = {"code": "batch_expired", "message": "Not executed before the completion window expired."}
    lines.append({"custom_id": asked[len(faults)]["custom_id"], "response": None, "error": expired})
    lost = len(lines) + 2
    output = write_lines(tmp_path / "output.jsonl", lines + [output_line(r, right) for r in asked[lost:]])
    with pytest.raises(Incomplete) as stopped:
        score(output, tmp_path / "out")
    message = str(stopped.value)
    assert f"{lost - 2} failed" in message
    assert "output.jsonl, line 1: HTTP 200: Provider returned error" in message
    assert f"2 missing:\n  {asked[lost - 2]['custom_id']} ({TASK}, item zh_en:" in message
    assert not list((tmp_path / "out").rglob("results*"))
    [pending] = stopped.value.pending
    assert lines_of(pending) == asked[:lost]
    assert value(score([run_batch(pending, right), output], tmp_path / "out")) == 1


def test_a_partial_result_leaves_the_rest_out_and_cannot_be_submitted(tmp_path):
    [requests] = export("gidiomalign_mcq", "m", tmp_path / "r.jsonl", metadata=DEMO)
    output = write_lines(tmp_path / "o.jsonl", [output_line(r, right) for r in lines_of(requests)[-23:]])
    results = score(output, tmp_path / "out", partial=True)
    assert "gidiomalign_mcq" not in results["results"]
    assert {scores["acc,none"] for scores in results["results"].values()} == {1}
    assert sum(count["effective"] for count in results["n-samples"].values()) == 23
    assert signature(results)["replies_from"] == "batch,partial"
    assert "cannot be submitted" in refusal("submit", tmp_path / "out", "--out", tmp_path / "submission")


def test_only_a_task_that_lacks_replies_is_partial(tmp_path):
    [requests] = export("gidiomalign_mcq,lotbench_choice", "m", tmp_path / "r.jsonl", metadata=DEMO, limit=8)
    lines = [output_line(request, lambda _: "A") for request in lines_of(requests)[1:]]
    results = score(write_lines(tmp_path / "o.jsonl", lines), tmp_path / "out", partial=True)
    signed = {
        c["dataset_path"]: c["metadata"]["signature"]["replies_from"] for c in results["configs"].values()
    }
    assert signed == {"gidiomalign_mcq": "batch,partial", "lotbench_choice": "batch"}


@pytest.mark.parametrize("ending", [*REFUSALS.values(), Cut("<think>A is")])
def test_endings_count_as_in_a_live_run(ending, requests, tmp_path):
    first = lines_of(requests)[0]["body"]
    results = score(run_batch(requests, lambda c: ending if c.body == first else right(c)), tmp_path / "out")
    assert (value(results), value(results, "invalid_rate")) == (0.95, 0.05)
    assert value(results, "refused_rate") == (0 if isinstance(ending, Cut) else 0.05)


def test_a_filter_that_refuses_too_much_stops_it(tmp_path):
    [requests] = export("gidiomalign_mcq,gidiomalign_mcq_blind", "m", tmp_path / "r.jsonl", metadata=DEMO)
    output = run_batch(requests, lambda _: REFUSALS["400 content_filter"])
    with pytest.raises(IdiomAlignError, match="would measure the filter"):
        score(output, tmp_path / "out")
    results = score(output, tmp_path / "out", metadata={"idiomalign_max_refused": 1})
    assert signature(results)["limits"] == "max_refused=1"


def test_what_the_provider_refuses_is_mended_in_the_pending_requests_and_signed(requests, tmp_path):
    def strict(call):
        if call.cap > 4096:
            return error(400, "max_tokens is too large. This model supports at most 4096 completion tokens")
        return error(400, "Unsupported value: 'temperature'") if "temperature" in call.body else right(call)

    outputs = [run_batch(requests, strict)]
    for _ in range(2):
        with pytest.raises(Incomplete) as stopped:
            score(outputs, tmp_path / "out")
        outputs.insert(0, run_batch(stopped.value.pending[0], strict))
    for given in (outputs, outputs[:1]):
        results = score(given, tmp_path / "out", requests=stopped.value.pending)
        assert value(results) == 1
        assert signature(results)["decoding"] == "temperature=provider's,lowered_to=4096,max_gen_toks=8192"
        assert signature(results)["dropped"] == "temperature"


def test_a_prompt_that_does_not_fit_the_window_is_not_scored(requests, tmp_path):
    too_long = error(400, "This model's maximum context length is 100 tokens (150 in the messages).")
    with pytest.raises(Incomplete, match="20 failed"):
        score(run_batch(requests, lambda _: too_long), tmp_path / "out")


def test_a_field_can_be_left_out_from_the_start(tmp_path):
    without = ["temperature", "max_completion_tokens"]
    [requests] = export(TASK, "m", tmp_path / "r.jsonl", metadata=DEMO, without=without)
    assert lines_of(requests)[0]["body"].keys() == {"model", "messages", "max_tokens", "seed"}
    assert signature(score(run_batch(requests, right), tmp_path / "out"))["dropped"] == "temperature"


def test_repeats_count_once_unless_they_differ(requests, tmp_path, caplog):
    output = run_batch(requests, right)
    again = write_lines(tmp_path / "again.jsonl", lines_of(output)[:2])
    assert score([output, again], tmp_path / "out")["n-samples"][TASK]["effective"] == 20
    assert "2 requests are repeated with the same reply" in caplog.text
    write_lines(again, [output_line(lines_of(requests)[3], lambda _: "No idea.")])
    with pytest.raises(IdiomAlignError, match=r"different replies(?s:.*)again\.jsonl, line 1"):
        score([output, again], tmp_path / "out")


@pytest.mark.parametrize("seed", range(5))
def test_order_and_division_of_the_lines_do_not_matter(seed, requests, tmp_path):
    chance, asked = random.Random(seed), lines_of(requests)
    due = figures(score(run_batch(requests, guess), tmp_path / "out"))
    lines = [output_line(r, guess) for r in asked + chance.sample(asked, 4)]
    lines += [output_line(r, lambda _: FAULTS["500"]) for r in chance.sample(asked, 6)]
    chance.shuffle(lines)
    files = [write_lines(tmp_path / f"{n}", lines[n::3]) for n in range(3)]
    assert figures(score([*files, write_lines(tmp_path / "errors.jsonl", [])], tmp_path / "out")) == due


def test_replies_to_anything_else_are_refused(requests, tmp_path):
    output = run_batch(requests, right)
    [other] = export(TASK, "m", tmp_path / "other.jsonl", metadata=DEMO | {"idiomalign_prompt": "terse"})
    for inputs, sent in (([output], other), ([output, run_batch(other, guess)], ())):
        with pytest.raises(IdiomAlignError, match="belongs to another export"):
            score(inputs, tmp_path / "out", requests=sent)
    with pytest.raises(IdiomAlignError, match="other prompts"):
        score(output, tmp_path / "out", metadata={"idiomalign_prompt": "terse"})
    with pytest.raises(IdiomAlignError, match="holds requests"):
        score(requests, tmp_path / "out")
    edit_lines(requests, lambda lines: lines[4]["body"]["messages"][0].update(content="Say A."))
    for sent in (requests, ()):
        with pytest.raises(IdiomAlignError, match="line 5: `messages` was changed"):
            score(output, tmp_path / "out", requests=sent)
    assert not (tmp_path / "out").exists()


def test_other_data_is_refused(requests, release, tmp_path):
    with pytest.raises(IdiomAlignError, match="for other data"):
        score(run_batch(requests, right), tmp_path / "out", metadata={"idiomalign_data": str(release)})


def test_the_record_is_found_in_the_cache_or_beside_the_requests(requests, tmp_path, cache):
    (tmp_path / "downloads").mkdir()
    output = Path(shutil.move(run_batch(requests, right), tmp_path / "downloads"))
    assert value(score(output, tmp_path / "out")) == 1
    shutil.rmtree(cache / "exports")
    with pytest.raises(IdiomAlignError, match="Name its export with --requests"):
        score(output, tmp_path / "out")
    assert value(score(output, tmp_path / "out", requests=requests)) == 1


@pytest.mark.parametrize(("at", "end"), [(0, b""), (7, b""), (19, b""), (7, b"\xe6"), (19, b"\xe6\xb4")])
def test_a_broken_lines_request_is_pending_and_half_an_emoji_is_not_one(requests, tmp_path, caplog, at, end):
    output = run_batch(requests, lambda call: f"{right(call)}. \ud83d")
    assert value(score(output, tmp_path / "out"), "invalid_rate") < 1
    lines, lost = output.read_bytes().splitlines(), lines_of(output)[at]["custom_id"]
    lines[at] = lines[at][:-30] + end  # It may end inside a character.
    output.write_bytes(b"\n".join(lines))
    with pytest.raises(Incomplete, match="1 of 20 requests have no reply") as stopped:
        score(output, tmp_path / "out")
    assert f"line {at + 1} is not a line of a batch" in caplog.text
    [pending] = stopped.value.pending
    assert [line["custom_id"] for line in lines_of(pending)] == [lost]
    assert score([output, run_batch(pending, right)], tmp_path / "out")["n-samples"][TASK]["effective"] == 20


@pytest.mark.parametrize(
    ("provider", "id_field", "fields"),
    [
        ("Anthropic", "custom_id", {"result": {"type": "succeeded", "message": {"content": []}}}),
        ("Gemini", "key", {"response": {"candidates": [{"content": {"parts": [{"text": "A"}]}}]}}),
    ],
)
def test_another_providers_format_is_named(requests, tmp_path, provider, id_field, fields):
    lines = [{id_field: request["custom_id"]} | fields for request in lines_of(requests)]
    with pytest.raises(IdiomAlignError, match=f"line 1 is in {provider}'s own format"):
        score(write_lines(tmp_path / "o.jsonl", lines), tmp_path / "out")


def test_a_batch_whose_replies_name_two_models_is_scored_only_as_a_signed_mixture(requests, tmp_path):
    names = iter(["m-may"] * 15 + ["m-june"] * 5)
    output = run_batch(requests, lambda call: completion(right(call), model=next(names)))
    with pytest.raises(IdiomAlignError, match="name several models"):
        score(output, tmp_path / "out")
    results = score(output, tmp_path / "out", metadata={"idiomalign_mixture": "yes"})
    assert signature(results)["mixture"] == "model=2"


def test_a_key_in_a_reply_and_a_path_in_a_name_go_nowhere(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-1234567890abcdef")
    [requests] = export(TASK, "../../m", tmp_path / "r.jsonl", metadata=DEMO)
    results = score(run_batch(requests, lambda _: "sk-1234567890abcdef"), tmp_path / "out")
    assert Path(results["path"]).parent.parent == tmp_path / "out"
    assert saved_samples(tmp_path / "out", TASK)[0]["resps"] == [["[removed]"]]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--tasks", "lotbench_text"], "depends on the replies before it"),
        (["--tasks", "gidiomalign_mcq_ll"], "needs log-likelihoods"),
        (["--tasks", "hellaswag"], "There is no task 'hellaswag'"),
        (["--tasks", "gidiomalign_mcq_it_en"], "is no task on this data"),
        (["--tasks", TASK, "--gen_kwargs", "api_key=sk-1234567890"], "holds a secret"),
        (["--tasks", TASK, "--gen_kwargs", "temperature=warm"], "must be a number"),
        (["--tasks", TASK, "--gen_kwargs", "temperature=1", "--without", "temperature"], "cannot go without"),
        (["--tasks", TASK, "--metadata", "idiomalign_langs=de"], "is not a setting"),
        (["--tasks", TASK, "--metadata", "demo"], "is written key=value"),
    ],
)
def test_bad_exports_are_refused(arguments, cause, tmp_path):
    assert cause in refusal(
        "export", *arguments, "--model", "m", "--data", "demo", "--out", tmp_path / "r.jsonl"
    )
    assert not list(tmp_path.iterdir())


def test_an_export_replaces_no_other(requests):
    assert export(TASK, "m", requests, metadata=DEMO) == [requests]
    with pytest.raises(IdiomAlignError, match="exists"):
        export(TASK, "another", requests, metadata=DEMO)


def test_a_set_that_lacks_a_reply_is_left_out_whole(tmp_path):
    subtask = "gidiomalign_match_zh_en"
    [requests] = export(subtask, "m", tmp_path / "r.jsonl", metadata=DEMO, limit=5)
    asked = lines_of(requests)
    assert len(asked) == 8
    output = write_lines(tmp_path / "o.jsonl", [output_line(r, lambda _: "A") for r in asked[1:]])
    results = score(output, tmp_path / "out", partial=True)
    assert [sample["doc_id"] for sample in saved_samples(tmp_path / "out", subtask)] == [4, 5, 6, 7]
    assert results["results"][subtask]["acc,none"] == 0.25


@pytest.mark.parametrize(
    ("task", "settings"),
    [
        (TASK, {"idiomalign_prompt": "terse"}),
        ("gidiomalign_mcq", {"idiomalign_languages": "zh+en"}),
        ("lotbench_choice", {"lotbench_data": "starter"}),
    ],
)
def test_a_folder_named_like_a_setting_changes_no_export(task, settings, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    [name] = settings.values()
    [first] = export(task, "m", f"{name}/first.jsonl", metadata=DEMO | settings, limit=2)
    [second] = export(task, "m", f"{name}/second.jsonl", metadata=DEMO | settings, limit=2)
    assert second.read_bytes() == first.read_bytes()
