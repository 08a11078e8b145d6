"""What stray answers score, and the judges that this refuses. `pytest -s` prints the simulation's figures."""

import json
import re
from functools import cache
from itertools import permutations
from random import Random
from statistics import fmean

import numpy as np
import pytest

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.stats import Interval
from lm_eval_idiomalign.judge.check import Chance, chance_fault
from lm_eval_idiomalign.judge.decider import Decider
from lm_eval_idiomalign.lotbench.chance import STRAYS, Strays, draw_strays, measure_chance
from lm_eval_idiomalign.lotbench.game import play
from lm_eval_idiomalign.lotbench.items import open_items
from lm_eval_idiomalign.lotbench.judge import accepted, answer_questions, judge_answers
from lm_eval_idiomalign.lotbench.saved import read_runs
from lm_eval_idiomalign.lotbench.scoring import summarise
from lm_eval_idiomalign.report.leaderboard import ALL, build_boards
from lm_eval_idiomalign.report.page import build_report
from lm_eval_idiomalign.results.verify import verify_all
from lm_eval_idiomalign.tasks.registry import task_named
from lm_eval_idiomalign.tasks.sources import Sources
from tests.lotbench import table
from tests.results.making import idiomalign, save
from tests.support.harness import evaluate, saved_results
from tests.support.players import ScriptedLM

TASK = "lotbench_text"
CHECKED = {"lotbench_judge_check": "yes", "lotbench_rounds": 1, "lotbench_repeats": 1}
JUDGES = {
    "1% everywhere": lambda rng, n: np.full(n, 0.01),
    "10% everywhere": lambda rng, n: np.full(n, 0.1),
    "always, on 10% of the items": lambda rng, n: 1.0 * (np.arange(n) % 10 == 0),
    "50% on 10% of the items, else 1%": lambda rng, n: np.where(np.arange(n) % 10 == 0, 0.5, 0.01),
    "5% on average, beta(0.2, 3.8)": lambda rng, n: rng.beta(0.2, 3.8, n),
}


@cache
def many(count):
    return [
        table.item(f"n{n}", caption=f"Scene {n}.", answer=f"thing{n}", picture=f"{n}.png")
        for n in range(count)
    ]


@cache
def drawn(count):
    return draw_strays(many(count), 15)


def random_players_score(p, rounds=15):
    return float(np.mean(sum(p * (1 - p) ** (k - 1) / (1 + k) for k in range(1, rounds + 1))))


@pytest.mark.slow
@pytest.mark.parametrize("count", [12, 157])
@pytest.mark.parametrize("judge", JUDGES)
def test_it_is_a_random_players_score_however_mistakes_cluster(judge, count):
    rng = np.random.default_rng(0)
    p = JUDGES[judge](rng, count)
    rates, random = dict(zip((item.id for item in many(count)), p, strict=True)), Random(0).random

    def accepts(cases):
        return [bool(random() < rates[item.id]) for item, _ in cases]

    found = [measure_chance(drawn(count), accepts, 3) for _ in range(200)]
    for rounds, own in ((3, [each.score for each in found]), (15, [each.by_default for each in found])):
        means, due = [each.mean for each in own], random_players_score(p, rounds)
        assert fmean(means) == pytest.approx(due, abs=3.5 * np.std(means) / 200**0.5 + 1e-9)
    covered = fmean(abs(each.mean - due) <= each.margin for each in own)
    refused = fmean(bool(chance_fault(each.signed)) for each in found)
    print(
        f"\n{judge}, {count}: {due:.3f} as {fmean(means):.3f}; covered {covered:.0%}, refused {refused:.0%}"
    )
    assert covered > 0.85
    assert refused > 0.95 if due > 0.15 else refused < 0.06 or due > 0.05


