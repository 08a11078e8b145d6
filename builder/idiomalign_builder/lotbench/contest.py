"""The caption-contest corpus: cartoons, each with people's description, top caption and explanation."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from idiomalign_builder.lotbench.drafts import Draft
from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.hub import hub_id_unless_path
from lm_eval_idiomalign.files.failures import failing

CONFIG = "explanation"
_DESCRIPTIONS = ("image_description", "image_uncanny_description")
_TEXTS = ("instance_id", "caption_choices", "label", *_DESCRIPTIONS)


def read_contest(source: str) -> list[Draft]:
    """From a Parquet file, a folder of them, a copy of the repo, or a Hub id with an optional @revision."""
    drafts = []
    for name, table in _tables(source):
        _check_columns(name, table.schema)
        for number, row in enumerate(table.select(["image", *_TEXTS]).to_pylist(), 1):
            text = {column: (row[column] or "").strip() for column in _TEXTS}
            drafts.append(
                Draft(
                    f"{name}, row {number}",
                    text["caption_choices"],
                    id=text["instance_id"],
                    picture=f"{name}:{number}",
                    picture_data=(row["image"] or {}).get("bytes") or b"",
                    caption=" ".join(filter(None, (text[column] for column in _DESCRIPTIONS))),
                    explanation=text["label"],
                )
            )
    return drafts


def _check_columns(name: str, schema: pa.Schema) -> None:
    types = dict(zip(schema.names, schema.types, strict=True))
    wrong = [column for column in _TEXTS if types.get(column) not in (pa.string(), pa.large_string())]
    if "image" not in types or not pa.types.is_struct(types["image"]):
        wrong.append("image")
    if wrong:
        raise IdiomAlignError(
            f"{name} is not the corpus's `{CONFIG}` config: '{wrong[0]}' is missing or of another type."
        )


def _tables(source: str) -> Iterator[tuple[str, pa.Table]]:
    path = Path(source).expanduser()
    if not path.exists():
        yield from _from_hub(source)
        return
    folder = path / CONFIG if (path / CONFIG).is_dir() else path
    if not (files := sorted(folder.glob("*.parquet")) if path.is_dir() else [path]):
        raise IdiomAlignError(f"{folder} holds no Parquet files.")
    for file in files:
        with failing(f"{file} is not a readable Parquet file"):
            yield file.name, pq.read_table(file)


def _from_hub(source: str) -> Iterator[tuple[str, pa.Table]]:
    if not (repo := hub_id_unless_path(source)):
        raise IdiomAlignError(f"{source} is neither a file, a folder nor a Hub id (owner/name@revision).")
    import datasets

    what = f"{source} is not a file, and fetching its `{CONFIG}` config from the Hub failed"
    with failing(what, "Check the name, or give a local copy."):
        splits = datasets.load_dataset(repo[0], CONFIG, revision=repo[1])
    for name, split in splits.items():
        yield name, split.with_format("arrow")[:]
