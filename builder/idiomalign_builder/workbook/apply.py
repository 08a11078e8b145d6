"""Reading a filled-in workbook as decisions, and applying them all or none."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from idiomalign_builder.alignment.vectors import EmbedderSpec
from idiomalign_builder.repo.dataset import Dataset, read_dataset, rewriting, write_dataset
from idiomalign_builder.revising import revised, with_options
from idiomalign_builder.sources.decisions import (
    Decision,
    ItemDecision,
    PairDecision,
    about_items,
    about_pairs,
    agree,
    reviewed,
)
from idiomalign_builder.sources.lexicon import (
    Idiom,
    IdiomKey,
    PairKey,
    Seat,
    both_keys,
    headword,
    idiom_key,
    pair_key,
    seats,
)
from idiomalign_builder.sources.tables import cell_language, is_placeholder
from idiomalign_builder.workbook.layout import ITEM_COLUMNS, PAIR_COLUMNS, RIVALS, WRONG_OPTIONS, check_seal
from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.languages import language_name
from lm_eval_idiomalign.core.rows import grouped_by
from lm_eval_idiomalign.core.text import comparison_form
from lm_eval_idiomalign.data.repo import Manifest
from lm_eval_idiomalign.files.columns import Columns, Record
from lm_eval_idiomalign.files.tables import read_records
from lm_eval_idiomalign.shortcuts.flaws import offers_source, repeats_distractor, repeats_reference
from lm_eval_idiomalign.shortcuts.form import uniform_option

_NEW_OPTIONS = tuple(f"new_{kind}" for kind in WRONG_OPTIONS)
# The columns to fill in are required, so that a misspelt one is not taken for an empty one.
_PAIRS = Columns(
    ("lang", "idiom", "partner_lang", "partner", "decision", "new_partner", "new_gloss"),
    [column.heading for column in PAIR_COLUMNS],
)
_ITEMS = Columns(("id", "decision", *_NEW_OPTIONS), [column.heading for column in ITEM_COLUMNS])
_WORDS = dict.fromkeys(("accept", "accepted", "yes", "y", "ok", "keep"), "accept")
_WORDS |= dict.fromkeys(("reject", "rejected", "no", "n", "drop"), "reject")
_PICKS = {f"{prefix}{number}": number for number in RIVALS for prefix in ("", "rival ", "rival_")}
_REMARK = re.compile(
    r"(?:there is |there's )?(?:no|none|nothing)\b.*\b(?:equivalent|match|idiom|partner|translation|fit)s?"
    r"|(?:not |un)sure|(?:i )?do(?: no|n')t know|no idea|nothing|maybe|same|skip|delete|remove|wrong"
)
_SEVERAL = re.compile(r"[\n;|；／]|(?<!\d)/")
_EXPORT_AGAIN = "Delete the row, and judge it in a new export."
_SHOWN = 20


class Applied(NamedTuple):
    manifest: Manifest
    decisions: int
    """How many of the workbook's decisions were not yet recorded."""
    unseated: list[str]
    """The pairs that nobody rejected, but that lost an idiom to an accepted pair."""
    replaced: list[Decision]
    """The earlier acceptances that a changed row took back."""
    typed: list[Idiom]
    """The idioms that the workbook added or corrected."""


def apply_review(folder: Path, workbook: Path, credit: str = "", embedder: EmbedderSpec = None) -> Applied:
    with rewriting(folder) as staging:
        dataset = read_dataset(folder)
        reader = _Reader(dataset, credit)
        decisions = reader.read(workbook)
        changed = revised(dataset, decisions, embedder)
        accounted = {*map(pair_key, changed.all_pairs), *about_pairs(changed.decisions)}
        unseated = [
            f"{pair.source_idiom} = {pair.target_idiom}"
            for pair in dataset.all_pairs
            if pair.source_lang < pair.target_lang and pair_key(pair) not in accounted
        ]
        typed = [idiom for d in about_pairs(decisions).values() if d.accepted for idiom in d.typed]
        return Applied(write_dataset(staging, changed), len(decisions), unseated, reader.replaced, typed)


