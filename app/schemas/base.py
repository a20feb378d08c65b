"""The base classes of all requests and replies, and the types that several domains share."""

import math
from collections.abc import Sequence
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

Json = dict[str, Any]

# These three repeat types of `core`, whose modules import NumPy. A test keeps them the same.
Label = str | bool | int | float
TaskName = Literal["classification", "regression"]
Situation = Literal["new", "later", "known"]

Cell = str | bool | int | float | None  # one value of a row; None is a missing value

_Item = TypeVar("_Item")
# Validation stops at the first bad item, or millions of bad items would make as many errors.
LongList = Annotated[list[_Item], Field(fail_fast=True)]

MAX_RETENTION_DAYS = 36_500  # a century, which is as good as for ever


def _finite_or_none(number: float | None) -> float | None:
    """Return None in place of NaN and infinity, which JSON cannot hold."""
    if number is None or not math.isfinite(number):
        return None
    return number


# A measured number, which is None where it is unknown or cannot be computed.
Figure = Annotated[float | None, AfterValidator(_finite_or_none)]


class RequestModel(BaseModel):
    """A request's body. A misspelt field is an error, not a change that silently does nothing."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, strict=True)


def refusal_text(location: Sequence[int | str], problem: str) -> str:
    """Say where a request breaks its model, and how. `location` leads from the top of the body.

    Only its first two steps are named, and briefly, since the keys of an object may be huge.
    """
    where = ".".join(str(step)[:60] for step in location[:2]) or "The body"
    return f"{where}: {problem}."


class ReplyModel(BaseModel):
    """A reply, or a part of one.

    A field that was never set is absent from the JSON, and one that was set to None is null. So a
    field has a default only if replies may lack it. Fields that are not declared are kept, so that
    a command can read the replies of a later release.
    """

    model_config = ConfigDict(extra="allow")

    def to_json(self) -> Json:
        """Return the reply as plain dictionaries and lists, just as a route sends it."""
        return self.model_dump(mode="json", by_alias=True, exclude_unset=True)


class Error(ReplyModel):
    """The reply to any request that is refused or fails."""

    error: str = Field(description="What is wrong, where, and what to do.")
    code: str = Field(description="The kind of error, for programs to test.")
