"""Arranges a language model's memory so that a CPU runs it faster. No weight changes its value."""

from collections import Counter
from typing import Any

import torch

from lm_eval_idiomalign.embedding.onednn import use_onednn

_LARGEST_KEPT_BLOCK = 31 * 2**20


def keep_freed_memory() -> None:
    """Have the allocator reuse one layer's temporary tensors for the next.

    glibc gives a freed block back to the system unless it has freed a larger one before, of up to 32 MiB.
    Faulting those pages in again took a quarter of each pass.
    """
    torch.empty(_LARGEST_KEPT_BLOCK, dtype=torch.uint8)


def speed_up_linear_layers(model: Any) -> None:
    """Run float32 layers through oneDNN, and store their weights by columns, which it reads faster."""
    owners = Counter(weight.data_ptr() for _, weight in model.named_parameters(remove_duplicate=False))
    for layer in use_onednn(model):
        weight = layer.weight.data
        # An output layer may share its weight with the embedding, which reads rows.
        if owners[weight.data_ptr()] == 1 and weight.is_contiguous():
            columns = weight.T.clone(memory_format=torch.contiguous_format)
            # In place, so that the model is never held twice.
            layer.weight.data = weight.view_as(columns).copy_(columns).T
