import pytest
from hypothesis import given
from hypothesis import strategies as st

from demur.app.console.template_filters import shortcuts
from demur.app.console.try_forms import as_pasted
from demur.app.console.typed_values import read_cell, read_numbers, split_cells
from demur.app.formatting import figure
from demur.core.data.kinds import DATE, NUMBER
from demur.core.errors import InputError


def pasted(text, count):
    return read_numbers(split_cells(text, count, "It", numbers=True), "It")


@pytest.mark.parametrize(
    ("text", "kind", "value"),
    [
        ("35,5", NUMBER, 35.5),
        ("1.234", NUMBER, 1.234),
        ("1.234,5", NUMBER, 1234.5),
        (" $1,234.50", NUMBER, 1234.5),
        ("15%", NUMBER, 0.15),
        ("", NUMBER, None),
        ("03.02.2024", DATE, "2024-02-03"),
        ("1/31/24", DATE, "2024-01-31"),
        ("3 Feb 2024", DATE, "2024-02-03"),
    ],
)
def test_a_field_is_read_as_a_files_cell(text, kind, value):
    assert read_cell(text, kind, "x") == value


@pytest.mark.parametrize(
    ("text", "kind", "why"),
    [
        ("1,234", NUMBER, "1234 or 1.234"),
        ("1,2,3", NUMBER, "must be a number"),
        ("inf", NUMBER, "must be a number"),
        ("01/02/2024", DATE, "2024-02-01 or 2024-01-02"),
        ("soon", DATE, "must be a date"),
    ],
)
def test_nothing_is_guessed(text, kind, why):
    with pytest.raises(InputError, match=why):
        read_cell(text, kind, "x")


@pytest.mark.parametrize(
    "text",
    [
        "1.5,-2,3.25",
        "[1.5, -2, 3.25]",
        "[ 1.5 -2.\n 3.25]",
        "1,5\r\n-2\r\n3,25\r\n",
        "1,5;-2;3,25",
        "1,5\t-2\t3,25",
        "1,5 -2 3,25",
        "1.5,\n-2,\n3.25,",
    ],
)
def test_a_signal_is_pasted_in_any_usual_way(text):
    assert pasted(text, 3) == [1.5, -2, 3.25]


def test_decimal_commas_do_not_make_up_for_missing_samples():
    with pytest.raises(InputError, match="has 2 values"):
        pasted("1,5\n2,5", 4)


@given(st.lists(st.none() | st.floats(-1e30, 1e30), min_size=1, max_size=6))
def test_the_forms_own_text_reads_back(values):
    assert pasted(as_pasted(values), len(values)) == values


def test_text_in_a_pasted_row_keeps_its_marks():
    cells = ["a, b", 'the "c"; d', "e"]
    assert split_cells(as_pasted(cells), 3, "It", numbers=False) == cells


def test_a_digit_never_chooses_another_number():
    assert list(shortcuts([0, 1])) == ["0", "1"]
    assert shortcuts([-1, 1])[:2] == "ab" and shortcuts(["no", "yes"])[:2] == "12"


def test_figures_need_no_exponent():
    shown = map(figure, (7.825e11, -3e12, 1.5e-5, 9999.7, 0))
    assert list(shown) == ["782.5 billion", "-3 trillion", "0.000015", "10,000", "0"]
