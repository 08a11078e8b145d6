"""What became of one idiom in a build."""

from pathlib import Path

import pyarrow.parquet as pq

from idiomalign_builder.alignment.records import CANDIDATES, CHECKS, LEXICON, REJECTS, PairCheck, read_lines
from idiomalign_builder.sources.decisions import about_pairs, read_decisions
from idiomalign_builder.sources.lexicon import Idiom, Reject, idiom_key
from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.data.repo import read_config, read_manifest


def explain(folder: Path, text: str, ranks: int) -> list[str]:
    """As lines to print: the embedder's candidates, then what a model, a person or a gloss said."""
    read_manifest(folder)
    if not (folder / CANDIDATES).is_file():
        raise IdiomAlignError(f"{folder} has no {CANDIDATES}: only the folder that `build` wrote has one.")
    lexicon = read_lines(folder / LEXICON, Idiom)
    glosses = {(idiom.lang, idiom.text): idiom.gloss for idiom in lexicon}
    lines = [
        f"{reject.lang} {reject.idiom}: rejected as {reject.reason}. {reject.detail}".rstrip()
        for reject in read_lines(folder / REJECTS, Reject)
        if idiom_key(reject.lang, reject.idiom) == idiom_key(reject.lang, text)
    ]
    for idiom in lexicon:
        if idiom.key == idiom_key(idiom.lang, text):
            lines.append(f"{idiom.lang} {idiom.text}: {idiom.gloss}")
            wanted = [
                ("source_lang", "=", idiom.lang),
                ("source_idiom", "=", idiom.text),
                ("rank", "<=", ranks),
            ]
            for row in pq.read_table(folder / CANDIDATES, filters=wanted).to_pylist():
                target = row["target_lang"], row["target_idiom"]
                verdict = f"{row['rank']:>2} {row['score']:.3f} {row['outcome']:<12}"
                lines.append(f"  {target[0]} {verdict} {target[1]}: {glosses.get(target, '')}")
    checked = [(check, f"{check.model}: {check.verdict}") for check in read_lines(folder / CHECKS, PairCheck)]
    decided = [
        (d, "accepted" if d.accepted else "rejected") for d in about_pairs(read_decisions(folder)).values()
    ]
    for pair, said in (*checked, *decided):
        if any(idiom_key(lang, text) in pair.key for lang, _ in pair.key):
            lines.append(f"{pair}: {said}")
    lines += [
        f"{pair.source_idiom} = {pair.target_idiom}: stated"
        for pair in (*read_config(folder, "pairs"), *read_config(folder, "pairs_extra"))
        if pair.stated and idiom_key(pair.source_lang, pair.source_idiom) == idiom_key(pair.source_lang, text)
    ]
    if not lines:
        raise IdiomAlignError(f"{text!r} is not among the idiom entries of this build's languages.")
    return lines
