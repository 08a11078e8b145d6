"""From lexicons or the authors' release to a dataset repo, new or extended."""

from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import msgspec

from idiomalign_builder.alignment.funnel import counts_text, reason_counts
from idiomalign_builder.alignment.records import REJECTS, write_lines
from idiomalign_builder.alignment.vectors import TABLE_EMBEDDER, EmbedderSpec, gloss_embedder
from idiomalign_builder.pairing import open_language_pairs, pair_up
from idiomalign_builder.repo.dataset import (
    KIND,
    WRITTEN_BY,
    Dataset,
    read_dataset,
    read_release,
    write_dataset,
)
from idiomalign_builder.repo.licences import dataset_licence, hub_licence
from idiomalign_builder.revising import revised
from idiomalign_builder.sources.decisions import PairDecision, about_pairs, inherit, read_decisions, reviewed
from idiomalign_builder.sources.entries import check_sources, read_sources
from idiomalign_builder.sources.lexicon import Idiom, Reject, idiom_key, single_senses
from idiomalign_builder.sources.tables import Lexicons, read_answers
from idiomalign_builder.writer import Writer
from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.languages import CORE, EXTRA, language_name, typed_language_code
from lm_eval_idiomalign.core.settings import setting
from lm_eval_idiomalign.data.release import FOLDERS, is_release
from lm_eval_idiomalign.data.repo import Build, Manifest, Source, read_manifest
from lm_eval_idiomalign.files.folders import output_folder

WHOLE_DUMP = 30
"""Dumps with idioms in more languages than this give the paper's thirteen, unless others are asked for."""
MAX_LANGUAGES = 100
RELEASE = "release"


class _Additions(NamedTuple):
    """What the sources hold in the chosen languages, and the extended dataset lacks."""

    idioms: list[Idiom]
    ready_made: list[PairDecision]
    rejects: list[Reject]
    left_out: int


def build(
    sources: Sequence[str],
    out: Path,
    embedder: EmbedderSpec = None,
    languages: Collection[str] = (),
    extra: Collection[str] = (),
    licence: str | None = None,
    *,
    extend: str | Path | None = None,
    credit: str = "",
    answers: Path | None = None,
    checker: AbstractContextManager[Writer] | None = None,
    paper_rule: bool = False,
) -> Manifest:
    """Align `languages` (by default, all). Pairs with one of `extra` go to `pairs_extra`.

    `licence` and `credit` are those of the tables among `sources`. Decisions made on an earlier dataset in
    `out` are applied again.
    """
    asked, apart = set(map(typed_language_code, languages)), set(map(typed_language_code, extra))
    licence = hub_licence(licence) if licence else None
    if not sources and extend is None:
        raise IdiomAlignError("Give a source to build from, or a dataset to --extend.")
    check_sources(sources)
    with output_folder(out, KIND) as staging, checker or nullcontext() as model:
        if embedder and sources:  # A wrong name must fail before a dump is read.
            embedder = gloss_embedder(embedder)
        empty = Dataset(Manifest(written_by=WRITTEN_BY, licence="", sources=[]))
        base = empty if extend is None else _open_extended(extend)
        decisions = reviewed(read_decisions(out))
        if decisions and read_manifest(out).from_release and not base.manifest.from_release:
            raise IdiomAlignError(
                f"The decisions in {out} quote the authors' release, which has no licence, so they cannot "
                "pass to a dataset without it. Pass --extend release, or choose another folder."
            )
        inherited, decisions = inherit(base.decisions, decisions)
        base = replace(base, decisions=inherited)
        if answers:
            own = read_answers(answers, {pair.id for pair in base.all_pairs})
            base = replace(base, answers=[*base.answers, *own])
        if not sources and not asked:
            return write_dataset(staging, revised(base, decisions, embedder))

        lexicons = read_sources(sources)
        overall = dataset_licence(lexicons.sources, licence, base.manifest.licence)
        chosen, apart = _languages(lexicons, base, asked, apart)
        new = _additions(lexicons, base, chosen)
        wanted = open_language_pairs(base, new.idioms, chosen, named=bool(asked))
        if not wanted and not new.ready_made:
            cause = counts_text(reason_counts(new.rejects)) or "no idiom to align"
            raise IdiomAlignError(f"Nothing is new to {extend}: {cause}.")
        write_lines(staging / REJECTS, new.rejects, base.carried.get(REJECTS, b""))
        aligner = gloss_embedder(embedder or (None if lexicons.from_dumps else TABLE_EMBEDDER))
        pairs, alignments, checks = pair_up(staging, base, new.idioms, wanted, aligner, model, paper_rule)

        single = Counter(idiom.lang for idiom in new.idioms)
        entries = single + Counter(reject.lang for reject in new.rejects if reject.lang in chosen)
        reasons = Counter(reject.reason for reject in new.rejects) + Counter(language_not_chosen=new.left_out)
        funnel = Build(
            aligner.name,
            aligner.revision,
            entries=dict(sorted(entries.items())),
            single_sense={lang: single[lang] for lang in sorted(entries)},
            rejected=dict(reasons.most_common()),
            alignments=alignments,
            checker=model.name if model else None,
            unchecked=sum(check.verdict == "unreadable" for check in checks),
            paper_rule=paper_rule,
        )
        manifest = msgspec.structs.replace(
            base.manifest,
            licence=overall,
            apart=sorted(
                apart | (base.apart - {entry.lang for entry in lexicons.from_tables if entry.lang in chosen})
            ),
            sources=[*_with_licences(base.manifest), *_credited(lexicons.sources, new, licence, credit)],
            build=funnel if extend is None else base.manifest.build,
            extensions=[] if extend is None else [*base.manifest.extensions, funnel],
        )
        idioms = sorted([*base.idioms, *new.idioms])
        grown = replace(base, manifest=manifest, idioms=idioms, checks=[*base.checks, *checks])
        return write_dataset(staging, revised(grown, [*new.ready_made, *decisions], embedder, pairs))


