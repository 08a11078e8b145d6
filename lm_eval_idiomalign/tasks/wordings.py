"""`idiomalign_prompt`: another wording for a task's prompt, shipped or from the user's template file."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from string import Formatter
from typing import NamedTuple

import langcodes

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.languages import language_name
from lm_eval_idiomalign.core.rows import Row
from lm_eval_idiomalign.core.signature import Signature
from lm_eval_idiomalign.core.text import digest
from lm_eval_idiomalign.tasks import wording_texts as texts

DEFAULT = "default"
IN_SOURCE_LANGUAGE = "source_language"
MAX_BYTES = 100_000
_ANY_SOURCE = ""
_LEAST_OPENING = 6


class Form(NamedTuple):
    """The templates of one kind of prompt."""

    needed: tuple[str, ...]
    optional: tuple[str, ...]
    shipped: Mapping[str, str]
    by_source: Mapping[str, str]


WITH_OPTIONS = Form(
    ("source_idiom", "options"),
    ("source_language", "target_language"),
    texts.OPTIONS,
    texts.OPTIONS_BY_SOURCE,
)
WITH_GLOSS = Form(
    ("source_idiom", "target_language", "gloss"),
    ("source_language",),
    texts.GENERATION,
    texts.GENERATION_BY_SOURCE,
)


SHIPPED = {DEFAULT, IN_SOURCE_LANGUAGE, *texts.OPTIONS, *texts.GENERATION}
"""The names that never mean a file."""


@dataclass(frozen=True)
class Wording:
    label: str
    """For the signature: its name and a hash of its text."""
    templates: Mapping[str, str] = field(compare=False)
    """By source language, or one for any source."""

    def fill(self, row: Row, **fields: str | None) -> str:
        """The prompt for `row`. A line whose field is None is left out."""
        name = language_name if _ANY_SOURCE in self.templates else partial(_name_in, row.source_lang)
        values = {
            "source_language": name(row.source_lang),
            "target_language": name(row.target_lang),
            **fields,
        }
        lines = self._template(row).split("\n")
        kept = (line for line in lines if all(values[each] is not None for each in _fields(line)))
        return "\n".join(kept).format_map(values)

    @property
    def signed(self) -> Signature:
        return {"prompt": "custom", "wording": self.label}

    def opening(self, row: Row) -> str | None:
        """The words with which each of these prompts starts, if they are enough to know it by."""
        start = next(iter(Formatter().parse(self._template(row))))[0].partition("\n")[0].rstrip()
        return start if len(start) >= _LEAST_OPENING else None

    def _template(self, row: Row) -> str:
        if template := self.templates.get(_ANY_SOURCE) or self.templates.get(row.source_lang):
            return template
        raise IdiomAlignError(
            f"The wording {IN_SOURCE_LANGUAGE} has no text in {language_name(row.source_lang)}. It has "
            f"{', '.join(self.templates)}. Use a template file, or set idiomalign_languages."
        )


def open_wording(spec: object, form: Form) -> Wording | None:
    """None for the task's own wording."""
    name = str(spec or DEFAULT).strip()
    if name.lower() == DEFAULT:
        return None
    if name.lower() == IN_SOURCE_LANGUAGE:
        # The languages' names come from a library, so they are hashed with the text.
        names = [_name_in(source, lang) for source in form.by_source for lang in form.by_source]
        return Wording(f"{IN_SOURCE_LANGUAGE}-{digest([form.by_source, names], 8)}", form.by_source)
    kind = name.lower() if name.lower() in form.shipped else "file"
    template = form.shipped.get(kind) or _read(Path(name).expanduser(), form)
    return Wording(f"{kind}-{digest(template, 8)}", {_ANY_SOURCE: template})


def _read(path: Path, form: Form) -> str:
    if not path.is_file():
        names = ", ".join([DEFAULT, *form.shipped, IN_SOURCE_LANGUAGE])
        raise IdiomAlignError(f"idiomalign_prompt: {path} is neither a file nor one of {names}.")
    if path.stat().st_size > MAX_BYTES:
        raise IdiomAlignError(f"{path} is larger than {MAX_BYTES // 1000} KB, the limit for a template.")
    try:
        template = path.read_text("utf-8-sig").strip()
    except UnicodeDecodeError:
        raise IdiomAlignError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    _check(template, form, path)
    return template


def _check(template: str, form: Form, path: Path) -> None:
    known = (*form.needed, *form.optional)
    used: set[str] = set()
    hint = f"The fields are {', '.join(f'{{{name}}}' for name in known)}. Write any other brace twice."
    for number, line in enumerate(template.split("\n"), 1):
        try:
            names = _fields(line)
        except ValueError as error:
            raise IdiomAlignError(f"{path}, line {number}: {error}. {hint}") from None
        if unknown := [name for name in names if name not in known]:
            raise IdiomAlignError(f"{path}, line {number}: {{{unknown[0]}}} is not a field. {hint}")
        if "gloss" in names and len(set(names)) > 1:
            raise IdiomAlignError(
                f"{path}, line {number}: give {{gloss}} a line without other fields. That line is left out "
                "when the gloss is not shown."
            )
        used.update(names)
    if lacking := [name for name in form.needed if name not in used]:
        raise IdiomAlignError(f"{path} lacks the field {{{lacking[0]}}}. {hint}")


@cache
def _fields(line: str) -> tuple[str, ...]:
    """Each as it is written, so that one with a format such as `{gloss:.5}` is no known field."""
    return tuple(
        name + (f"!{conversion}" if conversion else "") + (f":{spec}" if spec else "")
        for _, name, spec, conversion in Formatter().parse(line)
        if name is not None
    )


@cache
def _name_in(speech: str, lang: str) -> str:
    return langcodes.Language.get(lang, normalize=False).display_name(speech)
