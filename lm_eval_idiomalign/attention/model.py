"""A Hugging Face causal model: where its attention heads are, and how it reads a batch of prompts."""

import inspect
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from huggingface_hub import try_to_load_from_cache
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.cache_utils import DynamicLayer, DynamicSlidingWindowLayer

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.signature import Signature
from lm_eval_idiomalign.core.text import digest


class Subject:
    """The model under study. Its heads are numbered through all layers, as `layer_of` and `head_of` say."""

    def __init__(
        self, network: Any, tokenizer: Any, name: str, *, revision: str = "unknown", chat: bool | None = None
    ) -> None:
        """`network` must use eager attention. `chat` defaults to whether there is a chat template."""
        if not getattr(tokenizer, "is_fast", False):
            raise IdiomAlignError(f"The tokenizer of {name} gives no offsets, which the analysis needs.")
        if chat and not tokenizer.chat_template:
            raise IdiomAlignError(f"{name} has no chat template. Leave out --chat-template.")
        self.network = network.eval()
        self.tokenizer = tokenizer
        self.name = name
        self.revision = revision
        self.chat = bool(tokenizer.chat_template) if chat is None else chat
        self.window: int | None = getattr(network.config.get_text_config(), "max_position_embeddings", None)
        ends = network.generation_config.eos_token_id
        self.end_tokens = {tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])} - {None}
        self._parameters = set(inspect.signature(network.forward).parameters)
        self._cache_name = "cache" if "cache" in self._parameters else "past_key_values"
        self._probe = self.tensor([tokenizer("To spill the beans")["input_ids"]])
        if not self._counts_from_zero():
            self._parameters.discard("position_ids")
        self.takes_padding = "position_ids" in self._parameters
        """Whether prompts can be padded. That needs position ids, or padding would move their tokens."""

        self.modules, self.head_counts = self._attention_modules()
        numbers = [getattr(module, "layer_idx", None) for module in self.modules]
        # A hybrid model has attention in only some of its layers.
        numbered = None not in numbers and len(set(numbers)) == len(numbers)
        self.layer_of = np.repeat(np.array(numbers if numbered else range(len(numbers))), self.head_counts)
        self.head_of = np.concatenate([np.arange(count) for count in self.head_counts])

    def forward(self, ids: Any, mask: Any, cache: Any, *, logits: int = 1, attention: bool = False) -> Any:
        """Run `ids`, the last tokens under `mask`. Gives the last logits, the cache and the weights."""
        optional = {
            "position_ids": (mask.cumsum(1) - 1).clamp(min=0)[:, -ids.shape[1] :],
            "logits_to_keep": logits,
        }
        output = self.network(
            input_ids=ids,
            attention_mask=mask,
            use_cache=True,
            output_attentions=attention,
            **{self._cache_name: cache},
            **{name: value for name, value in optional.items() if name in self._parameters},
        )
        weights = [layer for layer in output.get("attentions") or () if layer is not None]
        return output.logits[:, -logits:], output.get(self._cache_name), weights

    def signature(self) -> Signature:
        return {
            "model_revision": self.revision,
            "dtype": str(self.network.dtype).removeprefix("torch."),
            "chat_template": digest(self.tokenizer.chat_template) if self.chat else "none",
        }

    def check_fits(self, item: str, tokens: int) -> None:
        if self.window and 0 < self.window < tokens:
            raise IdiomAlignError(
                f"{item} and its answer need {tokens} tokens, and {self.name} holds {self.window}. "
                "Lower --max-new-tokens, or shorten the gloss."
            )

    def tensor(self, values: Any) -> Any:
        return torch.as_tensor(values, device=self.network.device)

    def batches(self, lengths: Sequence[int], size: int) -> Iterator[list[int]]:
        """Positions in batches of similar length."""
        order = sorted(range(len(lengths)), key=lengths.__getitem__)
        size = size if self.takes_padding else 1
        return (order[start : start + size] for start in range(0, len(order), size))

    def prefill(self, prompts: Sequence[list[int]]) -> tuple[Any, Any]:
        """The cache and the mask. Padding is on the left, so that each prompt ends in the last column."""
        width = max(map(len, prompts))
        ids = self.tensor([[prompt[0]] * (width - len(prompt)) + prompt for prompt in prompts])
        mask = self.tensor([[0] * (width - len(prompt)) + [1] * len(prompt) for prompt in prompts])
        starts = zip(*(prompt[:-1] for prompt in prompts), strict=False)
        shared = [tokens[0] for tokens in takewhile(lambda tokens: len(set(tokens)) == 1, starts)]
        cache = self._shared_start(shared, mask) if shared and len(prompts) > 1 else None
        _, cache, _ = self.forward(ids[:, 0 if cache is None else len(shared) :], mask, cache)
        return cache, mask

    def _shared_start(self, shared: Sequence[int], mask: Any) -> Any:
        """The cache of the first `len(shared)` columns, or None if it is more than keys and values."""
        ids = self.tensor([shared])
        _, cache, _ = self.forward(ids, torch.ones_like(ids), None)
        layers = getattr(cache, "layers", [None])
        if not all(
            type(layer) in (DynamicLayer, DynamicSlidingWindowLayer)
            and layer.get_seq_length() == len(shared) == layer.keys.shape[2]
            for layer in layers
        ):
            return None
        # Each row's start is shifted by its padding. Padding in the middle would upset sliding windows.
        positions = (mask[:, : len(shared)].cumsum(1) - 1).clamp(min=0)
        for layer in layers:
            layer.keys, layer.values = (
                states[0][:, positions.to(states.device)].transpose(0, 1)
                for states in (layer.keys, layer.values)
            )
        return cache

    def columns(self, spans: Sequence[range], lengths: Sequence[int], width: int) -> Any:
        """For prompts of these lengths in a context of this width, whether each column is in the span."""
        index = self.tensor(range(width)) - width + self.tensor(lengths)[:, None]
        starts, stops = self.tensor([(span.start, span.stop) for span in spans]).T[:, :, None]
        return (index >= starts) & (index < stops)

    @torch.inference_mode()
    def _counts_from_zero(self) -> bool:
        """Whether our position ids are the ones that the model gives itself. RoBERTa's are not."""
        ours, _, _ = self.forward(self._probe, torch.ones_like(self._probe), None)
        own = self.network(input_ids=self._probe).logits[:, -1:]
        return bool((ours - own).abs().max() <= own.abs().max() * torch.finfo(own.dtype).eps ** 0.5)

    @torch.inference_mode()
    def _attention_modules(self) -> tuple[list[Any], list[int]]:
        """For each layer's weights, the innermost module that takes a mask and returns them, if any."""
        returned: list[tuple[Any, Any]] = []

        def note(module: Any, _args: Any, output: Any) -> None:
            if isinstance(output, tuple):
                returned.extend((module, value) for value in output)

        ids = self._probe
        with ExitStack() as hooks:
            for module in self.network.modules():
                if "attention_mask" in inspect.signature(module.forward).parameters:
                    hooks.enter_context(module.register_forward_hook(note))
            _, cache, weights = self.forward(ids, torch.ones_like(ids), None, attention=True)
        if not weights or any(layer.shape[2:] != (ids.shape[1],) * 2 for layer in weights):
            raise IdiomAlignError(f"{self.name} returns no attention weights over its tokens to analyse.")
        if cache is None:
            raise IdiomAlignError(f"{self.name} keeps no key-value cache, which the analysis needs.")
        modules = [next((module for module, value in returned if value is layer), None) for layer in weights]
        return modules, [layer.shape[1] for layer in weights]


