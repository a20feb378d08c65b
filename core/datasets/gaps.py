"""Take the codes for a missing value out of the training rows, and refuse them as outcomes."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from demur.core.arrays import Floats
from demur.core.data.gap_codes import find_gap_codes, gap_codes_among, listed_codes, without_codes
from demur.core.data.inference import with_usual_cells
from demur.core.data.kinds import NUMBER
from demur.core.data.rows import Rows
from demur.core.data.schema import Schema
from demur.core.errors import InputError
from demur.core.tasks import Target


def with_gap_codes(schema: Schema, rows: Rows, as_given: Collection[object]) -> tuple[Schema, Rows]:
    """Return the schema with the codes that a table's columns hold, and the rows without them.

    The columns named in `as_given` are left alone, and so are signals.
    """
    if schema.signal:
        return schema, rows
    columns = [j for j in schema.columns_of(NUMBER) if schema.names[j] not in as_given]
    codes = find_gap_codes(rows.cells, columns)
    if not codes:
        return schema, rows
    schema = replace(schema, gap_codes={schema.names[j]: found for j, found in codes.items()})
    cells = without_codes(rows.cells, *schema.gap_code_places)
    return with_usual_cells(schema, cells), Rows(cells, rows.unseen)


def refuse_coded_outcomes(values: Floats, name: str, schema: Schema) -> None:
    """Raise an error if the values [rows] of the target `name` seem to include a code.

    Leaving those rows out unasked would hide real outcomes, if the number is one.
    """
    codes = gap_codes_among(values, _known_codes(schema))
    if codes:
        is_code = np.isin(values, codes)
        listed = listed_codes(codes)
        raise InputError(
            f"The target {name!r} is {listed} in {is_code.sum():,} rows, and otherwise from "
            f"{values[~is_code].min():.7g} to {values[~is_code].max():.7g}. Is {listed} a code for "
            f"a missing value? If so, leave those rows out, as --missing={listed} does. If it is a "
            f"real value, name the target in --use, or in Python pass use=[{name!r}]."
        )


def refuse_known_codes(values: Floats, target: Target, schema: Schema) -> None:
    """Raise an error if new outcomes [rows] include a code that the model knows from its inputs.

    A number at which the training outcomes piled up is a real value.
    """
    known = _known_codes(schema) - {target.least, target.most}
    codes = [code for code in gap_codes_among(values, known) if code in known]
    if codes:
        listed = listed_codes(codes)
        raise InputError(
            f"The target is {listed} in {np.isin(values, codes).sum():,} rows, which the model "
            "knows as a code for a missing value. Leave those rows out, as "
            f"--missing={listed} does."
        )


def _known_codes(schema: Schema) -> set[float]:
    """Return the codes of all the schema's columns."""
    return {code for codes in schema.gap_codes.values() for code in codes}
