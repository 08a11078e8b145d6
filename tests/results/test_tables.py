import csv
import io
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from lm_eval_idiomalign.core.stats import Interval
from lm_eval_idiomalign.core.text import one_line
from lm_eval_idiomalign.report.tables import Table, figure, to_csv, to_latex, to_markdown
from lm_eval_idiomalign.tasks.registry import all_tasks

PIECES = [
    *"\\|`*_[]()<>&~$!#{}%^=+-@;\"',\n\r\t a",
    "＝",
    "http://x.org",
    "www.x.org",
    "&amp;",
    "<b>",
    "\\input",
    "洞",
]
texts = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)
METRICS = {name: metric for task in all_tasks() for name, metric in task.metrics.items()}
GAIN = figure(Interval(-0.01234, 0.01), METRICS["key_acc_gain"])


def table(text):
    return Table("t", [text, "gain"], [[text, GAIN], ["next", ""]])


def test_the_three_exports():
    assert (
        to_markdown(table("a_b"))
        == "| a\\_b | gain |\n| --- | ---: |\n| a\\_b | -1.2 [-3.2, +0.7] |\n| next |  |\n"
    )
    assert "\\begin{tabular}{lr}\n\\hline\na\\_b & gain \\\\\n" in to_latex(table("a_b"))
    assert to_csv(table("a_b")).splitlines() == [
        '"a_b","gain","gain low","gain high"',
        '"a_b",-1.234,-3.193964,0.72596399',
        '"next","","",""',
    ]


@given(texts)
def test_markdown_shows_the_text_itself(text):
    cells = [
        token
        for token in MarkdownIt("js-default", {"html": True}).parse(to_markdown(table(text)))
        if token.type == "inline"
    ]
    assert len(cells) == 6
    assert {child.type for child in cells[2].children} <= {"text"}
    assert "".join(child.content for child in cells[2].children) == one_line(text)


@given(texts, st.sampled_from([1, 12]))
def test_latex_holds_no_command_but_our_escapes(text, times):
    cell = to_latex(table(text * times)).split("\n")[5].rsplit(" & ", 1)[0]
    ours = (
        r"\\[&%$#_{}]|\\text(backslash|asciitilde|asciicircum|less|greater|bar)\{\}|\{[][*]\}"
        r"|^\\raggedright|\\allowbreak\{\}"
    )
    assert not re.search(r"[][\\&%$#_{}^~*]", re.sub(ours, "", cell))


@pytest.mark.parametrize(
    ("text", "shown"),
    [("a\u202eb\nc", "a b c"), ("e" + "\u0301" * 150, "e" + "\u0301" * 5), ("ที่นี่ việt", "ที่นี่ việt")],
)
def test_a_line_loses_only_what_would_spoil_the_page(text, shown):
    assert one_line(text) == shown


@given(texts, st.sampled_from(",;"))
def test_no_spreadsheet_cell_starts_a_formula(text, separator):
    content = to_csv(Table("t", ["first", text], [["first", text], [text, "last"]]))
    for row in csv.reader(io.StringIO(content), delimiter=separator):
        assert not any(cell.lstrip().startswith(("=", "+", "-", "@", "＝")) for cell in row)


@pytest.mark.parametrize(
    ("found", "metric", "shown"),
    [
        (Interval(0.99, 0.02), "acc", "99.0 [95.1, 100.0]"),
        (Interval(0.01, 0.02), "creativity", "0.010 [0.000, 0.049]"),
        (Interval(12, 1), "rounds", "12.0 [10.0, 14.0]"),
        (Interval(-0.00001), "key_acc_gain", "+0.0"),
    ],
)
def test_figures_keep_to_their_scale(found, metric, shown):
    assert str(figure(found, METRICS[metric])) == shown
