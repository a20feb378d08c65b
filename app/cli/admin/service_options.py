"""How the admin commands reach a service, and the options that they share."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from demur.app.client import Client

PANEL = "On a running service (DEMUR_URL, DEMUR_KEY)"  # where `demur --help` lists these commands

Name = Annotated[str, typer.Argument(help="The model's name.")]
Version = Annotated[str, typer.Argument(help="Such as credit, credit@staging or credit@3.")]
Activate = Annotated[bool, typer.Option(help="Move the alias to the new version.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the whole reply, as JSON.")]
Rows = Annotated[Path | None, typer.Option(help="Fresh rows, with or without labels.")]
Fresh = Annotated[
    bool, typer.Option("--fresh", help="No ensemble was trained on the rows, whatever it seems.")
]


def connect() -> "Client":
    """Return a client of the service at DEMUR_URL.

    Its key is DEMUR_KEY, or else DEMUR_ADMIN_KEY, or else the one in the data folder.
    """
    from demur.app.client import Client
    from demur.app.client.transport import DEFAULT_URL, LOOPBACK, parse_url

    url = os.environ.get("DEMUR_URL") or DEFAULT_URL
    key = os.environ.get("DEMUR_KEY") or os.environ.get("DEMUR_ADMIN_KEY")
    key_file = Path(os.environ.get("DEMUR_DATA_DIR") or "demur-data", "admin.key")
    # The file belongs to the service on this machine, so it goes to no other.
    if not key and parse_url(url).host in LOOPBACK and key_file.is_file():
        key = key_file.read_text(errors="replace").strip()
    return Client(url, key)


def resolve_version(client: "Client", model: str) -> tuple[str, int]:
    """Return the name and the number of a version such as credit, credit@staging or credit@3.

    A number is taken as it is, without asking the service to load that version.
    """
    from demur.app.cli.admin.replies import parse_reply
    from demur.app.registry.names import split_reference
    from demur.app.schemas.models import ModelDescription

    name, selector = split_reference(model)
    if selector.isdecimal():
        return name, int(selector)
    return name, parse_reply(ModelDescription, client.describe(model)).version


@dataclass(frozen=True)
class ChangeOptions:
    """Where a new version starts, and whether it takes that alias."""

    base: Annotated[str, typer.Option(help="The alias or version to start from.")] = "live"
    activate: Activate = True

    def print_changed(self, reply: dict[str, Any]) -> None:
        """Print the version that a change has made, and whether an alias moved to it."""
        from demur.app.cli.admin.model_output import print_change
        from demur.app.cli.admin.replies import parse_reply
        from demur.app.schemas.models import ChangedModel

        print_change(parse_reply(ChangedModel, reply), self.base, self.activate)

    def print_added(self, reply: dict[str, Any]) -> None:
        """Print the version that an ensemble has joined, with what that ensemble changes."""
        from demur.app.cli.admin.model_output import print_change
        from demur.app.cli.admin.replies import parse_reply
        from demur.app.schemas.ensembles import AddedEnsemble

        print_change(parse_reply(AddedEnsemble, reply), self.base, self.activate)


def split_commas(text: str | None) -> list[str] | None:
    """Return the names in an option such as "a,b,c", or None if the option was not given."""
    return None if text is None else [part.strip() for part in text.split(",")]
