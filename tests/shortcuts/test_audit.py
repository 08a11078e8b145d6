import json
from types import SimpleNamespace

import pytest
from msgspec.structs import replace
from typer.testing import CliRunner

from lm_eval_idiomalign.cli.main import app
from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.rows import CONFIGS, OPTION_TYPES, both_directions
from lm_eval_idiomalign.shortcuts.audit import CLASSIFIER, audit
from lm_eval_idiomalign.shortcuts.layouts import arranged
from lm_eval_idiomalign.shortcuts.printing import audit_lines
from tests.results.making import embeddings
from tests.shortcuts import made


def counts(config):
    return {defect.name: defect.count for defect in config.defects if defect.count}


def pairs(*rows):
    return [
        pair for *idioms, gloss in rows for pair in both_directions(("sw", "en"), idioms, (gloss, "to die"))
    ]


@pytest.mark.slow
def test_the_release_fails_with_its_known_defects_and_its_clean_set_passes(real):
    found = audit({name: real.rows(name) for name in CONFIGS}, classifier=False)
    assert {name: config.passed for name, config in found.configs.items()} == {
        "pairs": False,
        "pairs_extra": False,
        "mcq": False,
        "mcq_clean": True,
        "match": True,
    }
    expected = {"repeated_idiom": 74, "gloss_holds_answer": 930, "same_idiom": 11, "pointer_gloss": 141}
    assert expected.items() <= counts(found.configs["pairs"]).items()
    expected = {"repeated_reference": 115, "key_names_duplicate": 48, "source_is_option": 74}
    assert expected.items() <= counts(found.configs["mcq"]).items()
    options = found.configs["mcq"].options
    assert (options.with_reverse, options.commonest_distractor) == (9674, ("画龙点睛", 265))
    clean = found.configs["mcq_clean"]
    assert counts(clean) == {}
    held = [score for rule in clean.options.baselines if rule.held for score in rule.scores.values()]
    assert max(max(score.by_items, score.by_directions) for score in held) <= 0.28


@pytest.mark.slow
@pytest.mark.parametrize("count", [1, 8, 30, 320])
def test_fair_sets_pass_however_small(count):
    langs = [("pt", "en"), ("pl", "en"), ("en", "sw"), ("en", "zh")]
    failed = [
        s for s in range(20) if not audit({"mcq": made.items(count, s, langs)}, classifier=False).passed
    ]
    assert len(failed) <= 1


@pytest.mark.slow
@pytest.mark.parametrize(("count", "share"), [(12, 1), (300, 0.3), (4000, 0.08)])
def test_a_shortcut_fails_once_luck_cannot_explain_it(count, share):
    found = audit({"mcq": made.items(count, plant=made.short_reference(share))}, classifier=False)
    assert not found.passed
    assert any("'pick the lowest length in characters'" in failure for failure in found.failures)


def test_a_key_that_never_moves_fails():
    found = audit({"mcq": [arranged(item, OPTION_TYPES) for item in made.items(30)]}, classifier=False)
    assert found.failures == ["mcq: The rule 'always answer A' scores 100.0% on en_target."]
    assert found.configs["mcq"].options.positions["key"] == [30, 0, 0, 0]


def test_both_means_are_reported():
    right = [made.item(["a", "bb", "cc", "dd"], str(n), ("de", "en")) for n in range(3)]
    wrong = made.item(["aa", "b", "cc", "dd"], "x", ("fi", "en"))
    elsewhere = made.item(["aa", "b", "cc", "dd"], "x", ("fi", "de"))
    baselines = audit({"mcq": [*right, wrong, elsewhere]}).configs["mcq"].options.baselines
    scores = next(rule.scores for rule in baselines if rule.name == "pick the lowest length in characters")
    assert (scores["en_target"].by_items, scores["en_target"].by_directions) == (3 / 4, 1 / 2)
    assert (scores["all"].by_items, scores["all"].by_directions) == pytest.approx((3 / 5, 1 / 3))


