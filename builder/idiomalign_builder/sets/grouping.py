"""Divides one language pair's pairs into fours: first any that do not clash, then better ones by swaps."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from idiomalign_builder.sets.closeness import Flags
from lm_eval_idiomalign.core.rows import SET_SIZE
from lm_eval_idiomalign.shortcuts.picking import CHANCE, PICKERS, Floats, best, centred

Groups = NDArray[np.intp]
"""A row of four pair numbers for each set."""

_SWEEPS = 5
_SWAPS_TRIED = 24
"""Each place tries this many swaps that promise lures, and as many at random."""
_SURFACE_WEIGHT = 2


def grouped(clashes: Flags, lure: Floats, surfaces: Sequence[Floats]) -> Groups:
    """Sets that mislead the `lure` matcher as often as can be, and hold each surface matcher at chance.

    A matcher is a table of each source against each target. Below chance is as bad as above it for a
    surface matcher, since doing the opposite would then be a shortcut.
    """
    groups = _first_fit(clashes)
    if len(groups) < 2:
        return groups
    tables = np.array([[table, table.T] for table in (lure, *surfaces)])
    excess = _excess(tables, groups)
    beats_key = (tables[0] > tables[0].diagonal(axis1=1, axis2=2)[:, :, None]).sum(axis=0)
    lures = beats_key + beats_key.T
    random = np.random.RandomState(0)  # Its stream never changes, unlike a Generator's.
    for place in [*np.ndindex(groups.shape)] * _SWEEPS:
        own = place[0]
        others, slots = np.nonzero(_may_swap(clashes, groups, place))
        if not len(others):
            continue
        mates, entering = np.delete(groups[own], place[1]), groups[others, slots]
        promise = lures[mates][:, entering].sum(axis=0) + lures[groups[place]][groups].sum(axis=1)[others]
        tried = np.union1d(
            np.argsort(-promise, kind="stable")[:_SWAPS_TRIED], random.permutation(len(others))[:_SWAPS_TRIED]
        )
        others, slots, rows = others[tried], slots[tried], np.arange(len(tried))
        ours, theirs = np.tile(groups[own], (len(tried), 1)), groups[others]
        ours[:, place[1]], theirs[rows, slots] = groups[others, slots], groups[place]
        ours_after, theirs_after = np.split(_excess(tables, np.vstack([ours, theirs])), 2)
        total = excess.sum(axis=0)
        costs = _cost(total - excess[own] - excess[others] + ours_after + theirs_after)
        if costs[pick := costs.argmin()] <= _cost(total):
            groups[[own, others[pick]]] = ours[pick], theirs[pick]
            excess[[own, others[pick]]] = ours_after[pick], theirs_after[pick]
    return groups


def _first_fit(clashes: Flags) -> Groups:
    """The pairs with the most clashes choose first, while there is still a choice."""
    left = np.argsort(-clashes.sum(axis=1), kind="stable")
    groups = []
    while len(left) >= SET_SIZE:
        group: list[int] = []
        free = left
        while len(free) and len(group) < SET_SIZE:
            group.append(free[0])
            free = free[1:][~clashes[free[0], free[1:]]]
        if len(group) == SET_SIZE:
            groups.append(group)
        left = left[~np.isin(left, group)] if len(group) == SET_SIZE else left[1:]
    return np.array(groups, dtype=np.intp).reshape(-1, SET_SIZE)


def _may_swap(clashes: Flags, groups: Groups, place: tuple[int, ...]) -> Flags:
    """The places in other sets with which the pair at `place` can change without a clash."""
    own, slot = place
    fits_here = ~clashes[np.delete(groups[own], slot)].any(axis=0)[groups]
    against = clashes[groups[place]][groups]
    allowed = fits_here & (against.sum(axis=1, keepdims=True) == against)
    allowed[own] = False
    return allowed


def _excess(tables: Floats, groups: Groups) -> Floats:
    """A row for each set: the items beyond chance that the lure gets right, then each surface matcher."""
    # The sets lie side by side in memory, because NumPy is slow to reduce many short rows.
    cells = groups.T[:, None] * tables.shape[-1] + groups.T
    own = np.moveaxis(tables.reshape(len(tables), 2, -1).take(cells, axis=2), -1, 0)
    right = {pick: (pick(own) - CHANCE).sum(axis=-1) for pick in PICKERS.values()}
    lure = (right[best][:, 0] + right[centred][:, 0]).sum(axis=1)
    return np.column_stack([lure, *(each[:, 1:].reshape(len(groups), -1) for each in right.values())])


def _cost(excess: Floats) -> Floats:
    # Rounded, so that the order of a sum cannot decide between equal swaps.
    return (excess[..., 0] + _SURFACE_WEIGHT * np.abs(excess[..., 1:]).sum(axis=-1)).round(6)
