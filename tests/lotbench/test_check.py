"""The judge's check, and episodes on which the judge gives no verdict."""

import json
from math import comb

import pytest

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.harness.tasks.subtask import Subtask
from lm_eval_idiomalign.judge.check import JudgeCheck, check_fault
from lm_eval_idiomalign.lotbench.judge import check_triples, held_out, read_yes_no
from lm_eval_idiomalign.lotbench.saved import read_runs
from lm_eval_idiomalign.lotbench.triples import open_triples
from lm_eval_idiomalign.report.leaderboard import ALL, build_boards
from lm_eval_idiomalign.report.page import build_report
from lm_eval_idiomalign.results.verify import verify_all
from lm_eval_idiomalign.tasks.sources import Sources
from tests.lotbench import table
from tests.results.making import idiomalign, save
from tests.stored import stored  # noqa: F401
from tests.support.harness import evaluate, saved_results
from tests.support.players import ScriptedLM
from tests.support.server import REFUSALS, completion

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("game")]

TASK = "lotbench_text"
CHECKED = {"lotbench_judge_check": "yes", "lotbench_rounds": 1, "lotbench_repeats": 1}
CHECK_CALLS = 160


def saying(reply="mobile phone", name="org/player"):
    return ScriptedLM(lambda _: reply, name=name)


def signature(results):
    return results["configs"][TASK]["metadata"]["signature"]


def test_the_sample_is_balanced_and_held_out():
    triples = check_triples()
    assert (len(triples), sum(triple.daeso for triple in triples)) == (80, 40)
    assert set(triples) < set(held_out(open_triples().triples))
    assert len(table.check_labels()) == CHECK_CALLS


@pytest.mark.parametrize(("right", "least", "most"), [(0.8, 0.98, 1), (0.9, 0.9999, 1), (0.5, 0, 0.0003)])
def test_the_floor_parts_the_papers_judge_from_a_coin(right, least, most):
    chance = [comb(40, n) * right**n * (1 - right) ** (40 - n) for n in range(41)]
    passes = [(a, r) for a in range(41) for r in range(41) if JudgeCheck(a, 40, 40 - r, 40, r).passed]
    assert least < sum(chance[a] * chance[r] for a, r in passes) < most


def test_a_judge_that_accepts_all_good_answers_and_half_the_bad_fails():
    assert "failed its check" in check_fault({"judge_check": JudgeCheck(40, 40, 20, 40, 20).signed})


@pytest.mark.parametrize(
    ("reply", "figures"),
    [
        ("Yes", "recall 100%.*false-accept rate 100%.*balanced accuracy 50%"),
        ("No", "recall 0%.*false-accept rate 0%"),
        ("Yes, I understand the rules.", "40 with no readable verdict"),
    ],
)
def test_a_bad_judge_stops_the_run_before_any_task_calls_the_player(judge, reply, figures):
    judge.reply, player = lambda call: reply, saying("banana")
    with pytest.raises(IdiomAlignError, match=f"failed its check.*{figures}.*LOTBENCH_JUDGE_CHECK=no"):
        evaluate(player, ["lotbench_choice", TASK], CHECKED | {"lotbench_data": "starter"})
    assert player.requests == []


def test_a_judge_that_runs_out_of_tokens_is_told_where_its_cap_is_set(judge):
    judge.reply = lambda _: completion("<think>Well", "length")
    with pytest.raises(IdiomAlignError, match="max_gen_toks=32768 in LOTBENCH_JUDGE_ARGS"):
        evaluate(saying(), TASK, CHECKED, limit=1)


def test_a_passed_check_is_kept_until_the_server_holds_another_judge(judge):
    first = evaluate(saying("alarm clock"), TASK, CHECKED)
    checking = len(judge.calls)
    assert checking > CHECK_CALLS + 4 * 40  # Each item also gets the starter set's answers as strays.
    second = evaluate(saying("alarm clock", "another"), TASK, CHECKED)
    assert len(judge.calls) == checking + 8
    assert signature(first) == signature(second)
    judge.reply = lambda call: "Yes"
    with pytest.raises(IdiomAlignError, match="failed its check"):
        evaluate(saying("banana", "third"), TASK, CHECKED)


