"""Find how a version differs from the live one in ways that would break its callers."""

from collections.abc import Iterator, Sequence

from demur.app.errors import ConflictError
from demur.app.registry.storage import Outline
from demur.core.data.cells import fold
from demur.core.data.schema import Schema
from demur.core.tasks import Target

_MAX_NAMED = 8  # columns in one message; more would drown it


class BreakingChangeError(ConflictError):
    """A version may not go live unforced, because it reads or predicts something else.

    `live` is the number of the live version, and `differences` has a sentence for each difference.
    """

    code = "breaking_change"

    def __init__(self, name: str, live: int, differences: list[str]) -> None:
        """Word the refusal for the model called `name`."""
        super().__init__(
            f"This would break the callers of {name!r}, whose live version is {live}. "
            f"{' '.join(differences)} To make it live all the same, pass force: ?force=true, or "
            "--force to demur push, promote or rollback."
        )
        self.live = live
        self.differences = differences


def differences(old: Outline, new: Outline) -> list[str]:
    """Return a sentence for each way in which the new version would break the old one's callers."""
    return [
        *_input_differences(old.schema.of_inputs, new.schema.of_inputs),
        *_answer_differences(old.target, new.target),
    ]


def _input_differences(old: Schema, new: Schema) -> Iterator[str]:
    """Yield the differences in what two versions read.

    A signal of another shape is one difference, and not one for each of its samples.
    """
    if not old.signal or _signal_shape(old) == _signal_shape(new):
        yield from _column_differences(old, new)
        return
    yield f"It reads {_signal_shape(new)}, and not {_signal_shape(old)}."
    if new.signal:
        yield from _column_differences(old.beside_trace, new.beside_trace)


def _column_differences(old: Schema, new: Schema) -> Iterator[str]:
    """Yield the columns that were added, dropped, given another kind, or reordered."""
    old_kinds = _kind_names(old)
    new_kinds = _kind_names(new)
    added = [name for name in new_kinds if name not in old_kinds]
    dropped = [name for name in old_kinds if name not in new_kinds]
    retyped = [name for name, kind in new_kinds.items() if old_kinds.get(name, kind) != kind]
    if added:
        noun = "column" if len(added) == 1 else "columns"
        yield f"It needs the {noun} {_listed(added)}."
    if dropped:
        yield f"It no longer reads {_listed(dropped)}."
    for name in retyped[:_MAX_NAMED]:
        yield f"It reads {name!r} as {new_kinds[name]}, and not as {old_kinds[name]}."
    if not added and not dropped and old.names != new.names:
        yield "Its columns are in another order, so rows sent as lists would be misread."


def _answer_differences(old: Target, new: Target) -> Iterator[str]:
    """Yield a sentence if the task or the target's name differs, or no class is in common.

    A class more or less is ordinary in retraining, so it is no difference. A target that has no
    name may be any.
    """
    lost_every_class = bool(old.keys) and set(old.keys).isdisjoint(new.keys)
    if old.task != new.task or lost_every_class:
        yield f"It predicts {new.listed}, and not {old.listed}."
    elif old.name and new.name and fold(old.name) != fold(new.name):
        yield f"It predicts {new.name!r}, and not {old.name!r}."


def _kind_names(schema: Schema) -> dict[str, str]:
    """Return the name of each column's kind, by column."""
    return {name: kind.name for name, kind in zip(schema.names, schema.column_kinds, strict=True)}


def _signal_shape(schema: Schema) -> str:
    """Say in words how long a signal is, with its channels and rate, or that it is "a table"."""
    if not schema.signal:
        return "a table"
    shape = f"{schema.samples:,} samples"
    if schema.channels:
        shape += f" in each of {_listed(schema.channels)}"
    if schema.sample_rate:
        shape += f" at {schema.sample_rate:g} Hz"
    return shape


def _listed(names: Sequence[str]) -> str:
    """Quote the first few names, and count the rest."""
    text = ", ".join(map(repr, names[:_MAX_NAMED]))
    if len(names) > _MAX_NAMED:
        text += f" and {len(names) - _MAX_NAMED:,} more"
    return text
