"""One forward pass over the tokens of several sequences that the cache lacks."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch

from lm_eval_idiomalign.inference.attention import Layer, additive_mask

# Bounds a mask's size on a long prompt.
_LONGEST_RUN = 512


class _Run(NamedTuple):
    """The tokens of one sequence from `start` to the end of `path`, which lists its slots."""

    path: list[int]
    start: int


class _Block:
    """Neighbouring packed tokens, which attend in one call over the slots that any of them sees."""

    def __init__(self, runs: list[_Run], device: torch.device) -> None:
        slots, firsts = np.unique(np.concatenate([run.path for run in runs]), return_index=True)
        order = firsts.argsort()  # A sequence alone then sums its keys in the model's own order.
        self.slots = torch.from_numpy(slots[order]).to(device)
        distances = []
        for path, start in runs:
            positions = np.full(len(slots), len(path))  # Another sequence's slots count as the future.
            positions[np.searchsorted(slots, path)] = np.arange(len(path))
            distances.append(np.arange(start, len(path))[:, None] - positions[order])
        self._distances = torch.from_numpy(np.concatenate(distances))
        self.size = len(self._distances)
        self._masks: dict[int | None, torch.Tensor] = {}

    def attend(self, layer: Layer, query: torch.Tensor, cache: torch.Tensor) -> torch.Tensor:
        key_heads, size = cache.shape[2:]
        sharing = query.shape[1] // key_heads
        if layer.window not in self._masks:
            visible = (self._distances >= 0) & (self._distances < (layer.window or len(self.slots)))
            self._masks[layer.window] = additive_mask(visible, query).repeat_interleave(sharing, 0)
        query = query.unflatten(1, (key_heads, sharing)).transpose(0, 1).reshape(1, key_heads, -1, size)
        state = cache.index_select(1, self.slots).transpose(1, 2)[:, None]
        output = layer(query, state, self._masks[layer.window])
        return output[0].unflatten(1, (self.size, sharing)).transpose(0, 1)


class Pack:
    def __init__(self, cache: Sequence[torch.Tensor], block_tokens: int) -> None:
        self.tokens: list[int] = []
        self.positions: list[int] = []
        self.read: dict[int, int] = {}  # From a packed token's index to its row of logits.
        self.slots_seen: set[int] = set()
        self.paths: list[list[int]] = []
        self.rows: list[list[int]] = []  # For each sequence, the rows of logits that it asked for.
        self._cache = cache
        self._block_tokens = block_tokens
        self._index_of_slot: dict[int, int] = {}
        self._runs: list[_Run] = []

    def computes(self, slots: list[int]) -> bool:
        return all(slot in self._index_of_slot for slot in slots)

    def add(self, tokens: Sequence[int], path: list[int], cached: int, wanted: int) -> None:
        """Take a sequence whose first `cached` tokens have keys already and whose last `wanted` are read."""
        first_read = len(tokens) - wanted
        # The cache holds no logits, so a token that is read runs again unless it is in this pass.
        start = next((i for i in range(first_read, cached) if path[i] not in self._index_of_slot), cached)
        for index, slot in enumerate(path[start:], len(self.tokens)):
            self._index_of_slot[slot] = index
        self.tokens += tokens[start:]
        self.positions += range(start, len(tokens))
        self._runs += (_Run(path[: i + _LONGEST_RUN], i) for i in range(start, len(path), _LONGEST_RUN))
        self.slots_seen.update(path)
        self.paths.append(path)
        indices = (self._index_of_slot[slot] for slot in path[first_read:])
        self.rows.append([self.read.setdefault(index, len(self.read)) for index in indices])

    def attend(self, layer: Layer, query: torch.Tensor, state: torch.Tensor) -> torch.Tensor:
        cache = self._cache[layer.index]
        cache.index_copy_(1, self._slots, state)
        queries = query.split([block.size for block in self._blocks])
        outputs = [
            block.attend(layer, part, cache) for block, part in zip(self._blocks, queries, strict=True)
        ]
        return torch.cat(outputs).flatten(1, 2)

    @cached_property
    def _slots(self) -> torch.Tensor:
        slots = [slot for path, start in self._runs for slot in path[start:]]
        return torch.tensor(slots, device=self._cache[0].device)

    @cached_property
    def _blocks(self) -> list[_Block]:
        return [_Block(runs, self._cache[0].device) for runs in self._neighbours()]

    def _neighbours(self) -> Iterator[list[_Run]]:
        runs: list[_Run] = []
        size = 0
        for run in self._runs:
            runs.append(run)
            size += len(run.path) - run.start
            if size >= self._block_tokens:
                yield runs
                runs, size = [], 0
        if runs:
            yield runs
