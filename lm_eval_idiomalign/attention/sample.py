"""The settings' checks and the pairs they select. Both are quick, so they come before a model loads."""

from collections.abc import Mapping, Sequence

from lm_eval_idiomalign.attention.summary import Settings
from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.rows import Pair, by_direction, with_original_wording
from lm_eval_idiomalign.core.text import digest

_LEAST = {"limit": 0, "seed": 0, "controls": 0, "max_new_tokens": 1, "batch_size": 1}


def check_settings(settings: Settings) -> None:
    for name, least in _LEAST.items():
        if getattr(settings, name) < least:
            raise IdiomAlignError(f"--{name.replace('_', '-')} must be at least {least}.")
    if not 0 < settings.salient_share < 1:
        raise IdiomAlignError("--salient-share must lie between 0 and 1, as in 0.2.")
    if not 0 < settings.blocked_share < 0.5:
        raise IdiomAlignError(
            "--blocked-share must lie between 0 and 0.5, so that as many other heads are left to draw from."
        )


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
