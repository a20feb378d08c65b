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
    def _split(cls, hosts: Any) -> Any:
        return hosts.replace(",", " ").split() if isinstance(hosts, str) else hosts

    @field_validator("cors_origins")
    @classmethod
    def _as_browsers_send(cls, given: tuple[str, ...]) -> tuple[str, ...]:
        origins = tuple(origin.lower().rstrip("/") for origin in given)
        if not all(map(_ORIGIN.fullmatch, origins)):
            raise ValueError("each must look like https://app.example.com, with no path, or be *")
        return origins

    @field_validator("root_path")
    @classmethod
    def _as_prefix(cls, given: str) -> str:
        prefix = f"/{given.strip('/')}".rstrip("/")
        if not _PREFIX.fullmatch(prefix):
            raise ValueError("it must look like /ml/demur, and not begin like a route of demur's")
        return prefix

    @property
    def url(self) -> str | Path:
        """Where the registry is."""
        if self.database_url is None:
            return self.data_dir.resolve() / "registry.db"
        return self.database_url.get_secret_value()


def read_settings(**given: Any) -> Settings:
    """From the environment, except where a value is given."""
    try:
        return Settings(**{name: value for name, value in given.items() if value is not None})
    except ValidationError as error:
        first = error.errors()[0]
        cause = first["msg"].removeprefix("Value error, ")
        raise OptionError(f"DEMUR_{str(first['loc'][0]).upper()}: {cause}.") from None
