"""Reads prompts through a bounded cache of keys and values, so that a shared prefix is computed once."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import psutil
import torch

from lm_eval_idiomalign.inference.attention import Layer, PackedModel
from lm_eval_idiomalign.inference.packing import Pack
from lm_eval_idiomalign.inference.trie import Trie
from lm_eval_idiomalign.inference.unfinished import Unfinished

_MEGABYTE = 10**6
_MOST_SLOTS = 2**18  # Bounds the trie itself when a model's keys are tiny.
MOST_READS = 256  # Rows of logits in one pass.


class Sizes(NamedTuple):
    """How work is cut up. A CPU is fastest on what fits its own cache; an accelerator needs fewer calls."""

    pass_tokens: int
    block_tokens: int  # Fewest tokens in an attention call. A prompt that has its own rounds as under `hf`.
    cohort: int  # Replies in one attention call.
    pass_cost: int  # The time that any pass takes to read the weights, in tokens.


_CPU = Sizes(pass_tokens=512, block_tokens=1, cohort=16, pass_cost=20)
_ACCELERATOR = Sizes(pass_tokens=4096, block_tokens=512, cohort=256, pass_cost=200)


def free_bytes(device: torch.device) -> int:
    if device.type in ("cuda", "xpu", "npu"):
        return int(getattr(torch, device.type).mem_get_info(device)[0])
    return int(psutil.virtual_memory().available)


class _Shapes:
    """A layout that only notes what each layer would store for one token."""

    def __init__(self) -> None:
        self.layers: list[Layer] = []
        self.states: list[torch.Tensor] = []

    def attend(self, layer: Layer, query: torch.Tensor, state: torch.Tensor) -> torch.Tensor:
        self.layers.append(layer)
        self.states.append(state)
        return query


class Prefiller:
    def __init__(self, model: PackedModel, cache_megabytes: float | None = None) -> None:
        self.model = model
        self.sizes = _CPU if model.device.type == "cpu" else _ACCELERATOR
        shapes = _Shapes()
        model.logits([0], [0], [0], shapes)
        self.layers, self._states = shapes.layers, shapes.states
        self.bytes_per_token = sum(state.nbytes for state in self._states)
        budget = self._default_bytes() if cache_megabytes is None else cache_megabytes * _MEGABYTE
        self._allocate(min(int(budget // self.bytes_per_token), _MOST_SLOTS))
        if cache_megabytes is None:
            # One call's prompts come sorted and need little of the cache. Unused slots take no RAM.
            self._trie.capacity = min(self._slots, 2 * self.sizes.pass_tokens)
        self.unfinished = Unfinished()
        self._fingerprint: torch.Tensor | None = None

    def _default_bytes(self) -> int:
        weights = sum(parameter.nbytes for parameter in self.model.model.parameters())
        return min(max(weights // 4, 256 * _MEGABYTE), free_bytes(self.model.device) // 4)

    def _allocate(self, slots: int) -> None:
        self._slots, self._trie = slots, Trie(slots)
        self.cache: list[torch.Tensor] = []
        self.cache += (state.new_empty(2, slots, *state.shape[2:]) for state in self._states)

    def forget(self) -> None:
        self._trie = Trie(self._trie.capacity)
        self.unfinished = Unfinished()

    def begin_call(self) -> None:
        """From the second call on, use the whole cache, and empty it if the caller has changed the model."""
        fingerprint = self.model.plain([1, 2])
        if self._fingerprint is not None:
            self._trie.capacity = self._slots
            if not torch.equal(fingerprint, self._fingerprint):
                self.forget()
        self._fingerprint = fingerprint

    def passes(
        self, sequences: Sequence[Sequence[int]], wanted: Sequence[int]
    ) -> Iterator[tuple[slice, Pack, torch.Tensor]]:
        """Each pass's share of the sequences, its pack and the logits of their last `wanted` tokens.

        Sorted sequences share the most. A pack's slots are good until the next pass begins.
        """
        longest = max(map(len, sequences), default=0)
        if longest > self._slots:
            self._allocate(longest + longest // 4)
        self._trie.capacity = max(self._trie.capacity, min(self._slots, 2 * longest))
        done = 0
        while done < len(sequences):
            try:
                pack = self._fill(sequences, wanted, done)
                logits = self.model.logits(pack.tokens, pack.positions, list(pack.read), pack)
            except BaseException:
                self.forget()  # The trie lists slots that were never written.
                raise
            yield slice(done, done + len(pack.paths)), pack, logits
            done += len(pack.paths)

    def _fill(self, sequences: Sequence[Sequence[int]], wanted: Sequence[int], first: int) -> Pack:
        pack = Pack(self.cache, self.sizes.block_tokens)
        for index in range(first, len(sequences)):
            tokens = sequences[index]
            found = self._trie.find(tokens)
            new = len(tokens) - len(found)
            full = len(pack.tokens) >= self.sizes.pass_tokens or len(pack.read) >= MOST_READS
            # The trie evicts its oldest slots, so it spares this pass's as long as they all fit.
            fits = len(pack.slots_seen) + len(set(found) - pack.slots_seen) + new <= self._trie.capacity
            if not fits or (full and (new or not pack.computes(found[-wanted[index] :]))):
                break
            pack.add(tokens, self._trie.extend(found, tokens), len(found), wanted[index])
        return pack


def keep_freed_memory() -> None:
    """Have the allocator reuse one layer's temporary tensors for the next.

    glibc gives a freed block back to the system unless it has freed a larger one before, of up to 32 MiB.
    Faulting those pages in again took a quarter of each pass.
    """
    torch.empty(31 * 2**20, dtype=torch.uint8)
