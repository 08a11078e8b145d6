"""`idiomalign plan`: what a job would cost, and how narrow an interval that buys."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import astuple, dataclass, field, replace
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from statistics import NormalDist, stdev
from typing import Any, NamedTuple

import msgspec

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.settings import setting
from lm_eval_idiomalign.core.stats import ALPHA
from lm_eval_idiomalign.offline.counting import Load, LoadRange, count
from lm_eval_idiomalign.offline.job import Job, Part
from lm_eval_idiomalign.results.run_result import RunResult, results_of
from lm_eval_idiomalign.results.runs import Run

Span = tuple[float, float]
"""The least and the most."""

_ENOUGH_ITEMS = 20
"""With fewer, an earlier run says little about the spread of scores."""
_TABLE = "model_prices_and_context_window_backup.json"


class Price(NamedTuple):
    input: float
    output: float
    source: str

    def of(self, load: Load) -> float:
        return (self.input * load.input + self.output * load.output) / 10**6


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


@dataclass
class PlanLine:
    task: str
    who: str
    items: int
    calls: Span
    input_tokens: Span
    output_tokens: Span
    output_measured: bool
    """False if the output is that of bare answers, and so a lower bound."""
    price: Span | None
    metric: str | None = None
    margin: Span | None = None
    """Half the width of the 95% interval: if a cluster's items are independent, and if they score alike."""


@dataclass
class Plan:
    lines: list[PlanLine] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def plan(
    job: Job, prices: Mapping[str, Price | None], pilot: Run | None = None, *, batch: bool = False
) -> Plan:
    """A job's costs. `prices` are the user's, for the `model` and the `judge`; `pilot` is a short run."""
    found, asked = Plan(), set[Any]()
    outcomes = results_of(pilot) if pilot else []
    parts = job.open()
    if pilot and not {o.task.name for o in outcomes} & {part.task.name for part in parts}:
        raise IdiomAlignError(f"{pilot.path} ran none of these tasks. Run them with a small --limit first.")
    for part in parts:
        earlier = next((o for o in outcomes if o.task.name == part.task.name), None)
        for who, loads in count(part, job.system_instruction, asked).items():
            usage = _usage(earlier, "usage" if who == "model" else "judge_usage")
            measured = bool(usage["output_tokens"]) or part.task.prompt.kind == "likelihood"
            if usage["output_tokens"]:
                scale = _input_scale(job, part, earlier, usage) if earlier and who == "model" else 1
                each = usage["output_tokens"] / usage["replies"]
                loads = LoadRange(*(Load(n.calls, n.input * scale, n.calls * each) for n in loads))
            elif not measured:
                found.notes.append(
                    "Output after ≥ is that of bare answers. A model that thinks or explains writes far "
                    "more: run it on a server with a small --limit, and name that run with --like."
                )
            model = (job.model or (pilot.model if pilot else "")) if who == "model" else _judge_name(part)
            in_batch = batch and who == "model" and part.task.prompt.kind == "reply"
            price = prices.get(who) or (listed_price(model, batch=in_batch) if model else None)
            found.notes.append(_price_note(who, model, price))
            calls, inputs, outputs = zip(*(map(round, astuple(load)) for load in loads), strict=True)
            cost = price and (price.of(loads.least), price.of(loads.most))
            line = PlanLine(part.task.name, who, part.size, calls, inputs, outputs, measured, cost)
            if who == "model":
                line.metric, line.margin = part.task.headline, _margin(part, earlier)
            found.lines.append(line)
        if part.task.prompt.pictures:
            found.notes.append(f"{part.task.name} also sends a picture with each call, which is not counted.")
    found.notes = list(dict.fromkeys(found.notes))
    return found


def _usage(earlier: RunResult | None, key: str) -> Counter[str]:
    counts = [earlier.run.metadata(subtask).get(key) or {} for subtask in earlier.subtasks] if earlier else []
    return sum(map(Counter, counts), Counter[str]())


def _input_scale(job: Job, part: Part, earlier: RunResult, usage: Counter[str]) -> float:
    """The server's count over ours, if the earlier run was asked in the same way."""
    own, signed = part.task.signature(part.data), earlier.signature
    if (
        part.task.prompt.kind != "reply"
        or not usage["input_tokens"]
        or signed.get("fewshot", "0").partition(",")[0] != str(part.examples)
        or (signed.get("system") == "none") == bool(job.system_instruction)
        or any(signed.get(key) != own.get(key) for key in (part.task.data.hash_key, "prompt", "wording"))
    ):
        return 1
    counts = earlier.run.raw.counts
    shared = [name for name in part.data.rows if name in earlier.subtasks]
    rows = {name: part.data.rows[name][: counts[name].effective] for name in shared}
    ours = count(replace(part, rows=rows), job.system_instruction, set())["model"].least
    return usage["input_tokens"] / usage["replies"] / (ours.input / ours.calls) if ours.calls else 1


def _margin(part: Part, earlier: RunResult | None) -> Span:
    task, metric = part.task, part.task.headline
    weights: dict[str, float] = defaultdict(float)
    squares = 0.0
    for rows in part.rows.values():
        weight = 1 / part.size if task.data.slicing.by_items else 1 / len(rows) / len(part.rows)
        squares += weight**2 * len(rows)
        for row in rows:
            weights[task.data.place(row).cluster] += weight
    spread = _spread(earlier, metric) or task.metrics[metric].highest / 2
    width = NormalDist().inv_cdf(1 - ALPHA / 2) * spread
    return width * math.sqrt(squares), width * math.hypot(*weights.values())


def _spread(earlier: RunResult | None, metric: str) -> float | None:
    """The standard deviation of the items' scores."""
    if not (earlier and all(map(earlier.run.sample_file, earlier.subtasks))):
        return None
    samples = (sample for subtask in earlier.subtasks for sample in earlier.run.samples(subtask, [metric]))
    values = [value for sample in samples for value in sample.values if value is not None]
    return stdev(values) if len(values) >= _ENOUGH_ITEMS else None


def _judge_name(part: Part) -> str:
    key = "lotbench_judge_args" if part.task.prompt.kind == "game" else "idiomalign_judge_args"
    found = re.search(r"""\bmodel["']?\s*[=:]\s*["']?([^,"'}]+)""", str(setting(key, part.settings) or ""))
    return found[1].strip() if found else ""


def _price_note(who: str, model: str, price: Price | None) -> str:
    if price:
        return (
            f"The {who}: ${price.input:g} in and ${price.output:g} out for a million tokens ({price.source})."
        )
    option = "--price" if who == "model" else "--judge-price"
    why = f"litellm is not installed or lacks the price of {model}" if model else "it has no name"
    return f"The {who} has no price, since {why}. Give {option} IN,OUT for a million tokens."
