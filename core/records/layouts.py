"""The names that records have in files, wherever they differ from those in the code.

A class that is not listed here is stored under its own name, with all its fields under theirs.
Versions share an ensemble by the hash of its stored form, so that form must never change. To rename
a class or a field, list its old name here. To add a field, give it a default and list it as
optional.
"""

from dataclasses import dataclass, field
from functools import cache


@dataclass(frozen=True)
class Layout:
    """How the records of one class are written.

    `stored_class` is the class's name in files, and `stored_fields` maps the name of a field to its
    name in files. An `optional` field is left out while it has its default value.
    """

    stored_class: str
    stored_fields: dict[str, str] = field(default_factory=dict)
    optional: tuple[str, ...] = ()


LAYOUTS = {
    "Certificate": Layout("Certificate", optional=("max_miss",)),
    "ClassQuality": Layout(
        "ClassQuality", optional=("false_alarms", "precision", "recall", "auc", "ranges")
    ),
    "Classification": Layout("Target"),
    "EarlierGuard": Layout("Guard", optional=("closed", "decisive", "known_words", "traits")),
    "Dependence": Layout("Dependence", optional=("runs", "knows_entities")),
    "EarlierModel": Layout("Model", optional=("tied_by", "histograms", "group_policy")),
    "Ensemble": Layout("Ensemble", optional=("provenance",)),
    "EnsembleQuality": Layout("EnsembleQuality", optional=("ranges",)),
    "Graph": Layout("Graph", {"missing": "gap"}, optional=("lower_cased",)),
    "Guard": Layout("GuardWithFeatures"),
    "KnownWords": Layout("KnownWords", optional=("topic",)),
    "Levels": Layout("Levels", optional=("persistence", "recent_means")),
    "Model": Layout("ModelWithRules"),
    "Onnx": Layout("Onnx", optional=("error_model",)),
    "Policy": Layout("Policy", optional=("class_weights", "early", "hands_over")),
    "Predictor": Layout("Predictor", optional=("monotonic", "encoders")),
    "Profile": Layout("Profile", {"variance_offset": "cushion"}, optional=("reach",)),
    "Quality": Layout(
        "Quality",
        optional=(
            "cost",
            "accepted_cost",
            "baseline_cost",
            "auc",
            "ranges",
            "warnings",
            "slices",
            "situations",
            "weighted",
        ),
    ),
    "Reference": Layout(
        "Reference", optional=("backtest", "tied", "voters", "stretch", "naive_error", "weights")
    ),
    "Regression": Layout("Target"),
    "Schema": Layout(
        "Schema",
        {"free_text": "prose"},
        optional=(
            "unused",
            "free_text",
            "channels",
            "extras",
            "stems",
            "words",
            "gap_codes",
            "flags",
            "rare_categories",
            "entity",
        ),
    ),
    "Similarities": Layout("Similarities", {"gamma": "sharpness"}),
    "Sonogram": Layout("Sonogram", optional=("absolute",)),
    "Target": Layout("Target", optional=("least", "most")),
    "TermScores": Layout("Wording"),
    "Traits": Layout("Traits", optional=("noise_test",)),
    "Trained": Layout("Trained", {"inverse_temperature": "sharpness"}),
}


@cache
def layout_of(record_class: type) -> Layout:
    """Return the layout of a class, which includes what is listed for the classes above it."""
    stored_fields: dict[str, str] = {}
    optional: tuple[str, ...] = ()
    for ancestor in record_class.__mro__:
        if listed := LAYOUTS.get(ancestor.__name__):
            stored_fields |= listed.stored_fields
            optional += listed.optional
    name = record_class.__name__
    stored_class = LAYOUTS[name].stored_class if name in LAYOUTS else name
    return Layout(stored_class, stored_fields, optional)
