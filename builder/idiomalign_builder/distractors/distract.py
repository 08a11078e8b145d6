"""Adding `mcq` and `mcq_clean` to a dataset repo."""

from collections.abc import Sequence, Set
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from idiomalign_builder.alignment.funnel import counts_text, reason_counts
from idiomalign_builder.alignment.records import ITEM_REJECTS, write_lines
from idiomalign_builder.alignment.vectors import EmbedderSpec, gloss_embedder
from idiomalign_builder.distractors.drafting import as_item, draft_all
from idiomalign_builder.distractors.meanings import Meanings
from idiomalign_builder.distractors.prompts import DistractorDraft
from idiomalign_builder.distractors.real import Pool
from idiomalign_builder.distractors.selection import passing_items, shuffled
from idiomalign_builder.repo.dataset import read_dataset, rewriting, write_dataset
from idiomalign_builder.sources.decisions import about_items
from idiomalign_builder.sources.lexicon import Reject
from idiomalign_builder.writer import Writer
from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.rows import Item, Pair, by_direction, grouped_by, with_original_wording
from lm_eval_idiomalign.core.text import comparison_form, digest
from lm_eval_idiomalign.data.repo import Distractors, Manifest
from lm_eval_idiomalign.shortcuts.clean import clean_items
from lm_eval_idiomalign.shortcuts.flaws import is_page_title


@dataclass(frozen=True)
class DistractOptions:
    real_idioms: bool = False
    directions: Sequence[str] = ()
    limit: int | None = None
    seed: int = 0
    review: bool = True
    select: bool = True
    replace: bool = False


def distract(
    folder: Path,
    writer: AbstractContextManager[Writer],
    embedder: EmbedderSpec = None,
    options: DistractOptions = DistractOptions(),
) -> Manifest:
    with rewriting(folder) as staging:
        dataset = read_dataset(folder)
        if not dataset.pairs:
            raise IdiomAlignError(f"{folder} has no pairs to ask about.")
        pairs = list(map(with_original_wording, dataset.pairs))
        chosen, rejects = _choose(pairs, options)
        _check_keeps_directions(folder, by_direction(dataset.mcq).keys() - by_direction(chosen), options)
        # What a person decided about an item stands, and the model is not asked.
        decided = about_items(dataset.decisions)
        accepted = [
            as_item(pair, DistractorDraft(**decided[pair.id].options))
            for pair in chosen
            if pair.id in decided and decided[pair.id].accepted
        ]
        chosen = [pair for pair in chosen if pair.id not in decided]
        with writer as model:
            _check_replacing(folder, dataset.manifest, model.name, options)
            meanings = Meanings(pairs, gloss_embedder(embedder))
            meanings.prepare(gloss for pair in chosen for gloss in (pair.source_gloss, pair.target_gloss))
            into = grouped_by(pairs, lambda pair: pair.target_lang)
            langs = {pair.target_lang for pair in chosen if options.real_idioms}
            pools = {lang: Pool(into[lang], meanings, options.seed) for lang in langs}
            jobs = draft_all(chosen, model, meanings, pools, options.review)
        rejects += [
            _reject(job.pair, job.refusals[-1][0], "; ".join(job.notes)) for job in jobs if not job.draft
        ]
        drafted = [as_item(job.pair, job.draft) for job in jobs if job.draft]
        if not drafted and not accepted:
            raise IdiomAlignError(
                f"No pair got three sound options, so {folder} is unchanged: "
                f"{counts_text(reason_counts(rejects))}. Use a stronger model, or more tokens."
            )
        items = shuffled(
            [*(passing_items(drafted, options.seed) if options.select else drafted), *accepted], options.seed
        )
        kept = {item.id for item in items}
        rejects += [_reject(item, "shortcut") for item in drafted if item.id not in kept]
        write_lines(staging / ITEM_REJECTS, rejects)
        about = Distractors(model.name, options.real_idioms, options.seed, reason_counts(rejects))
        manifest = msgspec.structs.replace(dataset.manifest, distractors=about)
        return write_dataset(
            staging, replace(dataset, manifest=manifest, mcq=items, mcq_clean=clean_items(items))
        )


def _choose(pairs: Sequence[Pair], options: DistractOptions) -> tuple[list[Pair], list[Reject]]:
    """The pairs to ask about, in a seeded order, and those that would make no question."""
    directions = by_direction(pairs)
    wanted = {name.lower().replace("-", "_") for name in options.directions} or set(directions)
    if unknown := sorted(wanted - directions.keys()):
        raise IdiomAlignError(f"The dataset has no direction {unknown[0]}. It has: {', '.join(directions)}.")
    chosen, rejects = [], []
    for direction in sorted(wanted):
        seen = set()
        for pair in sorted(directions[direction], key=lambda pair: digest(pair.id))[: options.limit]:
            source = comparison_form(pair.source_idiom, pair.source_lang)
            if source in seen:
                rejects.append(_reject(pair, "repeated_source"))
            elif comparison_form(pair.source_idiom, pair.target_lang) == comparison_form(
                pair.target_idiom, pair.target_lang
            ):
                rejects.append(_reject(pair, "same_text"))
            elif is_page_title(pair.source_idiom) or is_page_title(pair.target_idiom):
                rejects.append(_reject(pair, "not_an_idiom"))
            else:
                seen.add(source)
                chosen.append(pair)
    return sorted(chosen, key=lambda pair: digest([options.seed, pair.id])), rejects


def _check_keeps_directions(folder: Path, lost: Set[str], options: DistractOptions) -> None:
    if lost and options.directions and not options.replace:
        raise IdiomAlignError(
            f"{folder} has items in {', '.join(sorted(lost))}, which this run would drop. Add those to "
            "--direction, or pass --replace."
        )


def _check_replacing(folder: Path, manifest: Manifest, writer: str, options: DistractOptions) -> None:
    earlier = manifest.distractors.model if manifest.distractors else "the authors"
    if "mcq" in manifest.configs and earlier != writer and not options.replace:
        raise IdiomAlignError(f"{folder} already has items by {earlier}. Pass --replace, or work on a copy.")


def _reject(row: Pair | Item, reason: str, detail: str = "") -> Reject:
    return Reject(row.direction, row.source_idiom, reason, detail)
