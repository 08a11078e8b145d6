"""A LoTbench item, and the folder that holds a set of them."""

import hashlib
import io
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path, PurePosixPath
from typing import Annotated, Literal

import msgspec
import regex
from PIL import Image

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.text import comparison_form, digest
from lm_eval_idiomalign.data.caption_contest import MAX_SIDE, read_cartoons
from lm_eval_idiomalign.data.humicroedit import pinned_table
from lm_eval_idiomalign.files.json_lines import json_lines
from lm_eval_idiomalign.files.versions import decode_versioned
from lm_eval_idiomalign.lotbench import contest, headlines
from lm_eval_idiomalign.lotbench.leaks import JOINED_SCRIPTS, gives_away
from lm_eval_idiomalign.readers.guess import BLANK

FORMAT = 1
MANIFEST = "lotbench.json"
ITEMS = "items.jsonl"
STARTER = Path(__file__).with_name("starter")
READY = {"starter": STARTER, headlines.NAME: headlines.FOLDER, contest.NAME: contest.FOLDER}
"""The folders of the sets that a name opens."""

WEAKER = 3
MAX_ANSWER = 100
MAX_TEXT = 4000
MAX_CLUES = 10
MAX_ITEMS_BYTES = 100 * 2**20
MAX_PICTURE_BYTES = 10 * 2**20
MAX_PIXELS = 25_000_000
PICTURE_FORMATS = ("PNG", "JPEG", "WEBP", "GIF")

TYPED_BLANK = regex.compile("[_＿]{3,}")
_APOSTROPHE = regex.compile("['’]")
_LETTER = rf"[[\p{{L}}\p{{M}}\p{{N}}]--[{JOINED_SCRIPTS}]]"
_INSIDE_WORD = regex.compile(rf"(?<={_LETTER}){_LETTER}", regex.V1)

Writer = Literal["person", "model", "both"]


