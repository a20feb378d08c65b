"""The HTTP API from Python."""

from demur.app.client.api import Client
from demur.app.client.transport import ServiceError

__all__ = ["Client", "ServiceError"]
