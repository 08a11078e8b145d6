"""Taking new pairs and people's decisions into a dataset, and rebuilding what depends on them."""

import heapq
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import msgspec

from idiomalign_builder.alignment.vectors import EmbedderSpec
from idiomalign_builder.repo.dataset import Dataset
from idiomalign_builder.sets.making import make_sets, set_embedders
from idiomalign_builder.sources.decisions import (
    Decision,
    ItemDecision,
    PairDecision,
    about_items,
    about_pairs,
    agree,
    merged,
    reviewed,
)
from idiomalign_builder.sources.lexicon import PairKey, Seat, both_keys, idiom_key, pair_key, paired, seats
from lm_eval_idiomalign.core.errors import IdiomAlignError, log
from lm_eval_idiomalign.core.rows import Item, MatchItem, Pair, with_confirmed, with_original_wording
from lm_eval_idiomalign.data.sets import arrangement_of, match_items
from lm_eval_idiomalign.shortcuts.clean import clean_items
from lm_eval_idiomalign.shortcuts.layouts import arranged


def revised(
    dataset: Dataset, decisions: Sequence[Decision], embedder: EmbedderSpec, proposed: Sequence[Pair] = ()
) -> Dataset:
    """The dataset with `decisions` applied and the `proposed` pairs added."""
    old, apart, extra = dataset.all_pairs, dataset.apart, {pair.id for pair in dataset.pairs_extra}
    dataset = _retyped(dataset, decisions)
    decisions = merged([*dataset.decisions, *decisions])
    decided = about_pairs(decisions)
    pairs = _decided_pairs(dataset, proposed, decided)
    pairs = _confirmed(pairs, old, decided)
    before = {pair.id: pair for pair in old}
    # Once a table has brought its language into `pairs`, a pair that a person vouches for follows.
    extra -= {pair.id for pair in dataset.pairs_extra if pair_key(pair) in decided}
    extra |= {pair.id for pair in pairs if {pair.source_lang, pair.target_lang} & apart}
    core = _in_order([pair for pair in pairs if pair.id not in extra], before)
    if not core:
        raise IdiomAlignError(
            "No pair is left for `pairs`. It needs two languages that are not --extra, with a pair that "
            "reaches the cut-off or is ready-made, and that no model or person rejected."
        )
    after = {pair.id: pair for pair in pairs}
    mcq = list(_decided_items(dataset.mcq, [pair for pair in old if pair.id not in after], decisions))
    # Sets are arranged anew where they lost a pair or its confirmation, or where a review gave them one.
    in_sets = {item.id for item in dataset.match}
    weakened = (p for p in old if p.id not in after or (p.confirmed and not after[p.id].confirmed))
    stale = {p.language_pair for p in weakened if p.id in in_sets}
    stale |= {p.language_pair for p in pairs if before.get(p.id) != p and _by_review(p, decided)}
    return replace(
        dataset,
        pairs=core,
        pairs_extra=_in_order([pair for pair in pairs if pair.id in extra], before),
        mcq=mcq,
        mcq_clean=dataset.mcq_clean if mcq == dataset.mcq else clean_items(mcq),
        match=_sets(core, dataset.match, stale, embedder),
        decisions=decisions,
    )


def _retyped(dataset: Dataset, decisions: Sequence[Decision]) -> Dataset:
    """Without the pairs whose typed idiom `decisions` withdraw or correct. A corrected one comes back."""
    earlier = about_pairs(dataset.decisions)
    changed = {
        key: decision
        for key, decision in about_pairs(reviewed(decisions)).items()
        if key in earlier and earlier[key].typed and not agree(decision, earlier[key])
    }
    if not changed:
        return dataset
    gone = {idiom.key for key in changed for idiom in earlier[key].typed}
    idioms = [idiom for idiom in dataset.idioms if idiom.key not in gone]
    return replace(
        dataset,
        idioms=sorted({*idioms, *(idiom for d in changed.values() if d.accepted for idiom in d.typed)}),
        pairs=[pair for pair in dataset.pairs if pair_key(pair) not in changed],
        pairs_extra=[pair for pair in dataset.pairs_extra if pair_key(pair) not in changed],
    )


def _sets(
    pairs: Sequence[Pair], earlier: Sequence[MatchItem], stale: Collection[str], embedder: EmbedderSpec
) -> list[MatchItem]:
    """Arrange the `stale` and the new language pairs. Without the local models, keep the earlier sets."""
    keep = [item for item in earlier if item.language_pair not in stale]
    try:
        return make_sets(pairs, lambda: set_embedders(embedder), keep)
    except IdiomAlignError as error:
        log.warning(
            "No new balanced sets were made. %s\nThen `idiomalign build --extend DIR --out DIR` adds them.",
            error,
        )
        return match_items(arrangement_of(earlier), pairs)


