"""The folder in which a person's games are saved."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import cast

import filelock
import msgspec

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.signature import Signature
from lm_eval_idiomalign.core.text import within
from lm_eval_idiomalign.files.folders import replacing
from lm_eval_idiomalign.files.versions import decode_versioned
from lm_eval_idiomalign.judge.check import CHANCE_FIELD, FIELD, JudgeCheck
from lm_eval_idiomalign.lotbench.game import Match
from lm_eval_idiomalign.lotbench.items import LotItem
from lm_eval_idiomalign.lotbench.rules import Game, is_older, signed_rules
from lm_eval_idiomalign.lotbench.scoring import restored
from lm_eval_idiomalign.lotbench.transcripts import FORMAT, Episode, Puzzle, Round, Transcript, encode

PROGRESS = "progress.json"
TRANSCRIPTS = "transcripts.jsonl"


class _Progress(msgspec.Struct, omit_defaults=True):
    format: int
    player: str
    signature: Signature
    rounds: dict[str, tuple[Round, ...]]
    gave_up: list[str] = []
    begun_under: dict[str, Signature] = {}
    """The items that were begun under an older protocol keep its signature."""


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Lock `folder`, since two games in it would overwrite each other's moves."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        held = filelock.FileLock(folder / ".lock").acquire(blocking=False)
    except filelock.Timeout:
        raise IdiomAlignError(
            f"Another game is open in {folder}. Stop it, or choose another --out."
        ) from None
    except OSError as error:
        raise IdiomAlignError(
            f"Could not save in {folder} ({error.strerror}). Choose another --out."
        ) from None
    with held:
        yield


class PlayFolder:
    """A person's saved games. `games` is what the disk holds, so a page never shows an unsaved result.

    Where `match` has no judge yet, the other settings are compared with the saved ones.
    """

    def __init__(self, path: Path, match: Match, player: str) -> None:
        self.path, self.match, self.player = path, match, player
        self.signature = match.signature
        self.games: dict[str, Game] = {}
        self.last_played: datetime | None = None
        """When an earlier sitting last saved, if there was one."""
        self._begun_under: dict[str, Signature] = {}
        if (path / PROGRESS).exists():
            self._load(path / PROGRESS)
            self._write_transcripts(self.games)  # A kill may have come between the two files.
        elif (path / TRANSCRIPTS).exists():
            raise IdiomAlignError(f"{path} holds {TRANSCRIPTS} but no {PROGRESS}. Choose another --out.")

    def save(self, game: Game) -> None:
        """Write `game` to disk. On an OSError, `games` and the saved game are unchanged."""
        games = self.games | {game.item.id: game}
        self._write_progress(games)
        if game.step == "over":
            try:
                self._write_transcripts(games)
            except OSError:
                self._write_progress(self.games)
                raise
        self.games = games

    def is_over(self, item: LotItem) -> bool:
        return item.id in self.games and self.games[item.id].step == "over"

    def transcripts(self, games: Mapping[str, Game] | None = None) -> list[Transcript]:
        return [
            Transcript.of(self.player, self._signed(item), game.rules, game.item, (game.episode,))
            for item, game in (games or self.games).items()
            if game.step == "over"
        ]

    def _signed(self, item: str) -> Signature:
        return self._begun_under.get(item, self.signature)

    def _write_progress(self, games: Mapping[str, Game]) -> None:
        rounds = {item: played.rounds for item, played in games.items()}
        gave_up = [item for item, played in games.items() if played.gave_up]
        progress = _Progress(FORMAT, self.player, self.signature, rounds, gave_up, self._begun_under)
        self._write(PROGRESS, msgspec.json.encode(progress))

    def _write_transcripts(self, games: Mapping[str, Game]) -> None:
        if transcripts := self.transcripts(games):
            self._write(TRANSCRIPTS, "".join(encode(done) + "\n" for done in transcripts).encode())

    def _write(self, name: str, data: bytes) -> None:
        with replacing(self.path / name) as part:
            part.write_bytes(data)

    def _load(self, file: Path) -> None:
        saved = _read(file)
        self.last_played = datetime.fromtimestamp(file.stat().st_mtime)
        was, now = _settings(saved.player, saved.signature), _settings(self.player, self.signature)
        if is_older(saved.signature):
            compared = [key for key in was if key != "protocol" and key in now]
            self._begun_under = dict.fromkeys(saved.rounds, saved.signature) | saved.begun_under
        else:
            compared = list(now | was if "judge" in now else now)
            # Chance follows --limit.
            chance = {key: value for key, value in self.signature.items() if key == CHANCE_FIELD}
            self._begun_under, self.signature = saved.begun_under, saved.signature | chance
        for key in compared:
            if was.get(key) != now.get(key):
                name = "judge_id (of the judge's address, model and arguments)" if key == "judge_id" else key
                raise IdiomAlignError(
                    f"{self.path} holds a game whose {name} is {was.get(key)!r}, not {now.get(key)!r}. "
                    "Use the same settings to resume it, or choose another --out."
                )
        items = {item.id: item for item in self.match.items.items}
        with within(file):
            for item, rounds in saved.rounds.items():
                if item not in items:
                    raise IdiomAlignError(f"the item set has no item {item[:80]!r}")
                episode = Episode(rounds, item in saved.gave_up)
                self.games[item] = restored(self.match.start(items[item]), episode, self._signed(item))


def unfinished_notes(paths: Sequence[Path]) -> Iterator[str]:
    """On the items that people have begun in or beside `paths`."""
    for path in paths:
        for file in sorted(path.rglob(PROGRESS) if path.is_dir() else path.parent.glob(PROGRESS)):
            # Another program's file of that name is no reason to refuse the transcripts.
            with suppress(IdiomAlignError):
                saved = _read(file)
                game = partial(Game, cast(Puzzle, None), signed_rules(saved.signature))  # Steps need no item.
                for id, rounds in saved.rounds.items():
                    if rounds and game(rounds, id in saved.gave_up).step != "over":
                        yield f"{file.parent}: item {id!r} is begun and not finished, so it is not scored."


def _read(file: Path) -> _Progress:
    return decode_versioned(file.read_bytes(), _Progress, file, field="format", version=FORMAT)


def _settings(player: str, signature: Signature) -> Signature:
    """What must be the same to resume. A judge that is checked again may give slightly other figures."""
    checked = {FIELD: "on"} if JudgeCheck.signed_in(signature) else {}
    return {"player": player} | {k: v for k, v in signature.items() if k != CHANCE_FIELD} | checked
