"""Labelled triples (an item, a candidate answer, a verdict), on which a judge is measured."""

from dataclasses import dataclass
from pathlib import Path

import msgspec

from lm_eval_idiomalign.lotbench.items import STARTER, Joke, open_items
from lm_eval_idiomalign.text import digest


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


def open_triples(spec: str | Path | None = None, items: str | Path | None = None) -> TripleSet:
    """The triples in the table `spec`; None is the set inside the package."""
    jokes = {item.id: item for item in open_items().items}
    rows = msgspec.json.Decoder().decode_lines((STARTER / "triples.jsonl").read_bytes())
    triples = tuple(
        Triple(
            **row | {"item": jokes[row["item"]]}, id=str(n), daeso=row["same_idea"] and row["same_function"]
        )
        for n, row in enumerate(rows)
    )
    return TripleSet("starter", "model-labelled", triples, digest(triples))
