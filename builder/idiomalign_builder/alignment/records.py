"""What a build considered and why it left things out. These files stay with their owner, unpublished."""

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal, TypeVar

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from idiomalign_builder.alignment.align import Aligned, Neighbours
from idiomalign_builder.sources.decisions import TwoIdioms
from idiomalign_builder.sources.lexicon import Idiom
from lm_eval_idiomalign.files.failures import failing

REVIEW = "review"
REJECTS = f"{REVIEW}/rejects.jsonl"
CANDIDATES = f"{REVIEW}/candidates.parquet"
LEXICON = f"{REVIEW}/lexicon.jsonl"
CHECKS = f"{REVIEW}/checks.jsonl"
ITEM_REJECTS = f"{REVIEW}/item_rejects.jsonl"
NOTES = (REJECTS, CANDIDATES, ITEM_REJECTS)
"""The files that pass from one version of a dataset to the next unread."""

T = TypeVar("T")
Finding = Literal["same", "close", "opposite", "unrelated", "unreadable"]

_OUTCOMES = ("kept", "below_cutoff", "settled", "not_mutual", "outranked")
_TEXT = pa.dictionary(pa.int32(), pa.string())
_SCHEMA = pa.schema(
    [(name, _TEXT) for name in ("source_lang", "source_idiom", "target_lang", "target_idiom", "outcome")]
    + [("rank", pa.int8()), ("score", pa.float32())]
)


class PairCheck(TwoIdioms, frozen=True):
    verdict: Finding
    model: str

    @property
    def refused(self) -> bool:
        return self.verdict in ("opposite", "unrelated")


def write_lines(path: Path, rows: Iterable[msgspec.Struct], earlier: bytes = b"") -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(earlier + msgspec.json.Encoder().encode_lines(rows))


def read_lines(path: Path, kind: type[T]) -> list[T]:
    with failing(f"{path} is damaged"):
        return msgspec.json.Decoder(kind).decode_lines(path.read_bytes()) if path.is_file() else []


def recording_candidates(
    folder: Path, alignments: Iterable[Aligned], earlier: Mapping[str, bytes], replaced: Container[str]
) -> Iterator[Aligned]:
    """Pass each language pair on, once its candidates are on disk. Those of other language pairs stay."""
    with pq.ParquetWriter(folder / CANDIDATES, _SCHEMA, store_schema=False, write_statistics=False) as writer:
        if CANDIDATES in earlier:
            file = pq.ParquetFile(pa.BufferReader(earlier[CANDIDATES]))
            for group in map(file.read_row_group, range(file.num_row_groups)):  # each is of one direction
                langs = sorted(group[column][0].as_py() for column in ("source_lang", "target_lang"))
                if "-".join(langs) not in replaced:
                    writer.write_table(group.cast(_SCHEMA))
        for aligned in alignments:
            backward = {aligned.forward.indexes[row, 0]: outcome for row, outcome in aligned.outcomes.items()}
            writer.write_table(_candidates(aligned.first, aligned.second, aligned.forward, aligned.outcomes))
            writer.write_table(_candidates(aligned.second, aligned.first, aligned.backward, backward))
            yield aligned


def _candidates(
    sources: Sequence[Idiom], targets: Sequence[Idiom], found: Neighbours, mutual: Mapping[int, str]
) -> pa.Table:
    def coded(indexes: np.typing.ArrayLike, texts: Sequence[str]) -> pa.Array:
        return pa.DictionaryArray.from_arrays(np.ravel(indexes).astype(np.int32), pa.array(texts))

    rows, ranks = np.indices(found.indexes.shape, dtype=np.int32)
    outcomes = np.where(ranks == 0, _OUTCOMES.index("not_mutual"), _OUTCOMES.index("outranked"))
    outcomes[list(mutual), 0] = [_OUTCOMES.index(outcome) for outcome in mutual.values()]
    columns = [
        coded(np.zeros_like(rows), [sources[0].lang]),
        coded(rows, [idiom.text for idiom in sources]),
        coded(np.zeros_like(rows), [targets[0].lang]),
        coded(found.indexes, [idiom.text for idiom in targets]),
        coded(outcomes, _OUTCOMES),
        (ranks + 1).ravel().astype(np.int8),
        found.scores.ravel(),
    ]
    return pa.table(columns, schema=_SCHEMA)
