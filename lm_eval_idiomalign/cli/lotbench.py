"""`idiomalign lotbench`: make items, play as a person, score transcripts."""

from pathlib import Path
from typing import Annotated, Any, cast

import typer

from lm_eval_idiomalign.cli import lotbench_build
from lm_eval_idiomalign.cli.offline import AsJson, JudgeArgs


def play(
    out: Annotated[Path, typer.Option(help="Folder for your transcripts. Give it again to resume.")] = Path(
        "lotbench-play"
    ),
    player: Annotated[str, typer.Option(help="The name in your transcripts.")] = "human",
    data: Annotated[str | None, typer.Option(help="An item set. Default: LOTBENCH_DATA, or ours.")] = None,
    judge: Annotated[str | None, typer.Option(help="Like --model. Default: LOTBENCH_JUDGE.")] = None,
    judge_args: JudgeArgs = None,
    text: Annotated[bool, typer.Option("--text", help="Show captions, as lotbench_text does.")] = False,
    limit: Annotated[int | None, typer.Option(min=1, help="Play only the first items.")] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="On 127.0.0.1; 0 picks a free one.")] = 0,
    browser: Annotated[bool, typer.Option(help="Open the page.")] = True,
) -> None:
    """Play the game yourself in a browser, for a human baseline."""
    import webbrowser
    from contextlib import suppress

    import msgspec

    from lm_eval_idiomalign.core.settings import setting
    from lm_eval_idiomalign.harness.back_ends import adapter
    from lm_eval_idiomalign.lotbench.contest import fetched
    from lm_eval_idiomalign.lotbench.game import Match
    from lm_eval_idiomalign.lotbench.items import open_items
    from lm_eval_idiomalign.lotbench.judge import read_judge
    from lm_eval_idiomalign.lotbench.play.judge import with_judge
    from lm_eval_idiomalign.lotbench.play.page import Page
    from lm_eval_idiomalign.lotbench.play.progress import PlayFolder, claimed
    from lm_eval_idiomalign.lotbench.play.sitting import Sitting
    from lm_eval_idiomalign.lotbench.rules import read_rules

    given = {"lotbench_data": data, "lotbench_judge": judge, "lotbench_judge_args": judge_args}
    items = open_items(setting("lotbench_data", given))
    played, pictures = fetched(items.items[:limit]), items.has_pictures and not text
    items.pictures(played if pictures else ())  # A download must not fail in the middle of the game.
    # A person cannot forget an answer, so there are no repeats.
    rules = msgspec.structs.replace(read_rules(), repeats=1)
    with claimed(out):
        # First without the judge: other settings are refused at no cost, and a finished game needs none.
        folder = PlayFolder(out, Match(items, rules, cast(Any, None), pictures, {}), player)
        if not all(map(folder.is_over, played)):
            folder = with_judge(folder, played, read_judge(given), adapter)
        with Page(Sitting(folder, played), port) as page, suppress(KeyboardInterrupt):
            whose = f"This resumes the game of {player}. " if folder.last_played else ""
            print(
                f"Play at {page.url}\n{whose}Every move is saved in {out}. Press Ctrl+C to stop.", flush=True
            )
            if browser:
                webbrowser.open(page.url)
            page.serve_forever()


def score(
    paths: Annotated[list[Path], typer.Argument(help="Files or folders from `--log_samples` or `play`.")],
    as_json: AsJson = False,
) -> None:
    """Check saved transcripts against the rules and score them, without a model."""
    import json

    from lm_eval_idiomalign.lotbench.play.progress import unfinished_notes
    from lm_eval_idiomalign.lotbench.saved import read_runs

    for note in unfinished_notes(paths):
        typer.echo(note, err=True)
    runs = read_runs(paths)
    if as_json:
        print(json.dumps([run.as_json() for run in runs], indent=2))
    else:
        print("\n\n".join(run.as_text() for run in runs))


def add_commands(app: typer.Typer) -> None:
    lotbench = typer.Typer(no_args_is_help=True, help="LoTbench: make items, play as a person, score games.")
    lotbench_build.add_commands(lotbench)
    lotbench.command()(play)
    lotbench.command()(score)
    app.add_typer(lotbench, name="lotbench")
