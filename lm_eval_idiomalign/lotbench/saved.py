"""Finding transcripts in the harness's `--log_samples` files and in the files that `play` saves."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.signature import format_signature
from lm_eval_idiomalign.core.stats import Interval
from lm_eval_idiomalign.core.text import digest, within
from lm_eval_idiomalign.files.json_lines import json_lines
from lm_eval_idiomalign.judge.check import judge_figures
from lm_eval_idiomalign.lotbench.rules import caveats
from lm_eval_idiomalign.lotbench.scoring import check_transcript, summarise
from lm_eval_idiomalign.lotbench.transcripts import Transcript, decode

MAX_LINE_MEGABYTES = 256
_IN_FOLDERS = ("samples_lotbench_[0-9]*.jsonl", "samples_lotbench_text_*.jsonl", "transcripts*.jsonl")


class PlayedGames(NamedTuple):
    """One player's transcripts under one signature, from one file."""

    path: Path
    transcripts: list[Transcript]

    @property
    def figures(self) -> dict[str, Interval]:
        return summarise(self.transcripts) | judge_figures(self.transcripts[0].signature)

    def as_json(self) -> dict[str, Any]:
        first = self.transcripts[0]
        return {
            "file": str(self.path),
            "player": first.player,
            "items": len(self.transcripts),
            "metrics": {metric: {"mean": f.mean, "stderr": f.stderr} for metric, f in self.figures.items()},
            "signature": first.signature,
            "note": " ".join(caveats(first.signature)) or None,
        }

    def as_text(self) -> str:
        first = self.transcripts[0]
        lines = [f"{first.player}: {len(self.transcripts)} item(s) in {self.path}"]
        for metric, (mean, stderr, _) in self.figures.items():
            lines.append(f"  {metric:<24}{mean:8.4f}" + ("" if stderr is None else f" ± {stderr:.4f}"))
        lines += [f"  {line}" for line in (format_signature(first.signature), *caveats(first.signature))]
        # Names come from the file, and must not be able to steer a terminal.
        return "\n".join("".join(filter(str.isprintable, line)) for line in lines)


class _Line(msgspec.Struct):
    filtered_resps: tuple[str] | None = None
    """Only in the harness's files."""


def read_runs(paths: Sequence[Path]) -> list[PlayedGames]:
    """The checked transcripts in these files and folders. Runs and settings are never pooled."""
    found = []
    for path in dict.fromkeys(file for given in paths for file in _files(given)):
        groups: dict[str, dict[str, Transcript]] = {}
        for place, line in json_lines(path, MAX_LINE_MEGABYTES):
            with within(place):
                transcript = _transcript(line)
                check_transcript(transcript)
                group = groups.setdefault(digest([transcript.player, transcript.signature]), {})
                if group.setdefault(transcript.item.id, transcript) is not transcript:
                    raise IdiomAlignError(f"item {transcript.item.id!r} is there twice")
        if not groups:
            raise IdiomAlignError(f"{path} holds no transcripts")
        found += [PlayedGames(path, list(group.values())) for group in groups.values()]
    return found


def _files(path: Path) -> list[Path]:
    if not path.exists():
        raise IdiomAlignError(f"{path} does not exist")
    files = sorted(file for name in _IN_FOLDERS for file in path.rglob(name)) if path.is_dir() else [path]
    if not files:
        raise IdiomAlignError(
            f"{path} holds no LoTbench transcripts. "
            "`lm_eval --log_samples` and `idiomalign lotbench play` write them."
        )
    return files


def _transcript(line: str) -> Transcript:
    try:
        logged = msgspec.json.decode(line, type=_Line).filtered_resps
    except (msgspec.DecodeError, RecursionError) as error:
        raise IdiomAlignError(f"the transcript is damaged: {error}") from error
    return decode(logged[0] if logged else line)
