"""docs/budget.md, command by command, on the demo set."""

import re
import shlex
from pathlib import Path

import pytest

from lm_eval_idiomalign.results.runs import find_results
from tests.offline.batching import figures, guess, rows_of, run_batch, write_rows
from tests.results.making import idiomalign
from tests.support.harness import run_lm_eval

PAGE = (Path(__file__).parents[2] / "docs" / "budget.md").read_text("utf-8")


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.S)


@pytest.mark.slow
def test_the_page_leads_from_plan_to_report(serve, embedder, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("IDIOMALIGN_DATA", "demo")
    monkeypatch.setenv("IDIOMALIGN_LANGUAGES", "zh+en")
    monkeypatch.setenv("IDIOMALIGN_EMBEDDER", embedder)
    url = f"{serve(guess).url}/v1/chat/completions"
    for line in "".join(blocks("sh")).replace("\\\n", "").replace("$URL", url).splitlines():
        program, *arguments = shlex.split(line)
        if program == "lm_eval":
            assert url in line
            run_lm_eval(*arguments[:-1], tmp_path / arguments[-1])
            continue
        if "output.jsonl" in arguments:
            run_batch(Path("requests.jsonl"), guess).rename("output.jsonl")
            Path("errors.jsonl").touch()
        if arguments[:2] == ["score", "idioms.csv"]:
            write_rows(Path("idioms.csv"), [row | {"reply": "a cat"} for row in rows_of(Path("idioms.csv"))])
        assert idiomalign(*arguments)
    live, batch, rescored = find_results(map(Path, ["live", "results/gpt-4o-mini", "rescored"]))
    assert figures(live) == figures(batch) == figures(rescored)
    assert "Our MT" in Path("report.html").read_text("utf-8")

    exec(*blocks("python"), {})
    printed = float(capsys.readouterr().out.split()[0])
    assert round(printed, 9) == figures(live)["gidiomalign_match_lite", "acc,none"]
