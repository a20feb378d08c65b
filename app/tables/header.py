"""Find a table's header among its first rows, and take the column names from it.

People put titles and remarks above a table, so the header need not be the first row. Throughout,
`head` is the list of the first rows, and `place` is the header's position in it, from 0.
"""

from collections.abc import Sequence
from itertools import pairwise

from demur.app.tables.grid import ReadRequest, Row
from demur.core.data.cells import Vocabulary, as_number
from demur.core.data.schema import MAX_COLUMNS
from demur.core.data.table import check_distinct
from demur.core.errors import InputError, LimitError

NO_HEADER = -1  # the header's place if the user says that there is none
HEAD_ROWS = 50  # how far down a header is looked for; titles and remarks are shorter
_COMPARED_CELLS = 50  # enough to recognise a row, which may have thousands of cells


def head_length(request: ReadRequest) -> int:
    """Return how many of the first rows must be read to find the header."""
    return max(HEAD_ROWS, request.options.header_row or 0)


def count_filled(row: Row) -> int:
    """Return how many cells of a row hold more than white space."""
    return sum(1 for cell in row if cell.strip())


def count_expected(row: Row, expected: Sequence[str]) -> int:
    """Return how many of the first expected column names stand in a row, in any case."""
    cells = Vocabulary([cell.strip() for cell in row])
    return sum(cells.find(name) is not None for name in expected[:_COMPARED_CELLS])


def is_surely_header(first_row: Row, request: ReadRequest) -> bool:
    """Say whether the first row holds all expected names, which saves looking further down."""
    expected = set(request.expected)
    return request.options.header_row is None and len(expected) > 1 and expected.issubset(first_row)


def find_header(head: Sequence[Row], request: ReadRequest) -> int:
    """Return the header's place among the first rows, or `NO_HEADER` if the user says so."""
    if not any(map(count_filled, head)):
        raise InputError("The file is empty. It needs a row of column names, then the rows.")
    row_number = request.options.header_row
    if row_number is None:
        return _guess_header(head, request.expected)
    if row_number == 0:
        return NO_HEADER
    if row_number > len(head) or not count_filled(head[row_number - 1]):
        raise InputError(f"Row {row_number} is empty, so it cannot be the header.")
    return row_number - 1


def _guess_header(head: Sequence[Row], expected: Sequence[str]) -> int:
    """Return the place of the row that looks most like a header.

    A row that fills no more than half of the usual width is a title. Of the others, the header is
    the one with the most expected names, or else the first that has about the usual width.
    """
    widths = [
        count_filled(row) + _index_width(row, next_row) for row, next_row in pairwise([*head, ()])
    ]
    filled_widths = sorted(width for width in widths if width)
    usual_width = filled_widths[len(filled_widths) // 2]
    candidates = [place for place, width in enumerate(widths) if 2 * width > usual_width]

    def likeness(place: int) -> tuple[int, bool]:
        """Rank a row by its expected names, and then by whether it lacks at most one cell."""
        return count_expected(head[place], expected), widths[place] >= usual_width - 1

    return max(candidates, key=likeness)


def _index_width(row: Row, next_row: Row) -> int:
    """Return how many blank cells at the start of a would-be header stand over a saved index.

    They count towards the row's width. An indented title begins with blank cells too, but the row
    under it holds names, and no number.
    """
    blank_count = len(unnamed_first_columns(row))
    if not blank_count:
        return 0
    name_count = count_filled(row)
    # Over an index, the blanks and the names together are just as wide as the data.
    if not name_count or blank_count + name_count != len(next_row):
        return 0
    if all(as_number(cell) is None for cell in next_row[:_COMPARED_CELLS]):
        return 0
    return count_filled(next_row[:blank_count])


def column_names(head: Sequence[Row], place: int, request: ReadRequest) -> list[str]:
    """Return the names in the header, or x0, x1 and so on if there is no header.

    A guessed header that looks like data is refused, since taking it would silently lose a row.
    """
    if place == NO_HEADER:
        return [f"x{j}" for j in range(max(map(len, head)))]
    row = head[place]
    is_guessed = request.options.header_row is None
    if is_guessed and _looks_like_data(row) and not count_expected(row, request.expected):
        flag = request.options.flag
        raise InputError(
            f"The first row holds numbers, not column names. Pass {flag('header_row', '0')} if "
            f"there is no header, or {flag('header_row', str(place + 1))} if these are the names."
        )
    return checked_names(row)


def _looks_like_data(row: Row) -> bool:
    """Say whether a row holds only numbers, or one number twice.

    Numbers such as wavelengths may name columns, but no name occurs twice. The row 0, 1, 2 and so
    on is a header too: pandas writes it for columns that have no names.
    """
    if [cell.strip() for cell in row] == [str(j) for j in range(len(row))]:
        return False
    numbers = [cell for cell in row if as_number(cell) is not None]
    return len(numbers) == count_filled(row) or len(set(numbers)) < len(numbers)


def checked_names(row: Row) -> list[str]:
    """Return a header's cells as names, refusing repeats. A blank third cell is "column 3".

    A cell of several lines gives a name of one line.
    """
    if len(row) > MAX_COLUMNS:
        raise LimitError(f"There are {len(row):,} columns, and the limit is {MAX_COLUMNS:,}.")
    names = [
        " ".join(map(str.strip, cell.strip().splitlines())) or f"column {number}"
        for number, cell in enumerate(row, 1)
    ]
    check_distinct(names)
    return names


def unnamed_first_columns(header: Row) -> range:
    """Return the columns before the first that has a name. pandas and R save an index there."""
    for j, cell in enumerate(header):
        if cell.strip():
            return range(j)
    return range(len(header))


def index_columns(head: Sequence[Row], place: int) -> range:
    """Return the columns that the header shows to be a saved index, if there is a header."""
    if place == NO_HEADER:
        return range(0)
    return unnamed_first_columns(head[place])


def skipped_rows_notes(place: int) -> list[str]:
    """Return a note for the user if rows above the header were skipped, and otherwise none."""
    if place > 0:
        return [f"The header is row {place + 1}; what stands above it was skipped."]
    return []
