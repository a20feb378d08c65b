"""What an estimator's `fit` tells its caller about how it read the rows."""

from demur.core.data.gap_codes import notes_on_gap_codes
from demur.core.data.words import notes_on_words
from demur.core.datasets.roles import Role
from demur.core.datasets.training_set import TrainingSet

_LISTED_COLUMNS = 8  # more would drown the warning


def reading_remarks(data: TrainingSet, groups_given: bool) -> list[str]:
    """Return sentences on all that was decided unasked: ties, left-out columns and spellings."""
    remarks = []
    if data.dependence.found:
        remarks += data.dependence.sentences(data.schema)
        remarks.append("To take the rows as independent, pass independent=True.")
    left_out = {
        name: role
        for name, role in data.left_out.items()
        if not (groups_given and role is Role.GROUPS)
    }
    remarks += _left_out_sentences(left_out)
    if data.schema.gap_codes:
        remarks += notes_on_gap_codes(data.schema.gap_codes)
        remarks.append(f"If it is a real value, pass use=[{next(iter(data.schema.gap_codes))!r}].")
    return [*remarks, *notes_on_words(data.schema.words), *data.notes]


def _left_out_sentences(left_out: dict[str, Role]) -> list[str]:
    """Say why the first few columns are left out, and how to keep one."""
    listed = list(left_out.items())[:_LISTED_COLUMNS]
    sentences = [f"{name!r} {role.reason}, and is left out." for name, role in listed]
    if len(left_out) > len(listed):
        sentences.append(f"In all, {len(left_out):,} columns are left out.")
    usable = [name for name, role in listed if role is not Role.EMPTY]
    if usable:
        sentences.append(f"To learn from such a column, pass use=[{usable[0]!r}].")
    return sentences
