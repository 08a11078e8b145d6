import pytest

from tests.lotbench import table


@pytest.fixture(scope="session")
def items(tmp_path_factory):
    return table.item_set(tmp_path_factory.mktemp("items"))


@pytest.fixture
def player(serve):
    return serve(lambda call: table.player(call.text))


@pytest.fixture
def judge(serve):
    return serve(lambda call: table.judge(call.text))


@pytest.fixture
def game(items, judge, monkeypatch):
    """Points the tasks and the commands at the test's items and judge."""
    monkeypatch.setenv("LOTBENCH_DATA", str(items.folder))
    monkeypatch.setenv("LOTBENCH_JUDGE", "local-chat-completions")
    monkeypatch.setenv("LOTBENCH_JUDGE_ARGS", judge.chat_args("referee"))
