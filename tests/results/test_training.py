"""docs/training.md: its callback in a real Trainer, and its commands."""

import random
import re
import shlex
from pathlib import Path
from unittest.mock import patch

import numpy as np

from lm_eval_idiomalign.report.page import build_report
from tests.results.making import idiomalign
from tests.results.test_report import block
from tests.support.harness import task_manager

PAGE = (Path(__file__).parents[2] / "docs" / "training.md").read_text("utf-8")
USAGE, CALLBACK = re.findall(r"```python\n(.*?)```", PAGE, re.S)


def train(folder, callbacks):
    """The weights after four steps with dropout, and the state that the callback must not touch."""
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer, Trainer, TrainingArguments

    model = AutoModelForCausalLM.from_pretrained(folder, attention_dropout=0.5)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    rows = [{"input_ids": ids, "labels": ids} for ids in np.arange(1, 65).reshape(8, 8).tolist()]
    arguments = TrainingArguments(
        "out", max_steps=4, save_steps=2, per_device_train_batch_size=2, learning_rate=0.05, use_cpu=True
    )
    Trainer(model, arguments, train_dataset=rows, callbacks=callbacks(tokenizer)).train()
    weights = torch.cat([each.flatten() for each in model.parameters()]).tolist()
    modes = [module.training for module in model.modules()]
    return weights, modes, tokenizer.pad_token, random.random(), np.random.random(), torch.rand(1).item()


def test_the_page_scores_snapshots_and_leaves_training_as_it_was(tiny_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("IDIOMALIGN_DATA", "demo")
    monkeypatch.setenv("IDIOMALIGN_LANGUAGES", "de+en")
    page = {}
    exec(CALLBACK, page)
    # Both only save time: indexing the harness's own tasks, and running pip.
    with patch("lm_eval.evaluator.TaskManager", task_manager), patch("lm_eval.evaluator.add_env_info"):
        scored = train(tiny_model, lambda tokenizer: [page["ScoreIdioms"](tokenizer)])
    assert scored == train(tiny_model, lambda _: [])

    section = build_report([Path("scores")])[0]
    assert [row[0] for row in block(section, "Checkpoints").rows] == ["step-0", "step-2", "step-4"]
    exec(USAGE.replace("500", "4"), page)
    assert page["found"].flips, "the later snapshot is scored with its own weights"
    report, compare = re.findall(r"```sh\n(.*?)```", PAGE, re.S)[-1].replace("500", "4").splitlines()
    assert "Wrote report.html" in idiomalign(*shlex.split(report)[1:])
    assert "Passed" in idiomalign(*shlex.split(compare)[1:])
