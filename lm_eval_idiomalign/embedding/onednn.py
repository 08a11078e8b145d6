"""Linear layers through oneDNN, which torch ships but does not use in float32.

Its default, MKL, runs at half the speed on AMD processors, and these layers are most of an embedder's work.
"""

import os
from functools import partial
from typing import Any


def use_onednn(model: Any) -> None:
    """Reroute a model's layers, for inference only, where torch has the operator."""
    import torch

    on_x86 = torch.backends.cpu.get_cpu_capability().startswith("AVX")
    if not (
        on_x86 and torch.backends.mkldnn.is_available() and hasattr(torch.ops.mkldnn, "_linear_pointwise")
    ):
        return
    for layer in model.modules():
        if type(layer) is torch.nn.Linear and layer.weight.dtype == torch.float32 and layer.weight.is_cpu:
            layer.forward = partial(_linear, torch.ops.mkldnn._linear_pointwise.default, layer)
            # Each size of input gets a kernel of 0.7 MB, quick to make again. Both caches would keep 1,024.
            os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "16")
            os.environ.setdefault("LRU_CACHE_CAPACITY", "16")


def _linear(operator: Any, layer: Any, inputs: Any) -> Any:
    return operator(inputs.contiguous(), layer.weight, layer.bias, "none", [], "")
