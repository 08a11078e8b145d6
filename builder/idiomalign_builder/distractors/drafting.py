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
from idiomalign_builder.writer import Writer
from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.replies import Question
from lm_eval_idiomalign.core.rows import OPTION_TYPES, Item, Pair
from lm_eval_idiomalign.readers.idiom.language import off_target
from lm_eval_idiomalign.shortcuts.flaws import item_flaws
from lm_eval_idiomalign.shortcuts.form import uniform_option

TRIES = 3
_TRIAL = 32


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
    pairs: Sequence[Pair], writer: Writer, meanings: Meanings, pools: Mapping[str, Pool], review: bool
) -> list[DraftJob]:
    """With `pools`, the model writes only the literal option."""
    jobs = [DraftJob(pair) for pair in pairs]
    _try_out(jobs[:_TRIAL], writer, literal_only=bool(pools))
    pending = jobs
    for attempt in range(TRIES):
        _write(pending, writer, pools)
        _check_meanings(_drafted(pending), meanings)
        if review:
            _review(_drafted(pending), writer, attempt)
        # Where the pool has no idiom to draw, asking again is no use.
        pending = [job for job in pending if job.draft is None and job.refusals[-1][0] != "no_real_idiom"]
    # A pair that succeeded keeps its failed tries too, since they lead to the reply that was used.
    writer.forget([question for job in pending for question in job.asked])
    return jobs


def as_item(pair: Pair, draft: DistractorDraft) -> Item:
    """Not yet shuffled. All four options take one written form, or the reference's would stand out."""
    a, b, c, d = (uniform_option(text, pair.target_lang) for text in (pair.target_idiom, *draft.options))
    head = pair.id, pair.pair_id, pair.source_lang, pair.target_lang, pair.source_idiom
    return Item(*head, (a, b, c, d), OPTION_TYPES, 0, "")  # type: ignore[arg-type]


def _drafted(jobs: Sequence[DraftJob]) -> list[tuple[DraftJob, DistractorDraft]]:
    return [(job, job.draft) for job in jobs if job.draft]


def _try_out(jobs: Sequence[DraftJob], writer: Writer, literal_only: bool) -> None:
    """Stop before paying a model that cannot do the task for a whole dataset."""
    questions = [Question(writing_prompt(job.pair, literal_only)) for job in jobs]
    replies = writer.ask(questions)
    if len(jobs) == _TRIAL and not any(read_draft(reply, literal_only) for reply in replies):
        writer.forget(questions)
        raise IdiomAlignError(
            f"None of the model's first {_TRIAL} replies was the JSON object asked for. Use a stronger "
            f"model or more tokens. The first was: {replies[0][:200]!r}"
        )


def _write(jobs: Sequence[DraftJob], writer: Writer, pools: Mapping[str, Pool]) -> None:
    literal_only = bool(pools)
    questions = [Question(writing_prompt(job.pair, literal_only, job.notes)) for job in jobs]
    for job, question, reply in zip(jobs, questions, writer.ask(questions), strict=True):
        job.asked.append(question)
        pair, draft = job.pair, read_draft(reply, literal_only)
        if draft is None:
            job.refuse("unreadable")
            continue
        written = [draft.lt] if literal_only else draft.options
        if foreign := [text for text in written if off_target(text, pair.target_lang, pair.source_lang)]:
            job.refuse("wrong_language", foreign)
            continue
        if pools:
            refused = [option for _, options in job.refusals for option in options]
            draft = pools[pair.target_lang].draw(pair, draft.lt, refused)
        if draft is None:
            job.refuse("no_real_idiom")
        elif flaws := item_flaws(as_item(pair, draft)):
            job.refuse(flaws[0], draft.options)
        else:
            job.draft = draft


def _check_meanings(drafted: Sequence[tuple[DraftJob, DistractorDraft]], meanings: Meanings) -> None:
    claims = [
        [
            (option, gloss)
            for option, stated in zip(draft.options, ("", draft.lc_meaning, draft.ca_meaning), strict=True)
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


def _review(drafted: Sequence[tuple[DraftJob, DistractorDraft]], writer: Writer, attempt: int) -> None:
    """A second look, without the options' roles, finds the synonyms that the glosses hid."""
    questions = [Question(review_prompt(job.pair, draft), tag=str(attempt)) for job, draft in drafted]
    for (job, draft), question, reply in zip(drafted, questions, writer.ask(questions), strict=True):
        job.asked.append(question)
        same = read_review(reply, draft)
        if same is None:
            job.refuse("unreadable_review")
        elif same:
            job.refuse("same_meaning", same)
