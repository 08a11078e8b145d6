"""Opens a back end beside the one under test: a judge, or a builder's writer."""

from collections.abc import Mapping
from typing import Any

from lm_eval.api.registry import get_model
from lm_eval.utils import simple_parse_args_string

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.secrets import holds_secret, key_from
from lm_eval_idiomalign.harness.compat import models as compat
from lm_eval_idiomalign.harness.models.model import Model, Session


def open_model(name: str, args: str | Mapping[str, Any] | None, role: str, session: Session) -> Model:
    """Load a back end named like `--model` and `--model_args`. Its only key is `{role}_API_KEY`."""
    arguments = dict(args) if isinstance(args, Mapping) else simple_parse_args_string(args)
    if holds_secret("", arguments):
        raise IdiomAlignError(f"The arguments of {name} hold a secret. Put it in {role}_API_KEY instead.")
    try:
        kind = get_model(name)
    except ValueError as error:
        raise IdiomAlignError(str(error)) from None
    if hasattr(kind, "api_key"):
        # These back ends send OPENAI_API_KEY to any host, whatever their arguments say.
        own_key = {"api_key": key_from(f"{role}_API_KEY"), "__module__": kind.__module__}
        kind = type(kind.__name__, (kind,), own_key)
    if any(base.__name__ == "HFLM" for base in kind.__mro__):
        arguments.setdefault("device", "auto")  # The harness's default, cuda, fails without a GPU.
    lm = kind.create_from_arg_obj(dict(arguments))
    compat.make_single_rank(lm)  # Each rank asks its own copy.
    return Model(lm, session, arguments, role)
