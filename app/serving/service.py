"""Everything that one worker's routes share."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

from demur.app.errors import UnavailableError
from demur.app.registry.database import Database
from demur.app.registry.history import Edit
from demur.app.registry.keys import admin_key
from demur.app.registry.versions import Registry, Version
from demur.app.serving.catalog import Catalog
from demur.app.serving.clerk import Clerk
from demur.app.serving.describing import describe
from demur.app.serving.remote import RemoteAsker
from demur.app.serving.served import Scored, Served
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
        self.catalog = Catalog(self.registry, admin_key(settings), settings.cached_versions)
        self.clerk = Clerk(self.database)
        self.ask = RemoteAsker(settings.remote_hosts)
        # One thread, so that large requests take one core and the event loop keeps its own.
        self._computing = ThreadPoolExecutor(1, "large")
        self._waiting = ThreadPoolExecutor(32, "remote")

    def start(self) -> None:
        self.database.migrate()
        self.catalog.start()
        self.clerk.start()

    def stop(self) -> None:
        self.catalog.stop()
        self.clerk.stop()
        self.ask.close()
        self.database.close()

    async def off_loop(self, function: Callable[..., T], *arguments: Any) -> T:
        return await asyncio.get_running_loop().run_in_executor(
            self._computing, function, *arguments
        )

    def score(
        self, served: Served, rows: Rows, relayed: bool = False, explain: bool = False
    ) -> asyncio.Future[Scored]:
        """A relayed request asks no remote ensembles, so that servers cannot ask in a circle."""
        # A row with an unknown category is scored again for each value that it could stand for.
        if len(rows.cells) <= served.loop_rows and rows.unseen is None and not explain:
            return served.score_soon(rows)
        pool = self._computing if served.loop_rows else self._waiting
        ask = None if relayed else self.ask
        return asyncio.get_running_loop().run_in_executor(pool, served.score, rows, ask, explain)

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
        self.announce()
        return version

    def change(self, name: str, edit: Edit, compute: Callable[[Model], Model]) -> dict[str, Any]:
        """Make a new version, and say what became of the model."""
        certified = False

        def noting(model: Model) -> Model:
            nonlocal certified
            certified = model.certificate is not None
            return compute(model)

        version = self.registry.change(name, edit, noting)
        self.announce()
        voided = certified and version.model.certificate is None
        return describe(*version) | {"certificate_voided": voided}

    def announce(self) -> None:
        """Serve committed changes here at once. Should that fail, the next poll will do it."""
        with suppress(UnavailableError):
            self.catalog.refresh()
