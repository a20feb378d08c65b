"""An ensemble that is another server's model.

This module only describes that server. The requests are sent by the `AskRemote` function that comes
with a batch of rows, so `core` never opens a connection.
"""

import re
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, final

from demur.core.arrays import Ints
from demur.core.ensembles.base import Batch, Ensemble, Host, Stage
from demur.core.errors import OptionError
from demur.core.records import require

KEY_PREFIX = "DEMUR_REMOTE_KEY_"  # only variables with such a name are ever sent to a server
_MAX_TIMEOUT_SECONDS = 60  # a caller's request can wait this long for the server

# A scheme, a host, and optionally a port and a path. It leaves no room for a password or a query.
_ADDRESS = re.compile(r"https?://([\w.-]+|\[[0-9a-fA-F:]+\])(:\d{1,5})?(/\w[\w.~-]*)*/?", re.ASCII)
# The name becomes part of a path, so it must not be able to lead to another route.
_MODEL_NAME = re.compile(r"\w[\w.@-]{0,200}(/versions/\w[\w.-]{0,63})?", re.ASCII)


@final
@dataclass(frozen=True, eq=False)
class Remote(Ensemble):
    """A model on another demur, or on a server of the Open Inference Protocol (`oip`)."""

    url: str
    model: str  # its name on that server
    protocol: Literal["demur", "oip"]
    timeout: float  # seconds for all the requests about one batch of rows
    key_env: str | None = None  # the variable that holds the key, which itself is never stored
    # For `oip` only:
    output: str | None = None  # the tensor of probabilities, or of values
    input: str | None = None  # the name of one [rows, columns] input; None for one input a column
    columns: tuple[str, ...] = ()  # the order of that input's columns; empty for the schema's order
    datatype: Literal["FP32", "FP64"] = "FP64"  # in which numbers are sent

    foreign: ClassVar[bool] = True
    remote: ClassVar[bool] = True

    def check(self) -> None:
        """Refuse an address, a model name, a timeout or a key's variable that is unsafe to use."""
        super().check()
        require(set(self.columns) <= set(self.schema.names), "a remote must read known columns")
        if not _ADDRESS.fullmatch(self.url):  # not echoed, since it may hold a password
            raise OptionError(
                "url must look like https://host:port or https://host/prefix, with no user, "
                "password or query. To send a key, name its variable in key_env."
            )
        if not _MODEL_NAME.fullmatch(self.model):
            raise OptionError(
                f"{self.model!r} cannot name a remote model. Use a name such as credit, credit@3 "
                "or credit/versions/3."
            )
        if not 0 < self.timeout <= _MAX_TIMEOUT_SECONDS:
            raise OptionError(
                f"timeout must be above 0 and up to {_MAX_TIMEOUT_SECONDS} seconds, "
                f"not {self.timeout}."
            )
        if self.key_env is not None and not re.fullmatch(rf"{KEY_PREFIX}\w+", self.key_env):
            raise OptionError(
                f"key_env must be the name of a variable that starts with {KEY_PREFIX}, and not "
                "the key itself. The service sends no other variable to another server."
            )

    def stage(self, host: Host, rank: int) -> Stage:
        """Return the stage that asks the server, for this rank of a model."""
        return _RemoteStage(self, host, rank)

    def describe(self, names: dict[str, str]) -> dict[str, Any]:
        """Return where and how the server is asked, for a model's description."""
        return {"url": self.url, "remote_model": self.model, "protocol": self.protocol}


class _RemoteStage(Stage):
    """The stage that scores rows by sending them to a remote ensemble."""

    def __init__(self, ensemble: Remote, host: Host, rank: int) -> None:
        """Work out how the server's classes are put in the order of the model `host`."""
        self._ensemble = ensemble
        self._model_schema = host.schema
        self._rank = rank
        self._class_order = host.target.locate(ensemble.target)

    def score(self, batch: Batch, positions: Ints) -> None:
        """Ask about the rows at these positions, and write the answers into the batch.

        If the batch has no way to ask, or the server fails, the rows are left without an answer.
        That counts as rejecting them.
        """
        if batch.ask is None:
            return
        reply = batch.ask(self._ensemble, self._model_schema, batch.rows[positions])
        if reply is None:
            return
        means, variance = reply
        batch.means[positions, self._rank] = means[:, self._class_order]
        batch.variance[positions, self._rank] = variance
