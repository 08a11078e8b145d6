"""The Parquet files. They are written a part at a time, so memory does not follow the number of items."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from lm_eval_idiomalign.attention.anchoring import Anchored, Question
from lm_eval_idiomalign.attention.model import Subject
from lm_eval_idiomalign.attention.summary import FORMAT_VERSION

Columns = Mapping[str, Any]
MEASURES = ("idiom", "idiom_relative", "gloss", "gloss_relative")
SCORES = ("key_acc", "mean_sim", "copy_rate", "gloss_copy_rate", "off_target_rate", "empty_rate")


@contextmanager
def parquet(path: Path) -> Iterator[Callable[[Columns], None]]:
    """A function that appends columns to a new file. NaN is stored as null."""
    with ExitStack() as stack:
        writer = None

        def append(columns: Columns) -> None:
            nonlocal writer
            arrays = {name: pa.array(values, from_pandas=True) for name, values in columns.items()}
            table = pa.table(arrays, metadata={"format_version": str(FORMAT_VERSION)})
            writer = writer or stack.enter_context(pq.ParquetWriter(path, table.schema, compression="zstd"))
            writer.write_table(table)

        yield append


def measures(results: Sequence[Anchored]) -> dict[str, Any]:
    """Each measure by result and head. Those of the gloss are NaN where there is none."""
    idiom = np.stack([result.idiom for result in results])
    gloss = np.stack([result.gloss if result.prompt.gloss else result.gloss * np.nan for result in results])
    sizes = np.array([(len(each.prompt.idiom), len(each.prompt.gloss) or np.nan) for each in results])
    shares = (sizes / [[len(each.prompt.ids)] for each in results]).astype(np.float32)
    return dict(zip(MEASURES, (idiom, idiom / shares[:, :1], gloss, gloss / shares[:, 1:]), strict=True))


def head_columns(subject: Subject, questions: Sequence[Question], measured: Columns) -> Columns:
    row_of = np.repeat(np.arange(len(questions)), len(subject.layer_of))
    return {
        "id": pa.array([pair.id for pair, _ in questions]).take(row_of),
        "condition": pa.array([condition for _, condition in questions]).take(row_of),
        "layer": np.tile(subject.layer_of.astype(np.int16), len(questions)),
        "head": np.tile(subject.head_of.astype(np.int16), len(questions)),
        **{name: values.ravel() for name, values in measured.items()},
    }


def item_columns(
    questions: Sequence[Question], results: Sequence[Anchored], measured: Columns, scores: Sequence[Columns]
) -> Columns:
    fields = ("id", "pair_id", "source_lang", "target_lang", "source_idiom", "target_idiom")
    return {
        **{name: [getattr(pair, name) for pair, _ in questions] for name in fields},
        "condition": [condition for _, condition in questions],
        **{name: [getattr(result, name) for result in results] for name in ("reply", "answer", "located")},
        "prompt_tokens": [len(result.prompt.ids) for result in results],
        "idiom_tokens": [len(result.prompt.idiom) for result in results],
        "gloss_tokens": [len(result.prompt.gloss) for result in results],
        **{name: values.mean(1) for name, values in measured.items()},
        **{name: np.array([score.get(name) for score in scores], dtype=float) for name in SCORES},
    }
