import csv
import json
import re

import pytest

from lm_eval_idiomalign.data.benchmark import open_benchmark
from lm_eval_idiomalign.report import blind
from lm_eval_idiomalign.report.leaderboard import ALL, build_boards
from lm_eval_idiomalign.report.page import build_report
from lm_eval_idiomalign.report.tables import Table, to_markdown
from lm_eval_idiomalign.results import compare
from lm_eval_idiomalign.results.verify import verify_all
from lm_eval_idiomalign.tasks.sources import Sources
from tests.results.making import (
    DEMO,
    chooser,
    copy,
    edit_json,
    edit_lines,
    embeddings,
    idiomalign,
    refusal,
    save,
    weak_in,
    writer,
)
from tests.support.players import picks

MCQ = "gidiomalign_mcq"


def block(section, title):
    return next(each for each in section.blocks if each.title.startswith(title))


def rows(section, title):
    table = block(section, title)
    return {row[0]: dict(zip(table.columns, row, strict=True)) for row in table.rows}


def test_the_figures_are_the_harnesss(world):
    results = json.loads(world.runs["weak"].read_bytes())["results"]
    section = build_report([world.runs["weak"]])[0]
    table = rows(section, "Accuracy, beside")
    assert list(table) == ["org/weak", "Chance", "Best blind rule", "Options-only classifier"]
    for column, group in (("All", MCQ), ("Into Chinese", f"{MCQ}_zh_target")):
        assert table["org/weak"][column].value == pytest.approx(results[group]["acc,none"] * 100)
    heat = rows(section, "Accuracy by direction")
    assert heat["Chinese"]["en"].value == pytest.approx(results[f"{MCQ}_zh_en"]["acc,none"] * 100)
    assert heat["Chinese"]["de"] == ""
    errors = rows(section, "Errors by target")["English"]
    assert errors["LT"].value == pytest.approx(results[f"{MCQ}_en_target"]["lt_rate,none"] * 100)
    assert len(block(section, "Wrong answers").rows) == round(320 * (1 - results[MCQ]["acc,none"]))


def test_a_run_without_samples_reports_what_it_has(world, tmp_path):
    bare = save(tmp_path, chooser("org/weak", 0.3), MCQ, log_samples=False, apply_chat_template=True)
    section, full = build_report([bare])[0], build_report([world.runs["weak"]])[0]
    assert "--log_samples" in section.warnings[-1]
    for title in ("Accuracy by direction", "Errors by target"):
        assert to_markdown(block(section, title)) == to_markdown(block(full, title))
    found, due = (rows(each, "Accuracy, beside")["org/weak"]["All"] for each in (section, full))
    assert found.bounds == pytest.approx(due.bounds, abs=0.05)
    assert "Paired differences" not in [
        each.title for each in build_report([bare, world.runs["strong"]])[0].blocks
    ]


@pytest.mark.parametrize("name", ["gen", "game", "recognition"])
def test_every_protocol_reports_without_samples(world, tmp_path, name):
    (tmp_path / "results.json").write_bytes(world.runs[name].read_bytes())
    found, due = (
        block(build_report([path])[0], "Scores").rows[0][2] for path in (tmp_path, world.runs[name])
    )
    assert found.value == pytest.approx(due.value)


def test_runs_are_compared_in_pairs(world):
    section = build_report([world.runs[name] for name in ("strong", "twin", "weak")])[0]
    table = block(section, "Paired differences")
    pairs = {(row[0], row[1]): dict(zip(table.columns, row, strict=True)) for row in table.rows}
    assert pairs["org/strong", "org/twin"]["p"].value > 0.05
    far = pairs["org/strong", "org/weak"]
    assert far["p"].point == "< 0.001"
    assert 40 < far["A − B"].bounds[0] < 50 < far["A − B"].bounds[1] < 60
    assert far["Settings that differ"] == "chat is no against yes"


