"""How many of the authors' pairs the builder finds again: python -m benchmarks.recovery EMBEDDER...

The lexicon is each idiom of the release's 36 core files with its gloss (the first, for the few that have
two). The release is IDIOMALIGN_DATA, or is downloaded.
"""

import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

import msgspec

from idiomalign_builder.build import build
from lm_eval_idiomalign.data.benchmark import open_benchmark
from lm_eval_idiomalign.data.rows import Pair
from lm_eval_idiomalign.settings import setting
from lm_eval_idiomalign.text import fold, repaired


def release_lexicon() -> list[dict[str, str]]:
    glosses: dict[tuple[str, str], str] = {}
    for pair in open_benchmark(setting("idiomalign_data")).pairs():
        glosses.setdefault((pair.source_lang, pair.source_idiom), pair.source_gloss)
    return [{"lang": lang, "idiom": idiom, "gloss": gloss} for (lang, idiom), gloss in glosses.items()]


def _alignments(pairs: Iterable[Pair]) -> set[tuple[str, str, str]]:
    return {
        (
            p.direction,
            fold(repaired(p.source_idiom), p.source_lang),
            fold(repaired(p.target_idiom), p.target_lang),
        )
        for p in pairs
        if p.source_lang < p.target_lang
    }


def main(embedders: list[str]) -> None:
    theirs = _alignments(open_benchmark(setting("idiomalign_data")).pairs())
    print("| Embedder | Mutual | Kept | Recovered | Precision |\n| --- | ---: | ---: | ---: | ---: |")
    with tempfile.TemporaryDirectory() as folder:
        lexicon, out = Path(folder, "lexicon.jsonl"), Path(folder, "dataset")
        lexicon.write_bytes(msgspec.json.Encoder().encode_lines(release_lexicon()))
        for embedder in embedders:
            funnel = build([str(lexicon)], out, embedder).build
            assert funnel
            ours = _alignments(open_benchmark(out).pairs())
            mutual, found = sum(pair.mutual for pair in funnel.alignments.values()), len(ours & theirs)
            shares = f"{found / len(theirs):.1%} | {found / len(ours):.1%}"
            print(f"| `{funnel.embedder}` | {mutual:,} | {len(ours):,} | {shares} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
