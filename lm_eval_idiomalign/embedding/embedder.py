"""What all embedders share: unit rows, each distinct text once, and progress."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from lm_eval_idiomalign.core.errors import IdiomAlignError

Vectors = NDArray[np.float32]
Encode = Callable[[Sequence[str]], Iterator[tuple[Sequence[int], Vectors]]]
"""A back end. It chooses its own batches, and yields each one's positions with its vectors."""


class Embedder:
    def __init__(self, name: str, revision: str, encode: Encode) -> None:
        """Embeds one text at once, so that a broken model or endpoint fails before any costly work."""
        self.name = name
        self.revision = revision
        self._encode = encode
        self._kept: dict[str, Vectors] = {}
        self.dimension: int = next(encode(["idiom"]))[1].shape[1]

    def embed(self, texts: Sequence[str]) -> Vectors:
        """One unit row per text. A blank text, which endpoints refuse, gets a row of zeros."""
        distinct = [text for text in dict.fromkeys(texts) if text.strip()]
        vectors = np.zeros((len(distinct) + 1, self.dimension), dtype=np.float32)
        if distinct:
            with tqdm(total=len(distinct), desc="Embedding", unit="text", delay=2, leave=False) as progress:
                for positions, batch in self._encode(distinct):
                    vectors[positions] = self._unit(batch)
                    progress.update(len(positions))
        if len(distinct) == len(texts):
            return vectors[:-1]
        rows = {text: row for row, text in enumerate(distinct)}
        return vectors[[rows.get(text, -1) for text in texts]]

    def forget(self) -> None:
        self._kept = {}

    def cosines(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        """The cosine of each pair of texts. Their vectors are kept, since later calls repeat many."""
        unsettled = (pair for pair in pairs if pair[0] != pair[1] and pair[0].strip() and pair[1].strip())
        new = list(dict.fromkeys(text for pair in unsettled for text in pair if text not in self._kept))
        self._kept.update(zip(new, self.embed(new), strict=True))

        def cosine(a: str, b: str) -> float:
            if not (a.strip() and b.strip()):
                return 0.0
            # Digits past the sixth depend on the batch that a text was in.
            return 1.0 if a == b else min(1.0, round(float(self._kept[a] @ self._kept[b]), 6))

        return [cosine(a, b) for a, b in pairs]

    def _unit(self, batch: Vectors) -> Vectors:
        norms = np.linalg.norm(batch, axis=1, keepdims=True)
        if batch.shape[1] != self.dimension:
            raise IdiomAlignError(
                f"The embedder {self.name} gave {batch.shape[1]} numbers for a text, after {self.dimension}."
            )
        if not (np.isfinite(norms).all() and norms.all()):
            raise IdiomAlignError(f"The embedder {self.name} gave a vector that is zero or not finite.")
        return batch / norms
