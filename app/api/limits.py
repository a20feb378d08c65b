"""How many rows one request may hold."""

from demur.app.serving.loaded_model import LoadedModel
from demur.app.serving.service import Service
from demur.core.analysis.attribution import most_trials
from demur.core.errors import LimitError

_MOST_CELLS = 20_000_000
_MOST_VALUES = 20_000_000  # in the ensembles' answers to one request
_MOST_TRIALS = 16_000


def most_rows(
    service: Service, loaded: LoadedModel, explain: bool = False, weigh: bool = False
) -> int:
    """Wide rows and long answers lower the limit, which keeps a request's memory bounded."""
    values, fitting = loaded.values * (8 if explain else 1), _MOST_CELLS // loaded.columns
    if weigh:  # which scores each row many times over
        fitting = max(1, min(_MOST_TRIALS, fitting) // most_trials(loaded.model.schema))
    return min(service.settings.max_rows, fitting, _MOST_VALUES // values)


def check_count(count: int, most: int) -> None:
    if count > most:
        raise LimitError(
            f"There are {count:,} rows, and the limit is {most:,}. Send them in parts."
        )
