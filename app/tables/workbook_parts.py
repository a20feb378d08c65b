"""A look at each part of a workbook before openpyxl, which holds a part or a row in memory whole.

It also finds the formulas that have no saved value, which openpyxl gives as empty cells.
"""

import os
import zipfile
from collections import defaultdict
from typing import IO, Any
from xml.parsers import expat

from openpyxl.utils.cell import coordinate_to_tuple

from demur.app.tables.grid import Request
from demur.app.tables.packing import MB, unpacks_too_far
from demur.core.errors import LimitError

_CELL_BYTES = 50  # of XML
_RATIO = 100  # a table packs to a tenth or so, and only padding to much less
_OPENINGS = 3  # of a sheet: for its size, for its header, and for its rows
_MOST_HELD = 400_000  # elements and attributes; the widest row that Excel can write has a third
_RELEASED = ("row", "si")  # openpyxl lets go of a sheet's rows and of shared strings one by one


class Archive(zipfile.ZipFile):
    def __init__(self, file: IO[bytes], request: Request) -> None:
        super().__init__(file)
        size = sum(part.file_size for part in self.infolist())
        if size > _CELL_BYTES * request.max_cells:
            raise request.too_large()
        self._most = request.max_bytes // 4 + _RATIO * file.seek(0, os.SEEK_END)
        if size > self._most:
            raise unpacks_too_far(self._most)
        self._request, self._opened = request, 0
        self.surveys: dict[str, Survey] = {}

    def open(self, name: Any, *arguments: Any, **options: Any) -> IO[bytes]:
        self._opened += self.getinfo(name).file_size
        if self._opened > _OPENINGS * self._most:  # many sheets may name one part
            raise unpacks_too_far(self._most)
        if name not in self.surveys:
            with super().open(name) as part:
                self.surveys[name] = Survey(self._request, part)
            if sum(survey.text for survey in self.surveys.values()) > self._request.max_bytes:
                raise unpacks_too_far(self._request.max_bytes)
        return super().open(name, *arguments, **options)

    def uncalculated(self, name: str) -> dict[int, list[int]]:
        """By row, the columns of a sheet's formulas that nothing has worked out. Both from 1."""
        sheet, found = self.surveys[name], defaultdict(list)
        stale = any(survey.asks_to_calculate for survey in self.surveys.values())
        for row, column in sheet.without_value + sheet.with_zero * stale:
            found[row].append(column)
        return found


class Survey:
    def __init__(self, request: Request, part: IO[bytes]) -> None:
        self._request = request
        self.text = 0  # characters
        self.without_value: list[tuple[int, int]] = []
        # XlsxWriter saves 0 for every formula, and asks whoever opens the workbook to calculate.
        self.with_zero: list[tuple[int, int]] = []
        self.asks_to_calculate = False
        self._most = _MOST_HELD if request.is_limited else request.max_cells
        self._held = self._cells = self._row = self._after = 0
        self._held_before: list[int] = []
        self._cell: dict[str, str] = {}
        self._reference, self._value, self._is_formula = "", "", False
        self._read(part)

    def _read(self, part: IO[bytes]) -> None:
        parser, fed = expat.ParserCreate(), 0
        parser.buffer_text = True
        parser.StartElementHandler, parser.EndElementHandler = self._start, self._end
        parser.CharacterDataHandler = self._characters
        parser.StartDoctypeDeclHandler = _refuse_doctype
        while chunk := part.read(1 << 16):
            parser.Parse(chunk)
            fed += len(chunk)
            if self._cells > self._request.max_cells:
                raise self._request.too_large()
            if self.text > self._request.max_bytes or fed - parser.CurrentByteIndex > 4 * MB:
                raise unpacks_too_far(self._request.max_bytes)

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        tag, self._value = name.rpartition(":")[2], ""
        if tag == "c":
            self._cells, self._cell, self._is_formula = self._cells + 1, attributes, False
            self._reference = attributes.get("r") or self._reference
            self._after = 0 if "r" in attributes else self._after + 1
        elif tag == "f":
            self._is_formula = True
        elif tag in _RELEASED:
            self._held_before.append(self._held)
            self._row = int(float(attributes.get("r", self._row + 1)))
            self._reference, self._after = "", 0
            self._cells += 1
            self.text += 32  # what is left of it
        elif tag == "calcPr":
            self.asks_to_calculate = attributes.get("fullCalcOnLoad") in ("1", "true")
        self._held += 1 + len(attributes) + sum(map(len, attributes.values())) // 100
        if self._held > self._most:
            raise LimitError("The workbook has a row or a part that is too large. Save it as CSV.")

    def _characters(self, text: str) -> None:
        self._value = text
        self.text += len(text) * (len(text) > 24)  # shorter ones are bounded by the cells

    def _end(self, name: str) -> None:
        tag = name.rpartition(":")[2]
        if tag in _RELEASED:
            self._held = self._held_before.pop()
        elif not self._is_formula:
            return
        elif tag in ("v", "is") and (self._value or self._cell.get("t") in ("str", "inlineStr")):
            self._is_formula = False
            if self._value == "0":
                self.with_zero.append(self._place())
        elif tag == "c":
            self._is_formula = False
            self.without_value.append(self._place())

    def _place(self) -> tuple[int, int]:
        """A cell may leave its reference out, and then follows the one before it."""
        self.text += 100
        column = coordinate_to_tuple(self._reference)[1] if self._reference else 0
        return self._row, column + self._after


def _refuse_doctype(*_: object) -> None:
    raise ValueError("it defines entities")
