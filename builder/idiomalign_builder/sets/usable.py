"""The pairs that may stand in a set."""

from collections.abc import Iterable
from difflib import SequenceMatcher

from idiomalign_builder.sources.glosses import read_pointer
from lm_eval_idiomalign.core.rows import Pair, repaired
from lm_eval_idiomalign.shortcuts.flaws import is_page_title
from lm_eval_idiomalign.shortcuts.matchers import overlap, spelling

ENOUGH_CONFIRMED = 32
"""Eight sets, so that the two directions of a `_lite` task can take four each."""
_NEARLY_SPELLED = 0.6
"""The share of two idioms' characters that match, in order."""
_NEARLY_SAME_PIECES = 0.45


def usable_pairs(pairs: Iterable[Pair]) -> list[Pair]:
    """Of one direction: its sound confirmed pairs, or all its sound pairs if too few are confirmed."""
    sound = [pair for pair in map(repaired, sorted(pairs, key=lambda pair: pair.id)) if _is_sound(pair)]
    confirmed = _each_idiom_once(pair for pair in sound if pair.confirmed)
    if len(confirmed) >= ENOUGH_CONFIRMED:
        return confirmed
    return _each_idiom_once(sorted(sound, key=lambda pair: not pair.confirmed))


def _is_sound(pair: Pair) -> bool:
    source, target = spelling(pair.source_idiom), spelling(pair.target_idiom)
    return (
        bool(source and target)
        and not any(map(is_page_title, (pair.source_idiom, pair.target_idiom)))
        and not any(map(read_pointer, (pair.source_gloss, pair.target_gloss)))
        and SequenceMatcher(None, source, target, autojunk=False).ratio() < _NEARLY_SPELLED
        and overlap([source], [target], run=2).item() < _NEARLY_SAME_PIECES
    )


def _each_idiom_once(pairs: Iterable[Pair]) -> list[Pair]:
    seen: set[tuple[str, str]] = set()
    kept = []
    for pair in pairs:
        own = {
            (pair.source_lang, spelling(pair.source_idiom)),
            (pair.target_lang, spelling(pair.target_idiom)),
        }
        if not own & seen:
            seen |= own
            kept.append(pair)
    return kept
