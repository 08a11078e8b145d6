"""The page for people, over HTTP."""

import http.client
from urllib.parse import urlencode

import pytest


def fetch(page, path=None, form=None, **headers):
    connection = http.client.HTTPConnection(*page.server_address)
    body = form and urlencode({"turn": page.sitting.turn} | form)
    connection.request("POST" if form else "GET", path or page.root, body, headers)
    response = connection.getresponse()
    page.sitting.wait(60)
    return response.status, response.read().decode(errors="replace")


def test_nothing_hidden_reaches_the_page_before_the_end(page):
    while page.sitting.game.step != "over":
        text = fetch(page)[1]
        assert not any(
            word in text for word in ("alarm", "EXPLAINED", "CHAINED", "item-first", ".png", "frog")
        )
        assert ("It makes a noise." in text) == (
            sum(bool(played.oracle) for played in page.sitting.game.rounds) >= 5
        )
        fetch(page, form={"text": f"Does it ring {len(page.sitting.game.rounds)} times"})
    assert "alarm clock" in fetch(page)[1]
    assert [fetch(page, f"{page.root}picture/{n}")[0] for n in (1, 2, "../items.jsonl")] == [200, 404, 404]


@pytest.mark.parametrize(
    "asked",
    [
        {"path": "/"},
        {"path": "/AAAAAAAAAAAAAAAAAAAAAA/"},
        {"Host": "example.invalid"},
        {"Host": "localhost.example.invalid:80"},
        {"Origin": "http://example.invalid"},
        {"Origin": "null"},
    ],
)
def test_other_hosts_origins_and_paths_are_refused(page, asked):
    assert page.server_address[0] == "127.0.0.1"
    assert fetch(page, **asked)[0] == fetch(page, form={"text": "flea"}, **asked)[0] == 403
    assert page.sitting.game.rounds == ()


def test_a_stale_or_oversized_form_plays_nothing(page):
    turn = page.sitting.turn
    for _ in range(2):
        assert fetch(page, form={"text": "flea", "turn": turn})[0] == 303
    assert fetch(page, form={"text": "x" * 9000})[0] == 413
    assert (len(page.sitting.game.rounds), page.sitting.game.step) == (1, "question")
    assert "out of date" not in fetch(page)[1]
