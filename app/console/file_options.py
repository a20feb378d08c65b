"""The options for reading an uploaded file, as the console's forms show them."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from demur.app.tables.read_options import WAVEFORM_OPTIONS
from demur.core.errors import DemurError


class FileOption(NamedTuple):
    """An option for reading a file, as the page shows it."""

    label: str
    choices: dict[str, str]  # each value's wording; empty if the value is typed


OPTIONS = {
    "start": FileOption("Start", {}),
    "channel": FileOption("Channels", {}),
    "sheet": FileOption("Sheet", {}),
    "header_row": FileOption("Header row", {}),
    "decimal": FileOption("Decimal mark", {"point": "point", "comma": "comma"}),
    "date_order": FileOption("Dates", {"dmy": "day first", "mdy": "month first"}),
    "delimiter": FileOption("Delimiter", {}),
    "encoding": FileOption("Encoding", {}),
    "missing": FileOption("Word for missing", {}),
    "target": FileOption("Column of labels", {}),
}
FOR_WAVEFORMS = [name for name in OPTIONS if name in WAVEFORM_OPTIONS]
FOR_TABLES = [name for name in OPTIONS if name not in (*WAVEFORM_OPTIONS, "target")]

_NAMES = "|".join(OPTIONS)
_OPTION_IN_ADVICE = re.compile(rf"\?({_NAMES})=(\w+)|--(target)")


@contextmanager
def advice_as_on_page() -> Iterator[None]:
    """Reword an error's advice, which names the API's options, so that it names the form's."""
    try:
        yield
    except DemurError as error:
        error.args = (_OPTION_IN_ADVICE.sub(_as_on_page, str(error)),)
        raise


def _as_on_page(parameter: re.Match[str]) -> str:
    """Reword a matched parameter such as `?date_order=dmy` as “Dates: day first”."""
    name, value, flag = parameter.groups()
    option = OPTIONS[name or flag]
    if flag or value.isupper():  # a placeholder, as in ?sheet=NAME
        return f"“{option.label}”"
    return f"“{option.label}: {option.choices.get(value, value)}”"
