"""What scores generated idioms: a lexicon, two embedders and perhaps a judge. A signature names each."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from statistics import fmean
from typing import Any

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.settings import setting
from lm_eval_idiomalign.core.signature import Signature
from lm_eval_idiomalign.core.text import digest
from lm_eval_idiomalign.data.benchmark import Benchmark
from lm_eval_idiomalign.embedding import DEFAULT_MODEL, PINNED, SIM_MODEL, Embedder, load_embedder
from lm_eval_idiomalign.generation.lexicon import BUILT_LEXICON, Lexicon, read_entries
from lm_eval_idiomalign.generation.meaning import meanings
from lm_eval_idiomalign.generation.measuring import Attempt, Measured, Measurer
from lm_eval_idiomalign.tasks.sources import Sources
from lm_eval_idiomalign.tasks.task import Settings

FIELDS = ("embedder", "embedder_revision", "sim_embedder", "sim_embedder_revision", "lexicon")


@dataclass(frozen=True)
class MeaningScorer:
    """A reader of stored scores may lack any part. Only a whole scorer can measure."""

    signature: Signature
    lexicon: Lexicon | None
    embedder: Embedder | None
    sim_embedder: Embedder | None

    @classmethod
    def of(cls, lexicon: Lexicon, embedder: Embedder, sim_embedder: Embedder) -> "MeaningScorer":
        names = (embedder.name, embedder.revision, sim_embedder.name, sim_embedder.revision, lexicon.label)
        signature = dict(zip(FIELDS, names, strict=True))
        return cls(signature, lexicon=lexicon, embedder=embedder, sim_embedder=sim_embedder)

    @property
    def is_whole(self) -> bool:
        return bool(self.lexicon and self.embedder and self.sim_embedder)

    @property
    def measurer(self) -> Measurer:
        assert self.lexicon and self.embedder and self.sim_embedder  # noqa: PT018
        return Measurer(self.lexicon, self.embedder, self.sim_embedder)

    def audit(self, attempts: Sequence[Attempt], claimed: Sequence[Measured], tolerance: float) -> None:
        """Measure again all that the parts at hand allow."""
        texts, cosines = [attempt.compared_texts for attempt in attempts], [each.cosine for each in claimed]
        if self.embedder:
            due = self.embedder.cosines(texts)
        else:
            due = [_self_evident(*two, cosine) for two, cosine in zip(texts, cosines, strict=True)]
        _compare("cosine", attempts, cosines, due, tolerance)
        if not self.lexicon:
            return
        comparisons = [attempt.comparison(self.lexicon) for attempt in attempts]
        for attempt, each, found in zip(attempts, claimed, comparisons, strict=True):
            if each.meaning.relation != found.relation:
                raise IdiomAlignError(
                    f"item {attempt.pair.id} has an answer whose relation is given as "
                    f"{each.meaning.relation}, but the lexicon gives {found.relation}"
                )
        if self.sim_embedder:
            ours = meanings(self.sim_embedder, comparisons)
            for part in ("gloss", "source"):
                given = [getattr(each.meaning, part) for each in claimed]
                _compare(f"{part} closeness", attempts, given, [getattr(m, part) for m in ours], tolerance)

    def unchecked(self) -> list[str]:
        notes = []
        if not self.embedder:
            name = self.signature.get("embedder")
            notes.append(f"The cosines are the submitter's own: they were not embedded again with {name}.")
        if not self.lexicon:
            name = self.signature.get("lexicon")
            notes.append(f"sim is the submitter's own: its lexicon ({name}) is not in IDIOMALIGN_LEXICON.")
        elif not self.sim_embedder:
            name = self.signature.get("sim_embedder")
            notes.append(
                f"The closeness behind sim is the submitter's own: it was not embedded again with {name}."
            )
        return notes


def open_scorer(benchmark: Benchmark, config: str, settings: Settings) -> MeaningScorer:
    lexicon = open_lexicon(benchmark, config, setting("idiomalign_lexicon", settings))
    embedder = load_embedder(setting("idiomalign_embedder", settings))
    spec = setting("idiomalign_sim_embedder", settings)
    # Whoever replaces the default embedder may have no torch or no Hub, so sim loads no other.
    if spec or embedder.name == DEFAULT_MODEL:
        return MeaningScorer.of(lexicon, embedder, load_embedder(spec or SIM_MODEL))
    return MeaningScorer.of(lexicon, embedder, embedder)


def find_scorer(
    benchmark: Benchmark | None, config: str, signature: Signature, sources: Sources
) -> MeaningScorer:
    """The parts that stored scores name, as far as `sources` has them.

    The first signatures name one embedder. They get what a run with that embedder gets today.
    """
    named = signature.get("embedder", ""), signature.get("embedder_revision", "")
    for_sim = (SIM_MODEL, PINNED[SIM_MODEL]) if named[0] == DEFAULT_MODEL else named
    if "sim_embedder" in signature:
        for_sim = signature["sim_embedder"], signature.get("sim_embedder_revision", "")
    specs = [None, *filter(None, sources.specs("idiomalign_lexicon"))]
    lexicons = (open_lexicon(benchmark, config, spec) for spec in specs) if benchmark else ()
    lexicon = next((each for each in lexicons if signature.get("lexicon", each.label) == each.label), None)
    embedder, sim_embedder = sources.embedder(*named), sources.embedder(*for_sim)
    if lexicon and embedder and sim_embedder:
        return MeaningScorer.of(lexicon, embedder, sim_embedder)
    claimed = {key: signature[key] for key in FIELDS if key in signature}
    return MeaningScorer(claimed, lexicon=lexicon, embedder=embedder, sim_embedder=sim_embedder)


def open_lexicon(benchmark: Benchmark, config: str = "pairs", spec: Any = None) -> Lexicon:
    """`spec` adds the user's files or folders: a list, or text in the form of PATH."""
    names = spec if isinstance(spec, list | tuple) else str(spec or "").split(os.pathsep)
    paths = [Path(str(name)).expanduser() for name in names if name]
    files = [path / BUILT_LEXICON if path.is_dir() else path for path in paths]
    return _lexicon(
        benchmark, config, tuple((file, file.exists() and file.stat().st_mtime_ns) for file in files)
    )


