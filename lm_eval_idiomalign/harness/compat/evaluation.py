"""The one hook around an evaluation: the `lm_eval` command, `simple_evaluate` or `evaluate`.

It runs for every user of the harness, and changes nothing unless one of our tasks takes part.
"""

import json
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import wraps
from pathlib import Path
from typing import Any, NoReturn

from lm_eval_idiomalign.core.errors import IdiomAlignError, log


@dataclass
class Evaluation:
    command: Any = None
    """The command's parsed arguments, if it is running."""
    metadata: Mapping[str, Any] = field(default_factory=dict)
    """That of `simple_evaluate`. The harness drops it if it is given a task manager."""
    ours: bool = False
    finish: Callable[[], None] | None = None
    """Called once the results are safe: saved by the command, or returned by the function."""
    results: Any = None
    tracker: Any = None
    sample_counts: Mapping[str, int] = field(default_factory=dict)


_current: ContextVar[Evaluation | None] = ContextVar("evaluation", default=None)


def join() -> Evaluation:
    """The evaluation in progress, now with one of our tasks. Outside any, a blank one."""
    evaluation = _current.get() or Evaluation()
    evaluation.ours = True
    return evaluation


def finish_when_safe(finish: Callable[[], None]) -> None:
    if evaluation := _current.get():
        evaluation.finish = finish
    else:  # Without the start-up hook nothing will say so.
        finish()


def watched(stock: Callable[..., Any], *, command: bool = False) -> Callable[..., Any]:
    @wraps(stock)
    def evaluate(*args: Any, **kwargs: Any) -> Any:
        outer = _current.get()
        evaluation = outer or Evaluation(args[0] if command else None)
        evaluation.metadata = kwargs.get("metadata") or evaluation.metadata
        evaluation.tracker = kwargs.get("evaluation_tracker") or evaluation.tracker
        token = _current.set(evaluation)
        try:
            results = stock(*args, **kwargs)
            if results:  # Only the first rank has any.
                evaluation.results = results
                evaluation.sample_counts = {
                    name: len(own) for name, own in results.get("samples", {}).items()
                }
            return results
        except Exception as error:
            if evaluation.ours and not outer:
                _report(error, in_command=command)
            raise
        finally:
            _current.reset(token)
            if evaluation.finish and evaluation.results and not outer:
                _end(evaluation, evaluation.finish)

    return evaluate


def _report(error: Exception, *, in_command: bool) -> NoReturn:
    from lm_eval_idiomalign.core import secrets

    if isinstance(error, IdiomAlignError) and in_command:
        raise SystemExit(f"error: {secrets.hide_in_error(str(error))}")
    secrets.raise_hidden(error)


def _end(evaluation: Evaluation, finish: Callable[[], None]) -> None:
    tracker = evaluation.tracker
    if not (evaluation.command and tracker.output_path) or _is_on_disk(tracker, evaluation.sample_counts):
        finish()
    else:
        log.warning(
            "The results were not saved. The replies are kept: mend --output_path and run the same "
            "command again."
        )


def _is_on_disk(tracker: Any, sample_counts: Mapping[str, int]) -> bool:
    """The harness swallows its errors when it saves, so the files are read back."""
    path, stamp = Path(tracker.output_path), getattr(tracker, "date_id", "")
    if path.suffix != ".json":
        path = path / str(tracker.general_config_tracker.model_name_sanitized) / "results.json"
    try:
        json.loads(path.with_stem(f"{path.stem}_{stamp}").read_bytes())
        files = {path.with_name(f"samples_{name}_{stamp}.jsonl"): n for name, n in sample_counts.items()}
        return all(file.read_bytes().count(b"\n") == count for file, count in files.items())
    except (OSError, ValueError):
        return False
