"""Asking for wrong options until each pair has three sound ones, or its tries are used up."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from idiomalign_builder.distractors.meanings import Meanings
from idiomalign_builder.distractors.prompts import (
    DistractorDraft,
    read_draft,
    read_review,
    review_prompt,
    writing_prompt,
)
from idiomalign_builder.distractors.real import Pool
from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.replies import Ask, Forget, Question
from lm_eval_idiomalign.core.rows import OPTION_TYPES, Item, Pair
from lm_eval_idiomalign.readers.idiom.language import off_target
from lm_eval_idiomalign.shortcuts.flaws import item_flaws
from lm_eval_idiomalign.shortcuts.form import uniform_option

TRIES = 3
_TRIAL = 32
_NO_USE_ASKING_AGAIN = ("no_real_idiom",)


@dataclass
class DraftJob:
    pair: Pair
    draft: DistractorDraft | None = None
    refusals: list[tuple[str, list[str]]] = field(default_factory=list)
    """Each failed try's reason, and the options at fault."""
    asked: list[Question] = field(default_factory=list)

    def refuse(self, reason: str, options: Sequence[str] = ()) -> None:
        self.draft = None
        self.refusals.append((reason, list(options)))

    @property
    def notes(self) -> list[str]:
        return [": ".join([reason, " | ".join(options)]).rstrip(": ") for reason, options in self.refusals]


def draft_all(
    pairs: Sequence[Pair],
    ask: Ask,
    meanings: Meanings,
    pools: Mapping[str, Pool] | None,
    review: bool,
    forget: Forget,
) -> list[DraftJob]:
    """With `pools`, the model writes only the literal option."""
    jobs = [DraftJob(pair) for pair in pairs]
    _try_out(jobs[:_TRIAL], ask, forget, literal_only=pools is not None)
    pending = jobs
    for attempt in range(TRIES):
        _write(pending, ask, pools)
        _check_meanings(_drafted(pending), meanings)
        if review:
            _review(_drafted(pending), ask, attempt)
        pending = [j for j in pending if j.draft is None and j.refusals[-1][0] not in _NO_USE_ASKING_AGAIN]
    # A pair that succeeded keeps its failed tries too, since they lead to the reply that was used.
    forget([question for job in pending for question in job.asked])
    return jobs


def as_item(pair: Pair, draft: DistractorDraft) -> Item:
    """Not yet shuffled. All four options take one written form, or the reference's would stand out."""
    a, b, c, d = (uniform_option(text, pair.target_lang) for text in (pair.target_idiom, *_options(draft)))
    head = pair.id, pair.pair_id, pair.source_lang, pair.target_lang, pair.source_idiom
    return Item(*head, (a, b, c, d), OPTION_TYPES, 0, "")  # type: ignore[arg-type]


def _options(draft: DistractorDraft) -> tuple[str, str, str]:
    return draft.lt, draft.lc, draft.ca


def _drafted(jobs: Sequence[DraftJob]) -> list[tuple[DraftJob, DistractorDraft]]:
    return [(job, job.draft) for job in jobs if job.draft]


def _try_out(jobs: Sequence[DraftJob], ask: Ask, forget: Forget, literal_only: bool) -> None:
    """Stop before paying a model that cannot do the task for a whole dataset."""
    questions = [Question(writing_prompt(job.pair, literal_only)) for job in jobs]
    replies = ask(questions)
    if len(jobs) == _TRIAL and not any(read_draft(reply, literal_only) for reply in replies):
        forget(questions)
        raise IdiomAlignError(
            f"None of the model's first {_TRIAL} replies was the JSON object asked for. Use a stronger "
            f"model or more tokens. The first was: {replies[0][:200]!r}"
        )


def _write(jobs: Sequence[DraftJob], ask: Ask, pools: Mapping[str, Pool] | None) -> None:
    literal_only = pools is not None
    questions = [Question(writing_prompt(job.pair, literal_only, job.notes)) for job in jobs]
    for job, question, reply in zip(jobs, questions, ask(questions) if jobs else [], strict=True):
        job.asked.append(question)
        pair, draft = job.pair, read_draft(reply, literal_only)
        if draft is None:
            job.refuse("unreadable")
            continue
        written = [draft.lt] if literal_only else _options(draft)
        if foreign := [text for text in written if off_target(text, pair.target_lang, pair.source_lang)]:
            job.refuse("wrong_language", foreign)
            continue
        if pools is not None:
            refused = [option for _, options in job.refusals for option in options]
            draft = pools[pair.target_lang].draw(pair, draft.lt, refused)
        if draft is None:
            job.refuse("no_real_idiom")
        elif flaws := item_flaws(as_item(pair, draft)):
            job.refuse(flaws[0], _options(draft))
        else:
            job.draft = draft


def _check_meanings(drafted: Sequence[tuple[DraftJob, DistractorDraft]], meanings: Meanings) -> None:
    claims = [
        [
            (option, gloss)
            for option, stated in zip(_options(draft), ("", draft.lc_meaning, draft.ca_meaning), strict=True)
            for gloss in meanings.glosses_of(option, job.pair.target_lang, stated)
        ]
        for job, draft in drafted
    ]
    meanings.prepare(gloss for claimed in claims for _, gloss in claimed)
    for (job, _), claimed in zip(drafted, claims, strict=True):
        closeness = meanings.closeness(job.pair, meanings.vectors([gloss for _, gloss in claimed]))
        same = {option for (option, _), near in zip(claimed, closeness, strict=True) if near >= meanings.same}
        if same:
            job.refuse("same_meaning", sorted(same))


def _review(drafted: Sequence[tuple[DraftJob, DistractorDraft]], ask: Ask, attempt: int) -> None:
    """A second look, without the options' roles, finds the synonyms that the glosses hid."""
    questions = [Question(review_prompt(job.pair, draft), tag=str(attempt)) for job, draft in drafted]
    for (job, draft), question, reply in zip(
        drafted, questions, ask(questions) if drafted else [], strict=True
    ):
        job.asked.append(question)
        same = read_review(reply, draft)
        if same is None:
            job.refuse("unreadable_review")
        elif same:
            job.refuse("same_meaning", same)
