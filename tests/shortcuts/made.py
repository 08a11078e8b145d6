"""Made-up items whose options are alike, so that any shortcut in them is one that a test put there."""

import random

from lm_eval_idiomalign.core.authors_prompt import render_prompt
from lm_eval_idiomalign.core.rows import OPTION_TYPES, Item, row_ids


def item(options, source="fonte", langs=("pt", "en"), layout=OPTION_TYPES):
    """`options` are the reference, LT, LC and CA."""
    shown = tuple(options[OPTION_TYPES.index(kind)] for kind in layout)
    ids = row_ids(langs[0], source, langs[1], options[0])
    prompt = render_prompt(source, *langs, shown)
    return Item(*ids, *langs, source, shown, tuple(layout), layout.index("reference"), prompt)


def phrase(rng):
    return " ".join("".join(rng.choices("bcdfgklmnp", k=rng.randint(3, 7))) for _ in range(rng.randint(2, 4)))


def items(count, seed=0, langs=(("pt", "en"), ("pl", "en")), plant=lambda options, rng: options):
    rng = random.Random(seed)
    return [
        item(
            plant([phrase(rng) for _ in range(4)], rng),
            phrase(rng),
            rng.choice(langs),
            rng.sample(OPTION_TYPES, 4),
        )
        for _ in range(count)
    ]


def short_reference(share):
    return lambda options, rng: sorted(options, key=len) if rng.random() < share else options
