"""The process in which `validation` tries an encoder, so that a crash harms nothing else."""

from demur.core.encoders.encoder import Encoder
from demur.core.ensembles.onnx.validation import serve_probe
from demur.core.errors import ModelFileError

# Words, digits, other scripts and long runs, on which a faulty tokenizer would fail or hang.
_TEXTS = ("My card has not arrived.", "Größe 12,5 — 卡 😀 \x00", "a" * 10_000, "a ! " * 2500)


def probe(encoder: Encoder) -> None:
    """Run an encoder on made-up texts, and raise if it misbehaves."""
    try:
        if encoder.loaded.try_out() != encoder.width:
            raise ModelFileError(f"Its embeddings do not have {encoder.width} values.")
        for text in _TEXTS:
            encoder.loaded.embed(text)
    except ModelFileError as error:
        raise ModelFileError(f"The encoder {encoder.name!r} is refused. {error}") from error


if __name__ == "__main__":
    serve_probe(Encoder, probe)
