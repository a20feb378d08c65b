"""A model's history, and the requests and replies that move aliases and delete versions."""

from pydantic import Field

from demur.app.schemas.base import ReplyModel, RequestModel

MAX_VERSION = 999_999_999  # nine digits always fit the registry's 32-bit integers


class VersionChoice(RequestModel):
    """The version that an alias, or the shadow, is to point at."""

    version: int = Field(ge=1, le=MAX_VERSION, description="The version's number.")


class Event(ReplyModel):
    """Something that was done to a model."""

    version: int = Field(description="The version that it made or concerned.")
    change: str = Field(description="What was done, in words.")
    author: str = Field(description="The name of the key that did it.")
    base: int | None = Field(description="The version that the change started from.")
    alias: str | None = Field(description="The alias that moved to the new version.")
    file: str | None = Field(description="The name of the file that was uploaded.")
    at: str = Field(description="When it was done, in ISO 8601.")


class StoredVersion(Event):
    """A version that still exists, with the event that made it."""

    aliases: list[str] = Field(description="The aliases that point at it.")
    has_been_live: bool = Field(description="Whether it is live, or ever was.")


class History(ReplyModel):
    """A model's versions and aliases, and who changed what and when."""

    model: str = Field(description="The model's name.")
    aliases: dict[str, int] = Field(description="The version that each alias points at.")
    versions: list[StoredVersion] = Field(description="The versions that exist, newest first.")
    history: list[Event] = Field(description="Everything that was done, newest first.")


class MovedAlias(ReplyModel):
    """The reply to pointing an alias at a version."""

    model: str = Field(description="The model's name.")
    alias: str = Field(description="The alias.")
    version: int = Field(description="The version that it points at.")


class DeletedAlias(ReplyModel):
    """The reply to deleting an alias."""

    model: str = Field(description="The model's name.")
    deleted: str = Field(description="The alias.")


class DeletedVersion(ReplyModel):
    """The reply to deleting a version."""

    model: str = Field(description="The model's name.")
    deleted: int = Field(description="The version's number.")
