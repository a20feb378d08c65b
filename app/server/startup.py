"""What happens before any worker starts: the registry is migrated, and files are registered."""

from collections.abc import Mapping
from contextlib import closing
from pathlib import Path

from demur.app.registry.names import LIVE, file_name
from demur.app.registry.versions import Edit, Registry
from demur.app.serving.service import Service
from demur.app.settings import Settings
from demur.core.data.validation import check_name
from demur.core.errors import DemurError
from demur.core.model import Model

_DEMO_AUTHOR = "demur demo"  # in the history; no key can have this name


def register(
    settings: Settings, files: Mapping[str, Path], demo: bool | None = None
) -> dict[str, int]:
    """Migrate the registry, and add each model file under its name unless it was added before.

    If one file is bad, none is stored. With `demo=True` the files are the demonstration's, and
    never displace a user's model. `demo=False` takes the demonstration's models out of service, and
    None leaves them as they are. Return the number of each model's live version.
    """
    service = Service(settings)
    models = {name: _read_model(service, name, path) for name, path in files.items()}
    registry = service.registry
    author = _DEMO_AUTHOR if demo else "serve"
    with closing(service.database):
        service.database.migrate()
        for name, model in models.items():
            if demo and _has_user_uploads(registry, name):
                continue
            source = files[name].name
            edit = Edit(author, f"served from {source}", file=file_name(source))
            registry.add(name, model, edit, once=True)
        if demo is not None:
            _switch_demo(registry, on=demo)
        aliases = registry.index().aliases
    return {name: number for (name, alias), number in sorted(aliases.items()) if alias == LIVE}


def _read_model(service: Service, name: str, path: Path) -> Model:
    """Read and check a model file that is to be served as `name`. An error names the file."""
    try:
        check_name(name)
        return service.safe_model(path.read_bytes())
    except DemurError as error:
        raise type(error)(f"{path}: {error}") from error


def _has_user_uploads(registry: Registry, name: str) -> bool:
    """Return whether anyone but the demonstration has put a file under this name."""
    return bool(registry.uploaders(name) - {_DEMO_AUTHOR})


def _switch_demo(registry: Registry, on: bool) -> None:
    """Restore or remove the live alias of each model that only the demonstration has uploaded.

    An alias is restored only if it was the demonstration that removed it.
    """
    index = registry.index()
    for name in {name for name, _ in index.versions}:
        if _has_user_uploads(registry, name):
            continue
        is_live = (name, LIVE) in index.aliases
        if is_live and not on:
            registry.remove_alias(name, LIVE, _DEMO_AUTHOR)
        elif on and not is_live:
            last_event = registry.history(name)["history"][0]
            if last_event["author"] == _DEMO_AUTHOR:
                registry.set_alias(name, LIVE, last_event["version"], _DEMO_AUTHOR)
