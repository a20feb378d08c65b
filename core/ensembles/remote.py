"""An ensemble that is another server's model."""

import re
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, final

from demur.core.arrays import Ints
from demur.core.ensembles.base import Batch, Ensemble, Host, Stage
from demur.core.errors import OptionError
from demur.core.records import require

KEY_PREFIX = "DEMUR_REMOTE_KEY_"

_ADDRESS = re.compile(r"https?://([\w.-]+|\[[0-9a-fA-F:]+\])(:\d{1,5})?(/\w[\w.~-]*)*/?", re.ASCII)
_REMOTE_MODEL = re.compile(r"\w[\w.@-]{0,200}(/versions/\w[\w.-]{0,63})?", re.ASCII)


@final
@dataclass(frozen=True, eq=False)
class Remote(Ensemble):
    """Another server. `key_env` names the variable that holds its key; the key is never stored."""

    url: str
    model: str
    protocol: Literal["demur", "oip"]
    timeout: float
    key_env: str | None = None
    # For `oip` only:
    output: str | None = None  # the tensor of probabilities, or of values
    input: str | None = None  # the name of one [rows, columns] input; None for one input a column
    columns: tuple[str, ...] = ()  # that input's, in its order; empty for the schema's
    datatype: Literal["FP32", "FP64"] = "FP64"

    foreign: ClassVar[bool] = True
    remote: ClassVar[bool] = True

    def check(self) -> None:
        super().check()
        require(set(self.columns) <= set(self.schema.names), "a remote must read known columns")
        if not _ADDRESS.fullmatch(self.url):  # not echoed, since it may hold a password
            raise OptionError(
                "url must look like https://host:port or https://host/prefix, with no user, "
                "password or query. To send a key, name its variable in key_env."
            )
        if not _REMOTE_MODEL.fullmatch(self.model):
            raise OptionError(
                f"{self.model!r} cannot name a remote model. Use a name such as credit, credit@3 "
                "or credit/versions/3."
            )
        if not 0 < self.timeout <= 60:
            raise OptionError(f"timeout must be above 0 and up to 60 seconds, not {self.timeout}.")
        if self.key_env is not None and not re.fullmatch(rf"{KEY_PREFIX}\w+", self.key_env):
            raise OptionError(
                f"key_env must be the name of a variable that starts with {KEY_PREFIX}, and not "
                "the key itself. The service sends no other variable to another server."
            )

    def stage(self, host: Host, rank: int) -> Stage:
        return _Asking(self, host, rank)

    def describe(self, names: dict[str, str]) -> dict[str, Any]:
        return {"url": self.url, "remote_model": self.model, "protocol": self.protocol}


class _Asking(Stage):
    def __init__(self, ensemble: Remote, host: Host, rank: int) -> None:
        self._ensemble, self._schema, self._rank = ensemble, host.schema, rank
        self._order = host.target.locate(ensemble.target)

    def score(self, batch: Batch, which: Ints) -> None:
        reply = batch.ask and batch.ask(self._ensemble, self._schema, batch.rows[which])
        if reply:
            batch.means[which, self._rank] = reply[0][:, self._order]
            batch.variance[which, self._rank] = reply[1]
