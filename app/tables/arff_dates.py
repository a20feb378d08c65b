"""Read the dates of an ARFF file in the format that it declares, which is written as in Java."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime

from demur.core.data.cells import quoted
from demur.core.errors import InputError

# A run of one letter is a field. Text in apostrophes, and any other character, stands for itself.
_TOKEN = re.compile(r"(?P<field>(?P<letter>[A-Za-z])(?P=letter)*)|'(?P<text>(?:[^']|'')*)'|.")
_DIRECTIVES_BY_LETTER = {
    "y": "%Y",
    "Y": "%Y",
    "M": "%B",
    "d": "%d",
    "D": "%j",
    "E": "%a",
    "a": "%p",
    "H": "%H",
    "h": "%I",
    "m": "%M",
    "s": "%S",
    "S": "%f",
    "z": "%Z",
    "Z": "%z",
    "X": "%z",
}
# The fields whose length changes their meaning.
_DIRECTIVES_BY_FIELD = {"yy": "%y", "YY": "%y", "M": "%m", "MM": "%m", "MMM": "%b", "EEEE": "%A"}
_DIRECTIVES_OF_A_DAY = ("%Y", "%y", "%B", "%b", "%m", "%d", "%j")
_YEARS_AHEAD = 20  # Java takes a year of two digits to be at most so far in the future


@dataclass(frozen=True)
class DateFormat:
    """The format of the column `name`, as the file has `declared` it and as `strptime` takes it."""

    name: str
    declared: str
    directives: str

    @classmethod
    def of(cls, name: str, declared: str) -> "DateFormat":
        """Translate a pattern of Java's SimpleDateFormat, such as yy/MM/dd."""
        directives = []
        for token in _TOKEN.finditer(declared):
            if token["field"] is None:
                text = token["text"].replace("''", "'") if token["text"] else token[0][0]
                directives.append(text.replace("%", "%%"))
            elif token["letter"] in _DIRECTIVES_BY_LETTER:
                by_letter = _DIRECTIVES_BY_LETTER[token["letter"]]
                directives.append(_DIRECTIVES_BY_FIELD.get(token["field"], by_letter))
            else:
                raise InputError(
                    f"The date format of {name!r} has {quoted(token['field'])}, which demur does "
                    "not read. Write the dates as yyyy-MM-dd."
                )
        return cls(name, declared, "".join(directives))

    def as_iso(self, text: str, row_number: int) -> str:
        """Return a date in ISO 8601, or the time of day alone if the format has no more."""
        try:
            moment = datetime.strptime(text, self.directives)
            if "%y" in self.directives:
                moment = moment.replace(year=_latest_year_ending_like(moment.year))
        except (ValueError, re.error):
            raise InputError(
                f"Row {row_number}, column {self.name!r}: {quoted(text)} is not a date in the "
                f"declared format, {quoted(self.declared)}."
            ) from None
        if any(directive in self.directives for directive in _DIRECTIVES_OF_A_DAY):
            return moment.isoformat()
        return moment.time().isoformat()


def _latest_year_ending_like(year: int) -> int:
    """Return the year with the same last two digits that Java would take."""
    latest = datetime.now(UTC).year + _YEARS_AHEAD
    return latest - (latest - year) % 100
