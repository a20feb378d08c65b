"""What `demur train` says about the encoder that reads free text, or about the lack of one."""

from demur.core.datasets.training_set import TrainingSet
from demur.core.encoders.encoder import SUGGESTED, Encoder
from demur.core.free_text.embedded import encoded_columns

_SAMPLED_TEXTS = 1000  # of a column; enough for the share that is cut


def encoder_lines(data: TrainingSet, encoder: Encoder | None) -> list[str]:
    """Say how the encoder reads the texts and how many it cuts, or else suggest one."""
    if not data.schema.free_text or data.schema.signal:
        return []
    if encoder is None:
        return [f"Free text is read by its words. --encoder {SUGGESTED} reads its meaning too."]
    settings = encoder.settings
    lines = [
        f"The encoder {encoder.name} reads up to {settings.max_tokens:,} tokens of a text, with "
        f"{settings.pooling} pooling."
    ]
    for column in encoded_columns(data):
        texts = [text for text in data.rows.values(data.schema, column) if text]
        sample = texts[:: max(1, len(texts) // _SAMPLED_TEXTS)]
        cut = sum(len(encoder.loaded.tokens(text)) >= settings.max_tokens for text in sample)
        if cut:
            lines.append(
                f"In {data.schema.names[column]!r}, {cut / len(sample):.1%} of the texts reach "
                "that length. Their ends are read by their words alone."
            )
    return lines
