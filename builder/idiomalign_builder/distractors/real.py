"""LC and CA options drawn from the target language's own idioms."""

import math
from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np
import regex
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from idiomalign_builder.alignment.align import Indexes
from idiomalign_builder.distractors.meanings import Meanings
from idiomalign_builder.distractors.prompts import DistractorDraft
from lm_eval_idiomalign.core.rows import Pair
from lm_eval_idiomalign.core.text import comparison_form, digest, simplified
from lm_eval_idiomalign.embedding import Vectors
from lm_eval_idiomalign.shortcuts.classifier import ngram_features
from lm_eval_idiomalign.shortcuts.form import uniform_option

# Set so that few items give a blind rule or a classifier an edge, on the release's pairs.
_MOST_USES = 1.5
_ECHO_BONUS = 0.4
_REUSE_PENALTY = 0.125
_STYLE_WEIGHT = 0.015
_SHORTLIST = 40
_COMMON = 0.015

_UNSPACED = r"[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_CUE = regex.compile(
    rf"(\p{{Han}})|(?=({_UNSPACED}{{4}})){_UNSPACED}|(\p{{Hangul}}{{1,2}})\p{{Hangul}}*"
    r"|([[\p{L}\p{M}]--\p{Han}]{3,6})[[\p{L}\p{M}']--\p{Han}]*",
    regex.V1,
)


def cues(text: str, lang: str) -> set[str]:
    """Words by their first six letters, which most inflection spares, and Han characters one by one."""
    found = _CUE.finditer(simplified(comparison_form(text, lang)))
    return {cue[cue.lastindex or 0] for cue in found if lang != "en" or cue[0] not in ENGLISH_STOP_WORDS}


class Pool:
    """The references of one language. Those drawn look, taken together, like the right answers."""

    def __init__(self, pairs: Sequence[Pair], meanings: Meanings, seed: int) -> None:
        self._lang, self._meanings = pairs[0].target_lang, meanings
        written = [uniform_option(pair.target_idiom, self._lang) for pair in pairs]
        glosses = {text: pair.target_gloss for text, pair in zip(written, pairs, strict=True)}
        counts = Counter(written)
        self._texts = sorted(counts, key=lambda text: digest([seed, text]))
        self._glosses = [glosses[text] for text in self._texts]
        self._places = {text: place for place, text in enumerate(self._texts)}
        self._vectors = meanings.vectors(self._glosses)
        self._weights = np.array([counts[text] for text in self._texts], dtype=np.float32)
        self._uses = np.zeros((2, len(self._texts)), dtype=np.float32)
        self._styles = ngram_features(self._texts)
        # The n-grams that references have had more of than drawn idioms. Each draw makes up for some.
        self._owed = np.zeros(self._styles.shape[1])
        holders: dict[str, list[int]] = {}
        for place, text in enumerate(self._texts):
            for cue in cues(text, self._lang):
                holders.setdefault(cue, []).append(place)
        common = max(3, _COMMON * len(self._texts))
        self._holders = {cue: np.array(places) for cue, places in holders.items() if len(places) <= common}

    def draw(self, pair: Pair, literal: str, refused: Collection[str]) -> DistractorDraft | None:
        """LC shares a salient word with the literal translation; CA is near in meaning, but not too near."""
        closeness = self._meanings.closeness(pair, self._vectors)
        allowed = closeness < self._meanings.distinct
        reference, *others = (
            uniform_option(text, self._lang) for text in (pair.target_idiom, literal, *refused)
        )
        allowed[[self._places[text] for text in (reference, *others) if text in self._places]] = False
        salience, load = self._salience(literal), self._uses / self._weights
        lexical = np.flatnonzero(allowed & (salience > 0) & (load[0] < _MOST_USES))
        if not len(lexical):
            return None
        lc = self._pick(lexical, np.log(salience[lexical] / (1 + load[0, lexical])))
        allowed[lc] = False
        related = np.flatnonzero(allowed & (load[1] < _MOST_USES))
        if not len(related):
            return None
        # LT and LC share a word. Unless the other two tend to as well, that alone would halve the choice.
        echo = (self._salience(reference) > 0) * _ECHO_BONUS
        ca = self._pick(
            related, (closeness / self._meanings.spread + echo - _REUSE_PENALTY * load[1])[related]
        )
        self._uses[[0, 1], [lc, ca]] += 1
        for place, change in ((self._places[reference], 2), (lc, -1), (ca, -1)):
            row = slice(*self._styles.indptr[place : place + 2])
            self._owed[self._styles.indices[row]] += change * self._styles.data[row]
        return DistractorDraft(
            literal, self._texts[lc], self._glosses[lc], self._texts[ca], self._glosses[ca]
        )

    def _pick(self, places: Indexes, fits: Vectors) -> int:
        best = np.argsort(-fits, kind="stable")[:_SHORTLIST]
        return int(
            places[best[np.argmax(fits[best] + _STYLE_WEIGHT * (self._styles[places[best]] @ self._owed))]]
        )

    def _salience(self, text: str) -> Vectors:
        """How rare the rarest word is that each idiom shares with `text`; 0 if it shares none."""
        salience = np.zeros(len(self._texts), dtype=np.float32)
        for cue in cues(text, self._lang) & self._holders.keys():
            places = self._holders[cue]
            salience[places] = np.maximum(salience[places], math.log(1 + len(self._texts) / len(places)))
        return salience
