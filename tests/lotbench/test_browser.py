"""The page for people, in a real browser."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from functools import partial
from pathlib import Path

import pytest

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.lotbench.play import page as serving
from lm_eval_idiomalign.lotbench.saved import read_runs
from tests.lotbench import table
from tests.lotbench.table import served, sit
from tests.results.making import idiomalign
from tests.support.server import Raw

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")]
sync_api = pytest.importorskip("playwright.sync_api")
expect = sync_api.expect


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=60_000)
    with sync_api.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def tab(browser):
    with browser.new_context() as context:
        yield context.new_page()


def enter(tab, label, text):
    expect(tab.get_by_label(label)).to_be_focused()
    tab.wait_for_load_state()
    tab.get_by_label(label).fill(text)
    tab.keyboard.press("Enter")


def click(tab, name):
    tab.get_by_role("button", name=name).click()


def give_up(tab):
    click(tab, "Stuck?")
    click(tab, "Give up")
    expect(tab.get_by_role("heading", name="You gave up")).to_be_visible()


@pytest.mark.skipif(os.name == "nt", reason="sends Ctrl+C as a signal")
@pytest.mark.usefixtures("game")
def test_a_whole_game_through_the_command_with_a_judge_that_hangs(tab, judge, tmp_path, monkeypatch):
    monkeypatch.delenv("LOTBENCH_JUDGE_CHECK")
    release, healthy = threading.Event(), judge.reply
    judge.reply = lambda call: ('"tpyo"' not in call.text or release.wait(600)) and healthy(call)
    markup = "<img src=x onerror=\"document.title='run'\">"
    items = [table.item("first", response=f"{markup} ____", explanation=markup), table.item("never")]
    command = [Path(sys.executable).with_name("idiomalign"), "lotbench", "play", "--no-browser"]
    command += ["--data", table.item_set(tmp_path / "items", items).folder, "--out", tmp_path / "out"]
    command += ["--player", "Ada"]
    # A shell's background job ignores Ctrl+C, and its children would too.
    interruptible = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, preexec_fn=interruptible) as process:
        try:
            errors = []
            tab.on("console", lambda message: errors.append(message.text))
            tab.goto(process.stdout.readline().split()[-1])
            assert tab.locator("img").evaluate("picture => picture.naturalWidth") == 64

            enter(tab, "Round 1", "tpyo")
            expect(tab.get_by_role("status")).to_contain_text("Waiting for the judge")
            tab.reload()
            click(tab, "Change my move")
            expect(tab.get_by_label("Round 1")).to_have_value("tpyo")
            enter(tab, "Round 1", "flea")
            enter(tab, "Ask one", "Does it ring <b x>?")
            enter(tab, "Round 2", "mobile phone")
            expect(tab.get_by_role("heading", name="Solved in round 2")).to_be_visible()
            assert "Does it ring <b x>? Yes." in tab.locator("ol").inner_text()
            assert tab.locator("main").inner_text().count(markup) == 2
            assert (tab.title(), tab.locator("img").count()) == ("LoTbench", 1)

            click(tab, "Next item")
            enter(tab, "Round 1", "tpyo")
            expect(tab.get_by_role("status")).to_contain_text("Waiting for the judge")
            give_up(tab)
            click(tab, "See your score")
            expect(tab.get_by_role("heading", name="Ada has played every item")).to_be_visible()
            expect(tab.get_by_role("row", name="Creativity")).to_contain_text("0.167")
            expect(tab.get_by_role("row", name=markup)).to_contain_text("Round 2: mobile phone")
            expect(tab.get_by_role("row", name="What a lively alarm clock")).to_contain_text("Gave up")
            expect(tab.get_by_text("recall 100%")).to_be_visible()
            assert errors == []
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 0
        finally:
            process.kill()
            release.set()
    assert [t.k for t in read_runs([tmp_path / "out"])[0].transcripts] == [(2,), (None,)]


def test_a_slow_verdict_appears_by_itself(tab, page, judge_ask, monkeypatch):
    monkeypatch.setattr(serving, "_PATIENCE", 0)
    release = threading.Event()
    judge_ask.reply = lambda prompt: release.wait(600) and table.judge(prompt)
    tab.goto(page.url)
    enter(tab, "Round 1", "mobile phone")
    expect(tab.get_by_role("status")).to_contain_text("Waiting for the judge")
    release.set()
    expect(tab.get_by_role("heading", name="Solved in round 1")).to_be_visible()


def test_a_move_that_the_judge_refuses_can_be_reworded_or_given_up(tab, page, judge_ask):
    judge_ask.reply = lambda p: "No. I cannot help with an alarm clock." if "rude" in p else table.judge(p)
    tab.goto(page.url)
    for label, refused, reworded in (("Round 1", "rude flea", "flea"), ("Ask one", "Is it rude?", None)):
        enter(tab, label, refused)
        expect(tab.get_by_role("alert")).to_contain_text("Reword it")
        expect(tab.get_by_label(label)).to_have_value(refused)
        assert "alarm" not in tab.content()
        if reworded:
            enter(tab, label, reworded)
    give_up(tab)
    click(tab, "Next item")
    expect(tab.get_by_text("Item 2 of 4")).to_be_visible()


@pytest.mark.parametrize("file", ["progress.json", "transcripts.jsonl"])
def test_a_failing_save_is_said_and_shows_no_result(tab, page, tmp_path, file):
    blocked = tmp_path / "out" / file
    blocked.mkdir()  # Permissions would not stop root.
    tab.goto(page.url)
    enter(tab, "Round 1", "mobile phone")
    expect(tab.get_by_role("alert")).to_contain_text("Could not save")
    assert not any(claim in tab.locator("main").inner_text() for claim in ("is saved", "Solved", "Accepted"))
    blocked.rmdir()
    click(tab, "Answer" if file == "progress.json" else "Ask the judge again")
    expect(tab.get_by_role("heading", name="Solved in round 1")).to_be_visible()
    assert read_runs([tmp_path / "out"])[0].transcripts[0].k == (1,)


def test_a_restart_a_stale_tab_and_a_second_enter_lose_nothing(tab, items, tmp_path):
    with served(sit(items, tmp_path / "out", player="Ada")) as page:
        tab.goto(page.url)
        stale = tab.context.new_page()
        stale.goto(page.url)
        tab.bring_to_front()
        enter(tab, "Round 1", "flea")
        click(tab, "Skip the question")
        expect(tab.get_by_label("Round 2")).to_be_visible()
    enter(tab, "Round 2", "drum")
    expect(tab.get_by_role("alert")).to_contain_text("server does not answer")
    with served(sit(items, tmp_path / "out", player="Ada")) as page:
        second = tab.context.new_page()
        second.goto(page.url)
        expect(second.get_by_role("status")).to_contain_text("This resumes the game of Ada")
        click(tab, "Answer")
        expect(tab.locator("ol")).to_contain_text("drum")
        click(tab, "Skip the question")
        expect(tab.get_by_label("Round 3")).to_be_visible()

        stale.bring_to_front()
        enter(stale, "Round 1", "mobile phone")
        expect(stale.get_by_role("alert")).to_contain_text("“mobile phone” was not played")
        expect(stale.get_by_label("Round 3")).to_have_value("mobile phone")
        enter(stale, "Round 3", "mobile phone")
        expect(stale.get_by_role("heading", name="Solved in round 3")).to_be_visible()
        stale.keyboard.press("Enter")
        stale.reload()
        expect(stale.get_by_text("EXPLAINED")).to_be_visible()


@pytest.mark.parametrize("height", [667, 360], ids=["whole screen", "keyboard open"])
def test_on_a_phone_the_scene_the_rules_and_the_solution_stay_in_reach(tab, page, height):
    def in_view(*selectors):
        for selector in selectors:
            expect(tab.locator(selector)).to_be_in_viewport(ratio=0.99)

    for number in range(6):
        table.move(page.sitting, f"flea {number}")
        table.move(page.sitting, "Does it ring?")
    tab.set_viewport_size({"width": 375, "height": height})
    tab.goto(page.url)
    in_view("img", ".response", "#move", "ol > li:last-child > bdi:last-of-type")
    click(tab, "Rules")
    for rule in ("up to 8 words", "after every 5 failed rounds", "1 / (1 + k)", "15 rounds"):
        expect(tab.locator("#rules:popover-open")).to_contain_text(rule)
    click(tab, "Close")
    tab.get_by_label("Round 7").focus()
    enter(tab, "Round 7", "mobile phone")
    in_view("form .card", "img", ".response", "form button")


def test_a_guess_is_never_played_as_the_question_nor_a_round_lost_to_a_repeat(tab, page, judge_ask):
    tab.goto(page.url)
    stale = tab.context.new_page()
    stale.goto(page.url)
    tab.bring_to_front()
    enter(tab, "Round 1", "flea")
    enter(tab, "Ask one", "drum")
    expect(tab.get_by_role("alert")).to_contain_text("“drum” is kept as your next guess")
    enter(tab, "Ask one", "Does it ring?")
    expect(tab.get_by_label("Round 2")).to_have_value("drum")
    enter(tab, "Round 2", "Flea!")
    expect(tab.get_by_role("alert")).to_contain_text("you have tried that")
    enter(tab, "Round 2", "drum")
    expect(tab.get_by_label("Ask one")).to_be_visible()

    stale.bring_to_front()
    enter(stale, "Round 1", "mobile phone")
    expect(stale.get_by_label("Ask one")).to_have_value("")
    click(stale, "Skip the question")
    expect(stale.get_by_label("Round 3")).to_have_value("mobile phone")
    click(stale, "Answer")
    expect(stale.get_by_role("heading", name="Solved in round 3")).to_be_visible()
    assert sum("The player's question" in prompt for prompt in judge_ask.texts) == 1


def test_giving_up_leaves_the_item_open_if_it_cannot_be_saved(tab, page, items, tmp_path):
    (tmp_path / "out" / "transcripts.jsonl").mkdir()
    tab.goto(page.url)
    click(tab, "Stuck?")
    click(tab, "Give up")
    expect(tab.get_by_role("alert")).to_contain_text("the game has not moved on")
    (tmp_path / "out" / "transcripts.jsonl").rmdir()
    restarted = sit(items, tmp_path / "out")
    assert (restarted.position, restarted.folder.transcripts()) == (0, [])


def test_a_server_that_stops_while_the_judge_has_the_move_gives_one_message(
    tab, items, tmp_path, monkeypatch
):
    monkeypatch.setattr(serving, "_PATIENCE", 0)
    with served(sit(items, tmp_path / "out", lambda _: threading.Event().wait())) as page:
        tab.goto(page.url)
        enter(tab, "Round 1", "mobile phone")
        expect(tab.get_by_role("status")).to_contain_text("Waiting for the judge")
    expect(tab.get_by_role("alert")).to_contain_text("does not answer. Your move is saved")
    assert not any(words in tab.locator("main").inner_text() for words in ("Waiting", "nothing was played"))
    with served(sit(items, tmp_path / "out")):
        expect(tab.get_by_role("heading", name="Solved in round 1")).to_be_visible()


@pytest.fixture
def command(tab, tmp_path, monkeypatch, game):
    """`command(person, *options)` runs `lotbench play` with its check, while `person()` uses the page."""
    monkeypatch.delenv("LOTBENCH_JUDGE_CHECK")
    serve_forever = serving.Page.serve_forever

    def run(person, *options):
        def serve(page):
            threading.Thread(target=serve_forever, args=(page, 0.01), daemon=True).start()
            try:
                tab.goto(page.url)
                person()
            finally:
                page.shutdown()

        monkeypatch.setattr(serving.Page, "serve_forever", serve)
        idiomalign("lotbench", "play", "--no-browser", "--out", tmp_path / "out", *options)

    return run


def test_another_address_is_named_before_any_call_and_a_finished_game_needs_no_judge(
    tab, command, judge, serve
):
    command(lambda: give_up(tab), "--limit", 1)
    moved = serve(judge.reply)
    old, new = (server.url.removeprefix("http://") for server in (judge, moved))
    with pytest.raises(IdiomAlignError, match=f"judge was at {old}, not at {new}"):
        command(None, "--judge_args", moved.chat_args("referee"))
    calls = len(judge.calls)
    with pytest.raises(IdiomAlignError, match="player is 'human', not 'Ada'"):
        command(None, "--player", "Ada")
    assert (len(judge.calls), moved.calls) == (calls, [])

    judge.reply = lambda call: Raw({}, 503)
    command(lambda: expect(tab.get_by_role("row", name="By chance")).to_contain_text("0.000"), "--limit", 1)
    assert len(judge.calls) == calls


def test_a_game_that_was_begun_without_chance_is_finished_and_marked(tab, command, tmp_path):
    command(lambda: give_up(tab), "--limit", 1)
    saved = json.loads((file := tmp_path / "out" / "progress.json").read_bytes())
    del saved["signature"]["judge_chance"]
    file.write_text(json.dumps(saved))

    def finish():
        give_up(tab)
        click(tab, "See your score")
        expect(tab.get_by_text("Chance was not measured")).to_be_visible()

    command(finish, "--limit", 2)
