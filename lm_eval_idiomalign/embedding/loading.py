"""From a setting's text to an embedder."""

import os
from functools import cache

from lm_eval_idiomalign.embedding.embedder import Embedder
from lm_eval_idiomalign.embedding.local import open_folder, open_hub_model

DEFAULT_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
DEFAULT_REVISION = "e8f8c211226b894fcb81acc59f3b34ba3efd5f42"
NO_EMBEDDER = "none"
PAPER_MODEL = "Qwen/Qwen3-Embedding-8B"


def load_embedder(spec: str | None = None) -> Embedder:
    """`None` for the default, `paper`, `NAME[@REVISION]`, a folder, or `BASE_URL#MODEL`. Each loads once."""
    text = str(spec or "").strip()
    return _load({"": DEFAULT_MODEL, "paper": PAPER_MODEL}.get(text.lower(), text))


@cache
def _load(spec: str) -> Embedder:
    if "://" in spec:
        from lm_eval_idiomalign.embedding.endpoint import open_endpoint

        return open_endpoint(spec)
    if spec.startswith((".", "~")) or os.path.isabs(spec) or os.path.isdir(spec):
        return open_folder(spec)
    name, _, revision = spec.partition("@")
    name = name if "/" in name else f"sentence-transformers/{name}"
    return _hub_model(name, revision or (DEFAULT_REVISION if name == DEFAULT_MODEL else "main"))


_hub_model = cache(open_hub_model)
