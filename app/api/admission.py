"""Limiting how many predictions a worker holds at once, and ending those whose client has left."""

import asyncio
from types import TracebackType
from typing import Self

from starlette.requests import ClientDisconnect
from starlette.types import Receive

from demur.app.errors import OverloadedError
from demur.app.settings import Settings

_FULL = "The service has more requests than it can hold. Retry shortly."


class Load:
    """How many prediction requests a worker has in progress, and how many it may have.

    Only the event loop changes the counts, so they need no lock.
    """

    def __init__(self, settings: Settings) -> None:
        self.max_running = settings.max_requests
        self.max_large = settings.max_large_requests
        self.running = 0
        self.large = 0  # how many of those running are large


class Admission:
    """A context manager that counts one request in the worker's load while it is served.

    Making one raises an `OverloadedError` if the worker is full. Large requests have a limit of
    their own. A request is large by its body, or turns out to be by the work that it asks for.
    """

    __slots__ = ("_load", "_receive", "_watcher", "large")

    def __init__(self, load: Load, receive: Receive, large: bool) -> None:
        if load.running >= load.max_running or (large and load.large >= load.max_large):
            raise OverloadedError(_FULL)
        self._load = load
        self._receive = receive
        self.large = large
        self._watcher: asyncio.Task[None] | None = None

    def __enter__(self) -> Self:
        """Add the request to the load."""
        self._load.running += 1
        if self.large:
            self._load.large += 1
        return self

    def __exit__(
        self,
        error_type: type[BaseException] | None,
        _: BaseException | None,
        __: TracebackType | None,
    ) -> None:
        """Take the request off the load. If its client has left, raise `ClientDisconnect`."""
        self._load.running -= 1
        if self.large:
            self._load.large -= 1
        if self._watcher is None or self._watcher.cancel():
            return  # a watcher that can be cancelled was still waiting, so the client is there
        # `uncancel` takes back the watcher's cancellation, and returns how many others remain.
        task = asyncio.current_task()
        if error_type is asyncio.CancelledError and task and not task.uncancel():
            raise ClientDisconnect

    def count_as_large(self) -> None:
        """Count the request as large from here on, or raise an `OverloadedError` if it cannot be.

        Its work is then cancelled if the client leaves.
        """
        if not self.large:
            if self._load.large >= self._load.max_large:
                raise OverloadedError(_FULL)
            self._load.large += 1
            self.large = True
        self.stop_if_client_leaves()

    def stop_if_client_leaves(self) -> None:
        """Arrange for the request's task to be cancelled if its client disconnects.

        Call it only once the body has been read. A small request is not worth the watching.
        """
        if self._watcher is not None:
            return
        task = asyncio.current_task()
        if task is not None:
            self._watcher = asyncio.create_task(self._watch(task))

    async def _watch(self, task: asyncio.Task[object]) -> None:
        """Wait for the next ASGI message, and cancel `task` if it says that the client has left."""
        if (await self._receive())["type"] == "http.disconnect":
            task.cancel()
