"""All that `models` needs of the harness: loading a back end, and the call that suits it."""

from collections.abc import Mapping
from typing import Any

import msgspec
from lm_eval.api.registry import get_model
from lm_eval.utils import simple_parse_args_string

from lm_eval_idiomalign.core import secrets
from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.harness.back_ends.batched import BatchCall
from lm_eval_idiomalign.harness.back_ends.served import ServerCall
from lm_eval_idiomalign.harness.compat import back_ends as compat
from lm_eval_idiomalign.models.back_end import BackEnd
from lm_eval_idiomalign.models.decoding import STOCK_SEED, Query, request_seed


def read_arguments(given: Any, name: str) -> dict[str, Any]:
    """`given` is written like `--model_args`, and `name` is what an error calls it."""
    try:
        if isinstance(given, str):
            is_json = given.lstrip().startswith("{")
            given = msgspec.json.decode(given) if is_json else simple_parse_args_string(given)
        return dict(given)
    except (TypeError, ValueError, msgspec.DecodeError) as error:
        raise IdiomAlignError(f"{name} must be written like --model_args: {error}") from error


def load(name: str, arguments: Mapping[str, Any], role: str) -> Any:
    """A back end beside the one under test, named like `--model`. Its only key is `{role}_API_KEY`."""
    if secrets.holds_secret("", arguments):
        raise IdiomAlignError(f"The arguments of {name} hold a secret. Put it in {role}_API_KEY instead.")
    try:
        kind = get_model(name)
    except ValueError as error:
        raise IdiomAlignError(str(error)) from None
    if hasattr(kind, "api_key"):
        # These back ends send OPENAI_API_KEY to any host, whatever their arguments say.
        own_key = {"api_key": secrets.key_from(f"{role}_API_KEY"), "__module__": kind.__module__}
        kind = type(kind.__name__, (kind,), own_key)
    own = {key: value for key, value in arguments.items() if key != "max_gen_toks"}
    if any(base.__name__ == "HFLM" for base in kind.__mro__):
        own.setdefault("device", "auto")  # The harness's default, cuda, fails without a GPU.
    lm = kind.create_from_arg_obj(own)
    compat.make_single_rank(lm)  # Each rank asks its own copy.
    return lm


def connect(back_end: BackEnd, given: Mapping[str, Any], role: str, seed: int) -> BatchCall:
    """`given` holds the user's arguments and settings, since a back end does not show which were chosen."""
    lm = back_end.lm

    def seed_of(query: Query) -> int:
        return request_seed(query.settings, seed, compat.own_seed(lm, STOCK_SEED)) + query.repeat

    if role.endswith("JUDGE"):
        back_end.check_stays_loaded()
    if back_end.is_api:
        if gateway := secrets.headers_from(f"{role or 'IDIOMALIGN'}_HEADERS"):
            lm.header = {name.lower(): value for name, value in (*lm.header.items(), *gateway.items())}
        # Other people's tasks call it too, and their failures would log its keys.
        secrets.remember("", {**lm.header, "base_url": lm.base_url})
        secrets.hide_in_logs()
        if compat.stock_class(lm, "generate_until") == "TemplateAPI":
            return ServerCall(back_end, given, seed_of, role)
    return BatchCall(back_end, given, seed_of)
