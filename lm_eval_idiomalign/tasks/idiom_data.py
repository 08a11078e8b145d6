"""The G-IdiomAlign tasks' data: their subtasks are slices of one config of a dataset."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from itertools import permutations
from typing import TYPE_CHECKING, Any

from lm_eval_idiomalign.core.errors import IdiomAlignError, log
from lm_eval_idiomalign.core.languages import language_code, language_name
from lm_eval_idiomalign.core.rows import Pair, row_type
from lm_eval_idiomalign.core.settings import setting
from lm_eval_idiomalign.core.signature import Signature
from lm_eval_idiomalign.core.text import comparison_form, fix_mojibake
from lm_eval_idiomalign.data import release
from lm_eval_idiomalign.data.benchmark import DEMO, Benchmark, open_benchmark
from lm_eval_idiomalign.tasks.sampling import fair_order
from lm_eval_idiomalign.tasks.slicing import WHOLE, Slicing
from lm_eval_idiomalign.tasks.task import Data, Place, Rows, Settings, TaskData

if TYPE_CHECKING:
    from lm_eval_idiomalign.tasks.sources import Sources


@dataclass(frozen=True)
class IdiomData(Data):
    config: str
    slicing: Slicing = WHOLE
    pinned: str | None = None
    """The dataset, whatever the user's setting."""
    select: Callable[[Benchmark, list[Any]], list[Any]] | None = None
    """Picks and orders a subtask's rows. The data's hash is still that of the whole config."""
    shuffled: bool = False
    """Whether the rows are put in a fair order, because the stored one is the dictionary's."""
    lacking: str = ""
    """Ends "the dataset has no …", and says how to get such rows."""
    among: tuple[str, ...] = ()
    """Only directions among these languages, if any are given."""

    setting = "idiomalign_data"
    option = "--data"
    hash_key = "data_hash"

    @property
    def row_type(self) -> type:  # type: ignore[override]
        return row_type(self.config)

    def configured(self, settings: Settings) -> "IdiomData":
        return replace(self, among=_languages(setting("idiomalign_languages", settings)))

    def as_signed(self, signature: Signature) -> "IdiomData":
        return replace(self, among=_languages(signature.get("languages")))

    def benchmark(self, settings: Settings) -> Benchmark:
        return open_benchmark(self.pinned or setting(self.setting, settings))

    def open(self, task: str, settings: Settings) -> TaskData:
        return sliced(self, task, self.benchmark(settings))

    def candidates(self, sources: "Sources", claimed: Signature) -> list[Settings]:
        found = super().candidates(sources, claimed)
        # Saves downloading the release only to find that it is not the one.
        if not self.pinned and found == [{self.setting: None}] and claimed.get("data") != "release":
            raise IdiomAlignError(
                f"it was scored on a different dataset ({claimed.get('data')}, {claimed.get('data_hash')}), "
                "not the authors' release. Name that dataset with --data."
            )
        return found

    def released(self, task: str) -> list[str]:
        return sorted({self.slicing.subtask(task, each) for each in release.directions(self.config)})

    def place(self, row: Any) -> Place:
        return Place(row.id, row.pair_id, row.source_lang, row.target_lang)

    def stored(self, benchmark: Benchmark, directions: Iterable[str]) -> list[Any]:
        """The rows of the subtask with these directions, in the dataset's order."""
        if self.slicing == WHOLE:
            return benchmark.rows(self.config)
        return [row for name in directions for row in benchmark.direction(self.config, name)]

    def examples(self, rows: Sequence[Any], settings: Settings) -> Sequence[Any]:
        if not self.shuffled:
            return rows
        stored = self.stored(self.benchmark(settings), sorted({row.direction for row in rows}))
        positions = {row.id: position for position, row in enumerate(stored)}
        return sorted(rows, key=lambda row: positions[row.id])

    def idioms(self, row: Any) -> set[str]:
        shown = (row.target_idiom,) if isinstance(row, Pair) else row.options
        targets = {comparison_form(fix_mojibake(text), row.target_lang) for text in shown}
        return targets | {comparison_form(fix_mojibake(row.source_idiom), row.source_lang)}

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


class _Subtasks(Mapping[str, list[Any]]):
    """A task's rows by subtask. Each is read when it is first asked for, and one without rows is left out."""

    def __init__(self, data: IdiomData, task: str, benchmark: Benchmark) -> None:
        self._data, self._benchmark = data, benchmark
        self._directions: dict[str, list[str]] = {}
        for direction in benchmark.direction_names(data.config):
            self._directions.setdefault(data.slicing.subtask(task, direction), []).append(direction)
        self._rows = cache(self._read)

    def __getitem__(self, subtask: str) -> list[Any]:
        if subtask not in self._directions or not self._rows(subtask):
            raise KeyError(subtask)
        return self._rows(subtask)

    def __iter__(self) -> Iterator[str]:
        return filter(self._rows, sorted(self._directions))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def _read(self, subtask: str) -> list[Any]:
        data, benchmark = self._data, self._benchmark
        rows = data.stored(benchmark, self._directions[subtask])
        rows = fair_order(rows) if data.shuffled else rows
        return data.select(benchmark, rows) if data.select else rows


@lru_cache(maxsize=32)
def sliced(data: IdiomData, task: str, benchmark: Benchmark) -> TaskData:
    """Cached, because each of a group's subtasks opens the data."""
    subtasks = _Subtasks(data, task, benchmark)
    if not any(subtasks):
        raise IdiomAlignError(f"{task}: the dataset has no {data.lacking or f'{data.config} rows.'}")
    signature = benchmark.signature(data.config)
    if data.among:
        return TaskData(_among(data.among, task, subtasks), signature | {"languages": "+".join(data.among)})
    return TaskData(subtasks, signature)


def _among(among: tuple[str, ...], task: str, subtasks: Rows) -> Rows:
    wanted = {f"{source}_{target}" for source, target in permutations(among, 2)}
    present = {row.direction for rows in subtasks.values() for row in rows}
    if not wanted & present:
        raise IdiomAlignError(
            f"{task}: the dataset has no direction among {', '.join(among)}. "
            f"It has: {', '.join(sorted(present))}."
        )
    if lacking := sorted(wanted - present):
        log.warning("%s: the dataset lacks %s, so its figure leaves them out.", task, ", ".join(lacking))
    kept = {subtask: [row for row in rows if row.direction in wanted] for subtask, rows in subtasks.items()}
    return {subtask: rows for subtask, rows in kept.items() if rows}
