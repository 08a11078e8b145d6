import hashlib
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from urllib.parse import unquote

import pytest

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.data import release as authors
from lm_eval_idiomalign.data.download import download_release
from tests.support.server import LoopbackServer, QuietHandler

FILES = {f"Other targets/{n}.json": bytes([n]) * 50_000 for n in range(12)}


class Handler(QuietHandler):
    def do_GET(self):
        name = unquote(self.path[1:])
        self.server.asked.append(name)
        whole = self.server.files[name]
        fault = self.server.faults.get(name)
        if fault == "busy once":
            del self.server.faults[name]
            self.respond(503, b"", 0)
            return
        body = {None: whole, "interrupted": whole[:100], "changed": whole[:-1] + b"x", "gone": b""}[fault]
        self.respond(404 if fault == "gone" else 200, body, len(body if fault == "gone" else whole))


@pytest.fixture
def mirror(monkeypatch):
    server = LoopbackServer(Handler)
    server.files, server.asked, server.faults = FILES, [], {}
    monkeypatch.setenv("IDIOMALIGN_RELEASE_URL", server.url)
    monkeypatch.setattr("pooch.core.time", SimpleNamespace(sleep=lambda seconds: None))
    yield server
    server.close()


@pytest.fixture
def small_release(monkeypatch):
    checksums = {name: hashlib.sha256(body).hexdigest() for name, body in FILES.items()}
    monkeypatch.setattr(authors, "checksums", lambda config: checksums)


def held(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.glob("*/*")}


def test_ranks_that_start_together_download_each_file_once(mirror, small_release):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: held(download_release("mcq")), range(4))) == [FILES] * 4
    assert sorted(mirror.asked) == sorted(FILES)


def test_a_passing_fault_is_retried(mirror, small_release):
    mirror.faults = dict.fromkeys(FILES, "busy once")
    assert held(download_release("mcq")) == FILES
    assert sorted(mirror.asked) == sorted([*FILES, *FILES])


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("interrupted", "ChunkedEncodingError"), ("changed", "checksum"), ("gone", "HTTP 404")],
)
def test_a_failed_download_keeps_only_whole_files_and_is_resumed(mirror, small_release, cache, fault, cause):
    mirror.faults = {"Other targets/11.json": fault}
    with pytest.raises(IdiomAlignError, match=f"3 tries.*{cause}.*IDIOMALIGN_DATA"):
        download_release("mcq")
    assert held(next(cache.iterdir())) == dict(list(FILES.items())[:11])
    mirror.faults, mirror.asked = {}, []
    assert held(download_release("mcq")) == FILES
    assert mirror.asked == ["Other targets/11.json"]


def test_a_damaged_cache_is_mended(mirror, small_release):
    (download_release("mcq") / "Other targets/3.json").write_text("[]")
    assert held(download_release("mcq")) == FILES


def test_the_pinned_checksums_are_the_releases(mirror, release):
    mirror.files = {
        path.relative_to(release).as_posix(): path.read_bytes() for path in release.rglob("*.json")
    }
    for config in authors.FOLDERS:
        assert authors.are_pinned(download_release(config), config)
    assert len(mirror.asked) == 108
