"""Which models can run on packed tokens."""

from typing import Any

import torch
from transformers import DynamicCache

from lm_eval_idiomalign.inference.attention import PackedModel
from lm_eval_idiomalign.inference.prefill import Prefiller

# In these, tokens meet only in attention and position comes only from `position_ids`. Each is tested.
MODEL_TYPES = (
    "cohere",
    "gemma",
    "gemma2",
    "gemma3",
    "gemma3_text",
    "gpt2",
    "gpt_neox",
    "granite",
    "llama",
    "ministral",
    "mistral",
    "mixtral",
    "olmo2",
    "olmo3",
    "phi3",
    "qwen2",
    "qwen3",
    "qwen3_moe",
    "smollm3",
)
_FIXED_ROPE = {"default", "linear", "llama3", "yarn"}


class Unsupported(Exception):
    """The message says why the model has to run the usual way."""


def open_prefiller(model: Any, autocast: torch.dtype | None, cache_megabytes: float | None) -> Prefiller:
    _check_architecture(model)
    try:
        prefiller = Prefiller(PackedModel(model, autocast), cache_megabytes)
        agrees = _agrees_with_model(prefiller)
        kept = [getattr(layer, "sliding_window", None) for layer in DynamicCache(config=model.config).layers]
    except Exception as error:  # Another release of transformers may call attention in another way.
        raise Unsupported(f"a trial on packed tokens failed with {error!r}") from error
    if not agrees:
        raise Unsupported("a trial on packed tokens gave other logits than the model's own")
    if kept != [layer.window for layer in prefiller.layers]:  # The trial is too short to show it.
        raise Unsupported("its cache has a sliding window that its attention does not name")
    return prefiller


def _check_architecture(model: Any) -> None:
    if hasattr(model, "get_base_model"):
        adapters = model.peft_config.values()
        if any(a.peft_type != "LORA" or getattr(a, "alora_invocation_tokens", None) for a in adapters):
            raise Unsupported("its adapter is not a plain LoRA")
        model = model.get_base_model()
    if not type(model).__module__.startswith("transformers.models."):
        raise Unsupported("it brings its own code")
    if model.config.model_type not in MODEL_TYPES:
        raise Unsupported(f"its architecture is {model.config.model_type}")
    config = model.config.get_text_config()
    if getattr(config, "use_bidirectional_attention", False) or not getattr(config, "is_causal", True):
        raise Unsupported("its attention is not causal")
    if not _rope_types(getattr(config, "rope_parameters", None)) <= _FIXED_ROPE:
        raise Unsupported("its position embedding depends on the length of the input")
    parameters = list(model.parameters())
    if any(p.device != model.device or p.is_meta or hasattr(p, "device_mesh") for p in parameters):
        raise Unsupported("it is spread over several devices")


def _rope_types(parameters: Any) -> set[str]:
    """The parameters are one dict, or one for each type of layer."""
    if not isinstance(parameters, dict):
        return set()
    return {parameters.get("rope_type", "default")}.union(*map(_rope_types, parameters.values()))


def _agrees_with_model(prefiller: Prefiller) -> bool:
    sequences = [[5, 6, 7, 8, 9, 10], [5, 6, 7, 11, 12, 13]]
    *_, (_, pack, logits) = prefiller.passes(sequences, [3, 3])
    packed = logits[pack.rows[-1]]
    prefiller.forget()
    plain = prefiller.model.plain(sequences[-1])[-3:]
    rounding = max(torch.finfo(plain.dtype).eps, torch.finfo(torch.float16).eps)
    return bool((packed - plain).float().norm() <= 16 * rounding * plain.float().norm())
