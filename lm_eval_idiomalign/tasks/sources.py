"""The datasets and embedders with which stored scores may be checked or rescored.

They are the defaults and those that the user of the command names. A run or a submission can add none.
"""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.settings import KEYS, setting
from lm_eval_idiomalign.embedding import PINNED, Embedder, load_embedder

TOLERANCE = 0.002
DATA_KEYS = ("idiomalign_data", "lotbench_data", "lotbench_triples")


@dataclass
class Sources:
    given: Mapping[str, Sequence[str] | None] = field(default_factory=dict)
    """Values by setting. A setting with none falls back on its environment variable."""
    embed: bool = True
    tolerance: float = TOLERANCE
    """How far one cosine may lie from ours. Their mean may lie a tenth as far."""
    _unavailable: set[str] = field(default_factory=set, init=False)

    @classmethod
    def of(cls, settings: Mapping[str, Any], *, embed: bool = True) -> "Sources":
        return cls({key: [value] for key in KEYS if (value := setting(key, settings))}, embed=embed)

    def specs(self, key: str) -> Sequence[str | None]:
        return self.given.get(key) or [setting(key)]

    def embedder(self, name: str, revision: str) -> Embedder | None:
        """A chosen or a default embedder, if it is the one named. The name itself is never loaded."""
        if not self.embed:
            return None
        for spec in filter(
            None, (*self.specs("idiomalign_embedder"), *self.specs("idiomalign_sim_embedder"))
        ):
            embedder = load_embedder(spec)
            if (embedder.name, embedder.revision) == (name, revision):
                return embedder
        if PINNED.get(name) == revision and name not in self._unavailable:
            try:
                return load_embedder(name)
            except IdiomAlignError as error:
                logging.getLogger(__name__).warning("Cosines will not be embedded again. %s", error)
                self._unavailable.add(name)
        return None
