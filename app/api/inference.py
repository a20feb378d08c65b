"""The one path of a prediction request, shared by /v1 predict and /v2 infer."""

from typing import NamedTuple

from demur.app.serving.loaded_model import LoadedModel
from demur.app.serving.remote import RELAYED
from demur.app.serving.service import Service
from demur.core.analysis.attribution import most_trials
from demur.core.errors import LimitError

SMALL_BODY = 32_768  # bytes that are parsed on the event loop in one go
SWITCHES = {"explain": False, "columns": False, "queue": True}  # in a query, with their defaults
Headers = list[tuple[bytes, bytes]]
JSON: Headers = [(b"content-type", b"application/json")]
_RELAYED = RELAYED.encode()

_MOST_CELLS = 20_000_000
_MOST_VALUES = 20_000_000  # in the ensembles' answers to one request
_MOST_TRIALS = 16_000


class PredictionRequest(NamedTuple):
    """A prediction request."""

    model: str
    query: dict[str, str]
    headers: dict[bytes, bytes]
    body: bytes

    @property
    def relayed(self) -> bool:
        """Sent by a demur that asks us as its remote ensemble."""
        return _RELAYED in self.headers


class Reply(NamedTuple):
    chunks: list[bytes]
    headers: Headers = JSON
    status: int = 200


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
