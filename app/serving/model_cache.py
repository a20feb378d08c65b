"""What a worker holds in memory: aliased versions and keys, kept fresh by a polling thread."""

import asyncio
import logging
import threading
import time
from collections import OrderedDict
from collections.abc import Callable

from demur.app.errors import UnauthorizedError, UnavailableError
from demur.app.registry import decision_logs, keys, queues
from demur.app.registry.names import LIVE, missing, split_reference, version_number
from demur.app.registry.versions import Registry, Version
from demur.app.serving.loaded_model import LoadedModel
from demur.core.errors import DemurError

log = logging.getLogger("demur")

POLL_SECONDS = 0.1
_POLL_PATIENCE, _LOAD_PATIENCE = 2.0, 30.0  # seconds that a request waits for what is not here
_RETRY_SECONDS = 5.0  # before a version that failed to load is tried again


class ModelCache:
    """Each refresh swaps in whole new dictionaries, so requests read them without a lock."""

    def __init__(self, registry: Registry, admin_key: str, capacity: int) -> None:
        self.registry, self._capacity = registry, capacity
        self._admin = {keys.key_hash(admin_key.encode()): keys.Caller(keys.ADMIN, "admin")}
        self.callers = dict(self._admin)
        self.ready: dict[str, LoadedModel] = {}  # by reference: credit, credit@live, credit@3
        self.aliases: dict[tuple[str, str], int] = {}
        self.versions: set[tuple[str, int]] = set()
        self.broken: dict[tuple[str, int], str] = {}
        self.queues: dict[str, queues.Queue] = {}  # only the enabled ones
        self.logs: dict[str, decision_logs.Log] = {}  # on or off
        self._recent: OrderedDict[tuple[str, int], LoadedModel] = OrderedDict()
        self._revision, self._retry_at, self._checked_at = -1, 0.0, 0.0
        self._refreshing, self._loading = threading.Lock(), threading.Lock()
        self._stopping, self._reloading = threading.Event(), False

    def start(self) -> None:
        self.refresh()
        threading.Thread(target=self._poll, name="cache", daemon=True).start()

    def stop(self) -> None:
        self._stopping.set()

    def refresh(self) -> None:
        with self._refreshing:
            began = time.monotonic()
            revision = self.registry.database.revision()
            if revision != self._revision or (self.broken and began > self._retry_at):
                self._reloading = True
                try:
                    self._reload()
                finally:
                    self._reloading = False
                self._revision, self._retry_at = revision, began + _RETRY_SECONDS
            self._checked_at = began

    def _reload(self) -> None:
        # Keys first: a revocation must not wait for a large model to load.
        self.callers = keys.callers(self.registry.database) | self._admin
        self.queues = queues.enabled(self.registry.database)
        self.logs = decision_logs.configured(self.registry.database)
        self._load_aliased(*self.registry.index())

    async def _wait_for(self, found: Callable[[], object]) -> bool:
        """Wait for the next poll, in case another worker has just made what was not found.

        Returns false if the registry does not answer. Time spent loading models does not count.
        """
        asked = last_busy = time.monotonic()
        while not found() and self._checked_at < asked:
            now = time.monotonic()
            last_busy = now if self._reloading else last_busy
            if now > min(last_busy + _POLL_PATIENCE, asked + _LOAD_PATIENCE):
                return False
            await asyncio.sleep(0.01)
        return True

    async def find_caller(self, hashed_key: str) -> keys.Caller:
        await self._wait_for(lambda: hashed_key in self.callers)
        if (caller := self.callers.get(hashed_key)) is None:
            raise UnauthorizedError("This key is not known here, or has been revoked.")
        return caller

    async def find(self, reference: str) -> LoadedModel:
        """`reference` is credit, credit@staging or credit@3."""
        if not await self._wait_for(lambda: reference in self.ready or self._resolve(reference)):
            raise UnavailableError(
                f"{reference[:80]!r} is not loaded here, and this worker has not caught up with "
                "the registry. Try again."
            )
        if (loaded := self.ready.get(reference)) is not None:
            return loaded
        version = self._resolve(reference)
        if version is None:
            raise missing(*split_reference(reference))
        if version in self.broken:
            raise UnavailableError(self.broken[version])
        loaded = self._touch(version) or await asyncio.to_thread(self._load_on_demand, version)
        loaded.queue = self.queues.get(loaded.name)
        return loaded

    def live_versions(self) -> list[Version]:
        live = (loaded for reference, loaded in self.ready.items() if "@" not in reference)
        return [Version(loaded.name, loaded.number, loaded.model) for loaded in live]

    def _resolve(self, reference: str) -> tuple[str, int] | None:
        name, selector = split_reference(reference)
        number = version_number(selector) or self.aliases.get((name, selector))
        return (name, number) if number and (name, number) in self.versions else None

    def _touch(self, version: tuple[str, int]) -> LoadedModel | None:
        try:
            self._recent.move_to_end(version)
        except KeyError:
            return None
        return self._recent.get(version)

    def _load_on_demand(self, version: tuple[str, int]) -> LoadedModel:
        with self._loading:
            loaded = self._recent[version] = self._load(version)
            while len(self._recent) > self._capacity:
                self._recent.popitem(last=False)
            return loaded

    def _load(self, version: tuple[str, int]) -> LoadedModel:
        name, number = version
        held = self.ready.get(f"{name}@{number}") or self._recent.get(version)
        return held or LoadedModel(*self.registry.load(name, str(number)))

    def _load_aliased(
        self, aliases: dict[tuple[str, str], int], versions: set[tuple[str, int]]
    ) -> None:
        ready: dict[str, LoadedModel] = {}
        broken = {}
        for (name, alias), number in aliases.items():
            try:
                loaded = ready.get(f"{name}@{number}") or self._load((name, number))
            except DemurError as error:
                log.error("version not loaded", extra={"model": name, "error": str(error)})
                if isinstance(error.__cause__, DemurError) or f"{name}@{alias}" not in self.ready:
                    broken[name, number] = str(error)
                    continue
                raise  # the registry went away, not the model: keep what is loaded
            loaded.queue = self.queues.get(name)
            ready[f"{name}@{number}"] = ready[f"{name}@{alias}"] = loaded
            if alias == LIVE:
                ready[name] = loaded
        self.ready, self.aliases, self.versions, self.broken = ready, aliases, versions, broken

    def _poll(self) -> None:
        failing = False
        while not self._stopping.wait(POLL_SECONDS):
            try:
                self.refresh()
                failing = False
            except Exception as error:  # whatever happens, loaded models must go on answering
                if not failing:
                    log.error("registry not refreshed", extra={"error": str(error)})
                failing = True
