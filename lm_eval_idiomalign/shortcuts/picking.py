"""From a set's 4 x 4 table of scores to the credit for each item.

A row is a source idiom and a column an option, with the right options on the diagonal. Tables may be stacked.
"""

from collections.abc import Callable
from itertools import permutations

import numpy as np
from numpy.typing import NDArray

from lm_eval_idiomalign.core.rows import SET_SIZE

Floats = NDArray[np.float64]

CHANCE = 1 / SET_SIZE
_TIE = 1e-9
"""Scores this close differ only by rounding."""
_PLACES = np.arange(SET_SIZE)
_ASSIGNMENTS = np.array(list(permutations(range(SET_SIZE))))


def shares(scores: Floats) -> Floats:
    """The highest score on the last axis gets 1, and ties share it."""
    highest = scores >= scores.max(axis=-1, keepdims=True) - _TIE
    return highest / highest.sum(axis=-1, keepdims=True)


def best(tables: Floats) -> Floats:
    """Each item takes its best option."""
    return shares(tables).diagonal(axis1=-2, axis2=-1)


def centre(tables: Floats) -> Floats:
    """Subtract each option's mean over the four sources."""
    return tables - (tables / SET_SIZE).sum(axis=-2, keepdims=True)


def centred(tables: Floats) -> Floats:
    """Each item takes its best option after centring."""
    return best(centre(tables))


def one_to_one(tables: Floats) -> Floats:
    """The four items take different options, with the best total."""
    return shares(tables[..., _PLACES, _ASSIGNMENTS].sum(axis=-1)) @ (_ASSIGNMENTS == _PLACES)


PICKERS: dict[str, Callable[[Floats], Floats]] = {"best": best, "centred": centred, "one-to-one": one_to_one}
