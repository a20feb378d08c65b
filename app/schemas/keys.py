"""The requests and replies that make, list and revoke keys."""

from typing import Literal

from pydantic import Field

from demur.app.schemas.base import ReplyModel, RequestModel

Scope = Literal["predict", "review", "admin"]

_SCOPE = "What the key may do. Each scope allows all that those before it allow."


class NewKey(RequestModel):
    """A key to make."""

    name: str = Field(description="Who is to use it.", examples=["website"])
    scope: Scope = Field(default="predict", description=_SCOPE)


class CreatedKey(ReplyModel):
    """A key that was just made."""

    name: str = Field(description="The key's name.")
    scope: Scope = Field(description=_SCOPE)
    key: str = Field(description="The key itself, which cannot be shown again.")


class ListedKey(ReplyModel):
    """What is known of a key after it was made."""

    name: str = Field(description="The key's name.")
    scope: Scope = Field(description=_SCOPE)
    created_at: str = Field(description="When it was made, in ISO 8601.")


class KeyList(ReplyModel):
    """The keys that were made through the API."""

    keys: list[ListedKey] = Field(description="The keys, ordered by name.")


class RevokedKey(ReplyModel):
    """The reply to revoking a key."""

    revoked: str = Field(description="The name of the key.")
