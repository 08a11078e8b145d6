"""How much of an option recurs in the item's other options."""

from collections.abc import Hashable, Iterable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]

_MEMBERS = (np.arange(16)[:, None] >> np.arange(4)) & 1
"""Row m says which of the four options are in the set with bit mask m."""
_BOTH = (_MEMBERS[:, :, None] * _MEMBERS[:, None, :]).reshape(16, 16)


class OptionTokens(NamedTuple):
    codes: Ints
    owners: Ints
    """The option that each token is in, numbered across items."""


def coded(values: Iterable[Hashable]) -> Ints:
    codes: dict[Hashable, int] = {}
    return np.array([codes.setdefault(value, len(codes)) for value in values], dtype=np.int64)


def _owners(options: Sequence[Sequence[str]]) -> Ints:
    return np.repeat(np.arange(len(options)), np.fromiter(map(len, options), np.int64))


def words(options: Sequence[Sequence[str]]) -> OptionTokens:
    return OptionTokens(coded(chain.from_iterable(options)), _owners(options))


def characters(options: Sequence[str]) -> OptionTokens:
    points = np.frombuffer("".join(options).encode("utf-32-le"), "<u4")
    return OptionTokens(points.astype(np.int64), _owners(options))


def runs(options: Sequence[str], length: int) -> OptionTokens:
    """Each run of `length` characters. A code and its owner fit in 60 bits, so they can be sorted as one."""
    points, owners = characters(options)
    present = np.bincount(points) > 0
    digits, n_runs = (np.cumsum(present) - 1)[points], max(0, len(points) - length + 1)
    codes = digits[:n_runs]
    for offset in range(1, length):
        codes = codes * present.sum() + digits[offset : offset + n_runs]
    if int(present.sum()) ** length * len(options) >= 2**59:
        codes = np.unique(codes, return_inverse=True)[1]
    inside = owners[:n_runs] == owners[length - 1 :]
    return OptionTokens(codes[inside], owners[:n_runs][inside])


def shared_tokens(tokens: OptionTokens, n_items: int) -> tuple[Ints, Ints, Ints]:
    """What an option shares with any other of its item, with each summed, and their Jaccard likeness.

    Each is by item and then by option.
    """
    codes, span = tokens.codes, int(tokens.codes.max(initial=0)) + 1
    keys = np.sort(((tokens.owners >> 2) * span + codes) << 2 | tokens.owners & 3)
    starts = np.flatnonzero(np.diff(keys >> 2, prepend=-1))
    holders = np.bitwise_or.reduceat(1 << (keys & 3), starts)
    cells = (keys[starts] >> 2) // span * 16 + holders
    # For each item and each set of its options, the distinct tokens that just those options hold.
    held = np.bincount(cells, minlength=16 * n_items).reshape(-1, 16)
    others = _MEMBERS * (_MEMBERS.sum(1, keepdims=True) - 1)
    shared, sizes = (held @ _BOTH).reshape(-1, 4, 4), held @ _MEMBERS
    likeness = shared * 10**9 // np.maximum(sizes[:, :, None] + sizes[:, None, :] - shared, 1)
    return held @ (others > 0), held @ others, likeness.sum(2) - likeness.diagonal(axis1=1, axis2=2)
