"""Before any worker starts: migrate the registry, and register the files on the command line."""

from collections.abc import Mapping
from contextlib import closing
from pathlib import Path

from demur.app.registry.names import LIVE, file_name
from demur.app.registry.versions import Edit, Registry
from demur.app.serving.service import Service
from demur.app.settings import Settings
from demur.core.data.validation import check_name
from demur.core.errors import DemurError

_DEMO = "demur demo"  # as an author in the history; no key can have this name


def register(
    settings: Settings, files: Mapping[str, Path], demo: bool | None = None
) -> dict[str, int]:
    """Each file goes under its name. If one is bad, none is stored.

    `demo` switches the demonstration on, as these files, or off. Returns the live versions.
    """
    service, models = Service(settings), {}
    for name, path in files.items():
        try:
            check_name(name)
            models[name] = service.safe_model(path.read_bytes())
        except DemurError as error:
            raise type(error)(f"{path}: {error}") from error
    with closing(service.database):
        service.database.migrate()
        for name, model in models.items():
            edit = Edit(_DEMO if demo else "serve", f"served from {files[name].name}")
            edit = edit._replace(file=file_name(files[name].name))
            if not (demo and _has_user_uploads(service.registry, name)):
                service.registry.add(name, model, edit, once=True)
        if demo is not None:
            _switch_demo(service.registry, demo)
        aliases = service.registry.index().aliases
    return {name: number for (name, alias), number in sorted(aliases.items()) if alias == LIVE}


def _has_user_uploads(registry: Registry, name: str) -> bool:
    return bool(registry.uploaders(name) - {_DEMO})


def _switch_demo(registry: Registry, on: bool) -> None:
    """Switching on restores only the aliases that switching the demo off removed."""
    aliases, versions = registry.index()
    for name in {name for name, _ in versions}:
        if _has_user_uploads(registry, name) or on == ((name, LIVE) in aliases):
            continue
        if not on:
            registry.remove_alias(name, LIVE, _DEMO)
        elif (last := registry.history(name)["history"][0])["author"] == _DEMO:
            registry.set_alias(name, LIVE, last["version"], _DEMO)
