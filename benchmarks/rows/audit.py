"""How `idiomalign audit` grows: the pairs and items of IDIOMALIGN_DATA, with the options-only classifier."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from benchmarks.measure import Row
from benchmarks.rows._enlarged import enlarged


def _audit(folder: Path) -> Callable[[], None]:
    from lm_eval_idiomalign.cli.audit import audit

    return partial(audit, str(folder))


def rows(scale: int) -> Iterator[Row]:
    yield Row("`idiomalign audit`", ours=partial(_audit, enlarged(scale)))
