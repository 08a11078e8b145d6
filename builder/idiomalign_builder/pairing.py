"""The pairs that the glosses, an embedder and a model that checks them propose for a dataset's new idioms."""

from collections import Counter
from collections.abc import Collection, Sequence
from itertools import combinations
from pathlib import Path

from msgspec.structs import replace

from idiomalign_builder.alignment.align import MutualScores, align_all
from idiomalign_builder.alignment.checking import check_pairs
from idiomalign_builder.alignment.plots import PLOTS, plot_scores
from idiomalign_builder.alignment.records import PairCheck, recording_candidates
from idiomalign_builder.alignment.stated import stated_pairs
from idiomalign_builder.repo.dataset import Dataset
from idiomalign_builder.sources.lexicon import Idiom, pair_key, paired, seats
from idiomalign_builder.writer import Writer
from lm_eval_idiomalign.core.rows import Pair
from lm_eval_idiomalign.data.repo import Alignment
from lm_eval_idiomalign.embedding import Embedder


def open_language_pairs(
    base: Dataset, new: Sequence[Idiom], chosen: Collection[str], named: bool
) -> set[str]:
    """The language pairs to align: those with a new idiom and, if `named` in --lang, any never aligned."""
    grown, done = {idiom.lang for idiom in new}, _aligned_before(base)
    return {
        "-".join(langs)
        for langs in combinations(sorted(chosen), 2)
        if not grown.isdisjoint(langs) or (named and "-".join(langs) not in done)
    }


def pair_up(
    staging: Path,
    base: Dataset,
    new: Sequence[Idiom],
    wanted: Collection[str],
    embedder: Embedder,
    model: Writer | None,
    paper_rule: bool,
) -> tuple[list[Pair], dict[str, Alignment], list[PairCheck]]:
    """Align the language pairs in `wanted`, and leave their candidates and plots in `staging`."""
    done, old = _aligned_before(base), set(base.idioms)
    taken = {
        seat for pair in base.all_pairs if pair.language_pair in wanted for seat in seats(pair_key(pair))
    }

    def is_open(a: Idiom, b: Idiom) -> bool:
        """Existing idioms stay in the search as rivals, but keep their partners, or their lack of one."""
        is_new = a not in old or b not in old or f"{a.lang}-{b.lang}" not in done
        return is_new and (not taken or taken.isdisjoint(seats((a.key, b.key))))

    idioms = [*base.idioms, *new]
    stated = [] if paper_rule else list(stated_pairs(idioms, wanted, is_open))
    pairs = [replace(pair, stated=True) for two in stated for pair in paired(*two)]
    taken.update(*(seats((a.key, b.key)) for a, b in stated))
    mutual, results = Counter[str](), dict[str, MutualScores]()
    found = align_all(idioms, embedder, wanted, is_open, paper_rule)
    for aligned in recording_candidates(staging, found, base.carried, wanted):
        pairs += aligned.pairs()
        mutual[aligned.name] = sum(outcome != "settled" for outcome in aligned.outcomes.values())
        results[aligned.name] = aligned.scores
    plot_scores(staging, results, sum(name.startswith(PLOTS) for name in base.carried))

    checks = check_pairs(pairs, model) if model else []
    refused = {check.key for check in checks if check.refused}
    pairs = [pair for pair in pairs if not refused or pair_key(pair) not in refused]
    kept = Counter((pair.language_pair, pair.stated) for pair in pairs if pair.source_lang < pair.target_lang)
    dropped = Counter(f"{check.first.lang}-{check.second.lang}" for check in checks if check.refused)
    alignments = {
        name: Alignment(
            mutual[name], kept[name, False], own.cutoff, own.is_fixed, dropped[name], kept[name, True]
        )
        for name, own in results.items()
    }
    return pairs, alignments, checks


def _aligned_before(base: Dataset) -> set[str]:
    tried = {name for funnel in base.manifest.funnels for name in funnel.alignments}
    return tried | {pair.language_pair for pair in base.all_pairs}
