"""A sentence-transformers model, from the Hub or a folder."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from lm_eval_idiomalign.core.errors import IdiomAlignError, log, require
from lm_eval_idiomalign.core.text import digest
from lm_eval_idiomalign.embedding.embedder import Embedder, Vectors
from lm_eval_idiomalign.embedding.onednn import use_onednn
from lm_eval_idiomalign.files.failures import failing
from lm_eval_idiomalign.files.folders import file_hash

DEVICE_VARIABLE = "IDIOMALIGN_EMBEDDER_DEVICE"
_BATCH_TOKENS = {"cpu": 1024}
_ACCELERATOR_BATCH_TOKENS = 8192
_TOKENIZED_AT_ONCE = 4096
_FULL = re.compile("out of memory|CUBLAS_STATUS_ALLOC_FAILED")
_FORMS = "Give a sentence-transformers NAME[@REVISION], a folder, 'paper', or an endpoint as BASE_URL#MODEL."


def open_hub_model(name: str, revision: str) -> Embedder:
    require("sentence_transformers", "hf", "An embedder that is not an endpoint")
    from huggingface_hub import snapshot_download

    with failing(f"Cannot load the embedder {name}@{revision}", _FORMS):
        # A snapshot's folder is named after its commit, also when it is found offline.
        commit = Path(snapshot_download(name, revision=revision, allow_patterns="config.json")).name
    return _open(name, name, commit, revision=commit)


def open_folder(spec: str) -> Embedder:
    require("sentence_transformers", "hf", "An embedder that is not an endpoint")
    folder = Path(spec).expanduser().resolve()
    if not any((folder / name).is_file() for name in ("modules.json", "config.json")):
        raise IdiomAlignError(f"The embedder {spec} is not a folder with a modules.json or config.json.")
    return _open(str(folder), f"local/{folder.name}", _fingerprint(folder))


def _fingerprint(folder: Path) -> str:
    hashes = {}
    for path in folder.rglob("*"):
        name = path.relative_to(folder)
        if path.is_file() and path.suffix != ".md" and not any(part[0] == "." for part in name.parts):
            hashes[name.as_posix()] = file_hash(path)
    return digest(hashes)


def _open(source: str, name: str, version: str, **options: str) -> Embedder:
    from sentence_transformers import SentenceTransformer

    with failing(f"Cannot load the embedder {source}", _FORMS):
        load = partial(SentenceTransformer, source, **options)
        model = _or_on_cpu(
            partial(load, device=os.environ.get(DEVICE_VARIABLE) or None), partial(load, device="cpu")
        )
        use_onednn(model)
        return Embedder(name, version, partial(_encode, model))


def _or_on_cpu(work: Callable[[], Any], on_cpu: Callable[[], Any]) -> Any:
    """vLLM takes nearly all of a GPU's memory before the embedder loads."""
    import torch

    try:
        return work()
    except RuntimeError as error:
        # Only torch's allocator has an error type for it. CUDA and cuBLAS fail on their own buffers too.
        if not (isinstance(error, torch.cuda.OutOfMemoryError) or _FULL.search(str(error))):
            raise
        log.warning("The GPU is full, so the embedder runs on the CPU.")
    return on_cpu()


def _encode(model: Any, texts: Sequence[str]) -> Iterator[tuple[Sequence[int], Vectors]]:
    budget = _BATCH_TOKENS.get(model.device.type, _ACCELERATOR_BATCH_TOKENS)
    for positions in _batches(_lengths(model, texts), budget):
        batch = [texts[position] for position in positions]
        encode = partial(
            model.encode, batch, batch_size=len(batch), convert_to_tensor=True, show_progress_bar=False
        )
        vectors = _or_on_cpu(encode, partial(encode, device="cpu"))  # That moves the model for good.
        yield positions, vectors.float().cpu().numpy()


def _lengths(model: Any, texts: Sequence[str]) -> list[int]:
    """In tokens. `encode` sorts by characters, which pads a batch of mixed scripts heavily."""
    if not callable(model.tokenizer):  # Static embeddings are not padded.
        return [1] * len(texts)
    return [
        len(ids)
        for start in range(0, len(texts), _TOKENIZED_AT_ONCE)
        for ids in model.tokenizer(
            texts[start : start + _TOKENIZED_AT_ONCE], truncation=True, return_attention_mask=False
        )["input_ids"]
    ]


def _batches(lengths: Sequence[int], budget: int) -> Iterator[list[int]]:
    """Positions by rising length, in batches that hold few tokens of padding and at most `budget` in all."""
    batch: list[int] = []
    tokens = 0
    for position in sorted(range(len(lengths)), key=lengths.__getitem__):
        padded = len(batch) * lengths[position]
        if batch and (padded + lengths[position] > budget or padded - tokens > budget // 16):
            yield batch
            batch, tokens = [], 0
        batch.append(position)
        tokens += lengths[position]
    yield batch
