import zlib

import numpy as np
import pytest

from lm_eval_idiomalign.embedding import Embedder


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
    from lm_eval_idiomalign.generation.metrics import score_reply
    from lm_eval_idiomalign.generation.similarity import measure

    return lambda pair, reply: score_reply(pair, reply, *measure(embedder, [pair], [reply]))
