"""Any back end as a judge."""

import hashlib
import logging
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.replies import Question
from lm_eval_idiomalign.core.settings import json_form, setting, switch
from lm_eval_idiomalign.core.signature import Signature
from lm_eval_idiomalign.core.text import digest
from lm_eval_idiomalign.judge.check import (
    FIELD,
    FLOOR,
    OFF,
    THRESHOLD_FIELD,
    Chance,
    CheckSample,
    JudgeCheck,
    chance_fault,
    check_judge,
    kept_pass,
)
from lm_eval_idiomalign.judge.decider import Decider
from lm_eval_idiomalign.models.back_end import Context
from lm_eval_idiomalign.models.decoding import Query
from lm_eval_idiomalign.models.identity import OPERATIONAL, checkpoint_files
from lm_eval_idiomalign.models.model import Model, Render, Session

_log = logging.getLogger("lm_eval.idiomalign")
_SPEED_ONLY = {*OPERATIONAL, "num_concurrent", "device", "parallelize", "tensor_parallel_size"}
_PLAIN_CAP = 64
"""A model with no chat template does not stop after its verdict."""


class JudgeSpec(NamedTuple):
    role: "JudgeRole"
    back_end: str
    arguments: str | Mapping[str, Any]
    checked: bool
    threshold: float | None = None


@dataclass(frozen=True)
class JudgeRole:
    """Whose judge it is. The settings `key` and `key_args` name it, and `key_check` can turn its check off.

    `KEY_API_KEY` holds its key.
    """

    protocol: str
    key: str

    def read(self, settings: Mapping[str, Any] | None = None) -> JudgeSpec:
        key, name = self.key, self.key.upper()
        if not (back_end := setting(key, settings)):
            raise IdiomAlignError(f"""\
{self.protocol} needs a judge, and none is set. Name one as you would with --model and --model_args:
  export {name}=openai-chat-completions
  export {name}_ARGS=model=gpt-4o-mini
  export {name}_API_KEY=...
or give lm_eval
  {json_form(key)}""")
        checked = switch(f"{key}_check", settings) is not False
        return JudgeSpec(self, str(back_end), setting(f"{key}_args", settings) or {}, checked)


class Judge(NamedTuple):
    model: Model
    decider: Decider
    signed: Signature
    verdicts: list[bool | None] | None = None
    """In its check; None if that is off."""


def open_judge(spec: JudgeSpec, session: Session, sample: Callable[[Decider], CheckSample[Any]]) -> Judge:
    """The judge, loaded and checked once for all the tasks of a run."""
    if (key := repr(spec)) not in session.judges:
        name = spec.role.key
        arguments = session.adapter.read_arguments(spec.arguments, f"{name}_args")
        try:
            model = session.open_model(spec.back_end, arguments, name.upper())
        except Exception as error:  # Each back end has its own errors for bad arguments.
            raise IdiomAlignError(f"The judge ({spec.back_end}) could not be loaded: {error}") from error
        # A refused prompt has no verdict, and each protocol limits how many of those it bears.
        model.tally.limits["max_refused"], model.tally.cap_option = 1, f"{name.upper()}_ARGS"
        decider = replace(decider_of(model), threshold=spec.threshold)
        verdicts, check = _passed(spec, model, sample(decider)) if spec.checked else (None, OFF)
        signed = {
            "judge": model.name,
            "judge_id": _judge_id(model),
            **signed_threshold(spec.threshold),
            FIELD: check,
        }
        session.judges[key] = Judge(model, decider, signed, verdicts)
    return cast(Judge, session.judges[key])


def decider_of(model: Model) -> Decider:
    """`model` as a judge: greedy and with its own chat template, whatever the player's flags say."""
    chat = model.back_end.has_chat_template
    cap = model.arguments.get("max_gen_toks", None if chat else _PLAIN_CAP)
    return as_judge(model, {"max_gen_toks": cap} if cap else {}, model.render, chat=chat)


def _passed(spec: JudgeSpec, model: Model, sample: CheckSample[Any]) -> tuple[list[bool | None], str]:
    """The verdicts, and the signed check. A judge that is below the floor is refused."""
    _log.info("Checking the judge %s on %d labelled answers.", model.name, len(sample.cases))
    with _checking(model) as fresh:
        verdicts = check_judge(_identity(spec, model), sample, certain=model.back_end.is_local, fresh=fresh)
    if not (check := JudgeCheck.of(sample.labels, verdicts)).passed:
        raise _refusal(spec, model, f"{len(sample.cases)} labelled answers", f"{check}. {FLOOR}")
    _log.info("The judge %s passed its check: %s.", model.name, check)
    return verdicts, check.signed


