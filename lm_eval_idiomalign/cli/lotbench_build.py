"""`idiomalign lotbench build`."""

from enum import Enum
from pathlib import Path
from typing import Annotated

import typer


class Kind(str, Enum):
    table = "table"
    humicroedit = "humicroedit"
    caption_contest = "caption-contest"
    oogiri_go = "oogiri-go"


def add_commands(app: typer.Typer) -> None:
    app.command()(build)


def build(
    source: Annotated[str, typer.Argument(help="A table; for caption-contest, Parquet files or a Hub id.")],
    out: Annotated[Path, typer.Option(help="The set's folder. An earlier set there is replaced.")],
    kind: Annotated[Kind, typer.Option("--from", help="What SOURCE is.")] = Kind.table,
    model: Annotated[
        str | None,
        typer.Option(help="A harness back end, to write what is missing. Key: IDIOMALIGN_WRITER_API_KEY."),
    ] = None,
    model_args: Annotated[str, typer.Option("--model_args", "--model-args", help="As for lm_eval.")] = "",
    gen_kwargs: Annotated[str, typer.Option("--gen_kwargs", "--gen-kwargs", help="As for lm_eval.")] = "",
    pictures: Annotated[Path | None, typer.Option(help="The pictures' folder. Default: the table's.")] = None,
    column: Annotated[
        list[str] | None, typer.Option(metavar="FIELD=HEADING", help="A column under another heading.")
    ] = None,
    lang: Annotated[str | None, typer.Option(help="The responses' language. Default: en.")] = None,
    min_rating: Annotated[
        float | None, typer.Option(help="Default: 2 for humicroedit, 1 for oogiri-go, else none.")
    ] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="Take only this many top-rated rows.")] = None,
    text: Annotated[
        bool, typer.Option("--text", help="Keep rows with no picture beside those that have one.")
    ] = False,
    name: Annotated[str | None, typer.Option(help="The set's name in results.")] = None,
    credit: Annotated[str | None, typer.Option(help="Who made the responses and pictures.")] = None,
    licence: Annotated[str | None, typer.Option("--licence", "--license", help="Their terms.")] = None,
) -> None:
    """Make an item set from people's responses. Run it again to resume."""
    from functools import partial

    from idiomalign_builder.lotbench.build import DROPPED, ItemOptions, build_items
    from idiomalign_builder.writer import open_writer

    columns = dict(map(_mapping, column or []))
    options = ItemOptions(kind.value, pictures, columns, lang, min_rating, limit, text, name, credit, licence)
    built = build_items(
        source, out, options, partial(open_writer, model, model_args, gen_kwargs) if model else None
    )
    task = "lotbench" if all(item.picture for item in built.items) else "lotbench_text"
    print(*built.lines(), sep="\n")
    print(f"Wrote {out}; its {DROPPED} lists the dropped rows.")
    print(f"Play it with LOTBENCH_DATA={out} and --tasks {task}.")


def _mapping(text: str) -> tuple[str, str]:
    field, _, heading = text.partition("=")
    if not heading.strip():
        raise typer.BadParameter(
            f"write FIELD=HEADING, as in response=text, not {text!r}", param_hint="--column"
        )
    return field.strip().lower(), heading.strip()
