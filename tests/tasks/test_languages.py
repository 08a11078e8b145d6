import logging

import pytest

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.tasks.registry import task_named
from tests.results.making import DEMO, chooser, idiomalign, save
from tests.support.harness import evaluate, run_lm_eval, saved_results

MCQ = "gidiomalign_mcq"


def opened(name, languages):
    settings = DEMO | {"idiomalign_languages": languages}
    return task_named(name).configured(settings).open(settings)


@pytest.mark.parametrize(
    "spelling", ["ja,de,en", "en+JA+de", " German, japanese ,en,", ["ja", "de", "en", "de"]]
)
def test_every_spelling_gives_one_signature(spelling):
    data = opened("gidiomalign_gen", spelling)
    assert data.signature["languages"] == "de+en+ja"
    assert [subtask[-5:] for subtask in data.rows] == ["de_en", "de_ja", "en_de", "en_ja", "ja_de", "ja_en"]
    assert data.signature["data_hash"] == task_named("gidiomalign_gen").open(DEMO).signature["data_hash"]


def test_a_task_of_one_subtask_is_limited_too():
    (rows,) = opened("gidiomalign_demo_mcq", "fi+en").rows.values()
    assert {row.direction for row in rows} == {"fi_en", "en_fi"}


def test_the_group_is_the_mean_of_those_directions_and_names_the_lacking_ones(caplog):
    player = chooser("org/m", 0.6)
    whole = evaluate(player, MCQ, DEMO)["results"]
    with caplog.at_level(logging.WARNING, "lm_eval.idiomalign"):
        part = evaluate(player, MCQ, DEMO | {"idiomalign_languages": "pl+pt+en"})
    subtasks = [f"{MCQ}_{direction}" for direction in ("en_pl", "en_pt", "pl_en", "pt_en")]
    assert sorted(part["configs"]) == subtasks
    assert part["results"][MCQ]["acc,none"] == pytest.approx(sum(whole[x]["acc,none"] for x in subtasks) / 4)
    assert part["results"][MCQ]["acc_stderr,none"] > whole[MCQ]["acc_stderr,none"]
    assert "lacks pl_pt, pt_pl" in caplog.text


@pytest.mark.parametrize(
    ("languages", "named"),
    [
        ("ja", "write ja\\+de\\+en"),
        ("ja+xx-yy-zz", "is not a language"),
        ("ja+de", "no direction among de, ja"),
    ],
)
def test_a_bad_choice_is_refused(languages, named):
    with pytest.raises(IdiomAlignError, match=named):
        opened(MCQ, languages)


def test_a_limited_run_is_verified_and_ranked_apart(tmp_path):
    for name, settings in {"all": DEMO, "some": DEMO | {"idiomalign_languages": "de+en"}}.items():
        idiomalign(
            "submit", save(tmp_path / name, chooser(name, 0.5), MCQ, settings), "--out", tmp_path / "s" / name
        )
    idiomalign("leaderboard", tmp_path / "s", "--data", "demo", "--out", tmp_path / "site")
    page = (tmp_path / "site" / "index.html").read_text("utf-8")
    assert f"{MCQ}, languages de+en" in page
    assert "Only the directions among German, English" in page


@pytest.mark.slow
def test_the_real_command_takes_languages_and_a_wording(tmp_path):
    settings = "idiomalign_data=demo,idiomalign_languages=zh+en,idiomalign_prompt=terse"
    run_lm_eval("--model", "dummy", "--tasks", MCQ, "--metadata", settings, "--output_path", tmp_path)
    configs = saved_results(tmp_path)["configs"]
    assert sorted(configs) == [f"{MCQ}_en_zh", f"{MCQ}_zh_en"]
    signature = configs[f"{MCQ}_en_zh"]["metadata"]["signature"]
    assert (signature["languages"], signature["wording"][:6]) == ("en+zh", "terse-")
