"""How long a model takes over the free text of some rows, which their number does not tell."""

import string
import time

import numpy as np

from demur.core.arrays import Floats
from demur.core.data.encoding import encode
from demur.core.data.rows import Rows
from demur.core.free_text.terms import MOST_CHARACTERS
from demur.core.model import Model

_TIMED_WORDS = 100  # long enough to outweigh a call's overhead, and within most encoders' length
_WORD_LETTERS = 4


class TextWork:
    """Estimates the seconds that each row's texts take, from timing the model on a made-up text."""

    def __init__(self, model: Model) -> None:
        """Time the model, which must be warm and have a column of free text."""
        schema = model.schema
        self._columns = schema.free_text_columns
        shape = (_TIMED_WORDS, _WORD_LETTERS)
        letters = np.random.default_rng(0).choice(list(string.ascii_lowercase), shape)
        for words in (letters[:1], letters):  # the first run loads the kernels that read words
            text = " ".join(map("".join, words))
            # The texts differ, or one embedding would serve all the columns.
            texts = {name: f"{j} {text}" for j, name in enumerate(schema.free_text)}
            rows = encode(schema, [schema.example() | texts])
            start = time.thread_time()
            for scorer in model.scorers.values():
                scorer.local(rows)
            seconds = (time.thread_time() - start) / len(model.scorers)
        self._seconds_per_character = seconds / self._characters(rows)[0]

    def seconds(self, rows: Rows) -> Floats:
        """Return the seconds [rows] that reading each row's free text may take."""
        return np.asarray(self._seconds_per_character * self._characters(rows))

    def _characters(self, rows: Rows) -> Floats:
        """Return how many characters of free text are read of each row, as [rows]."""
        characters = np.zeros(len(rows))
        if rows.unseen is not None:
            for column in self._columns:
                lengths = [len(text or "") for text in rows.unseen[:, column].tolist()]
                characters += np.minimum(lengths, MOST_CHARACTERS)
        return characters
