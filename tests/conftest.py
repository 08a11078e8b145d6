import os
from pathlib import Path

import pytest
from hypothesis import settings

from tests.support.server import ModelServer
from tests.support.tiny import save_tiny_model

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"

# Before any fixture, whatever its scope: the developer's own settings must not reach a test.
_PREFIXES = ("IDIOMALIGN_", "LOTBENCH_", "OPENAI_", "ANTHROPIC_")
for _name in [name for name in os.environ if name.startswith(_PREFIXES)]:
    del os.environ[_name]
os.environ["IDIOMALIGN_RELEASE_URL"] = "http://127.0.0.1:9"


def pytest_collection_modifyitems(items):
    """Real data, a model and the shared set of runs each take seconds to set up."""
    for item in items:
        if {"shared_data", "tiny_model", "world"} & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session", autouse=True)
def _session_cache(tmp_path_factory):
    os.environ["IDIOMALIGN_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    """An empty IDIOMALIGN_CACHE for each test."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("IDIOMALIGN_CACHE", str(folder))
    return folder


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the real data is not beside this checkout")
    return SHARED_DATA


@pytest.fixture(scope="session")
def release(shared_data):
    return shared_data / "G-IdiomAlign"


@pytest.fixture
def serve():
    """`serve(reply)` starts a ModelServer for the length of the test."""
    servers = []

    def start(reply, **options):
        servers.append(ModelServer(reply, **options))
        return servers[-1]

    yield start
    for server in servers:
        server.close()


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    """The folder of a tiny random Llama with a chat template."""
    return save_tiny_model(tmp_path_factory.mktemp("tiny"))
