"""Tells models apart, so that saved replies are never scored as another model's."""

import hashlib
import os
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from types import FunctionType
from typing import Any, NamedTuple

import msgspec

from lm_eval_idiomalign.core.secrets import holds_secret
from lm_eval_idiomalign.core.text import digest

# These change how fast a model answers, not what.
OPERATIONAL = {
    *("_batch_size", "batch_size", "batch_size_per_gpu", "batch_sizes", "batch_schedule", "max_batch_size"),
    *("_concurrent", "max_retries", "timeout", "gpu_memory_utilization", "max_num_seqs"),
    *("_rank", "_world_size", "_device", "accelerator", "cache_hook", "gather_object", "chat_applied"),
}
_SAMPLED_WEIGHTS = 1 << 16


class Identity(NamedTuple):
    key: str
    certain: bool
    """False for somebody's own back end that holds objects we cannot see into."""


def identify(lm: Any) -> Identity:
    """A fingerprint of the back end's class, its settings and, where they are at hand, its weights."""
    opaque: list[str] = []

    def describe(value: Any) -> Any:
        if isinstance(value, str | Path):
            return [ascii(str(value)), checkpoint_files(value)]
        if value is None or isinstance(value, int | float):
            return value
        if isinstance(value, Mapping):
            kept = (key for key in value if key not in OPERATIONAL and not holds_secret(str(key), value[key]))
            return {ascii(key): describe(value[key]) for key in kept}
        if isinstance(value, list | tuple):
            return [describe(each) for each in value]
        if isinstance(value, msgspec.Struct):  # vLLM's LoRA request.
            return describe(msgspec.structs.asdict(value))
        if isinstance(value, FunctionType):
            from datasets.fingerprint import Hasher

            try:
                return Hasher.hash(value)
            except Exception:  # It closes over something that cannot be pickled.
                return os.urandom(8).hex()
        if hasattr(value, "named_parameters"):
            return _weights(value)
        opaque.append(type(value).__name__)
        return [opaque[-1], describe(getattr(value, "name_or_path", None))]

    kind = type(lm)
    settings = {k: v for k, v in vars(lm).items() if not isinstance(getattr(kind, k, None), cached_property)}
    key = digest([kind.__module__, kind.__qualname__, describe(settings)], 32)
    stock = any(base.__module__.startswith("lm_eval.models.") for base in kind.__mro__)
    return Identity(key, stock or not opaque)


def checkpoint_files(name: str | Path) -> list[tuple[str, int, int]]:
    """The name, size and date of a folder's weight files, which show when a checkpoint is overwritten."""
    if not os.path.isdir(name):
        return []
    weights = (path for path in Path(name).iterdir() if path.suffix in (".safetensors", ".bin", ".gguf"))
    return sorted((path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in weights)


def _weights(module: Any) -> str:
    configs = [getattr(module, name, None) for name in ("config", "generation_config")]
    sha = hashlib.sha256(str(configs).encode())
    for name, weight in module.named_parameters():
        sha.update(f"{name}{tuple(weight.shape)}{weight.dtype}".encode())
        if not weight.is_meta:
            sha.update(_sample(weight.to_local() if hasattr(weight, "to_local") else weight))
    return sha.hexdigest()


def _sample(weight: Any) -> bytes:
    if hasattr(weight, "__tensor_flatten__"):  # A quantised weight is made of plain tensors.
        return b"".join(_sample(getattr(weight, name)) for name in weight.__tensor_flatten__()[0])
    sample = weight.detach().flatten()[:: max(1, weight.numel() // _SAMPLED_WEIGHTS)]
    return bytes(sample.float().cpu().numpy().tobytes())
