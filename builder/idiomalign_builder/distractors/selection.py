"""From drafts to shuffled items that pass the audit."""

import math
from collections.abc import Sequence

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.rows import Item, by_direction
from lm_eval_idiomalign.core.text import digest
from lm_eval_idiomalign.shortcuts.audit import audit
from lm_eval_idiomalign.shortcuts.layouts import laid_out
from lm_eval_idiomalign.shortcuts.rules import by_subgroup
from lm_eval_idiomalign.shortcuts.selection import selection

_SHARES = (1.0, 0.85, 0.7, 0.55, 0.4, 0.25)


def shuffled(drafted: Sequence[Item], seed: int) -> list[Item]:
    directions = by_direction(sorted(drafted, key=lambda item: digest(item.id)))
    return [item for name, items in directions.items() for item in laid_out(items, f"{name}:{seed}")]


def passing_items(drafted: Sequence[Item], seed: int) -> list[Item]:
    """As many of each subgroup's items as leave no blind rule above the audit's limit."""
    return [item for group in by_subgroup(drafted).values() for item in _passing(group, seed)]


def _passing(items: list[Item], seed: int) -> list[Item]:
    kept = items
    for share in _SHARES:
        kept, _ = selection(kept, at_least=math.ceil(share * len(items)))
        found = audit({"mcq": shuffled(kept, seed)}, classifier=False)
        if found.passed:
            return kept
    raise IdiomAlignError(
        f"The options give the answer away, even with {len(kept):,} of {len(items):,} items left: "
        f"{found.failures[0]} Try --real-idioms or another model, or keep all items with --no-select. "
        "The model's replies are saved."
    )
