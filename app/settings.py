"""The service's settings. Each is also an environment variable: `max_rows` is DEMUR_MAX_ROWS."""

import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, PositiveFloat, PositiveInt, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from demur.core.errors import OptionError

MB = 1 << 20

_ORIGIN = re.compile(r"\*|[a-z][a-z0-9+.-]*://[^/*\s]+")
# A prefix that began like a route could not be told from one.
_PREFIX = re.compile(r"(?!/(v1|v2|console|docs|health|metrics)(/|$))(/[\w~-][\w.~-]*)*", re.ASCII)


class Settings(BaseSettings):
    """Where the service keeps its data, whom it answers, and how much it takes on.

    Attributes
    ----------
    data_dir : Path
        The folder for the service's files, which include the registry unless it is elsewhere.
    database_url : str or None
        The database that holds the registry, in place of a SQLite file in `data_dir`.
    admin_key : str or None
        The administrator's key. Without it, one is kept in a file.
    open_predictions : bool
        Whether predictions are answered without a key.
    remote_hosts : tuple of str
        The hosts that remote ensembles may be on.
    cors_origins : tuple of str
        The origins whose web pages may call the service.
    root_path : str
        The prefix under which a proxy publishes the service.
    access_log : bool
        Whether each request is logged.
    max_body_mb, max_model_mb : float
        The largest request body, and the largest model, in megabytes.
    max_rows : int
        The most rows in one request.
    max_large_requests, max_requests : int
        The most large requests, and the most requests of any size, in hand at once.
    client_timeout : float
        How many seconds to wait for a slow client.
    cached_versions : int
        How many versions without an alias stay loaded.
    """

    model_config = SettingsConfigDict(
        env_prefix="DEMUR_", env_ignore_empty=True, allow_inf_nan=False
    )

    data_dir: Path = Path("demur-data")
    database_url: SecretStr | None = None
    admin_key: Annotated[SecretStr, Field(min_length=8)] | None = None
    open_predictions: bool = False
    remote_hosts: Annotated[tuple[str, ...], NoDecode] = ()
    cors_origins: Annotated[tuple[str, ...], NoDecode] = ()
    root_path: str = ""
    access_log: bool = False

    max_body_mb: PositiveFloat = 64
    max_model_mb: PositiveFloat = 512
    max_rows: PositiveInt = 100_000
    max_large_requests: PositiveInt = 16
    max_requests: PositiveInt = 2048
    client_timeout: PositiveFloat = 30
    cached_versions: PositiveInt = 8

    @field_validator("remote_hosts", "cors_origins", mode="before")
    @classmethod
    def _split(cls, value: Any) -> Any:
        """Split an environment variable's text at commas and spaces. Leave other values alone."""
        return value.replace(",", " ").split() if isinstance(value, str) else value

    @field_validator("cors_origins")
    @classmethod
    def _as_browsers_send(cls, origins: tuple[str, ...]) -> tuple[str, ...]:
        """Return the origins as browsers send them, in lower case and with no final slash."""
        origins = tuple(origin.lower().rstrip("/") for origin in origins)
        if not all(map(_ORIGIN.fullmatch, origins)):
            raise ValueError("each must look like https://app.example.com, with no path, or be *")
        return origins

    @field_validator("root_path")
    @classmethod
    def _as_prefix(cls, path: str) -> str:
        """Return the path with a slash before it and none after, or "" for the root."""
        prefix = f"/{path.strip('/')}".rstrip("/")
        if not _PREFIX.fullmatch(prefix):
            raise ValueError("it must look like /ml/demur, and not begin like a route of demur's")
        return prefix

    @property
    def url(self) -> str | Path:
        """Where the registry is: a database's URL, or the path of a SQLite file."""
        if self.database_url is None:
            return self.data_dir.resolve() / "registry.db"
        return self.database_url.get_secret_value()


def read_settings(**overrides: Any) -> Settings:
    """Read the settings from the environment, except for the overrides that are not None.

    A bad value raises an `OptionError` that names its environment variable.
    """
    try:
        return Settings(**{name: value for name, value in overrides.items() if value is not None})
    except ValidationError as error:
        problem = error.errors()[0]
        cause = problem["msg"].removeprefix("Value error, ")
        raise OptionError(f"DEMUR_{str(problem['loc'][0]).upper()}: {cause}.") from None