@pytest.mark.slow
def test_a_loss_in_one_language_shows_although_the_runs_are_level(tmp_path):
    old, new = (save(tmp_path, model, MCQ) for model in (chooser("old", 0.7), weak_in("new", "ja")))
    section = build_report([old, new])[0]
    assert "not clearly apart from its nearest rival" in section.findings[0]
    assert "But from or into Japanese it is clearly" in section.findings[0]
    chart = section.blocks[0]
    drawn = {name: dict(zip(chart.x_names, line, strict=True)) for name, line in chart.lines.items()}
    assert (drawn["new"]["Japanese"][1].value, bool(drawn["old"]["Japanese"][1].bounds)) == (0, True)
    row = rows(section, "acc by language: old (A) against new (B)")["Japanese"]
    due = {each.side: each for each in compare(new, old).differences if each.language == "Japanese"}
    assert {side: (row[side].value, row[side].bounds) for side in due} == {
        side: (each.difference, each.interval) for side, each in due.items()
    }
    assert row["Finding"] == "A is higher from or into it"

    listing = block(section, "Items that flipped")
    flips = {row["Item"]: row for row in (dict(zip(listing.columns, r, strict=True)) for r in listing.rows)}
    assert flips.keys() == {flip.id for flip in compare(old, new).flips}
    for pair in (pair for pair in open_benchmark("demo").pairs() if pair.id in flips):
        flip = flips[pair.id]
        assert flip["Gloss"] == pair.source_gloss
        assert flip[f"{flip['Better']} answers"] == flip["Reference"]
        assert f"{flip['Reference']} ({pair.target_gloss})" in flip["Options"]


@pytest.mark.slow
def test_a_run_of_easy_directions_is_not_called_the_highest(tmp_path):
    full = save(tmp_path, weak_in("full", "ja"), MCQ)
    lesser = save(tmp_path, chooser("part", 0.72), [f"{MCQ}_{d}_en" for d in ("de", "es", "fi", "fr")])
    section = build_report([lesser, full])[0]
    scores = rows(section, "Accuracy, beside")
    assert scores["part"]["All"].value > scores["full"]["All"].value
    assert re.search(
        r"full scores .* rival, part: \+[\d.]+ .* on the 80 items that they share", section.findings[0]
    )
    assert "highest" not in section.findings[0]


@pytest.mark.slow
def test_a_language_that_the_data_lacks_is_named_and_parts_no_runs(tmp_path):
    for name, languages in (("asked", "ja+en+ko"), ("plain", "ja+en")):
        path = save(tmp_path / "runs", chooser(name, 0.7), MCQ, DEMO | {"idiomalign_languages": languages})
        idiomalign("submit", path, "--out", tmp_path / "submissions" / name)
    section, _ = build_report([tmp_path / "runs"])
    (board,) = build_boards(verify_all([tmp_path / "submissions"], Sources({"idiomalign_data": ["demo"]}))[0])
    for warnings in (section.warnings, board.warnings):
        assert [each for each in warnings if "Korean" in each] == [
            "asked: Asked for, but missing from the items: Korean."
        ]
    assert block(section, "Paired differences").rows[0][3].value == 40


@pytest.mark.parametrize(("skill", "warned"), [(0.97, True), (0.7, False)])
def test_above_90_percent_it_names_the_harder_task(tmp_path, skill, warned):
    warnings = " ".join(build_report([save(tmp_path, chooser("m", skill), f"{MCQ}_zh_en")])[0].warnings)
    assert ("differences mean little" in warnings, "is gidiomalign_gen_lite." in warnings) == (warned, warned)


