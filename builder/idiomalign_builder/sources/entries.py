"""The entries of a build's sources, each a Wiktextract dump or a linguist's table."""

import codecs
import tempfile
from collections.abc import Sequence
from itertools import chain, islice
from pathlib import Path

import msgspec

from idiomalign_builder.sources.lexicon import Reject
from idiomalign_builder.sources.streams import file_name, is_url, open_source, shown_name
from idiomalign_builder.sources.tables import Lexicons, read_own_table
from idiomalign_builder.sources.wiktextract import Dumps, lines_of
from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.languages import language_code
from lm_eval_idiomalign.data.repo import Source
from lm_eval_idiomalign.files import tables

_TABLE_KEYS = {"idiom", "gloss", "meaning", "definition", "source_idiom"}


def check_sources(sources: Sequence[str]) -> None:
    """Refuse a missing source before any is read, since reading one can take minutes."""
    for source in sources:
        if not is_url(source) and (Path(source).is_dir() or not Path(source).exists()):
            raise IdiomAlignError(f"{shown_name(source)} is not a file or an http(s) address.")


def read_sources(sources: Sequence[str]) -> Lexicons:
    found = Lexicons([], [], [], [], [])
    with tempfile.TemporaryFile() as others:
        dumps = Dumps(others)
        for source in sources:
            name = shown_name(source)
            with open_source(source) as stream:
                head = list(islice(lines_of(stream), 3))
                if not (is_dump := _is_dump(head)):
                    data = b"".join(head) + stream.read(tables.MAX_BYTES + 1)
                    read_own_table(found, data, name, file_name(source))
                elif not dumps.read(chain(head, lines_of(stream)), name):
                    raise IdiomAlignError(
                        f"{name} holds no idioms: no entry is in an idiom category or tagged idiomatic."
                    )
            found.sources.append(Source(file_name(source), "wiktextract" if is_dump else "table"))
        entries = dumps.entries()
    codes = {lang: _iso_code(lang) for lang in {entry.lang for entry in entries}}
    for entry in entries:
        if code := codes[entry.lang]:
            found.from_dumps.append(entry if code == entry.lang else entry._replace(lang=code))
        else:
            found.rejects.append(Reject(entry.lang, entry.idiom, "no_iso_code"))
    found.sources.sort(key=lambda source: source.name)
    return found


def _is_dump(head: list[bytes]) -> bool:
    """Tell a dump from a JSON Lines table by the first line's keys. Broken JSON counts as a dump."""
    first = next(filter(None, (line.removeprefix(codecs.BOM_UTF8).strip() for line in head)), b"")
    try:
        keys = {key.strip().lower() for key in msgspec.json.decode(first, type=dict[str, msgspec.Raw])}
    except (ValueError, RecursionError):
        return first.startswith(b"{")
    return keys.isdisjoint(_TABLE_KEYS) and not keys.isdisjoint({"word", "senses", "redirect"})


def _iso_code(code: str) -> str | None:
    """The ISO code, or None. Wiktionary makes up hyphenated codes for languages that have none."""
    try:
        return None if "-" in code or code in ("", "mul", "und", "unknown") else language_code(code)
    except IdiomAlignError:
        return None
