"""Telling runs apart: a name for each, and which blind control belongs to which."""

import re
from collections.abc import Sequence

from lm_eval_idiomalign.core.rows import grouped_by
from lm_eval_idiomalign.core.text import shortened
from lm_eval_idiomalign.results.privacy import LOCAL, public_name
from lm_eval_idiomalign.results.run_result import FRAMING, RunResult
from lm_eval_idiomalign.results.runs import Run

MAX_NAME = 60
_WORD = re.compile(r"[^\W\d_]*[-_=]?\d[\d.]*|[^\W\d_]+")
"""A number stays with the word before it."""


def numbered(names: Sequence[str], form: str = "{} ({})") -> list[str]:
    """A name that occurs several times gets a number each time."""
    return [
        form.format(name, names[: place + 1].count(name)) if names.count(name) > 1 else name
        for place, name in enumerate(names)
    ]


def short_names(names: Sequence[str]) -> list[str]:
    """At most `MAX_NAME` characters each. Names that differ only in the middle keep the words that differ."""
    found = {}
    for short, alike in grouped_by(set(names), lambda name: shortened(name, MAX_NAME)).items():
        shared = set.intersection(*(set(_WORD.findall(name)) for name in alike))
        for name in alike:
            own = "…".join(word for word in _WORD.findall(name) if word not in shared)
            found[name] = shortened(f"{name[:20]}…{own}…{name[-12:]}", MAX_NAME) if own else short
    return [found[name] for name in names]


def model_names(runs: Sequence[Run]) -> dict[tuple[object, ...], str]:
    """A different name for each model, by its identity."""
    models = {run.identity: run for run in runs}
    names = short_names([whole_name(run, runs) for run in models.values()])
    return dict(zip(models, numbered(names, "{} #{}"), strict=True))


def whole_name(run: Run, everyone: Sequence[Run]) -> str:
    name = run.model
    if name.startswith(LOCAL):
        # A path is private, so it shows only as many folders as set it apart.
        own, others = _folders(run), [_folders(other) for other in everyone if other.model == name]
        depth = 1
        while depth < len(own) and any(other != own and other[-depth:] == own[-depth:] for other in others):
            depth += 1
        name = LOCAL + "/".join(own[-depth:])
    if run.weights:
        name += f"/{public_name(run.weights).removeprefix(LOCAL)}"
    if run.revision:
        name += f"@{run.revision[:10] if re.fullmatch('[0-9a-f]{40}', run.revision) else run.revision}"
    return name if run.step is None else f"{name}, step {run.step}"


def _folders(run: Run) -> list[str]:
    return re.findall(r"[^/\\]+", run.full_name)


def label(outcomes: Sequence[RunResult]) -> None:
    """Name each outcome after its model, with a number if the model ran the task several times."""
    names = model_names([outcome.run for outcome in outcomes])
    for own in grouped_by(outcomes, lambda outcome: outcome.title).values():
        for outcome, name in zip(own, numbered([names[each.run.identity] for each in own]), strict=True):
            outcome.model, outcome.label = names[outcome.run.identity], name


def find_control(outcome: RunResult, everyone: Sequence[RunResult]) -> RunResult | None:
    """The same model on the same items, with the source idiom withheld."""
    same = ("data_hash", "wording")
    found = [
        other
        for other in everyone
        if other.task.name == f"{outcome.task.name.removesuffix('_ll')}_blind"
        and other.run.identity == outcome.run.identity
        and other.scored
        and other.ids == outcome.ids
        and all(other.signature.get(key) == outcome.signature.get(key) for key in same)
    ]

    def nearness(other: RunResult) -> tuple[bool, bool, bool]:
        beside = other.run.path.parent == outcome.run.path.parent
        return other.run is outcome.run, not framing_gap(outcome, other), beside

    return max(found, key=nearness, default=None)


def framing_gap(outcome: RunResult, control: RunResult) -> list[str]:
    """The control's settings around the prompt, where they are not the run's."""
    theirs = control.signature
    return [f"{key} {theirs.get(key)}" for key in FRAMING if theirs.get(key) != outcome.signature.get(key)]
