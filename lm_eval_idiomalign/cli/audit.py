"""`idiomalign audit`"""

from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from lm_eval_idiomalign.embedding import Embedder

_DATA = (
    "A copy of the authors' release, a built dataset folder, a Hub repo id, or 'demo'. "
    "Default: IDIOMALIGN_DATA, or else the pinned release."
)
_EMBEDDER = "An embedder to measure on the balanced sets; repeat it for more. Default: multilingual MiniLM."


def audit(
    data: Annotated[str | None, typer.Argument(help=_DATA, show_default=False)] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of text.")] = False,
    brief: Annotated[bool, typer.Option("--brief", help="Leave out the lines that show no problem.")] = False,
    classifier: Annotated[bool, typer.Option(help="Train the options-only classifier.")] = True,
    embedder: Annotated[list[str] | None, typer.Option(help=_EMBEDDER, show_default=False)] = None,
    embed: Annotated[bool, typer.Option(help="Measure embedders on the balanced sets.")] = True,
    strict: Annotated[bool, typer.Option("--strict", help="Exit with status 1 if the audit fails.")] = False,
) -> None:
    """Print a dataset's defects and baselines, with a verdict."""
    import msgspec
    from rich.console import Console

    from lm_eval_idiomalign.core.rows import CONFIGS
    from lm_eval_idiomalign.core.settings import setting
    from lm_eval_idiomalign.data.benchmark import open_benchmark
    from lm_eval_idiomalign.shortcuts import audit as auditing
    from lm_eval_idiomalign.shortcuts.printing import audit_lines

    benchmark = open_benchmark(setting("idiomalign_data", {"idiomalign_data": data}))
    with Console(stderr=True).status("Auditing"):
        configs = {name: benchmark.rows(name) for name in CONFIGS}
        embedders = _embedders(embedder) if embed and configs["match"] else []
        found = auditing.audit(configs, classifier=classifier, embedders=embedders)
    if as_json:
        typer.echo(msgspec.json.format(msgspec.json.encode(found)))
    else:
        typer.echo("\n".join(audit_lines(found, brief=brief)))
    if strict and not found.passed:
        raise typer.Exit(1)


def _embedders(specs: list[str] | None) -> "list[Embedder]":
    """The verdict does not need the default embedder, so the audit goes on if that cannot be loaded."""
    from lm_eval_idiomalign.core.errors import IdiomAlignError
    from lm_eval_idiomalign.embedding import load_embedder

    if specs:
        return [load_embedder(spec) for spec in specs]
    try:
        return [load_embedder(None)]
    except IdiomAlignError as error:
        typer.echo(f"No embedder is measured. {error}", err=True)
        return []


def add_commands(app: typer.Typer) -> None:
    app.command()(audit)
