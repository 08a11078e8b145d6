"""The game's items as choice and ranking questions: recognition, to set beside creation."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, combinations, islice
from typing import Any, Literal

import msgspec

from lm_eval_idiomalign.core.authors_prompt import LETTERS, lettered
from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.replies import was_refused
from lm_eval_idiomalign.core.rows import OPTION_TYPES
from lm_eval_idiomalign.core.settings import setting
from lm_eval_idiomalign.core.signature import Signature
from lm_eval_idiomalign.lotbench import contest
from lm_eval_idiomalign.lotbench.contest import fetched
from lm_eval_idiomalign.lotbench.items import Cartoons, ItemSet, open_items
from lm_eval_idiomalign.lotbench.rules import ItemSetData, item_caveats, items_signature
from lm_eval_idiomalign.readers.choice import read_choice
from lm_eval_idiomalign.readers.ranking import read_ranking
from lm_eval_idiomalign.shortcuts.layouts import layouts
from lm_eval_idiomalign.tasks.task import (
    REFUSED,
    Metric,
    Metrics,
    Place,
    Prompt,
    Scorer,
    Settings,
    Task,
    TaskData,
)

PROTOCOL = 1
CHANCE = {"choice_acc": 1 / 4, "rank_first_acc": 1 / 4, "rank_pair_acc": 1 / 2, "rank_exact": 1 / 24}
_METRICS = {
    "choice_acc": Metric("Chose the item's own answer among four."),
    "rank_first_acc": Metric("Ranked the item's own answer first."),
    "rank_pair_acc": Metric("Pairs of options that were ranked in the right order."),
    "rank_exact": Metric("Rankings that are wholly right."),
    "invalid_rate": Metric("Gave no readable choice or ranking.", False),
    "refused_rate": REFUSED,
}

Kind = Literal["choice", "ranking"]

_BLANKED = """\
Someone wrote a witty response to the scene below, and its key words are hidden.

Scene: {item.caption}
Response: {item.response}"""
_BLANKED_TASKS: dict[Kind, str] = {
    "choice": "Which option makes the response most surprising and funny while it fits the scene?",
    "ranking": "Rank the options by how surprising and funny they make the response while it fits the scene.",
}
_CAPTIONS = """\
Readers wrote captions for the cartoon below, and other readers rated them.

Scene: {note.scene}"""
_CAPTION_TASKS: dict[Kind, str] = {
    "choice": "Which caption did they find funniest?",
    "ranking": "Rank the captions by how funny they found them.",
}
_CUES: dict[Kind, str] = {
    "choice": "Write only its letter.\nAnswer:",
    "ranking": 'Write only the four letters, from best to worst, with ">" between them.\nRanking:',
}


class ChoiceQuestion(msgspec.Struct, frozen=True):
    id: str
    item: str
    kind: Kind
    options: tuple[str, ...]
    ranks: tuple[int, ...]
    """Each option's true place; 0 is the item's answer."""
    prompt: str

    @property
    def target(self) -> str:
        """The right reply."""
        order = [LETTERS[self.ranks.index(rank)] for rank in sorted(self.ranks)]
        return order[0] if self.kind == "choice" else " > ".join(order)


def choice_questions(items: ItemSet) -> list[list[ChoiceQuestion]]:
    """The questions on each item that has weaker answers: both kinds, with each option at each letter."""
    if isinstance(items, Cartoons):
        return [note.rows(_on_captions, note.rivals) for note in contest.read_notes() if note.rivals]
    questions = [
        _questions(item.id, _BLANKED.format(item=item), (item.answer, *item.weaker), _BLANKED_TASKS)
        for item in items.items
        if item.weaker
    ]
    if not questions:
        raise IdiomAlignError(
            f"No item in {items.folder} has weaker answers, which lotbench_choice needs. "
            "Build the set with a model, or with a `weaker` column."
        )
    return questions


def _on_captions(note: contest.CartoonNote, quote: contest.Quote) -> list[ChoiceQuestion]:
    tasks = {kind: task for kind, task in _CAPTION_TASKS.items() if kind == "choice" or note.ranked}
    return _questions(note.id, _CAPTIONS.format(note=note), map(quote, (note.caption, *note.rivals)), tasks)


def _questions(
    id: str, opening: str, best_first: Iterable[str], tasks: Mapping[Kind, str]
) -> list[ChoiceQuestion]:
    answers = [" ".join(words.split()) for words in best_first]
    if any(words[0].isupper() for words in answers):
        # A capital would show which options have another writer.
        answers = [words[0].upper() + words[1:] for words in answers]
    questions = []
    for turn, layout in enumerate(islice(layouts(id), len(LETTERS))):
        ranks = tuple(map(OPTION_TYPES.index, layout))
        options = tuple(answers[rank] for rank in ranks)
        for kind, task in tasks.items():
            prompt = f"{opening}\n\n{lettered(options)}\n\n{task} {_CUES[kind]}"
            questions.append(ChoiceQuestion(f"{id}:{kind}:{turn}", id, kind, options, ranks, prompt))
    return questions


def score_reply(question: ChoiceQuestion, reply: str) -> dict[str, float | None]:
    """None for the other kind's metrics. An unreadable reply scores 0."""
    scores: dict[str, float | None] = dict.fromkeys(_METRICS)
    scores["refused_rate"] = float(was_refused(reply))
    if question.kind == "choice":
        choice = read_choice(reply, question.options)
        right = choice is not None and question.ranks[choice] == 0
        return scores | {"choice_acc": float(right), "invalid_rate": float(choice is None)}
    order = read_ranking(reply, question.options)
    return scores | _score_ranks([question.ranks[option] for option in order or ()])


def _score_ranks(ranks: Sequence[int]) -> dict[str, float]:
    pairs = [first < second for first, second in combinations(ranks, 2)] or [False]
    return {
        "rank_first_acc": float(bool(ranks) and ranks[0] == 0),
        "rank_pair_acc": sum(pairs) / len(pairs),
        "rank_exact": float(all(pairs)),
        "invalid_rate": float(not ranks),
    }


class Questions(ItemSetData):
    row_type = ChoiceQuestion

    def open(self, task: str, settings: Settings) -> TaskData:
        items = open_items(setting(self.setting, settings))
        by_item = choice_questions(items)
        asked = f"{len(by_item)}/{len(items.items)}"
        signed = {"protocol": f"lotbench-choice-{PROTOCOL}", "input": "caption", **items_signature(items)}
        return TaskData({task: list(chain.from_iterable(by_item))}, signed | {"asked": asked})

    def place(self, row: ChoiceQuestion) -> Place:
        return Place(row.id, row.item)

    def caveats(self, signature: Signature) -> list[str]:
        return item_caveats(signature)


@dataclass(frozen=True)
class QuestionScorer(Scorer):
    first_version = 2
    readers = ("choice", "ranking")
    metrics = _METRICS

    def score(self, rows: Sequence[Any], evidence: Sequence[Any], signature: Signature) -> list[Metrics]:
        return [score_reply(row, given.reply) for row, given in zip(fetched(rows), evidence, strict=True)]


# It takes no examples, because one could be the same item in another order.
_ABOUT = "LoTbench's items as choice and ranking questions."
TASK = Task("lotbench_choice", _ABOUT, "lotbench_choice", Questions(), Prompt(), QuestionScorer())
