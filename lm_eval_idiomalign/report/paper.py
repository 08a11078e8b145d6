"""The authors' own results (Ye et al., ACL 2026; Tables 3 and 4 of the project page), in percent."""

from lm_eval_idiomalign.report.tables import Cell, Number, Table
from lm_eval_idiomalign.tasks.registry import task_named

_RESULTS = [
    ("DeepSeek-V3.2", (56.84, 57.84, 47.39, 52.70), (68.30, 41.99, 19.90, 70.94, 48.35, 23.57)),
    ("DeepSeek-V3.2 (thinking)", (69.37, 66.70, 53.92, 61.45), (72.31, 49.01, 24.66, 74.24, 54.90, 29.63)),
    ("Gemini-2.5-Pro", (67.77, 66.53, 62.82, 65.13), (68.71, 44.06, 19.70, 72.54, 51.09, 27.11)),
    ("Claude-4.5-Haiku", (56.80, 55.54, 44.03, 50.50), (70.90, 45.47, 20.47, 72.94, 52.16, 25.66)),
    ("Ministral-8B-Instruct", (28.63, 30.29, 27.78, 28.68), (68.30, 37.97, 12.96, 71.69, 50.00, 21.22)),
    ("Qwen3-8B", (32.69, 33.95, 24.02, 28.98), (67.54, 36.29, 11.59, 70.69, 47.09, 18.80)),
    ("Qwen3-8B (thinking)", (41.20, 39.57, 31.29, 36.14), (68.53, 39.03, 14.04, 71.40, 49.16, 20.86)),
]
_SOURCE = "From Ye et al., ACL 2026. Means over directions."


def _table(title: str, columns: list[str], part: int, note: str, terms: dict[str, str]) -> Table:
    rows: list[list[Cell]] = [[name, *(Number(n, 2) for n in parts[part])] for name, *parts in _RESULTS]
    title, note = f"{title}: reported by the authors, not verified", f"{_SOURCE} {note}"
    return Table(title, ["Model", *columns], rows, note, terms=terms)


def multiple_choice() -> Table:
    columns = ["Into Chinese", "Into English", "Into others", "All"]
    terms = {"Accuracy": task_named("gidiomalign_mcq").metrics["acc"].about}
    return _table("Multiple choice", columns, 0, "The items are those of gidiomalign_mcq.", terms)


def generation() -> Table:
    # Slow to import, and other reports need none of it.
    from lm_eval_idiomalign.generation.metrics import PAPER_METRICS

    columns = [f"{c}: {m}" for c in ("No gloss", "Gloss") for m in PAPER_METRICS]
    terms = {name: task_named("gidiomalign_gen_nogloss").metrics[name].about for name in PAPER_METRICS}
    note = (
        "Scored with Qwen3-Embedding-8B and the authors' prompts: another embedder's cosines do not compare."
    )
    return _table("Generation", columns, 1, note, terms)
