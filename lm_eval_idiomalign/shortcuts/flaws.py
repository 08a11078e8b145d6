"""What makes a row or a set unfit to ask. The audit counts these, and the clean set drops them."""

from collections.abc import Iterator, Sequence

import regex

from lm_eval_idiomalign.core.rows import SET_SIZE, Item, MatchItem, Pair, by_direction, in_sets
from lm_eval_idiomalign.core.text import comparison_form, original_wording

_PAGE_TITLE = regex.compile(
    r"\s*(?:Citations|Appendix|Category|Reconstruction|Talk|Template|Thesaurus|Unsupported titles)[:/]\S"
)
_NOTE = regex.compile(r"[:：]\s|：|[→_\n]|字面|直译|\bliteral(?:ly| translation)\b.{0,80}[:)]", regex.I)
_ALPHABETS = [
    regex.compile(pattern).search
    for pattern in (
        r"\p{Latin}",
        r"\p{Cyrillic}",
        r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}]",
        r"\p{Arabic}",
        r"\p{Thai}",
    )
]


def is_page_title(idiom: str) -> bool:
    """Wiktionary's categories also list pages that are not entries, such as `Citations:trial balloon`."""
    return bool(_PAGE_TITLE.match(idiom))


def _folded(item: Item) -> list[str]:
    return [comparison_form(option, item.target_lang) for option in item.options]


def repeats_reference(item: Item) -> bool:
    folded = _folded(item)
    return folded.count(folded[item.answer]) > 1


def repeats_distractor(item: Item) -> bool:
    folded = _folded(item)
    distractors = [text for text in folded if text != folded[item.answer]]
    return len(set(distractors)) < len(distractors)


def offers_source(item: Item) -> bool:
    return comparison_form(item.source_idiom, item.target_lang) in _folded(item)


def has_blank(item: Item) -> bool:
    return not all([comparison_form(item.source_idiom, item.target_lang), *_folded(item)])


def has_page_title(item: Item) -> bool:
    return is_page_title(item.source_idiom) or is_page_title(item.reference)


def has_note(item: Item) -> bool:
    """A distractor that carries its writer's remark, such as `hold water (literally: …)`."""
    return any(_NOTE.search(option) for option in item.options if option != item.reference)


def mixes_alphabets(item: Item) -> bool:
    """A distractor left half translated, such as `后 burner`."""
    options = " ".join(item.options)
    return not options.isascii() and any(has(options) and not has(item.reference) for has in _ALPHABETS)


_ITEM_FLAWS = (
    repeats_reference,
    repeats_distractor,
    offers_source,
    has_blank,
    has_page_title,
    has_note,
    mixes_alphabets,
)


def item_flaws(item: Item) -> list[str]:
    return [flaw.__name__ for flaw in _ITEM_FLAWS if flaw(item)]


def question(item: Item) -> tuple[str, str]:
    """Two items with the same question are duplicates, or have two right answers."""
    return item.direction, comparison_form(item.source_idiom, item.source_lang)


def unbalanced_items(items: Sequence[MatchItem]) -> Iterator[MatchItem]:
    """Those outside a run of four that differ only in the source idiom, with each option right once."""
    for own in by_direction(items).values():
        for four in in_sets(own):
            if not (
                len({(item.set_id, item.direction, item.options, item.opaque) for item in four}) == 1
                and sorted(item.answer for item in four) == list(range(SET_SIZE))
                and len(set(four[0].options)) == len({item.source_idiom for item in four}) == SET_SIZE
            ):
                yield from four


def gloss_leaks(pair: Pair) -> bool:
    """Whether the gloss that the model is shown contains the reference."""
    return gloss_holds(pair, comparison_form(original_wording(pair.target_idiom), pair.target_lang))


def gloss_holds(pair: Pair, form: str) -> bool:
    gloss = comparison_form(original_wording(pair.source_gloss), pair.target_lang)
    # A single word must begin one of the gloss's: "ace" is not given away by "place".
    return f" {form}" in f" {gloss}" if form.isascii() and " " not in form else form in gloss
