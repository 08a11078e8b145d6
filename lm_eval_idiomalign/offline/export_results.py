"""An export with its replies, as a run."""

import json
import time
from collections.abc import Mapping, Sequence

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.replies import Reply
from lm_eval_idiomalign.models.decoding import gives_cap
from lm_eval_idiomalign.models.tally import Tally
from lm_eval_idiomalign.offline.job import Part
from lm_eval_idiomalign.offline.requests import Order
from lm_eval_idiomalign.offline.scorers import Scorers
from lm_eval_idiomalign.results.result import TaskResult
from lm_eval_idiomalign.results.saving import Arguments, Log, NewRun, arguments_of
from lm_eval_idiomalign.tasks.record import Framing, run_record

SHOWN = ("unstated", "prompt", "idiom")
"""What the filler of a table was given."""


def export_run(order: Order, replies: Mapping[int, Reply], shown: str | None, scorers: Scorers) -> NewRun:
    job, origin = order.job, "batch" if order.is_batch else "table"
    tally = Tally(job.model, job.metadata, is_server=True)
    tally.cap_given = gives_cap(job.gen_kwargs)
    for number, reply in replies.items():
        tally.count(reply, order.origins[number].subtask, order.settings)
    tally.report()
    tally.check()
    config = {"model_args": {"model": job.model}, "limit": job.limit, "gen_kwargs": job.gen_kwargs}
    about = {"config": {"model": origin, **config, "fewshot_seed": job.seed}, "date": time.time()}
    named = {"model_source": origin, "model_name": job.model, "system_instruction": job.system_instruction}
    run = NewRun(about | named)
    for part in order.parts:
        result = _result(order, part, replies, tally, run.logs)
        if result.rows:
            asked = (n for subtask in part.rows for numbers in order.numbers[subtask] for n in numbers)
            result.signature["replies_from"] = origin + (
                "" if all(n in replies for n in asked) else ",partial"
            )
            result.signature |= {} if order.is_batch else {"decoding": "unknown", "shown": shown or SHOWN[0]}
            scorers.measure(result, run.logs, job.metadata)
            run.results.append(result)
            run.groups |= part.task.members(part.data.rows)
    if not run.results:
        raise IdiomAlignError("No item has all of its replies, so there is nothing to score.")
    return run


def _result(
    order: Order, part: Part, replies: Mapping[int, Reply], tally: Tally, logs: dict[str, Log]
) -> TaskResult:
    """The whole units that have all their replies, not yet measured. Their logs are added to `logs`."""
    job, task, chat = order.job, part.task, order.is_batch
    framing = Framing(job.system_instruction, _as_json if chat else None, chat, True, part.examples, job.seed)
    result, settings = TaskResult(task, task.signature(part.data)), order.settings if chat else {}

    def arguments(numbers: Sequence[int]) -> Arguments:
        # The harness logs a chat API's messages as JSON in a list.
        turns = (order.turns[n] for n in numbers)
        return arguments_of([([_as_json(job.messages(t))] if chat else t[0], settings) for t in turns])

    for name, rows in part.rows.items():
        numbers, unit = order.numbers[name], task.data.unit
        gaps = {at // unit for at, own in enumerate(numbers) if not all(n in replies for n in own)}
        if not (positions := [at for at in range(len(rows)) if at // unit not in gaps]):
            continue
        signed, metadata = run_record(name, framing, settings or None, tally, ())
        result.signature |= signed
        said = [[replies[n].logged for n in numbers[at]] for at in positions]
        result.rows[name] = [rows[at] for at in positions]
        result.evidence[name] = list(map(task.scorer.evidence.of, result.rows[name], said))
        config = {
            "num_fewshot": part.examples,
            "output_type": "generate_until",
            "generation_kwargs": settings,
        }
        logs[name] = Log(
            config | {"metadata": job.metadata | metadata | {"local": False}},
            len(part.data.rows[name]),
            positions,
            map(arguments, [numbers[at] for at in positions]),
            [[[reply] for reply in own] for own in said],
        )
    return result


def check_shown(order: Order, shown: str | None) -> None:
    if shown is None:
        return
    if order.is_batch or shown not in SHOWN:
        raise IdiomAlignError(f"--shown is for a table, and is one of: {', '.join(SHOWN)}.")
    for part in order.parts if shown == "idiom" else ():
        if part.task.prompt.conditions != ("nogloss",):
            raise IdiomAlignError(
                f"{part.task.name} cannot be answered from the idiom alone. For a translation system, export "
                "gidiomalign_gen_nogloss."
            )


_as_json = json.JSONEncoder(ensure_ascii=False).encode
