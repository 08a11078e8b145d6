"""Reads prompts through a bounded cache of keys and values, so that a shared prefix is computed once."""

from collections.abc import Iterator, Sequence

import psutil
import torch

from lm_eval_idiomalign.inference.attention import Layer, PackedModel
from lm_eval_idiomalign.inference.packing import Pack
from lm_eval_idiomalign.inference.trie import Trie
from lm_eval_idiomalign.inference.unfinished import Unfinished

_MEGABYTE = 10**6
_MOST_SLOTS = 2**18  # Bounds the trie itself when a model's keys are tiny.
_MOST_READS = 256  # Rows of logits in one pass.


def free_bytes(device: torch.device) -> int:
    if device.type in ("cuda", "xpu", "npu"):
        return int(getattr(torch, device.type).mem_get_info(device)[0])
    return int(psutil.virtual_memory().available)


class _Shapes:
    """A layout that only notes what each layer would store for one token."""

    def __init__(self) -> None:
        self.states: list[torch.Tensor] = []

    def attend(self, layer: Layer, query: torch.Tensor, state: torch.Tensor) -> torch.Tensor:
        self.states.append(state)
        return query


class Prefiller:
    def __init__(self, model: PackedModel, cache_megabytes: float | None = None) -> None:
        self.model = model
        # A CPU is fastest on what fits its own cache; an accelerator needs fewer, larger calls.
        self._pass_tokens, self._block_tokens = (512, 48) if model.device.type == "cpu" else (4096, 512)
        shapes = _Shapes()
        model.logits([0], [0], [0], shapes)
        self._states = shapes.states
        self.bytes_per_token = sum(state.nbytes for state in self._states)
        budget = self._default_bytes() if cache_megabytes is None else cache_megabytes * _MEGABYTE
        self._allocate(min(int(budget // self.bytes_per_token), _MOST_SLOTS))
        self.unfinished = Unfinished()
        self._fingerprint: torch.Tensor | None = None

    def _default_bytes(self) -> int:
        weights = sum(parameter.nbytes for parameter in self.model.model.parameters())
        return min(max(weights // 4, 256 * _MEGABYTE), free_bytes(self.model.device) // 4)

    def _allocate(self, slots: int) -> None:
        self._trie = Trie(slots)
        self.cache: list[torch.Tensor] = []
        self.cache += (state.new_empty(2, slots, *state.shape[2:]) for state in self._states)

    def forget(self) -> None:
        self._trie = Trie(self._trie.capacity)
        self.unfinished = Unfinished()

    def forget_if_model_changed(self) -> None:
        """A caller may train the model, or switch its adapter, between two evaluations."""
        fingerprint = self.model.plain([1, 2])
        if self._fingerprint is not None and not torch.equal(fingerprint, self._fingerprint):
            self.forget()
        self._fingerprint = fingerprint

    def passes(
        self, sequences: Sequence[Sequence[int]], wanted: Sequence[int]
    ) -> Iterator[tuple[slice, Pack, torch.Tensor]]:
        """Each pass's share of the sequences, its pack and the logits of their last `wanted` tokens.

        Sorted sequences share the most. A pack's slots are good until the next pass begins.
        """
        if (longest := max(map(len, sequences), default=0)) > self._trie.capacity:
            self._allocate(longest + longest // 4)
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
        pack = Pack(self.cache, self._block_tokens)
        for index in range(first, len(sequences)):
            tokens = sequences[index]
            found = self._trie.find(tokens)
            new = len(tokens) - len(found)
            full = len(pack.tokens) >= self._pass_tokens or len(pack.read) >= _MOST_READS
            # The trie evicts its oldest slots, so it spares this pass's as long as they all fit.
            fits = len(pack.slots_seen) + len(set(found) - pack.slots_seen) + new <= self._trie.capacity
            if not fits or (full and (new or not pack.computes(found[-wanted[index] :]))):
                break
            pack.add(tokens, self._trie.extend(found, tokens), len(found), wanted[index])
        return pack
