"""Everything that one worker's routes share."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

from demur.app.errors import UnavailableError
from demur.app.registry.database import Database
from demur.app.registry.keys import admin_key
from demur.app.registry.versions import Edit, Registry, Version
from demur.app.serving.loaded_model import LoadedModel, Scored
from demur.app.serving.model_cache import ModelCache
from demur.app.serving.remote import RemoteAsker
from demur.app.serving.rendering import describe
from demur.app.serving.review_writer import ReviewWriter
from demur.app.settings import Settings
from demur.core.data.rows import Rows
from demur.core.data.validation import check_name
from demur.core.ensembles.onnx.validation import validate_graphs
from demur.core.ensembles.remote import Remote
from demur.core.model import Model, read_model

T = TypeVar("T")


class Service:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.database = Database(settings.url)
        self.registry = Registry(self.database)
        self.cache = ModelCache(self.registry, admin_key(settings), settings.cached_versions)
        self.review_writer = ReviewWriter(self.database)
        self.ask = RemoteAsker(settings.remote_hosts)
        # One thread, so that large requests take one core and the event loop keeps its own.
        self._compute_pool = ThreadPoolExecutor(1, "large")
        self._remote_pool = ThreadPoolExecutor(32, "remote")

    def start(self) -> None:
        self.database.migrate()
        self.cache.start()
        self.review_writer.start()

    def stop(self) -> None:
        self.cache.stop()
        self.review_writer.stop()
        self.ask.close()
        self.database.close()

    async def off_loop(self, function: Callable[..., T], *arguments: Any) -> T:
        return await asyncio.get_running_loop().run_in_executor(
            self._compute_pool, function, *arguments
        )

    def score(
        self, loaded: LoadedModel, rows: Rows, relayed: bool = False, explain: bool = False
    ) -> asyncio.Future[Scored]:
        """A relayed request asks no remote ensembles, so that servers cannot ask in a circle."""
        # A row with an unknown category is scored again for each value that it could stand for.
        if len(rows.cells) <= loaded.loop_rows and rows.unseen is None and not explain:
            return loaded.score_soon(rows)
        pool = self._compute_pool if loaded.loop_rows else self._remote_pool
        ask = None if relayed else self.ask
        return asyncio.get_running_loop().run_in_executor(pool, loaded.score, rows, ask, explain)

    def safe_model(self, data: bytes) -> Model:
        """A .demur file that is sound, and safe to run here."""
        model = read_model(data)
        for ensemble in model.ensembles.values():
            if isinstance(ensemble, Remote):
                self.ask.check(ensemble)
        validate_graphs(model.schema, model.ensembles)
        return model.warm()

    def upload(self, name: str, data: bytes, edit: Edit, once: bool = False) -> Version:
        check_name(name)
        model = self.safe_model(data)
        version = Version(name, self.registry.add(name, model, edit, once), model)
        self.refresh_cache()
        return version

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
