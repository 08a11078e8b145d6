"""`idiomalign check-judge`."""

from functools import partial
from typing import Annotated

import typer

from lm_eval_idiomalign.cli.offline import Dataset, JudgeArgs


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
    app.command()(check_judge)
