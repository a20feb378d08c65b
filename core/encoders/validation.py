"""Try an uploaded encoder in a separate process first, as any other ONNX graph is."""

from collections.abc import Iterable

from demur.core.encoders.encoder import Encoder
from demur.core.ensembles.onnx.validation import run_probe


def validate_encoders(encoders: Iterable[Encoder]) -> None:
    """Raise a `ModelFileError` unless each encoder loads, and gives any text a sound embedding."""
    for encoder in encoders:
        # Without the extra, this raises a clear error here, where the probe would seem to crash.
        import demur.core.encoders.runtime  # noqa: F401

        run_probe("demur.core.encoders.probe", encoder)