def test_the_share_of_reused_replies_is_shown_wherever_the_score_is(world, tmp_path):
    def reuse(run):
        for config in run["configs"].values():
            config["metadata"]["usage"]["reused"] = 5

    folder = copy(world.runs["weak"].parent, tmp_path / "run")
    edit_json(folder / world.runs["weak"].name, reuse)
    section, settings = build_report([folder])
    assert rows(section, "Accuracy, beside")["org/weak"]["Replies reused, %"].value == 25
    assert rows(settings, "Settings")["org/weak"]["Replies reused, %"].value == 25
    idiomalign("submit", folder, "--out", tmp_path / "weak")
    assert "25.0% of the replies reused" in idiomalign("verify", tmp_path / "weak", *world.data)
    older = copy(world.submissions / "strong", tmp_path / "strong")
    edit_json(older / "submission.json", lambda document: document["tasks"][MCQ].pop("reused"))
    (board,) = build_boards(verify_all([tmp_path / "weak", older], Sources({"idiomalign_data": ["demo"]}))[0])
    table = board.views[ALL]
    shown = {row[1]: str(row[table.columns.index("Replies reused, %")]) for row in table.rows}
    assert (shown["org/weak"], shown["org/strong"]) == ("25.0", "")


@pytest.mark.parametrize(
    ("names", "said"),
    [
        (
            ["strong", "weak"],
            [
                "org/strong scores 83.8",
                "highest of 2 runs",
                "above the",
                "ahead of its nearest rival, org/weak: +48.8 [",
            ],
        ),
        (["strong", "twin", "weak"], ["of 3 runs", "It is not clearly apart from its nearest rival, org/"]),
        (["weak"], ["org/weak scores 35.0 (acc on 320 items; 95% interval 29.8 to 40.2).", "below the"]),
    ],
)
def test_the_opening_sentences(world, names, said):
    (finding,) = build_report([world.runs[name] for name in names])[0].findings
    assert [words for words in said if words not in finding] == []


def test_the_opening_sentence_on_generation_gives_the_gloss_gain(world):
    section = build_report([world.runs["gen"]])[0]
    assert f"the idiom, adds {rows(section, 'What the gloss adds')['All']['Gain']}" in section.findings[0]


def test_every_metric_is_explained_where_it_appears(world):
    for section in build_report(list(world.runs.values()))[:-1]:
        metrics = section.task.metrics
        for table in (each for each in section.blocks if isinstance(each, Table)):
            for name in metrics.keys() & {*table.columns, *(cell for row in table.rows for cell in row)}:
                assert metrics[name].about in repr([table.terms, table.rows]).replace("\\'", "'"), name


def weak_run_signed(world, tmp_path, **fields):
    def mark(run):
        for config in run["configs"].values():
            config["metadata"]["signature"].update(fields)

    folder = copy(world.runs["weak"].parent, tmp_path / "run")
    edit_json(folder / world.runs["weak"].name, mark)
    return folder


def test_replies_from_elsewhere_are_marked(world, tmp_path):
    folder = weak_run_signed(world, tmp_path, replies_from="table,partial", shown="idiom")
    section = build_report([folder, world.runs["strong"]])[0]
    assert rows(section, "Accuracy, beside")["org/weak"]["Replies from"] == "table,partial"
    assert len([warning for warning in section.warnings if warning.startswith("org/weak: ")]) == 2


def test_a_mixture_of_models_and_a_servers_defaults_stand_beside_the_score(world, tmp_path):
    folder = weak_run_signed(world, tmp_path, mixture="model=3", server_defaults="yes")
    section = build_report([folder, world.runs["strong"]])[0]
    idiomalign("submit", folder, "--out", tmp_path / "weak")
    listed, _ = verify_all([tmp_path / "weak", world.submissions / "strong"], Sources.of(DEMO))
    (board,) = build_boards(listed)
    for page, table, name in ((section, block(section, "Accuracy, beside"), 0), (board, board.views[ALL], 1)):
        assert "org/weak: These replies came from 3 models." in page.warnings
        columns = [table.columns.index(heading) for heading in ("Mixture of models", "Server's defaults")]
        shown = {row[name]: [row[n] for n in columns] for row in table.rows}
        assert (shown["org/weak"], shown["org/strong"]) == (["model=3", "yes"], ["", ""])


