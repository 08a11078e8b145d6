"""What a build did, as lines to print."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from idiomalign_builder.sources.lexicon import Reject
from lm_eval_idiomalign.core.languages import language_name
from lm_eval_idiomalign.data.repo import Alignment, Build, Manifest


def reason_counts(rejects: Iterable[Reject]) -> dict[str, int]:
    return dict(Counter(reject.reason for reject in rejects).most_common())


def counts_text(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {reason}" for reason, count in counts.items())


def funnel_lines(funnel: Build) -> Iterator[str]:
    yield f"{'Language':<30}{'Entries':>9}{'Single-sense':>14}"
    for lang, entries in funnel.entries.items():
        yield f"{f'{language_name(lang)} ({lang})':<30}{entries:>9,}{funnel.single_sense[lang]:>14,}"
    if funnel.rejected:
        yield f"Rejected: {counts_text(funnel.rejected)}"
    pairs = funnel.alignments.values()
    yield f"\n{'Pair':<30}{'Stated':>9}{'Mutual':>9}{'Kept':>9}{'Cut-off':>10}"
    for name, pair in funnel.alignments.items():
        names = "-".join(map(language_name, name.split("-")))
        fixed = " (fixed)" if pair.fixed_cutoff else ""
        yield f"{names:<30}{_counts(pair)}{pair.cutoff or 0:>10.3f}{fixed}"
    yield f"{'all':<30}{_counts(*pairs)}"
    if any(pair.fixed_cutoff for pair in pairs):
        yield "A fixed cut-off is used where there are too few scores for the paper's ten bins."
    if funnel.checker:
        refused = sum(pair.refused for pair in pairs)
        yield f"{funnel.checker} rejected {refused:,} pairs, and gave no verdict on {funnel.unchecked:,}."


def _counts(*pairs: Alignment) -> str:
    return "".join(f"{sum(getattr(p, step) for p in pairs):>9,}" for step in ("stated", "mutual", "kept"))


def summary_lines(manifest: Manifest) -> Iterator[str]:
    for source in manifest.sources:
        if source.pairs:
            yield f"{source.pairs:,} ready-made pairs are from {source.name}."
    for person in manifest.reviewers:
        yield (
            f"Decisions{f' by {person.credit}' if person.credit else ''}: {person.pairs_accepted:,} pairs "
            f"accepted and {person.pairs_rejected:,} rejected; {person.items_accepted:,} items accepted and "
            f"{person.items_rejected:,} rejected."
        )
    for name, config in manifest.configs.items():
        if "-" not in name:
            yield f"{name:<12}{config.rows:>8,} rows"