def test_stored_replies_do_not_pass_the_check_for_another_judge(judge, tmp_path):
    """Half the replies of an always-yes judge are the same, so it does not look like another model."""

    def healthy(call):
        return "Yes" if read_yes_no(table.judge(call.text)) else "No"

    cache, judge.reply = str(tmp_path / "cache"), healthy
    evaluate(saying(), TASK, CHECKED, use_cache=cache)
    judge.reply = lambda call: "Yes"
    with pytest.raises(IdiomAlignError, match="failed its check"):
        evaluate(saying("banana", "another"), TASK, CHECKED, use_cache=cache)
    judge.reply = healthy
    assert evaluate(saying(), TASK, CHECKED, use_cache=cache)["results"][TASK]["judge_recall,none"] == 1


def test_a_run_that_reuses_every_reply_sends_the_judge_nothing(judge):
    first = evaluate(saying(), TASK, CHECKED)
    calls = len(judge.calls)
    second = evaluate(saying(), TASK, CHECKED | {"idiomalign_reuse": "yes"})
    assert (len(judge.calls), signature(second)) == (calls, signature(first))


def test_the_signature_tells_judges_apart_and_names_no_address(serve, judge):
    def signed(server, **more):
        settings = CHECKED | {"lotbench_judge_args": server.chat_args("judge", **more)}
        return signature(evaluate(saying(name=f"p{len(judge.calls)}"), TASK, settings, limit=1))

    one, faster, other = signed(judge), signed(judge, num_concurrent=3), signed(serve(judge.reply))
    assert one == faster
    assert {key for key in one if one[key] != other[key]} == {"judge_id"}
    assert "127.0.0.1" not in json.dumps(one)
    judge.reply = lambda call: completion(table.judge(call.text), model="another snapshot")
    assert signed(judge)["judge_id"] != one["judge_id"]


def test_a_run_with_the_check_off_is_signed_and_cannot_be_submitted(judge, items, tmp_path):
    checked = save(tmp_path / "checked", saying(), TASK, CHECKED)
    idiomalign("submit", checked, "--out", tmp_path / "submission")
    judge.reply = lambda call: "Yes"
    run = save(
        tmp_path / "run", saying("banana", "org/other"), TASK, CHECKED | {"lotbench_judge_check": "no"}
    )
    assert signature(saved_results(tmp_path / "run"))["judge_check"] == "off"
    assert "turned off" in read_runs([tmp_path / "run"])[0].as_text()
    with pytest.raises(IdiomAlignError, match=r"cannot be submitted.*check was turned off"):
        idiomalign("submit", run, "--out", tmp_path / "refused")

    manifest = tmp_path / "submission" / "submission.json"
    edits = {
        "off": "turned off",
        None: "was not checked",
        "recall=50/40,false_accept=0/40,rejected=40/40": "was not checked",
        "recall=40/40,false_accept=40/40,rejected=0/40": "failed its check",
    }
    for value, message in edits.items():
        submission = json.loads(manifest.read_bytes())
        entry = submission["tasks"][TASK]
        entry["signature"] = {k: v for k, v in (entry["signature"] | {"judge_check": value}).items() if v}
        manifest.write_text(json.dumps(submission))
        with pytest.raises(IdiomAlignError, match=message):
            idiomalign("verify", tmp_path / "submission", "--lotbench-data", items.folder)


def provoking(times):
    """Wins at once, except in its first `times` episodes."""
    replies = iter(["rude word"] * times)
    return ScriptedLM(lambda _: next(replies, "mobile phone"))


@pytest.fixture(params=["It is hard to say.", REFUSALS["400 content_filter"]], ids=["hedges", "refuses"])
def touchy(judge, request):
    healthy = judge.reply
    judge.reply = lambda call: request.param if "rude" in call.text else healthy(call)
    return healthy


@pytest.mark.parametrize(
    ("repeats", "void", "limit"), [(5, 1, None), (4, 8, None), (5, 10, 0.5)], ids=["5%", "few", "lifted"]
)
def test_a_void_episode_scores_nothing_and_is_counted(touchy, tmp_path, repeats, void, limit):
    save(tmp_path, provoking(void), TASK, {"lotbench_repeats": repeats, "lotbench_max_void": limit})
    results, share = saved_results(tmp_path), void / (4 * repeats)
    found = [
        results["results"][TASK][f"{m},none"] for m in ("void_rate", "creativity", "invalid_rate", "rounds")
    ]
    assert found == pytest.approx([share, (1 - share) / 2, 0, 1 + 14 * share])
    assert signature(results).get("max_void") == (limit and "0.5")
    assert read_runs([tmp_path])[0].figures["void_rate"].mean == pytest.approx(share)


