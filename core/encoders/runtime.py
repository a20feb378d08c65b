"""Run a sentence encoder with `tokenizers` and ONNX Runtime.

Each text has a run to itself. In a batch it would be padded to the longest text, and a quantised
graph would scale it by the largest value in any of them, so its neighbours would move its answer.
"""

import threading
from collections.abc import Callable
from weakref import WeakValueDictionary

import numpy as np

from demur.core.arrays import Floats
from demur.core.encoders.encoder import Encoder, EncoderSettings, Pooling
from demur.core.errors import MissingExtraError, ModelFileError

try:
    import tokenizers

    from demur.core.ensembles.onnx.runtime import load_session
except ImportError as error:
    raise MissingExtraError("A text encoder", "text") from error

_CHARACTERS_PER_TOKEN = 40  # far above any language's mean; bounds the tokenizer's work on a text
_INPUTS = ("input_ids", "attention_mask", "token_type_ids", "position_ids")
_INPUT_TYPES = {"tensor(int64)": np.int64, "tensor(int32)": np.int32}
POOLED_OUTPUT = "sentence_embedding"  # a graph with this output has done its own pooling
_LEAST_LENGTH = 1e-12  # so that a vector of zeros can be normalised

# Each takes the vectors of one text's tokens, as [tokens, width].
_POOLINGS: dict[Pooling, Callable[[Floats], Floats]] = {
    "mean": lambda vectors: vectors.mean(axis=0),
    "cls": lambda vectors: vectors[0],
    "max": lambda vectors: vectors.max(axis=0),
    "mean_sqrt_len_tokens": lambda vectors: vectors.sum(axis=0) / len(vectors) ** 0.5,
    "weightedmean": lambda vectors: np.average(vectors, 0, np.arange(1, len(vectors) + 1)),
    "lasttoken": lambda vectors: vectors[-1],
}


class LoadedEncoder:
    """An encoder's tokenizer and graph, which several threads may use at once."""

    def __init__(self, graph: bytes, tokenizer: bytes, settings: EncoderSettings) -> None:
        """Check and load the bytes of an ONNX file and of a tokenizer.json."""
        self._settings = settings
        self._tokenizer = _compile_tokenizer(tokenizer, settings.max_tokens)
        self._session = load_session(graph)
        self._input_types = {}
        for graph_input in self._session.get_inputs():
            if graph_input.name not in _INPUTS or graph_input.type not in _INPUT_TYPES:
                raise ModelFileError(
                    f"Its graph has the input {graph_input.name!r}, a {graph_input.type}. A "
                    f"sentence encoder takes only integers, named {', '.join(_INPUTS)}."
                )
            self._input_types[graph_input.name] = _INPUT_TYPES[graph_input.type]
        outputs = [output.name for output in self._session.get_outputs()]
        self._output = POOLED_OUTPUT if POOLED_OUTPUT in outputs else outputs[0]

    def embed(self, text: str) -> Floats | None:
        """Return a text's embedding as float32 [width], or None if the text has no tokens."""
        tokens = self.tokens(text)
        return self.embed_tokens(tokens) if tokens else None

    def tokens(self, text: str) -> list[int]:
        """Return the ids of the tokens that are read of a text, with any special ones."""
        settings = self._settings
        text = settings.prompt + text[: settings.max_tokens * _CHARACTERS_PER_TOKEN].strip()
        if settings.lower_case:
            text = text.lower()
        valid_text = text.encode(errors="replace").decode()  # JSON can carry lone surrogates
        return self._tokenizer.encode(valid_text).ids

    def embed_tokens(self, tokens: list[int]) -> Floats:
        """Run the graph on one text's tokens, and return its embedding as float32 [width]."""
        count = len(tokens)
        values = (tokens, [1] * count, [0] * count, range(count))
        inputs = {
            name: np.array([row], self._input_types[name])
            for name, row in zip(_INPUTS, values, strict=True)
            if name in self._input_types
        }
        try:
            output = np.asarray(self._session.run([self._output], inputs)[0], np.float64)
        except Exception as error:  # the runtime's errors share no narrower base
            raise ModelFileError(f"The encoder fails on a text of {count} tokens.") from error
        if output.ndim == 3 and output.shape[:2] == (1, count):
            embedding = _POOLINGS[self._settings.pooling](output[0])
        elif output.ndim == 2 and len(output) == 1:
            embedding = output[0]
        else:
            raise ModelFileError(
                f"The encoder's output has the shape {list(output.shape)}. It must be "
                "[texts, tokens, width] or [texts, width]."
            )
        if not np.isfinite(embedding).all():
            raise ModelFileError("The encoder gives NaN or infinity for a text.")
        if self._settings.normalise:
            embedding = embedding / max(float(np.sqrt(np.square(embedding).sum())), _LEAST_LENGTH)
        return embedding.astype(np.float32)

    def try_out(self) -> int:
        """Return the width of the embeddings, after showing that any text will get one.

        The graph must take the last token of the vocabulary, and the longest text that is read.
        """
        last_token = max(self._tokenizer.get_vocab().values(), default=0)
        short_text = [last_token] * 2
        first, again = self.embed_tokens(short_text), self.embed_tokens(short_text)
        if not np.array_equal(first, again):
            raise ModelFileError("Its embeddings are random. Export it in inference mode.")
        if self.embed_tokens([last_token] * self._settings.max_tokens).shape != first.shape:
            raise ModelFileError("The width of its embeddings depends on the length of the text.")
        return len(first)


def _compile_tokenizer(content: bytes, max_tokens: int) -> tokenizers.CompiledTokenizer:
    """Return the tokenizer in a tokenizer.json, set to cut long texts and to pad none."""
    try:
        tokenizer = tokenizers.Tokenizer.from_str(content.decode())
        tokenizer.padding = None
        tokenizer.truncation = tokenizers.Truncation(max_length=max_tokens)
        return tokenizer.compile()
    except ValueError as error:
        raise ModelFileError(f"Its tokenizer.json cannot be read: {error}") from error


_LOADED: WeakValueDictionary[str, LoadedEncoder] = WeakValueDictionary()  # by the encoder's digest
_LOADING = threading.Lock()  # so that threads which start together load one copy


def load_shared(encoder: Encoder) -> LoadedEncoder:
    """Return the running form of an encoder, which is loaded only if no model has it yet."""
    with _LOADING:
        loaded = _LOADED.get(encoder.digest)
        if loaded is None:
            files = encoder.graph.tobytes(), encoder.tokenizer.tobytes()
            loaded = _LOADED[encoder.digest] = LoadedEncoder(*files, encoder.settings)
        return loaded
