"""`idiomalign attention`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option


def add_commands(app: typer.Typer) -> None:
    app.command()(attention)


def attention(
    model: Annotated[str, Option(help="A Hugging Face causal model: NAME[@REVISION] or a folder.")],
    out: Annotated[Path, Option(help="The folder for the tables, the summary and the figures.")],
    data: Annotated[
        str | None, Option(help="The dataset, or 'demo'. Default: IDIOMALIGN_DATA, else the release.")
    ] = None,
    embedder: Annotated[
        str | None,
        Option(help="The scoring embedder. Default: IDIOMALIGN_EMBEDDER, else the tasks' default."),
    ] = None,
    directions: Annotated[str, Option(help="Such as zh_en,en_zh. Default: all.")] = "",
    limit: Annotated[int, Option(help="Pairs drawn from each direction; 0 for all.")] = 10,
    seed: Annotated[int, Option(help="For the sample, the random heads and the bootstrap.")] = 0,
    salient_share: Annotated[float, Option(help="The share of heads, and of layers, that is salient.")] = 0.2,
    blocked_share: Annotated[float, Option(help="The share of heads that the ablation blocks.")] = 0.1,
    controls: Annotated[int, Option(help="Random sets of heads per pair; 0 for no ablation.")] = 2,
    max_new_tokens: Annotated[int, Option(help="The longest reply.")] = 48,
    batch_size: Annotated[int, Option(help="Prompts at a time. Lower it if memory runs out.")] = 32,
    chat_template: Annotated[bool | None, Option(help="Default: use it if the model has one.")] = None,
    device: Annotated[
        str | None, Option(help="Such as cpu or cuda:1; auto spreads over devices. Default: cuda, else cpu.")
    ] = None,
    dtype: Annotated[str | None, Option(help="Default: float32 on a CPU, else the model's own.")] = None,
    trust_remote_code: Annotated[
        bool, Option("--trust-remote-code", help="Run the model's own code.")
    ] = False,
) -> None:
    """Measure which attention heads read the idiom and its gloss, and what blocking them costs."""
    from lm_eval_idiomalign.attention.sample import sample
    from lm_eval_idiomalign.attention.summary import Settings
    from lm_eval_idiomalign.core.errors import require
    from lm_eval_idiomalign.core.settings import setting
    from lm_eval_idiomalign.data.answers import answer_key
    from lm_eval_idiomalign.data.benchmark import open_benchmark
    from lm_eval_idiomalign.files.folders import output_folder
    from lm_eval_idiomalign.tasks.registry import task_named

    for module in ("torch", "transformers", "accelerate"):
        require(module, "hf", "The attention analysis")
    settings = Settings(
        directions=tuple(directions.lower().replace("-", "_").replace(",", " ").split()),
        limit=limit,
        seed=seed,
        salient_share=salient_share,
        blocked_share=blocked_share,
        controls=controls,
        max_new_tokens=max_new_tokens,
        batch_size=batch_size,
    )
    with output_folder(out, "attention analysis") as folder:
        benchmark = open_benchmark(data or setting("idiomalign_data"))
        pairs = sample(benchmark.pairs(), settings, answer_key(benchmark).accepted)
        given = {"idiomalign_data": data, "idiomalign_embedder": embedder or ""}
        scorer: Any = task_named("gidiomalign_gen").opened(given, pairs).scorer

        from lm_eval_idiomalign.attention.analysis import analyse
        from lm_eval_idiomalign.attention.model import load_subject

        subject = load_subject(
            model, device=device, dtype=dtype, chat=chat_template, trust_remote_code=trust_remote_code
        )
        source = {"data": benchmark.label("pairs"), "data_hash": benchmark.digest("pairs")}
        summary = analyse(subject, scorer, pairs, settings, folder, source)
    print(*summary.findings, f"Wrote the tables, the summary and the figures to {out}", sep="\n")
