"""Print the comparison of two versions."""

from collections.abc import Sequence

from demur.app.cli.admin.model_output import print_risks
from demur.app.cli.terminal import say, table
from demur.app.formatting import figure
from demur.app.schemas.comparison import Difference, RowComparison
from demur.app.schemas.monitor import Comparison, ShadowComparison
from demur.app.schemas.predictions import Prediction
from demur.app.serving.wording import agreements, comparison_verdict, paired_figures

_SHOWN_DIFFERENCES = 10  # so that the whole comparison fits on a screen


def print_comparison(comparison: Comparison) -> None:
    """Print both versions' figures, how often they agree, which is better, and some differences."""
    first, second = comparison.first, comparison.second
    print_risks("version", [(first.model, first), (second.model, second)], comparison.task)
    say([""])
    counts = [(words, f"{count:,}") for words, count in agreements(comparison)]
    table((f"of {comparison.rows:,} rows", "rows"), counts)
    if isinstance(comparison, ShadowComparison) and comparison.skipped:
        say([f"The shadow fell behind or failed, and skipped {comparison.skipped:,} more."])
    _print_paired_results(comparison)
    if isinstance(comparison, RowComparison) and comparison.differences:
        _print_differences(comparison.differences, first.model, second.model)


def _print_paired_results(comparison: Comparison) -> None:
    """Print each figure of both versions with the better one's name, if there were labels."""
    if comparison.paired is None:
        return
    first, second = comparison.first.model, comparison.second.model
    winners = {"first": first, "second": second, None: "noise"}
    rows = [
        (words, show(paired.first), show(paired.second), winners[paired.better])
        for words, paired, show in paired_figures(comparison)
    ]
    say([""])
    table((f"on {comparison.paired.rows:,} labelled rows", first, second, "better"), rows)
    say([comparison_verdict(comparison)])


def _print_differences(differences: Sequence[Difference], first: str, second: str) -> None:
    """Print the first rows on which the two named versions differ. Contradictions come first."""
    ordered = sorted(differences, key=lambda difference: difference.kind != "disagree")
    rows = [
        (difference.row, _answer(difference.first), _answer(difference.second), difference.truth)
        for difference in ordered[:_SHOWN_DIFFERENCES]
    ]
    say([""])
    table(("row", first, second, "truth"), rows)
    if len(differences) > len(rows):
        say([f"  and {len(differences) - len(rows):,} more; --output writes them all"])


def _answer(prediction: Prediction) -> str:
    """Word a decision for a table: the answer and who gave it, or why the row was rejected."""
    if prediction.rejected:
        return f"rejected ({prediction.reason})"
    answer = figure(prediction.value) if prediction.label is None else prediction.label
    return f"{answer} ({prediction.winner})"