@pytest.mark.slow
def test_it_is_what_a_random_player_scores_in_the_game_itself():
    items, rng = open_items(), Random(1)
    lax = {item.caption for item in items.items[::4]}

    def judge(prompt):
        scene, words = re.search(r"(?ms)^Scene: (.*?)$.*^The player's \w+: (.*?)$", prompt).groups()
        return "Yes" if Random(scene + words).random() < (0.4 if scene in lax else 0.01) else "No"

    match = table.match(items, table.Recorded(judge), repeats=6)
    player = table.Recorded(
        lambda p: "What?" if p.endswith("Question:") else rng.choice(items.items).answer[::-1]
    )
    played = summarise(play(match, items.items, player, "random"))["creativity"]
    chance = measure_chance(
        draw_strays(items.items, 15), lambda cases: accepted(match.judge, cases), 15
    ).score
    assert played.mean > 0.08
    assert chance.mean == pytest.approx(played.mean, abs=0.03)


@pytest.mark.parametrize("rounds", [1, 3, 15])
def test_where_every_answer_is_judged_it_is_the_mean_over_all_their_orders(rounds):
    orders = list(permutations([True, True, False, False, False]))
    due = fmean(1 / (2 + order.index(True)) * (order.index(True) < rounds) for order in orders)

    def estimate(order):
        strays = Strays(table.item(), list("abcde"), 2)
        return measure_chance([strays], lambda cases: [order["abcde".index(w)] for _, w in cases], rounds)

    assert fmean(estimate(order).score.mean for order in orders) == pytest.approx(due)


@pytest.mark.parametrize("count", [12, 157, pytest.param(500, marks=pytest.mark.slow)])
def test_the_strays_are_shared_out_evenly_and_a_small_set_borrows_the_starters(count):
    firsts = [own.first for own in drawn(count)]
    assert (sum(firsts), max(firsts) - min(firsts) <= 1) == (STRAYS, True)
    borrowed = {words for own in drawn(count) for words in own.answers if not words.startswith("thing")}
    assert bool(borrowed) == (count == 12)
    assert borrowed <= {item.answer for item in open_items().items}
    assert draw_strays(many(count)[::-1], 15) == drawn(count)


def test_no_stray_belongs_to_the_items_own_scene():
    items = [
        table.item("a", answer="rooster"),
        table.item("b", answer="bugle", picture="a.png"),
        table.item("c", answer="gong", caption=table.item("a").caption),
        table.item("d", answer="Rooster!"),
        table.item("e", answer="salt or pepper"),
        table.item("f", answer="teapot"),
    ]
    [own] = [own for own in draw_strays(items, 15) if own.item.id == "item-a"]
    assert set(own.answers) & {item.answer for item in items} == {"teapot"}


@pytest.mark.parametrize(
    ("mean", "stderr", "items", "fails"),
    [(0.11, 0.02, 43, True), (0.08, 0.02, 43, False), (0.05, 0, 43, False), (0.3, None, 1, False)],
)
def test_only_an_interval_wholly_above_the_limit_fails(mean, stderr, items, fails):
    chance = Chance(Interval(0, stderr, items), Interval(mean, stderr, items))
    assert Chance.signed_in(chance.signed) == chance
    assert bool(chance_fault(chance.signed)) == fails


def test_a_threshold_moves_the_verdicts_on_answers_but_not_the_oracle():
    def verdicts(threshold):
        judge = Decider(
            "local", list, lambda prompts, _: [[0.5, 0.04, 0.3, 0.06]] * len(prompts), threshold=threshold
        )
        return judge_answers(judge, [(table.item(), "x")]) + answer_questions(
            judge, [(table.item(), "Is it?")]
        )

    assert verdicts(None) == verdicts(0.59) == ["daeso", True]
    assert verdicts(0.61) == ["wrong_both", True]


def erring(share):
    """Perfect on the labelled answers, and accepts `share` of all others."""

    def reply(call):
        if call.text in table.check_labels():
            return table.judge(call.text)
        case = re.findall(r"(?m)^(?:Scene|The player's \w+): .*", call.text)
        return "Yes" if Random(str(case)).random() < share else "No"

    return reply


