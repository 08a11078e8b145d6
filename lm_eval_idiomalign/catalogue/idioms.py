"""What the G-IdiomAlign tasks share: their leaves are slices of one config of a dataset."""

import logging
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import permutations
from typing import Any, ClassVar

from lm_eval_idiomalign.catalogue.slicing import WHOLE
from lm_eval_idiomalign.catalogue.sources import Sources
from lm_eval_idiomalign.catalogue.task import Place, Rows, Settings, Task, TaskData, variant
from lm_eval_idiomalign.catalogue.wordings import Form, Wording, open_wording
from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.languages import language_code, language_name
from lm_eval_idiomalign.core.settings import setting
from lm_eval_idiomalign.core.signature import Signature
from lm_eval_idiomalign.core.text import comparison_form, fix_mojibake
from lm_eval_idiomalign.data import release
from lm_eval_idiomalign.data.benchmark import DEMO, Benchmark, open_benchmark
from lm_eval_idiomalign.data.rows import Row

_log = logging.getLogger("lm_eval.idiomalign")


@dataclass(frozen=True, eq=False, kw_only=True)
class IdiomTask(Task):
    config: str
    data: str | None = None
    """Pins the dataset, whatever the user's setting."""
    select: Callable[[Benchmark, list[Any]], list[Any]] | None = None
    """Picks and orders a leaf's rows. The data's hash is still that of the whole config."""
    among: tuple[str, ...] = ()
    """Only directions among these languages, if any are given."""
    wording: Wording | None = None
    """Replaces the task's own."""

    data_setting = "idiomalign_data"
    data_option = "--data"
    hash_key = "data_hash"
    facts: ClassVar[tuple[str, ...]] = ("data", "data_hash")
    takes_examples = True
    form: ClassVar[Form | None] = None
    """The kind of template that `idiomalign_prompt` gives. None if the task has no other wording."""

    def configured(self, settings: Settings) -> Task:
        spec = setting("idiomalign_prompt", settings)
        wording = open_wording(spec, self.form) if self.form else None
        among = _languages(setting("idiomalign_languages", settings))
        return variant(self, among=among, wording=wording) if among or wording else self

    def as_signed(self, signature: Signature) -> Task:
        among = _languages(signature.get("languages"))
        return variant(self, among=among) if among else self

    def benchmark(self, settings: Settings) -> Benchmark:
        return open_benchmark(self.data or setting(self.data_setting, settings))

    def open(self, settings: Settings) -> TaskData:
        return _sliced(self, self.benchmark(settings))

    def candidates(self, sources: Sources, claimed: Signature) -> list[Settings]:
        found = super().candidates(sources, claimed)
        # Saves downloading the release only to find that it is not the one.
        if not self.data and found == [{self.data_setting: None}] and claimed.get("data") != "release":
            raise IdiomAlignError(
                f"it was scored on a different dataset ({claimed.get('data')}, {claimed.get('data_hash')}), "
                "not the authors' release. Name that dataset with --data."
            )
        return found

    def released_leaves(self) -> list[str]:
        directions = release.directions(self.config)
        return sorted({self.slicing.leaf(self.name, direction) for direction in directions})

    def place(self, row: Row) -> Place:
        return Place(row.id, row.pair_id, row.source_lang, row.target_lang)

    def idioms(self, row: Any) -> set[str]:
        targets = {comparison_form(fix_mojibake(text), row.target_lang) for text in self.target_idioms(row)}
        return targets | {comparison_form(fix_mojibake(row.source_idiom), row.source_lang)}

    def target_idioms(self, row: Any) -> tuple[str, ...]:
        """The idioms of the target language that the item shows or asks for."""
        return tuple(row.options)

    def signature(self, data: TaskData, chosen: Signature) -> Signature:
        worded = {"prompt": "custom", "wording": self.wording.label} if self.wording else {}
        return super().signature(data, chosen) | worded

    def why_empty(self) -> str:
        return f"the dataset has no {self.config} rows."

    def caveats(self, signature: Signature) -> list[str]:
        data, notes = signature.get("data"), []
        if data != "release":
            kind = "the small model-written demo set" if data == DEMO else "not the authors' release"
            notes.append(f"The data is {kind}, so these scores cannot be set beside the paper's.")
        if self.among:
            notes.append(f"Only the directions among {', '.join(map(language_name, self.among))} were run.")
        if signature.get("prompt") == "custom":
            notes.append(
                "The prompt is not the task's own, so these scores do not compare with the usual ones."
            )
        return notes


def _languages(spec: object) -> tuple[str, ...]:
    """Codes or names, as a list or as text."""
    if not spec:
        return ()
    parts = spec if isinstance(spec, list | tuple) else re.split(r"[,+;]", str(spec))
    try:
        codes = sorted({language_code(str(part)) for part in parts if str(part).strip()})
    except IdiomAlignError as error:
        raise IdiomAlignError(f"idiomalign_languages: {error}") from None
    if len(codes) < 2:
        raise IdiomAlignError(
            f"idiomalign_languages is {spec!r}, but a direction needs two languages. "
            "The harness splits --metadata at commas, so write ja+de+en there."
        )
    return tuple(codes)


class _Leaves(Mapping[str, list[Any]]):
    """A task's rows by leaf. A leaf is read when it is first asked for, and one without rows is left out."""

    def __init__(self, task: IdiomTask, benchmark: Benchmark) -> None:
        self._task, self._benchmark = task, benchmark
        self._directions: dict[str, list[str]] = {}
        for direction in benchmark.direction_names(task.config):
            self._directions.setdefault(task.slicing.leaf(task.name, direction), []).append(direction)
        self._rows = cache(self._read)

    def __getitem__(self, leaf: str) -> list[Any]:
        if leaf not in self._directions or not self._rows(leaf):
            raise KeyError(leaf)
        return self._rows(leaf)

    def __iter__(self) -> Iterator[str]:
        return filter(self._rows, sorted(self._directions))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def _read(self, leaf: str) -> list[Any]:
        task, benchmark = self._task, self._benchmark
        if task.slicing == WHOLE:
            rows = benchmark.rows(task.config)
        else:
            rows = [row for name in self._directions[leaf] for row in benchmark.direction(task.config, name)]
        return task.select(benchmark, rows) if task.select else rows


@lru_cache(maxsize=32)
def _sliced(task: IdiomTask, benchmark: Benchmark) -> TaskData:
    """Cached, because each of a group's leaves opens the task."""
    leaves = _Leaves(task, benchmark)
    if not any(leaves):
        raise IdiomAlignError(f"{task.name}: {task.why_empty()}")
    signature = benchmark.signature(task.config)
    if task.among:
        return TaskData(_among(task, leaves), signature | {"languages": "+".join(task.among)})
    return TaskData(leaves, signature)


def _among(task: IdiomTask, leaves: Rows) -> Rows:
    wanted = {f"{source}_{target}" for source, target in permutations(task.among, 2)}
    present = {row.direction for rows in leaves.values() for row in rows}
    if not wanted & present:
        raise IdiomAlignError(
            f"{task.name}: the dataset has no direction among {', '.join(task.among)}. "
            f"It has: {', '.join(sorted(present))}."
        )
    if lacking := sorted(wanted - present):
        _log.warning(
            "%s: the dataset lacks %s, so its figure leaves them out.", task.name, ", ".join(lacking)
        )
    kept = {leaf: [row for row in rows if row.direction in wanted] for leaf, rows in leaves.items()}
    return {leaf: rows for leaf, rows in kept.items() if rows}