def convert(release: Path | None, out: Path) -> Manifest:
    """Convert the copy in `release`, else the one in IDIOMALIGN_DATA, else a download."""
    name = str(release)
    if release is None and (given := setting("idiomalign_data")):
        release, name = Path(given).expanduser(), f"IDIOMALIGN_DATA ({given})"
    if release is not None and not is_release(release):
        raise IdiomAlignError(
            f"{name} is not a copy of the authors' release: it has no {FOLDERS['pairs']} folder."
        )
    with output_folder(out, KIND) as staging:
        dataset = read_release(release)
        if decisions := reviewed(read_decisions(out)):
            dataset = revised(dataset, decisions, None)
        return write_dataset(staging, dataset)


def _open_extended(spec: str | Path) -> Dataset:
    """What `--extend` names: a folder, or `release` for the copy in IDIOMALIGN_DATA or else a download."""
    folder = Path(spec).expanduser()
    if spec == RELEASE and not folder.is_dir():
        given = Path(setting("idiomalign_data") or ".").expanduser()
        return read_release(given if is_release(given) else None)
    if not folder.is_dir():
        raise IdiomAlignError(
            f"There is no folder {spec}. --extend takes `{RELEASE}`, a copy of the release or a built "
            "dataset. For one on the Hub, run `hf download OWNER/NAME --repo-type dataset --local-dir DIR`."
        )
    return read_release(folder) if is_release(folder) else read_dataset(folder)


def _languages(
    lexicons: Lexicons, base: Dataset, asked: set[str], apart: set[str]
) -> tuple[set[str], set[str]]:
    """The languages to align, and those of them that are reported apart."""
    core = {pair.source_lang for pair in base.pairs}
    if clash := sorted(apart & core):
        raise IdiomAlignError(f"{language_name(clash[0])} is already in `pairs`, so it cannot be --extra.")
    if not asked:
        asked = {entry.lang for entry in lexicons.from_dumps}
        if len(asked) > WHOLE_DUMP:
            asked &= {*CORE, *EXTRA}
            apart = apart or (asked & set(EXTRA)) - core
        asked |= {row.lang for rows in (lexicons.from_tables, base.idioms) for row in rows}
        asked |= {reject.lang for reject in lexicons.rejects if reject.reason == "placeholder"}
    if len(asked | apart) > MAX_LANGUAGES:
        raise IdiomAlignError(f"A build holds at most {MAX_LANGUAGES} languages. Choose them with --lang.")
    return asked | apart, apart


def _additions(lexicons: Lexicons, base: Dataset, chosen: set[str]) -> _Additions:
    entries = [*lexicons.from_dumps, *lexicons.from_tables]
    left_out = {(entry.lang, entry.idiom) for entry in entries if entry.lang not in chosen}
    entries = [entry for entry in entries if entry.lang in chosen]
    there = {(e.lang, e.idiom) for e in entries if base.known and idiom_key(e.lang, e.idiom) in base.known}
    idioms, rejects = single_senses(entry for entry in entries if (entry.lang, entry.idiom) not in there)
    rejects += sorted({*lexicons.rejects, *(Reject(*entry, "already_in_dataset") for entry in there)})
    _check_languages(chosen, [*idioms, *base.idioms], rejects)
    decided = about_pairs(base.decisions)
    ready_made = [
        pair
        for pair in lexicons.ready_made
        if {pair.first.lang, pair.second.lang} <= chosen and pair.key not in decided
    ]
    return _Additions(idioms, sorted(ready_made, key=lambda d: (d.first, d.second)), rejects, len(left_out))


def _check_languages(chosen: set[str], idioms: Sequence[Idiom], rejects: Sequence[Reject]) -> None:
    present = {idiom.lang for idiom in idioms} & chosen
    for lang in sorted(chosen - present):
        reasons = counts_text(reason_counts(reject for reject in rejects if reject.lang == lang))
        cause = f"all its entries were rejected ({reasons})" if reasons else "the sources hold none"
        raise IdiomAlignError(
            f"{language_name(lang)} ({lang}) has no idioms to align: {cause}. "
            f"To build without it, pass --lang {','.join(sorted(present)) or 'with other languages'}"
        )
    if len(present) < 2:
        raise IdiomAlignError(
            f"Aligning needs two languages, and there is only {', '.join(present) or 'none'}. "
            "Add a source, name more in --lang, or pass --extend release."
        )


def _with_licences(manifest: Manifest) -> list[Source]:
    """A table that states no licence has its dataset's, which an extension may change."""
    return [
        msgspec.structs.replace(source, licence=source.licence or manifest.licence)
        if source.kind == "table" and not manifest.from_release
        else source
        for source in manifest.sources
    ]


def _credited(sources: Sequence[Source], new: _Additions, licence: str | None, credit: str) -> list[Source]:
    given = Counter(table for table, _ in {(pair.table, pair.key) for pair in new.ready_made})
    return [
        Source(source.name, "table", licence or "", credit, given[source.name])
        if source.kind == "table"
        else source
        for source in sources
    ]
