"""Which stored replies a run may use."""

from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.models.store import KEPT_SECONDS, ReplyStore, reuse_setting


@pytest.fixture
def run():
    """`run(name, **replies)` opens the store for one run, on a clock that ticks at each reading."""
    ticks = count(1)

    def start(name, reuse=None, path=None, later=0, **replies):
        store = ReplyStore(name, reuse, path, clock=lambda: next(ticks) + later)
        store.keep(replies)
        return store

    return start


def found(store):
    return {key: body.decode() for key, body in store.find("model", "abc").items()}


def test_a_short_check_takes_nothing_from_a_crashed_run(run):
    run("whole", a=1, b=2)
    check = run("check")
    assert check.find("model", "a") == {"a": b"1"}
    check.finish()
    assert found(run("check")) == {}
    assert found(run("whole")) == {"a": "1", "b": "2"}


def test_a_borrowed_reply_outlives_the_run_that_paid_for_it(run):
    first = run("first", a=1)
    assert found(run("second")) == {"a": "1"}
    first.finish()
    assert found(run("second")) == {"a": "1"}


def test_a_finished_run_is_asked_afresh_unless_reuse_is_asked_for(run):
    run("whole", a=1).finish()
    assert found(run("whole")) == found(run("other")) == {}
    assert found(run("whole", reuse=True)) == {"a": "1"}


def test_another_judge_shares_finished_replies_but_a_repeat_does_not(run):
    run("game/first", a=1).finish()
    second = run("game/second", b=2)
    assert found(second) == {"a": "1", "b": "2"}
    second.finish()
    assert found(run("game/first")) == found(run("game/second")) == {}


def test_a_twin_that_finishes_first_takes_nothing_from_the_other(run):
    first, second = run("same", a=1), run("same")
    first.finish()
    second.keep({"b": 2})
    assert found(run("same")) == {"a": "1", "b": "2"}


def test_runs_that_start_together_share_the_store(run):
    def work(number):
        store = run(f"run {number}")
        for key in range(20):
            store.keep({f"{number}-{key}": key})

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))
    assert len(run("all").find("model", (f"{n}-{key}" for n in range(8) for key in range(20)))) == 160


def test_a_fresh_start_resumes_without_the_replies_before_it(run):
    run("whole", a=1, b=1)
    run("other", c=1)
    fresh = run("whole", reuse=False)
    assert found(fresh) == {}
    fresh.keep({"a": 2})
    assert found(run("whole")) == found(run("whole", reuse=True)) == {"a": "2"}


def test_replies_expire_after_thirty_days_except_in_the_users_own_file(run, tmp_path):
    run("whole", a=1)
    run("whole", path=tmp_path / "own.db", a=2).finish()
    run("unrelated", later=KEPT_SECONDS - 100)
    assert found(run("look", later=-1000)) == {"a": "1"}
    assert found(run("whole", reuse=True, later=KEPT_SECONDS + 100)) == {}
    assert found(run("whole", path=tmp_path / "own.db", later=100 * KEPT_SECONDS)) == {"a": "2"}


def test_a_full_disk_is_named_and_loses_nothing(run):
    store = run("whole", a=1)
    store._db.execute("PRAGMA max_page_count = 1")  # SQLite then fails as it does on a full disk.
    with pytest.raises(IdiomAlignError, match=r"replies\.sqlite \(database or disk is full\)"):
        store.keep({"b": "x" * 100_000})
    assert found(run("whole")) == {"a": "1"}


def test_a_damaged_file_is_named_and_left_alone(run, cache):
    (cache / "replies.sqlite").write_text("not a database" * 100)
    with pytest.raises(IdiomAlignError, match="file is not a database"):
        run("whole")
    assert (cache / "replies.sqlite").read_text() == "not a database" * 100


def test_the_setting_takes_yes_and_no_alone():
    assert [reuse_setting({"idiomalign_reuse": given}) for given in ("Yes", False, None)] == [
        True,
        False,
        None,
    ]
    with pytest.raises(IdiomAlignError, match="yes or no"):
        reuse_setting({"idiomalign_reuse": "maybe"})
