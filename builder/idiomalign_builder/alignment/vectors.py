"""Gloss vectors kept on disk by model, so that a build pays only for glosses it has not seen."""

import sqlite3
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing

import numpy as np
from tqdm import tqdm

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.rows import Pair, grouped_by
from lm_eval_idiomalign.core.settings import cache_dir
from lm_eval_idiomalign.core.text import digest
from lm_eval_idiomalign.embedding import DEFAULT_MODEL, Embedder, Vectors, load_embedder

DEFAULT_EMBEDDER = "sentence-transformers/all-MiniLM-L12-v2"
"""Best where both glosses are Wiktionary's, and often share their wording."""
TABLE_EMBEDDER = DEFAULT_MODEL
"""Trained on paraphrases, which is what a linguist's own glosses are."""

EmbedderSpec = Embedder | str | None

_FORMAT_VERSION = 1
_SAVE_EVERY = 2048
_SAMPLE = 1000


def gloss_embedder(spec: EmbedderSpec) -> Embedder:
    if isinstance(spec, Embedder):
        return spec
    if spec and spec.strip().lower() == "paper":
        raise IdiomAlignError(
            "'paper' names the authors' scoring embedder. They aligned with "
            "https://api.openai.com/v1#text-embedding-3-large"
        )
    return load_embedder(spec or DEFAULT_EMBEDDER)


class Glosses:
    """One embedder's vectors in memory. Each gloss is embedded as `wording` gives it."""

    def __init__(self, embedder: Embedder, wording: Callable[[str], str] = str) -> None:
        self._embedder, self._wording = embedder, wording
        self._vectors: dict[str, Vectors] = {}

    def prepare(self, glosses: Iterable[str]) -> None:
        """Embed many glosses at once."""
        if new := sorted({gloss for gloss in glosses if gloss not in self._vectors}):
            made = gloss_vectors(self._embedder, list(map(self._wording, new)))
            self._vectors.update(zip(new, made, strict=True))

    def vectors(self, glosses: Sequence[str]) -> Vectors:
        self.prepare(glosses)
        return np.array([self._vectors[gloss] for gloss in glosses])

    def sides(self, pairs: Sequence[Pair]) -> tuple[Vectors, Vectors]:
        return self.vectors([p.source_gloss for p in pairs]), self.vectors([p.target_gloss for p in pairs])

    def typical_cosines(self, pairs: Sequence[Pair]) -> tuple[float, float]:
        """Of unrelated glosses, and of a pair's own two. A stated pair's are unlike: one is only a name."""
        sample = sorted(pairs, key=lambda pair: pair.pair_id.partition(":")[2])[:_SAMPLE]
        sources, targets = self.sides(sample)
        cosines = sources @ targets.T
        own = cosines.diagonal()[[not pair.stated for pair in sample]]
        return float(np.median(cosines)), float(np.median(own if len(own) else cosines.diagonal()))


def gloss_vectors(embedder: Embedder, glosses: Sequence[str]) -> Vectors:
    """One unit row per gloss."""
    model = digest([_FORMAT_VERSION, embedder.name, embedder.revision, embedder.dimension])
    path = cache_dir() / "glosses" / f"{model}.sqlite"
    path.parent.mkdir(parents=True, exist_ok=True)
    rows = grouped_by(range(len(glosses)), glosses.__getitem__)
    vectors = np.empty((len(glosses), embedder.dimension), dtype=np.float32)
    try:
        with closing(sqlite3.connect(path, timeout=60)) as store:
            store.execute("CREATE TABLE IF NOT EXISTS vectors (gloss TEXT PRIMARY KEY, vector BLOB NOT NULL)")
            new = []
            for gloss, places in rows.items():
                if found := store.execute("SELECT vector FROM vectors WHERE gloss = ?", (gloss,)).fetchone():
                    vectors[places] = np.frombuffer(found[0], dtype="<f4")
                else:
                    new.append(gloss)
            new.sort(key=lambda gloss: (len(gloss), gloss))  # alike in length, a batch needs little padding
            with tqdm(total=len(new), desc="New glosses", unit="gloss", delay=2, leave=False) as progress:
                for start in range(0, len(new), _SAVE_EVERY):
                    part = new[start : start + _SAVE_EVERY]
                    made = embedder.embed(part).astype("<f4", copy=False)
                    with store:
                        blobs = zip(part, map(np.ndarray.tobytes, made), strict=True)
                        store.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", blobs)
                    for gloss, vector in zip(part, made, strict=True):
                        vectors[rows[gloss]] = vector
                    progress.update(len(part))
    except sqlite3.Error as error:
        raise IdiomAlignError(
            f"The gloss cache {path} cannot be used ({error}). Delete it, or set IDIOMALIGN_CACHE."
        ) from None
    return vectors
