"""Find the service and the key that the admin commands use."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from demur.app.client import Client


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