def _decided_pairs(
    dataset: Dataset, proposed: Sequence[Pair], decided: Mapping[PairKey, PairDecision]
) -> list[Pair]:
    """An accepted pair takes the place of a proposed one. Only a review can unseat an existing pair."""
    if not decided:
        return [*dataset.all_pairs, *proposed]
    existing = set(map(pair_key, dataset.all_pairs))
    present = existing | set(map(pair_key, proposed))
    added = list(_accepted_pairs(dataset, [d for key, d in decided.items() if key not in present]))
    accepted = {key for key in (*present, *map(pair_key, added)) if key in decided and decided[key].accepted}
    taken = {seat for key in accepted for seat in seats(key)}
    taken_by_review = {seat for key in accepted - existing if not decided[key].table for seat in seats(key)}

    def staying(pairs: Iterable[Pair], lost: set[Seat]) -> Iterator[Pair]:
        for pair in pairs:
            key = pair_key(pair)
            if decided[key].accepted if key in decided else lost.isdisjoint(seats(key)):
                yield pair

    return [*staying(dataset.all_pairs, taken_by_review), *staying(proposed, taken), *added]


def _accepted_pairs(dataset: Dataset, decisions: Sequence[PairDecision]) -> Iterator[Pair]:
    """A decision about an idiom or a language that the dataset no longer has is kept, and waits."""
    brought = (idiom for d in decisions for idiom in (d.first, d.second) if idiom.gloss)
    known = {idiom.key: idiom for idiom in brought if idiom.lang in dataset.languages} | dataset.known
    for decision in decisions:
        if decision.accepted and all(key in known for key in decision.key):
            typed = {idiom.key: idiom for idiom in decision.typed if idiom.key not in dataset.known}
            a, b = (typed.get(key, known[key]) for key in decision.key)
            yield from paired(a, b)


def _confirmed(
    pairs: Sequence[Pair], old: Sequence[Pair], decided: Mapping[PairKey, PairDecision]
) -> list[Pair]:
    """Set `confirmed`. An existing pair's changes only if a review changed a partner of one of its idioms."""
    before, after = {pair.id for pair in old}, {pair.id for pair in pairs}
    changed = [pair for pair in old if pair.id not in after]
    changed += [pair for pair in pairs if pair.id not in before and _by_review(pair, decided)]
    touched = {key for pair in changed for key in pair_key(pair)}
    # New pairs spell an idiom without the release's mojibake.
    backed = with_confirmed(
        [msgspec.structs.replace(with_original_wording(p), confirmed=False) for p in pairs]
    )
    marked = []
    for pair, third in zip(pairs, backed, strict=True):
        key = pair_key(pair)
        mark = pair.confirmed if pair.id in before and touched.isdisjoint(key) else third.confirmed
        marked.append(msgspec.structs.replace(pair, confirmed=mark or pair.stated or key in decided))
    return marked


def _by_review(pair: Pair, decided: Mapping[PairKey, PairDecision]) -> bool:
    decision = decided.get(pair_key(pair))
    return decision is not None and not decision.table


def _in_order(pairs: Sequence[Pair], before: Collection[str]) -> list[Pair]:
    """Existing rows keep their order. New ones go by id, a hash, so that --limit takes a fair sample."""

    def place(pair: Pair) -> tuple[str, str]:
        return pair.direction, pair.id

    new = sorted((pair for pair in pairs if pair.id not in before), key=place)
    return list(heapq.merge((pair for pair in pairs if pair.id in before), new, key=place))


def _decided_items(
    items: Sequence[Item], removed: Sequence[Pair], decisions: Sequence[Decision]
) -> Iterator[Item]:
    decided = about_items(decisions)
    # The release spells some idioms in one way in its pairs and in another in its items.
    ids, keys = {pair.pair_id for pair in removed}, set(map(pair_key, removed))
    for item in items:
        idioms = idiom_key(item.source_lang, item.source_idiom), idiom_key(item.target_lang, item.reference)
        if item.pair_id in ids or both_keys(*idioms) in keys:
            continue
        if item.id not in decided:
            yield item
        elif decided[item.id].accepted:
            yield with_options(item, decided[item.id])


def with_options(item: Item, decision: ItemDecision) -> Item:
    options = tuple(decision.options.get(kind, item.reference) for kind in item.option_types)
    if options == item.options:
        return item
    answer = item.option_types.index("reference")
    return arranged(msgspec.structs.replace(item, options=options, answer=answer), item.option_types)
