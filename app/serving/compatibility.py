"""How a version differs from the live one in ways that would break its callers."""

from collections.abc import Iterator, Sequence

from demur.app.errors import ConflictError
from demur.app.registry.storage import Outline
from demur.core.data.schema import KINDS, Schema
from demur.core.tasks import Target

_NAMED = 8


class BreakingChangeError(ConflictError):
    code = "breaking_change"

    def __init__(self, name: str, live: int, differences: list[str]) -> None:
        super().__init__(
            f"This would break the callers of {name!r}, whose live version is {live}. "
            f"{' '.join(differences)} To make it live all the same, pass force: ?force=true, or "
            "--force to demur push, promote or rollback."
        )
        self.live, self.differences = live, differences


def differences(old: Outline, new: Outline) -> list[str]:
    return [*_of_inputs(old.schema, new.schema), *_of_answers(old.target, new.target)]


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _NAMED:,} more" * (len(names) > _NAMED)
    return ", ".join(map(repr, names[:_NAMED])) + more


def _trace(schema: Schema) -> str:
    if not schema.signal:
        return "a table"
    channels = f" in each of {_listed(schema.channels)}" * bool(schema.channels)
    rate = f" at {schema.sample_rate:g} Hz" if schema.sample_rate else ""
    return f"{schema.samples:,} samples{channels}{rate}"


def _of_inputs(old: Schema, new: Schema) -> Iterator[str]:
    if old.signal and _trace(old) != _trace(new):
        yield f"It reads {_trace(new)}, and not {_trace(old)}."
        if not new.signal:
            return
        old, new = old.beside_trace, new.beside_trace
    before, after = (dict(zip(one.names, one.kinds.tolist(), strict=True)) for one in (old, new))
    if added := [name for name in after if name not in before]:
        yield f"It needs the column{'s' * (len(added) > 1)} {_listed(added)}."
    if dropped := [name for name in before if name not in after]:
        yield f"It no longer reads {_listed(dropped)}."
    retyped = [name for name in after if before.get(name, after[name]) != after[name]]
    for name in retyped[:_NAMED]:
        yield f"It reads {name!r} as {KINDS[after[name]]}, and not as {KINDS[before[name]]}."
    if not (added or dropped) and old.names != new.names:
        yield "Its columns are in another order, so rows sent as lists would be misread."


def _of_answers(old: Target, new: Target) -> Iterator[str]:
    """A class more or less is ordinary in retraining."""
    if old.regression != new.regression or (old.keys and not {*old.keys} & {*new.keys}):
        yield f"It predicts {new.listed}, and not {old.listed}."
