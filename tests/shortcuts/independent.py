"""Blind rules written a second time, in plain Python and on the final text, to check the product's own."""

import re
import unicodedata
from collections import Counter, defaultdict
from statistics import fmean

from lm_eval_idiomalign.core.rows import subgroup
from lm_eval_idiomalign.core.text import simplified, traditional


def grams(text, n=2):
    return {text[k : k + n] for k in range(len(text) - n + 1)}


def overlaps(sets):
    rest = [sets[:k] + sets[k + 1 :] for k in range(4)]
    return {
        "any": [len(own & set().union(*others)) for own, others in zip(sets, rest, strict=True)],
        "each": [sum(len(own & other) for other in others) for own, others in zip(sets, rest, strict=True)],
    }


FLAGS = {
    "lower": lambda text: text[0].islower(),
    "capital inside": lambda text: text[1:] != text[1:].lower(),
    "to": lambda text: text.lower().startswith("to "),
    "article": lambda text: text.lower().split()[0] in ("a", "an", "the"),
    "punctuation": lambda text: any(unicodedata.category(char)[0] == "P" for char in text),
    "not alphanumeric": lambda text: not text.replace(" ", "").isalnum(),
    "comma": lambda text: "," in text or "，" in text,
    "hyphen": lambda text: "-" in text,
    "apostrophe": lambda text: "'" in text,
    "placeholder": lambda text: re.search(r"(?i)\b(one|oneself|someone|something|sb|sth)\b|某|…", text),
    "pronoun": lambda text: re.search(r"(?i)\b(your?|his|her|my|their|it|its)\b", text),
    "four characters": lambda text: len(text) == 4,
    "ascii": str.isascii,
}


def narrowings(item, counts):
    """Each rule's name, and which options it is left with."""
    options = item.options
    for name, flag in FLAGS.items():
        marks = [bool(flag(text)) for text in options]
        yield f"pick {name}", marks
        yield f"avoid {name}", [not mark for mark in marks]
    if item.target_lang == "zh":
        marks = [simplified(text) != text for text in options]
        yield "script", marks if any(marks) else [traditional(text) == text for text in options]
    lower = [text.lower() for text in options]
    every_rank = {
        "characters": [len(text) for text in options],
        "words": [len(text.split()) for text in options],
        **{f"pairs {how}": values for how, values in overlaps([grams(text) for text in lower]).items()},
    }
    extremes = {
        "rarity": [counts[item.direction, text] for text in options],
        **{f"padded {how}": v for how, v in overlaps([grams(f" {text} ") for text in lower]).items()},
        **{f"triples {how}": v for how, v in overlaps([grams(text, 3) for text in lower]).items()},
        # The product does not select on these.
        **{f"fours {how}": v for how, v in overlaps([grams(text, 4) for text in lower]).items()},
        "longest word": [max(map(len, text.split())) for text in options],
        "bytes": [len(text.encode()) for text in options],
        "regex words": [len(re.findall(r"\w+", text)) for text in options],
        "marks": [len(re.findall(r"[^\w\s]", text)) for text in options],
        **{f"unspaced {how}": v for how, v in overlaps([grams(t.replace(" ", "")) for t in options]).items()},
    }
    for measures, ranks in [(every_rank, range(4)), (extremes, (0, 3))]:
        for name, values in measures.items():
            for rank in ranks:
                marks = [value == sorted(values)[rank] for value in values]
                yield f"pick {name} {rank}", marks
                yield f"avoid {name} {rank}", [not mark for mark in marks]


def rule_scores(items):
    """{(subgroup, rule, ties, mean): score}"""
    counts = Counter((item.direction, text) for item in items for text in item.options)
    found = defaultdict(lambda: defaultdict(list))
    for item in items:
        group, direction = subgroup(item.target_lang), item.direction
        for name, marks in narrowings(item, counts):
            left = [place for place in range(4) if marks[place]] or range(4)
            found[group, name, "split"][direction].append((item.answer in left) / len(left))
            found[group, name, "first"][direction].append(item.answer == left[0])
    scores = {}
    for key, directions in found.items():
        scores[(*key, "items")] = fmean(score for values in directions.values() for score in values)
        scores[(*key, "directions")] = fmean(map(fmean, directions.values()))
    return scores
