"""How the admin commands reach a service, and the options that they share."""

import os
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from demur.app.client import Client

PANEL = "On a running service (DEMUR_URL, DEMUR_KEY)"

Name = Annotated[str, typer.Argument(help="The model's name.")]
Activate = Annotated[bool, typer.Option(help="Move the alias to the new version.")]
Rows = Annotated[Path | None, typer.Option(help="Fresh rows, with or without labels.")]
Fresh = Annotated[
    bool, typer.Option("--fresh", help="No ensemble was trained on the rows, whatever it seems.")
]
OwnRate = Annotated[
    float | None, typer.Option(min=0, max=1, help="The share that one ensemble rejects by CONF.")
]


def connect() -> "Client":
    from demur.app.client import Client
    from demur.app.client.transport import DEFAULT_URL, LOOPBACK, parse_url

    url = os.environ.get("DEMUR_URL") or DEFAULT_URL
    key = os.environ.get("DEMUR_KEY") or os.environ.get("DEMUR_ADMIN_KEY")
    file = Path(os.environ.get("DEMUR_DATA_DIR") or "demur-data", "admin.key")
    # The file belongs to the service on this machine, so it goes to no other.
    if not key and parse_url(url).host in LOOPBACK and file.is_file():
        key = file.read_text(errors="replace").strip()
    return Client(url, key)


@dataclass(frozen=True)
class Change:
    """Where a new version starts, and whether it takes that alias."""

    base: Annotated[str, typer.Option(help="The alias or version to start from.")] = "live"
    activate: Activate = True

    def make(self, call: Callable[..., Any], *arguments: Any, **options: Any) -> None:
        """Call a method of the client, and print what became of the model."""
        from demur.app.cli.admin.replies import print_change

        reply = call(*arguments, **asdict(self), **options)
        print_change(reply, self.base, self.activate)


def listed(text: str | None) -> list[str] | None:
    return None if text is None else [part.strip() for part in text.split(",")]
