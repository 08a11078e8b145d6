"""The pairs that the settings select. This is quick, so it comes before a model loads."""

from collections.abc import Mapping, Sequence

from lm_eval_idiomalign.attention.summary import Settings
from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.rows import Pair, by_direction, with_original_wording
from lm_eval_idiomalign.core.text import digest


def sample(pairs: Sequence[Pair], settings: Settings, key: Mapping[str, Sequence[str]]) -> list[Pair]:
    """A random draw from each direction, those with a key first. A larger `limit` keeps a smaller one's."""
    directions = by_direction(pairs)
    if not directions:
        raise IdiomAlignError("The data has no pairs.")
    if unknown := [name for name in settings.directions if name not in directions]:
        raise IdiomAlignError(f"The data has no direction {unknown[0]!r}. It has {', '.join(directions)}.")
    drawn = [
        with_original_wording(pair)
        for name in dict.fromkeys(settings.directions or directions)
        for pair in sorted(
            directions[name], key=lambda p: (not key.get(p.id), digest([settings.seed, p.id]))
        )[: settings.limit or None]
    ]
    for pair in drawn:
        if not all(text.strip() for text in (pair.source_idiom, pair.source_gloss, pair.target_idiom)):
            raise IdiomAlignError(f"The pair {pair.id} lacks an idiom or its source gloss.")
    # Neighbours share a batch, and similar lengths waste least on padding.
    return sorted(drawn, key=lambda pair: (len((pair.source_idiom + pair.source_gloss).encode()), pair.id))
