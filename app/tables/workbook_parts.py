"""Check each part of a workbook before openpyxl reads it.

A workbook is a zip archive of XML parts. openpyxl holds a whole row, or any part that has no rows,
in memory, so a small upload could take gigabytes. The same pass finds the formulas that have no
saved value, which openpyxl would give as empty cells.
"""

import os
import zipfile
from collections import defaultdict
from typing import IO, Any
from xml.parsers import expat

from openpyxl.utils.cell import coordinate_to_tuple

from demur.app.tables.grid import ReadRequest
from demur.app.tables.packing import MB, unpacks_too_far
from demur.core.errors import LimitError

# Limits on the archive.
_XML_BYTES_PER_CELL = 50  # about what a cell takes, with its reference, type and value
_MOST_PACKING_RATIO = 100  # a table packs to a tenth or so, and only padding to much less
_FREE_PART_OF_LIMIT = 4  # a quarter of the limit on bytes is allowed, however well it packs
_MOST_OPENINGS = 3  # a sheet is opened for its size, for its header, and for its rows

# Limits on one part.
_MOST_NODES = 400_000  # elements and attributes in memory; Excel's widest row has a third as many
_CHARACTERS_PER_NODE = 100  # long attributes count as further nodes
_LONGEST_TOKEN = 4 * MB  # the parser holds an unfinished tag in memory, and reports nothing of it
_SHORT_TEXT = 24  # characters; the limit on cells already bounds the texts that are no longer
_RELEASED_ELEMENT_BYTES = 32  # what stays in memory of a row or a shared string
_FORMULA_BYTES = 100  # what it takes to remember where a formula stands
_CHUNK_BYTES = 1 << 16  # the limits are checked after each chunk

# openpyxl lets go of a sheet's rows, and of the shared strings, one by one.
_RELEASED_TAGS = ("row", "si")
_VALUE_TAGS = ("v", "is")  # a saved value, and an inline string
_TEXT_TYPES = ("str", "inlineStr")  # the types of cell whose saved value may be empty


class CheckedArchive(zipfile.ZipFile):
    """A workbook's zip archive, which refuses to open what would pass the request's limits."""

    def __init__(self, file: IO[bytes], request: ReadRequest) -> None:
        super().__init__(file)
        unpacked_size = sum(part.file_size for part in self.infolist())
        if unpacked_size > _XML_BYTES_PER_CELL * request.max_cells:
            raise request.too_large()
        packed_size = file.seek(0, os.SEEK_END)
        free_bytes = request.max_bytes // _FREE_PART_OF_LIMIT
        self._most_bytes = free_bytes + _MOST_PACKING_RATIO * packed_size
        if unpacked_size > self._most_bytes:
            raise unpacks_too_far(self._most_bytes)
        self._request = request
        self._bytes_opened = 0
        self._surveys: dict[str, _Survey] = {}

    def open(self, name: Any, *arguments: Any, **options: Any) -> IO[bytes]:
        """Open a part as `ZipFile.open` does. The first time, survey it beforehand."""
        # Every opening counts, since many sheets may name one part.
        self._bytes_opened += self.getinfo(name).file_size
        if self._bytes_opened > _MOST_OPENINGS * self._most_bytes:
            raise unpacks_too_far(self._most_bytes)
        if name not in self._surveys:
            with super().open(name) as part:
                self._surveys[name] = _Survey(self._request, part)
            text_bytes = sum(survey.text_bytes for survey in self._surveys.values())
            if text_bytes > self._request.max_bytes:
                raise unpacks_too_far(self._request.max_bytes)
        return super().open(name, *arguments, **options)

    def uncalculated_formulas(self, sheet_part: str) -> dict[int, list[int]]:
        """Return, by row, the columns of a sheet's formulas that nothing has worked out.

        Rows and columns count from 1. The sheet's part must have been opened.
        """
        sheet = self._surveys[sheet_part]
        cells = sheet.formulas_without_value
        # XlsxWriter saves 0 for every formula, and asks whoever opens the workbook to calculate.
        if any(survey.asks_to_calculate for survey in self._surveys.values()):
            cells = cells + sheet.formulas_with_zero
        columns_by_row = defaultdict(list)
        for row, column in cells:
            columns_by_row[row].append(column)
        return columns_by_row


