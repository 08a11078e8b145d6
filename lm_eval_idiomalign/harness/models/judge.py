"""Any back end as a judge."""

import logging
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any

import msgspec
from lm_eval.utils import simple_parse_args_string

from lm_eval_idiomalign.asking.judges import CheckSample, check_judge, public_id
from lm_eval_idiomalign.asking.tally import ShareLimits
from lm_eval_idiomalign.core import judge_check
from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.judges import Decider
from lm_eval_idiomalign.core.questions import Question
from lm_eval_idiomalign.core.settings import KEYS, setting, switch
from lm_eval_idiomalign.core.signature import Signature
from lm_eval_idiomalign.harness.models.backends import Context
from lm_eval_idiomalign.harness.models.identity import OPERATIONAL, checkpoint_files
from lm_eval_idiomalign.harness.models.model import Model, Render, Session
from lm_eval_idiomalign.harness.models.opening import open_model

_log = logging.getLogger("lm_eval.idiomalign")
_SPEED_ONLY = {*OPERATIONAL, "num_concurrent", "device", "parallelize", "tensor_parallel_size"}
_PLAIN_CAP = 64
"""A model with no chat template does not stop after its verdict."""


@dataclass(frozen=True)
class JudgeRole:
    """Whose judge it is. The settings `key` and `key_args` name it, and `key_check` can turn its check off.

    `KEY_API_KEY` holds its key.
    """

    protocol: str
    key: str

    @property
    def json_form(self) -> str:
        return (
            f"""--metadata '{{"{self.key}": "openai-chat-completions", """
            f""""{self.key}_args": "model=gpt-4o-mini,num_concurrent=16"}}'"""
        )

    @property
    def how_to_set(self) -> str:
        return f"""\
{self.protocol} needs a judge, and none is set. Name one as you would with --model and --model_args:
  export {self.key.upper()}=openai-chat-completions
  export {self.key.upper()}_ARGS=model=gpt-4o-mini
  export {self.key.upper()}_API_KEY=...
or give lm_eval
  {self.json_form}"""


LOTBENCH_JUDGE = JudgeRole("LoTbench", "lotbench_judge")


@dataclass(frozen=True)
class JudgeSpec:
    back_end: str
    arguments: Mapping[str, Any]
    role: JudgeRole = field(default=LOTBENCH_JUDGE, repr=False)
    checked: bool = field(default=True, repr=False)

    def open(self, session: Session) -> Model:
        """The judge's model, loaded once for all the tasks of a run."""
        key = repr((self.role.key, self))
        if key not in session.judges:
            arguments = {name: value for name, value in self.arguments.items() if name != "max_gen_toks"}
            try:
                model = open_model(self.back_end, arguments, self.role.key.upper(), session)
            except Exception as error:  # Each back end has its own errors for bad arguments.
                raise IdiomAlignError(f"The judge ({self.back_end}) could not be loaded: {error}") from error
            # A refused prompt has no verdict, and each protocol limits how many of those it bears.
            limits = {**session.settings, "idiomalign_max_refused": 1}
            model.limits = ShareLimits(model.name, limits, f"{self.role.key.upper()}_ARGS")
            session.judges[key] = model
        return session.judges[key]

    def decider(self, model: Model) -> Decider:
        """`model` as a judge: greedy and with its own chat template, whatever the player's flags say."""
        chat = model.back_end.has_chat_template
        cap = self.arguments.get("max_gen_toks", None if chat else _PLAIN_CAP)
        return as_judge(model, {"max_gen_toks": cap} if cap else {}, model.render, chat=chat)

    def vouch(self, model: Model, make_sample: Callable[[], CheckSample[Any]]) -> Signature:
        """Check the judge, raise if it is below the floor, and return the fields that sign it."""
        signed = judge_check.OFF
        if self.checked:
            sample = make_sample()
            _log.info("Checking the judge %s on %d labelled answers.", model.name, len(sample.cases))
            certain, reuse = model.back_end.is_local, model.session.store.reuse
            # Stored replies would check the model that a server once held, not the one that will judge.
            with nullcontext() if certain or reuse else model.afresh():
                check = check_judge(
                    f"{model.identity}:{self.arguments.get('max_gen_toks')}",
                    sample,
                    certain=certain,
                    fresh=reuse is False,
                )
            if not check.passed:
                raise IdiomAlignError(
                    f"The judge {model.name} failed its check on {len(sample.cases)} labelled answers, so "
                    f"nothing was scored: {check}. {judge_check.FLOOR} Choose a stronger judge. To try the "
                    f"machinery with this one, set {self.role.key.upper()}_CHECK=no; such a run cannot be "
                    "submitted."
                )
            _log.info("The judge %s passed its check: %s.", model.name, check)
            signed = check.signed
        return {"judge": model.name, "judge_id": self._id(model), judge_check.FIELD: signed}

    def _id(self, model: Model) -> str:
        """The signature's `judge_id`. For a hosted or a Hub model it is the same on every machine."""
        lm = model.lm
        given = {name: str(value) for name, value in self.arguments.items() if name not in _SPEED_ONLY}
        if model.back_end.is_server:
            return public_id(
                given | {"base_url": str(lm.base_url), "model": model.name}, sorted(model.served_as)
            )
        commit = getattr(getattr(lm, "config", None), "_commit_hash", None)
        return public_id(
            model.name, given, commit, [checkpoint_files(value) for _, value in sorted(given.items())]
        )


