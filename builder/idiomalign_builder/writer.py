"""A harness back end as the writer of wrong options. Each reply is saved, so a run resumes by replay."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import NamedTuple

from lm_eval_idiomalign.core.replies import Ask, Forget, forget_nothing
from lm_eval_idiomalign.files.failures import failing

_ROLE = "IDIOMALIGN_WRITER"


class Writer(NamedTuple):
    name: str
    ask: Ask
    forget: Forget = forget_nothing


@contextmanager
def open_writer(
    back_end: str, model_args: str, gen_kwargs: str, picture_hint: str | None = None
) -> Iterator[Writer]:
    """With `picture_hint`, a back end that takes no pictures is refused with that advice."""
    from lm_eval_idiomalign.harness.back_ends import adapter
    from lm_eval_idiomalign.models.model import Session

    # The run is never finished, so a later build pays only for the rows that changed.
    session = Session.named(adapter, ("writer", back_end, model_args, gen_kwargs))
    with closing(session.store):
        with failing(f"Cannot load --model {back_end}", "Check --model_args."):
            model = session.open_model(back_end, adapter.read_arguments(model_args, "--model_args"), _ROLE)
            settings = adapter.read_arguments(gen_kwargs, "--gen_kwargs")
        if picture_hint:
            model.back_end.check_takes_pictures(picture_hint)
        advice = "Its replies so far are saved: run the command again."
        ask = failing(f"The model {model.name} failed", advice)(model.asker(settings))
        yield Writer(model.name, ask, lambda questions: model.forget(questions, settings))
