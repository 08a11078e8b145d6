"""Posts JSON to a model's server, with our own address, headers and time limits."""

import json
import ssl
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import urljoin

import requests
from requests.adapters import HTTPAdapter

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.models.faults import Fault, read_error

_TIME_TO_START = 300
_SLOWEST_TOKENS_A_SECOND = 5
_TIME_TO_CONNECT = 30


def default_timeout(cap: int) -> float:
    """Seconds in which even a slow server writes `cap` tokens."""
    return _TIME_TO_START + cap / _SLOWEST_TOKENS_A_SECOND


class Transport:
    """Threads may share it. `verify` is whether to check the certificate, or the authority's file."""

    def __init__(self, url: str, headers: Mapping[str, str], verify: bool | str, connections: int) -> None:
        if not url.lower().startswith(("http://", "https://")):
            raise IdiomAlignError(
                "The model's arguments need a base_url such as http://localhost:8000/v1/chat/completions."
            )
        self.url, self._session = url, requests.Session()
        self._options = self._session.merge_environment_settings(url, {}, False, verify, None)
        if self._options["verify"] is True:  # The system's authorities, where Python knows them.
            self._options["verify"] = ssl.get_default_verify_paths().cafile or True
        self._session.trust_env = False  # A login in .netrc would replace the key.
        self._session.headers.update(headers)
        for scheme in ("http://", "https://"):
            self._session.mount(scheme, HTTPAdapter(pool_maxsize=connections))

    def ollama_window(self, model: str | None) -> int | None:
        """The window with which Ollama has loaded a model. None if a gateway in front of it does not say."""
        url = urljoin(self.url, "../../api/ps")
        with suppress(requests.RequestException, LookupError, TypeError):
            found = self._session.get(url, timeout=_TIME_TO_CONNECT, allow_redirects=False, **self._options)
            windows = {each["name"]: each["context_length"] for each in found.json()["models"]}
            return int(windows.get(model) or windows[f"{model}:latest"])
        return None

    def post(self, body: Mapping[str, Any], seconds: float) -> Any:
        """The decoded response. Raises `Fault` if it is an error, or is not JSON."""
        timeout = min(seconds, _TIME_TO_CONNECT), seconds
        # A redirect would take the key along.
        response = self._session.post(
            self.url, json=body, timeout=timeout, allow_redirects=False, **self._options
        )
        text = response.content.decode(errors="replace")
        if response.status_code >= 300:
            raise read_error(response.status_code, text, response.headers)
        try:
            return json.loads(text)
        except ValueError:
            raise Fault("passing", f"a response that is not JSON: {text}", tokens=None) from None
