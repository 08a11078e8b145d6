"""How many of the authors' pairs the builder finds again: python -m benchmarks.recovery EMBEDDER...

The lexicon is each idiom of the release's 36 core files with its gloss (the first, for the few that have
two). The release is IDIOMALIGN_DATA, or is downloaded.
"""

import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

import msgspec
import pyarrow.parquet as pq

from idiomalign_builder.alignment.records import CANDIDATES
from idiomalign_builder.build import build
from lm_eval_idiomalign.core.settings import setting
from lm_eval_idiomalign.core.text import comparison_form, fix_mojibake
from lm_eval_idiomalign.data.benchmark import open_benchmark


def release_lexicon() -> list[dict[str, str]]:
    glosses: dict[tuple[str, str], str] = {}
    for pair in open_benchmark(setting("idiomalign_data")).pairs():
        glosses.setdefault((pair.source_lang, pair.source_idiom), pair.source_gloss)
    return [{"lang": lang, "idiom": idiom, "gloss": gloss} for (lang, idiom), gloss in glosses.items()]


def _alignments(rows: Iterable[dict[str, str]]) -> set[tuple[str, ...]]:
    def side(row: dict[str, str], name: str) -> tuple[str, str]:
        return row[f"{name}_lang"], comparison_form(fix_mojibake(row[f"{name}_idiom"]), row[f"{name}_lang"])

    return {
        side(row, "source") + side(row, "target") for row in rows if row["source_lang"] < row["target_lang"]
    }


def main(embedders: list[str]) -> None:
    theirs = _alignments(map(msgspec.structs.asdict, open_benchmark(setting("idiomalign_data")).pairs()))
    print("| Embedder | Pairs kept | Recovered | Precision | Recovered before the cut-off |")
    print("| --- | ---: | ---: | ---: | ---: |")
    with tempfile.TemporaryDirectory() as folder:
        lexicon, out = Path(folder, "lexicon.jsonl"), Path(folder, "dataset")
        lexicon.write_bytes(msgspec.json.Encoder().encode_lines(release_lexicon()))
        for embedder in embedders:
            build([str(lexicon)], out, embedder, paper_rule=True)
            kept, mutual = (
                _alignments(
                    pq.read_table(out / CANDIDATES, filters=[("outcome", "in", outcomes)]).to_pylist()
                )
                for outcomes in (["kept"], ["kept", "below_cutoff"])
            )
            found = len(kept & theirs)
            shares = found / len(theirs), found / len(kept), len(mutual & theirs) / len(theirs)
            print(f"| `{embedder}` | {len(kept):,} |", *(f"{share:.1%} |" for share in shares), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
