"""Ways to run the harness: in this process, as the real command, and on several ranks."""

import json
import multiprocessing
import os
import pickle
import subprocess
import sys
import tempfile
from copy import copy
from functools import cache
from pathlib import Path


@cache
def _indexed():
    from lm_eval.tasks import TaskManager

    from idiomalign_tasks import TASK_FOLDER

    return TaskManager(include_path=TASK_FOLDER, include_defaults=False)


def task_manager(metadata=None):
    """Our tasks alone, indexed once: indexing the harness's own takes seconds."""
    manager = copy(_indexed())
    manager._factory = type(manager._factory)(meta=metadata)
    return manager


def evaluate(model, tasks, metadata=None, **options):
    """`simple_evaluate`; `model` is an LM or a back end's name."""
    from unittest.mock import patch

    import lm_eval
    from lm_eval.utils import simple_parse_args_string

    metadata = simple_parse_args_string(options.get("model_args")) | (metadata or {})
    tasks = [tasks] if isinstance(tasks, str) else tasks
    options.setdefault("task_manager", task_manager())
    with patch("lm_eval.evaluator.add_env_info"):  # It runs pip.
        return lm_eval.simple_evaluate(model, tasks=tasks, metadata=metadata, **options)


def lm_eval_command(*arguments):
    return [str(Path(sys.executable).with_name("lm_eval")), *map(str, arguments)]


def run_lm_eval(*arguments, env=None, check=True):
    """The real command, from a folder that has nothing to do with this checkout."""
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(
            lm_eval_command(*arguments),
            cwd=folder,
            env=os.environ | (env or {}),
            capture_output=True,
            text=True,
        )
    assert not check or done.returncode == 0, done.stderr[-3000:]
    return done


def saved_results(output_path):
    """The newest results file under an `--output_path`."""
    return json.loads(max(Path(output_path).rglob("results_*.json")).read_text("utf-8"))


def saved_samples(output_path, task):
    path = max(Path(output_path).rglob(f"samples_{task}_2*.jsonl"))
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def evaluate_on_ranks(world_size, make_model, tasks, metadata=None, **options):
    """Rank 0's results from real processes joined by gloo. `make_model` is a module-level function."""
    with tempfile.TemporaryDirectory() as folder:
        spawn = multiprocessing.get_context("spawn")
        job = (world_size, folder, make_model, tasks, metadata, options)
        processes = [spawn.Process(target=_rank, args=(rank, *job)) for rank in range(world_size)]
        for process in processes:
            process.start()
        for process in processes:
            process.join(200)
            process.kill()
        assert [process.exitcode for process in processes] == [0] * world_size
        return pickle.loads(Path(folder, "results").read_bytes())


def _rank(rank, world_size, folder, make_model, tasks, metadata, options):
    import torch
    import torch.distributed as dist

    os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    dist.init_process_group("gloo", init_method=f"file://{folder}/store", rank=rank, world_size=world_size)
    lm = make_model()

    class Rank(type(lm)):
        __slots__ = ()

        def all_gather(self, tensor):
            parts = [torch.zeros_like(tensor.reshape(1)) for _ in range(world_size)]
            dist.all_gather(parts, tensor.reshape(1))
            return torch.cat(parts)

        def gather_object(self, obj, dst=0):
            gathered = [None] * world_size if rank == dst else None
            dist.gather_object(obj, gathered, dst=dst)
            return gathered

        def barrier(self):
            dist.barrier()

        def loglikelihood(self, requests):
            dist.barrier()
            return super().loglikelihood(requests)

        def generate_until(self, requests):
            dist.barrier()  # Collective, as with --batch_size auto: uneven calls would hang.
            real = [request for request in requests if request.args[1]["max_gen_toks"] > 1]
            return super().generate_until(real) if real else [""] * len(requests)

    lm.__class__ = Rank
    lm._rank, lm._world_size = rank, world_size
    results = evaluate(lm, tasks, metadata, **options)
    if rank == 0:
        Path(folder, "results").write_bytes(
            pickle.dumps({key: results[key] for key in ("results", "samples", "n-samples")})
        )
    dist.destroy_process_group()


def new_session(name="test", settings=None):
    from lm_eval_idiomalign.harness.back_ends import adapter
    from lm_eval_idiomalign.models.model import Session

    return Session.named(adapter, name, settings)


def other_model(back_end, arguments, session=None):
    """A model beside the one under test, whose key is OTHER_API_KEY."""
    session = session or new_session()
    return session.open_model(back_end, session.adapter.read_arguments(arguments, "arguments"), "OTHER")
