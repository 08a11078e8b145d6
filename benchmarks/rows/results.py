"""`report`, `submit`, `verify` and `leaderboard` on complete runs of `gidiomalign_mcq_ll`.

The run is the harness's own, by `--model dummy` on IDIOMALIGN_DATA. The scale is the number of runs in
the report and of submissions verified and ranked; each is a copy of that run. There is no baseline.
A submission is of one run, so `submit` does not grow.
Each row times the real command, start-up included. The first on some data computes the blind baselines.
"""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from benchmarks.measure import Row, scratch


def _write_inputs(folder: Path) -> None:
    from lm_eval import simple_evaluate
    from lm_eval.loggers import EvaluationTracker

    from lm_eval_idiomalign.results.submit import submit
    from lm_eval_idiomalign.tasks.sources import Sources

    tracker = EvaluationTracker(output_path=str(folder / "run"))
    results = simple_evaluate("dummy", tasks=["gidiomalign_mcq_ll"], evaluation_tracker=tracker)
    samples = results.pop("samples")
    tracker.save_results_aggregated(results, samples)
    for task, own in samples.items():
        tracker.save_results_samples(task, own)
    submit(folder / "run", folder / "submission", Sources())


def _run(command: str, inputs: list[Path]) -> None:
    name, *options = command.split()
    program = Path(sys.executable).with_name("idiomalign")
    subprocess.run([program, name, *inputs, *options], check=True, cwd=tempfile.mkdtemp(dir=scratch()))


def _side(command: str, inputs: list[Path], *, cached: bool = False) -> Callable[[], None]:
    if cached:
        _run("report", [scratch() / "results" / "run"])
    return partial(_run, command, inputs)


def rows(scale: int) -> Iterator[Row]:
    folder = scratch() / "results"
    if not folder.exists():
        _write_inputs(folder)
    copies = {kind: [folder / f"{kind}-{n}" for n in range(scale)] for kind in ("run", "submission")}
    for kind, paths in copies.items():
        for path in paths:
            if not path.exists():
                shutil.copytree(folder / kind, path)
    runs, submissions = copies.values()
    for name, paths in (("report", runs), ("leaderboard", submissions)):
        yield Row(f"`idiomalign {name}`, first on this data", partial(_side, name, paths))
        yield Row(f"`idiomalign {name}`", partial(_side, name, paths, cached=True), max_seconds=3.0 * scale)
    yield Row("`idiomalign report --tables`", partial(_side, "report --tables tables", runs, cached=True))
    yield Row("`idiomalign submit`", partial(_side, "submit --out submission", runs[:1]))
    yield Row("`idiomalign verify`", partial(_side, "verify", submissions))
