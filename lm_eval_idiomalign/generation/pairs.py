"""What scoring needs to know of a pair before any reply."""

from functools import lru_cache

import msgspec

from lm_eval_idiomalign.data.rows import Pair
from lm_eval_idiomalign.text import fold, repaired


@lru_cache(maxsize=1 << 16)
def mended(text: str) -> str:
    """`text` as its author wrote it: no mojibake, and no Wiktionary namespace before a headword."""
    return repaired(text).removeprefix("Citations:")


def mended_pair(pair: Pair) -> Pair:
    """The pair that is asked and scored. Its id stays that of the dataset's row."""
    return msgspec.structs.replace(
        pair,
        source_idiom=mended(pair.source_idiom),
        target_idiom=mended(pair.target_idiom),
        source_gloss=mended(pair.source_gloss),
    )


def gloss_leaks(pair: Pair) -> bool:
    """Whether the gloss that the model is shown contains the reference."""
    reference = fold(mended(pair.target_idiom), pair.target_lang)
    gloss = fold(mended(pair.source_gloss), pair.target_lang)
    # A single word must begin one of the gloss's: "ace" is not given away by "place".
    starts_a_word = reference.isascii() and " " not in reference
    return f" {reference}" in f" {gloss}" if starts_a_word else reference in gloss
