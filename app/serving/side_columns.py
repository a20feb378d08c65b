"""The columns of a request that are read beside its rows, for the log and for a shadow."""

from collections.abc import Mapping, Sequence

from demur.app.registry.decision_logs import Log
from demur.app.serving.loaded_model import LoadedModel

# By name, each row's value as a key is spelt, or None where the row has none.
SideColumns = Mapping[str, Sequence[str | None]]


def names_to_read(loaded: LoadedModel, log: Log | None, shadow: LoadedModel | None) -> list[str]:
    """Return the names of the side columns that a version's requests are searched for."""
    names = [] if shadow is None else identifiers_lacking(loaded, shadow)
    if log:
        names += filter(None, [log.key, *log.keep, _unread_groups(loaded, log)])
    return list(dict.fromkeys(names))


def identifiers_lacking(live: LoadedModel, shadow: LoadedModel) -> list[str]:
    """Return the identifiers by which a shadow knows its entities, and that live does not read."""
    live_columns = live.model.schema.positions.exact
    return [name for name in shadow.model.schema.identifier_names if name not in live_columns]


def columns_to_keep(loaded: LoadedModel, log: Log, columns: SideColumns) -> SideColumns:
    """Return those of a request's side columns that the log keeps with each decision."""
    kept = {name: columns[name] for name in log.keep}
    groups = _unread_groups(loaded, log)
    if groups and any(columns[groups]):
        kept[groups] = columns[groups]
    return kept


def _unread_groups(loaded: LoadedModel, log: Log) -> str | None:
    """Return the column of the training rows' groups, if stored rows would otherwise lack it.

    A model that is retrained on them needs it. The time is always one of a model's own columns.
    """
    dependence = loaded.model.dependence
    is_read = dependence.runs or dependence.grouped_by in loaded.model.schema.positions.exact
    return dependence.grouped_by if log.store_rows and not is_read else None