def test_blind_baselines_are_computed_once_for_the_same_items(tmp_path, monkeypatch):
    monkeypatch.setenv("IDIOMALIGN_CACHE", str(tmp_path))
    items = [item for item in open_benchmark("demo").mcq() if item.target_lang == "zh"]

    def scores(items):
        blind._cached.cache_clear()
        return blind.blind_scores({"all": items})

    first = scores(items)
    (file,) = (tmp_path / "baselines").iterdir()
    file.write_bytes(file.read_bytes()[:20])
    assert scores(items) == first
    monkeypatch.setattr(blind, "classifier_scores", None)
    assert scores(items[::-1]) == first
    with pytest.raises(TypeError, match="not callable"):
        scores(items[1:])


def test_a_sample_is_compared_on_the_shared_items_and_gets_its_own_baselines(world, tmp_path):
    limited = save(tmp_path, chooser("org/strong", 0.8), MCQ, limit=5)
    section = build_report([world.runs["strong"], limited])[0]
    assert "org/strong (2): 80 of 320 items." in section.warnings[-1]
    (row,) = block(section, "Paired differences").rows
    assert (row[3].value, row[4].value) == (80, 0)
    assert [row[0] for row in block(section, "Accuracy, beside").rows].count("Best blind rule") == 2


def test_cosines_of_two_embedders_are_not_compared(release, tmp_path, serve):
    url = serve(embeddings).url
    unranked = [
        save(tmp_path / name, writer(name), "gidiomalign_gen_zh_en", metadata, limit=5)
        for name in ("one", "other")
        for metadata in [{"idiomalign_data": str(release), "idiomalign_embedder": f"{url}/v1#{name}"}]
    ]
    first, second, _ = build_report(unranked)
    assert "cannot be compared with the runs in this section: embedder is one against" in first.warnings[-1]
    assert "Paired differences" not in [each.title for each in first.blocks + second.blocks]


def test_it_says_when_runs_cannot_be_compared(world, tmp_path):
    apart = [save(tmp_path / d, picks("lt", d), f"{MCQ}_{d}") for d in ("zh_en", "en_zh")]
    assert "share no item" in build_report(apart)[0].warnings[-1]
    assert (
        "no run of this task: org/player"
        in build_report([world.runs["weak"], world.runs["game"]])[0].warnings[-1]
    )


def test_a_models_own_blind_control_stands_beside_its_score(tmp_path):
    section = build_report([save(tmp_path, picks("lt"), [MCQ, f"{MCQ}_blind"], limit=2)])[0]
    assert rows(section, "Accuracy, beside")["lt, source withheld"]["All"].value == 0


def test_the_gloss_gain_has_its_paired_interval(world):
    results = json.loads(world.runs["gen"].read_bytes())["results"]["gidiomalign_demo_gen"]
    gain = rows(build_report([world.runs["gen"]])[0], "What the gloss adds")["All"]["Gain"]
    mean, stderr = results["key_acc_gain,none"] * 100, results["key_acc_gain_stderr,none"] * 100
    assert gain.bounds == pytest.approx((mean - 1.97 * stderr, mean + 1.97 * stderr), abs=0.02)


def test_a_games_chance_stands_beside_its_score(world):
    (board,) = build_boards(verify_all([world.submissions / "game"], Sources.of(world.game))[0])
    due = json.loads(world.runs["game"].read_bytes())["results"]["lotbench_text"]["chance_creativity,none"]
    for table, name in ((block(build_report([world.runs["game"]])[0], "Scores"), 0), (board.views[ALL], 1)):
        found = {row[name]: dict(zip(table.columns, row, strict=True)) for row in table.rows}
        assert found["org/player"]["chance_creativity"].value == found["Chance"]["creativity"].value == due
        assert "unrelated answers" in table.terms["chance_creativity"]
    assert f"chance is {due:.4f}" in idiomalign("verify", world.submissions / "game", *world.data)


def test_a_game_whose_chance_was_never_measured_says_so(world, tmp_path):
    folder = copy(world.runs["game"].parent, tmp_path / "run")
    edit_json(
        folder / world.runs["game"].name,
        lambda run: run["configs"]["lotbench_text"]["metadata"]["signature"].pop("judge_chance"),
    )
    assert rows(build_report([folder])[0], "Scores")["org/player"]["chance_creativity"] == "not checked"


