"""Any back end as a judge. It is checked before a run pays for anything else."""

import hashlib
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar, cast

import msgspec

from lm_eval_idiomalign.core.errors import IdiomAlignError, log
from lm_eval_idiomalign.core.replies import Question
from lm_eval_idiomalign.core.settings import cache_dir, json_form, setting, switch
from lm_eval_idiomalign.core.signature import Signature
from lm_eval_idiomalign.core.text import digest
from lm_eval_idiomalign.judge.check import FIELD, OFF, THRESHOLD_FIELD, JudgeCheck
from lm_eval_idiomalign.judge.decider import Decider, VerdictForm
from lm_eval_idiomalign.models.back_end import Context
from lm_eval_idiomalign.models.decoding import Query
from lm_eval_idiomalign.models.identity import OPERATIONAL, checkpoint_files
from lm_eval_idiomalign.models.model import Model, Render, Session

_SPEED_ONLY = {*OPERATIONAL, "num_concurrent", "device", "parallelize", "tensor_parallel_size"}
_PLAIN_CAP = 64
"""A model with no chat template does not stop after its verdict."""
_PROBES_OF_EACH_LABEL = 2

Found = TypeVar("Found")


class JudgeSpec(NamedTuple):
    key: str
    """The settings `key` and `key_args` name the judge, and `key_check` can turn its check off."""
    back_end: str
    arguments: str | Mapping[str, Any]
    checked: bool
    threshold: float | None = None


def judge_spec(protocol: str, key: str, settings: Mapping[str, Any]) -> JudgeSpec:
    if not (back_end := setting(key, settings)):
        raise IdiomAlignError(f"""\
{protocol} needs a judge, and none is set. Name one as you would with --model and --model_args:
  export {key.upper()}=openai-chat-completions
  export {key.upper()}_ARGS=model=gpt-4o-mini
  export {key.upper()}_API_KEY=...
or give lm_eval
  {json_form(key)}""")
    checked = switch(f"{key}_check", settings) is not False
    return JudgeSpec(key, str(back_end), setting(f"{key}_args", settings) or {}, checked)


class CheckSample(NamedTuple):
    form: VerdictForm[Any]
    cases: Sequence[Sequence[str]]
    """Each answer's prompts. Other prompts make another check."""
    labels: Sequence[bool]
    """Whether each should be accepted."""


class Judge:
    """Loaded and, unless its check is off, checked on the labelled answers that `sample` gives."""

    def __init__(self, spec: JudgeSpec, session: Session, sample: Callable[[], CheckSample]) -> None:
        self.spec, role = spec, spec.key.upper()
        arguments = session.adapter.read_arguments(spec.arguments, f"{spec.key}_args")
        try:
            self.model = model = session.open_model(spec.back_end, arguments, role)
        except Exception as error:  # Each back end has its own errors for bad arguments.
            raise IdiomAlignError(f"The judge ({spec.back_end}) could not be loaded: {error}") from error
        # A refused prompt has no verdict, and each protocol limits how many of those it bears.
        model.tally.limits["max_refused"], model.tally.cap_option = 1, f"{role}_ARGS"
        self.decider = replace(decider_of(model), threshold=spec.threshold)
        check = {FIELD: self._check(sample()) if spec.checked else OFF}
        named = {"judge": model.name, "judge_id": _judge_id(model)}
        self.signed = named | signed_threshold(spec.threshold) | check

    def _check(self, sample: CheckSample) -> str:
        form, cases, labels = sample

        def holds(kept: list[bool | None]) -> bool:
            """A server may now hold another model, so it must repeat a few right verdicts of each kind."""
            if len(kept) != len(cases):
                return False
            right = [
                [n for n, label in enumerate(labels) if kept[n] == label == kind] for kind in (True, False)
            ]
            probes = [
                n for own in right for n in own[:_PROBES_OF_EACH_LABEL] if not self.model.back_end.is_local
            ]
            return self.decider.accepts([cases[n] for n in probes], form) == [kept[n] for n in probes]

        self.verdicts: list[bool | None] = self.passed(
            f"{len(cases)} labelled answers",
            [[prompt for prompts in cases for prompt in prompts], labels],
            list[bool | None],
            ask=lambda: self.decider.accepts(cases, form),
            fault=lambda found: JudgeCheck.of(labels, found).fault,
            holds=holds,
        )
        check = JudgeCheck.of(labels, self.verdicts)
        log.info("The judge %s passed its check: %s.", self.model.name, check)
        return check.signed

    def passed(
        self,
        cases: str,
        asked: Sequence[object],
        kind: type[Found],
        ask: Callable[[], Found],
        fault: Callable[[Found], str | None],
        holds: Callable[[Found], bool] = bool,
    ) -> Found:
        """What `ask` finds on the `cases`. If that has a `fault`, the judge is refused.

        A pass is kept under `asked`, which is all that it depends on, and serves again while it `holds`.
        """
        model, reuse = self.model, self.model.session.store.reuse
        log.info("Checking the judge %s on %s.", model.name, cases)
        parts = [
            model.identity,
            model.arguments.get("max_gen_toks"),
            *signed_threshold(self.spec.threshold).values(),
        ]
        key = digest([":".join(map(str, parts)), *asked], 32)
        path, kept = cache_dir() / "judge_checks" / f"{key}.json", None
        with suppress(OSError, msgspec.DecodeError):
            kept = None if reuse is False else msgspec.json.decode(path.read_bytes(), type=kind)
        # Stored replies would check the model that a server once held, not the one that will judge.
        with nullcontext() if model.back_end.is_local or reuse else model.afresh():
            found = kept if kept and holds(kept) else ask()
        with suppress(OSError):  # The check is then made again next time.
            if fault(found):
                path.unlink(missing_ok=True)
            elif found != kept:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(msgspec.json.encode(found))
        if why := fault(found):
            raise IdiomAlignError(
                f"The judge {model.name} failed its check on {cases}, so nothing was scored: {why} Choose a "
                f"stronger judge. To try the machinery with this one, set {model.role}_CHECK=no; such a run "
                "cannot be submitted."
            )
        return found


def open_judge(spec: JudgeSpec, session: Session, sample: Callable[[], CheckSample]) -> Judge:
    """Once for all the tasks of a run."""
    if (key := repr(spec)) not in session.judges:
        session.judges[key] = Judge(spec, session, sample)
    return cast(Judge, session.judges[key])


def decider_of(model: Model) -> Decider:
    """`model` as a judge: greedy and with its own chat template, whatever the player's flags say."""
    chat = model.back_end.has_chat_template
    cap = model.arguments.get("max_gen_toks", None if chat else _PLAIN_CAP)
    return as_judge(model, {"max_gen_toks": cap} if cap else {}, model.render, chat=chat)


def signed_threshold(threshold: float | None) -> Signature:
    return {} if threshold is None else {THRESHOLD_FIELD: str(threshold)}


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
