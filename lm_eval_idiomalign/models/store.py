"""Keeps each reply as it arrives, so that no run pays twice and none takes what another needs.

A reply belongs to the run that got it. A run that borrows a reply takes a copy, so finishing one run
changes nothing for another.
"""

import json
import sqlite3
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock
import msgspec

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.settings import cache_dir, switch

KEPT_SECONDS = 30 * 24 * 3600
_VERSION = 1
_LOCK_SECONDS = 120
# The names carry the version, and differ from the harness's, whose `--use_cache` file we share.
_RUNS, _REPLIES, _FRESH = (f"idiomalign_{name}_v{_VERSION}" for name in ("runs", "replies", "fresh_starts"))
_TABLES = f"""
CREATE TABLE IF NOT EXISTS {_RUNS} (id TEXT PRIMARY KEY, name TEXT, used REAL, finished REAL);
CREATE TABLE IF NOT EXISTS {_REPLIES} (key TEXT, run TEXT, made REAL, body BLOB, UNIQUE (key, run));
CREATE INDEX IF NOT EXISTS {_REPLIES}_by_run ON {_REPLIES} (run);
CREATE TABLE IF NOT EXISTS {_FRESH} (model TEXT PRIMARY KEY, made REAL);
"""


def reuse_setting(metadata: Mapping[str, Any] | None = None) -> bool | None:
    """True to take any stored reply unchecked, False for a fresh start, None to resume."""
    return switch("idiomalign_reuse", metadata)


