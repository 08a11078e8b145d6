"""How far the scores can be trusted: `python -m lm_eval_idiomalign.cli.validation`.

It reads the IDIOMALIGN_ variables for the data, the embedders, the lexicon and the judge, so it tests yours.
"""

import random
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any, cast

import msgspec
import typer
from scipy.stats import binomtest, mannwhitneyu

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.languages import language_name
from lm_eval_idiomalign.core.rows import OptionType, Pair
from lm_eval_idiomalign.core.settings import setting
from lm_eval_idiomalign.core.stats import Scores, mean_interval
from lm_eval_idiomalign.core.text import comparison_form
from lm_eval_idiomalign.data.benchmark import Benchmark, open_benchmark
from lm_eval_idiomalign.generation.judge import ROLE, VERDICTS, IdiomJudge
from lm_eval_idiomalign.generation.judge_sample import KINDS, Check, checks_on
from lm_eval_idiomalign.generation.measuring import Attempt
from lm_eval_idiomalign.generation.metrics import score_attempt
from lm_eval_idiomalign.generation.scorer_parts import MeaningScorer, open_scorer
from lm_eval_idiomalign.judge.opening import open_judge
from lm_eval_idiomalign.models.model import Session

Score = Callable[[Iterable[tuple[Pair, str]]], list[dict[str, float]]]
Table = dict[str, dict[str, float | str]]

_COLUMNS = ("mean_sim", "acc_70", "acc_80", "sim", "known_idiom_rate")
_DISTRACTORS: dict[OptionType, str] = {
    "lt": "literal translation",
    "lc": "lexical cue",
    "ca": "contextual association",
}
_PETCI_WRONG = 3


class _Translated(msgspec.Struct):
    id: int
    chinese: str
    gold: str


def scoring(scorer: MeaningScorer, judge: IdiomJudge | None = None) -> Score:
    """Scores answers as if the gloss had not been shown."""

    def score(answers: Iterable[tuple[Pair, str]]) -> list[dict[str, float]]:
        attempts = [Attempt(pair, "nogloss", answer) for pair, answer in answers]
        measured = zip(attempts, scorer.measurer.measure(attempts, judge), strict=True)
        return [score_attempt(*each, judged=bool(judge)) for each in measured]

    return score


def check_tables(checks: dict[Pair, Check], score: Score) -> tuple[Table, Table]:
    """The mean scores of each kind of answer, and by target language how often the right one wins."""
    scores = {kind: score((pair, getattr(check, kind)) for pair, check in checks.items()) for kind in KINDS}

    def above(kind: str) -> list[bool]:
        return [
            right["sim"] > other["sim"] for right, other in zip(scores["right"], scores[kind], strict=True)
        ]

    wins = {"Right above literal": above("literal"), "Right above wrong": above("wrong")}
    columns = list(_COLUMNS)
    if "equivalent_rate" in scores["right"][0]:
        columns += [f"{verdict}_rate" for verdict in VERDICTS]
        for kind, verdict in zip(KINDS, VERDICTS, strict=True):
            wins[f"{kind.title()} judged {verdict}"] = [bool(one[f"{verdict}_rate"]) for one in scores[kind]]
    return {kind: _means(own, columns) for kind, own in scores.items()}, _by_language(list(checks), wins)


def _by_language(pairs: Sequence[Pair], wins: dict[str, list[bool]]) -> Table:
    places = defaultdict(list)
    for place, pair in enumerate(pairs):
        places[language_name(pair.target_lang)].append(place)
    table: Table = {name: {"Items": str(len(own))} for name, own in sorted(places.items())}
    pooled = table["All, evenly"] = {"Items": str(len(pairs))}
    for column, won in wins.items():
        for name, own in places.items():
            test = binomtest(sum(won[place] for place in own), len(own))
            table[name][column] = _percent(test.statistic, *test.proportion_ci(method="wilson"))
        found = mean_interval(
            [Scores([won[n] for n in own], [pairs[n].id for n in own]) for own in places.values()]
        )
        if found and (margin := found.margin) is not None:
            pooled[column] = _percent(found.mean, max(0, found.mean - margin), min(1, found.mean + margin))
    return table


