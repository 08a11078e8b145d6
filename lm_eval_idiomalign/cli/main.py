"""The `idiomalign` command: one module to a job, each with an `add_commands(app)`."""

import gc
import sys

import typer

from lm_eval_idiomalign import __version__
from lm_eval_idiomalign.cli import attention, audit, dataset, lotbench, offline, results
from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.secrets import hide_in_error, raise_hidden

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # It prints locals, which can hold keys.
    rich_markup_mode=None,  # Rich help takes a quarter of a second to import.
)


def _print_version(asked: bool) -> None:
    if asked:
        print(__version__)
        raise typer.Exit


@app.callback()
def _options(
    version: bool = typer.Option(False, "--version", callback=_print_version, help="Print the version."),
) -> None:
    """Build, audit and report on G-IdiomAlign and LoTbench. Models are evaluated with `lm_eval`."""


for _module in (dataset, audit, attention, lotbench, offline, results):
    _module.add_commands(app)


def main() -> None:
    # Commands hold many small rows and few cycles. By default, collecting takes a quarter of a report's time.
    gc.set_threshold(200_000)
    try:
        app()
    except (IdiomAlignError, OSError) as error:
        sys.exit(f"error: {hide_in_error(str(error))}")
    except Exception as error:
        raise_hidden(error)
    finally:
        gc.freeze()  # The collection at exit frees nothing that matters, and takes up to half a second.
