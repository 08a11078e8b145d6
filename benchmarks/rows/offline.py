"""`plan`, `export` and `score` on `gidiomalign_mcq` of IDIOMALIGN_DATA, as commands with their start-up.

Every seventh reply is a sentence, and the others are the JSON that the prompt asks for. The baseline replays
the same batch through the harness, with a back end that looks each reply up, and saves results and samples.
The scale multiplies the items, which are then copies under other ids. A table holds the first 50 items of
each direction, times the scale, and a batch that lacks one reply in a hundred is scored with `--partial`.
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.measure import Row, scratch

TASK = "gidiomalign_mcq"
TABLES, TABLE_ITEMS = ("csv", "xlsx"), 50


def _write_inputs(folder: Path, scale: int) -> None:
    from msgspec.structs import replace

    from idiomalign_builder.repo.dataset import write_repo
    from lm_eval_idiomalign.core.settings import setting
    from lm_eval_idiomalign.data.benchmark import open_benchmark
    from lm_eval_idiomalign.data.repo import Manifest
    from lm_eval_idiomalign.offline import export, score

    data = open_benchmark(setting("idiomalign_data"))
    copies = [
        replace(each, id=f"{each.id}{n}", pair_id=f"{each.pair_id}{n}", prompt=f"{n}. {each.prompt}")
        for n in range(scale)
        for each in data.mcq()
    ]
    (folder / "data").mkdir(parents=True)
    configs: Any = {"pairs": data.pairs(), "mcq": copies}
    write_repo(folder / "data", Manifest(written_by="", licence="other", sources=[]), configs)
    files = export(TASK, "m", folder / "requests.jsonl", metadata={"idiomalign_data": folder / "data"})
    with (folder / "output.jsonl").open("w") as output:
        for n, line in enumerate(line for path in files for line in path.read_bytes().splitlines()):
            letter = "ABCD"[n % 4]
            text = f'{{"Answer": "{letter}"}}' if n % 7 else f"I think it is {letter}, since that fits best."
            body = {"choices": [{"message": {"content": text}, "finish_reason": "stop"}]}
            response = {"status_code": 200, "body": body}
            print(json.dumps({"custom_id": json.loads(line)["custom_id"], "response": response}), file=output)
    score(folder / "output.jsonl", folder / "run")
    with (folder / "output.jsonl").open() as output, (folder / "gaps.jsonl").open("w") as gaps:
        gaps.writelines(line for n, line in enumerate(output) if n % 100)
    for table in (folder / f"table.{kind}" for kind in TABLES):
        export(TASK, "m", table, metadata={"idiomalign_data": folder / "data"}, limit=TABLE_ITEMS * scale)
        _fill_in(table)


def _fill_in(table: Path) -> None:
    from lm_eval_idiomalign.files.sheets import Sheet, SheetColumn, write_table
    from lm_eval_idiomalign.offline.forms import read_form

    columns = ("id", "prompt", "reply")
    rows = [[row["id"], row["prompt"], "ABCD"[n % 4]] for n, row in enumerate(read_form(table))]
    write_table(table, "requests", Sheet(list(map(SheetColumn, columns)), rows))


def _accuracy(out: Path) -> float | None:
    found = next(out.rglob("results_*.json"), None)
    return round(json.loads(found.read_bytes())["results"][TASK]["acc,none"], 9) if found else None


def _command(*arguments: object, out: str | None = None) -> Callable[[], Any]:
    folder = Path(tempfile.mkdtemp(dir=scratch()))
    command = [str(Path(sys.executable).with_name("idiomalign")), *map(str, arguments)]

    def run() -> Any:
        subprocess.run([*command, *(["--out", str(folder / out)] if out else [])], check=True)
        return _accuracy(folder)

    return run


def _replay(folder: Path) -> Callable[[], Any]:
    def run() -> Any:
        from lm_eval import simple_evaluate
        from lm_eval.loggers import EvaluationTracker
        from lm_eval.models.dummy import DummyLM
        from lm_eval.tasks import TaskManager

        from idiomalign_tasks import TASK_FOLDER

        def lines(pattern: str) -> Iterator[Any]:
            return (
                json.loads(line) for path in folder.glob(pattern) for line in path.read_bytes().splitlines()
            )

        prompts = {
            each["custom_id"]: each["body"]["messages"][0]["content"] for each in lines("requests*.jsonl")
        }
        replies = {
            prompts[each["custom_id"]]: each["response"]["body"]["choices"][0]["message"]["content"]
            for each in lines("output.jsonl")
        }

        class Replay(DummyLM):
            def generate_until(self, requests: Any) -> list[str]:
                return [replies[request.args[0]] for request in requests]

        out = tempfile.mkdtemp(dir=scratch())
        tracker = EvaluationTracker(output_path=out)
        results = simple_evaluate(
            Replay(),
            tasks=[TASK],
            metadata={"idiomalign_data": str(folder / "data")},
            task_manager=TaskManager(include_path=TASK_FOLDER, include_defaults=False),
            evaluation_tracker=tracker,
        )
        samples = results.pop("samples")
        tracker.save_results_aggregated(results, samples)
        for subtask, own in samples.items():
            tracker.save_results_samples(subtask, own)
        return _accuracy(Path(out))

    return run


def rows(scale: int) -> Iterator[Row]:
    folder = scratch() / f"offline-{scale}"
    if not folder.exists():
        _write_inputs(folder, scale)
    job = ("--tasks", TASK, "--data", folder / "data")
    yield Row("`idiomalign plan`", partial(_command, "plan", *job), max_seconds=2 * scale)
    yield Row("`idiomalign export`", partial(_command, "export", *job, "--model", "m", out="requests.jsonl"))
    yield Row(
        "`idiomalign score`, a batch",
        partial(_command, "score", folder / "output.jsonl", out="out"),
        partial(_replay, folder),
        target=2,
        max_seconds=3 * scale,
    )
    yield Row(
        "`idiomalign score`, a run",
        partial(_command, "score", folder / "run", out="out"),
        max_seconds=3 * scale,
    )
    yield Row(
        "`idiomalign score --partial`",
        partial(_command, "score", folder / "gaps.jsonl", "--partial", out="out"),
    )
    for kind in TABLES:
        table = (*job, "--model", "m", "--limit", TABLE_ITEMS * scale)
        yield Row(f"`idiomalign export`, {kind}", partial(_command, "export", *table, out=f"table.{kind}"))
        yield Row(
            f"`idiomalign score`, {kind}", partial(_command, "score", folder / f"table.{kind}", out="out")
        )