@lru_cache(maxsize=4)
def _lexicon(benchmark: Benchmark, config: str, stamped: tuple[tuple[Path, int], ...]) -> Lexicon:
    """Cached, because each of a group's subtasks opens it."""
    added = sorted({entry for file, _ in stamped for entry in read_entries(file)})
    if config == "pairs":
        return Lexicon(benchmark.pairs(), added, f"dataset+{digest(added)}" if added else "dataset")
    # The data's hash covers only the task's own config.
    label = f"dataset+{digest([benchmark.digest('pairs'), added])}"
    return Lexicon(benchmark.pairs() + benchmark.rows(config), added, label)


def _compare(
    name: str, attempts: Sequence[Attempt], claimed: Sequence[float], due: Sequence[float], tolerance: float
) -> None:
    by_condition: dict[str, list[float]] = {}
    for attempt, given, ours in zip(attempts, claimed, due, strict=True):
        if abs(given - ours) > tolerance:
            raise IdiomAlignError(
                f"item {attempt.pair.id} has a {name} of {given:.4f}, but its reply gives {ours:.4f} "
                f"(tolerance {tolerance:g})"
            )
        by_condition.setdefault(attempt.condition, []).append(given - ours)
    # Rounding errors cancel out. Numbers that were each nudged upwards do not.
    for gaps in by_condition.values():
        if abs(drift := fmean(gaps)) > tolerance * max(0.1, len(gaps) ** -0.5):
            raise IdiomAlignError(f"a {name} lies {drift:+.5f} from that of its reply, on average")


def _self_evident(answer: str, reference: str, claimed: float) -> float:
    """Any embedder gives 0 for a blank text and 1 for equal texts."""
    return 0.0 if not (answer.strip() and reference.strip()) else 1.0 if answer == reference else claimed
