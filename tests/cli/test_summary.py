"""What `train` says first and last, and how it explains figures that seem to disagree."""

from dataclasses import replace

import pytest

from demur.app.cli.admin.model_output import print_model
from demur.app.cli.summary import print_summary
from demur.app.report import write_report
from demur.app.serving.description import describe
from tests.samples import loans


def summary_of(model, capsys):
    print_summary(model)
    return capsys.readouterr().out.strip().splitlines()


def test_three_figures_come_first_and_the_ensembles_last(loan_model, capsys):
    lines, quality = summary_of(loan_model, capsys), loan_model.quality
    assert lines[0] == (
        f"On new rows, expect it to reject {quality.reject_rate:.1%} and to be wrong on "
        f"{quality.accepted_error:.1%} of the rest, against {quality.error:.1%} if it answered all."
    )
    names = list(quality.ensembles)
    assert [line.split()[0] for line in lines[-len(names) - 1 :]] == ["ensemble", *names]


def test_a_regression_leads_with_its_rmse(price_model, capsys):
    first_line = summary_of(price_model, capsys)[0]
    assert f"an RMSE of {price_model.quality.accepted_error:.4g} on the rest" in first_line


@pytest.mark.parametrize(("expected_error", "explained"), [(0.21, True), (0.19, False)])
def test_an_expected_error_above_the_certified_one_is_explained(
    loan_model, expected_error, explained, capsys, tmp_path
):
    X, y = loans(400, seed=5)
    model = loan_model.calibrate(X, y, max_error=0.2)
    quality = replace(model.quality, accepted_error=expected_error)
    model = replace(model, rules={"known": replace(model.row_rule, quality=quality)})

    summary = "\n".join(summary_of(model, capsys))
    print_model(describe("loans", 1, model))
    write_report(tmp_path / "card.html", model, X, y, trained_on=False)
    for text in (summary, capsys.readouterr().out, (tmp_path / "card.html").read_text()):
        assert ("is above the certified one because" in text) == explained
