"""Arranges a language model's memory so that a CPU runs it faster. No weight changes its value."""

import ctypes
import mmap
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


def speed_up_linear_layers(model: Any, pass_tokens: int) -> None:
    """Run them through oneDNN, and convert each weight to its layout once instead of in every pass.

    oneDNN chooses the layout by `pass_tokens`, the usual size of a pass.
    """
    read_elsewhere = _read_elsewhere(model)
    for layer in use_onednn(model, bfloat16=True):
        weight = layer.weight.detach()
        if weight.data_ptr() not in read_elsewhere and weight.is_contiguous():
            converted = torch.ops.mkldnn._reorder_linear_weight(weight, pass_tokens)
            layer.weight = torch.nn.Parameter(converted, requires_grad=False)
            _discard(weight)


def _read_elsewhere(model: Any) -> set[int]:
    """Where the weights lie that more than their own layer reads: tied ones, and those under an adapter."""
    places = [(name, weight.data_ptr()) for name, weight in model.named_parameters(remove_duplicate=False)]
    owners = Counter(place for _, place in places)
    return {
        place for name, place in places if owners[place] > 1 or ".base_layer." in name or ".lora_" in name
    }


def _discard(weight: torch.Tensor) -> None:
    """Give back the pages of a weight that nothing will read again.

    Freeing it is not enough: it lies in a mapped file or a loader thread's heap, which would keep a second
    copy of the model resident.
    """
    start = weight.data_ptr() + -weight.data_ptr() % mmap.PAGESIZE
    pages = (weight.data_ptr() + weight.nbytes - start) // mmap.PAGESIZE
    if pages > 0 and hasattr(mmap, "MADV_DONTNEED"):
        length = ctypes.c_size_t(pages * mmap.PAGESIZE)
        ctypes.CDLL(None).madvise(ctypes.c_void_p(start), length, mmap.MADV_DONTNEED)
