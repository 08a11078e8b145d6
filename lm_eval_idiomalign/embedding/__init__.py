"""Text embedders: a sentence-transformers model or an OpenAI-compatible endpoint."""

from lm_eval_idiomalign.embedding.embedder import Embedder
from lm_eval_idiomalign.embedding.loading import (
    DEFAULT_MODEL,
    DEFAULT_REVISION,
    NO_EMBEDDER,
    PAPER_MODEL,
    load_embedder,
)

__all__ = [
    "DEFAULT_MODEL",
    "DEFAULT_REVISION",
    "NO_EMBEDDER",
    "PAPER_MODEL",
    "Embedder",
    "load_embedder",
]
