"""An OpenAI-compatible embeddings endpoint, written `BASE_URL#MODEL`.

The `openai` client is not used, because it also sends what it finds in OPENAI_* variables.
"""

import base64
import re
from collections.abc import Iterator, Sequence

import msgspec
import numpy as np
import requests
from requests.adapters import HTTPAdapter
from urllib3.util import Retry

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.secrets import (
    ALREADY_LOGGED,
    headers_from,
    hide_in_error,
    holds_secret,
    key_from,
)
from lm_eval_idiomalign.core.text import digest
from lm_eval_idiomalign.embedding.embedder import Embedder, Vectors

KEY_VARIABLE = "IDIOMALIGN_EMBEDDER_API_KEY"
HEADERS_VARIABLE = "IDIOMALIGN_EMBEDDER_HEADERS"
# OpenAI's limits for one request. A token is at least a byte, so counting bytes is safe for any tokenizer.
MAX_TEXTS = 2048
MAX_TOKENS = 300_000
_TOO_LARGE = (400, 413, 422)
_PASSING = (408, 409, 429, 500, 502, 503, 504)
_BACKOFF = 1.0
_TIMEOUT = (10, 300)


class _Entry(msgspec.Struct):
    embedding: list[float] | str
    index: int = 0  # Gemini leaves out a zero.


class _Reply(msgspec.Struct):
    data: list[_Entry]


def open_endpoint(spec: str) -> Embedder:
    if holds_secret("embedder", spec) or re.search(r"://[^/#]*@", spec):
        raise IdiomAlignError(
            f"The embedder's address holds a key or a user. Put the key in {KEY_VARIABLE}. {ALREADY_LOGGED}"
        )
    address, _, model = spec.partition("#")
    if not model or not address.lower().startswith(("http://", "https://")):
        raise IdiomAlignError(
            "Write an embedding endpoint as BASE_URL#MODEL, such as "
            "https://api.openai.com/v1#text-embedding-3-large"
        )
    base, mark, query = address.partition("?")
    endpoint = _Endpoint(f"{base.rstrip('/').removesuffix('/embeddings')}/embeddings{mark}{query}", model)
    # Servers name a model by its folder unless told otherwise, and results must hold no local path.
    is_path = re.match(r"[/.~\\]|[A-Za-z]:[/\\]", model)
    name = "local/" + re.split(r"[/\\]", model.rstrip("/\\"))[-1] if is_path else model
    embedder = Embedder(name, f"endpoint-{digest([endpoint.url, model], 8)}", endpoint.encode)
    endpoint.retry(8)  # It has answered once, so from now on a failure is worth a few minutes' wait.
    return embedder


class _Endpoint:
    def __init__(self, url: str, model: str) -> None:
        self.url = url
        self._model = model
        key = key_from(KEY_VARIABLE)
        self._max_texts = MAX_TEXTS
        self._session = requests.Session()
        self._session.headers.update({"Authorization": f"Bearer {key}"} if key else {})
        self._session.headers.update(headers_from(HEADERS_VARIABLE))
        self._session.auth = lambda request: request  # Otherwise a login in .netrc would replace the key.
        self.retry(2)

    def retry(self, times: int) -> None:
        policy = Retry(
            times,
            allowed_methods=["POST"],
            status_forcelist=_PASSING,
            backoff_factor=_BACKOFF,
            raise_on_status=False,
        )
        for scheme in ("http://", "https://"):
            self._session.mount(scheme, HTTPAdapter(max_retries=policy))

    def encode(self, texts: Sequence[str]) -> Iterator[tuple[Sequence[int], Vectors]]:
        start = 0
        while start < len(texts):
            batch = texts[start : start + self._max_texts]
            sizes = np.cumsum([len(text.encode()) for text in batch])
            batch = batch[: max(1, int((sizes <= MAX_TOKENS).sum()))]
            response = self._post(batch)
            if response.status_code in _TOO_LARGE and len(batch) > 1:
                # Other servers have lower limits, and no way to ask for them.
                self._max_texts = len(batch) // 2
                continue
            yield list(range(start, start + len(batch))), self._read(response, len(batch))
            start += len(batch)

    def _post(self, batch: Sequence[str]) -> requests.Response:
        body = {"model": self._model, "input": list(batch), "encoding_format": "base64"}
        try:
            return self._session.post(self.url, json=body, timeout=_TIMEOUT, allow_redirects=False)
        except requests.RequestException as error:
            raise self._failure(f"cannot be reached ({type(error).__name__})") from None

    def _read(self, response: requests.Response, count: int) -> Vectors:
        if response.status_code != 200:
            hint = f" (its key is read from {KEY_VARIABLE})" if response.status_code in (401, 403) else ""
            raise self._failure(f"answered HTTP {response.status_code}{hint}: {response.text}")
        try:
            entries = sorted(msgspec.json.decode(response.content, type=_Reply).data, key=lambda e: e.index)
            vectors = np.array([_vector(entry.embedding) for entry in entries], dtype=np.float32)
        except (msgspec.MsgspecError, ValueError):
            raise self._failure(f"did not answer with embeddings: {response.text}") from None
        if [entry.index for entry in entries] != list(range(count)):
            raise self._failure(f"did not give one embedding for each of {count} texts")
        return vectors

    def _failure(self, what: str) -> IdiomAlignError:
        what = hide_in_error(what)
        return IdiomAlignError(f"The embedder at {self.url.partition('?')[0]} {' '.join(what[:400].split())}")


def _vector(embedding: list[float] | str) -> Vectors:
    """Some servers send numbers whatever format was asked for."""
    if isinstance(embedding, str):
        return np.frombuffer(base64.b64decode(embedding), dtype="<f4")
    return np.array(embedding, dtype=np.float32)
