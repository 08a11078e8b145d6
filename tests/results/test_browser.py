"""Both pages in a real Chromium, wide and narrow."""

import csv
import io
import shutil
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from lm_eval_idiomalign.report.blocks import Listing, Section
from lm_eval_idiomalign.report.page import write_report
from tests.attention import tiny
from tests.attention.test_command import run as analyse
from tests.results.making import DEMO, chooser, copy, edit_json, idiomalign, save
from tests.support.players import ScriptedLM

pytestmark = pytest.mark.slow

NAME = '=1+1|\\input{x}<img src=x onerror="window.ran=1">'
REPLY = '{}\n\n</script><script>window.ran=1</script><!-- <b id="bold">'

LONG_REPLY = "<think>" + "Well. " * 300 + "The middle. " + "So. " * 300 + "</think>{}"
AWKWARD = {
    "long": "organisation/" + "W" * 147,
    "reversed": "org/\u202eledom",
    "stacked": "org/e" + "\u0301" * 150,
}


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not program:
        pytest.skip("Chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture(params=[1280, 375], ids=["wide", "narrow"])
def visit(browser, request):
    """Opens a file offline. The page may log no error, ask for nothing else and never scroll sideways."""
    context = browser.new_context(viewport={"width": request.param, "height": 800}, offline=True)
    page, faults = context.new_page(), []
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("pageerror", faults.append)
    page.on(
        "request",
        lambda asked: (
            urlsplit(asked.url).path.endswith(".html")
            or asked.url.startswith(("data:", "blob:"))
            or faults.append(asked.url)
        ),
    )

    def go(path, query=""):
        page.goto(path.as_uri() + query)
        return page

    yield go
    assert page.evaluate("document.documentElement.scrollWidth") <= request.param
    assert page.evaluate("window.ran") is None
    assert not faults
    context.close()


@pytest.fixture(scope="module")
def built(world, tmp_path_factory):
    root = tmp_path_factory.mktemp("pages")
    unruly = save(root / "run", chooser("unruly", 0.5, REPLY), "gidiomalign_mcq", model_args=f"model={NAME}")
    tiny.subject().network.save_pretrained(root / "model")
    tiny.tokenizer().save_pretrained(root / "model")
    analyse(root / "model", root / "attention", "--controls", "0")
    idiomalign("report", *world.runs.values(), unruly, root / "attention", "--out", root / "report.html")
    idiomalign("submit", unruly, "--out", root / "unruly")
    idiomalign("leaderboard", world.submissions, root / "unruly", "--out", root / "site", *world.options)
    return root


def downloaded(page, figure, label):
    with page.expect_download() as download:
        figure.get_by_role("link", name=label).click()
    return download.value.path().read_text("utf-8-sig")


@pytest.fixture(scope="module")
def crowded(world, tmp_path_factory):
    """A report on models with awkward names and long replies, and a leaderboard of a dozen."""
    root = tmp_path_factory.mktemp("crowded")
    run = save(root / "run", chooser("m", 0.5, LONG_REPLY), "gidiomalign_mcq", limit=10)
    for key, name in AWKWARD.items():
        folder = copy(run.parent, root / "runs" / key)
        edit_json(folder / run.name, lambda d, name=name: d["config"].update(model_args={"model": name}))
    game = copy(world.runs["game"].parent, root / "runs" / "game")
    # The same games, as if they had been played from the pictures.
    for path in list(game.iterdir()):
        text = path.read_text("utf-8").replace("lotbench_text", "lotbench")
        path.unlink()
        (game / path.name.replace("lotbench_text", "lotbench")).write_text(text, "utf-8")
    idiomalign("report", root / "runs", world.runs["strong"], "--out", root / "report.html")
    for n, name in enumerate([*AWKWARD.values(), *(f"org/model-{n}" for n in range(7))]):
        folder = copy(world.submissions / "weak", root / "submissions" / str(n))
        edit_json(folder / "submission.json", lambda d, name=name: d["model"].update(name=name))
    best = [world.submissions / name for name in ("strong", "twin")]
    idiomalign("leaderboard", root / "submissions", *best, "--out", root / "site", *world.data)
    return root


def in_view(locator):
    """Whether it can be read without scrolling anything sideways."""
    box = locator.bounding_box()
    return box["x"] >= 0 and box["x"] + box["width"] <= locator.page.viewport_size["width"]


def test_errors_into_one_language_are_kept_in_the_address_and_the_export(visit, crowded):
    page = visit(crowded / "report.html")
    wrong = page.locator(".listing", has_text="Wrong answers").first
    wrong.get_by_label("Into").select_option("Spanish")
    wrong.get_by_role("searchbox").fill("middle")
    count = wrong.locator("output").text_content()
    page.goto(page.url)
    expect(wrong.get_by_label("Into")).to_have_value("Spanish")
    expect(wrong.locator("output")).to_have_text(count)
    with page.expect_download() as download:
        wrong.get_by_role("button", name="CSV").click()
    assert download.value.suggested_filename == "gidiomalign-mcq-wrong-answers-into-spanish-middle.csv"
    saved = list(csv.DictReader(io.StringIO(download.value.path().read_text("utf-8-sig"))))
    assert count.endswith(f" of {len(saved)}")
    assert {row["Into"] for row in saved} == {"Spanish"}
    assert saved[0]["Reply"].startswith(LONG_REPLY[:-2])

    assert "The middle." not in wrong.locator("tbody").text_content()
    wrong.locator("summary").first.click()
    item, options, reply = (
        wrong.locator(f"dt:text-is('{name}') + dd") for name in ("Item", "Options", "Reply")
    )
    expect(item).to_have_text(saved[0]["Item"])
    assert [line[:2] for line in options.text_content().splitlines()] == ["A.", "B.", "C.", "D."]
    assert reply.text_content() == saved[0]["Reply"]
    assert in_view(reply)


def test_outcomes_stay_in_view_whatever_the_names(visit, crowded):
    page = visit(crowded / "report.html")
    expect(page.locator(".findings li").first).to_contain_text("clearly ahead of its nearest rival")
    assert all(
        map(
            in_view,
            page.locator("figure", has_text="beside the blind baselines")
            .first.locator("td:nth-child(2)")
            .all(),
        )
    )
    paired = page.locator("figure", has_text="Paired differences")
    assert all(map(in_view, paired.locator("[data-label='A − B'], [data-label='Finding']").all()))
    page.get_by_text("Each language and direction").click()
    assert all(map(in_view, page.locator(".heat tbody tr:first-child td:last-child").all()))
    prose = " ".join(page.locator("h2, h3, p, li, th").all_text_contents())
    assert "\u202e" not in prose
    assert "\u0301" * 6 not in prose

    games = page.locator(".listing", has_text="Transcripts")
    assert in_view(games.locator("td[data-label='Outcome']").first)
    games.locator("summary").first.click()
    expect(games.locator("img")).to_have_js_property("naturalWidth", 64)
    assert in_view(games.locator("td[data-label='Verdict']").last)


def test_a_leaderboards_view_is_in_its_address_and_its_ties_are_named(visit, crowded):
    page = visit(crowded / "site" / "index.html")
    page.get_by_label("Language").select_option("Into German")
    page.get_by_role("button", name="lt_rate").click()
    page.get_by_label("Find a model").fill("org")
    rows = page.locator(".board tbody tr:visible")
    before = rows.all_text_contents()
    page.goto(page.url)
    expect(page.locator(".board h3:visible")).to_have_text("Into German")
    assert rows.all_text_contents() == before

    page = visit(crowded / "site" / "index.html", "?language=Into+Klingon")
    expect(page.locator(".board h3:visible")).to_have_text("All languages")
    expect(rows).to_have_count(12 + 3)
    expect(rows.first).to_contain_text("Tied with org/twin (p = ")
    assert in_view(rows.first.locator(".aside"))
    expect(rows.nth(3).locator("summary")).to_have_text("Tied with 9 others")
    assert all(map(in_view, rows.locator("td:nth-child(3)").all()))
    assert max(row.bounding_box()["height"] for row in rows.all()) < 200
    expect(page.locator(".board .terms:visible")).to_contain_text("Chose the literal translation.")


def test_the_report(visit, built):
    page = visit(built / "report.html")
    expect(page.locator(".heat td.s8").first).to_have_css("background-color", "rgb(25, 76, 132)")
    assert page.locator("img").first.evaluate("figure => figure.naturalWidth") > 100
    wrong = page.locator(".listing", has_text="Wrong answers").first
    wrong.get_by_label("Run").select_option(NAME)
    wrong.get_by_label("From").select_option("Chinese")
    wrong.get_by_role("searchbox").fill("WINDOW.ran")
    cells = wrong.locator("tbody tr").first.locator("td").all_text_contents()
    assert cells[:2] == [NAME, "Chinese"]
    assert cells[-1].endswith(REPLY[2:])
    assert not page.locator("#bold, img[src=x]").count()
    wrong.get_by_role("searchbox").fill("no such idiom")
    expect(wrong.locator("output")).to_have_text("Nothing matches")

    games = page.locator(".listing", has_text="Transcripts")
    games.get_by_role("searchbox").fill("item-clue")
    games.locator("summary").first.click()
    expect(games.get_by_text("It makes a noise.").first).to_be_visible()
    expect(games.locator("details[open] tr")).to_have_count(1 + 6)
    expect(page.locator(".curves polyline")).to_be_visible()
    expect(games.locator(".terms")).to_contain_text("Oracle The judge's answer")
    expect(page.locator(".listing", has_text="Wrong verdicts").locator(".terms")).to_contain_text(
        "daeso Different"
    )

    scores = page.locator("figure", has_text="beside the blind baselines").first
    assert "\"'=1+1|" in downloaded(page, scores, "CSV")
    assert "\\textbackslash{}input\\{x\\}" in downloaded(page, scores, "LaTeX").replace("\\allowbreak{}", "")
    assert "=1+1\\|\\\\input{x}\\<img" in downloaded(page, scores, "Markdown")


def test_the_leaderboard(visit, built):
    page = visit(built / "site" / "index.html")
    board = page.locator(".board").first

    def models():
        return board.locator(
            "tbody tr:visible:not(.muted) td:nth-child(2) > :first-child"
        ).all_text_contents()

    ranked = models()
    assert ranked[2:] == [NAME, "org/weak"]
    for expected in (ranked, ranked[::-1]):
        board.get_by_role("button", name="acc").first.click()
        assert models() == expected
    page.get_by_label("Language").select_option("Into Chinese")
    expect(board.locator("h3:visible")).to_have_text("Into Chinese")
    expect(page.locator(".board", has_text="lotbench_text").locator(".absent")).to_be_visible()
    page.get_by_label("Find a model").fill("WEAK")
    assert models() == ["org/weak"]
    expect(board.locator("tr.muted:visible")).to_have_count(3)
    expect(page.locator("#paper")).to_contain_text("reported by the authors, not verified")


@pytest.fixture(scope="module")
def balanced(tmp_path_factory):
    """Reports on two whole runs of balanced sets, and on five partial ones with names of 45 characters."""
    root = tmp_path_factory.mktemp("balanced")

    def player(name, unread):
        return ScriptedLM(lambda asked: "Hm." if asked.doc["answer"] == unread else "A", name=name)

    for n in range(2):
        save(root / "whole", player(f"org/m{n}", n), "gidiomalign_match_lite")
    for n in range(5):
        name = f"an_organisation/A_Large_Model_Instruct_v{n}_bf16"[:45]
        save(root / "parts", player(name, n), "gidiomalign_match_lite_en_target", limit=8)
    for kind in ("whole", "parts"):
        idiomalign("report", root / kind, "--out", root / f"{kind}.html")
    return root


def test_the_first_screen_has_the_chart_and_the_directions_are_folded(visit, balanced):
    page = visit(balanced / "whole.html")
    chart = page.locator("figure").first
    expect(chart.locator("circle")).to_have_count(2 * (1 + 9))
    if page.viewport_size["width"] > 1000:
        expect(chart.locator("svg")).to_be_in_viewport(ratio=1)
    expect(page.locator("figure", has_text="against org/m0 (B)").first.locator("tbody tr")).to_have_count(9)
    expect(page.locator(".heat").first).to_be_hidden()
    page.get_by_text("Each language and direction").click()
    expect(page.locator(".heat").first).to_be_visible()


def test_unreadable_replies_can_be_listed_shared_and_gone_back_from(visit, balanced):
    page = visit(balanced / "whole.html")
    wrong = page.locator(".listing", has_text="Wrong answers")
    wrong.get_by_label("Error").select_option("invalid")
    wrong.get_by_label("From").select_option("Japanese")
    expect(wrong.locator("output")).to_have_text("1 to 20 of 64")
    assert set(wrong.locator("[data-label='Reply']").all_text_contents()) == {"Hm."}
    assert all(wrong.locator("[data-label='Gloss']").all_text_contents())
    expect(wrong.locator(".terms")).to_contain_text("Opaque Matching word for word")
    expect(wrong.locator(".terms")).to_contain_text("Gloss A dictionary's definition")
    shared = page.url
    page.get_by_role("link", name="Runs").click()
    wrong.get_by_label("From").select_option("German")
    page.go_back()
    expect(wrong.get_by_label("From")).to_have_value("Japanese")
    expect(wrong.locator("[data-label='From']").first).to_have_text("Japanese")
    page.goto("about:blank")
    page.goto(shared)
    expect(wrong.locator("output")).to_have_text("1 to 20 of 64")
    expect(wrong.locator("tbody tr").first).to_be_in_viewport()


def test_five_partial_runs_get_one_warning_and_all_their_columns(browser, balanced):
    page = browser.new_page(viewport={"width": 1280, "height": 800})
    page.goto((balanced / "parts.html").as_uri())
    # The other warning is on the demo set.
    expect(page.locator(".warning:visible")).to_have_count(2)
    page.get_by_text("Each language and direction").click()
    cut = (
        "all => all.filter(box => box.scrollWidth > box.clientWidth).map(box => box.textContent.slice(0, 80))"
    )
    assert page.locator(".scroll").evaluate_all(cut) == []


def test_back_and_the_downloads_follow_a_leaderboards_view(visit, crowded):
    page = visit(crowded / "site" / "index.html")
    for language in ("Into German", "From Chinese"):
        page.get_by_label("Language").select_option(language)
    page.go_back()
    expect(page.locator(".board h3:visible")).to_have_text("Into German")
    figure = page.locator(".board figure:visible")
    page.get_by_label("Find a model").fill("org/model")
    for _ in range(2):
        figure.get_by_role("button", name="Model").click()
    shown = figure.locator("tbody tr:visible td:nth-child(2) > :first-child").all_text_contents()
    assert [name for name in shown if "/" in name] == [f"org/model-{n}" for n in range(6, -1, -1)]
    assert [row["Model"] for row in csv.DictReader(io.StringIO(downloaded(page, figure, "CSV")))] == shown
    for label, separator in (("Markdown", " | "), ("LaTeX", " & ")):
        lines = downloaded(page, figure, label).replace("\\raggedright ", "").replace("\\allowbreak{}", "")
        names = [line.split(separator)[1] for line in lines.splitlines() if separator in line]
        names = [name for name in names if name not in ("Model", "---")]
        assert names == shown * max(1, len(names) // len(shown))


def test_a_board_on_two_languages_moves_no_other_and_breaks_no_link(visit, world, tmp_path):
    run = save(tmp_path, chooser("org/two", 0.9), "gidiomalign_mcq", DEMO | {"idiomalign_languages": "de+en"})
    idiomalign("submit", run, "--out", tmp_path / "two")
    links = []
    for extra in ([], [tmp_path / "two"]):
        idiomalign("leaderboard", *extra, world.submissions / "weak", "--out", tmp_path / "site", *world.data)
        page = visit(tmp_path / "site" / "index.html")
        links.append(page.locator("nav a").first.get_attribute("href"))
        expect(page.locator(links[0])).to_contain_text("org/weak")
    assert links[0] == links[1]
    expect(page.locator(".board").last).to_contain_text("org/two")


def test_the_policy_stops_a_script_that_got_into_the_page(browser, built, tmp_path):
    page, text = browser.new_page(), (built / "site" / "index.html").read_text("utf-8")
    (tmp_path / "page.html").write_text(
        text.replace("<main>", "<main><script>window.ran=1</script>"), "utf-8"
    )
    page.goto((tmp_path / "page.html").as_uri())
    assert page.evaluate("window.ran") is None
    assert page.locator("th button").count()


def test_a_long_table_is_drawn_a_part_at_a_time(visit, tmp_path):
    rows = [[f"idiom-{n}.", "洞房花烛夜" * 20] for n in range(19_000)]
    write_report([Section("Long", [Listing("Wrong", ["Idiom", "Reply"], rows)])], tmp_path / "long.html")
    page = visit(tmp_path / "long.html")
    page.get_by_role("button", name="Next").click()
    expect(page.locator("output")).to_have_text("21 to 40 of 19,000")
    expect(page.locator("tbody tr:not(.detail)")).to_have_count(20)
    expect(page.locator("tbody tr").first).to_be_in_viewport()
    page.get_by_role("searchbox").fill("idiom-18999.")
    expect(page.locator("output")).to_have_text("1 to 1 of 1")
