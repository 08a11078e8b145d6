"""Reading a Wiktextract dump, plain and gzipped, against `json.loads` on each line.

The dump is generated: 100,000 lines (230 MB) in Wiktextract's shape, with its mix of sizes (most lines
are short inflected forms, a few hold long tables of forms and translations; the mean is 2.3 kB) and one
idiom in 200. The baseline only picks the idioms' lines. Ours also finds their senses on other lines.
"""

import gzip
import json
import random
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.measure import Row, scratch

_LINES = 100_000
_LANGUAGES = {"en": "English", "de": "German", "fi": "Finnish", "pl": "Polish", "zh": "Chinese"}
_TAGS = ["plural", "singular", "genitive", "dative", "past", "present", "feminine", "transitive", "informal"]


def _entry(rng: random.Random, words: list[str], is_idiom: bool) -> dict[str, Any]:
    def text(length: int) -> str:
        return " ".join(rng.choices(words, k=length))

    code, lang = rng.choice(list(_LANGUAGES.items()))
    size = rng.choices([0, 1, 5, 40], [60, 25, 13, 2])[0]
    senses = [
        {
            "examples": [{"text": text(12), "english": text(10), "type": "example"}] * min(size, 2),
            "links": [[word, f"{word}#{lang}"] for word in rng.choices(words, k=2)],
            "categories": [f"{lang} idioms" if is_idiom else f"{lang} terms with usage examples"],
            "glosses": [text(6)],
            "tags": rng.sample(_TAGS, 3),
        }
        for _ in range(1 + size // 3)
    ]
    return {
        "pos": "phrase" if is_idiom else "noun",
        "head_templates": [{"name": "head", "args": {"1": code, "2": "noun"}, "expansion": text(3)}],
        "forms": [
            {"form": text(1), "tags": rng.sample(_TAGS, 2), "source": "declension"} for _ in range(6 * size)
        ],
        "translations": [
            {"lang": lang, "code": code, "sense": text(4), "word": text(1)} for _ in range(4 * size)
        ],
        "etymology_text": text(5 * size),
        "sounds": [{"ipa": f"/{text(1)}/"}],
        "categories": [
            f"{lang} lemmas",
            f"{lang} entries with incorrect language header",
            "Pages with entries",
        ],
        "lang": lang,
        "lang_code": code,
        "senses": senses,
    }


def _write_dump(path: Path, lines: int) -> None:
    rng = random.Random(0)
    words = ["".join(rng.choices("aeioustnrlmdkhgbäłż", k=rng.randint(2, 9))) for _ in range(20_000)]
    bodies = [json.dumps(_entry(rng, words, n % 200 == 0), ensure_ascii=False)[:-1] for n in range(4000)]
    with path.open("wb") as plain, gzip.open(f"{path}.gz", "wb", compresslevel=4) as packed:
        for number in range(lines):
            line = f'{bodies[number % len(bodies)]}, "word": "word {number}"}}\n'.encode()
            plain.write(line)
            packed.write(line)


def _plain_script(path: str) -> Callable[[], list[tuple[str, str]]]:
    def job() -> list[tuple[str, str]]:
        idioms = []
        with (gzip.open if path.endswith(".gz") else open)(path, "rt", encoding="utf-8") as file:
            for line in file:
                entry = json.loads(line)
                category = f"{entry.get('lang')} idioms"
                if any(category in part.get("categories", ()) for part in (entry, *entry.get("senses", ()))):
                    idioms.append((entry["lang_code"], entry["word"]))
        return idioms

    return job


def _ours(path: str) -> Callable[[], list[tuple[str, str]]]:
    from idiomalign_builder.sources.entries import read_sources

    return lambda: [(entry.lang, entry.idiom) for entry in read_sources([path]).from_dumps]


def rows(scale: int) -> Iterator[Row]:
    path = scratch() / f"wiktextract-{scale}.jsonl"
    if not path.exists():
        _write_dump(path, _LINES * scale)
    for name, source in (("plain", str(path)), ("gzip", f"{path}.gz")):
        yield Row(
            f"Reading a Wiktextract dump, {name}",
            ours=partial(_ours, source),
            baseline=partial(_plain_script, source),
            target=4,
            max_megabytes=500,
            repeats=2,
        )
