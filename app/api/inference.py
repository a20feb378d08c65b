"""The one path of a prediction request, shared by /v1 predict and /v2 infer."""

from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

from demur.app.api.admission import Admission
from demur.app.serving.loaded_model import LoadedModel, Scored
from demur.app.serving.pooling import pool
from demur.app.serving.recording import Answered, Ids, RecordingOptions, record
from demur.app.serving.referral import Keys
from demur.app.serving.remote import RELAYED
from demur.app.serving.service import Service
from demur.core.analysis.attribution import most_trials
from demur.core.data.rows import Rows
from demur.core.errors import LimitError, OptionError

Headers = list[tuple[bytes, bytes]]
Details = TypeVar("Details")

SMALL_BODY = 32_768  # bytes that are parsed on the event loop in one go
JSON: Headers = [(b"content-type", b"application/json")]
_RELAYED = RELAYED.encode()
_MOST_CELLS = 20_000_000
_MOST_VALUES = 20_000_000  # in the ensembles' answers to one request
_MOST_TRIALS = 16_000
_EXPLAINED = 8  # what an ensemble's number weighs when it is written out
_LARGE_WORK = 50_000  # numbers: about what a small body of text can ask for


class PredictionRequest(NamedTuple):
    model: str
    query: dict[str, str]
    headers: dict[bytes, bytes]
    body: bytes
    admission: Admission
    caller: str | None  # the name of its key


class Reply(NamedTuple):
    chunks: list[bytes]
    headers: Headers = JSON
    status: int = 200


class Switches(NamedTuple):
    """The query parameters that ask for more in a reply, or for less to be kept."""

    explain: bool = False
    columns: bool = False
    queue: bool = True
    log: bool = True  # False for a trial, which is no part of the model's traffic


DEFAULT_SWITCHES = Switches()

# The rows, their keys, the details that `render` will need, and the ids that are asked for by name.
Parsed = tuple[Rows, Keys | None, Details, Collection[str]]


@dataclass(frozen=True, slots=True)
class Protocol(Generic[Details]):
    """How one protocol reads a request and renders a reply.

    `read` is given the row limit and the column of keys. `render` returns a small reply directly,
    and a large one as an awaitable, so that a one-row request pays for no further coroutine.
    """

    switches: Callable[[dict[str, str]], Switches]
    read: Callable[
        [Service, LoadedModel, PredictionRequest, int, str | None], Awaitable[Parsed[Details]]
    ]
    render: Callable[
        [Service, LoadedModel, Rows, Scored, Ids | None, Switches, Details],
        Reply | Awaitable[Reply],
    ]


async def run_inference(
    service: Service, protocol: Protocol[Details], call: PredictionRequest
) -> Reply:
    """Find the model, read the rows within its limit, score them, and keep what is to be kept."""
    cache = service.cache
    if call.admission.large:
        call.admission.stop_if_client_leaves()
    loaded = cache.ready.get(call.model) or await cache.find(call.model)
    switches = protocol.switches(call.query) if call.query else DEFAULT_SWITCHES
    most, log = (
        most_rows(service, loaded, switches.explain, switches.columns),
        cache.logs.get(loaded.name),
    )
    rows, keys, details, asked = await protocol.read(service, loaded, call, most, log and log.key)
    if len(rows.cells) * _work_per_row(loaded, switches) > _LARGE_WORK:
        call.admission.count_as_large()
    relayed = _RELAYED in call.headers  # another demur is asking us as its remote ensemble
    if keys and keys.pooled:
        return await _per_group(
            service, protocol, call, loaded, (rows, keys, details, asked), switches
        )
    scored = await service.scorer.score(loaded, rows, relayed, switches.explain, switches.log)
    ids, logged = None, switches.log and log is not None and log.enabled
    if asked or logged or (switches.queue and loaded.queue is not None):
        answered = Answered(loaded, rows, scored, keys if logged else None, call.caller)
        wanted = _wanted(loaded, switches, asked, logged, relayed)
        ids = await record(service, answered, log if logged else None, wanted)
    # Of the requests that were scored together, the first hands on the rows of all.
    first = switches.log and not scored.span.start
    if first:
        service.traffic.see(loaded, scored)
    # A relayed request may come from a shadow's own remote ensemble, and would go round for ever.
    shadowed = (first or logged) and not relayed
    candidate = cache.ready.get(loaded.shadow_reference) if shadowed else None
    if candidate and candidate is not loaded and loaded is cache.ready.get(loaded.name):
        if ids and logged:
            service.shadow.see(loaded, candidate, rows, scored, ids["decision_id"], len(call.body))
        else:
            service.shadow.see(loaded, candidate, scored.rows, scored.whole(), (), len(call.body))
    reply = protocol.render(service, loaded, rows, scored, ids, switches, details)
    return reply if isinstance(reply, Reply) else await reply


def _wanted(
    loaded: LoadedModel, switches: Switches, asked: Collection[str], logged: bool, relayed: bool
) -> RecordingOptions:
    queued = "review_id" in asked or (switches.queue and loaded.queue is not None)
    return RecordingOptions(queued, "decision_id" in asked or logged, switches.queue, relayed)


async def _per_group(
    service: Service,
    protocol: Protocol[Details],
    call: PredictionRequest,
    loaded: LoadedModel,
    parsed: Parsed[Details],
    switches: Switches,
) -> Reply:
    """The rows are counted and watched for drift. The queue and the log get the groups."""
    (rows, keys, details, asked), log = parsed, service.cache.logs.get(loaded.name)
    if switches.columns or keys is None:
        raise OptionError("columns explains one row's answer. Ask for it without groups.")
    scored = await service.scorer.score(
        loaded, rows, relayed=True, explain=True, counted=switches.log
    )
    if switches.log:
        service.traffic.see(loaded, scored)
    loaded, rows, scored, keys = await service.off_loop(pool, loaded, scored, keys)
    logged = switches.log and log is not None and log.enabled
    wanted = _wanted(loaded, switches, asked, logged, _RELAYED in call.headers)
    answered = Answered(loaded, rows, scored, keys, call.caller)
    ids = await record(service, answered, log if logged else None, wanted)
    reply = protocol.render(service, loaded, rows, scored, ids, switches, details)
    return reply if isinstance(reply, Reply) else await reply


def _work_per_row(loaded: LoadedModel, switches: Switches) -> int:
    """In numbers that are read, scored and written."""
    work = loaded.columns + loaded.values * (_EXPLAINED if switches.explain else 1)
    return work * most_trials(loaded.model.schema) if switches.columns else work


def most_rows(
    service: Service, loaded: LoadedModel, explain: bool = False, weigh: bool = False
) -> int:
    """Wide rows and long answers lower the limit, which keeps a request's memory bounded."""
    values, fitting = loaded.values * (_EXPLAINED if explain else 1), _MOST_CELLS // loaded.columns
    if weigh:  # weighing the columns scores each row many times
        fitting = max(1, min(_MOST_TRIALS, fitting) // most_trials(loaded.model.schema))
    return min(service.settings.max_rows, fitting, _MOST_VALUES // values)


def check_count(count: int, most: int) -> None:
    if count > most:
        raise LimitError(
            f"There are {count:,} rows, and the limit is {most:,}. Send them in parts."
        )
