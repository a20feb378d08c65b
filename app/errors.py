"""The service's own errors, and the HTTP status of each kind."""

from demur.core.errors import DemurError, LimitError


class MalformedError(DemurError):
    """The request's body is not what its content type says."""

    code = "malformed_request"


class UnauthorizedError(DemurError):
    """The request has no valid key."""

    code = "unauthorized"


class ForbiddenError(DemurError):
    """The caller is not allowed to do what the request asks."""

    code = "forbidden"


class NotFoundError(DemurError):
    """What the request names, such as a model or a version, does not exist."""

    code = "not_found"


class SlowClientError(DemurError):
    """The client took too long to send its request."""

    code = "request_timeout"


class ConflictError(DemurError):
    """The request cannot be carried out in the registry's present state."""

    code = "conflict"


class LogOffError(ConflictError):
    """What the request asks for cannot work while the model's decision log is off."""

    code = "log_off"


class MediaTypeError(DemurError):
    """The route does not take a body of this type."""

    code = "unsupported_media_type"


class UnavailableError(DemurError):
    """The registry, or a model in it, cannot be used just now."""

    code = "unavailable"


class OverloadedError(UnavailableError):
    """The service has too much work in hand to take this request."""

    code = "overloaded"


_STATUS_BY_ERROR: dict[type, int] = {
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
    """Return the HTTP status of an error, which is that of its nearest class that has one.

    Any other error is about well-formed input that cannot be used, and gets 422.
    """
    for error_class in type(error).__mro__:
        if error_class in _STATUS_BY_ERROR:
            return _STATUS_BY_ERROR[error_class]
    return 422
