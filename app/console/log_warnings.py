"""Say which of the decision log's settings cannot work, as the model and its traffic stand."""

from collections.abc import Iterator
from difflib import get_close_matches

from demur.app.registry.database import Database
from demur.app.registry.log_keys import latest_key_counts
from demur.app.schemas.decisions import LogState
from demur.app.serving.loaded_model import LoadedModel

_LIKENESS = 0.75  # of a column's name to a key that is a slip for it, and not another word


def log_warnings(
    database: Database, loaded: LoadedModel, log: LogState, has_shadow: bool
) -> Iterator[str]:
    """Yield a sentence or two for each setting that has no effect."""
    if not log.enabled and log.audit_rate:
        yield "No rows are audited while the decision log is off."
    if not log.enabled and has_shadow:
        yield "While the decision log is off, no outcome can show whether the shadow is better."
    if log.key:
        yield from _key_warnings(database, loaded, log.key)


def _key_warnings(database: Database, loaded: LoadedModel, key: str) -> Iterator[str]:
    """Yield a warning if the latest rows lack the key, or until some come, if training's did."""
    schema = loaded.model.schema
    columns = [*schema.unused, *schema.names]
    counts = latest_key_counts(database, loaded.name, loaded.number)
    if counts.without_key:
        warning = (
            f"{counts.without_key:,} of the latest {counts.decisions:,} rows had no “{key}”, so "
            "their outcomes cannot be matched by key."
        )
    elif not counts.decisions and key not in columns:
        warning = (
            f"The training rows had no column “{key}”. Outcomes cannot be matched by key unless "
            "your requests have it."
        )
    else:
        return
    similar = [] if key in columns else get_close_matches(key, columns, n=1, cutoff=_LIKENESS)
    yield f"{warning} Did you mean “{similar[0]}”?" if similar else warning
