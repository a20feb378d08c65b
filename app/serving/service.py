"""The service: the state that one worker's routes share, and the changes that they can make."""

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
from demur.app.schemas.models import ChangedModel
from demur.app.serving.chores import Chore
from demur.app.serving.compatibility import BreakingChangeError, differences
from demur.app.serving.description import describe
from demur.app.serving.model_cache import ModelCache
from demur.app.serving.registry_writer import RegistryWriter
from demur.app.serving.remote import RemoteAsker
from demur.app.serving.scoring import RequestScorer
from demur.app.serving.shadow import Shadow
from demur.app.serving.traffic import Traffic
from demur.app.settings import Settings
from demur.core.data.validation import check_name
from demur.core.encoders.validation import validate_encoders
from demur.core.ensembles.onnx.validation import validate_graphs
from demur.core.ensembles.remote import Remote
from demur.core.errors import DemurError
from demur.core.formats.model_file import read_model
from demur.core.model import Model

T = TypeVar("T")

# How often each chore runs. Work is batched in between, so that requests do not wait for it.
COUNT_SECONDS = 2.0  # each flush is a write to the registry, which other workers wait for
SHADOW_SECONDS = 0.5  # shorter, since the rows wait in memory until they are scored
SWEEP_SECONDS = 60.0  # no hurry: expired rows are never shown, even before they are erased


class Service:
    """One worker's registry, loaded models, thread pools and background chores.

    Attributes
    ----------
    database, registry
        The connection to the registry, and its versions and aliases.
    cache
        The models, keys and settings that this worker serves from memory.
    writer
        Stores rows in the review queue and the decision log.
    ask
        Reaches remote ensembles, on the hosts that are allowed.
    scorer
        Scores the rows of a request.
    traffic, shadow
        Count the rows that were answered, and score them again with a shadow version.
    """

    def __init__(self, settings: Settings) -> None:
        """Set up the parts. Nothing is loaded or run before `start`."""
        self.settings = settings
        self.database = Database(settings.url)
        self.registry = Registry(self.database)
        self.cache = ModelCache(self.registry, admin_key(settings), settings.cached_versions)
        self.writer = RegistryWriter(self.database)
        self.ask = RemoteAsker(settings.remote_hosts)
        self.traffic = Traffic(self.database)
        self.shadow = Shadow(self.database, self.ask)
        self._chores = (
            Chore("count traffic", COUNT_SECONDS, self.traffic.flush),
            Chore("score in shadow", SHADOW_SECONDS, self.shadow.flush),
            Chore("erase expired rows", SWEEP_SECONDS, self._sweep),
        )
        # One thread, so that large requests take one core and the event loop keeps its own.
        self._compute_pool = ThreadPoolExecutor(1, "large")
        self.scorer = RequestScorer(self._compute_pool, self.ask)

    def start(self) -> None:
        """Bring the registry up to date, load the models, and start the background threads."""
        self.database.migrate()
        self.cache.start()
        self.writer.start()
        for chore in self._chores:
            chore.start()

    def stop(self) -> None:
        """Stop the background threads, and close the connections."""
        self.cache.stop()
        self.writer.stop()
        for chore in self._chores:
            chore.stop()
        self.ask.close()
        self.database.close()

    def _sweep(self) -> bool:
        """Erase expired reviews and some expired decisions. Return whether more may be left."""
        queues.sweep(self.database)
        return decision_logs.sweep(self.database)

    def flush_counts(self, shadow: bool = False) -> None:
        """Write this worker's counts of traffic, or the shadow's, so that a report covers them.

        If the registry refuses, the report goes without them.
        """
        with suppress(DemurError):
            if shadow:
                self.shadow.flush()
            else:
                self.traffic.flush()

    async def off_loop(self, function: Callable[..., T], *arguments: Any) -> T:
        """Call a slow function on the thread for large requests, and return its result."""
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._compute_pool, function, *arguments)

    def safe_model(self, content: bytes) -> Model:
        """Return the model in a .demur file, warmed up, if it is sound and safe to run here."""
        model = read_model(content)
        for ensemble in model.ensembles.values():
            if isinstance(ensemble, Remote):
                self.ask.check(ensemble)
        validate_graphs(model.schema, model.ensembles)
        validate_encoders(model.encoders)
        return model.warm()

    def upload(self, name: str, content: bytes, edit: Edit, force: bool = False) -> Version:
        """Store a .demur file as the next version of `name`, and return that version.

        A model that would go live and break the live version's callers is refused, unless `force`.
        """
        check_name(name)
        model = self.safe_model(content)
        if edit.activate and edit.base == LIVE and not force:
            self._refuse_breaking_change(name, model)
        version = Version(name, self.registry.add(name, model, edit), model)
        self.refresh_cache()
        return version

    def promote(self, name: str, alias: str, number: int, author: str, force: bool = False) -> None:
        """Point an alias at a version. It takes `force` to break the live version's callers."""
        if alias == LIVE and not force:
            self._refuse_breaking_change(name, self.registry.load(name, str(number)).model)
        self.registry.set_alias(name, alias, number, author)
        self.refresh_cache()

    def _refuse_breaking_change(self, name: str, model: Model) -> None:
        """Raise an error if `model` reads or predicts something else than the live version."""
        aliases = self.registry.index().aliases
        live_number = aliases.get((name, LIVE))
        if live_number is None:
            return
        live_outline = self.registry.outlines(name, live_number).get(live_number)
        if live_outline is None:  # a damaged version has no callers to protect
            return
        sentences = differences(live_outline, Outline(model.schema, model.target))
        if sentences:
            raise BreakingChangeError(name, live_number, sentences)

    def change(self, name: str, edit: Edit, compute: Callable[[Model], Model]) -> ChangedModel:
        """Store `compute(base)` as a new version, and describe it with the certificates it lost.

        `compute` is called again, on the newer base, if another change gets in first.
        """
        certified_before: list[str] = []

        def compute_from(base: Model) -> Model:
            """Note which of the base's rules have a certificate, and compute the new model."""
            certified_before[:] = _certified_rules(base)
            return compute(base)

        version = self.registry.change(name, edit, compute_from)
        self.refresh_cache()
        certified_after = _certified_rules(version.model)
        description = describe(version.name, version.number, version.model)
        voided_rules = [rule for rule in certified_before if rule not in certified_after]
        return ChangedModel(
            **description.to_json(),
            certificate_voided=bool(voided_rules),
            voided_rules=voided_rules,
        )

    def refresh_cache(self) -> None:
        """Serve committed changes here at once. Should that fail, the next poll will do it."""
        with suppress(UnavailableError):
            self.cache.refresh()


def _certified_rules(model: Model) -> list[str]:
    """Return the names of the model's rules that have a certificate."""
    return [name for name, rule in model.rules.items() if rule.certificate is not None]