def over_keys(marks: Any, total: int, keys: int) -> Any:
    """Pad the marks to `total` columns, then keep the last `keys`, as a sliding window does."""
    return torch.nn.functional.pad(marks, (0, total - marks.shape[-1]))[..., total - keys :]


def load_subject(
    name: str,
    *,
    device: str | None = None,
    dtype: str | None = None,
    chat: bool | None = None,
    trust_remote_code: bool = False,
) -> Subject:
    """`name` is a Hub id with an optional `@revision`, or a folder."""
    folder = Path(name).expanduser()
    source, _, revision = (str(folder), "", "") if folder.is_dir() else name.partition("@")
    device = device or ("cuda" if torch.cuda.is_available() else "cpu")
    options = {"revision": revision or "main", "trust_remote_code": trust_remote_code}
    try:
        tokenizer = AutoTokenizer.from_pretrained(source, **options)
        network, loading = AutoModelForCausalLM.from_pretrained(
            source,
            attn_implementation="eager",
            dtype=dtype or ("float32" if device == "cpu" else "auto"),
            device_map=device,
            output_loading_info=True,
            **options,
        )
    except Exception as error:  # The libraries share no error type.
        cause = " ".join(str(error).split())[:300]
        raise IdiomAlignError(
            f"Cannot load {name} as a causal language model ({type(error).__name__}: {cause})."
        ) from error
    if loading["missing_keys"]:
        raise IdiomAlignError(
            f"{name} is not a causal language model: it lacks weights such as {min(loading['missing_keys'])}."
        )
    if folder.is_dir():
        return Subject(network, tokenizer, f"local/{folder.resolve().name}", chat=chat)
    # A snapshot's folder is named after its commit.
    config = try_to_load_from_cache(source, "config.json", revision=revision or None)
    commit = Path(config).parent.name if isinstance(config, str) else revision or "unknown"
    return Subject(network, tokenizer, source, revision=commit, chat=chat)
