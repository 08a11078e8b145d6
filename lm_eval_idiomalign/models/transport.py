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
        self._adapter = HTTPAdapter(pool_maxsize=connections)
        self._options = requests.Session().merge_environment_settings(url, {}, False, verify, None)
        if self._options["verify"] is True:  # The system's authorities, where Python knows them.
            self._options["verify"] = ssl.get_default_verify_paths().cafile or True
        every = {**requests.utils.default_headers(), **headers}
        self._post = requests.Request("POST", url, every).prepare()
        self._models = requests.Request("GET", urljoin(url, "../../api/ps"), every).prepare()

    def ollama_window(self, model: str | None) -> int | None:
        """The window with which Ollama has loaded a model. None if a gateway in front of it does not say."""
        with suppress(requests.RequestException, LookupError, TypeError):
            found = self._adapter.send(self._models, timeout=_TIME_TO_CONNECT, **self._options)
            windows = {each["name"]: each["context_length"] for each in found.json()["models"]}
            return int(windows.get(model) or windows[f"{model}:latest"])
        return None

    def post(self, body: Mapping[str, Any], seconds: float) -> Any:
        """The decoded response. Raises `Fault` if it is an error, or is not JSON."""
        request, timeout = self._post.copy(), (min(seconds, _TIME_TO_CONNECT), seconds)
        request.prepare_body(None, None, body)
        # Not through a session: a redirect would take the key along, and a login in .netrc would replace it.
        response = self._adapter.send(request, timeout=timeout, **self._options)
        text = response.content.decode(errors="replace")
        if response.status_code >= 300:
            raise read_error(response.status_code, text, response.headers)
        try:
            return json.loads(text)
        except ValueError:
            raise Fault("passing", f"a response that is not JSON: {text}", tokens=None) from None
