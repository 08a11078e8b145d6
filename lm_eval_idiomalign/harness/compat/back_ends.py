"""What we patch in the harness's back ends, and the private names of theirs that we use."""

import copy
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from lm_eval.api.instance import Instance
from lm_eval.api.model import CachingLM

from lm_eval_idiomalign.core.replies import marks_thinking
from lm_eval_idiomalign.models.back_end import BackEnd, model_preferences
from lm_eval_idiomalign.models.chat import ChatRequest

STOCK_TIMEOUT = 300
STOCK_WINDOW = 2047
"""What an API back end assumes of a server, less the one token that it holds back."""


def unwrap(lm: Any) -> tuple[Any, Path | None, MutableMapping[str, Any]]:
    """The model itself, the file behind `--use_cache` if there is one, and the harness's table in it."""
    return (lm.lm, Path(lm.cache_db), lm.dbdict) if isinstance(lm, CachingLM) else (lm, None, {})


def instance(kind: Any, arguments: tuple[Any, ...], origin: Instance | None = None) -> Instance:
    """A request for a back end, on the item of `origin` if it has one."""
    if origin is None:
        return Instance(request_type=kind, doc={}, arguments=arguments, idx=0)
    return Instance(
        request_type=kind, doc=origin.doc, arguments=arguments, idx=origin.idx, metadata=origin.metadata
    )


def own_seed(lm: Any, default: int) -> int:
    """The `seed` among an API back end's arguments."""
    return int(getattr(lm, "_seed", default))


def asked_concurrency(lm: Any) -> int:
    return max(1, int(getattr(lm, "_concurrent", 1)))


def make_single_rank(lm: Any) -> None:
    lm._rank, lm._world_size = 0, 1


def stock_class(lm: Any, method: str) -> str:
    """The harness's class that gives `lm` this method. Empty if somebody else's does."""
    function = getattr(lm, method)
    return str(function.__qualname__).partition(".")[0] if function.__module__.startswith("lm_eval.") else ""


def payload(lm: Any, request: ChatRequest) -> dict[str, Any]:
    """The body that an API back end would post for one request."""
    settings = copy.deepcopy({name: value for name, value in request.settings.items() if name != "seed"})
    options = {"generate": True, "gen_kwargs": settings, "seed": request.seed, "eos": lm.eos_string}
    body = dict(lm._create_payload(copy.deepcopy(request.messages), **options))
    # The OpenAI back end sets 1 for any model with a 5 in its name.
    return body | ({"temperature": request.settings.get("temperature", 0)} if "temperature" in body else {})


def post(
    lm: Any,
    message: Any,
    settings: Mapping[str, Any],
    body: dict[str, Any],
    timeout: float,
    headers: Mapping[str, str],
) -> Any:
    """Send `body` once through the back end's own call. A copy makes it, since threads share `lm`."""
    sender = copy.copy(lm)
    vars(sender).update(_create_payload=lambda *_, **__: body, timeout=timeout, header=dict(headers))
    if litellm := getattr(lm, "_litellm", None):
        litellm.drop_params = False  # It would leave out a setting without a word.
    return sender.model_call(messages=[message], generate=True, gen_kwargs=dict(settings))


@contextmanager
def lending(lm: Any, **attributes: Any) -> Iterator[None]:
    """Other people's tasks, and the back end's identity, see none of these attributes."""
    own = {name: vars(lm)[name] for name in attributes if name in vars(lm)}
    vars(lm).update(attributes)
    try:
        yield
    finally:
        for name in attributes:
            del vars(lm)[name]
        vars(lm).update(own)


def mended(back_end: BackEnd, contexts: int) -> AbstractContextManager[None]:
    """What a back end needs for one call with so many different contexts."""
    lm, lent = back_end.lm, dict[str, Any]()
    if back_end.first_tokens:
        encode = back_end.encode
        lent["tok_encode"] = lambda text, **_: (
            encode(text) if isinstance(text, str) else list(map(encode, text))
        )
    if back_end.is_a("SGLangLM"):
        lent["_max_length"] = back_end.window
    if back_end.is_a("HFLM") and lm.batch_size == "auto":
        # Each rank finds its own batch size, since ranks differ in how often they look for one.
        lent |= {"_world_size": 1, "batch_schedule": min(lm.batch_schedule, contexts)}
    return lending(lm, **lent)


@contextmanager
def reporting_to(lm: Any, receive: Callable[[tuple[Any, ...], Any], None]) -> Iterator[None]:
    """Have `receive(arguments, result)` called for each request as soon as the back end has its result."""
    stock = getattr(lm, "cache_hook", None)
    lm.set_cache_hook(SimpleNamespace(add_partial=lambda _, arguments, result: receive(arguments, result)))
    try:
        yield
    finally:
        lm.set_cache_hook(stock)


@contextmanager
def decoding_as_asked(lm: Any, sampling: bool) -> Iterator[None]:
    """Have `hf` decode by the request's settings alone, and keep the marks around its thinking."""
    with ExitStack() as undo:
        if config := getattr(lm.model, "generation_config", None):
            neutral = {name: getattr(type(config)(), name) for name in model_preferences(lm)}
            # Unless told otherwise, transformers samples from the 50 likeliest tokens.
            for name, value in (neutral | ({"top_k": 0} if sampling else {})).items():
                undo.callback(setattr, config, name, getattr(config, name))
                setattr(config, name, value)
        if "tok_decode" not in vars(lm) and (decode := _keeping_marks(lm)):
            undo.enter_context(lending(lm, tok_decode=decode))
        yield


def _keeping_marks(lm: Any) -> Callable[..., str] | None:
    added = getattr(lm.tokenizer, "added_tokens_decoder", {})
    special = {number: token.content for number, token in added.items() if token.special}
    skipped = {number for number, text in special.items() if not marks_thinking(text)}
    if len(skipped) == len(special):
        return None
    stock = lm.tok_decode

    def decode(tokens: Any, skip_special_tokens: bool = True) -> str:
        if skip_special_tokens and isinstance(tokens, list):
            tokens = [token for token in tokens if token not in skipped]
        return str(stock(tokens, skip_special_tokens=False))

    return decode