class _Survey:
    """One pass over a part's XML, in little memory, which raises a LimitError if it is too large.

    Attributes
    ----------
    text_bytes
        Roughly the memory that will stay in use once the part is read.
    formulas_without_value, formulas_with_zero
        The row and column, from 1, of each formula that has no saved value, or the value 0.
    asks_to_calculate
        Whether the part asks for all formulas to be calculated when the workbook is opened.
    """

    def __init__(self, request: ReadRequest, part: IO[bytes]) -> None:
        self.text_bytes = 0
        self.formulas_without_value: list[tuple[int, int]] = []
        self.formulas_with_zero: list[tuple[int, int]] = []
        self.asks_to_calculate = False

        self._request = request
        self._cell_count = 0
        self._most_nodes = _MOST_NODES if request.is_limited else request.max_cells
        self._nodes = 0  # the elements and attributes that openpyxl would hold at this point
        self._nodes_outside: list[int] = []  # the same, before each open row or shared string

        # Where the parser is. A cell may leave out its reference, such as "C4".
        self._row_number = 0
        self._last_reference = ""
        self._cells_since_reference = 0
        self._cell_attributes: dict[str, str] = {}
        self._element_text = ""
        self._formula_awaits_value = False

        self._parse(part)

    def _parse(self, part: IO[bytes]) -> None:
        """Feed the part to an XML parser a chunk at a time, checking the limits after each."""
        parser = expat.ParserCreate()
        parser.buffer_text = True
        parser.StartElementHandler = self._start_element
        parser.EndElementHandler = self._end_element
        parser.CharacterDataHandler = self._characters
        parser.StartDoctypeDeclHandler = _refuse_doctype
        bytes_fed = 0
        while chunk := part.read(_CHUNK_BYTES):
            parser.Parse(chunk)
            bytes_fed += len(chunk)
            if self._cell_count > self._request.max_cells:
                raise self._request.too_large()
            unfinished_bytes = bytes_fed - parser.CurrentByteIndex
            if self.text_bytes > self._request.max_bytes or unfinished_bytes > _LONGEST_TOKEN:
                raise unpacks_too_far(self._request.max_bytes)

    def _start_element(self, name: str, attributes: dict[str, str]) -> None:
        """Keep track of the current row and cell, and count the memory that the element takes."""
        tag = name.rpartition(":")[2]  # without the prefix of its namespace
        self._element_text = ""
        if tag == "c":  # a cell
            self._cell_count += 1
            self._cell_attributes = attributes
            self._formula_awaits_value = False
            if "r" in attributes:
                self._last_reference = attributes["r"] or self._last_reference
                self._cells_since_reference = 0
            else:
                self._cells_since_reference += 1
        elif tag == "f":  # a cell's formula
            self._formula_awaits_value = True
        elif tag in _RELEASED_TAGS:
            self._start_released_element(attributes)
        elif tag == "calcPr":  # the workbook's settings for calculation
            self.asks_to_calculate = attributes.get("fullCalcOnLoad") in ("1", "true")
        attribute_characters = sum(map(len, attributes.values()))
        self._nodes += 1 + len(attributes) + attribute_characters // _CHARACTERS_PER_NODE
        if self._nodes > self._most_nodes:
            raise LimitError("The workbook has a row or a part that is too large. Save it as CSV.")

    def _start_released_element(self, attributes: dict[str, str]) -> None:
        """Begin a row or a shared string. It counts as a cell, since even an empty one costs."""
        self._nodes_outside.append(self._nodes)
        self._row_number = int(float(attributes.get("r", self._row_number + 1)))
        self._last_reference = ""
        self._cells_since_reference = 0
        self._cell_count += 1
        self.text_bytes += _RELEASED_ELEMENT_BYTES

    def _characters(self, text: str) -> None:
        """Remember the current element's text, and count it if it is long."""
        self._element_text = text
        if len(text) > _SHORT_TEXT:
            self.text_bytes += len(text)

    def _end_element(self, name: str) -> None:
        """Release a finished row's nodes, or settle whether a formula has a saved value."""
        tag = name.rpartition(":")[2]
        if tag in _RELEASED_TAGS:
            self._nodes = self._nodes_outside.pop()
        elif not self._formula_awaits_value:
            return
        elif tag in _VALUE_TAGS:
            if self._element_text or self._cell_attributes.get("t") in _TEXT_TYPES:
                self._formula_awaits_value = False
                if self._element_text == "0":
                    self._add_current_cell(self.formulas_with_zero)
        elif tag == "c":
            self._formula_awaits_value = False
            self._add_current_cell(self.formulas_without_value)

    def _add_current_cell(self, formulas: list[tuple[int, int]]) -> None:
        """Add the current cell's row and column to a list, and count the memory that this takes."""
        self.text_bytes += _FORMULA_BYTES
        column_number = self._cells_since_reference
        if self._last_reference:
            column_number += coordinate_to_tuple(self._last_reference)[1]
        formulas.append((self._row_number, column_number))


def _refuse_doctype(*_: object) -> None:
    """Refuse a document type, whose entities could expand without bound."""
    raise ValueError("it defines entities")
