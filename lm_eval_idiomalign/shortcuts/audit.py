"""A dataset's defects and question-blind baselines, with a verdict."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.rows import OPTION_TYPES, SET_SIZE, Item, MatchItem, by_direction
from lm_eval_idiomalign.embedding import Embedder
from lm_eval_idiomalign.shortcuts import rules
from lm_eval_idiomalign.shortcuts.classifier import classifier_scores
from lm_eval_idiomalign.shortcuts.defects import Defect, item_defects, pair_defects, set_defects
from lm_eval_idiomalign.shortcuts.matchers import SURFACE_MATCHERS, embedder_matcher, matcher_tables
from lm_eval_idiomalign.shortcuts.picking import CHANCE, PICKERS
from lm_eval_idiomalign.shortcuts.rules import MILLION, WHOLE, Tally, by_subgroup

FORMAT = 1
LIMIT = 0.28
SURFACE_LIMIT = 0.30
OVERALL = "all"
CLASSIFIER = "options-only classifier"
STYLE_CLASSIFIER = "options-only classifier, never trained on a text that it is tested on"
_STANDARD_ERRORS = 4
"""Standard errors allowed. Thousands of scores are tested, so with fewer a sound dataset would often fail."""


class RuleScore(msgspec.Struct, frozen=True):
    by_items: float
    by_directions: float
    too_high: bool = False
    """Either mean is over the limit, and further from chance than luck explains."""


class Baseline(msgspec.Struct, frozen=True):
    name: str
    held: bool
    """Whether the clean set keeps this rule under the limit. Only such rules decide the verdict."""
    scores: dict[str, RuleScore]
    """By subgroup, and over all items."""


class OptionAudit(msgspec.Struct, frozen=True):
    subgroups: dict[str, int]
    positions: dict[str, list[int]]
    """How often the key, and each type of distractor, stands at A, B, C and D."""
    with_reverse: int
    commonest_distractor: tuple[str, int]
    baselines: list[Baseline]


class MatcherScore(msgspec.Struct, frozen=True):
    name: str
    picking: str
    held: bool
    """Whether it decides the verdict. An embedder does not: it knows some idioms."""
    by_items: float
    by_directions: float
    directions: dict[str, float]


class SetAudit(msgspec.Struct, frozen=True):
    directions: dict[str, int]
    """The number of items in each."""
    opaque: int
    matchers: list[MatcherScore]


class ConfigAudit(msgspec.Struct, frozen=True):
    passed: bool
    failures: list[str]
    rows: int
    defects: list[Defect]
    options: OptionAudit | None
    sets: SetAudit | None


class Audit(msgspec.Struct, frozen=True):
    format: int
    passed: bool
    limit: float
    configs: dict[str, ConfigAudit]

    @property
    def failures(self) -> list[str]:
        return [f"{name}: {text}" for name, config in self.configs.items() for text in config.failures]


def audit(
    configs: Mapping[str, Sequence[Any]], *, classifier: bool = True, embedders: Sequence[Embedder] = ()
) -> Audit:
    """Audit each config's rows. All must be free of errors, and of held rules that score too high.

    `embedders` are measured as players of balanced sets.
    """
    found = {name: _config_audit(rows, classifier, embedders) for name, rows in configs.items() if rows}
    if not found:
        raise IdiomAlignError("The dataset has no rows to audit")
    return Audit(FORMAT, all(config.passed for config in found.values()), LIMIT, found)


def _config_audit(rows: Sequence[Any], classifier: bool, embedders: Sequence[Embedder]) -> ConfigAudit:
    options, sets = None, None
    if isinstance(rows[0], MatchItem):
        defects = set_defects(rows)
        sets = None if defects[0].count else _set_audit(rows, embedders)
    elif isinstance(rows[0], Item):
        defects, options = item_defects(rows), _options(rows, classifier)
    else:
        defects = pair_defects(rows)
    failures = [
        f"{defect.description}: {defect.count:,} of {defect.of:,} {defect.unit}."
        for defect in defects
        if defect.count and defect.severity == "error"
    ]
    failures += _shortcuts(options.baselines) if options else []
    failures += _surface_shortcuts(sets) if sets else []
    return ConfigAudit(not failures, failures, len(rows), defects, options, sets)


def _shortcuts(baselines: Sequence[Baseline]) -> Iterator[str]:
    high = [
        (max(score.by_items, score.by_directions), baseline.name, group)
        for baseline in baselines
        for group, score in baseline.scores.items()
        if baseline.held and score.too_high
    ]
    for share, name, group in sorted(high, reverse=True):
        yield f"The rule '{name}' scores {share:.1%} on {group}."


def _options(items: Sequence[Item], classifier: bool) -> OptionAudit:
    groups = by_subgroup(items)
    positions = {"key": Counter(item.answer for item in items)}
    for kind in OPTION_TYPES[1:]:
        positions[kind] = Counter(item.option_types.index(kind) for item in items)
    asked = {(item.pair_id, item.source_lang) for item in items}
    distractors = Counter(option for item in items for option in item.options if option != item.reference)
    return OptionAudit(
        subgroups={name: len(group) for name, group in groups.items()},
        positions={name: [counts[place] for place in range(4)] for name, counts in positions.items()},
        with_reverse=sum((item.pair_id, item.target_lang) in asked for item in items),
        commonest_distractor=min(distractors.items(), key=lambda each: (-each[1], each[0]), default=("", 0)),
        baselines=_baselines(groups, classifier),
    )


def _baselines(groups: Mapping[str, Sequence[Item]], classifier: bool) -> list[Baseline]:
    baselines: dict[str, Baseline] = {}
    for group, items in groups.items():
        for name, held, score in _subgroup_scores(items, classifier):
            baselines.setdefault(name, Baseline(name, held, {})).scores[group] = score
    sizes = [len(items) for items in groups.values()]
    directions = [len({item.direction for item in items}) for items in groups.values()]
    for baseline in baselines.values():
        scores = list(baseline.scores.values())
        baseline.scores[OVERALL] = RuleScore(
            float(np.average([score.by_items for score in scores], weights=sizes)),
            float(np.average([score.by_directions for score in scores], weights=directions)),
        )
    return list(baselines.values())


def _subgroup_scores(items: Sequence[Item], classifier: bool) -> Iterator[tuple[str, bool, RuleScore]]:
    held, measured = rules.all_rules(items)
    names, picks = [rule.name for rule in held + measured], rules.stacked(held + measured)
    tally = Tally(items)
    totals = tally.totals(rules.twelfths(picks, rules.answers(items))) / WHOLE
    both = classifier_scores(items, style_only=(False, True)) if classifier else ()
    for name, scores in zip((CLASSIFIER, STYLE_CLASSIFIER), both, strict=False):
        # The classifier's luck is that of a rule that always picks one option.
        names, picks = [*names, name], np.vstack([picks, np.ones_like(picks[0])])
        totals = np.vstack([totals, np.bincount(tally.directions, scores)])
    means = np.array([totals.sum(1) / len(items), (totals / tally.sizes).mean(1)])
    too_high = means > np.maximum(LIMIT, tally.ceilings(rules.luck(picks), _STANDARD_ERRORS) / MILLION)
    for row, name in enumerate(names):
        by_items, by_directions = means[:, row].tolist()
        yield name, row < len(held), RuleScore(by_items, by_directions, bool(too_high[:, row].any()))


def _set_audit(items: Sequence[MatchItem], embedders: Sequence[Embedder]) -> SetAudit:
    """What players that see the source idiom, but know no idioms, score on balanced `items`."""
    directions = by_direction(items)
    matchers = SURFACE_MATCHERS | {each.name: embedder_matcher(each, items) for each in embedders}
    sizes = {direction: len(own) for direction, own in directions.items()}
    scores = []
    for name, matcher in matchers.items():
        tables = {direction: matcher_tables(own, matcher) for direction, own in directions.items()}
        for picking, pick in PICKERS.items():
            means = {direction: float(pick(own).mean()) for direction, own in tables.items()}
            values = list(means.values())
            overall = float(np.average(values, weights=list(sizes.values()))), float(np.mean(values))
            scores.append(MatcherScore(name, picking, name in SURFACE_MATCHERS, *overall, means))
    return SetAudit(sizes, sum(item.opaque for item in items), scores)


def _surface_shortcuts(found: SetAudit) -> Iterator[str]:
    # One-to-one guessing varies most: by one item a set, and alike in the set's two directions.
    sets = sum(found.directions.values()) / SET_SIZE / 2
    limit = max(SURFACE_LIMIT, CHANCE + _STANDARD_ERRORS / SET_SIZE / math.sqrt(sets))
    for score in found.matchers:
        if score.held and score.by_items > limit:
            yield f"Matching by {score.name} ({score.picking}) scores {score.by_items:.1%}."
