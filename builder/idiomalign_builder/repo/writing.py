"""The layout of a dataset repo, which every command that makes or changes one writes."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from idiomalign_builder.alignment.records import REVIEW
from idiomalign_builder.repo.card import CARD, EVAL_FILE, render_card, render_eval_file
from lm_eval_idiomalign import __version__
from lm_eval_idiomalign.core.rows import PAIR_TEXTS, Answers, Pair, Row, grouped_by, repaired
from lm_eval_idiomalign.data.repo import MANIFEST, UNREPAIRED, Config, Manifest
from lm_eval_idiomalign.files.folders import file_hash, file_hashes

KIND = "dataset"
WRITTEN_BY = f"lm-eval-idiomalign {__version__}"

_TYPES = {"score": pa.float64(), "accepted": pa.list_(pa.string()), UNREPAIRED: pa.list_(pa.string())}
"""Of the columns that can be empty throughout. Arrow infers the others."""


def pair_configs(pairs: Sequence[Pair], extra: Sequence[Pair]) -> dict[str, Sequence[Row | Answers]]:
    """`pairs`, `pairs_extra`, and both directions of each language pair."""
    by_languages = grouped_by([*pairs, *extra], lambda pair: pair.language_pair)
    return {"pairs": pairs, "pairs_extra": extra, **dict(sorted(by_languages.items()))}


def write_repo(folder: Path, manifest: Manifest, configs: Mapping[str, Sequence[Row | Answers]]) -> Manifest:
    """Add `configs`, the card, `eval.yaml` and the manifest to `folder`. Empty configs are left out."""
    (folder / "data").mkdir(exist_ok=True)
    listed = {}
    for name, rows in configs.items():
        if rows:
            listed[name] = Config(f"data/{name}.parquet", len(rows))
            cells = list(map(_cells, rows))
            columns = {key: pa.array([row[key] for row in cells], _TYPES.get(key)) for key in cells[0]}
            pq.write_table(pa.table(columns), folder / listed[name].path)
    manifest = msgspec.structs.replace(
        manifest,
        written_by=WRITTEN_BY,
        configs={name: listed[name] for name in sorted(listed, key=lambda n: ("-" in n, n[0] != "p", n))},
        files={name: sha for name, sha in file_hashes(folder).items() if not name.startswith(f"{REVIEW}/")},
    )
    for name, render in ((CARD, render_card), (EVAL_FILE, render_eval_file)):
        (folder / name).write_text(render(manifest), encoding="utf-8")
        manifest.editable = manifest.editable | {name: file_hash(folder / name)}
    (folder / MANIFEST).write_bytes(msgspec.json.format(msgspec.json.encode(manifest)) + b"\n")
    return manifest


def _cells(row: Row | Answers) -> dict[str, object]:
    if not isinstance(row, Pair):
        return msgspec.structs.asdict(row)
    shown = repaired(row)
    texts = None if shown == row else [getattr(row, name) for name in PAIR_TEXTS]
    return msgspec.structs.asdict(shown) | {UNREPAIRED: texts}
