"""How many predictions a worker holds at once, and the end of work whose client has left."""

import asyncio
from types import TracebackType
from typing import Self

from starlette.requests import ClientDisconnect
from starlette.types import Receive

from demur.app.errors import OverloadedError
from demur.app.settings import Settings

_FULL = "The service has more requests than it can hold. Retry shortly."


class Load:
    """A worker's predictions in progress."""

    def __init__(self, settings: Settings) -> None:
        self.most, self.most_large = settings.max_requests, settings.max_large_requests
        self.running = self.large = 0


class Admission:
    """One request's part in the load. It is large by its body, or later by its work."""

    __slots__ = ("_load", "_receive", "_watcher", "large")

    def __init__(self, load: Load, receive: Receive, large: bool) -> None:
        if load.running >= load.most or (large and load.large >= load.most_large):
            raise OverloadedError(_FULL)
        self._load, self._receive, self.large = load, receive, large
        self._watcher: asyncio.Task[None] | None = None

    def __enter__(self) -> Self:
        self._load.running += 1
        self._load.large += self.large
        return self

    def __exit__(
        self, kind: type[BaseException] | None, _: BaseException | None, __: TracebackType | None
    ) -> None:
        self._load.running -= 1
        self._load.large -= self.large
        if self._watcher is None or self._watcher.cancel():
            return
        task = asyncio.current_task()
        if kind is asyncio.CancelledError and task and not task.uncancel():
            raise ClientDisconnect

    def count_as_large(self) -> None:
        if not self.large:
            if self._load.large >= self._load.most_large:
                raise OverloadedError(_FULL)
            self._load.large, self.large = self._load.large + 1, True
        self.stop_if_client_leaves()

    def stop_if_client_leaves(self) -> None:
        """Call it only once the body has been read. A small request is not worth the watching."""
        if self._watcher is None and (task := asyncio.current_task()):
            self._watcher = asyncio.create_task(self._watch(task))

    async def _watch(self, task: asyncio.Task[object]) -> None:
        if (await self._receive())["type"] == "http.disconnect":
            task.cancel()
