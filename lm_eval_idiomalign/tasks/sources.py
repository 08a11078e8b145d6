"""The datasets and embedders with which stored scores may be checked or rescored.

They are the defaults and those that the user of the command names. A run or a submission can add none.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from lm_eval_idiomalign.core.errors import IdiomAlignError, log
from lm_eval_idiomalign.core.settings import KEYS, setting
from lm_eval_idiomalign.embedding import Embedder, load_embedder
from lm_eval_idiomalign.embedding.loading import DEFAULT_MODEL, DEFAULT_REVISION, NO_EMBEDDER

TOLERANCE = 0.002
DATA_KEYS = ("idiomalign_data", "lotbench_data", "lotbench_triples")


@dataclass
class Sources:
    given: Mapping[str, Sequence[str] | None] = field(default_factory=dict)
    """Values by setting. A setting with none falls back on its environment variable."""
    embed: bool = True
    tolerance: float = TOLERANCE
    """How far one cosine may lie from ours. Their mean may lie a tenth as far."""

    @classmethod
    def of(cls, settings: Mapping[str, Any], *, embed: bool = True) -> "Sources":
        return cls({key: [value] for key in KEYS if (value := setting(key, settings))}, embed=embed)

    def specs(self, key: str) -> Sequence[str | None]:
        return self.given.get(key) or [setting(key)]

    def embedder(self, name: str, revision: str) -> Embedder | None:
        """A chosen or the default embedder, if it is the one named. The name itself is never loaded."""
        specs = [spec for spec in self.specs("idiomalign_embedder") if spec]
        if not (self.embed and name) or NO_EMBEDDER in specs:
            return None
        for spec in specs:
            embedder = load_embedder(spec)
            if (embedder.name, embedder.revision) == (name, revision):
                return embedder
        if (name, revision) == (DEFAULT_MODEL, DEFAULT_REVISION):
            try:
                return load_embedder(name)
            except IdiomAlignError as error:
                log.warning("Cosines will not be embedded again. %s", error)
                self.embed = False
        return None
