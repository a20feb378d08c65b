"""Parse the service's replies for the commands."""

from typing import TypeVar

from pydantic import ValidationError

from demur.app.schemas.base import Json, ReplyModel, refusal_text
from demur.core.errors import DemurError

Reply = TypeVar("Reply", bound=ReplyModel)


def parse_reply(reply_type: type[Reply], reply: Json) -> Reply:
    """Return a reply as its model. Further fields are tolerated, but missing ones are not."""
    try:
        return reply_type.model_validate(reply)
    except ValidationError as error:
        problem = error.errors()[0]
        raise DemurError(
            "The service did as it was asked, but its reply cannot be read. "
            f"{refusal_text(problem['loc'], problem['msg'])} Use the same release of demur as it."
        ) from None
