"""Fetches pinned files into the cache: other people's data, which the package may not ship."""

import hashlib
import os
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import requests
from filelock import FileLock
from tqdm import tqdm

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.settings import cache_dir
from lm_eval_idiomalign.data import release
from lm_eval_idiomalign.files.folders import file_hash

_MIRROR = "IDIOMALIGN_RELEASE_URL"
_PARALLEL_FILES = 8
_RETRIES = 2
_TIMEOUT = 30


class PinnedCommit(NamedTuple):
    repo: str
    """`owner/name` on GitHub."""
    commit: str
    override: str
    """The variable that names a local clone instead."""
    advice: str = ""

    @property
    def name(self) -> str:
        return self.repo.partition("/")[2]


class Pin(NamedTuple):
    """A file of a commit, or its start where no more is needed."""

    path: str
    sha256: str
    size: int | None = None
    """The length of the start, in bytes."""

    @property
    def name(self) -> str:
        """Its path in the cache."""
        return f"{self.path}.{self.size}" if self.size else self.path


def download_release(config: str) -> Path:
    """The cached release, with the files behind `config` present and checked."""
    source = PinnedCommit(
        "NLP2CT/G-IdiomAlign", release.COMMIT, "IDIOMALIGN_DATA", "The task gidiomalign_demo needs no data."
    )
    return download(source, [Pin(*file) for file in release.checksums(config).items()])


def download(source: PinnedCommit, pins: Collection[Pin]) -> Path:
    """The commit's folder in the cache, with each of `pins` present and checked."""
    folder = cache_dir() / f"{source.name}-{source.commit[:12]}"
    # A whole cache needs no lock, so it may be read-only.
    if _lacking(folder, pins):
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / ".lock"):
            _fetch(source, folder, _lacking(folder, pins))
    return folder


def read_own_copy(source: PinnedCommit, pin: Pin, path: Path) -> bytes:
    """The checked contents of the user's copy of `pin`."""
    wanted = (
        f"{source.override} must name a clone of https://github.com/{source.repo} at commit "
        f"{source.commit[:7]}, with {pin.path}"
    )
    if not path.is_file():
        raise IdiomAlignError(f"{path} is not a file. {wanted}.")
    with path.open("rb") as file:
        data = file.read(pin.size)
    if hashlib.sha256(data).hexdigest() != pin.sha256:
        raise IdiomAlignError(
            f"{path} failed its checksum: it is another file, or was saved again, perhaps with other line "
            f"ends. {wanted}."
        )
    return data


def _lacking(folder: Path, pins: Collection[Pin]) -> dict[str, Pin]:
    return {
        pin.name: pin
        for pin in pins
        if not (folder / pin.name).is_file() or file_hash(folder / pin.name) != pin.sha256
    }


def _fetch(source: PinnedCommit, folder: Path, pins: dict[str, Pin]) -> None:
    import pooch  # Late, since the tasks import this module.

    mirror = os.environ.get(_MIRROR)
    base = (mirror or f"https://raw.githubusercontent.com/{source.repo}/{source.commit}").rstrip("/")
    pooch.get_logger().setLevel("WARNING")
    urls = {name: f"{base}/{quote(pin.path)}" for name, pin in pins.items()}
    # pooch moves a file into place only once its hash is right.
    checksums = {name: pin.sha256 for name, pin in pins.items()}
    files = pooch.Pooch(folder, base, checksums, urls, retry_if_failed=_RETRIES)
    for name in pins:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)  # pooch's threads would race to make it.

    def fetch(pin: Pin) -> None:
        files.fetch(pin.name, downloader=partial(_fetch_start, pin.size) if pin.size else None)

    try:
        with ThreadPoolExecutor(_PARALLEL_FILES) as pool:
            list(tqdm(pool.map(fetch, pins.values()), desc=f"Downloading {source.name}", total=len(pins)))
    except (requests.RequestException, ValueError) as error:
        raise IdiomAlignError(
            f"Could not download {source.name} from {_MIRROR if mirror else 'GitHub'} in {_RETRIES + 1} "
            f"tries ({_cause(error)}). Try again, or set {source.override} to a clone of "
            f"https://github.com/{source.repo} at commit {source.commit[:7]}. {source.advice}".rstrip()
        ) from None


def _fetch_start(size: int, url: str, target: str, _: Any) -> None:
    """A server that ignores the range is hung up on. A compressed reply's range would count other bytes."""
    headers = {"Range": f"bytes=0-{size - 1}", "Accept-Encoding": "identity"}
    with requests.get(url, headers=headers, stream=True, timeout=_TIMEOUT) as response:
        response.raise_for_status()
        Path(target).write_bytes(bytes(islice(chain.from_iterable(response.iter_content(2**14)), size)))


def _cause(error: Exception) -> str:
    """The error's own text is left out, because a mirror's address may hold a password."""
    if isinstance(error, requests.HTTPError) and error.response is not None:
        return f"HTTP {error.response.status_code}"
    return (
        type(error).__name__ if isinstance(error, requests.RequestException) else "a file failed its checksum"
    )
