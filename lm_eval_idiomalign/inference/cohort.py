"""The keys and values of replies that began together, held so that a step copies none of them."""

from collections.abc import Sequence

import torch

from lm_eval_idiomalign.inference.attention import Layer, additive_mask

_LEAST_ROOM = 32


class Cohort:
    """A layer's buffer is (2, replies, key heads, columns, size), with the prompts aligned at the right."""

    def __init__(self, lengths: Sequence[int], cache: Sequence[torch.Tensor]) -> None:
        self.size = len(lengths)
        self._longest = max(lengths)
        self._lengths = torch.tensor(lengths, device=cache[0].device)
        self._ragged = min(lengths) < self._longest
        self._used = [self._longest] * len(cache)
        self._buffers = [
            layer.new_empty(2, self.size, layer.shape[2], self._longest + _LEAST_ROOM, layer.shape[3])
            for layer in cache
        ]
        self._masks: dict[int, torch.Tensor] = {}

    def copy_prompts(self, part: slice, paths: Sequence[list[int]], cache: Sequence[torch.Tensor]) -> None:
        # A short prompt repeats its first slot: masked columns must still hold finite numbers.
        aligned = [[path[0]] * (self._longest - len(path)) + path for path in paths]
        slots = torch.tensor(aligned, device=cache[0].device)
        for buffer, layer in zip(self._buffers, cache, strict=True):
            states = layer.index_select(1, slots.flatten()).unflatten(1, slots.shape)
            buffer[:, part, :, : self._longest] = states.transpose(2, 3)

    def keep(self, alive: Sequence[bool]) -> list[int]:
        """Drop the other replies, moving as few as possible. Returns the former row of each that stays."""
        size = sum(alive)
        holes = [row for row in range(size) if not alive[row]]
        movers = [row for row in range(size, self.size) if alive[row]]
        order = list(range(size))
        for hole, mover in zip(holes, movers, strict=True):
            order[hole] = mover
        for index, buffer in enumerate(self._buffers):
            if 2 * size <= buffer.shape[1]:
                self._buffers[index] = buffer[:, order]
            elif holes:
                buffer[:, holes] = buffer[:, movers]
        self.size, self._lengths = size, self._lengths[order]
        self._ragged = bool((self._lengths < self._longest).any())
        return order

    def begin_step(self) -> None:
        self._lengths += 1
        self._longest += 1
        self._masks.clear()

    def attend(self, layer: Layer, query: torch.Tensor, state: torch.Tensor) -> torch.Tensor:
        if self._used[layer.index] == self._buffers[layer.index].shape[3]:
            self._make_room(layer)
        buffer = self._buffers[layer.index][:, : self.size]
        buffer[:, :, :, self._used[layer.index]] = state
        used = self._used[layer.index] = self._used[layer.index] + 1
        width = min(used, layer.window or used)
        if self._ragged and width not in self._masks:
            distances = torch.arange(width - 1, -1, -1, device=query.device)
            self._masks[width] = additive_mask(distances < self._lengths[:, None], query)[:, None, None]
        query = query.unflatten(1, (state.shape[2], -1))
        return layer(query, buffer[:, :, :, used - width : used], self._masks.get(width)).flatten(1, 2)

    def _make_room(self, layer: Layer) -> None:
        used = self._used[layer.index]
        kept = self._used[layer.index] = min(used, layer.window or used)
        states = self._buffers[layer.index][:, : self.size, :, used - kept : used]
        self._buffers[layer.index] = torch.nn.functional.pad(states, (0, 0, 0, max(_LEAST_ROOM, kept // 4)))


class Step:
    """The layout of one new token for each reply of several cohorts."""

    def __init__(self, cohorts: Sequence[Cohort]) -> None:
        self._cohorts = cohorts
        self._sizes = [cohort.size for cohort in cohorts]
        for cohort in cohorts:
            cohort.begin_step()

    def attend(self, layer: Layer, query: torch.Tensor, state: torch.Tensor) -> torch.Tensor:
        parts = zip(self._cohorts, query.split(self._sizes), state.split(self._sizes, 1), strict=True)
        return torch.cat([cohort.attend(layer, query, state) for cohort, query, state in parts])