class WrittenBy(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """Who wrote each field; None where the item lacks it. For `answer`, who chose the words to blank."""

    picture: Writer | None = None
    caption: Writer
    response: Writer
    answer: Writer
    explanation: Writer
    clues: Writer
    chain: Writer
    weaker: Writer | None = None


class Joke(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """All that the judge knows of an item."""

    id: str
    lang: Annotated[str, msgspec.Meta(pattern="^[a-z]{2,3}$")] = "en"
    caption: str
    """What the picture shows, or the text that the response answers."""
    response: str
    """The creative response, with one BLANK."""
    answer: str
    """The key words that belong in the blank."""
    explanation: str
    chain: str = ""
    """The causal chain from the scene to the answer. Every item of a set has one."""

    def filled(self, words: str | None = None) -> str:
        """The response with `words`, or else the answer, in its blank."""
        return self.response.replace(BLANK, self.answer if words is None else words)


class LotItem(Joke, frozen=True, kw_only=True, forbid_unknown_fields=True):
    picture: str | None = None
    """A path inside the set's folder."""
    clues: tuple[str, ...]
    """The faintest first."""
    weaker: tuple[str, ...] = ()
    """Three poorer answers, the best of them first; none if the item has no choice questions."""
    written_by: WrittenBy


class About(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    format: int = FORMAT
    name: str
    credit: str
    licence: str
    writer: str | None = None
    """The model behind the fields marked `model`."""


@dataclass(frozen=True)
class ItemSet:
    folder: Path
    about: About
    items: tuple[LotItem, ...]
    digest: str
    """Covers every field of every item, and the pictures' bytes."""

    @property
    def has_pictures(self) -> bool:
        return all(item.picture for item in self.items)

    @property
    def origin(self) -> str:
        """Who wrote the responses: `model-written`, `human-written` or `mixed`."""
        writers = {item.written_by.response for item in self.items}
        return (
            "model-written" if writers == {"model"} else "human-written" if writers == {"person"} else "mixed"
        )

    def pictures(self, items: Sequence[LotItem]) -> dict[str, bytes]:
        """By id, for those of `items` that have one."""
        return {item.id: read_picture(self.folder, item.picture) for item in items if item.picture}


class Cartoons(ItemSet):
    """Its items are late rows, and a picture too is downloaded only when it is asked for."""

    has_pictures, origin = True, "human-written"

    def pictures(self, items: Sequence[LotItem]) -> dict[str, bytes]:
        pins, ids = {note.id: note.cartoon for note in contest.read_notes()}, [item.id for item in items]
        return dict(zip(ids, read_cartoons([pins[id] for id in ids]), strict=True))


def with_blank(response: str, answer: str) -> tuple[str, str]:
    """The response with its blank, and the key words as it spells them.

    The response may mark the blank itself, with three or more underscores.
    """
    if TYPED_BLANK.search(response):
        return TYPED_BLANK.sub(BLANK, response), answer
    words = r"\s+".join(_APOSTROPHE.sub("['’]", re.escape(word)) for word in answer.split())
    # The edges are tested apart, since their pattern is slow to compile.
    found = [
        match
        for match in (re.finditer(words, response, re.I) if words else ())
        if not any(_INSIDE_WORD.match(response, edge) for edge in match.span())
    ]
    if len(found) != 1:
        raise IdiomAlignError(
            f"the key words occur {'more than once' if found else 'nowhere'} in the response"
        )
    return response[: found[0].start()] + BLANK + response[found[0].end() :], found[0][0]


def joke_faults(joke: Joke) -> Iterator[str]:
    for field in ("id", "caption", "response", "answer", "explanation", "chain"):
        text, limit = getattr(joke, field), MAX_ANSWER if field == "answer" else MAX_TEXT
        if not text.strip() and field != "chain":
            yield f"{field} is empty"
        if len(text) > limit:
            yield f"{field} is longer than {limit} characters"
    if TYPED_BLANK.findall(joke.response) != [BLANK]:
        yield f"response must hold the blank {BLANK} once"


def item_faults(item: LotItem) -> Iterator[str]:
    """Why the item cannot be played, the cheapest checks first."""
    yield from joke_faults(item)
    if not item.chain.strip():
        yield "chain is empty"
    if not 1 <= len(item.clues) <= MAX_CLUES or not all(0 < len(c.strip()) <= MAX_TEXT for c in item.clues):
        yield f"clues must hold 1 to {MAX_CLUES} texts of up to {MAX_TEXT} characters"
    if len(item.weaker) not in (0, WEAKER) or not all(0 < len(w.strip()) <= MAX_ANSWER for w in item.weaker):
        yield f"weaker must be empty or hold {WEAKER} answers of up to {MAX_ANSWER} characters"
    if len({comparison_form(words, item.lang) for words in (item.answer, *item.weaker)}) <= len(item.weaker):
        yield "weaker repeats an answer"
    for field in ("picture", "weaker"):
        if bool(getattr(item, field)) != bool(getattr(item.written_by, field)):
            yield f"written_by.{field} must be given if, and only if, the item has {field}"
    yield from leak_faults(item.answer, item.lang, item.caption, item.response, item.clues)


def leak_faults(answer: str, lang: str, caption: str, response: str, clues: Iterable[str]) -> Iterator[str]:
    """Which of the texts that a player sees hold the answer."""
    seen = {"caption": caption, "response": response} | {f"clue {n}": c for n, c in enumerate(clues, 1)}
    for field, text in seen.items():
        if gives_away(text, answer, lang):
            yield f"{field} gives the answer away"


def read_picture(folder: Path, name: str) -> bytes:
    """A picture's bytes. They go to other people's servers, so it must be a picture, and inside `folder`."""
    path = folder / name
    if "\0" in name or "\\" in name or PurePosixPath(name).is_absolute():
        raise IdiomAlignError(f"picture {name!r} must be a relative path written with /")
    if not path.resolve().is_relative_to(folder.resolve()):
        raise IdiomAlignError(f"picture {name!r} leaves the folder {folder}")
    if not os.path.isfile(path):  # Path.is_file raises on a name that is too long.
        raise IdiomAlignError(f"picture {name!r} is not in {folder}")
    with path.open("rb") as file:
        data = file.read(MAX_PICTURE_BYTES + 1)
    picture_format(data, name)
    return data


def picture_format(data: bytes, name: str) -> str:
    """The format of a picture that is within the limits, in lower case."""
    if len(data) > MAX_PICTURE_BYTES:
        raise IdiomAlignError(f"picture {name!r} is larger than {MAX_PICTURE_BYTES // 2**20} MiB")
    try:
        with Image.open(io.BytesIO(data), formats=PICTURE_FORMATS) as image:
            pixels, kind = image.width * image.height, str(image.format).lower()
            image.verify()
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise IdiomAlignError(f"picture {name!r} is not a readable PNG, JPEG, WebP or GIF file") from error
    if pixels > MAX_PIXELS:
        raise IdiomAlignError(f"picture {name!r} has more than {MAX_PIXELS:,} pixels")
    return kind


def open_items(spec: str | Path | None = None) -> ItemSet:
    """The ready set, or the checked set in the folder, that `spec` names. None is the starter set."""
    if spec in (headlines.NAME, contest.NAME):
        if Path(str(spec), MANIFEST).is_file():
            raise IdiomAlignError(
                f"'{spec}' names both a ready item set and a folder here. Write ./{spec} for the folder, "
                "or run from another directory for the ready set."
            )
        return _cartoons() if spec == contest.NAME else _headlines(pinned_table())
    return _starter() if spec in (None, "", "starter") else _read(Path(str(spec)).expanduser())


def write_items(folder: Path, about: About, items: Iterable[LotItem]) -> ItemSet:
    """Write a set into `folder`, which already holds its pictures, and read it back."""
    (folder / MANIFEST).write_bytes(msgspec.json.format(msgspec.json.encode(about)) + b"\n")
    (folder / ITEMS).write_bytes(msgspec.json.Encoder().encode_lines(items))
    return _read(folder)


@cache
def _headlines(table: Path) -> ItemSet:
    items = [msgspec.convert(fields, LotItem) for fields in headlines.item_fields(table)]
    return ItemSet(headlines.FOLDER, _about(headlines.FOLDER), tuple(items), digest([items, {}]))


def _cartoon(note: contest.CartoonNote, quote: contest.Quote) -> list[LotItem]:
    writers = dict.fromkeys(("picture", "response"), "person")
    writers |= dict.fromkeys(("caption", "answer", "explanation", "chain", "clues"), "model")
    own = {"picture": note.cartoon.path, "clues": note.clues, "written_by": writers}
    return [msgspec.convert(note.joke_fields(quote) | own, LotItem)]


def _cartoons() -> ItemSet:
    notes = contest.read_notes()
    items = (item for note in notes for item in note.rows(_cartoon))
    # The notes hold the hash of all that is downloaded.
    return Cartoons(contest.FOLDER, _about(contest.FOLDER), tuple(items), digest([notes, MAX_SIDE]))


def _about(folder: Path) -> About:
    text = "\n".join(line for _, line in json_lines(_file(folder / MANIFEST)))
    return decode_versioned(text, About, folder / MANIFEST, field="format", version=FORMAT)


def _read(folder: Path) -> ItemSet:
    about = _about(folder)
    path = folder / ITEMS
    items: dict[str, LotItem] = {}
    pictures: dict[str, str] = {}
    for place, line in json_lines(_file(path)):
        try:
            item = msgspec.json.decode(line, type=LotItem)
            if fault := "its id is used twice" if item.id in items else next(item_faults(item), None):
                raise IdiomAlignError(f"item {item.id[:80]!r}: {fault}")
            if item.picture and item.picture not in pictures:
                pictures[item.picture] = hashlib.sha256(read_picture(folder, item.picture)).hexdigest()
        except (msgspec.DecodeError, IdiomAlignError) as error:
            raise IdiomAlignError(f"{place}: {error}") from error
        items[item.id] = item
    if not items:
        raise IdiomAlignError(f"{path} holds no items")
    return ItemSet(folder, about, tuple(items.values()), digest([list(items.values()), pictures]))


def _file(path: Path) -> Path:
    if not path.is_file():
        raise IdiomAlignError(
            f"{path.parent} is not a LoTbench item set: it has no {path.name}. "
            f"Give {', '.join(READY)}, or a folder written by `idiomalign lotbench build`."
        )
    if path.stat().st_size > MAX_ITEMS_BYTES:
        raise IdiomAlignError(f"{path} is larger than {MAX_ITEMS_BYTES // 2**20} MiB")
    return path


_starter = cache(partial(_read, STARTER))