def read_judge(metadata: Mapping[str, Any] | None = None, role: JudgeRole = LOTBENCH_JUDGE) -> JudgeSpec:
    back_end, arguments = setting(role.key, metadata), setting(f"{role.key}_args", metadata) or {}
    if not back_end:
        raise IdiomAlignError(role.how_to_set)
    try:
        if isinstance(arguments, str):
            is_json = arguments.lstrip().startswith("{")
            arguments = msgspec.json.decode(arguments) if is_json else simple_parse_args_string(arguments)
        arguments = dict(arguments)
    except (TypeError, ValueError, msgspec.DecodeError) as error:
        raise IdiomAlignError(f"{role.key}_args must be written like --model_args: {error}") from error
    return JudgeSpec(str(back_end), arguments, role, switch(f"{role.key}_check", metadata) is not False)


def check_not_split(command: Sequence[str], role: JudgeRole = LOTBENCH_JUDGE) -> None:
    """Raise if the harness has cut the judge's arguments at their commas in `--metadata`.

    It mixes the pieces with the player's arguments, so only the command line still shows whose they are.
    """
    for word in command:
        _, _, rest = word.partition(f"{role.key}_args=")
        if stray := [key for key in re.findall(r",\s*(\w+)=", rest) if key not in KEYS]:
            raise IdiomAlignError(
                f"--metadata splits {role.key}_args at its commas, so {', '.join(stray)} would not reach "
                f"the judge. Set {role.key.upper()}_ARGS, or use the JSON form:\n  {role.json_form}"
            )


def as_judge(model: Model, gen_kwargs: Mapping[str, Any], render: Render, *, chat: bool) -> Decider:
    back_end = model.back_end
    continues = not chat and not back_end.is_seq2seq

    def cued(text: str) -> Context:
        return render(text + "\nReply:" if continues and not text.endswith(":") else text)

    def ask(questions: Sequence[Question]) -> list[str]:
        with _failing_clearly(model):
            return model.asker(gen_kwargs, cued)(questions)

    def weigh(prompts: Sequence[str], words: Sequence[str]) -> list[list[float]]:
        pairs = [
            (context, f" {word}" if continues else word) for context in map(cued, prompts) for word in words
        ]
        with _failing_clearly(model):
            p = [math.exp(likelihood) for likelihood in model.likelihoods(pairs)]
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
