"""What a player scores on multiple choice without reading the question."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache, lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from lm_eval_idiomalign import __version__, shortcuts
from lm_eval_idiomalign.core import text
from lm_eval_idiomalign.core.rows import Item, subgroup
from lm_eval_idiomalign.core.settings import cache_dir
from lm_eval_idiomalign.core.text import digest
from lm_eval_idiomalign.files.folders import file_hash
from lm_eval_idiomalign.shortcuts.classifier import classifier_scores
from lm_eval_idiomalign.shortcuts.rules import blind_baselines

RULE = "Best blind rule"
CLASSIFIER = "Options-only classifier"
_FOLDS = 5
_Subgroup = tuple[str, list[float], list[float]]
"""The best rule's name, and each item's score under the rules and under the classifier."""


class Blind(NamedTuple):
    scores: Mapping[str, Mapping[str, float]]
    """By baseline, then by item."""
    rules: Mapping[str, str]
    """The best rule of each subgroup."""


def blind_scores(items: Sequence[Item]) -> Blind:
    scores: dict[str, dict[str, float]] = {RULE: {}, CLASSIFIER: {}}
    rules = {}
    for name in sorted({subgroup(item.target_lang) for item in items}):
        own = tuple(
            sorted((item for item in items if subgroup(item.target_lang) == name), key=lambda i: i.id)
        )
        rules[name], *columns = _subgroup_scores(own)
        for by_item, column in zip(scores.values(), columns, strict=True):
            by_item.update(zip((item.id for item in own), column, strict=True))
    return Blind(scores, rules)


@lru_cache(maxsize=12)
def _subgroup_scores(items: tuple[Item, ...]) -> _Subgroup:
    """From the cache folder, since they take seconds and depend only on the items and on our code."""
    path = cache_dir() / "baselines" / f"{digest([_method(), items], 32)}.json"
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode(path.read_bytes(), type=_Subgroup)
    scores = _cross_validated(items)
    with suppress(OSError):  # A read-only cache costs only time, and so does a half-written file.
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(msgspec.json.encode(scores))
    return scores


@cache
def _method() -> list[str]:
    """Changes with the code that computes the scores."""
    code = [Path(__file__), Path(text.__file__), *sorted(Path(shortcuts.__file__).parent.glob("*.py"))]
    return [__version__, version("scikit-learn"), *map(file_hash, code)]


def _cross_validated(items: Sequence[Item]) -> _Subgroup:
    """Each item is scored by the rule that is best on the other folds, so that luck cannot pick the rule."""
    with ThreadPoolExecutor(1) as beside:  # Training releases the interpreter's lock.
        classified = beside.submit(classifier_scores, items)
        rules = blind_baselines(items)
    table = np.array(list(rules.values()))
    folds = np.array([int(digest(item.pair_id, 8), 16) % _FOLDS for item in items])
    best = np.array([table[:, folds != fold].sum(axis=1).argmax() for fold in range(_FOLDS)])
    held_out = table[best[folds], np.arange(len(items))]
    return list(rules)[table.sum(axis=1).argmax()], held_out.tolist(), classified.result().tolist()