def petci_table(benchmark: Benchmark, file: Path, score: Score, split: str) -> Table:
    """How well a dictionary's translation is told from those of other idioms. Odd ids are held out."""
    try:
        entries = msgspec.json.decode(file.read_bytes(), type=list[_Translated])
    except (OSError, msgspec.DecodeError) as error:
        raise IdiomAlignError(f"{file} is not PETCI's filtered.json: {error}") from None
    gold = {comparison_form(e.chinese, "zh"): e.gold for e in entries if e.id % 2 == (split == "held_out")}
    pairs = benchmark.directions("pairs").get("zh_en", [])
    own = {pair: gold[form] for pair in pairs if (form := comparison_form(pair.source_idiom, "zh")) in gold}
    if len(own) <= _PETCI_WRONG:
        raise IdiomAlignError(f"The dataset has too few of the Chinese idioms in {file}.")
    rng = random.Random(0)
    others = [
        (pair, own[other])
        for pair in own
        for other in rng.sample([p for p in own if p != pair], _PETCI_WRONG)
    ]
    right, wrong = score(own.items()), score(others)
    row: dict[str, float | str] = {"Idioms": str(len(own))}
    for metric in ("mean_sim", "sim"):
        higher = mannwhitneyu([one[metric] for one in right], [one[metric] for one in wrong]).statistic
        row[f"AUC of {metric}"] = higher / len(right) / len(wrong)
    return {"Chinese into English": row}


def distractor_table(benchmark: Benchmark, score: Score, size: int = 1000) -> Table:
    """Each kind of answer's mean scores, on a seeded sample of the multiple-choice items."""
    by_id = {pair.id: pair for pair in benchmark.pairs()}
    items = [item for item in benchmark.mcq() if item.id in by_id]
    rng = random.Random(0)
    items = rng.sample(items, min(size, len(items)))
    pairs = [by_id[item.id] for item in items]
    idioms = defaultdict(list)
    for lang, idiom in sorted({(pair.target_lang, pair.target_idiom) for pair in by_id.values()}):
        idioms[lang].append(idiom)
    answers = {
        "the reference": [pair.target_idiom for pair in pairs],
        "a copy of the source": [pair.source_idiom for pair in pairs],
        **{
            f"distractor: {name}": [item.options[item.option_types.index(kind)] for item in items]
            for kind, name in _DISTRACTORS.items()
        },
        "a random idiom of the language": [rng.choice(idioms[pair.target_lang]) for pair in pairs],
    }
    return {
        kind: _means(score(zip(pairs, replies, strict=True)), _COLUMNS)
        for kind, replies in answers.items()
        if items
    }


def _means(scores: Sequence[dict[str, float]], metrics: Sequence[str]) -> dict[str, float | str]:
    return {metric: fmean(one[metric] for one in scores) for metric in metrics}


def _percent(share: float, low: float, high: float) -> str:
    return f"{share:.0%} [{100 * low:.0f}, {100 * high:.0f}]"


def _judge() -> IdiomJudge | None:
    if not setting("idiomalign_judge"):
        return None
    from lm_eval_idiomalign.harness.back_ends import adapter

    spec = ROLE.read()._replace(checked=False)
    return IdiomJudge(
        open_judge(spec, Session.named(adapter, ("validation", repr(spec))), cast(Any, None)).decider
    )


def _tables(split: str, petci: Path | None, distractors: int) -> Iterator[tuple[str, Table]]:
    benchmark = open_benchmark(setting("idiomalign_data"))
    scorer = open_scorer(benchmark, "pairs", {})
    checked = benchmark if checks_on(benchmark.pairs(), split) else open_benchmark("demo")
    own = scorer if checked is benchmark else open_scorer(checked, "pairs", {})
    means, wins = check_tables(checks_on(checked.pairs(), split), scoring(own, _judge()))
    yield f"Check set ({checked.label('pairs')})", means
    yield "Into", wins
    if petci:
        yield "PETCI", petci_table(benchmark, petci, scoring(scorer), split)
    if table := distractor_table(benchmark, scoring(scorer), distractors):
        yield "Multiple-choice items", table


def main(
    petci: Annotated[
        Path | None, typer.Option(help="PETCI's filtered.json, for people's translations.")
    ] = None,
    tune: Annotated[bool, typer.Option("--tune", help="Use the halves that sim was tuned on.")] = False,
    distractors: Annotated[int, typer.Option(min=0, help="Multiple-choice items to score.")] = 1000,
) -> None:
    """Print what known answers score, as Markdown tables. Intervals are 95%."""
    try:
        for title, table in _tables("tune" if tune else "held_out", petci, distractors):
            columns = list(next(iter(table.values())))
            print(f"| {title} |", " | ".join(columns), "|\n| --- |" + " ---: |" * len(columns))
            for name, row in table.items():
                print(
                    f"| {name} |", *(f"{v} |" if isinstance(v, str) else f"{v:.3f} |" for v in row.values())
                )
            print(flush=True)
    except IdiomAlignError as error:
        raise SystemExit(f"Error: {error}") from None


if __name__ == "__main__":
    typer.run(main)
