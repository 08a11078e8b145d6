"""`report`, `compare`, `submit`, `verify` and `leaderboard` on complete runs of `gidiomalign_mcq_ll`.

The run is the harness's own, by `--model dummy` on IDIOMALIGN_DATA. The scale is the number of runs in
the report and of submissions verified and ranked; each is a copy of that run. There is no baseline.
A submission is of one run, so `submit` does not grow. `compare` takes two runs, so for it the scale
multiplies their items.
Each row times the real command, start-up included. The first on some data computes the blind baselines.
"""

import json
import re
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


def _enlarged(run: Path, scale: int) -> Path:
    """A copy of `run` with each item `scale` times over, under new ids."""
    large = run.with_name(f"items-{scale}")
    if large.exists():
        return large
    for path in shutil.copytree(run, large).rglob("*.json*"):
        if path.suffix == ".json":
            results = json.loads(path.read_bytes())
            for counts in results["n-samples"].values():
                counts.update({key: count * scale for key, count in counts.items()})
            path.write_text(json.dumps(results))
        else:
            samples = path.read_bytes()
            copies = (re.sub(rb'("(?:pair_)?id": ")', rb"\g<1>%d-" % n, samples) for n in range(scale))
            path.write_bytes(b"".join(copies))
    return large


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
    for name, paths, goal in (("report", runs, 2.0 * scale), ("leaderboard", submissions, None)):
        yield Row(f"`idiomalign {name}`, first on this data", partial(_side, name, paths), max_seconds=goal)
        yield Row(f"`idiomalign {name}`", partial(_side, name, paths, cached=True), max_seconds=3.0 * scale)
    yield Row("`idiomalign report --tables`", partial(_side, "report --tables tables", runs, cached=True))
    both = [_enlarged(folder / "run", scale)] * 2
    yield Row("`idiomalign compare`", partial(_side, "compare", both), max_seconds=2.0 * scale)
    yield Row("`idiomalign submit`", partial(_side, "submit --out submission", runs[:1]))
    yield Row("`idiomalign verify`", partial(_side, "verify", submissions))
