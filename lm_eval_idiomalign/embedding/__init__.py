"""Text embedders: a sentence-transformers model or an OpenAI-compatible endpoint."""

from lm_eval_idiomalign.embedding.embedder import Embedder, Vectors
from lm_eval_idiomalign.embedding.loading import DEFAULT_MODEL, DEFAULT_REVISION, load_embedder

__all__ = ["DEFAULT_MODEL", "DEFAULT_REVISION", "Embedder", "Vectors", "load_embedder"]