class ReplyStore:
    """One run's view of the store. Runs with the same `name` are repeats of one command.

    Names that differ only after a slash are one command with other judges, which share even finished replies
    until each has finished once.

    `path` is a file of the user's own: it never expires, and serves the replies of finished runs too.
    """

    def __init__(
        self,
        name: str,
        reuse: bool | None = None,
        path: Path | None = None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self.name, self.reuse, self.clock = name, reuse, clock
        self.permanent = path is not None
        self.path = path or cache_dir() / "replies.sqlite"
        self._started = clock()
        with self._explained():
            self.path.parent.mkdir(parents=True, exist_ok=True)
            # A back end may report its replies from a thread of its own.
            self._db = sqlite3.connect(self.path, timeout=_LOCK_SECONDS, check_same_thread=False)
            if not self.permanent:
                # SQLite does not wait for another process that is changing the journal mode.
                with filelock.FileLock(self.path.with_suffix(".lock")):
                    self._db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")
            self._db.executescript(_TABLES)
        with self._writing():
            if not self.permanent:
                self._expire()
            self.run = self._resume_or_start()

    def find(self, model: str, keys: Iterable[str]) -> dict[str, bytes]:
        """The stored JSON for those of `keys` that this run may use, oldest first."""
        with self._writing():
            if self.reuse is False:
                self._db.execute(f"REPLACE INTO {_FRESH} VALUES (?, ?)", (model, self._started))
            rows = self._db.execute(
                f"""SELECT reply.key, run, made, CAST(body AS BLOB) FROM json_each(:keys) AS wanted
                CROSS JOIN {_REPLIES} AS reply ON reply.key = wanted.value
                JOIN {_RUNS} AS runs ON runs.id = run
                WHERE run = :run OR (made > :since AND (finished IS NULL OR :finished_too OR name GLOB :kin))
                ORDER BY run = :run, made""",
                {
                    "keys": json.dumps(list(keys)),
                    "run": self.run,
                    "since": self._borrows_since(model),
                    "finished_too": self._takes_finished,
                    "kin": "" if self._last_finished() else self.name.partition("/")[0] + "/*",
                },
            )
            # The run's own reply wins, then the newest.
            found = sorted({row[0]: row for row in rows}.values(), key=lambda row: row[2])
            if not self.permanent:
                self._insert((key, made, body) for key, run, made, body in found if run != self.run)
        return {key: body for key, _, _, body in found}

    def has_samples(self) -> bool:
        """Whether this run resumes from replies that were drawn at a temperature."""
        warm = "json_valid(CAST(body AS TEXT)) AND json_extract(CAST(body AS TEXT), '$.decoding.temperature')"
        with self._explained():
            return bool(self._value(f"SELECT 1 FROM {_REPLIES} WHERE run = ? AND {warm}", self.run))

    def keep(self, entries: Mapping[str, Any]) -> None:
        now = self.clock()
        with self._writing():
            self._insert((key, now, msgspec.json.encode(value)) for key, value in entries.items())
            # The same command may have finished in another process meanwhile. This one has not.
            self._db.execute(f"UPDATE {_RUNS} SET used = ?, finished = NULL WHERE id = ?", (now, self.run))

    def forget(self, keys: Iterable[str]) -> None:
        """Drop replies that no run can use, so that they are asked for again."""
        with self._writing():
            self._db.executemany(f"DELETE FROM {_REPLIES} WHERE key = ?", ((key,) for key in keys))

    def finish(self, runs: Iterable[str] = ()) -> None:
        """Note that this run's results are safe, and those of its other ranks' `runs`."""
        now = self.clock()
        with self._writing():
            marks = ((now, now, run) for run in (self.run, *runs))
            self._db.executemany(f"UPDATE {_RUNS} SET used = ?, finished = ? WHERE id = ?", marks)

    def close(self) -> None:
        self._db.close()

    @property
    def _takes_finished(self) -> bool:
        return self.permanent or self.reuse is True

    def _borrows_since(self, model: str) -> float:
        """Nothing is borrowed from before a fresh start, or from before this command last finished."""
        if self.reuse is False:
            return float("inf")
        fresh = self._value(f"SELECT made FROM {_FRESH} WHERE model = ?", model)
        return float(max(fresh or 0, 0 if self._takes_finished else self._last_finished()))

    def _last_finished(self) -> float:
        return float(self._value(f"SELECT max(finished) FROM {_RUNS} WHERE name = ?", self.name) or 0)

    def _resume_or_start(self) -> str:
        unfinished = "name = ? AND finished IS NULL"
        if self.reuse is False:
            self._db.execute(
                f"UPDATE {_RUNS} SET finished = ? WHERE {unfinished}", (self._started, self.name)
            )
        newest = self._value(f"SELECT id FROM {_RUNS} WHERE {unfinished} ORDER BY used DESC", self.name)
        run = str(newest or uuid.uuid4().hex)
        self._db.execute(f"REPLACE INTO {_RUNS} VALUES (?, ?, ?, NULL)", (run, self.name, self._started))
        return run

    def _expire(self) -> None:
        limit = (self._started - KEPT_SECONDS,)
        self._db.execute(
            f"DELETE FROM {_REPLIES} WHERE run IN (SELECT id FROM {_RUNS} WHERE used < ?)", limit
        )
        self._db.execute(f"DELETE FROM {_RUNS} WHERE used < ?", limit)

    def _insert(self, rows: Iterable[tuple[str, float, bytes]]) -> None:
        own = ((key, self.run, made, body) for key, made, body in rows)
        self._db.executemany(f"REPLACE INTO {_REPLIES} VALUES (?, ?, ?, ?)", own)

    def _value(self, query: str, argument: str) -> Any:
        row = self._db.execute(query, (argument,)).fetchone()
        return row[0] if row else None

    @contextmanager
    def _writing(self) -> Iterator[None]:
        with self._explained(), self._db:
            self._db.execute("BEGIN IMMEDIATE")  # It waits for other runs, and a later upgrade would not.
            yield

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.DatabaseError, OSError) as error:
            other = "--use_cache" if self.permanent else "IDIOMALIGN_CACHE"
            raise IdiomAlignError(
                f"Cannot keep replies in {self.path} ({error}), so the run stops before it pays for more. "
                f"Make room or mend the file and run again, or choose another {other}."
            ) from None
