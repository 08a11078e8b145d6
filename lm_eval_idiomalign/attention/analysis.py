"""The whole analysis: replies and anchoring, then the ablation, then the summary and its figures."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow.parquet as pq
from tqdm import tqdm

from lm_eval_idiomalign.attention import ablation, figures, statistics, tables
from lm_eval_idiomalign.attention.anchoring import anchor
from lm_eval_idiomalign.attention.model import Subject
from lm_eval_idiomalign.attention.summary import (
    SUMMARY,
    Ablation,
    Correlation,
    Overlap,
    Settings,
    Summary,
    findings,
)
from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.rows import Pair, rows_digest
from lm_eval_idiomalign.core.signature import Signature
from lm_eval_idiomalign.generation.prompts import CONDITIONS, IdiomPrompt
from lm_eval_idiomalign.generation.scorer import GenerationEvidence, IdiomScorer
from lm_eval_idiomalign.shortcuts.flaws import gloss_leaks

_BATCHES_AT_ONCE = 4


def analyse(
    subject: Subject,
    scorer: IdiomScorer,
    pairs: Sequence[Pair],
    settings: Settings,
    folder: Path,
    data: Signature,
) -> Summary:
    """Analyse `pairs` and write the results into `folder`. `data` says where the pairs are from."""
    if settings.controls:
        ablation.check_blocking(subject)
    maps, overlaps, gains = _measure(subject, scorer, pairs, settings, folder)
    clusters = [pair.pair_id for pair in pairs]
    items = _read_items(folder / "items.parquet")
    answered = _answered(items, gains, pairs)
    top = statistics.salient(maps["gloss_gloss"], settings.blocked_share)
    without, given = maps["idiom_nogloss"], maps["idiom_gloss"]
    layers = [statistics.by_layer(values, subject.layer_of) for values in (without, given)]
    summary = Summary(
        model=subject.name,
        pairs=len(pairs),
        signature={
            **data,
            "sample": rows_digest(pairs),
            **subject.signature(),
            **IdiomPrompt().signed,
            **scorer.signed,
        },
        settings=settings,
        means={
            condition: {name: statistics.mean(values, clusters) for name, values in columns.items()}
            for condition, columns in items.items()
        },
        heads=_overlap(without, given, overlaps[:, 0], clusters, settings.salient_share),
        layers=_overlap(layers[0], layers[1], overlaps[:, 1], clusters, settings.salient_share),
        correlations=list(_correlations(answered, settings.seed)),
        ablation=_ablate(subject, pairs, top, settings, folder) if settings.controls else None,
    )
    heads = {
        "layer": subject.layer_of.astype(np.int16),
        "head": subject.head_of.astype(np.int16),
        **maps,
        "salient_nogloss": statistics.salient(without, settings.salient_share),
        "salient_gloss": statistics.salient(given, settings.salient_share),
        "blocked": top & bool(settings.controls),
    }
    with tables.parquet(folder / "heads.parquet") as append:
        append(heads)
    captions = figures.draw(summary, heads, answered, folder)
    summary = msgspec.structs.replace(summary, findings=findings(summary), figures=captions)
    (folder / SUMMARY).write_bytes(msgspec.json.format(msgspec.json.encode(summary)) + b"\n")
    return summary


def _parts(pairs: Sequence[Pair], settings: Settings, job: str) -> Iterator[Sequence[Pair]]:
    size = settings.batch_size * _BATCHES_AT_ONCE // len(CONDITIONS)
    with tqdm(total=len(pairs), desc=job, unit="pair") as progress:
        for start in range(0, len(pairs), size):
            yield (part := pairs[start : start + size])
            progress.update(len(part))


def _measure(
    subject: Subject, scorer: IdiomScorer, pairs: Sequence[Pair], settings: Settings, folder: Path
) -> tuple[dict[str, Any], Any, Any]:
    """Each head's mean anchoring by measure and condition; each pair's two overlaps; its `key_acc_gain`."""
    sums = {name: np.zeros((len(CONDITIONS), len(subject.layer_of))) for name in tables.MEASURES}
    overlaps: list[list[float]] = []
    gains: list[float | None] = []
    with (
        tables.parquet(folder / "anchoring.parquet") as append_heads,
        tables.parquet(folder / "items.parquet") as append_items,
    ):
        for part in _parts(pairs, settings, "Anchoring"):
            questions = [(pair, condition) for pair in part for condition in CONDITIONS]
            results = anchor(
                subject, questions, max_new_tokens=settings.max_new_tokens, batch_size=settings.batch_size
            )
            if not overlaps and not any(result.answer for result in results):
                raise IdiomAlignError(
                    f"None of the first {len(results)} replies holds an answer. If the model thinks or "
                    f"explains first, raise --max-new-tokens. One reply: {results[0].reply[:80]!r}"
                )
            measured = tables.measures(results)
            append_heads(tables.head_columns(subject, questions, measured))
            replies = iter(result.reply for result in results)
            evidence = scorer.measure(
                part, [GenerationEvidence.of(p, [next(replies), next(replies)]) for p in part]
            )
            if scorer.embedder:  # It keeps the vectors that it compares, so memory would follow the pairs.
                scorer.embedder.forget()
            both = scorer.score(part, evidence, {})
            scores = [
                {name: own.get(f"{name}_{at}") for name in tables.SCORES} for own in both for at in CONDITIONS
            ]
            append_items(tables.item_columns(questions, results, measured, scores))
            gains += [own.get("key_acc_gain") for own in both]
            for name, values in measured.items():
                sums[name] += values.reshape(len(part), len(CONDITIONS), -1).sum(0, dtype=float)
            for heads in measured["idiom"].reshape(len(part), len(CONDITIONS), -1):
                layers = [statistics.by_layer(values, subject.layer_of) for values in heads]
                overlaps.append(
                    [statistics.jaccard(a, b, settings.salient_share) for a, b in (heads, layers)]
                )
    maps = {
        f"{name}_{condition}": total / len(pairs)
        for name, totals in sums.items()
        for condition, total in zip(CONDITIONS, totals, strict=True)
        if not np.isnan(total).all()
    }
    return maps, np.array(overlaps), np.array(gains, float)


def _read_items(path: Path) -> dict[str, dict[str, Any]]:
    """The numbers of items.parquet, by condition and column, in the order of the pairs."""
    table = pq.read_table(path, columns=[*tables.MEASURES, *tables.SCORES, "located"])
    columns = {
        name: table[name].to_numpy().reshape(-1, len(CONDITIONS)).astype(float) for name in table.column_names
    }
    return {
        condition: {
            name: values[:, i] for name, values in columns.items() if not np.isnan(values[:, i]).all()
        }
        for i, condition in enumerate(CONDITIONS)
    }


def _overlap(without: Any, given: Any, per_item: Any, clusters: Sequence[str], share: float) -> Overlap:
    size = int(statistics.salient(without, share).sum())
    return Overlap(
        salient=size,
        of=len(without),
        chance=statistics.chance_jaccard(size, len(without)),
        overall=statistics.jaccard(without, given, share),
        per_item=statistics.mean(per_item, clusters),
    )


def _answered(items: dict[str, dict[str, Any]], gains: Any, pairs: Sequence[Pair]) -> dict[str, Any]:
    """The with-gloss columns of the pairs that got an answer.

    A reply without one scores 0 and is measured over all its words, so it would fake a correlation.
    """
    given = items["gloss"]
    columns = {
        **given,
        "key_acc_gain": gains,
        "pair_id": np.array([pair.pair_id for pair in pairs]),
        "target_lang": np.array([pair.target_lang for pair in pairs]),
    }
    return {name: values[given["located"] == 1] for name, values in columns.items()}


def _correlations(items: dict[str, Any], seed: int) -> Iterator[Correlation]:
    for anchoring in ("gloss_relative", "gloss"):
        for score in ("key_acc", "mean_sim", "key_acc_gain"):
            own = {name: values[~np.isnan(items[score])] for name, values in items.items()}
            pooled, within = (
                statistics.correlation(own[anchoring], own[score], own["pair_id"], groups, seed)
                for groups in (None, own["target_lang"])
            )
            yield Correlation(anchoring, score, len(own[score]), pooled, within)


def _ablate(
    subject: Subject, pairs: Sequence[Pair], top: ablation.Heads, settings: Settings, folder: Path
) -> Ablation:
    # Here the reference's length, not the gloss's, decides the padding.
    pairs = sorted(pairs, key=lambda pair: len(pair.target_idiom.encode()))
    parts = []
    for part in _parts(pairs, settings, "Ablation"):
        sets = np.stack([ablation.head_sets(top, pair, settings.controls, settings.seed) for pair in part])
        parts.append(ablation.likelihoods(subject, part, sets, settings.batch_size))
    found = np.concatenate(parts)
    drops = found[:, [ablation.INTACT]] - found
    columns = {
        "intact": found[:, ablation.INTACT],
        "top": drops[:, ablation.TOP],
        "random": drops[:, ablation.RANDOM].mean(1),
        "all": drops[:, ablation.ALL],
    }
    clusters = [pair.pair_id for pair in pairs]
    leaks = np.array([gloss_leaks(pair) for pair in pairs])
    difference = columns["top"] - columns["random"]
    unleaked = np.where(leaks, np.nan, difference)
    with tables.parquet(folder / "ablation.parquet") as append:
        append({"id": [pair.id for pair in pairs], "pair_id": clusters, "gloss_leaks": leaks, **columns})
    return Ablation(
        blocked=list(zip(subject.layer_of[top].tolist(), subject.head_of[top].tolist(), strict=True)),
        top_minus_random=statistics.mean(difference, clusters),
        top_minus_random_unleaked=None if leaks.all() else statistics.mean(unleaked, clusters),
        **{name: statistics.mean(values, clusters) for name, values in columns.items()},
    )
