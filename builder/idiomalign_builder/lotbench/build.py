"""From a source of people's responses to an item set on disk."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple

from idiomalign_builder.alignment.records import write_lines
from idiomalign_builder.lotbench import sources
from idiomalign_builder.lotbench.contest import read_contest
from idiomalign_builder.lotbench.drafts import Draft, Drops, Unusable
from idiomalign_builder.lotbench.picking import pick
from idiomalign_builder.lotbench.writing import NEEDED, complete_weaker, write_missing
from idiomalign_builder.writer import Writer
from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.languages import typed_language_code
from lm_eval_idiomalign.files.folders import output_folder
from lm_eval_idiomalign.lotbench.items import WEAKER, About, LotItem, item_faults, write_items

DROPPED = "dropped.jsonl"

OpenWriter = Callable[[str | None], AbstractContextManager[Writer]]
"""Its argument, if any, says that the writer must take pictures, and is the advice where it cannot."""


class _Terms(NamedTuple):
    credit: str
    licence: str
    min_rating: float | None = None


_SOURCES = {
    "table": _Terms("unspecified", "unspecified"),
    "humicroedit": _Terms(
        "Humicroedit: Hossain, Krumm and Gamon, NAACL 2019. People wrote and graded the edits.",
        "The terms of Humicroedit",
        2,
    ),
    "caption-contest": _Terms(
        "The New Yorker Caption Contest corpus: Hessel et al., ACL 2023, from the collections of Jain et al. "
        "(2020), Radev et al. (2016) and Shahaf et al. (2015).",
        "Annotations CC BY 4.0; the cartoons and captions remain their owners'",
    ),
    "oogiri-go": _Terms(
        "Oogiri-GO: Zhong et al., CVPR 2024.", "The terms of Oogiri-GO and its source sites", 1
    ),
}


class ItemOptions(NamedTuple):
    kind: str = "table"
    pictures: Path | None = None
    columns: Mapping[str, str] = {}
    lang: str | None = None
    min_rating: float | None = None
    limit: int | None = None
    text: bool = False
    name: str | None = None
    credit: str | None = None
    licence: str | None = None


class Built(NamedTuple):
    rows: int
    items: list[LotItem]
    drops: Drops

    def lines(self) -> list[str]:
        lines = [f"{self.rows:>8,} rows read", *self.drops.lines(), f"{len(self.items):>8,} items"]
        if bare := sum(not item.weaker for item in self.items):
            lines.append(
                f"{bare:>8,} of them lack {WEAKER} weaker answers, so lotbench_choice leaves them out"
            )
        return lines


def build_items(source: str, out: Path, options: ItemOptions, open_writer: OpenWriter | None = None) -> Built:
    """Every row of the source ends as an item or in the set's list of dropped rows."""
    terms, path, drops = _SOURCES[options.kind], Path(source).expanduser(), Drops()
    with output_folder(out, "LoTbench item set") as staging:
        drafts = _read(source, path, options)
        picked = pick(
            drafts,
            _picture_folder(path, options),
            staging,
            drops,
            min_rating=terms.min_rating if options.min_rating is None else options.min_rating,
            limit=options.limit,
            need_pictures=not options.text and any(draft.picture for draft in drafts),
        )
        complete, writer = _complete(picked, staging, open_writer, drops)
        items = _checked(complete, drops)
        if not items:
            raise _nothing_left(len(drafts), drops)
        for unused in {draft.picture for draft in picked} - {item.picture for item in items} - {""}:
            (staging / unused).unlink()
        about = About(
            name=options.name or (path.stem if options.kind == "table" else options.kind),
            credit=options.credit or terms.credit,
            licence=options.licence or terms.licence,
            writer=writer,
        )
        write_items(staging, about, items)
        write_lines(staging / DROPPED, drops)
    return Built(len(drafts), items, drops)


def _read(source: str, path: Path, options: ItemOptions) -> list[Draft]:
    lang = options.lang and typed_language_code(options.lang)
    if options.kind == "table":
        return sources.read_own(path, lang, options.columns)
    if options.kind == "oogiri-go":
        return sources.read_oogiri(path, lang, options.columns)
    if options.columns or options.pictures or lang not in (None, "en"):
        raise IdiomAlignError(f"--column, --pictures and --lang do not apply to {options.kind}.")
    return sources.read_humicroedit(path) if options.kind == "humicroedit" else read_contest(source)


def _picture_folder(table: Path, options: ItemOptions) -> Path:
    if options.pictures and not options.pictures.is_dir():
        raise IdiomAlignError(f"--pictures: {options.pictures} is not a folder.")
    unpacked = table.parent / "images"
    return options.pictures or (
        unpacked if options.kind == "oogiri-go" and unpacked.is_dir() else table.parent
    )


def _complete(
    drafts: list[Draft], staging: Path, open_writer: OpenWriter | None, drops: Drops
) -> tuple[list[Draft], str | None]:
    """The drafts that have all their fields, and the name of the writer if one was asked."""
    missing = [name for name in NEEDED if not all(getattr(draft, name) for draft in drafts)]
    all_weaker = all([complete_weaker(draft) for draft in drafts])  # noqa: C419 (each one is to be filled)
    if not missing and (all_weaker or not open_writer):
        return drafts, None
    if not open_writer:
        first = next(draft for draft in drafts if not getattr(draft, missing[0]))
        raise IdiomAlignError(
            f"Some rows lack {', '.join(missing)} (the first: {first.place}). Name a model to write them, "
            "as for lm_eval: --model local-chat-completions --model_args model=NAME,base_url=URL"
        )
    hint = "It is to caption pictures: use one of those, or give the table a `caption` column."
    with open_writer(hint if "caption" in missing else None) as writer:
        return write_missing(drafts, writer, staging, drops), writer.name


def _checked(drafts: list[Draft], drops: Drops) -> list[LotItem]:
    items = []
    for draft in drafts:
        if not complete_weaker(draft):
            draft.weaker = ()
        item = draft.item()
        if fault := next(item_faults(item), None):
            drops.add(draft, Unusable(f"its {fault}"))
        else:
            items.append(item)
    return items


def _nothing_left(rows: int, drops: Drops) -> IdiomAlignError:
    example = next((f"For example, {drop.row}: {drop.detail}" for drop in reversed(drops) if drop.detail), "")
    lines = [f"None of the {rows:,} rows made an item, so nothing was written.", *drops.lines(), example]
    return IdiomAlignError("\n".join(lines).rstrip())
