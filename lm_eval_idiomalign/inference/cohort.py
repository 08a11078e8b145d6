"""The keys and values of replies that began together, held so that a step copies none of them."""

import math
from collections.abc import Mapping, Sequence
from itertools import takewhile

import torch

from lm_eval_idiomalign.inference.attention import Layer, additive_mask
from lm_eval_idiomalign.inference.drafts import LONGEST_DRAFT
from lm_eval_idiomalign.inference.prefill import Prefiller

_LEAST_ROOM = 32


def _columns(layer: Layer, length: int) -> int:
    """Room for that many tokens and some more. A sliding layer needs no more than its window and a draft."""
    wanted = length + max(_LEAST_ROOM, length // 8)
    return wanted if layer.window is None else min(wanted, layer.window + LONGEST_DRAFT)


def _shared_length(prompts: Sequence[list[int]]) -> int:
    return len(list(takewhile(lambda tokens: len(set(tokens)) == 1, zip(*prompts, strict=False))))


def _in_one_block(like: torch.Tensor, shapes: Sequence[tuple[int, ...]]) -> list[torch.Tensor]:
    """One block goes back to the system when it is freed. Many small ones leave holes in the heap."""
    sizes = list(map(math.prod, shapes))
    return list(map(torch.Tensor.view, like.new_empty(sum(sizes)).split(sizes), shapes))


class Cohort:
    """A layer's buffer is (2, replies, key heads, columns, size).

    The prefix that all the prompts share is held once, in the layers that can attend to it apart. Each later
    token takes the next column, and a sliding layer wraps round. A wrong draft is simply written over.
    """

    def __init__(self, prefiller: Prefiller, prompts: Sequence[list[int]], longest: int) -> None:
        self.size = 0
        self._layers, self._prefiller = prefiller.layers, prefiller
        shared = _shared_length(prompts) if len(prompts) > 1 else 0
        self.shared = [shared if layer.can_split(prefiller.model.device) else 0 for layer in self._layers]
        self.prefixes: list[torch.Tensor] = []
        self.buffers: list[torch.Tensor] = []
        self._most_replies, self._longest = len(prompts), longest

    def admit(self, paths: Sequence[list[int]]) -> None:
        """Copy the next replies' keys and values from these slots of the prefix cache."""
        if not paths:
            return
        caches, tensor = self._prefiller.cache, self._prefiller.model.tensor
        if not self.buffers:  # Not before: replies that were drafted whole never need room.
            shapes = []
            for layer, start, cache in zip(self._layers, self.shared, caches, strict=True):
                heads, size = cache.shape[2:]
                shapes.append((2, self._most_replies, heads, _columns(layer, self._longest - start), size))
                self.prefixes.append(cache[:, tensor(paths[0][:start])].transpose(1, 2)[:, None].contiguous())
            self.buffers = _in_one_block(caches[0], shapes)
        longest = max(map(len, paths))
        padded = tensor([path + path[:1] * (longest - len(path)) for path in paths])
        last = tensor([len(path) - 1 for path in paths])[:, None]
        for buffer, cache, start in zip(self.buffers, caches, self.shared, strict=True):
            columns = tensor(range(buffer.shape[3]))
            # A column with no token yet takes any: masked columns must still hold finite numbers.
            positions = (last - (last - start - columns) % len(columns)).clamp(min=0)
            states = cache.index_select(1, padded.gather(1, positions).flatten())
            buffer[:, self.size : self.size + len(paths)] = states.unflatten(1, positions.shape).transpose(
                2, 3
            )
        self.size += len(paths)

    def keep(self, alive: Sequence[bool]) -> list[int]:
        """Drop the other replies, moving as few as possible. Returns the former row of each that stays."""
        size = sum(alive)
        holes = [row for row in range(size) if not alive[row]]
        movers = [row for row in range(size, self.size) if alive[row]]
        order = list(range(size))
        for hole, mover in zip(holes, movers, strict=True):
            order[hole] = mover
        if 2 * size <= max(buffer.shape[1] for buffer in self.buffers):
            old, rows = self.buffers, self._prefiller.model.tensor(order)
            self.buffers = _in_one_block(old[0], [(2, size, *buffer.shape[2:]) for buffer in old])
            for buffer, smaller in zip(old, self.buffers, strict=True):
                torch.index_select(buffer, 1, rows, out=smaller)
        elif holes:
            for buffer in self.buffers:
                buffer[:, holes] = buffer[:, movers]
        self.size = size
        return order

    def with_room(self, layer: Layer, length: int) -> torch.Tensor:
        """The layer's buffer, grown if it cannot hold `length` tokens after the shared prefix."""
        buffer = self.buffers[layer.index][:, : self.size]
        if length > buffer.shape[3] and (more := _columns(layer, length) - buffer.shape[3]):
            buffer = self.buffers[layer.index] = torch.nn.functional.pad(buffer, (0, 0, 0, more))
        return buffer


class _Turn:
    """One cohort's part of a step: a span of new positions for each reply."""

    def __init__(self, cohort: Cohort, spans: Sequence[range], like: torch.Tensor) -> None:
        self._cohort = cohort
        self._end, width = max(span.stop for span in spans), max(map(len, spans))
        places = [(row, offset, at) for row, span in enumerate(spans) for offset, at in enumerate(span)]
        self._rows, self._offsets, self._positions = torch.tensor(places, device=like.device).T
        self.size = len(places)
        # Attention needs as many queries of each reply, so a short span repeats its last token.
        lengths = torch.tensor([len(span) for span in spans], device=like.device)[:, None]
        firsts = lengths.cumsum(0) - lengths
        self._padded = firsts + torch.arange(width, device=like.device).minimum(lengths - 1)
        self._plans: dict[tuple[int, int, int | None], tuple[torch.Tensor, torch.Tensor]] = {}

    def attend(self, layer: Layer, query: torch.Tensor, state: torch.Tensor) -> torch.Tensor:
        start = self._cohort.shared[layer.index]
        buffer = self._cohort.with_room(layer, self._end - start)[:, :, :, : self._end - start]
        query = query.unflatten(1, (state.shape[2], -1))
        if (shape := (start, buffer.shape[3], layer.window)) not in self._plans:
            self._plans[shape] = self._plan(*shape, query)
        columns, mask = self._plans[shape]
        buffer[:, self._rows, :, columns] = state.transpose(0, 1)
        padded = query[self._padded].transpose(1, 2).flatten(2, 3)
        if start:
            output = layer.split(padded, self._cohort.prefixes[layer.index], buffer, mask)
        else:
            output = layer(padded, buffer, mask)
        return output.unflatten(2, (-1, query.shape[2]))[self._rows, :, self._offsets].flatten(1, 2)

    def _plan(
        self, start: int, width: int, window: int | None, query: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """The column of each new token, and the mask of the padded queries."""
        places = self._positions - start
        asking = places[self._padded].repeat_interleave(query.shape[2], 1)[:, None, :, None]
        distances = (asking - torch.arange(width, device=query.device)) % width
        return places % width, additive_mask((distances <= asking) & (distances < (window or width)), query)


class Step:
    """The layout of the new tokens of each reply of several cohorts."""

    def __init__(self, spans: Mapping[Cohort, Sequence[range]]) -> None:
        self._turns = [_Turn(cohort, ranges, cohort.buffers[0]) for cohort, ranges in spans.items()]
        self._sizes = [turn.size for turn in self._turns]

    def attend(self, layer: Layer, query: torch.Tensor, state: torch.Tensor) -> torch.Tensor:
        parts = zip(self._turns, query.split(self._sizes), state.split(self._sizes, 1), strict=True)
        return torch.cat([turn.attend(layer, query, state) for turn, query, state in parts])
