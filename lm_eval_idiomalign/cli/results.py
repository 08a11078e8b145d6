"""`idiomalign report`, `submit`, `verify` and `leaderboard`."""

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
        typer.Option(help="Also write here each table (Markdown, LaTeX, CSV) and each figure (SVG, PDF)."),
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
    from lm_eval_idiomalign.report.findings import summary
    from lm_eval_idiomalign.report.page import (
        build_report,
        check_destination,
        write_exports,
        write_report,
    )

    check_destination(out)
    sections = build_report(results, _sources(data, lotbench_data, None, embedder), step or ())
    if tables:
        write_exports(sections, tables)
    write_report(sections, out)
    print(*summary(sections), f"Wrote {out}", sep="\n")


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
    for command in (report, submit, verify, leaderboard):
        app.command()(command)
