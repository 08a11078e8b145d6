"""Reading a run: a results file and the sample files that carry its time stamp, or one file with both.

The latter is the dict of `simple_evaluate`, saved as JSON.
"""

import json
import math
import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import msgspec

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.signature import Signature
from lm_eval_idiomalign.core.stats import Interval
from lm_eval_idiomalign.core.text import is_blank
from lm_eval_idiomalign.files.json_lines import json_lines
from lm_eval_idiomalign.results.privacy import public_name

_STAMP = re.compile(r"_(\d{4}-\d\d-\d\dT[\d.-]+)\.json$")
_SAVED_DICT = re.compile(rb'\A\s*\{\s*"results":\s*\{\s*"[^"]+":\s*\{\s*"(?:name|alias)"')
_NAMES = ("peft", "delta", "pretrained", "model", "path", "engine")
_LONGEST_SAMPLE = 256
"""In megabytes."""
_PARTS = ("subfolder", "gguf_file")


class Count(msgspec.Struct):
    original: int
    effective: int


class _Metadata(msgspec.Struct):
    signature: Signature = {}
    usage: dict[str, int] = {}


class _Config(msgspec.Struct):
    metadata: _Metadata | None = None


class Results(msgspec.Struct):
    results: dict[str, dict[str, Any]]
    configs: dict[str, dict[str, Any]]
    counts: dict[str, Count] = msgspec.field(name="n-samples")
    config: dict[str, Any] = {}
    group_subtasks: dict[str, list[str]] = {}
    date: float | None = None
    chat_template_sha: str | None = None
    lm_eval_version: str | None = None
    transformers_version: str | None = None
    samples: dict[str, list[Any]] | None = None


class Sample(msgspec.Struct):
    """`_sample_type` adds a field for each score."""

    doc_id: int
    doc: dict[str, Any]
    resps: list[list[Any]]
    filtered_resps: list[Any]
    sent: msgspec.Raw = msgspec.field(name="arguments")
    """Most of a sample, and seldom needed."""

    @property
    def values(self) -> tuple[float | None, ...]:
        return msgspec.structs.astuple(self)[len(Sample.__struct_fields__) :]

    @property
    def arguments(self) -> dict[str, dict[str, Any]]:
        """Named as in a sample file. `simple_evaluate` has them in lists."""
        with refusing(f"sample {self.doc_id} has no arguments"):
            found = msgspec.json.decode(self.sent, type=dict[str, dict[str, Any]] | list[list[Any]])
        if isinstance(found, dict):
            return found
        return {f"gen_args_{i}": {f"arg_{j}": a for j, a in enumerate(own)} for i, own in enumerate(found)}

    def responses(self, redact: Callable[[str], str]) -> list[str | float]:
        """A reply or a log-likelihood for each request. The harness logs the latter as text in a list."""
        return [
            float(first[0]) if isinstance(first, list) else redact(str(first)) for first, *_ in self.resps
        ]


@cache
def _sample_type(metrics: tuple[str, ...]) -> type[Sample]:
    names = {f"score{n}": name for n, name in enumerate(metrics)}
    fields = [(field, float | None, None) for field in names]
    return msgspec.defstruct("Sample", fields, bases=(Sample,), rename=names)  # type: ignore[return-value]


