"""Making and publishing dataset repos."""

from pathlib import Path
from typing import Annotated

import typer

_Out = Annotated[
    Path, typer.Option("--out", help="The dataset's folder. An earlier dataset there is replaced.")
]
_Folder = Annotated[Path, typer.Argument(metavar="DIR", help="A folder that `build` or `convert` wrote.")]
_Embedder = Annotated[
    str | None,
    typer.Option(
        help="For English glosses: a sentence-transformers NAME[@REVISION], a folder, or an "
        "OpenAI-compatible endpoint as BASE_URL#MODEL. Default: a small MiniLM."
    ),
]


_Sources = typer.Argument(
    metavar="SOURCE...",
    help="Files or URLs: Wiktextract JSONL, tables of lang, idiom and gloss, or tables of ready-made pairs.",
)
_ModelArgs = Annotated[str, typer.Option("--model_args", "--model-args", help="As for lm_eval.")]
_GenKwargs = Annotated[str, typer.Option("--gen_kwargs", "--gen-kwargs", help="As for lm_eval.")]


def add_commands(app: typer.Typer) -> None:
    for command in (build, explain, convert, distract, publish):
        app.command()(command)
    review = typer.Typer(no_args_is_help=True, help="Correct pairs and options in a spreadsheet.")
    review.command("export")(export_review)
    review.command("apply")(apply_review)
    app.add_typer(review, name="review")


def build(
    out: _Out,
    sources: Annotated[list[str] | None, _Sources] = None,
    extend: Annotated[
        str | None,
        typer.Option(
            metavar="DATA", help="Add to `release`, a copy of it or a built dataset, whose pairs stay."
        ),
    ] = None,
    embedder: _Embedder = None,
    lang: Annotated[
        list[str] | None,
        typer.Option(
            help="The languages to align, as in de,en,zh. Default: all; of a whole dump, the paper's 13."
        ),
    ] = None,
    extra: Annotated[list[str] | None, typer.Option(help="Languages whose pairs go to pairs_extra.")] = None,
    licence: Annotated[
        str | None, typer.Option("--licence", "--license", help="Of your own tables, such as cc-by-4.0.")
    ] = None,
    credit: Annotated[str, typer.Option(help="Who made your own tables, for the card.")] = "",
    paper_rule: Annotated[
        bool, typer.Option("--paper-rule", help="Pair by the paper's rule alone, with no stated pairs.")
    ] = False,
    answers: Annotated[
        Path | None, typer.Option(help="An answer key for the pairs of --extend: a table of id and accepted.")
    ] = None,
    check_model: Annotated[
        str | None,
        typer.Option(
            help="A harness back end that rejects opposite or unrelated pairs. "
            "Its key is read from IDIOMALIGN_WRITER_API_KEY."
        ),
    ] = None,
    model_args: _ModelArgs = "",
    gen_kwargs: _GenKwargs = "",
) -> None:
    """Align the idioms of lexicons by their glosses, and write a dataset repo."""
    from idiomalign_builder.alignment.funnel import funnel_lines, summary_lines
    from idiomalign_builder.build import build
    from idiomalign_builder.writer import open_writer

    if (model_args or gen_kwargs) and not check_model:
        raise typer.BadParameter("--model_args and --gen_kwargs are for the model of --check-model.")
    checker = open_writer(check_model, model_args, gen_kwargs) if check_model else None
    chosen = _listed(lang), _listed(extra)
    manifest = build(
        sources or [],
        out,
        embedder,
        *chosen,
        licence,
        extend=extend,
        credit=credit,
        checker=checker,
        paper_rule=paper_rule,
        answers=answers,
    )
    if sources or lang:
        print(*funnel_lines(manifest.funnels[-1]), "", sep="\n")
    print(*summary_lines(manifest), sep="\n")
    only = f" --lang {','.join([*chosen[0], *chosen[1]])}" if lang else ""
    print(f"Wrote {out}. `idiomalign review export {out}{only} --out review.xlsx` lists the pairs to check.")


def export_review(
    folder: _Folder,
    out: Annotated[Path, typer.Option("--out", help="A new .xlsx file.")],
    lang: Annotated[
        list[str] | None,
        typer.Option(help="One language: all its pairs. Several, as in it,en: the pairs among them."),
    ] = None,
    embedder: _Embedder = None,
) -> None:
    """Write the pairs and the multiple-choice options as a workbook, the most doubtful first."""
    from idiomalign_builder.workbook.export import export_review

    rows = export_review(folder, out, _listed(lang), embedder)
    print(f"Wrote {out}, with {rows['pairs']:,} rows of pairs and {rows['options']:,} of options.")
    print(f"Fill in the shaded columns, then run `idiomalign review apply {folder} {out} --credit NAME`.")


