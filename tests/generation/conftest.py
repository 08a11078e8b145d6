import zlib

import numpy as np
import pytest

from lm_eval_idiomalign.core.text import original_wording
from lm_eval_idiomalign.data.answers import AnswerKey
from lm_eval_idiomalign.embedding import Embedder
from lm_eval_idiomalign.generation.scorer import GenerationEvidence, IdiomScorer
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
    """One reply's scores. The key holds the reference alone, unless `accepted` is given."""

    def score(pair, reply, condition="gloss", accepted=None):
        key = AnswerKey(
            {pair.id: (original_wording(pair.target_idiom),) if accepted is None else accepted}, (), ""
        )
        scorer = IdiomScorer((condition,), key=key, embedder=embedder)
        return scorer.score([pair], scorer.measure([pair], [GenerationEvidence.of(pair, [reply])]), {})[0]

    return score


@pytest.fixture
def run(embedder, monkeypatch):
    monkeypatch.setattr("lm_eval_idiomalign.generation.scorer.load_embedder", lambda spec: embedder)
    return evaluate
