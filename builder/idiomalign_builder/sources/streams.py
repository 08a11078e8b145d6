"""A file or a URL as a stream of bytes, unpacked on the way."""

import bz2
import io
import lzma
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import pyarrow
import requests
import urllib3
from isal import igzip, isal_zlib
from tqdm import tqdm

from lm_eval_idiomalign.core.errors import IdiomAlignError

BROKEN: Any = (EOFError, OSError, lzma.LZMAError, isal_zlib.error, urllib3.exceptions.HTTPError)
"""What reading raises when an archive or a download is cut short or damaged."""

_BUFFER = 1 << 18
_TIMEOUT = (10, 120)


def is_url(source: str) -> bool:
    return bool(re.match(r"https?://", source, re.I))


def shown_name(source: str) -> str:
    """The source as messages name it: without an address's password or query, which may be secret."""
    if not is_url(source):
        return source
    parts = urlsplit(source)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def file_name(source: str) -> str:
    """The source as the card names it: without its folder or host, which may be private."""
    return Path(unquote(urlsplit(source).path) if is_url(source) else source).name


@contextmanager
def open_source(source: str) -> Iterator[io.BufferedReader]:
    """Open a file or URL. gzip, bzip2, xz and zstd are recognised by their first bytes and unpacked."""
    with ExitStack() as stack:
        raw: Any
        if is_url(source):
            response = stack.enter_context(_get(source))
            raw, size = response.raw, response.raw.length_remaining
            raw.decode_content, raw.auto_close = True, False
        else:
            raw, size = stack.enter_context(open(source, "rb", buffering=0)), Path(source).stat().st_size
        progress = tqdm(total=size, desc=file_name(source), unit="B", unit_scale=True, delay=2, leave=False)
        stream: Any = io.BufferedReader(_Counted(raw, stack.enter_context(progress)), _BUFFER)
        try:
            start = stream.peek(6)
            for magic, unpack in _ARCHIVES.items():
                if start.startswith(magic):
                    stream = io.BufferedReader(stack.enter_context(unpack(stream)), _BUFFER)
            yield stream
        except BROKEN as error:
            raise broken(shown_name(source), 0, error) from None


def broken(name: str, lines: int, error: Exception) -> IdiomAlignError:
    return IdiomAlignError(f"{name} is cut short or damaged after line {lines:,} ({error}). Fetch it again.")


def _get(url: str) -> requests.Response:
    try:
        response = requests.get(url, stream=True, timeout=_TIMEOUT)
    except requests.RequestException as error:
        raise IdiomAlignError(f"{shown_name(url)} cannot be reached ({type(error).__name__}).") from None
    if response.status_code != 200:
        response.close()
        raise IdiomAlignError(f"{shown_name(url)} answered HTTP {response.status_code}.")
    return response


_ARCHIVES: dict[bytes, Any] = {
    b"\x1f\x8b": igzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": partial(pyarrow.CompressedInputStream, compression="zstd"),
}


class _Counted(io.RawIOBase):
    def __init__(self, raw: Any, progress: "tqdm[Any]") -> None:
        self._raw, self._progress = raw, progress

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count: int = self._raw.readinto(buffer)
        self._progress.update(count)
        return count