class _Reader:
    def __init__(self, dataset: Dataset, credit: str) -> None:
        self._dataset, self._credit = dataset, credit
        self._items = {item.id: item for item in dataset.mcq}
        self._pairs = {pair.id: pair_key(pair) for pair in dataset.all_pairs}
        self._present = set(self._pairs.values())
        self._paired = grouped_by(
            dataset.all_pairs, lambda pair: idiom_key(pair.source_lang, pair.source_idiom)
        )
        self._earlier_pairs = about_pairs(dataset.decisions)
        self._earlier_items = about_items(dataset.decisions)
        self._earlier_idioms = {idiom for pair in self._earlier_pairs for idiom in pair}
        self._own = {d.key: d for d in reviewed(dataset.decisions) if not d.inherited}
        self._found: dict[PairKey | str, tuple[Decision, str]] = {}
        self._outdated: dict[Seat, Record] = {}
        """The rows with a decision whose idiom may have got another partner since the export."""
        self.replaced: list[Decision] = []

    def read(self, path: Path) -> list[Decision]:
        """The decisions that change something. All faults are named at once."""
        faults = []
        for record in read_records(path, _PAIRS, _ITEMS):
            try:
                for decision in self._on_item(record) if "id" in record.values else self._on_pair(record):
                    other, place = self._found.setdefault(decision.key, (decision, record.place))
                    if not agree(decision, other):
                        raise IdiomAlignError(f"{record.place} contradicts {place}.")
            except IdiomAlignError as error:
                faults.append(str(error))
        if faults := [*faults, *self._take_back(), *self._contradictions()]:
            more = [f"and {len(faults) - _SHOWN:,} more"] if len(faults) > _SHOWN else []
            raise IdiomAlignError("\n  ".join(["Nothing was applied.", *faults[:_SHOWN], *more]))
        if not self._found:
            raise IdiomAlignError(f"{path} holds no decisions. Fill in its shaded columns, and save it.")
        return [decision for decision, _ in self._found.values() if not self._is_recorded(decision)]

    def _on_pair(self, record: Record) -> Iterator[PairDecision]:
        check_seal(
            record, PAIR_COLUMNS, "Type a partner under new_partner, and correct a gloss in its source."
        )
        word, typed = _word(record, _WORDS | _PICKS), record["new_partner"]
        if record["new_gloss"] and not typed:
            raise IdiomAlignError(
                f"{record.place}: 'new_gloss' is the meaning of a 'new_partner', which is empty."
            )
        if not word and not typed:
            return
        if typed and word in RIVALS:
            raise IdiomAlignError(f"{record.place} both picks rival {word} and types a partner.")
        if typed and word == "accept" and record["partner"]:
            raise IdiomAlignError(f"{record.place} both accepts the partner and types another.")
        own = self._side(record, "idiom", cell_language(record, "lang"))
        lang = cell_language(record, "partner_lang")
        if lang == own.lang or lang not in self._dataset.languages:
            raise IdiomAlignError(
                f"{record.place}: the dataset cannot pair this idiom with {language_name(lang)}."
            )
        partner = self._side(record, "partner", lang) if record["partner"] else None
        chosen: Idiom | None
        if typed:
            chosen = self._typed_side(record, own, lang)
        elif word in RIVALS:
            chosen = self._side(record, f"rival_{word}", lang)
        elif partner is None and word == "accept":
            raise IdiomAlignError(
                f"{record.place} has no partner to accept. Pick a rival, or type a partner."
            )
        else:
            chosen = partner if word == "accept" else None
        decisions = [self._decision(record, own, chosen, accepted=True)] if chosen else []
        if partner and not (chosen and chosen.key == partner.key):
            decisions.append(self._decision(record, own, partner, accepted=False))
        if not all(map(self._is_recorded, decisions)):
            shown = {"gloss": own, "partner_gloss": partner, f"rival_{word}_gloss": chosen}
            for column, idiom in shown.items():
                if idiom and record.values.get(column):
                    self._check_gloss(record, column, idiom.key)
        if partner is None or both_keys(own.key, partner.key) not in self._present:
            self._outdated[own.key, lang] = record
        yield from decisions

    def _check_gloss(self, record: Record, column: str, key: IdiomKey) -> None:
        """A decision is about the meaning that its row gives. In the release an idiom may have several."""
        if known := self._dataset.known.get(key):
            glosses = [known.gloss, *(pair.source_gloss for pair in self._paired.get(key, []))]
            if _folded(record[column]) not in map(_folded, glosses):
                advice = "Clear it." if column == "new_gloss" else _EXPORT_AGAIN
                raise IdiomAlignError(
                    f"{record.place}: in the dataset {known.text!r} means {known.gloss!r}, "
                    f"and '{column}' says otherwise. {advice}"
                )

    def _side(self, record: Record, column: str, lang: str) -> Idiom:
        key = idiom_key(lang, record.need(column))
        if known := self._dataset.known.get(key):
            return Idiom(lang, headword(known.text))
        if key in self._earlier_idioms:  # it left with its rejected pair
            return Idiom(lang, headword(record[column]))
        raise IdiomAlignError(
            f"{record.place}: the dataset has no {language_name(lang)} idiom {record[column]!r}."
        )

    def _typed_side(self, record: Record, own: Idiom, lang: str) -> Idiom:
        text, gloss = record["new_partner"], " ".join(record["new_gloss"].split())
        key = idiom_key(lang, text)
        earlier = self._earlier_pairs.get(both_keys(own.key, key))
        # An idiom that was typed for this pair before is still the reviewer's to correct.
        if key in self._dataset.known and not (earlier and [key] == [idiom.key for idiom in earlier.typed]):
            if gloss:
                self._check_gloss(record, "new_gloss", key)
            return self._side(record, "new_partner", lang)
        if not _is_one_idiom(text) or (gloss and is_placeholder(gloss)):
            raise IdiomAlignError(
                f"{record.place}: 'new_partner' and 'new_gloss' take one idiom and its meaning, not "
                f"{' '.join((text, gloss)).strip()[:60]!r}. If there is none, leave them empty."
            )
        if not gloss and key == idiom_key(lang, record["partner"]):  # Only its spelling is corrected.
            gloss = record["partner_gloss"]
        known = self._dataset.known.get(own.key)
        return Idiom(lang, headword(text), gloss or (known.gloss if known else record.need("new_gloss")))

    def _decision(self, record: Record, own: Idiom, partner: Idiom, accepted: bool) -> PairDecision:
        first, second = sorted((own, partner))
        # An earlier decision may be all that holds an idiom's gloss.
        if not partner.gloss and (earlier := self._earlier_pairs.get(both_keys(own.key, partner.key))):
            first, second = earlier.first, earlier.second
        return PairDecision(first, second, accepted, self._credit, row=record["seal"])

    def _on_item(self, record: Record) -> Iterator[ItemDecision]:
        check_seal(record, ITEM_COLUMNS, f"Type options under {', '.join(_NEW_OPTIONS)}.")
        word, id = _word(record, _WORDS), record["id"]
        typed = {kind: record[f"new_{kind}"] for kind in WRONG_OPTIONS if record[f"new_{kind}"]}
        if not word and not typed:
            return
        if word == "reject" and typed:
            raise IdiomAlignError(f"{record.place} both rejects the item and types an option.")
        if word == "reject" and (id in self._items or id in self._earlier_items):
            yield ItemDecision(id, accepted=False, by=self._credit)
            return
        if id not in self._items:
            raise IdiomAlignError(f"{record.place}: the dataset has no item {id!r}.")
        item = self._items[id]
        options: dict[str, str] = {
            kind: item.options[item.option_types.index(kind)] for kind in WRONG_OPTIONS
        }
        untouched = [kind for kind in WRONG_OPTIONS if kind not in typed and record[kind]]
        if any(_folded(record[kind]) != _folded(options[kind]) for kind in untouched):
            raise IdiomAlignError(
                f"{record.place}: the item now has other options than this row shows. {_EXPORT_AGAIN}"
            )
        for kind, text in typed.items():
            if not _is_one_idiom(text):
                raise IdiomAlignError(f"{record.place}: 'new_{kind}' takes one phrase, not {text[:60]!r}.")
            # Our items' options share one written form, and a typed one must not stand out.
            options[kind] = (
                uniform_option(text, item.target_lang) if self._dataset.manifest.distractors else text
            )
        earlier = self._earlier_items.get(id)
        written = sorted({*typed, *(earlier.typed if earlier else ())})
        decision = ItemDecision(id, True, options, written, self._credit)
        flaws = repeats_reference, repeats_distractor, offers_source
        if typed and any(flaw(with_options(item, decision)) for flaw in flaws):
            raise IdiomAlignError(
                f"{record.place}: the four options must differ from each other and from the idiom."
            )
        if record["gloss"] and not self._is_recorded(decision):
            self._check_gloss(record, "gloss", idiom_key(item.source_lang, item.source_idiom))
        yield decision

    def _take_back(self) -> Iterator[str]:
        """A row that is changed and applied again replaces its reviewer's choice, but nobody else's."""
        for key, earlier in self._earlier_pairs.items():
            if not earlier.accepted or earlier.table or key in self._found:
                continue
            for row in filter(None, map(self._outdated.get, sorted(seats(key)))):
                if earlier.row and (earlier.row, earlier.by) == (row["seal"], self._credit):
                    self._found[key] = replace(earlier, accepted=False, inherited=False), row.place
                    self.replaced.append(earlier)
                elif earlier.row in ("", row["seal"]):
                    yield (
                        f"{row.place} goes against {earlier}, accepted with --credit {earlier.by!r}. "
                        f"{_EXPORT_AGAIN}"
                    )

    def _is_recorded(self, decision: Decision) -> bool:
        """Whether the dataset already has this decision. Its credit then stays with the first reviewer."""
        return decision.key in self._own and agree(decision, self._own[decision.key])

    def _contradictions(self) -> Iterator[str]:
        """Two partners for one idiom, and an accepted item whose pair is rejected."""
        accepted = {
            key: f"an earlier decision ({decision})"
            for key, decision in self._earlier_pairs.items()
            if decision.accepted and not decision.table and key not in self._found
        }
        accepted |= {
            key: place for key, (d, place) in self._found.items() if isinstance(key, tuple) and d.accepted
        }
        present, holders = self._present, dict[object, PairKey]()
        for key in sorted(accepted, key=lambda key: key not in present):
            for seat in sorted(seats(key)):
                holder = holders.setdefault(seat, key)
                if holder != key and key not in present and (key in self._found or holder in self._found):
                    yield (
                        f"{accepted[key]} and {accepted[holder]} give {seat[0][1]!r} two "
                        f"{language_name(seat[1])} partners. Keep one, and reject the other."
                    )
        for decision, place in self._found.values():
            if isinstance(decision, ItemDecision) and decision.accepted:
                on_pair = self._found.get(self._pairs.get(decision.id, ""))
                if on_pair and not on_pair[0].accepted:
                    yield f"{place} accepts an item whose pair is rejected in {on_pair[1]}."


def _is_one_idiom(text: str) -> bool:
    """Not a list of them, and not what people write where they have none."""
    form = _folded(text)
    is_remark = form in _WORDS or is_placeholder(text) or _REMARK.fullmatch(form)
    return any(map(str.isalpha, text)) and not is_remark and not _SEVERAL.search(text)


def _folded(text: str) -> str:
    return comparison_form(headword(text), "")


def _word(record: Record, words: dict[str, str]) -> str:
    written = record["decision"].lower().rstrip(".")
    if written and written not in words:
        choices = ", ".join(dict.fromkeys(words.values()))
        raise IdiomAlignError(
            f"{record.place}: 'decision' is one of {choices}, not {record['decision'][:40]!r}."
        )
    return words.get(written, "")
