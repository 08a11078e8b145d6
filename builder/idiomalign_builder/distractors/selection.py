"""From drafts to items that pass the audit."""

from collections.abc import Sequence

from lm_eval_idiomalign.data.rows import Item


def passing_items(drafted: Sequence[Item], seed: int, select: bool) -> list[Item]:
    raise NotImplementedError