def with_chance(spec: JudgeSpec, judge: Judge, asked: object, measure: Callable[[], Chance]) -> Judge:
    """`judge` with its chance signed, unless its check is off. `asked` is all that `measure` depends on."""
    if not spec.checked:
        return judge
    _log.info("Checking the judge %s on stray answers.", judge.model.name)
    with _checking(judge.model) as fresh:
        # Other verdicts on the labelled answers show that a server now holds another model.
        signed = kept_pass(
            [_identity(spec, judge.model), judge.signed, judge.verdicts, asked],
            Signature,
            lambda: measure().signed,
            passes=lambda found: not chance_fault(found),
            holds=lambda kept: not fresh,
        )
    if fault := chance_fault(signed):
        raise _refusal(spec, judge.model, "stray answers", fault)
    return judge._replace(signed=judge.signed | signed)


@contextmanager
def _checking(model: Model) -> Iterator[bool]:
    """Yields whether the user asks for a new check, even if a pass is kept."""
    reuse = model.session.store.reuse
    # Stored replies would check the model that a server once held, not the one that will judge.
    with nullcontext() if model.back_end.is_local or reuse else model.afresh():
        yield reuse is False


def _identity(spec: JudgeSpec, model: Model) -> str:
    parts = [model.identity, model.arguments.get("max_gen_toks"), *signed_threshold(spec.threshold).values()]
    return ":".join(map(str, parts))


def signed_threshold(threshold: float | None) -> Signature:
    return {} if threshold is None else {THRESHOLD_FIELD: str(threshold)}


def _refusal(spec: JudgeSpec, model: Model, cases: str, why: str) -> IdiomAlignError:
    return IdiomAlignError(
        f"The judge {model.name} failed its check on {cases}, so nothing was scored: {why} Choose a stronger "
        f"judge. To try the machinery with this one, set {spec.role.key.upper()}_CHECK=no; such a run cannot "
        "be submitted."
    )


def _judge_id(model: Model) -> str:
    """For a hosted or a Hub model it is the same on every machine."""
    lm = model.back_end.lm
    given = {name: str(value) for name, value in model.arguments.items() if name not in _SPEED_ONLY}
    private: list[Any]
    if model.back_end.is_server:
        private = [given | {"base_url": str(lm.base_url), "model": model.name}, sorted(model.tally.served_as)]
    else:
        commit = getattr(getattr(lm, "config", None), "_commit_hash", None)
        private = [model.name, given, commit, [checkpoint_files(value) for _, value in sorted(given.items())]]
    # A slow hash, since an address is easy to guess and the id is published.
    text = digest(private, 64).encode()
    return hashlib.scrypt(text, salt=b"idiomalign-judge", n=2**13, r=8, p=1, dklen=5).hex()


def as_judge(model: Model, gen_kwargs: Mapping[str, Any], render: Render, *, chat: bool) -> Decider:
    back_end = model.back_end
    continues = not chat and not back_end.is_seq2seq

    def cued(text: str) -> Context:
        return render(text + "\nReply:" if continues and not text.endswith(":") else text)

    def ask(questions: Sequence[Question]) -> list[str]:
        with _failing_clearly(model):
            return model.asker(gen_kwargs, cued)(questions)

    def weigh(prompts: Sequence[str], words: Sequence[str]) -> list[list[float]]:
        texts = [f" {word}" if continues else word for word in words]
        queries = [Query(context, {}, continuation=text) for context in map(cued, prompts) for text in texts]
        with _failing_clearly(model):
            p = [math.exp(likelihood) for likelihood, _ in model.loglikelihood(queries)]
        return [p[n : n + len(words)] for n in range(0, len(p), len(words))]

    # One forward pass gives all the words, except where an encoder would run once for each.
    weighs = back_end.is_local and not back_end.is_seq2seq and not gen_kwargs.get("do_sample")
    return Decider(model.name, ask, weigh if weighs else None, lambda qs: model.forget(qs, gen_kwargs, cued))


@contextmanager
def _failing_clearly(model: Model) -> Iterator[None]:
    try:
        yield
    except IdiomAlignError as error:
        raise IdiomAlignError(f"The judge {model.name} failed, so nothing was scored. {error}") from error
    except Exception as error:  # Back ends share no error type.
        raise IdiomAlignError(
            f"The judge {model.name} failed, so nothing was scored. The replies so far are saved: run the "
            f"same command again to resume. {type(error).__name__}: {error}"
        ) from error
