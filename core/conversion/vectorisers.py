"""Make the ONNX form of a text vectoriser find the words that scikit-learn finds."""

import re
from typing import Any

from sklearn.feature_extraction.text import CountVectorizer

from demur.core.conversion.steps import nested_steps
from demur.core.errors import OptionError

# Python's classes of characters cover all of Unicode, and those of ONNX Runtime only ASCII. This is
# what Python's hold, in the runtime's syntax.
_CLASSES = {"w": r"\pL\pN_", "d": r"\p{Nd}", "s": r"\t-\r\x1c-\x1f\x85\p{Z}"}
# A pattern for whole runs of word characters, such as the default one. It needs no boundaries.
_WHOLE_WORDS = re.compile(r"\\b((?:\\w)+(?:[+*]|\{\d+,\}))\\b")
_PIECE = re.compile(r"\\.|\[(?:\\.|[^\\\]])+\]")  # an escape, or a set in brackets


def is_vectoriser(step: Any) -> bool:
    """Say whether a step counts the terms of a text, as `TfidfVectorizer` does too."""
    return isinstance(step, CountVectorizer)


def check_vectorisers(estimator: Any) -> None:
    """Refuse the settings of a vectoriser that skl2onnx accepts, and then converts wrongly."""
    for step in filter(is_vectoriser, nested_steps(estimator)):
        name = type(step).__name__
        if getattr(step, "sublinear_tf", False):
            raise OptionError(f"demur does not convert a {name} with sublinear_tf=True.")
        if step.stop_words and step.analyzer == "word" and step.ngram_range[1] > 1:
            raise OptionError(f"demur does not convert a {name} with both stop_words and n-grams.")


def token_options(estimator: Any) -> dict[int, dict[str, str]]:
    """Return the options for skl2onnx that set each vectoriser's pattern, by the step's `id`."""
    return {
        id(step): {"tokenexp": runtime_pattern(step.token_pattern)}
        for step in filter(is_vectoriser, nested_steps(estimator))
        if step.analyzer == "word" and step.token_pattern
    }


def runtime_pattern(token_pattern: str) -> str:
    r"""Translate a Python pattern into the syntax of ONNX Runtime.

    What has no equal there, such as `\b` beyond ASCII, is left for the probes to judge.
    """
    pattern = token_pattern.removeprefix("(?u)")
    if whole_words := _WHOLE_WORDS.fullmatch(pattern):
        pattern = whole_words[1]
    return _PIECE.sub(lambda piece: _translated(piece[0]), pattern)


def _translated(piece: str) -> str:
    """Return an escape, or a set in brackets, with Python's classes of characters spelt out."""
    if piece.startswith("["):
        return re.sub(r"\\(.)", lambda escape: _CLASSES.get(escape[1], escape[0]), piece)
    letter = piece[1]
    if letter in _CLASSES:
        return f"[{_CLASSES[letter]}]"
    if letter.lower() in _CLASSES:
        return f"[^{_CLASSES[letter.lower()]}]"
    return piece