def test_a_prompt_that_shows_other_options_fails():
    first, second = made.items(2)
    found = audit({"mcq": [replace(first, prompt=second.prompt), second]}, classifier=False)
    assert counts(found.configs["mcq"]) == {"prompt_differs": 1}
    assert not found.passed


def test_pairs_alone_pass_with_warnings():
    rows = pairs(
        ("aga dunia", "kick the bucket", "To kick the bucket."), ("kata roho", "croak", "Synonym of aga")
    )
    found = audit({"pairs": rows, "mcq": [], "mcq_clean": []})
    assert counts(found.configs["pairs"]) == {"gloss_leak": 1, "gloss_holds_answer": 1, "pointer_gloss": 1}
    lines = list(audit_lines(found, brief=True))
    assert (len(lines), lines[-2:]) == (7, ["pairs: PASS", "Verdict: PASS"])


@pytest.mark.parametrize(
    ("row", "defect"),
    [
        (("aga dunia", "croak", "to pass"), "repeated_idiom"),
        (("fa", "Citations:croak", "to pass"), "page_title"),
        (("fa", "passÃ© away", "to pass"), "mojibake"),
        (("fa", "croak", " "), "blank"),
    ],
)
def test_broken_pairs_fail(row, defect):
    found = audit({"pairs": pairs(("aga dunia", "kick the bucket", "to pass"), row)})
    assert (found.passed, counts(found.configs["pairs"])) == (False, {defect: 1})


def test_nothing_to_audit_is_not_a_pass():
    with pytest.raises(IdiomAlignError, match="no rows"):
        audit({"pairs": [], "mcq": []})


@pytest.mark.slow
def test_the_command_prints_each_baseline_as_text_and_as_json(monkeypatch):
    monkeypatch.setenv("IDIOMALIGN_DATA", "demo")
    found = json.loads(CliRunner().invoke(app, ["audit", "--json", "--no-embed"]).stdout)
    text = CliRunner().invoke(app, ["audit", "demo", "--no-embed"])
    assert text.exit_code == 0
    assert list(found["configs"]) == ["pairs", "mcq", "mcq_clean", "match"]
    names = [rule["name"] for rule in found["configs"]["mcq_clean"]["options"]["baselines"]]
    assert CLASSIFIER in names
    assert all(text.stdout.count(f" {name}\n") == 2 for name in names)
    assert text.stdout.endswith(f"Verdict: {'PASS' if found['passed'] else 'FAIL'}\n")


@pytest.mark.parametrize(("share", "status"), [(0, 0), (1, 1)])
def test_strict_puts_the_verdict_in_the_exit_status(monkeypatch, share, status):
    items = made.items(40, plant=made.short_reference(share))
    data = SimpleNamespace(rows=lambda name: items if name == "mcq" else [])
    monkeypatch.setattr("lm_eval_idiomalign.data.benchmark.open_benchmark", lambda spec: data)
    result = CliRunner().invoke(app, ["audit", "demo", "--strict", "--brief", "--no-classifier"])
    assert (result.exit_code, result.stdout.splitlines()[-1]) == (
        status,
        f"Verdict: {['PASS', 'FAIL'][status]}",
    )


def test_the_command_prints_each_matcher_in_each_direction(serve):
    arguments = ["audit", "demo", "--no-classifier", "--embedder", f"{serve(embeddings).url}#counts"]
    sets = json.loads(CliRunner().invoke(app, [*arguments, "--json"]).stdout)["configs"]["match"]["sets"]
    assert [score["held"] for score in sets["matchers"]] == [True] * 9 + [False] * 3
    text = CliRunner().invoke(app, arguments).stdout
    assert "scores exactly 25%" in text
    for direction in ("de_en", "pt_es"):
        (line,) = (line for line in text.splitlines() if line.startswith(direction))
        due = [f"{100 * score['directions'][direction]:.1f}" for score in sets["matchers"]]
        assert line.replace("/", " ").split() == [direction, str(sets["directions"][direction]), *due]
