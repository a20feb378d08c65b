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
from demur.app.registry.versions import Index, Registry, Version
from demur.app.serving.loaded_model import LoadedModel
from demur.core.errors import DemurError

log = logging.getLogger("demur")

POLL_SECONDS = 0.1  # so a change reaches every worker quickly; a poll reads only one number
# A request for a model or key that is not here waits for the next poll, within these limits.
_POLL_PATIENCE = 2.0  # seconds without a poll, after which the registry is taken to be away
_LOAD_PATIENCE = 30.0  # seconds in all, since a poll may have large models to load
_WAIT_STEP_SECONDS = 0.01  # between its looks at the cache, which is short beside a poll's interval
_RETRY_SECONDS = 5.0  # before a version that failed to load is tried again, to spare the registry

VersionKey = tuple[str, int]  # a model's name and a version's number


class ModelCache:
    """A worker's copy of all that a request needs from the registry.

    Every version that has an alias is loaded. Others are loaded when they are asked for by number,
    and the `capacity` most recently used of them stay. Each refresh swaps in whole new
    dictionaries, so requests read them without a lock.
    """

    def __init__(self, registry: Registry, admin_key: str, capacity: int) -> None:
        self.registry = registry
        self._capacity = capacity
        self._admin = {keys.key_hash(admin_key.encode()): keys.Caller(keys.ADMIN, "admin")}

        self.callers = dict(self._admin)  # by the hash of their key
        self.ready: dict[str, LoadedModel] = {}  # by reference: credit, credit@live, credit@3
        self.aliases: dict[tuple[str, str], int] = {}  # from a name and an alias to a version
        self.versions: set[VersionKey] = set()  # all that exist, loaded or not
        self.broken: dict[VersionKey, str] = {}  # why each of these aliased versions did not load
        self.queues: dict[str, queues.Queue] = {}  # by model; only the enabled ones
        self.logs: dict[str, decision_logs.Log] = {}  # by model; on or off
        self._on_demand: OrderedDict[VersionKey, LoadedModel] = OrderedDict()  # latest used last

        self._revision = -1  # of the registry, at the last reload
        self._retry_at = 0.0  # when the broken versions are next tried
        self._checked_at = 0.0  # when the last successful refresh began
        self._reloading = False
        self._refresh_lock = threading.Lock()
        self._on_demand_lock = threading.Lock()
        self._stopping = threading.Event()

    def start(self) -> None:
        """Fill the cache, and start the thread that keeps it fresh."""
        self.refresh()
        threading.Thread(target=self._poll, name="cache", daemon=True).start()

    def stop(self) -> None:
        """Stop polling. What is loaded goes on answering."""
        self._stopping.set()

    def refresh(self) -> None:
        """Reload if the registry has changed, or if it is time to try a broken version again."""
        with self._refresh_lock:
            began = time.monotonic()
            revision = self.registry.database.revision()
            retry_is_due = bool(self.broken) and began > self._retry_at
            if revision != self._revision or retry_is_due:
                self._reloading = True
                try:
                    self._reload()
                finally:
                    self._reloading = False
                self._revision = revision
                self._retry_at = began + _RETRY_SECONDS
            self._checked_at = began

    def _reload(self) -> None:
        """Read the keys, the settings of queues and logs, and the aliased versions."""
        # Keys first: a revocation must not wait for a large model to load.
        self.callers = keys.callers(self.registry.database) | self._admin
        self.queues = queues.enabled(self.registry.database)
        self.logs = decision_logs.configured(self.registry.database)
        self._load_aliased(self.registry.index())

    async def _wait_for(self, is_present: Callable[[], object]) -> bool:
        """Wait until `is_present()` is true, or until a poll that began after this call has ended.

        Another worker may have just made what is sought. Return False if neither happens in time.
        Time spent loading models counts only towards `_LOAD_PATIENCE`.
        """
        asked_at = last_busy = time.monotonic()
        while not is_present() and self._checked_at < asked_at:
            now = time.monotonic()
            if self._reloading:
                last_busy = now
            if now > min(last_busy + _POLL_PATIENCE, asked_at + _LOAD_PATIENCE):
                return False
            await asyncio.sleep(_WAIT_STEP_SECONDS)
        return True

    async def find_caller(self, hashed_key: str) -> keys.Caller:
        """Return the caller whose key has this hash, waiting for a poll if the key is unknown."""
        await self._wait_for(lambda: hashed_key in self.callers)
        caller = self.callers.get(hashed_key)
        if caller is None:
            raise UnauthorizedError("This key is not known here, or has been revoked.")
        return caller

    async def find(self, reference: str) -> LoadedModel:
        """Return the version that a reference such as credit, credit@staging or credit@3 names.

        Raise a `NotFoundError` only if a fresh poll shows that there is none. If the version is
        damaged or the registry does not answer, raise an `UnavailableError`.
        """
        if not await self._wait_for(lambda: reference in self.ready or self._resolve(reference)):
            raise UnavailableError(
                f"{reference[:80]!r} is not loaded here, and this worker has not caught up with "
                "the registry. Try again."
            )
        loaded = self.ready.get(reference)
        if loaded is not None:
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
        """Return the live version of each model, where it is loaded."""
        live = (loaded for reference, loaded in self.ready.items() if "@" not in reference)
        return [Version(loaded.name, loaded.number, loaded.model) for loaded in live]

    def _resolve(self, reference: str) -> VersionKey | None:
        """Return the name and number of the version that a reference names, or None if none."""
        name, selector = split_reference(reference)
        number = version_number(selector) or self.aliases.get((name, selector))
        if number and (name, number) in self.versions:
            return name, number
        return None

    def _touch(self, version: VersionKey) -> LoadedModel | None:
        """Return a version that was loaded on demand and mark it as just used, or return None."""
        try:
            self._on_demand.move_to_end(version)
        except KeyError:
            return None
        return self._on_demand.get(version)

    def _load_on_demand(self, version: VersionKey) -> LoadedModel:
        """Load a version that has no alias, and evict the least recently used beyond capacity."""
        with self._on_demand_lock:
            loaded = self._on_demand[version] = self._load(version)
            while len(self._on_demand) > self._capacity:
                self._on_demand.popitem(last=False)
            return loaded

    def _load(self, version: VersionKey) -> LoadedModel:
        """Return a version from memory if it is there, or else from the registry."""
        name, number = version
        loaded = self.ready.get(f"{name}@{number}") or self._on_demand.get(version)
        if loaded is not None:
            return loaded
        return LoadedModel(name, number, self.registry.load(name, str(number)).model)

    def _load_aliased(self, index: Index) -> None:
        """Load every version that has an alias, and then swap them all in.

        A damaged version is listed in `broken`, and the others go on answering.
        """
        ready: dict[str, LoadedModel] = {}
        broken: dict[VersionKey, str] = {}
        for (name, alias), number in index.aliases.items():
            try:
                loaded = ready.get(f"{name}@{number}") or self._load((name, number))
            except DemurError as error:
                log.error("version not loaded", extra={"model": name, "error": str(error)})
                is_damaged = isinstance(error.__cause__, DemurError)
                if not is_damaged and f"{name}@{alias}" in self.ready:
                    raise  # the registry went away, not the model: keep what is loaded
                broken[name, number] = str(error)
                continue
            loaded.queue = self.queues.get(name)
            ready[f"{name}@{number}"] = ready[f"{name}@{alias}"] = loaded
            if alias == LIVE:
                ready[name] = loaded
        self.ready = ready
        self.aliases = index.aliases
        self.versions = index.versions
        self.broken = broken

    def _poll(self) -> None:
        """Refresh until the cache is stopped. Log only the first failure of a series."""
        failing = False
        while not self._stopping.wait(POLL_SECONDS):
            try:
                self.refresh()
                failing = False
            except Exception as error:  # whatever happens, loaded models must go on answering
                if not failing:
                    log.error("registry not refreshed", extra={"error": str(error)})
                failing = True
