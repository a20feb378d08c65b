"""The one path of a prediction request, shared by /v1 predict and /v2 infer."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

from demur.app.api.admission import Admission
from demur.app.serving.loaded_model import LoadedModel, Scored
from demur.app.serving.referral import ReviewIds, refer
from demur.app.serving.remote import RELAYED
from demur.app.serving.service import Service
from demur.core.analysis.attribution import most_trials
from demur.core.data.rows import Rows
from demur.core.errors import LimitError

Headers = list[tuple[bytes, bytes]]
Details = TypeVar("Details")

SMALL_BODY = 32_768  # bytes that are parsed on the event loop in one go
JSON: Headers = [(b"content-type", b"application/json")]
_RELAYED = RELAYED.encode()
_MOST_CELLS = 20_000_000
_MOST_VALUES = 20_000_000  # in the ensembles' answers to one request
_MOST_TRIALS = 16_000


class PredictionRequest(NamedTuple):
    model: str
    query: dict[str, str]
    headers: dict[bytes, bytes]
    body: bytes
    admission: Admission | None = None
    caller: str | None = None  # the name of its key


class Reply(NamedTuple):
    chunks: list[bytes]
    headers: Headers = JSON
    status: int = 200


class Switches(NamedTuple):
    """The query parameters that ask for more in a reply, or for no row to be queued."""

    explain: bool = False
    columns: bool = False
    queue: bool = True


DEFAULT_SWITCHES = Switches()


@dataclass(frozen=True, slots=True)
class Protocol(Generic[Details]):
    """How one protocol reads a request and renders a reply.

    `read` is given the row limit. It returns the rows, the details that `render` will need, and
    whether the request asks for review ids by name. `render` returns a small reply directly, and a
    large one as an awaitable, so that a one-row request pays for no further coroutine.
    """

    switches: Callable[[dict[str, str]], Switches]
    read: Callable[
        [Service, LoadedModel, PredictionRequest, int], Awaitable[tuple[Rows, Details, bool]]
    ]
    render: Callable[
        [Service, LoadedModel, Rows, Scored, ReviewIds | None, Switches, Details],
        Reply | Awaitable[Reply],
    ]


async def run_inference(
    service: Service, protocol: Protocol[Details], call: PredictionRequest
) -> Reply:
    """Find the model, read the rows within its limit, score them, and refer the rejected ones."""
    loaded = service.cache.ready.get(call.model) or await service.cache.find(call.model)
    switches = protocol.switches(call.query) if call.query else DEFAULT_SWITCHES
    most = most_rows(service, loaded, switches.explain, switches.columns)
    rows, details, wants_ids = await protocol.read(service, loaded, call, most)
    relayed = _RELAYED in call.headers  # another demur is asking us as its remote ensemble
    scored = await service.score(loaded, rows, relayed, switches.explain)
    review_ids = None
    if wants_ids or (switches.queue and loaded.queue is not None):
        review_ids = await refer(service, loaded, rows, scored, relayed)
    reply = protocol.render(service, loaded, rows, scored, review_ids, switches, details)
    return reply if isinstance(reply, Reply) else await reply


def most_rows(
    service: Service, loaded: LoadedModel, explain: bool = False, weigh: bool = False
) -> int:
    """Wide rows and long answers lower the limit, which keeps a request's memory bounded."""
    values, fitting = loaded.values * (8 if explain else 1), _MOST_CELLS // loaded.columns
    if weigh:  # weighing the columns scores each row many times
        fitting = max(1, min(_MOST_TRIALS, fitting) // most_trials(loaded.model.schema))
    return min(service.settings.max_rows, fitting, _MOST_VALUES // values)


def check_count(count: int, most: int) -> None:
    if count > most:
        raise LimitError(
            f"There are {count:,} rows, and the limit is {most:,}. Send them in parts."
        )
