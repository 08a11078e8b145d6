import pytest
from hypothesis import given
from hypothesis import strategies as st

from idiomalign_builder.sources.glosses import core_gloss
from idiomalign_builder.sources.lexicon import Idiom, LexiconEntry, Sense, single_senses


@pytest.mark.parametrize(
    ("definition", "gloss"),
    [
        ("(idiomatic, slang) To die.", "To die."),
        ("(nautical) (of a ship): to sink", "to sink"),
        ("to fall; (figuratively) to fail", "to fall; to fail"),
        ("to\xa0give up\u200b [from 19th c.]", "to give up"),
        ("to trick [with genitive ‘someone’]", "to trick"),
        ('to meddle (literally: "to add (one\'s) mustard")', "to meddle"),
        ("a long story (Classifier: 個)", "a long story"),
        ("To give up. Example: He gave up.", "To give up."),
        ("to lift a finger; usually used in the negative", "to lift a finger"),
        ("<b>to die</b>", "to die"),
        ("to (dis)agree with (someone)", None),
        ("green light (permission to act)", None),
        ("(to vanish) without a trace", None),
        ("(used as an intensifier)", None),
        ("frail (of a person, e.g. a patient)", None),
        ("(idiomatic)", ""),
    ],
)
def test_core_gloss(definition, gloss):
    assert core_gloss(definition) == (definition if gloss is None else gloss)


def entry(idiom, *definitions, lang="en"):
    return LexiconEntry(lang, idiom, tuple(map(Sense, definitions)))


ENTRIES = [
    entry("give up", "To quit."),
    entry("give  up", "(informal) to quit"),
    entry("take off", "to leave"),
    entry("take off", "to succeed"),
    entry("cold feet", "Used other than figuratively or idiomatically: see cold, feet.", "Doubt."),
    entry("pack in", "Synonym of give up (“to quit”)"),
    entry("sweat buckets", "Synonym of sweat bullets (“to sweat a lot”)"),
    entry("to a tee", "Alternative form of to a T"),
    LexiconEntry("en", "gave up", (Sense("simple past of give up", "give up"),)),
    entry("see red", "see everything through anger"),
    entry("Citations:see red", "to rage"),
    entry("hmm", "(idiomatic)"),
    entry("essay", "word " * 500),
    entry("畫蛇添足", "to overdo", lang="zh"),
    entry("画蛇添足", "To overdo.", lang="zh"),
    entry("acte manquÃ©", "Freudian slip", lang="fr"),
]


def test_each_headword_is_an_idiom_or_has_a_reason():
    idioms, rejects = single_senses(ENTRIES)
    assert idioms == [
        Idiom("en", "cold feet", "Doubt."),
        Idiom("en", "give up", "To quit."),
        Idiom("en", "see red", "see everything through anger"),
        Idiom("en", "sweat buckets", "to sweat a lot"),
        Idiom("fr", "acte manqué", "Freudian slip"),
        Idiom("zh", "画蛇添足", "To overdo."),
    ]
    assert {reject.idiom: reject.reason for reject in rejects} == {
        "take off": "several_senses",
        "pack in": "pointer",
        "to a tee": "pointer",
        "gave up": "pointer",
        "Citations:see red": "not_an_idiom",
        "hmm": "no_gloss",
        "essay": "gloss_too_long",
        "畫蛇添足": "variant_spelling",
    }


@given(st.permutations(ENTRIES))
def test_the_order_of_entries_leaves_no_trace(entries):
    assert single_senses(entries) == single_senses(ENTRIES)
