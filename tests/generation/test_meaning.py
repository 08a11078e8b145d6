"""The rules of `sim`, on a small model-written dataset and on the release."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lm_eval_idiomalign.cli.validation import scoring
from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.rows import both_directions
from lm_eval_idiomalign.data.benchmark import open_benchmark
from lm_eval_idiomalign.generation.forms import idiom_key
from lm_eval_idiomalign.generation.lexicon import Lexicon
from lm_eval_idiomalign.generation.meaning import PARAPHRASE_CAP, Meaning
from lm_eval_idiomalign.generation.measuring import Attempt
from lm_eval_idiomalign.generation.metrics import contrast
from lm_eval_idiomalign.generation.prompts import CONDITIONS
from lm_eval_idiomalign.generation.scorer_parts import open_lexicon, open_scorer
from lm_eval_idiomalign.generation.task import GenerationEvidence, IdiomScorer

pytestmark = pytest.mark.slow

GLOSSES = {
    ("de", "ins Gras beißen"): "to die; to bite the dust",
    ("es", "estirar la pata"): "to die",
    ("fr", "casser sa pipe"): "to die",
    ("pl", "wyciągnąć kopyta"): "to die",
    ("fi", "potkaista tyhjää"): "to kick thin air",
    ("en", "kick the bucket"): "To die.",
    ("en", "buy the farm"): "to die; to bite the dust",
    ("en", "cash in one's chips"): "To die.",
    ("en", "bite the dust"): "To be killed.",
    ("en", "hum along"): "Run smoothly, with a low murmur",
}
LINKS = ["0-5", "0-1", "1-6", "1-2", "2-7", "3-8", "0-4", "4-9"]
PAIRS = [
    pair
    for link in LINKS
    for ends in [[list(GLOSSES)[int(n)] for n in link.split("-")]]
    for pair in both_directions(*zip(*ends, strict=True), tuple(map(GLOSSES.get, ends)))
]
DIE, LEXICON = PAIRS[0], Lexicon(PAIRS)


@pytest.mark.parametrize(
    ("lang", "first", "second", "same"),
    [
        ("en", "rack one's brain", "to rack your brains", True),
        ("en", "bite the dust", "bit the dust", True),
        ("en", "thick skin", "have a thick skin", True),
        ("en", "thick skin", "thin skin", False),
        ("en", "give a damn", "not give a damn", False),
        ("en", "in the air", "on the air", False),
        ("en", "have it", "be it", False),
        ("de", "jemandem auf den Keks gehen", "auf den Keks gehen", True),
        ("es", "tomar el pelo", "tomarle el pelo a alguien", True),
        ("es", "estirar la pata", "estiró la pata", True),
        ("fr", "s'en laver les mains", "en laver les mains", True),
        ("pl", "rzucać perły przed wieprze", "rzucić perły przed wieprze", True),
        ("ja", "腹が立つ", "腹が立った", True),
        ("ja", "腹が立つ", "腹が立たない", False),
        ("zh", "畫蛇添足", "画蛇添足", True),
    ],
)
def test_forms_of_one_idiom_share_a_key(lang, first, second, same):
    assert (idiom_key(first, lang) == idiom_key(second, lang)) == same


@pytest.mark.parametrize(
    ("answer", "relation", "full"),
    [
        ("kicked the bucket", "reference", True),
        ("to bite the dust", "listed", True),
        ("buy the farm", "bridged", True),
        ("hum along", "bridged", False),
        ("cash in your chips", "other", False),
        ("pass on", None, False),
    ],
)
@pytest.mark.parametrize("condition", CONDITIONS)
def test_known_equivalents_score_one_and_longer_chains_are_not_followed(
    score, answer, relation, full, condition
):
    assert LEXICON.relation(DIE, answer) == relation
    scores = score(DIE, answer, condition, LEXICON)
    assert (scores["sim"] == 1, scores["known_idiom_rate"]) == (full, bool(relation))


def test_only_a_gloss_that_was_shown_is_a_copy(score):
    unseen, seen = (score(DIE, "to die", condition, LEXICON) for condition in CONDITIONS)
    assert (seen["sim"], seen["gloss_copy_rate"]) == (0, 1)
    assert unseen["gloss_copy_rate"] == 0 < unseen["sim"] < PARAPHRASE_CAP
    assert unseen["mean_sim"] == seen["mean_sim"]
    into_spanish = score(PAIRS[2], DIE.source_gloss, "nogloss", LEXICON)
    assert (into_spanish["sim"], into_spanish["off_target_rate"]) == (0, 1)


@pytest.mark.parametrize(
    ("without", "given", "gains"),
    [
        ("hum along", "kick the bucket", True),
        ("", "kick the bucket", True),
        ("hum along", "bite the dust", False),
        ("hum along", "bit the dust", False),
        ("to die", "kick the bucket", False),
        ("to die", "to die", False),
        ("pass on", "pass on", False),
        ("kick the bucket", DIE.source_gloss, False),
    ],
)
def test_an_answer_in_the_gloss_makes_no_gain(score, without, given, gains):
    attempts = [Attempt(DIE, *each) for each in zip(CONDITIONS, (without, given), strict=True)]
    scores = contrast(attempts, [score(DIE, one.reply, one.condition, LEXICON) for one in attempts])
    assert scores["sim_gain"] == (scores["sim_gloss"] - scores["sim_nogloss"] if gains else 0)
    assert (scores["sim_gain"] > 0) == gains


@given(st.floats(-1, 1), st.floats(-1, 1), st.floats(0.5, 1))
def test_a_known_idiom_with_a_close_gloss_beats_anything_unknown(gloss, source, close):
    assert 0 <= Meaning(None, gloss, source).sim < PARAPHRASE_CAP < Meaning("other", close).sim <= 1


def test_a_gloss_that_every_language_shares_names_no_idiom():
    gloss = "to give up (something that one wants)"
    pairs = both_directions(("de", "es"), ("die Flinte ins Korn werfen", "tirar la toalla"), (gloss, gloss))
    assert not Lexicon(pairs).find("give up", "en")


def test_a_users_lexicon_is_signed_by_its_content(tmp_path):
    demo, line = open_benchmark("demo"), {"lang": "English", "idiom": "peg out", "gloss": "To die."}
    (tmp_path / "built" / "review").mkdir(parents=True)
    (tmp_path / "built" / "review" / "lexicon.jsonl").write_text(json.dumps(line))
    (tmp_path / "mine.jsonl").write_text(f"\ufeff\r\n{json.dumps(line)}\r\n", "utf-8")
    plain, *added = (
        open_lexicon(demo, spec=s) for s in (None, tmp_path / "built", [tmp_path / "mine.jsonl"])
    )
    assert plain.label != added[0].label == added[1].label
    assert [bool(each.find("pegged out", "en")) for each in (plain, *added)] == [False, True, True]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "Cannot read the lexicon"),
        ("", "holds no idioms"),
        ("lang,idiom,gloss\n", "line 1: JSON is malformed.*idiomalign lexicon"),
        ('\n{"lang": "en", "idiom": "peg out"}', "line 2: .*gloss"),
        ('{"lang": "en", "idiom": "…", "gloss": "To die."}', "line 1: .*blank"),
    ],
)
def test_a_bad_lexicon_names_its_fault(tmp_path, text, cause):
    if text is not None:
        (tmp_path / "mine.jsonl").write_text(text, "utf-8")
    with pytest.raises(IdiomAlignError, match=cause):
        open_lexicon(open_benchmark("demo"), spec=tmp_path / "mine.jsonl")


@pytest.fixture(scope="module")
def real(release):
    """The release's pairs by direction and source idiom, and the default scorer."""
    benchmark = open_benchmark(release)
    pairs = {(pair.direction, pair.source_idiom): pair for pair in benchmark.pairs()}
    return pairs, open_scorer(benchmark, "pairs", {})


