"""What a player scores on multiple choice without reading the question."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache, lru_cache
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from lm_eval_idiomalign import __version__, shortcuts
from lm_eval_idiomalign.core import text
from lm_eval_idiomalign.core.rows import Item
from lm_eval_idiomalign.core.settings import cache_dir
from lm_eval_idiomalign.core.text import digest
from lm_eval_idiomalign.files.folders import file_hash, replacing
from lm_eval_idiomalign.shortcuts.classifier import FOLDS, classifier_scores
from lm_eval_idiomalign.shortcuts.rules import blind_baselines, by_subgroup
from lm_eval_idiomalign.tasks.task import Rows

RULE = "Best blind rule"
CLASSIFIER = "Options-only classifier"


class Blind(NamedTuple):
    scores: Mapping[str, Mapping[str, float]]
    """By baseline, then by item."""
    rules: Mapping[str, str]
    """The best rule of each subgroup."""


def blind_scores(rows: Rows) -> Blind:
    return _cached(tuple(sorted(chain(*rows.values()), key=lambda item: item.id)))


@lru_cache(maxsize=4)
def _cached(items: tuple[Item, ...]) -> Blind:
    """From the cache folder, since they take seconds and depend only on the items and on our code."""
    path = cache_dir() / "baselines" / f"{digest([_method(), items], 32)}.json"
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode(path.read_bytes(), type=Blind)
    found = _computed(items)
    with suppress(OSError), replacing(path) as part:  # A read-only cache costs only time.
        part.write_bytes(msgspec.json.encode(found))
    return found


@cache
def _method() -> list[str]:
    """Changes with the code that computes the scores."""
    code = [Path(__file__), Path(text.__file__), *sorted(Path(shortcuts.__file__).parent.glob("*.py"))]
    return [__version__, *map(file_hash, code)]


def _computed(items: Sequence[Item]) -> Blind:
    with ThreadPoolExecutor(1) as beside:  # The classifier leaves the interpreter's lock to the rules.
        classified = beside.submit(classifier_scores, items)
        best = {name: _cross_validated(own) for name, own in by_subgroup(items).items()}
    by_rule = {key: score for _, scores in best.values() for key, score in scores.items()}
    by_classifier = dict(zip((item.id for item in items), classified.result()[0].tolist(), strict=True))
    return Blind({RULE: by_rule, CLASSIFIER: by_classifier}, {name: rule for name, (rule, _) in best.items()})


def _cross_validated(items: Sequence[Item]) -> tuple[str, dict[str, float]]:
    """The best rule's name, and each item's score.

    An item is scored by the rule that is best on the other folds, so that luck cannot pick the rule.
    """
    rules = blind_baselines(items)
    table = np.array(list(rules.values()))
    folds = np.array([int(digest(item.pair_id, 8), 16) % FOLDS for item in items])
    best = np.array([table[:, folds != fold].sum(axis=1).argmax() for fold in range(FOLDS)])
    scores = zip((item.id for item in items), table[best[folds], np.arange(len(items))].tolist(), strict=True)
    return list(rules)[table.sum(axis=1).argmax()], dict(scores)
