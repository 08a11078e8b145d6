"""Reading a batch of prompts into the model's cache, with their common start computed once."""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Any

import torch
from transformers.cache_utils import DynamicLayer, DynamicSlidingWindowLayer

from lm_eval_idiomalign.attention.model import Subject


def batches(subject: Subject, lengths: Sequence[int], size: int) -> Iterator[list[int]]:
    """Positions in batches of similar length."""
    order = sorted(range(len(lengths)), key=lengths.__getitem__)
    size = size if subject.takes_padding else 1
    return (order[start : start + size] for start in range(0, len(order), size))


def prefill(subject: Subject, prompts: Sequence[list[int]]) -> tuple[Any, Any]:
    """The cache and the mask. Prompts are padded on the left, so that each ends in the last column."""
    width = max(map(len, prompts))
    ids = subject.tensor([[prompt[0]] * (width - len(prompt)) + prompt for prompt in prompts])
    mask = subject.tensor([[0] * (width - len(prompt)) + [1] * len(prompt) for prompt in prompts])
    starts = zip(*(prompt[:-1] for prompt in prompts), strict=False)
    shared = [tokens[0] for tokens in takewhile(lambda tokens: len(set(tokens)) == 1, starts)]
    cache = _shared_start(subject, shared, mask) if shared and len(prompts) > 1 else None
    _, cache, _ = subject.forward(ids[:, 0 if cache is None else len(shared) :], mask, cache)
    return cache, mask


def _shared_start(subject: Subject, shared: Sequence[int], mask: Any) -> Any:
    """The cache of the batch's first `len(shared)` columns, or None if it is more than keys and values."""
    ids = subject.tensor([shared])
    _, cache, _ = subject.forward(ids, torch.ones_like(ids), None)
    layers = getattr(cache, "layers", [None])
    if not all(
        type(layer) in (DynamicLayer, DynamicSlidingWindowLayer)
        and layer.get_seq_length() == len(shared) == layer.keys.shape[2]
        for layer in layers
    ):
        return None
    # Each row takes the start shifted by its padding. Padding in the middle would upset sliding windows.
    positions = (mask[:, : len(shared)].cumsum(1) - 1).clamp(min=0)
    for layer in layers:
        layer.keys, layer.values = (
            states[0][:, positions.to(states.device)].transpose(0, 1) for states in (layer.keys, layer.values)
        )
    return cache


def columns(subject: Subject, spans: Sequence[range], lengths: Sequence[int], width: int) -> Any:
    """For prompts of these lengths in a context of this width, whether each column is in the span."""
    index = subject.tensor(range(width)) - width + subject.tensor(lengths)[:, None]
    starts, stops = subject.tensor([(span.start, span.stop) for span in spans]).T[:, :, None]
    return (index >= starts) & (index < stops)


def over_keys(marks: Any, total: int, keys: int) -> Any:
    """Pad the marks to `total` columns, then keep the last `keys`, as a sliding window does."""
    return torch.nn.functional.pad(marks, (0, total - marks.shape[-1]))[..., total - keys :]
