"""Runs of the real harness with scripted players, saved as `lm_eval --output_path` saves them."""

import json
import shutil
import zlib
from pathlib import Path

import numpy as np
from lm_eval.loggers import EvaluationTracker
from typer.testing import CliRunner

from lm_eval_idiomalign.cli.main import app
from lm_eval_idiomalign.core.errors import IdiomAlignError
from tests.support.harness import evaluate
from tests.support.players import ScriptedLM
from tests.support.server import Raw

DEMO = {"idiomalign_data": "demo"}


def save(folder, model, tasks, metadata=DEMO, *, name=None, log_samples=True, **options):
    """The path of the new results file."""
    tracker = EvaluationTracker(output_path=str(folder))
    if not isinstance(model, str):
        options.setdefault("model_args", f"model={name or model.model}")
    results = evaluate(model, tasks, metadata, evaluation_tracker=tracker, log_samples=log_samples, **options)
    samples = results.pop("samples", None)
    tracker.save_results_aggregated(results, samples)
    for task in samples or ():
        tracker.save_results_samples(task, samples[task])
    (path,) = Path(folder).rglob(f"results_{tracker.date_id}.json")
    return path


def draw(*keys):
    return zlib.crc32(repr(keys).encode()) % 1000 / 1000


def chooser(name, skill, form="{}", luck=""):
    """Right on about `skill` of the items. Players with the same `luck` find the same items hard."""

    def letter(request):
        doc = request.doc
        wrong = ["lt", "lt", "lc", "ca"][int(draw(doc["id"], name) * 4)]
        return "ABCD"[doc["option_types"].index("reference" if draw(doc["id"], luck) < skill else wrong)]

    return ScriptedLM(
        lambda request: form.replace("{}", letter(request)),
        lambda request: -1.0 if request.args[1].strip() == letter(request) else -2.5,
        name,
    )


def weak_in(name, language):
    """Always wrong from and into one language, and a little better than `chooser(…, 0.7)` elsewhere."""
    weak, strong = chooser(name, 0), chooser(name, 0.8)

    def reply(request):
        ends = request.doc["source_lang"], request.doc["target_lang"]
        return (weak if language in ends else strong).reply(request)

    return ScriptedLM(reply, name=name)


def writer(name, skill=0.3):
    """Knows more idioms with the gloss; otherwise copies the source or adds a word to the reference."""

    def reply(request):
        doc, known = request.doc, skill * (2 if "Meaning:" in request.args[0] else 1)
        if draw(doc["id"]) < known:
            return doc["target_idiom"]
        return doc["source_idiom"] if draw(doc["id"], 1) < 0.5 else doc["target_idiom"][:-2]

    return ScriptedLM(reply, name=name)


def embeddings(call):
    """An endpoint's reply: counts of hashed characters."""
    vectors = [np.bincount([ord(c) % 32 for c in text], minlength=32).tolist() for text in call.body["input"]]
    return Raw({"data": [{"index": n, "embedding": vector} for n, vector in enumerate(vectors)]})


def idiomalign(*arguments):
    """What the command prints. Its errors are raised."""
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).output


def refusal(*arguments):
    try:
        idiomalign(*arguments)
    except IdiomAlignError as error:
        return str(error)
    raise AssertionError(f"{arguments[0]} did not refuse")


def copy(folder, to):
    return Path(shutil.copytree(folder, to))


def edit_json(path, change):
    document = json.loads(path.read_bytes())
    change(document)
    path.write_text(json.dumps(document), "utf-8")


def edit_lines(path, change):
    lines = [json.loads(line) for line in path.read_bytes().splitlines()]
    change(lines)
    path.write_text("".join(json.dumps(line) + "\n" for line in lines), "utf-8")


def everything_in(folder):
    return "\n".join(path.read_text("utf-8") for path in folder.rglob("*") if path.is_file())
