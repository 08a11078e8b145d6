import gc
import shutil
import subprocess
import sys
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from typer.testing import CliRunner

from lm_eval_idiomalign.attention import analysis
from lm_eval_idiomalign.attention.anchoring import Anchored
from lm_eval_idiomalign.attention.sample import sample
from lm_eval_idiomalign.attention.summary import Settings, Summary
from lm_eval_idiomalign.cli.main import app
from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.data.answers import AnswerKey
from lm_eval_idiomalign.embedding import Embedder
from lm_eval_idiomalign.generation.scorer import IdiomScorer
from tests.attention import tiny

pytestmark = pytest.mark.slow


def letter_counts(texts):
    vectors = [np.bincount([byte % 16 for byte in text.encode()], minlength=16) for text in texts]
    yield range(len(texts)), np.array(vectors, dtype=np.float32)


EMBEDDER = Embedder("letters", "1", letter_counts)
KEY = {pair.id: (pair.target_idiom,) for pair in tiny.PAIRS[::2]}
SCORER = IdiomScorer(key=AnswerKey(KEY, frozenset(), ""), embedder=EMBEDDER)


def first_letters(reply, pair):
    return "" if pair.id.endswith(tuple("0123")) else reply[:2]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models") / "qwen"
    tiny.subject().network.save_pretrained(folder)
    tiny.tokenizer().save_pretrained(folder)
    return folder


