"""LC and CA options drawn from the target language's own idioms."""

import math
from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np
import regex
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from idiomalign_builder.distractors.meanings import Meanings
from idiomalign_builder.distractors.prompts import Draft
from lm_eval_idiomalign.data.rows import Pair
from lm_eval_idiomalign.embedding.embedder import Vectors
from lm_eval_idiomalign.shortcuts.form import normalised
from lm_eval_idiomalign.text import digest, fold, simplified

# These were set so that few items give the audit's blind rules an edge, on the release's pairs.
_RESERVED = 0.12
_MOST_USES = 1.3
_ECHO_BONUS = 0.4
_REUSE_PENALTY = 0.125
_COMMON = 0.015

_UNSPACED = r"[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_CUE = regex.compile(
    rf"(\p{{Han}})|(?=({_UNSPACED}{{4}})){_UNSPACED}|(\p{{Hangul}}{{1,2}})\p{{Hangul}}*"
    r"|([[\p{L}\p{M}]--\p{Han}]{3,6})[[\p{L}\p{M}']--\p{Han}]*",
    regex.V1,
)


def cues(text: str, lang: str) -> set[str]:
    """Words by their first six letters, which most inflection spares, and Han characters one by one."""
    found = _CUE.finditer(simplified(fold(text, lang)))
    return {cue[cue.lastindex or 0] for cue in found if lang != "en" or cue[0] not in ENGLISH_STOP_WORDS}


class Pool:
    """The references of one language. Each is drawn about as often as it is right, so style tells nothing."""

    def __init__(self, pairs: Sequence[Pair], meanings: Meanings, seed: int) -> None:
        self._lang, self._meanings = pairs[0].target_lang, meanings
        written = [normalised(pair.target_idiom, self._lang) for pair in pairs]
        glosses = {text: pair.target_gloss for text, pair in zip(written, pairs, strict=True)}
        counts = Counter(written)
        self._texts = sorted(counts, key=lambda text: digest([seed, text]))
        self._glosses = [glosses[text] for text in self._texts]
        self._places = {text: place for place, text in enumerate(self._texts)}
        self._vectors = meanings.vectors(self._glosses)
        self._weights = np.array([counts[text] for text in self._texts], dtype=np.float32)
        self._uses = np.zeros((2, len(self._texts)), dtype=np.float32)
        # A literal option occurs once. So must some references, or counting would rule it out.
        self._open = np.ones(len(self._texts), dtype=bool)
        rarest = np.argsort(self._weights, kind="stable")
        self._open[rarest[np.cumsum(self._weights[rarest]) <= _RESERVED * len(pairs)]] = False
        holders: dict[str, list[int]] = {}
        for place, text in enumerate(self._texts):
            for cue in cues(text, self._lang):
                holders.setdefault(cue, []).append(place)
        common = max(3, _COMMON * len(self._texts))
        self._holders = {cue: np.array(places) for cue, places in holders.items() if len(places) <= common}

    def draw(self, pair: Pair, literal: str, refused: Collection[str]) -> Draft | None:
        """LC shares a salient word with the literal translation; CA is near in meaning, but not too near."""
        closeness = self._meanings.closeness(pair, self._vectors)
        allowed = self._open & (closeness < self._meanings.distinct)
        taken = (normalised(text, self._lang) for text in (pair.target_idiom, literal, *refused))
        allowed[[self._places[text] for text in taken if text in self._places]] = False
        salience = self._salience(literal)
        load = self._uses / self._weights
        lexical = np.flatnonzero(allowed & (salience > 0) & (load[0] < _MOST_USES))
        if not len(lexical):
            return None
        lc = lexical[np.argmax(salience[lexical] / (1 + load[0, lexical]))]
        allowed[lc] = False
        related = np.flatnonzero(allowed & (load[1] < _MOST_USES))
        if not len(related):
            return None
        # LT and LC share a word. Unless the other two tend to as well, that alone would halve the choice.
        echo = (self._salience(pair.target_idiom) > 0) * _ECHO_BONUS
        ca = related[
            np.argmax((closeness + self._meanings.spread * (echo - _REUSE_PENALTY * load[1]))[related])
        ]
        self._uses[[0, 1], [lc, ca]] += 1
        return Draft(literal, self._texts[lc], self._glosses[lc], self._texts[ca], self._glosses[ca])

    def _salience(self, text: str) -> Vectors:
        """How rare the rarest word is that each idiom shares with `text`; 0 if it shares none."""
        salience = np.zeros(len(self._texts), dtype=np.float32)
        for cue in cues(text, self._lang) & self._holders.keys():
            places = self._holders[cue]
            salience[places] = np.maximum(salience[places], math.log(1 + len(self._texts) / len(places)))
        return salience