@dataclass(eq=False)
class Run:
    path: Path
    raw: Results
    step: int | None = None
    """The training step, if the user gave one."""

    @property
    def back_end(self) -> str:
        return public_name(str(self.raw.config.get("model", "unknown")))

    @property
    def is_local(self) -> bool:
        """As the run recorded it. Failing that: the harness's local back ends all take `pretrained`."""
        return "pretrained" in self.model_args if self._recorded_local is None else self._recorded_local

    @property
    def may_hold_faults(self) -> bool:
        """Whether an empty reply may be a server's fault, as in the first runs, which have no `local`."""
        return self._recorded_local is None and not self.is_local

    @cached_property
    def _recorded_local(self) -> bool | None:
        return next((own["local"] for own in map(self.metadata, self.raw.configs) if "local" in own), None)

    @cached_property
    def model_args(self) -> Mapping[str, Any]:
        given = self.raw.config.get("model_args") or {}
        return given if isinstance(given, dict) else dict(re.findall(r"(\w+)=([^,]*)", str(given)))

    @cached_property
    def full_name(self) -> str:
        """The model as the run names it, which may be a private path."""
        # With no name among the arguments, the harness makes up a random one.
        names = [self.model_args.get(key) for key in _NAMES]
        kind = str(self.raw.config.get("model") or "")
        # Of a model given as an object, the harness records the repo or the path, or else only the class.
        if self.raw.config.get("model_args") is None and kind.isidentifier():
            names += [self.metadata(subtask).get("model") for subtask in self.raw.configs]
        given = (str(name) for name in (*names, kind) if name)
        return next((name for name in given if not is_blank(name)), "unknown")

    @cached_property
    def model(self) -> str:
        loaded_here = self.is_local and not self.raw.config.get("model_sha")
        return public_name(self.full_name, loaded_here=loaded_here)

    @property
    def revision(self) -> str:
        given = str(self.model_args.get("revision") or self.raw.config.get("model_revision") or "")
        return "" if given == "main" else given

    @property
    def weights(self) -> str:
        """The part of the model's repo or folder that was loaded, if the run chose one."""
        return "/".join(str(self.model_args[key]) for key in _PARTS if self.model_args.get(key))

    @property
    def identity(self) -> tuple[object, ...]:
        """Equal for two runs of one model."""
        names = (self.full_name, *(str(self.model_args.get(key, "")) for key in (*_NAMES, "base_url")))
        return (*(name.rstrip("/\\") for name in names), self.revision, self.weights, self.step)

    def metadata(self, subtask: str) -> Mapping[str, Any]:
        return self.raw.configs[subtask].get("metadata") or {}

    def reported(self, name: str, metric: str) -> Interval | None:
        scores = self.raw.results.get(name, {})
        mean, stderr = scores.get(f"{metric},none"), scores.get(f"{metric}_stderr,none")
        if not (isinstance(mean, int | float) and math.isfinite(mean)):
            return None
        return Interval(mean, stderr if isinstance(stderr, int | float) else None)

    def sample_file(self, subtask: str) -> Path | None:
        if subtask in (self.raw.samples or {}):
            return self.path
        stamp = _STAMP.search(self.path.name)
        path = self.path.parent / f"samples_{subtask}_{stamp and stamp[1]}.jsonl"
        return path if path.is_file() else None

    def samples(self, subtask: str, metrics: Iterable[str] = ()) -> list[Sample]:
        """With the scores of `metrics`."""
        path = self.sample_file(subtask)
        if path is None:
            raise IdiomAlignError(
                f"{self.path} has no samples of {subtask} beside it. Run lm_eval with --log_samples, and "
                "keep the files together under their own names."
            )
        lines: Iterable[tuple[str, Any]] = (
            (f"{path}, entry {number} of {subtask}", msgspec.json.encode(fields, enc_hook=str))
            for number, fields in enumerate((self.raw.samples or {}).get(subtask, ()), 1)
        )
        # Not strict: `json.dump(default=str)` writes NumPy's numbers as text.
        decoder, samples = msgspec.json.Decoder(_sample_type(tuple(metrics)), strict=False), []
        for place, line in lines if path == self.path else json_lines(path, _LONGEST_SAMPLE):
            with refusing(f"{place}, is not a sample"):
                samples.append(decoder.decode(line))
        if len(samples) != (due := self.raw.counts[subtask].effective):
            raise IdiomAlignError(f"{path} holds {len(samples)} samples, but the run scored {due}")
        # Several ranks log their samples one rank after another.
        return sorted(samples, key=lambda sample: sample.doc_id)


@contextmanager
def refusing(fault: str) -> Iterator[None]:
    """Turns what a malformed file raises into an error that names the `fault`."""
    try:
        yield
    except IdiomAlignError:
        raise
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise IdiomAlignError(f"{fault}: {error}") from None


def read_run(path: Path) -> Run:
    with refusing(f"{path} is not a results file of lm_eval"):
        # Not msgspec's parser: other tasks in the same run may have scored NaN.
        return run_from(json.loads(path.read_bytes()), path)


def run_from(results: object, path: Path) -> Run:
    with refusing(f"{path} is not a results file of lm_eval"):
        raw = msgspec.convert(results, Results)
        msgspec.convert(raw.configs, dict[str, _Config])
    if uncounted := raw.configs.keys() - raw.counts.keys():
        raise IdiomAlignError(f"{path} has no n-samples for {min(uncounted)}")
    return Run(path, raw)


def find_results(paths: Iterable[Path]) -> list[Path]:
    """The files among `paths` and the results files under the folders, each once, the oldest first."""
    found: dict[Path, Path] = {}
    for path in paths:
        if not path.exists():
            raise IdiomAlignError(
                f"{path} does not exist. Give the --output_path of lm_eval, or a file in it."
            )
        files = [path] if path.is_file() else [f for f in path.rglob("*.json") if _is_results(f)]
        for file in sorted(files, key=lambda f: (f.name.rpartition("_")[2], f)):
            found.setdefault(file.resolve(), file)
    return list(found.values())


def _is_results(path: Path) -> bool:
    """By the harness's names or, for a saved dict of `simple_evaluate`, by how it starts."""
    if path.name.startswith(".") or not path.is_file():
        return False
    if path.name == "results.json" or _STAMP.search(path.name):
        return True
    with path.open("rb") as file:
        return bool(_SAVED_DICT.search(file.read(400).removeprefix(BOM_UTF8)))


def runs_in(results: Path) -> list[Path]:
    if not (found := find_results([results])):
        raise IdiomAlignError(f"{results} holds no results of lm_eval. Give the run's --output_path.")
    return found


def only_run(results: Path) -> Run:
    if len(found := runs_in(results)) > 1:
        raise IdiomAlignError(
            f"{results} holds {len(found)} runs. Name one: {', '.join(map(str, found[-5:]))}"
        )
    return read_run(found[0])
