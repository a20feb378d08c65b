"""The service's own errors, and the HTTP status of each kind."""

from demur.core.errors import DemurError, LimitError


class MalformedError(DemurError):
    """A body that is not what its type says."""

    code = "malformed_request"


class UnauthorizedError(DemurError):
    code = "unauthorized"


class ForbiddenError(DemurError):
    code = "forbidden"


class NotFoundError(DemurError):
    code = "not_found"


class SlowClientError(DemurError):
    code = "request_timeout"


class ConflictError(DemurError):
    code = "conflict"


class MediaTypeError(DemurError):
    code = "unsupported_media_type"


class UnavailableError(DemurError):
    """The registry, or a model in it, cannot be used just now."""

    code = "unavailable"


class OverloadedError(UnavailableError):
    code = "overloaded"


_STATUS: dict[type, int] = {
    MalformedError: 400,
    UnauthorizedError: 401,
    ForbiddenError: 403,
    NotFoundError: 404,
    SlowClientError: 408,
    ConflictError: 409,
    LimitError: 413,
    MediaTypeError: 415,
    UnavailableError: 503,
}


def status_of(error: DemurError) -> int:
    """Anything else is well-formed input that cannot be used: 422."""
    return next((_STATUS[kind] for kind in type(error).__mro__ if kind in _STATUS), 422)
