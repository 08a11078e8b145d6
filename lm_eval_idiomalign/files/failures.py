"""Saying what went wrong where a library has no error type of its own."""

from collections.abc import Iterator
from contextlib import contextmanager

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.secrets import hide


def cause(error: Exception) -> str:
    """On one line, and without keys."""
    return f"{type(error).__name__}: {' '.join(hide(str(error)).split())[:300]}"


@contextmanager
def failing(what: str, advice: str = "") -> Iterator[None]:
    """Report any error but our own as `what (cause). advice`."""
    try:
        yield
    except IdiomAlignError:
        raise
    except Exception as error:
        raise IdiomAlignError(f"{what} ({cause(error)}). {advice}".rstrip()) from None
