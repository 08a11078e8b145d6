"""Lists of single answers: the wrong choices of each run, and the items that flipped between two."""

from collections.abc import Callable, Iterator, Sequence
from itertools import compress
from typing import Any

from lm_eval_idiomalign.core.authors_prompt import LETTERS
from lm_eval_idiomalign.core.rows import MatchItem, Pair, Row
from lm_eval_idiomalign.core.text import original_wording
from lm_eval_idiomalign.match.task import ClozeScorer, cloze_choices
from lm_eval_idiomalign.report import views
from lm_eval_idiomalign.report.blocks import Block
from lm_eval_idiomalign.results.comparing import Pairing
from lm_eval_idiomalign.results.run_result import RunResult
from lm_eval_idiomalign.tasks.evidence import LikelihoodEvidence
from lm_eval_idiomalign.tasks.task import Metrics

_QUESTION = ["Source idiom", "Gloss", "Reference"]
_ERRORS = {"lt_rate": "literal", "lc_rate": "lexical cue", "ca_rate": "contextual", "invalid_rate": "invalid"}


def _options(row: Any, chosen: Sequence[int | None]) -> str:
    return "\n".join(f"{LETTERS[index]}. {row.options[index]}" for index in chosen if index is not None)


def _question(outcome: RunResult, row: Any) -> list[str]:
    if isinstance(row, Pair):
        return [*map(original_wording, (row.source_idiom, row.source_gloss, row.target_idiom))]
    return [row.source_idiom, outcome.gloss(row.source_lang, row.source_idiom), _options(row, [row.answer])]


def _answers(outcomes: Sequence[RunResult]) -> Callable[[Any, Any], str]:
    """Gives what was answered, from an item's row and its evidence in one of the runs."""
    scorer = outcomes[0].task.scorer
    if outcomes[0].task.data.row_type is Pair:
        return lambda row, given: given.replies[0]
    if not isinstance(scorer, ClozeScorer):
        return lambda row, given: _options(row, scorer.answers(row, given))
    # A choice depends on the whole set, and a listing asks for one item at a time.
    choices = {
        id(given): list(compress(range(len(LETTERS)), shares))
        for outcome in outcomes
        for subtask in outcome.evidence.values()
        for given, shares in zip(subtask, cloze_choices([e.values for e in subtask]).tolist(), strict=True)
    }
    return lambda row, given: _options(row, choices[id(given)])


def wrong_choices(outcomes: Sequence[RunResult]) -> list[Block]:
    task, answer = outcomes[0].task, _answers(outcomes)
    likely, in_sets = task.scorer.evidence is LikelihoodEvidence, task.data.row_type is MatchItem

    def wrong(row: Any, given: Any, scores: Metrics) -> Iterator[views.Listed]:
        if scores["acc"] != 1:
            kind = next((name for metric, name in _ERRORS.items() if scores.get(metric)), "another option")
            opaque = ["yes" if row.opaque else "no"] if in_sets else []
            said = ", ".join(f"{value:.2f}" for value in given.values) if likely else given.reply
            yield [*_question(outcomes[0], row), answer(row, given), kind, *opaque, said], []

    raw = "Log-likelihoods before centring" if in_sets else "Log-likelihoods of A to D"
    kinds = ["Error", "Opaque"] if in_sets else ["Error"]
    columns = [*_QUESTION, "Chosen", *kinds, raw if likely else "Reply"]
    return views.listing(outcomes, wrong, "Wrong answers", columns, kinds, folded=[raw])


def flipped(pairing: Pairing) -> list[Block]:
    first, second = pairing.new, pairing.old
    flips = {flip.id: "A" if flip.new > flip.old else "B" for flip in pairing.flips()}
    if not (flips and issubclass(first.task.data.row_type, Row)):
        return []
    answer, theirs = _answers([first, second]), {row.id: given for row, given, _ in second.items()}

    def listed(row: Any, given: Any, scores: Metrics) -> Iterator[views.Listed]:
        if row.id in flips:
            yield [*_question(first, row), flips[row.id], answer(row, given), answer(row, theirs[row.id])], []

    title = f"Items that flipped: {first.label} (A) against {second.label} (B)"
    return views.listing([first], listed, title, [*_QUESTION, "Better", "A answers", "B answers"], ["Better"])
