"""The one path of a prediction request, shared by /v1 predict and /v2 infer.

A request is read, scored, pooled if it has groups, decided, recorded, counted, shadowed and
rendered. A `Protocol` does the first and the last of those steps in its own way.
"""

from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

from demur.app.api.admission import Admission
from demur.app.serving.loaded_model import LoadedModel
from demur.app.serving.recording import Ids, RecordingOptions, record
from demur.app.serving.referral import Answered
from demur.app.serving.remote import RELAYED
from demur.app.serving.scored import Groups, Keys, Scored
from demur.app.serving.service import Service
from demur.app.serving.side_columns import SideColumns, identifiers_lacking, names_to_read
from demur.core.attribution.weighing import most_trials
from demur.core.data.rows import Rows
from demur.core.errors import LimitError, OptionError

Headers = list[tuple[bytes, bytes]]
Details = TypeVar("Details")

JSON: Headers = [(b"content-type", b"application/json")]
RELAYED_HEADER = RELAYED.encode()  # marks a request from a demur that has this one as an ensemble
SMALL_BODY = 32_768  # bytes that are parsed on the event loop in one go

_MOST_CELLS = 20_000_000  # in one request's rows, which then take 160 MB
_MOST_VALUES = 20_000_000  # in the ensembles' answers to one request, likewise
_MOST_TRIALS = 16_000  # altered rows that are scored to weigh the columns of one request
_MOST_ENCODED = 10_000  # texts that an encoder may be run on for one request, which takes minutes
_EXPLAINED_WEIGHT = 8  # how many numbers an ensemble's number counts for once it is written out
_LARGE_WORK = 50_000  # numbers: about what a small body of text can ask for


class PredictionRequest(NamedTuple):
    """An HTTP request for predictions, whose key has been checked and whose body has been read."""

    model: str  # a reference, such as credit or credit@3
    query: dict[str, str]
    headers: dict[bytes, bytes]
    body: bytes
    admission: Admission
    caller: str | None  # the name of its API key


class Reply(NamedTuple):
    """An HTTP reply, whose body is sent in these chunks."""

    chunks: list[bytes]
    headers: Headers = JSON
    status: int = 200


class Switches(NamedTuple):
    """The query parameters that ask for more in a reply, or for less to be kept."""

    explain: bool = False  # give each ensemble's answer
    columns: bool = False  # give the columns that weighed most
    queue: bool = True  # False keeps the rows out of the review queue, and from audits
    log: bool = True  # False marks a trial, which is not logged, counted or shadowed


DEFAULT_SWITCHES = Switches()


class Parsed(NamedTuple, Generic[Details]):
    """What a protocol has read from a request."""

    rows: Rows
    side_columns: SideColumns  # each that was asked for, whether the request has it or not
    groups: Groups | None  # if the request wants one decision for each group
    details: Details  # whatever else the protocol will need to render the reply
    named_ids: Collection[str] = ()  # "review_id" or "decision_id", if the request names them


@dataclass(frozen=True, slots=True)
class Protocol(Generic[Details]):
    """How one protocol reads a request and renders a reply.

    `switches` takes the switches out of a query. `read` is also given the most rows that a request
    may have, and the names of the side columns. `render` is given a row for each decision. It
    returns a small reply directly, and a large one as an awaitable, so that a one-row request pays
    for no further coroutine.
    """

    switches: Callable[[dict[str, str]], Switches]
    read: Callable[
        [Service, LoadedModel, PredictionRequest, int, Sequence[str]], Awaitable[Parsed[Details]]
    ]
    render: Callable[
        [Service, LoadedModel, Rows, Scored, Ids | None, Switches, Details],
        Reply | Awaitable[Reply],
    ]


