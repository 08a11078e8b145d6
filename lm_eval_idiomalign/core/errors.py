"""Errors and warnings that users can act on."""

import logging
from importlib.util import find_spec

log = logging.getLogger("lm_eval.idiomalign")  # Under the harness's own logger, so that --verbosity applies.


class IdiomAlignError(ValueError):
    """Bad input or set-up. The message names the cause and, where there is one, the fix."""


def require(module: str, extra: str, purpose: str) -> None:
    """Name a missing optional library with its install command."""
    if find_spec(module) is None:
        raise IdiomAlignError(
            f"{purpose} needs {module}, which is not installed. "
            f'In a clone of lm-eval-idiomalign, run: pip install ".[{extra}]"'
        )
