"""Everything that one worker's routes share."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

from demur.app.errors import UnavailableError
from demur.app.registry import decision_logs, queues
from demur.app.registry.database import Database
from demur.app.registry.keys import admin_key
from demur.app.registry.names import LIVE
from demur.app.registry.storage import Outline
from demur.app.registry.versions import Edit, Registry, Version
from demur.app.serving.chores import Chore
from demur.app.serving.compatibility import BreakingChangeError, differences
from demur.app.serving.model_cache import ModelCache
from demur.app.serving.registry_writer import RegistryWriter
from demur.app.serving.remote import RemoteAsker
from demur.app.serving.rendering import describe
from demur.app.serving.scoring import RequestScorer
from demur.app.serving.shadow import Shadow
from demur.app.serving.traffic import Traffic
from demur.app.settings import Settings
from demur.core.data.validation import check_name
from demur.core.ensembles.onnx.validation import validate_graphs
from demur.core.ensembles.remote import Remote
from demur.core.errors import DemurError
from demur.core.formats.model_file import read_model
from demur.core.model import Model

T = TypeVar("T")

COUNT_SECONDS, SHADOW_SECONDS, SWEEP_SECONDS = 2.0, 0.5, 60.0


class Service:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.database = Database(settings.url)
        self.registry = Registry(self.database)
        self.cache = ModelCache(self.registry, admin_key(settings), settings.cached_versions)
        self.writer = RegistryWriter(self.database)
        self.ask = RemoteAsker(settings.remote_hosts)
        self.traffic, self.shadow = Traffic(self.database), Shadow(self.database, self.ask)
        self._chores = (
            Chore("count traffic", COUNT_SECONDS, self.traffic.flush),
            Chore("score in shadow", SHADOW_SECONDS, self.shadow.flush),
            Chore("erase expired rows", SWEEP_SECONDS, self._sweep),
        )
        # One thread, so that large requests take one core and the event loop keeps its own.
        self._compute_pool = ThreadPoolExecutor(1, "large")
        self.scorer = RequestScorer(self._compute_pool, self.ask)

    def start(self) -> None:
        self.database.migrate()
        self.cache.start()
        self.writer.start()
        for chore in self._chores:
            chore.start()

    def stop(self) -> None:
        self.cache.stop()
        self.writer.stop()
        for chore in self._chores:
            chore.stop()
        self.ask.close()
        self.database.close()

    def _sweep(self) -> bool:
        queues.sweep(self.database)
        return decision_logs.sweep(self.database)

    def flush_counts(self, shadow: bool = False) -> None:
        """So that a report covers all that this worker has answered, if the registry lets it."""
        with suppress(DemurError):
            (self.shadow if shadow else self.traffic).flush()

    async def off_loop(self, function: Callable[..., T], *arguments: Any) -> T:
        return await asyncio.get_running_loop().run_in_executor(
            self._compute_pool, function, *arguments
        )

    def safe_model(self, data: bytes) -> Model:
        """A .demur file that is sound, and safe to run here."""
        model = read_model(data)
        for ensemble in model.ensembles.values():
            if isinstance(ensemble, Remote):
                self.ask.check(ensemble)
        validate_graphs(model.schema, model.ensembles)
        return model.warm()

    def upload(self, name: str, data: bytes, edit: Edit, force: bool = False) -> Version:
        check_name(name)
        model = self.safe_model(data)
        if edit.activate and edit.base == LIVE and not force:
            self._check_callers(name, Outline(model.schema, model.target))
        version = Version(name, self.registry.add(name, model, edit), model)
        self.refresh_cache()
        return version

    def promote(self, name: str, alias: str, number: int, author: str, force: bool = False) -> None:
        if alias == LIVE and not force:
            model = self.registry.load(name, str(number)).model
            self._check_callers(name, Outline(model.schema, model.target))
        self.registry.set_alias(name, alias, number, author)
        self.refresh_cache()

    def _check_callers(self, name: str, new: Outline) -> None:
        live = self.registry.index()[0].get((name, LIVE), 0)
        if (old := self.registry.outlines(name, live).get(live)) and (
            found := differences(old, new)
        ):
            raise BreakingChangeError(name, live, found)

    def change(self, name: str, edit: Edit, compute: Callable[[Model], Model]) -> dict[str, Any]:
        """Make a new version, and return its description."""
        certified = False

        def compute_and_note(model: Model) -> Model:
            nonlocal certified
            certified = model.certificate is not None
            return compute(model)

        version = self.registry.change(name, edit, compute_and_note)
        self.refresh_cache()
        voided = certified and version.model.certificate is None
        return describe(*version) | {"certificate_voided": voided}

    def refresh_cache(self) -> None:
        """Serve committed changes here at once. Should that fail, the next poll will do it."""
        with suppress(UnavailableError):
            self.cache.refresh()
