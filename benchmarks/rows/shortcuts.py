"""Making the clean set and the balanced sets, and `idiomalign audit` on each kind. None has a baseline.

For multiple choice the input is 6,000 made-up items a unit of scale, in six directions. One reference in five
is made the shortest option, so that selection runs all of its rounds.

Balanced sets are made of 150 pairs a unit of scale from one language pair of IDIOMALIGN_DATA. Their audit
takes the first 1,500 of its items a unit. Both jobs include embedding, with the models already loaded.
"""

import random
from collections.abc import Callable, Iterator
from functools import partial

from msgspec.structs import replace

from benchmarks.measure import Row
from benchmarks.rows._plain_tasks import benchmark
from lm_eval_idiomalign.core.rows import OPTION_TYPES, Item, row_ids

_DIRECTIONS = [(source, target) for source in ("de", "fi", "pl") for target in ("en", "es")]


def _items(scale: int) -> list[Item]:
    rng = random.Random(0)
    words = ["".join(rng.choices("aeioubdfgklmnprst", k=rng.randint(2, 8))) for _ in range(5000)]
    items = []
    for _ in range(6000 * scale):
        source, *options = (" ".join(rng.choices(words, k=rng.randint(2, 6))) for _ in range(5))
        a, b, c, d = sorted(options, key=len) if rng.random() < 0.2 else options
        langs = rng.choice(_DIRECTIONS)
        ids = row_ids(langs[0], source, langs[1], a)
        items.append(Item(*ids, *langs, source, (a, b, c, d), OPTION_TYPES, 0, ""))  # type: ignore[arg-type]
    return items


def _clean(scale: int) -> Callable[[], int]:
    from lm_eval_idiomalign.shortcuts.clean import clean_items

    items = _items(scale)
    return lambda: len(clean_items(items))


def _audit(scale: int) -> Callable[[], bool]:
    from lm_eval_idiomalign.shortcuts.audit import audit

    items = _items(scale)
    return lambda: audit({"mcq": items}).passed


def _make_sets(scale: int) -> Callable[[], int]:
    from idiomalign_builder.sets.making import make_sets, set_embedders
    from lm_eval_idiomalign.embedding import load_embedder

    data = benchmark()
    largest = max(data.directions("pairs").values(), key=len)
    chosen = {pair.pair_id for pair in largest[: 150 * scale]}
    pairs = [replace(pair, confirmed=True) for pair in data.pairs() if pair.pair_id in chosen]
    embedders = set_embedders(load_embedder("all-MiniLM-L6-v2"))
    return lambda: len(make_sets(pairs, lambda: embedders))


def _audit_sets(scale: int) -> Callable[[], bool]:
    from lm_eval_idiomalign.embedding import load_embedder
    from lm_eval_idiomalign.shortcuts.audit import audit

    items, embedder = benchmark().match()[: 1500 * scale], load_embedder(None)
    return lambda: audit({"match": items}, embedders=[embedder]).passed


def rows(scale: int) -> Iterator[Row]:
    yield Row("Making the clean set", ours=partial(_clean, scale))
    yield Row("`idiomalign audit`, multiple choice", ours=partial(_audit, scale))
    yield Row("Making balanced sets", ours=partial(_make_sets, scale))
    yield Row("`idiomalign audit`, balanced sets", ours=partial(_audit_sets, scale))
