"""The stock `lm_eval` command, with nothing but the install."""

import pytest

from tests.support.harness import run_lm_eval, saved_results, saved_samples
from tests.support.server import Raw

pytestmark = pytest.mark.slow

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def test_the_tasks_are_listed():
    listed = run_lm_eval("ls", "tasks").stdout
    assert all(f"|{name} " in listed for name in ("gidiomalign_mcq", "gidiomalign_mcq_clean_ll", "lotbench"))


def test_a_real_model_runs_the_demo(tmp_path):
    arguments = ("--model", "hf", "--model_args", f"pretrained={SMALL_MODEL}", "--device", "cpu")
    output = ("--log_samples", "--output_path", tmp_path)
    tasks = ("--tasks", "gidiomalign_demo,gidiomalign_mcq_ll_zh_en", "--limit", 2, "--batch_size", 4)
    done = run_lm_eval(*arguments, *tasks, "--apply_chat_template", *output, env={"IDIOMALIGN_DATA": "demo"})
    results = saved_results(tmp_path)["results"]
    rates = ("acc", "lt_rate", "lc_rate", "ca_rate", "invalid_rate")
    for task in ("gidiomalign_demo_mcq", "gidiomalign_mcq_ll_zh_en"):
        assert sum(results[task][f"{rate},none"] for rate in rates) == pytest.approx(1)
    assert all(sample["resps"][0][0] for sample in saved_samples(tmp_path, "gidiomalign_demo_mcq"))
    assert "key_acc_gain,none" in results["gidiomalign_demo_gen"]
    assert "Signature: data:demo" in done.stderr


def test_without_data_the_error_says_how_to_supply_it():
    done = run_lm_eval("--model", "dummy", "--tasks", "gidiomalign_mcq", check=False)
    assert done.returncode == 1
    assert "Could not download G-IdiomAlign" in done.stderr.splitlines()[-1]
    assert "IDIOMALIGN_DATA" in done.stderr.splitlines()[-1]


def test_the_key_reaches_no_log_result_or_cache(serve, tmp_path, cache):
    replies = iter(["A", Raw({}, 500), "B", "C"])
    server = serve(lambda call: next(replies))
    done = run_lm_eval(
        *(
            "--model",
            "local-chat-completions",
            "--model_args",
            server.chat_args(num_concurrent=2, max_retries=2),
        ),
        *("--tasks", "gidiomalign_demo_mcq", "--limit", 3, "--use_cache", tmp_path / "db"),
        *("--log_samples", "--output_path", tmp_path),
        env={"OPENAI_API_KEY": "sk-very-secret"},
    )
    assert server.calls[0].header("Authorization") == "Bearer sk-very-secret"
    assert saved_results(tmp_path)["results"]["gidiomalign_demo_mcq"]["invalid_rate,none"] == 0
    written = [path.read_bytes() for path in [*tmp_path.rglob("*"), *cache.rglob("*")] if path.is_file()]
    assert not any(b"very-secret" in text for text in [*written, done.stdout.encode(), done.stderr.encode()])


def test_any_direction_runs_by_name(tmp_path):
    subtask = "gidiomalign_mcq_clean_en_fi"
    options = ("--metadata", '{"idiomalign_data": "demo"}', "--output_path", tmp_path)
    run_lm_eval("--model", "dummy", "--tasks", subtask, *options)
    assert saved_results(tmp_path)["results"][subtask]["invalid_rate,none"] == 1