def test_the_solved_by_round_curve(world):
    curve = block(build_report([world.runs["game"]])[0], "Solved by round").lines["org/player"]
    assert [(k, share.value) for k, share in curve] == list(enumerate([0, 25, 25, 50, 50, 50, *[75] * 10]))


def test_the_script_leak_shows_on_the_release(release, tmp_path):
    path = save(tmp_path, picks("lt"), f"{MCQ}_en_zh", {"idiomalign_data": str(release)}, limit=300)
    section = build_report([path])[0]
    assert rows(section, "Accuracy, beside")["Best blind rule"]["Into Chinese"].value > 85
    assert rows(section, "Multiple choice: reported")["Gemini-2.5-Pro"]["All"].value == 65.13


def test_tables_are_written_in_three_formats(world, tmp_path):
    idiomalign("report", world.runs["game"], "--out", tmp_path / "r.html", "--tables", tmp_path / "tables")
    assert {path.suffix for path in (tmp_path / "tables").glob("lotbench-text-scores.*")} == {
        ".md",
        ".tex",
        ".csv",
    }
    (transcripts,) = (tmp_path / "tables").glob("lotbench-text-transcripts.*")
    with transcripts.open(encoding="utf-8-sig") as file:
        assert len(list(csv.DictReader(file))) == 2 * (1 + 3 + 6 + 15)
    again = idiomalign(
        "report", world.runs["game"], "--out", tmp_path / "r.html", "--tables", tmp_path / "tables"
    )
    assert "will replace all of the last one's" in again.splitlines()[0]


def test_bad_input_is_named(world, tmp_path):
    out = ("--out", tmp_path / "r.html")
    assert "does not exist" in refusal("report", tmp_path / "nowhere", *out)
    assert "holds no results" in refusal("report", tmp_path, *out)
    folder = copy(world.runs["weak"].parent, tmp_path / "run")
    assert "is not a web page" in refusal("report", folder, "--out", folder / world.runs["weak"].name)
    (samples,) = folder.glob(f"samples_{MCQ}_zh_en_*")
    assert "is not a results file" in refusal("report", samples, *out)
    edit_lines(samples, lambda lines: [line.update(acc=1.0) for line in lines])
    assert "does not give the acc" in refusal("report", folder, *out)
    edit_lines(samples, lambda lines: lines[0]["doc"].update(source_lang=" ZH"))
    assert "without its language codes" in refusal("report", folder, *out)
    edit_lines(samples, lambda lines: lines.pop())
    assert "holds 19 samples, but the run scored 20" in refusal("report", folder, *out)
    samples.write_bytes(samples.read_bytes()[:-50])
    assert "line 19, is not a sample" in refusal("report", folder, *out)
    results = folder / world.runs["weak"].name
    edit_json(results, lambda run: run["results"][f"{MCQ}_de_en"].update({"acc,none": float("nan")}))
    assert f"the acc of {MCQ}_de_en is not a number" in refusal("report", folder, *out)
    assert not (tmp_path / "r.html").exists()


def test_a_score_on_some_directions_is_not_given_as_the_whole_tasks(world, tmp_path):
    part = save(tmp_path, chooser("org/part", 1), f"{MCQ}_zh_en")
    section = build_report([part, world.runs["weak"]])[0]
    assert "org/part: 20 items in 1 of the task's directions" in section.warnings[-1]
    assert "It is clearly behind" in section.findings[0]
    marked = [(row[1], row[2].endswith(" in 1 of the task's directions")) for row in section.summary]
    assert marked == [("org/weak", False), ("org/part", True)]


@pytest.mark.slow
def test_the_additional_languages_warn_of_their_references(release, tmp_path, caplog):
    data = {"idiomalign_data": str(release), "idiomalign_embedder": "none"}
    path = save(tmp_path, writer("org/writer"), "gidiomalign_gen_extra", data, limit=2)
    for said in (caplog.text, " ".join(build_report([path])[0].warnings)):
        assert "Many references of the additional languages are wrong" in said
