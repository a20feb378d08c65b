"""The replies to an orchestrator's probes."""

from pydantic import Field

from demur.app.schemas.base import ReplyModel


class Liveness(ReplyModel):
    """The reply of a worker that is running."""

    live: bool = Field(description="Always true.")


class Readiness(ReplyModel):
    """The reply of a worker that can answer predictions."""

    ready: bool = Field(description="Always true, since a worker listens only once it is ready.")
