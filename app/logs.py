"""The service's log: one JSON object a line on standard error, never with rows, bodies or keys."""

import logging
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

import orjson

# The id of the request that is being handled. It is empty outside a request.
request_id: ContextVar[bytes] = ContextVar("request_id", default=b"")

# The attributes that logging and uvicorn give a record. Any other came from a caller's `extra`.
_STANDARD = {*vars(logging.makeLogRecord({})), "message", "color_message"}


class JsonLines(logging.Formatter):
    """Formats each log record as one line of JSON."""

    def format(self, record: logging.LogRecord) -> str:
        """Return the time, level and event, with any request id, extra fields and traceback."""
        entry: dict[str, Any] = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "event": record.getMessage(),
        }
        if current_id := request_id.get():
            entry["request_id"] = current_id.decode()
        entry |= {name: value for name, value in vars(record).items() if name not in _STANDARD}
        if record.exc_info:
            entry["traceback"] = self.formatException(record.exc_info)
        return orjson.dumps(entry, default=str).decode()


# In the form that `logging.config.dictConfig` takes.
CONFIGURATION = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"json": {"()": "demur.app.logs.JsonLines"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "json"}},
    "loggers": {
        "demur": {"handlers": ["stderr"], "level": "INFO", "propagate": False},
        "uvicorn": {"handlers": ["stderr"], "level": "WARNING", "propagate": False},
    },
}
