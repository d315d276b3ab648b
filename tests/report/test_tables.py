import csv
import io
import re

import pandas
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from melmill.report.tables import _MISTAKEN, cell, encode, line
from tests.report.reading import read_table

MISTAKEN = ["=1+1", "+x", "-x", "@x", " =x", "\t=x", "'x", "007", "1e5", "1,5", "12-25"]
MISTAKEN += ["2024-01-02", "12345678901234567890"]
MISTAKEN += ["10:30", "MARCH1", "1-sep", "TRUE", "NA", "nan", "None", "#N/A", "inf", "5%"]


@pytest.mark.parametrize("text", MISTAKEN)
def test_what_would_not_stay_text_is_marked(text):
    table = pandas.read_csv(io.StringIO(line(["id"]) + line([text])), sep="\t")
    assert table.id.tolist() == [f"'{text}"]


@pytest.mark.parametrize(
    "text", ["1688-142285-0002", "19-198-0000", "p360_001", "marble1", "a=1", ""]
)
def test_ordinary_text_is_left_alone(text):
    assert cell(text) == text


@pytest.mark.parametrize("separator", ",;")
def test_no_formula_hides_behind_another_separator(separator):
    text = f"a{separator}=1+1"
    assert next(csv.reader([cell(text)], delimiter=separator)) == [text]


TEXT = st.text("'\"\t\n\r =-07eNA.é\\", max_size=5)


@given(st.lists(st.tuples(TEXT, TEXT), min_size=1, max_size=4))
def test_any_text_comes_back(rows):
    content = encode(map(line, [("id", "text"), *rows]))
    assert list(map(tuple, read_table(io.BytesIO(content)).to_numpy())) == rows
    _, *cells = csv.reader(io.StringIO(content.decode(), newline=""), "excel-tab")
    assert [tuple(text.removeprefix("'") for text in row) for row in cells] == rows


WORDS = ["september", "infinity", "May", "word", "2000", "1", " ", " " * 9, *',;=-\t\r\n"']


@given(st.lists(st.sampled_from(WORDS), max_size=5).map("".join))
@example("september 2000  ")
def test_a_cell_is_what_the_patterns_alone_make_it(text):
    marked = f"'{text}" if _MISTAKEN(text) else text
    needs_quotes = re.search(r'[\t\n\r"]|[,;] *[=+\-@]', marked)
    assert cell(text) == ('"' + marked.replace('"', '""') + '"' if needs_quotes else marked)
