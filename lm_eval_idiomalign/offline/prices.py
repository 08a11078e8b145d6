"""What a million tokens cost: as the user gives it, or from the table inside litellm."""

import math
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from lm_eval_idiomalign.core.errors import IdiomAlignError

_TABLE = "model_prices_and_context_window_backup.json"


class Price(NamedTuple):
    input: float
    output: float
    source: str

    def of(self, input_tokens: float, output_tokens: float) -> float:
        return (self.input * input_tokens + self.output * output_tokens) / 10**6


def given_price(text: str, option: str) -> Price:
    try:
        price_in, price_out = (float(part.strip(" $")) for part in text.split(","))
    except ValueError:
        price_in = price_out = math.nan
    if not (0 <= price_in < math.inf and 0 <= price_out < math.inf):
        raise IdiomAlignError(
            f"{option} is the price of a million input and a million output tokens, such as 0.15,0.60, "
            f"not {text!r}."
        )
    return Price(price_in, price_out, option)


def listed_price(model: str, *, batch: bool = False) -> Price | None:
    """None if litellm is not installed, or lacks this price."""
    entry = _table().get(model) or _table().get(model.removeprefix("openai/").removeprefix("anthropic/"))
    fields = msgspec.json.decode(entry) if entry else {}
    costs: list[Any] = [
        fields.get(f"{side}_cost_per_token{'_batches' if batch else ''}") for side in ("input", "output")
    ]
    if not all(isinstance(cost, int | float) for cost in costs):
        return None
    return Price(costs[0] * 10**6, costs[1] * 10**6, f"litellm's {'batch ' if batch else ''}price of {model}")


@cache
def _table() -> dict[str, msgspec.Raw]:
    """litellm's prices by model, read from its file: importing it takes seconds and uses the network."""
    spec = find_spec("litellm")
    path = Path(spec.origin).with_name(_TABLE) if spec and spec.origin else None
    if not (path and path.is_file()):
        return {}
    return msgspec.json.decode(path.read_bytes(), type=dict[str, msgspec.Raw])