def saying(name="org/player"):
    return ScriptedLM(lambda _: "alarm clock", name=name)


@pytest.mark.slow
@pytest.mark.usefixtures("game")
class TestInARun:
    def test_a_judge_that_errs_one_time_in_ten_is_refused_even_with_one_round(self, judge):
        judge.reply, player = erring(0.1), saying()
        with pytest.raises(
            IdiomAlignError, match=r"stray answers.*would score 0\.1\d\d .*interval.*CHECK=no"
        ):
            evaluate(player, TASK, CHECKED | {"lotbench_data": "starter"})
        assert player.requests == []
        judge.reply = erring(0)  # A failure is not kept.
        results = evaluate(player, TASK, CHECKED | {"lotbench_data": "starter"}, limit=1)
        assert results["results"][TASK]["chance_creativity,none"] == 0

    def test_it_stands_beside_every_score_and_verify_holds_the_judge_to_it(self, judge, items, tmp_path):
        judge.reply = erring(0.015)
        run = save(tmp_path / "run", saying(), TASK, CHECKED | {"lotbench_rounds": 15})
        results = saved_results(tmp_path / "run")
        chance = results["results"][TASK]["chance_creativity,none"]
        assert 0 < chance < 0.1 > results["results"][TASK]["chance_creativity_stderr,none"] > 0
        assert "Chance was not measured" not in results["configs"][TASK]["metadata"]["note"]
        assert read_runs([tmp_path / "run"])[0].figures["chance_creativity"].mean == chance

        idiomalign("submit", run, "--out", tmp_path / "submission")
        sources = Sources({"lotbench_data": [str(items.folder)]})
        [board] = build_boards(verify_all([tmp_path / "submission"], sources)[0])
        for found in (build_report([run])[0].blocks[0], board.views[ALL]):
            [row] = [row for row in found.rows if "Chance" in row]
            assert row[found.columns.index("creativity")].value == pytest.approx(chance)

        manifest = tmp_path / "submission" / "submission.json"
        submission = json.loads(manifest.read_bytes())
        signature = submission["tasks"][TASK]["signature"]
        signature |= Chance(*[Interval(0.2, 0.01, 4)] * 2).signed
        manifest.write_text(json.dumps(submission))
        assert "would score 0.200" in verify_all([tmp_path / "submission"], sources)[1][0]
        del signature["judge_chance"]
        manifest.write_text(json.dumps(submission))
        [board] = build_boards(verify_all([tmp_path / "submission"], sources)[0])
        assert any("Chance was not measured" in warning for warning in board.warnings)

    def test_plan_counts_its_calls(self, judge):
        judge.reply = erring(0.015)
        evaluate(saying(), TASK, CHECKED)
        planned = json.loads(idiomalign("plan", "--tasks", TASK, "--metadata", json.dumps(CHECKED), "--json"))
        assert 160 + 4 * 40 < len(judge.calls) <= planned["lines"][1]["calls"][1]

    def test_a_threshold_is_refused_for_a_judge_that_is_read_by_its_replies(self, judge):
        with pytest.raises(IdiomAlignError, match="threshold needs a local model"):
            evaluate(saying(), TASK, {"lotbench_judge_threshold": 0.7})
        assert judge.calls == []

    def test_a_threshold_is_signed(self, tiny_model):
        arguments = f"pretrained={tiny_model},device=cpu,max_gen_toks=2"
        settings = {"lotbench_judge": "hf", "lotbench_judge_args": arguments, "lotbench_judge_threshold": 0.7}
        results = evaluate(saying(), TASK, settings, limit=1)
        signatures = {TASK: results["configs"][TASK]["metadata"]["signature"]}
        signatures["lotbench_daeso"] = task_named("lotbench_daeso").configured(settings).prompt.signed
        for name, signature in signatures.items():
            assert task_named(name).as_signed(signature).prompt.signed["judge_threshold"] == "0.7"
