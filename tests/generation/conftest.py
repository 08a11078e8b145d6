import zlib

import numpy as np
import pytest

from lm_eval_idiomalign.embedding import Embedder
from lm_eval_idiomalign.generation.lexicon import Lexicon
from lm_eval_idiomalign.generation.measuring import Attempt, Measurer
from lm_eval_idiomalign.generation.metrics import score_attempt
from tests.support.harness import evaluate


@pytest.fixture
def embedder():
    """Counts a text's characters, so that any change of spelling moves it. `.seen` lists what it embedded."""
    seen = []

    def encode(texts):
        seen.extend(texts)
        vectors = np.full((len(texts), 256), 0.1, np.float32)
        for row, text in enumerate(texts):
            for char in text:
                vectors[row, zlib.crc32(char.encode()) % 256] += 1
        yield list(range(len(texts))), vectors

    embedder = Embedder("characters", "1", encode)
    embedder.seen = seen
    return embedder


@pytest.fixture
def score(embedder):
    """One reply's scores. The lexicon holds its pair alone, unless one is given."""

    def score(pair, reply, condition="gloss", lexicon=None):
        attempt = Attempt(pair, condition, reply)
        measurer = Measurer(lexicon or Lexicon([pair]), embedder, embedder)
        return score_attempt(attempt, *measurer.measure([attempt]))

    return score


@pytest.fixture
def run(embedder, monkeypatch):
    monkeypatch.setattr("lm_eval_idiomalign.generation.scorer_parts.load_embedder", lambda spec: embedder)
    return evaluate