def run(model, out, *options):
    fixed = ["--data", "demo", "--directions", "zh_en, EN-de", "--limit", "6", "--max-new-tokens", "4"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("lm_eval_idiomalign.generation.scorer.load_embedder", lambda spec: EMBEDDER)
        # Random text is not an answer to the real reader, which is tested on its own.
        patch.setattr("lm_eval_idiomalign.attention.anchoring.read_idiom", first_letters)
        arguments = ["attention", "--model", str(model), "--out", str(out), *fixed, *options]
        printed = CliRunner().invoke(app, arguments, catch_exceptions=False).stdout
    return printed, msgspec.json.decode((out / "summary.json").read_bytes(), type=Summary)


@pytest.fixture(scope="module")
def done(model, tmp_path_factory):
    out = tmp_path_factory.mktemp("out")
    return out, *run(model, out, "--batch-size", "2", "--blocked-share", "0.25")


def test_the_summary_follows_from_the_tables(done):
    out, printed, summary = done
    rows, items, heads, drops = (
        pd.read_parquet(out / f"{name}.parquet") for name in ("anchoring", "items", "heads", "ablation")
    )
    assert (summary.model, summary.pairs, summary.signature["data"]) == ("local/qwen", 12, "demo")
    assert {"prompt", "scoring_version", "embedder", "embedder_revision"} <= summary.signature.keys()
    assert len(rows) == len(rows.drop_duplicates(["id", "condition", "layer", "head"])) == 12 * 2 * 3 * 4
    assert (rows.gloss.isna() == (rows.condition == "nogloss")).all()

    joined = rows.merge(items, on=["id", "condition"], suffixes=("", "_item"))
    for span in ("idiom", "gloss"):
        share = joined[f"{span}_tokens"] / joined.prompt_tokens
        np.testing.assert_allclose(joined[f"{span}_relative"] * share, joined[span], rtol=1e-5)

    given, without = (rows[rows.condition == name] for name in ("gloss", "nogloss"))
    means = given.groupby(["layer", "head"]).gloss.mean()
    np.testing.assert_allclose(heads.gloss_gloss, means, rtol=1e-5)
    assert summary.ablation.blocked == sorted(means.nlargest(3).index)
    assert summary.means["gloss"]["gloss"].value == pytest.approx(given.gloss.mean(), rel=1e-5)

    def overlap(first, second, by, count):
        a, b = (set(part.groupby(by).idiom.mean().nlargest(count).index) for part in (first, second))
        return len(a & b) / len(a | b)

    for found, by, count in ((summary.heads, ["layer", "head"], 2), (summary.layers, "layer", 1)):
        assert found.overall == overlap(given, without, by, count)
        each = [overlap(given[given.id == id], without[without.id == id], by, count) for id in drops.id]
        assert found.per_item.value == pytest.approx(np.mean(each))
    assert summary.layers.chance == pytest.approx(1 / 3)

    scored = items[(items.condition == "gloss") & items.located]
    found = next(c for c in summary.correlations if (c.anchoring, c.score) == ("gloss", "mean_sim"))
    assert found.pairs == len(scored) < 12
    assert found.pooled.value == pytest.approx(scored.gloss.corr(scored.mean_sim, "spearman"))
    assert summary.ablation.top_minus_random.value == pytest.approx((drops.top - drops.random).mean())
    assert all(line in printed for line in summary.findings)


def test_figures_are_written(done):
    out, _, summary = done
    assert list(summary.figures) == ["anchoring.png", "correlation.png", "ablation.png"]
    assert {Image.open(out / name).format for name in summary.figures} == {"PNG"}


def test_batch_size_changes_nothing(done, model, tmp_path):
    _, summary = run(model, tmp_path, "--blocked-share", "0.25")
    assert summary.findings == done[2].findings


def test_a_later_run_leaves_nothing_stale_and_a_failed_one_loses_nothing(done, model, tmp_path):
    out = shutil.copytree(done[0], tmp_path / "out")
    with pytest.raises(IdiomAlignError, match="Cannot load"):
        run(tmp_path, out)
    assert (out / "ablation.png").exists()
    _, summary = run(model, out, "--controls", "0", "--directions", "zh_en", "--limit", "1")
    assert (summary.ablation, summary.pairs, summary.heads.per_item.low) == (None, 1, None)
    assert not list(out.glob("ablation.*"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--directions", "zh_xx"], "no direction 'zh_xx'"),
        (["--salient-share", "20"], "between 0 and 1"),
        (["--blocked-share", "0.6"], "between 0 and 0.5"),
        (["--batch-size", "0"], "--batch-size must be at least 1"),
        (["--dtype", "wide"], "Cannot load"),
    ],
)
def test_bad_options_are_named(model, tmp_path, options, message):
    with pytest.raises(IdiomAlignError, match=message):
        run(model, tmp_path / "out", *options)
    assert not (tmp_path / "out").exists()


def test_a_checkpoint_without_a_language_head_is_refused(tmp_path):
    tiny.subject().network.model.save_pretrained(tmp_path / "bare")
    tiny.tokenizer().save_pretrained(tmp_path / "bare")
    with pytest.raises(IdiomAlignError, match="lacks weights"):
        run(tmp_path / "bare", tmp_path / "out")


def test_the_installed_command_reports_in_one_line(tmp_path):
    command = [Path(sys.executable).with_name("idiomalign"), "attention", "--model", "m", "--out", tmp_path]
    result = subprocess.run([*command, "--limit", "-1"], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (1, "error: --limit must be at least 0.\n")


def test_the_ablation_is_also_given_without_glosses_that_hold_the_answer(tmp_path, monkeypatch):
    monkeypatch.setattr("lm_eval_idiomalign.attention.anchoring.read_idiom", lambda reply, pair: "x")
    leaky = msgspec.structs.replace(tiny.PAIRS[0], source_gloss=f"To {tiny.PAIRS[0].target_idiom}")
    pairs, settings = [leaky, *tiny.PAIRS[1:4]], Settings(max_new_tokens=1)
    found = analysis.analyse(tiny.subject(), SCORER, pairs, settings, tmp_path, {}).ablation
    drops = pd.read_parquet(tmp_path / "ablation.parquet").set_index("id")
    assert drops.index[drops.gloss_leaks].tolist() == [leaky.id]
    assert found.top_minus_random_unleaked.value == pytest.approx(
        (drops.top - drops.random).drop(leaky.id).mean()
    )


def test_a_larger_sample_holds_the_smaller():
    small, large = (set(sample(tiny.PAIRS, Settings(limit=limit), {})) for limit in (2, 3))
    assert len(small) == 144
    assert small < large
    assert small != set(sample(tiny.PAIRS, Settings(limit=2, seed=1), {}))
    assert len(sample(tiny.PAIRS, Settings(limit=0), {})) == len(tiny.PAIRS)
    last = tiny.PAIRS[-1]
    assert all(last in sample(tiny.PAIRS, Settings(limit=1, seed=n), {last.id: ["x"]}) for n in range(5))


def test_a_model_that_never_answers_fails_early(tmp_path):
    silent = tiny.subject()
    silent.end_tokens = set(range(600))
    with pytest.raises(IdiomAlignError, match="raise --max-new-tokens"):
        analysis.analyse(silent, SCORER, tiny.PAIRS, Settings(batch_size=1), tmp_path, {})


def test_results_do_not_pile_up_in_memory(tmp_path, monkeypatch):
    alive, anchor = [], analysis.anchor

    def counted(*args, **kwargs):
        alive.append(sum(type(value) is Anchored for value in gc.get_objects()))
        return [result._replace(answer="x") for result in anchor(*args, **kwargs)]

    monkeypatch.setattr(analysis, "anchor", counted)
    settings = Settings(batch_size=1, max_new_tokens=2, controls=0)
    analysis.analyse(tiny.subject(), SCORER, tiny.PAIRS[:8], settings, tmp_path, {})
    assert alive[1] == alive[2] == alive[3]
    assert not EMBEDDER._kept
