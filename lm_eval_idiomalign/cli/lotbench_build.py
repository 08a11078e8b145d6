"""`idiomalign lotbench build`."""

import typer


def add_commands(app: typer.Typer) -> None:
    pass
