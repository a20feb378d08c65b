"""A sentence encoder as a model file holds it. The libraries that run it are imported on use."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Literal, final

from demur.core.records import U8, Record, require

if TYPE_CHECKING:
    from demur.core.encoders.runtime import LoadedEncoder

SUGGESTED = "Xenova/all-MiniLM-L6-v2"  # small, openly licensed, and good on English
MOST_TOKENS = 2048  # of a text, whatever the encoder allows; attention grows with their square
MOST_DIMENSIONS = 4096  # of an embedding
FEWEST_TOKENS = 4  # leaves room for a word between the special tokens

# How the tokens' vectors become one, by the names that Sentence Transformers gives the ways.
Pooling = Literal["mean", "cls", "max", "mean_sqrt_len_tokens", "weightedmean", "lasttoken"]


@final
@dataclass(frozen=True)
class EncoderSettings(Record):
    """How an encoder's publisher means it to be run."""

    max_tokens: int  # the rest of a longer text is not encoded
    pooling: Pooling = "mean"
    normalise: bool = True  # whether an embedding is scaled to a length of 1
    lower_case: bool = False
    prompt: str = ""  # goes before every text

    def check(self) -> None:
        """Refuse a length that leaves no room for a word, or that would take too long."""
        in_range = FEWEST_TOKENS <= self.max_tokens <= MOST_TOKENS
        require(in_range, f"an encoder reads {FEWEST_TOKENS} to {MOST_TOKENS} tokens")


@final
@dataclass(frozen=True, eq=False, repr=False)
class Encoder(Record):
    """An ONNX sentence encoder with its tokenizer.

    A model holds each encoder once, and its ensembles and its guard refer to that by its digest.
    """

    name: str  # on the hub, or of its folder
    graph: U8  # the bytes of the ONNX file
    tokenizer: U8  # the bytes of tokenizer.json
    settings: EncoderSettings
    width: int  # the number of values in an embedding

    def __repr__(self) -> str:
        return f"<encoder {self.name}>"

    def check(self) -> None:
        """Refuse an encoder from a file whose sizes are out of range. Its graph is not run."""
        require(self.graph.ndim == self.tokenizer.ndim == 1, "an encoder's files must be bytes")
        require(0 < self.width <= MOST_DIMENSIONS, f"embeddings have 1 to {MOST_DIMENSIONS} values")
        self.settings.check()

    @cached_property
    def loaded(self) -> "LoadedEncoder":
        """The encoder, ready to run. All the models of a process that have it share this."""
        from demur.core.encoders.runtime import load_shared

        return load_shared(self)
