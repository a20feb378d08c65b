"""What a model says about some rows."""

from dataclasses import dataclass, field

import numpy as np

from demur.core.arrays import Array, Flags, Floats, Ints

UNCERTIFIED = "uncertified"
# Why a row was answered as it was. All from "low_conf" on are rejections.
REASONS = (None, "ultimate", "low_conf", "ambiguous", "unfamiliar", UNCERTIFIED)


@dataclass(slots=True)
class Decision:
    """The answers to some rows, with one entry in each array for each row, or for each group.

    Reading an attribute that belongs to the other task raises `AttributeError`, and so does
    reading `group`, `rows` or `left_out` of a decision on single rows.

    Attributes
    ----------
    label : ndarray of shape (n_rows,)
        For classification, the class. A rejected row has a best guess.
    probabilities : ndarray of shape (n_rows, n_classes)
        For classification, each class's probability, in the order of `classes_`.
    value, lower, upper : ndarray of shape (n_rows,)
        For regression, the predicted value and the ends of its 90% interval.
    rejected : ndarray of bool
        Whether the row should go to a person.
    reason : ndarray of str or None
        "low_conf", "ambiguous", "unfamiliar" or "uncertified" for a rejected row, "ultimate" for
        one that the ultimate ensemble answered, and otherwise None.
    winner : ndarray of str
        The name of the ensemble that answered.
    variance, conf : ndarray of float
        How far the winner's members disagree, and CONF, which is the inverse of that.
    situation : ndarray of str, or None
        "known", "later" or "new" for each row, if the model's training rows had entities or a time.
    unknown_categories : dict
        For each row that has any, its position and `{column: text}`.
    unfamiliar_texts : dict
        For each row that was rejected for its free text, its position and `{column: fault}`. The
        fault is "empty", "unknown_words" or, with an encoder, "off_topic".
    group, rows : ndarray
        For groups, each one's name and its number of rows.
    left_out : dict
        For groups, the position of each that has unfamiliar rows, and the positions of those rows.
    """

    variance: Floats
    conf: Floats
    winner: Array
    rejected: Flags
    reason: Array
    means: Floats  # [rows, outputs]: the probabilities, or the value
    label_index: Ints  # the label's position among the classes
    winner_index: Ints  # the winner's rank from 0; the blend comes after the last rank
    reason_index: Ints  # the position in REASONS
    accepted_by: Flags  # [rows, ensembles]: whether each one that was computed accepts the row
    shares: Floats  # [rows, ensembles]: each one's part in the answer
    rule: str = "known"  # the name of its rule, or of the most cautious among several
    rule_of_row: Array | None = None  # the name of each row's rule, where rows have situations
    situation: Array | None = None
    unknown_categories: dict[int, dict[str, str]] = field(default_factory=dict)
    unfamiliar_texts: dict[int, dict[str, str]] = field(default_factory=dict)
    label: Array = field(init=False, repr=False, compare=False)
    probabilities: Floats = field(init=False, repr=False, compare=False)
    value: Floats = field(init=False, repr=False, compare=False)
    lower: Floats = field(init=False, repr=False, compare=False)
    upper: Floats = field(init=False, repr=False, compare=False)
    group: Array = field(init=False, repr=False, compare=False)
    rows: Ints = field(init=False, repr=False, compare=False)
    left_out: dict[int, list[int]] = field(init=False, repr=False, compare=False)

    def __len__(self) -> int:
        return len(self.conf)

    def rule_names(self) -> Array:
        """Return the name of the rule under which each row was decided."""
        if self.rule_of_row is None:
            return np.full(len(self), self.rule, object)
        return self.rule_of_row
