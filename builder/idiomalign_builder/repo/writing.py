"""The layout of a dataset repo, which every command that makes or changes one writes."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from idiomalign_builder.alignment.records import REVIEW
from idiomalign_builder.repo.card import CARD, render_card
from idiomalign_builder.repo.hub_benchmark import EVAL_FILE, render_eval_file
from lm_eval_idiomalign import __version__
from lm_eval_idiomalign.core.rows import Pair, Row, grouped_by, row_type
from lm_eval_idiomalign.data.repo import MANIFEST, Config, Manifest
from lm_eval_idiomalign.files.folders import file_hash, file_hashes

KIND = "dataset"
WRITTEN_BY = f"lm-eval-idiomalign {__version__}"

_TYPES = {
    "score": pa.float64(),
    "answer": pa.int64(),
    "confirmed": pa.bool_(),
    "stated": pa.bool_(),
    "opaque": pa.bool_(),
    "options": pa.list_(pa.string()),
    "option_types": pa.list_(pa.string()),
}


def pair_configs(pairs: Sequence[Pair], extra: Sequence[Pair]) -> dict[str, Sequence[Row]]:
    """`pairs`, `pairs_extra`, and both directions of each language pair."""
    by_languages = grouped_by([*pairs, *extra], lambda pair: pair.language_pair)
    return {"pairs": pairs, "pairs_extra": extra, **dict(sorted(by_languages.items()))}


def write_repo(folder: Path, manifest: Manifest, configs: Mapping[str, Sequence[Row]]) -> Manifest:
    """Add `configs`, the card, `eval.yaml` and the manifest to `folder`. Empty configs are left out."""
    (folder / "data").mkdir(exist_ok=True)
    listed = {}
    for name, rows in configs.items():
        if rows:
            listed[name] = Config(f"data/{name}.parquet", len(rows))
            fields = row_type(name).__struct_fields__
            schema = pa.schema([(field, _TYPES.get(field, pa.string())) for field in fields])
            columns = zip(*map(msgspec.structs.astuple, rows), strict=True)
            pq.write_table(pa.table(list(columns), schema=schema), folder / listed[name].path)
    manifest = msgspec.structs.replace(
        manifest,
        written_by=WRITTEN_BY,
        configs={name: listed[name] for name in sorted(listed, key=lambda n: ("-" in n, n[0] == "m", n))},
        files={name: sha for name, sha in file_hashes(folder).items() if not name.startswith(f"{REVIEW}/")},
    )
    for name, render in ((CARD, render_card), (EVAL_FILE, render_eval_file)):
        (folder / name).write_text(render(manifest), encoding="utf-8")
        manifest.editable = manifest.editable | {name: file_hash(folder / name)}
    (folder / MANIFEST).write_bytes(msgspec.json.format(msgspec.json.encode(manifest)) + b"\n")
    return manifest