async def run_inference(
    service: Service, protocol: Protocol[Details], call: PredictionRequest
) -> Reply:
    """Answer a request for predictions, and keep of it what the model's settings say."""
    cache = service.cache
    if call.admission.large:
        call.admission.stop_if_client_leaves()
    loaded = cache.ready.get(call.model) or await cache.find(call.model)
    switches = protocol.switches(call.query) if call.query else DEFAULT_SWITCHES
    log = cache.logs.get(loaded.name)
    relayed = RELAYED_HEADER in call.headers
    shadow = cache.ready.get(loaded.shadow_reference)

    row_limit = most_rows(service, loaded, switches.explain, switches.columns)
    rows, side_columns, groups, details, named_ids = await protocol.read(
        service,
        loaded,
        call,
        row_limit,
        names_to_read(loaded, log, shadow) if log or shadow else (),
    )
    if len(rows.cells) * _work_per_row(loaded, switches) > _LARGE_WORK or loaded.has_much_text(
        rows
    ):
        call.admission.count_as_large()
    if groups and switches.columns:
        raise OptionError("columns explains one row's answer. Ask for it without groups.")

    scored = await service.scorer.score(
        loaded,
        rows,
        groups,
        ask_remotes=not relayed,  # so that servers cannot ask each other in a circle
        every_ensemble=switches.explain,
        counted=switches.log,
    )
    logged = switches.log and log is not None and log.enabled
    keys = None
    if scored.pooled:  # from here on, each group takes the place of a row
        rows, keys = scored.rows, scored.pooled.keys
    elif logged and log and log.key:
        keys = Keys(log.key, side_columns[log.key])

    ids = None
    queued = switches.queue and loaded.queue is not None
    if logged or queued or named_ids:
        options = RecordingOptions(
            review_ids=queued or "review_id" in named_ids,
            decision_ids=logged or "decision_id" in named_ids,
            audits=switches.queue,
            relayed=relayed,
        )
        answered = Answered(loaded, rows, scored, keys, call.caller, side_columns)
        ids = await record(service, answered, log if logged else None, options)

    # Of the requests that were scored together, the one with the first row acts for them all.
    acts_for_all = switches.log and scored.span.start == 0 and scored.span.stop > 0
    if acts_for_all:
        service.traffic.see(loaded, scored)
    # A relayed request may come from a shadow's own remote ensemble, and would go round for ever.
    if shadow and switches.log and not relayed:
        # A request that has ids or side columns for the shadow goes by itself.
        if logged or identifiers_lacking(loaded, shadow):
            decision_ids = ids["decision_id"] if logged and ids else ()
            _hand_to_shadow(service, loaded, scored, decision_ids, side_columns, call)
        elif acts_for_all:
            _hand_to_shadow(service, loaded, scored.whole(), (), {}, call)

    reply = protocol.render(service, loaded, rows, scored, ids, switches, details)
    return reply if isinstance(reply, Reply) else await reply


def _hand_to_shadow(
    service: Service,
    loaded: LoadedModel,
    scored: Scored,
    decision_ids: Sequence[str | None],
    side_columns: SideColumns,
    call: PredictionRequest,
) -> None:
    """Let the model's shadow decide on the same rows later, if it was the live version that did."""
    ready = service.cache.ready
    candidate = ready.get(loaded.shadow_reference)
    if candidate and candidate is not loaded and loaded is ready.get(loaded.name):
        service.shadow.see(loaded, candidate, scored, decision_ids, side_columns, len(call.body))


def _work_per_row(loaded: LoadedModel, switches: Switches) -> int:
    """Return about how many numbers are read, scored and written for each row of a request."""
    work = loaded.columns + loaded.values * (_EXPLAINED_WEIGHT if switches.explain else 1)
    return work * most_trials(loaded.model.schema) if switches.columns else work


def most_rows(
    service: Service, loaded: LoadedModel, explain: bool = False, weigh: bool = False
) -> int:
    """Return how many rows a request may have, if it is to `explain` them or `weigh` the columns.

    Wide rows, long answers and encoders lower the configured limit, which bounds a request's
    memory and time.
    """
    by_cells = _MOST_CELLS // loaded.columns
    if encoders := loaded.model.encoders:
        texts_per_row = len(encoders) * len(loaded.model.schema.free_text)
        by_cells = min(by_cells, _MOST_ENCODED // max(texts_per_row, 1))
    if weigh:  # weighing the columns scores each row many times
        by_cells = max(1, min(_MOST_TRIALS, by_cells) // most_trials(loaded.model.schema))
    values_per_row = loaded.values * (_EXPLAINED_WEIGHT if explain else 1)
    return min(service.settings.max_rows, by_cells, _MOST_VALUES // values_per_row)


def check_count(count: int, most: int) -> None:
    """Refuse a request that has more than `most` rows."""
    if count > most:
        raise LimitError(
            f"There are {count:,} rows, and the limit is {most:,}. Send them in parts."
        )
