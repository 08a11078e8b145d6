import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from idiomalign_builder.workbook.layout import PAIR_COLUMNS, check_seal, seal
from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.files.columns import Columns
from lm_eval_idiomalign.files.sheets import Sheet, write_workbook
from lm_eval_idiomalign.files.tables import read_records

HEADINGS = [column.heading for column in PAIR_COLUMNS]


@pytest.mark.slow
@given(st.text("ae\u0301é画=,. \xa0\t\n\r\x07\ufeff\u200b"), st.floats(-1, 1).map(lambda x: round(x, 3)))
@example("a", -0.0)
@example("a", 1.0)
def test_a_seal_outlasts_saving_but_not_typing(tmp_path_factory, gloss, score):
    cells, path = {"idiom": "a b", "gloss": gloss, "score": score}, tmp_path_factory.mktemp("seal") / "t.xlsx"
    cells["seal"] = seal(cells, PAIR_COLUMNS)
    write_workbook(path, {"pairs": Sheet(PAIR_COLUMNS, [[cells.get(heading) for heading in HEADINGS]])})
    (record,) = read_records(path, Columns(HEADINGS))
    check_seal(record, PAIR_COLUMNS, "")
    record.values["idiom"] = "A b"
    with pytest.raises(IdiomAlignError, match="a white cell was changed"):
        check_seal(record, PAIR_COLUMNS, "")
