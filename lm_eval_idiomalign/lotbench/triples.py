"""Labelled triples (an item, a candidate answer, a verdict), on which a judge is measured."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import msgspec

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.languages import typed_language_code
from lm_eval_idiomalign.core.text import digest, within
from lm_eval_idiomalign.files.columns import Record
from lm_eval_idiomalign.files.tables import read_table
from lm_eval_idiomalign.lotbench import contest
from lm_eval_idiomalign.lotbench.contest import fetched
from lm_eval_idiomalign.lotbench.items import MAX_TEXT, READY, Joke, joke_faults, open_items, with_blank

_LABELS = ("daeso", "same_idea", "same_function")
_CONTEXT = ("caption", "response", "answer", "explanation")
_ALIASES = {"label": "daeso", "idea": "same_idea", "function": "same_function", "item_id": "item"}
_TRUTH = {"": None} | dict.fromkeys(("yes", "y", "true", "1"), True)
_TRUTH |= dict.fromkeys(("no", "n", "false", "0"), False)


class Triple(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    item: Joke
    """Its chain is empty where a user's table gives none."""
    candidate: str
    daeso: bool
    same_idea: bool | None = None
    same_function: bool | None = None
    """None, like `same_idea`, where only the verdict is labelled."""
    kind: str = "unspecified"


@dataclass(frozen=True)
class TripleSet:
    name: str
    labels: str
    """`model-labelled` or `user-labelled`."""
    triples: tuple[Triple, ...]
    digest: str
    has_chains: bool = True


def open_triples(spec: str | Path | None = None, items: str | Path | None = None) -> TripleSet:
    """The triples of the ready set, or in the table, that `spec` names.

    None is those of `items` if that is a ready set, and else the starter set's.
    A table's row describes its own item, or names one of the item set `items`.
    """
    spec = spec or (items if items in READY else "starter")
    if spec == contest.NAME:
        return _cartoon_triples()
    shipped = spec in READY
    path = READY[str(spec)] / "triples.jsonl" if shipped else Path(str(spec)).expanduser()
    optional = ("item", *_CONTEXT, "chain", "lang", *_LABELS, "kind")
    records = read_table(path, ("candidate",), optional, _ALIASES)
    known: dict[str, Joke] = {}
    if not all(map(_describes_item, records)):
        named = {record["item"] for record in records}
        used = [item for item in open_items(spec if shipped else items).items if item.id in named]
        known = {item.id: item for item in fetched(used)}
    triples = tuple(_triple(str(number), record, known) for number, record in enumerate(records))
    name, labels = (str(spec), "model-labelled") if shipped else (path.stem, "user-labelled")
    return TripleSet(name, labels, triples, digest(triples), all(triple.item.chain for triple in triples))


def _cartoon_triples() -> TripleSet:
    def triples(note: contest.CartoonNote, quote: contest.Quote) -> list[Triple]:
        return [
            Triple(
                id=f"{note.id}:{number}",
                item=Joke(**note.joke_fields(quote)),
                candidate=words if isinstance(words, str) else quote(words),
                daeso=kind == "daeso",
                same_idea=kind != "function_only",
                same_function=kind != "idea_only",
                kind=kind,
            )
            for number, (kind, words) in enumerate(note.triples)
        ]

    notes, found = contest.read_notes(), []
    for note in notes:
        found += note.rows(triples, (words for _, words in note.triples if not isinstance(words, str)))
    return TripleSet(contest.NAME, "model-labelled", tuple(found), digest(notes))


def _describes_item(record: Record) -> bool:
    return not record["item"] or any(record[column] for column in (*_CONTEXT, "chain"))


def _triple(id: str, record: Record, known: Mapping[str, Joke]) -> Triple:
    daeso, idea, function = (_label(record, column) for column in _LABELS)
    implied = False if False in (idea, function) else idea and function
    if daeso is None and implied is None:
        raise IdiomAlignError(f"{record.place}: give 'daeso', or both 'same_idea' and 'same_function'.")
    if None not in (daeso, implied) and daeso != implied:
        raise IdiomAlignError(
            f"{record.place}: 'daeso' must be yes exactly when 'same_idea' and 'same_function' both are."
        )
    if len(record.need("candidate")) > MAX_TEXT:
        raise IdiomAlignError(f"{record.place}: 'candidate' is longer than {MAX_TEXT} characters.")
    return Triple(
        id=id,
        item=_joke(record, known),
        candidate=record["candidate"],
        daeso=bool(daeso or implied),
        same_idea=idea,
        same_function=function,
        kind=record["kind"].lower() or "unspecified",
    )


def _label(record: Record, column: str) -> bool | None:
    if record[column].lower() not in _TRUTH:
        raise IdiomAlignError(f"{record.place}: '{column}' must be yes or no, not {record[column][:40]!r}.")
    return _TRUTH[record[column].lower()]


def _joke(record: Record, known: Mapping[str, Joke]) -> Joke:
    if not _describes_item(record):
        if record["item"] not in known:
            raise IdiomAlignError(
                f"{record.place}: the item set has no item {record['item'][:80]!r}. "
                f"Set lotbench_data to its set, or add the columns {', '.join(_CONTEXT)}."
            )
        return known[record["item"]]
    caption, response, answer, explanation = map(record.need, _CONTEXT)
    with within(record.place):
        blanked, answer = with_blank(response, answer)
        joke = Joke(
            # Rows on one item share an id, so that standard errors treat them as one cluster.
            id=digest([caption, blanked, answer], 10),
            lang=typed_language_code(record["lang"] or "en"),
            caption=caption,
            response=blanked,
            answer=answer,
            explanation=explanation,
            chain=record["chain"],
        )
        if fault := next(joke_faults(joke), None):
            raise IdiomAlignError(fault)
    return joke