def apply_review(
    folder: _Folder,
    workbook: Annotated[Path, typer.Argument(metavar="FILE", help="The filled-in workbook.")],
    credit: Annotated[str, typer.Option(help="Who made these decisions, for the card.")] = "",
    embedder: _Embedder = None,
) -> None:
    """Record a workbook's decisions in the dataset, and rebuild what depends on them."""
    from idiomalign_builder.alignment.funnel import summary_lines
    from idiomalign_builder.workbook.apply import apply_review

    applied = apply_review(folder, workbook, credit, embedder)
    for pair in applied.unseated:
        print(f"Dropped, because one of its idioms has a new partner: {pair}")
    for decision in applied.replaced:
        print(f"Taken back, because its row now says otherwise: {decision}")
    for idiom in applied.typed:
        print(f"New idiom ({idiom.lang}): {idiom.text}: {idiom.gloss}")
    print(*summary_lines(applied.manifest), sep="\n")
    print(f"Recorded {applied.decisions:,} new decisions in {folder}.")


def explain(
    folder: _Folder,
    idiom: str,
    ranks: Annotated[int, typer.Option(min=1, max=10, help="Candidates to show in each language.")] = 3,
) -> None:
    """Show an idiom's candidates in a build, and why each was kept or not."""
    from idiomalign_builder.alignment.explain import explain

    print(*explain(folder, idiom, ranks), sep="\n")


def convert(
    out: _Out,
    release: Annotated[
        Path | None,
        typer.Argument(
            help="A copy of the authors' release. Default: IDIOMALIGN_DATA, or download the pinned one."
        ),
    ] = None,
) -> None:
    """Write the authors' release as a dataset repo."""
    from idiomalign_builder.alignment.funnel import summary_lines
    from idiomalign_builder.build import convert

    print(*summary_lines(convert(release, out)), sep="\n")
    print(f"Wrote {out}. The release has no licence: keep this copy private.")


def distract(
    folder: _Folder,
    model: Annotated[
        str, typer.Option(help="A harness back end. Its key is read from IDIOMALIGN_WRITER_API_KEY.")
    ],
    model_args: _ModelArgs = "",
    gen_kwargs: _GenKwargs = "",
    real_idioms: Annotated[
        bool, typer.Option("--real-idioms", help="Draw LC and CA from the dataset's own idioms.")
    ] = False,
    direction: Annotated[list[str] | None, typer.Option(help="Only these, as in zh_en,de_en.")] = None,
    limit: Annotated[
        int | None, typer.Option(min=1, help="At most this many pairs in each direction.")
    ] = None,
    seed: Annotated[int, typer.Option(help="For the order of the options, and for drawing idioms.")] = 0,
    embedder: _Embedder = None,
    review: Annotated[
        bool, typer.Option(help="Ask the model whether an option is a right answer too.")
    ] = True,
    select: Annotated[
        bool, typer.Option(help="Drop items until no blind rule beats the audit's limit.")
    ] = True,
    replace: Annotated[bool, typer.Option("--replace", help="Replace items by another writer.")] = False,
) -> None:
    """Add multiple-choice items with model-written wrong options. Run it again to resume."""
    from idiomalign_builder.distractors.distract import DistractOptions, distract
    from idiomalign_builder.writer import open_writer

    options = DistractOptions(real_idioms, _listed(direction), limit, seed, review, select, replace)
    manifest = distract(folder, open_writer(model, model_args, gen_kwargs), embedder, options)
    assert manifest.distractors
    for reason, count in manifest.distractors.rejected.items():
        print(f"{count:>8,} dropped: {reason}")
    for name, config in manifest.configs.items():
        if name.startswith("mcq"):
            print(f"{config.rows:>8,} items in {name}")
    print(f"Wrote {folder}. Its card says that the wrong options are model-written.")


def publish(
    folder: _Folder,
    repo_id: Annotated[str, typer.Argument(help="OWNER/NAME on the Hugging Face Hub.")],
    public: Annotated[bool, typer.Option("--public", help="Let anyone read it. Default: private.")] = False,
    allow_unlicensed: Annotated[
        bool, typer.Option("--allow-unlicensed", help="Make public what comes from the authors' release.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check and list the files; send nothing.")
    ] = False,
) -> None:
    """Upload a dataset repo to the Hub in one commit, and then its eval.yaml."""
    from idiomalign_builder.repo.card import EVAL_FILE, STILL_TO_REQUEST
    from idiomalign_builder.repo.publish import Upload

    upload = Upload(folder, repo_id, public, allow_unlicensed)
    what = f"{len(upload.files)} files to the {'public' if public else 'private'} dataset {repo_id}"
    if dry_run:
        for name, data in (upload.files | {EVAL_FILE: upload.eval_file}).items():
            print(f"{len(data):>12,}  {name}")
        print(f"Would upload {what}, and then {EVAL_FILE}. The Hub was not contacted.\n{STILL_TO_REQUEST}")
    else:
        print(f"Uploaded {what}: {upload.send()}")
        print(upload.send_eval_file())


def _listed(values: list[str] | None) -> list[str]:
    return [part.strip() for value in values or [] for part in value.split(",") if part.strip()]