def test_a_question_with_no_verdict_voids_its_episode(touchy):
    player = ScriptedLM(lambda r: "Is it rude?" if r.args[0].endswith("Question:") else "flea")
    results = evaluate(player, TASK, {"lotbench_repeats": 1}, limit=1)
    assert (results["results"][TASK]["void_rate,none"], len(player.requests)) == (1, 2)


def test_too_many_void_episodes_stop_the_run_and_are_asked_anew(touchy, judge):
    with pytest.raises(IdiomAlignError, match=r"in 2 of 20 episodes.*LOTBENCH_MAX_VOID=1"):
        evaluate(provoking(2), TASK, {"lotbench_repeats": 5, "lotbench_rounds": 1})
    judge.reply, player = touchy, provoking(0)
    results = evaluate(player, TASK, {"lotbench_repeats": 5, "lotbench_rounds": 1})
    assert (results["results"][TASK]["void_rate,none"], player.requests) == (0, [])


def test_void_episodes_are_counted_over_all_ranks(judge, monkeypatch):
    """The first rank has one void episode of the run's 20, and the other rank's scores bring a second."""
    aggregate = Subtask.aggregate

    def with_another_ranks(subtask, raw):
        raw["void_rate", "none"][-1] += 1 / 5
        return aggregate(subtask, raw)

    monkeypatch.setattr(Subtask, "aggregate", with_another_ranks)
    judge.reply = lambda call: "Hm." if "rude" in call.text else table.judge(call.text)
    with pytest.raises(IdiomAlignError, match="in 2 of 20 episodes"):
        evaluate(provoking(1), TASK, {"lotbench_repeats": 5})


def test_another_judge_gets_the_players_replies_wherever_its_prompts_are_the_same(serve):
    def asked(settings):
        player = ScriptedLM(lambda request: table.player(request.args[0]))
        evaluate(player, TASK, {"lotbench_repeats": 1, "lotbench_rounds": 2} | settings)
        return [request.args[0] for request in player.requests]

    stricter = serve(lambda call: "No" if 'words: "mobile phone"' in call.text else table.judge(call.text))
    first = asked({})
    later = asked({"lotbench_judge_args": stricter.chat_args()})
    # Only the episode that the first judge ended goes on.
    assert ["(first)" in prompt for prompt in later] == [True, True]
    assert asked({}) == first


def test_the_checks_figures_stand_beside_each_score_and_split_no_ranking(judge, items, stored, tmp_path):  # noqa: F811
    first = save(tmp_path / "a", saying(), TASK, CHECKED)
    missed = [f'"{triple.candidate}"' for triple in check_triples() if triple.daeso][-3:]
    judge.reply = lambda call: "No" if any(words in call.text for words in missed) else table.judge(call.text)
    second = save(tmp_path / "b", saying("flea", "org/other"), TASK, CHECKED | {"idiomalign_reuse": "no"})
    scores = saved_results(tmp_path / "b")["results"][TASK]
    assert (scores["judge_recall,none"], scores["judge_false_accept_rate,none"]) == (37 / 40, 0)

    def recalls(found):
        runs = (row for row in found.rows if "Chance" not in row)
        return [str(row[found.columns.index("judge_recall")]).split()[0] for row in runs]

    assert recalls(build_report([first, second])[0].blocks[0]) == ["100.0", "92.5"]
    for name, run in (("a", first), ("b", second)):
        idiomalign("submit", run, "--out", tmp_path / "submissions" / name)
    sources = Sources({"lotbench_data": [str(items.folder), str(stored / "items")]})
    listed, faults = verify_all([tmp_path / "submissions", stored / "submissions" / "game"], sources)
    checked, older = build_boards(listed)
    assert (faults, recalls(checked.views[ALL])) == ([], ["100.0", "92.5"])
    assert ["not checked" in " ".join(board.warnings) for board in (older, checked)] == [True, False]
