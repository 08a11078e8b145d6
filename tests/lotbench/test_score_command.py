import json
import subprocess
import sys
from statistics import fmean, stdev

import pytest
from typer.testing import CliRunner

from lm_eval_idiomalign.cli.main import app
from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.lotbench.game import play
from lm_eval_idiomalign.lotbench.saved import read_runs
from lm_eval_idiomalign.lotbench.transcripts import encode
from tests.lotbench import table


def lines(items, player="p", **rules):
    played = play(table.match(items, **rules), items.items, table.Recorded(table.player), player)
    return [encode(transcript) for transcript in played]


def saved(folder, lines, encoding="utf-8"):
    path = folder / "transcripts.jsonl"
    path.write_text("\n".join(lines) + "\n", encoding)
    return path


@pytest.mark.slow
def test_scoring_loads_no_model_library(items, tmp_path):
    code = (
        "import sys; from lm_eval_idiomalign.cli.main import app; app(standalone_mode=False); "
        "assert not {'lm_eval', 'torch'} & sys.modules.keys()"
    )
    command = [sys.executable, "-c", code, "lotbench", "score", saved(tmp_path, lines(items, "p\x1b[2J"))]
    text = subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout
    scores = list(table.CREATIVITY.values())
    assert f"creativity                {fmean(scores):.4f} ± {stdev(scores) / 2:.4f}" in text
    assert "judge:scripted" in text
    assert "not the LoTbench paper's" in text
    assert "\x1b" not in text


def test_players_and_settings_are_never_pooled(items, tmp_path):
    path = saved(tmp_path, [*lines(items), "", *lines(items, "q"), *lines(items, rounds=3)], "utf-8-sig")
    runs = json.loads(CliRunner().invoke(app, ["lotbench", "score", str(path), "--json"]).stdout)
    found = [(run["player"], run["items"], run["metrics"]["solved_rate"]["mean"]) for run in runs]
    assert found == [("p", 4, 0.75), ("q", 4, 0.75), ("p", 4, 0.5)]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda found: [], "holds no transcripts"),
        (lambda found: [found[0], found[1][:-9]], "line 2: the transcript is damaged"),
        (lambda found: [found[0], found[0]], "line 2: item 'item-first' is there twice"),
        (lambda found: [found[1].replace('"k":[3', '"k":[1')], "line 1: .*k does not match"),
        (lambda found: ['{"filtered_resps": ["B"]}'], "line 1: the transcript is damaged"),
        (lambda found: ['{"x":' + "[" * 100_000], "line 1: the transcript is damaged"),
    ],
)
def test_a_bad_file_is_named(items, tmp_path, edit, message):
    with pytest.raises(IdiomAlignError, match=f"transcripts.jsonl.*{message}"):
        read_runs([saved(tmp_path, edit(lines(items)))])


def test_a_folder_without_transcripts_says_what_writes_them(tmp_path):
    with pytest.raises(IdiomAlignError, match="--log_samples"):
        read_runs([tmp_path])


def test_an_item_that_a_person_has_begun_is_named(items, tmp_path):
    def score():
        return CliRunner().invoke(app, ["lotbench", "score", str(tmp_path)])

    sitting = table.sit(items, tmp_path / "ada")
    table.move(sitting, "flea")
    assert "ada: item 'item-first' is begun and not finished" in score().stderr
    for text, action in (("", "give_up"), ("", "next"), ("flea", "play")):
        table.move(sitting, text, action)
    assert "1 item(s)" in score().stdout
    assert ("'item-first'" in score().stderr, "'item-third'" in score().stderr) == (False, True)
