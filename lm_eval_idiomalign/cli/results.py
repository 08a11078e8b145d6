"""`idiomalign report`, `compare`, `submit`, `verify` and `leaderboard`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from lm_eval_idiomalign.tasks.sources import Sources

Data = Annotated[
    list[str] | None,
    typer.Option(
        help="The dataset that was scored; repeat for several. Default: IDIOMALIGN_DATA, or the release."
    ),
]
Items = Annotated[
    list[str] | None, typer.Option(help="The LoTbench item set. Default: LOTBENCH_DATA, or the packaged one.")
]
Triples = Annotated[
    list[str] | None,
    typer.Option(help="The judge's triples. Default: LOTBENCH_TRIPLES, or the packaged ones."),
]
Embedders = Annotated[
    list[str] | None,
    typer.Option(help="An embedder that scored the runs, beside the default one; repeat for several."),
]
Tolerance = Annotated[
    float | None, typer.Option(min=0, help="How far a cosine may lie from ours. Default: 0.002.")
]
Submissions = Annotated[list[Path], typer.Argument(metavar="DIR...", help="Submissions, or folders of them.")]


def _sources(
    data: Data, items: Items, triples: Triples, embedders: Embedders = None, tolerance: Tolerance = None
) -> "Sources":
    from lm_eval_idiomalign.tasks.sources import TOLERANCE, Sources

    given = {
        "idiomalign_data": data,
        "lotbench_data": items,
        "lotbench_triples": triples,
        "idiomalign_embedder": embedders,
    }
    return Sources(given, tolerance=TOLERANCE if tolerance is None else tolerance)


def report(
    results: Annotated[
        list[Path], typer.Argument(help="Results files of lm_eval, folders of them, or attention analyses.")
    ],
    out: Annotated[Path, typer.Option(help="The HTML file to write.")] = Path("report.html"),
    tables: Annotated[
        Path | None,
        typer.Option(help="A folder for the tables and figures. An earlier report's there are removed."),
    ] = None,
    step: Annotated[
        list[str] | None,
        typer.Option(
            metavar="RUN=STEP", help="The training step of a run, named by its model or its results' path."
        ),
    ] = None,
    embedder: Embedders = None,
    data: Data = None,
    lotbench_data: Items = None,
) -> None:
    """Write one offline page on one or more runs, and print their scores."""
    from lm_eval_idiomalign.files.folders import LEDGER
    from lm_eval_idiomalign.report import findings, page

    page.check_destination(out)
    if tables and (tables / LEDGER).is_file():
        typer.echo(
            f"This report's tables and figures will replace all of the last one's in {tables}.", err=True
        )
    sections = page.build_report(results, _sources(data, lotbench_data, None, embedder), step or ())
    if tables:
        page.write_exports(sections, tables)
    page.write_report(sections, out)
    print(*findings.summary(sections), f"Wrote {out}", sep="\n")


def compare(
    old: Annotated[Path, typer.Argument(help="A results file of lm_eval, or a folder that holds one.")],
    new: Annotated[Path, typer.Argument(help="The run to compare with it.")],
    fail_if_worse: Annotated[
        float | None,
        typer.Option(
            metavar="POINTS", help="Exit with 1 on a clear loss this large, overall or in a language."
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with each item that flipped.")] = False,
) -> None:
    """Print NEW minus OLD on the items that they share. Exits with 2 if they cannot be compared."""
    import msgspec

    from lm_eval_idiomalign import results
    from lm_eval_idiomalign.core.errors import IdiomAlignError
    from lm_eval_idiomalign.core.text import one_line
    from lm_eval_idiomalign.report.terminal import comparison_lines

    try:
        found = results.compare(old, new)
        losses = [] if fail_if_worse is None else found.losses(fail_if_worse)
    except (IdiomAlignError, OSError) as error:
        typer.echo(f"error: {one_line(str(error))}", err=True)
        raise typer.Exit(2) from None
    if as_json:
        typer.echo(msgspec.json.encode(vars(found) | {"losses": losses}))
    else:
        print(*comparison_lines(found, fail_if_worse), sep="\n")
    raise typer.Exit(bool(losses))


def submit(
    results: Annotated[Path, typer.Argument(help="A results file of lm_eval, or a folder that holds one.")],
    out: Annotated[Path, typer.Option(help="The folder to write.")],
    name: Annotated[str | None, typer.Option(help="The model's public name, in place of the run's.")] = None,
    dataset_id: Annotated[
        str | None,
        typer.Option(help="Also write .eval_results/ for this Hub benchmark: OWNER/NAME@REVISION."),
    ] = None,
    data: Data = None,
    lotbench_data: Items = None,
    lotbench_triples: Triples = None,
) -> None:
    """Pack a complete run, made with --log_samples, for the leaderboard."""
    from lm_eval_idiomalign.core.text import one_line
    from lm_eval_idiomalign.results.submit import submit

    sources = _sources(data, lotbench_data, lotbench_triples)
    packed = submit(results, out, sources, name=name, dataset_id=dataset_id)
    print(f"Wrote {out}: {one_line(packed.model.name)} on {', '.join(packed.tasks)}")


def verify(
    folders: Submissions,
    data: Data = None,
    lotbench_data: Items = None,
    lotbench_triples: Triples = None,
    embedder: Embedders = None,
    tolerance: Tolerance = None,
) -> None:
    """Recompute each score of a submission from its evidence."""
    from lm_eval_idiomalign.core.errors import IdiomAlignError
    from lm_eval_idiomalign.results.verify import verify_all

    listed, faults = verify_all(folders, _sources(data, lotbench_data, lotbench_triples, embedder, tolerance))
    for verified in listed:
        print(verified.summary())
    if faults:
        raise IdiomAlignError("\n".join(faults))


def leaderboard(
    folders: Submissions,
    out: Annotated[Path, typer.Option(help="The folder to write the site to.")] = Path("site"),
    skip_invalid: Annotated[
        bool, typer.Option("--skip-invalid", help="Leave out submissions that fail, instead of stopping.")
    ] = False,
    data: Data = None,
    lotbench_data: Items = None,
    lotbench_triples: Triples = None,
    embedder: Embedders = None,
    tolerance: Tolerance = None,
) -> None:
    """Verify submissions and build a static site that ranks them."""
    from lm_eval_idiomalign.report.leaderboard import build_site

    sources = _sources(data, lotbench_data, lotbench_triples, embedder, tolerance)
    listed, faults = build_site(folders, out, sources, skip_invalid=skip_invalid)
    for fault in faults:
        typer.echo(f"Left out {fault}", err=True)
    print(f"Wrote {out / 'index.html'} with {len(listed)} submission(s)")


def add_commands(app: typer.Typer) -> None:
    for command in (report, compare, submit, verify, leaderboard):
        app.command()(command)