def test_the_right_idiom_beats_the_literal_and_the_wrong_one(real):
    pairs, scorer = real
    missed = set()
    for case in map(json.loads, Path(__file__).with_name("meanings.jsonl").read_bytes().splitlines()):
        pair = pairs[case["direction"], case["source_idiom"]]
        scores = scoring(scorer)((pair, case[kind]) for kind in ("equivalent", "literal", "wrong"))
        right, literal, wrong = (each["sim"] for each in scores)
        if right <= max(literal, wrong):
            missed.add(case["equivalent"])
    # The lexicon lacks this idiom, and the embedder does not know what it means.
    assert missed <= {"auf Durchzug schalten"}
    (opposite,) = scoring(scorer)([(pairs["de_en", "dickes Fell"], "thin skin")])
    assert opposite["sim"] < 0.5


@pytest.mark.parametrize(
    ("direction", "source", "answer"),
    [
        ("es_en", "barriga cervecera", "beer belly"),
        ("es_en", "donde Cristo dio las tres voces", "in the middle of nowhere"),
        ("es_en", "ciudadano de a pie", "man on the street"),
        ("de_en", "zwei Fliegen mit einer Klappe schlagen", "kill two birds with one stone"),
    ],
)
def test_an_idiom_that_the_gloss_lists_is_right_in_both_conditions(real, direction, source, answer):
    pairs, scorer = real
    scoring, rows = IdiomScorer(tools=scorer), [pairs[direction, source]]
    (scores,) = scoring.score(rows, scoring.measure(rows, [GenerationEvidence.of(rows[0], [answer] * 2)]), {})
    assert (scores["sim_nogloss"], scores["sim_gloss"], scores["sim_gain"]) == (1, 1, 0)
