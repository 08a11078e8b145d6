"""`idiomalign plan`, `export`, `score` and `check-judge`. Options of `lm_eval` are spelt as there."""

import json
import re
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from lm_eval_idiomalign.core.errors import IdiomAlignError

TaskNames = Annotated[list[str], typer.Option(help="Groups or subtasks, with commas between them.")]
Metadata = Annotated[str | None, typer.Option(help="Settings, as key=value,... or as JSON.")]
Dataset = Annotated[str | None, typer.Option(help="The dataset. Default: IDIOMALIGN_DATA, or the release.")]
Limit = Annotated[int | None, typer.Option(min=1, help="Only the first items of each subtask.")]
JudgeArgs = Annotated[str | None, typer.Option("--judge_args", "--judge-args", help="Like --model_args.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Shots = Annotated[
    int, typer.Option("--num_fewshot", "--num-fewshot", min=0, help="Examples before each item.")
]
System = Annotated[
    str | None, typer.Option("--system_instruction", "--system-instruction", help="A system message.")
]


def plan(
    tasks: TaskNames,
    model: Annotated[str, typer.Option(help="Its name in litellm's table of prices.")] = "",
    like: Annotated[
        Path | None, typer.Option(help="A short earlier run, for the output tokens and the scores' spread.")
    ] = None,
    price: Annotated[str | None, typer.Option(metavar="IN,OUT", help="Dollars for a million tokens.")] = None,
    judge_price: Annotated[str | None, typer.Option(metavar="IN,OUT", help="The same for the judge.")] = None,
    batch: Annotated[bool, typer.Option("--batch", help="Take litellm's price of the batch API.")] = False,
    data: Dataset = None,
    metadata: Metadata = None,
    limit: Limit = None,
    num_fewshot: Shots = 0,
    system_instruction: System = None,
    as_json: AsJson = False,
) -> None:
    """Print a run's calls, tokens, price and interval, without calling a model."""
    from dataclasses import asdict

    from lm_eval_idiomalign.offline import planning
    from lm_eval_idiomalign.offline.job import Job
    from lm_eval_idiomalign.offline.printing import plan_text
    from lm_eval_idiomalign.results.runs import only_run

    prices = {
        "model": planning.given_price(price, "--price") if price else None,
        "judge": planning.given_price(judge_price, "--judge-price") if judge_price else None,
    }
    job = Job.of(
        tasks,
        model=model,
        metadata=_settings(metadata, idiomalign_data=data),
        limit=limit,
        num_fewshot=num_fewshot,
        system_instruction=system_instruction,
    )
    found = planning.plan(job, prices, only_run(like) if like else None, batch=batch)
    print(json.dumps(asdict(found), indent=2) if as_json else plan_text(found))


def export(
    tasks: TaskNames,
    model: Annotated[str, typer.Option(help="The model, system or person that will reply.")],
    out: Annotated[
        Path, typer.Option(help=".jsonl for OpenAI's batch API; .csv, .tsv or .xlsx for a table.")
    ],
    data: Dataset = None,
    metadata: Metadata = None,
    limit: Limit = None,
    num_fewshot: Shots = 0,
    seed: Annotated[int | None, typer.Option(help="Draws the examples and seeds the samples.")] = None,
    gen_kwargs: Annotated[
        str | None,
        typer.Option("--gen_kwargs", "--gen-kwargs", help="Generation settings, written like --metadata."),
    ] = None,
    system_instruction: System = None,
    without: Annotated[
        list[str] | None,
        typer.Option(help="A field that the provider refuses: temperature, seed or max_completion_tokens."),
    ] = None,
) -> None:
    """Write a run's requests for a batch API, a translation system or a person."""
    from lm_eval_idiomalign import offline

    written = offline.export(
        tasks,
        model,
        out,
        metadata=_settings(metadata, idiomalign_data=data),
        limit=limit,
        num_fewshot=num_fewshot,
        seed=seed,
        gen_kwargs=_pairs(gen_kwargs, "--gen_kwargs"),
        system_instruction=system_instruction,
        without=[name for each in without or () for name in each.split(",")],
    )
    print(f"Wrote {', '.join(map(str, written))}. Keep {out}.job.json: `idiomalign score` reads it.")


def score(
    inputs: Annotated[
        list[Path],
        typer.Argument(
            metavar="INPUT...", help="A batch's output files, filled-in tables, a run or a submission."
        ),
    ],
    out: Annotated[Path, typer.Option(help="The folder to add the results to, like --output_path.")],
    requests: Annotated[
        list[Path] | None, typer.Option(help="A file that `export` wrote. A batch's is checked for changes.")
    ] = None,
    data: Dataset = None,
    embedder: Annotated[str | None, typer.Option(help="The embedder that scores generated idioms.")] = None,
    judge: Annotated[str | None, typer.Option(help="The judge of generated idioms, like --model.")] = None,
    judge_args: JudgeArgs = None,
    metadata: Metadata = None,
    shown: Annotated[
        str | None, typer.Option(help="What the filler of a table was given: prompt, or idiom alone.")
    ] = None,
    partial: Annotated[bool, typer.Option("--partial", help="Score the items that have replies.")] = False,
) -> None:
    """Score replies that were made anywhere, without the model."""
    from lm_eval_idiomalign import offline
    from lm_eval_idiomalign.offline.printing import results_text

    settings = _settings(
        metadata,
        idiomalign_data=data,
        idiomalign_embedder=embedder,
        idiomalign_judge=judge,
        idiomalign_judge_args=judge_args,
    )
    results = offline.score(
        inputs, out, requests=requests or (), metadata=settings, shown=shown, partial=partial
    )
    print(f"{results_text(results)}\nWrote {results['path']}")


def _settings(metadata: str | None, **options: str | None) -> dict[str, Any]:
    return _pairs(metadata, "--metadata") | {key: value for key, value in options.items() if value}


def _pairs(text: str | None, option: str) -> dict[str, Any]:
    """As the harness reads them, except that a comma may stand inside a value."""
    text = (text or "").strip()
    try:
        if text.startswith("{"):
            return dict(json.loads(text))
        pairs = [part.split("=", 1) for part in re.split(r",(?=\s*\w+=)", text) if part]
        return {key.strip(): _value(value.strip()) for key, value in pairs}
    except (ValueError, RecursionError):
        raise IdiomAlignError(f"{option} is written key=value,key=value or as a JSON object.") from None


def _value(text: str) -> Any:
    for read in (int, float, json.loads):
        with suppress(ValueError):
            return read(text)
    return {"true": True, "false": False, "none": None}.get(text.lower(), text)


def check_judge(
    judge: Annotated[str | None, typer.Option(help="Like --model. Default: IDIOMALIGN_JUDGE.")] = None,
    judge_args: JudgeArgs = None,
    data: Dataset = None,
) -> None:
    """Measure a judge of generated idioms on labelled answers that its check does not use."""
    from lm_eval_idiomalign.core.settings import setting
    from lm_eval_idiomalign.data.benchmark import open_benchmark
    from lm_eval_idiomalign.generation.judge import agreement, check_sample, checks_on, read_judge
    from lm_eval_idiomalign.harness.back_ends import adapter
    from lm_eval_idiomalign.judge.opening import open_judge
    from lm_eval_idiomalign.models.model import Session

    given = {"idiomalign_judge": judge, "idiomalign_judge_args": judge_args, "idiomalign_data": data}
    spec = read_judge(given)._replace(checked=False)
    benchmark = open_benchmark(setting("idiomalign_data", given))
    session = Session.named(adapter, ("check-judge", repr(spec)))
    opened = open_judge(spec, session, partial(check_sample, benchmark))
    print(agreement(opened.decider, checks_on(benchmark, "held_out")))
    session.store.finish()


def add_commands(app: typer.Typer) -> None:
    for command in (plan, export, score, check_judge):
        app.command()(command)
