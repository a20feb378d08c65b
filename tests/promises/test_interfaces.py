"""The same promises from the commands, the client and the routes."""

import re
from pathlib import Path

import pandas as pd
import pytest

from demur import load
from demur.app.client import ServiceError
from tests.cli.conftest import demur  # noqa: F401
from tests.joining.conftest import api  # noqa: F401
from tests.promises.samples import dated, visits
from tests.samples import loans, write_loans

# ruff: noqa: F811
QUICK = "--ensemble scaled --solver trees"


def write(path, X, y):
    X.assign(label=y).to_csv(path, index=False)


@pytest.mark.parametrize(("name", "option"), [("ref", ""), ("patient", "--ignore patient")])
def test_train_says_what_it_found(demur, name, option):
    X, y = visits()
    write("v.csv", X.rename(columns={"ref": name}), y)
    out = demur(f"train v.csv {QUICK} {option}").out
    assert "in 150 groups" in out and f"Rows that share '{name}' are kept together" in out
    assert re.search(r"among accepted rows +[\d.]+% +\([\d.]+% to [\d.]+%\)", out)
    assert "kept together" not in demur(f"train v.csv {QUICK} -o b --independent").out


def test_a_time_can_be_named(demur):
    X, y = dated()
    write("t.csv", X.assign(on=X.index[::-1] // 10), y)
    assert "period after 89" in demur(f"train t.csv {QUICK} --time on").out


def test_a_target_and_a_budget_are_one_command(demur):
    write_loans(rows=2000)
    out = demur(f"train loans.csv {QUICK} --max-miss bad=0.08 --reject-rate 0.15").out
    assert "at most 8% of 'bad' rows are accepted under another label" in out
    assert re.search(r"costs \d+ false alarms", out)
    assert load("loans.demur").quality.reject_rate < 0.15


def test_a_live_model_takes_a_target_and_keeps_it_in_the_registry(api, demur):
    write_loans("fresh.csv", 1500, seed=8)
    out = demur("calibrate loans --max-miss bad=0.03 --reject-rate 0.1 --rows fresh.csv").out
    assert "at most 3% of 'bad' rows" in out and "false alarms" in out
    api.export("loans", 2, "out.demur")
    assert (
        load("out.demur").policy.class_weights
        == api.describe("loans")["policy"]["class_weights"]
        != {}
    )


def test_the_service_finds_the_groups_in_a_file_and_knows_its_own(api, demur):
    write("v.csv", *visits())
    write("new.csv", *visits(200, 1, 1000))
    demur(f"train v.csv {QUICK} --push visits")
    assert api.calibrate("visits", "new.csv", max_error=0.45)["certificate"]["rows"] == 200
    again = pd.read_csv("v.csv").assign(a=lambda rows: rows.a + 0.01)
    # Known people certify a rule of their own, unless their rows pass for those of new ones.
    with pytest.raises(ServiceError, match="their groups, were trained on"):
        api.calibrate("visits", again.drop(columns="ref"), groups=[*again.ref], max_error=0.45)


def test_the_report_speaks_of_the_file_that_it_was_given(demur, loan_model):
    loan_model.save("m")
    (X, y), (seen, known) = loans(900, seed=5), loans()
    write("mixed.csv", pd.concat([X, seen[:100]]), [*y[::-1], *known[:100]])
    out = demur("evaluate m mixed.csv --report r.html").out
    error = re.search(r"among accepted rows +([\d.]+%)", out)[1]
    page = Path("r.html").read_text()
    assert f"Error among accepted rows</dt><dd>{error}" in page
    for text in (out, page):
        assert "About 10% of these rows" in text and "contradict the expected error" in text


def test_a_target_named_like_an_entity_is_not_the_groups(api, demur):
    for path, (X, y) in {"t.csv": loans(600), "new.csv": loans(600, seed=8)}.items():
        X.assign(subject=y).to_csv(path, index=False)
    demur(f"train t.csv --target subject {QUICK} -o m --push topics")
    model, new = load("m"), pd.read_csv("new.csv")
    inputs, labels = new.drop(columns="subject"), new.subject.to_numpy()
    expected = model.evaluate(inputs, labels).ranges
    for rows in (new, new.rename(columns={"subject": "patient"})):
        assert model.evaluate(rows, labels).ranges == expected
        assert model.calibrate(rows, labels, max_error=0.3).certificate.rows == 600
    for rows in ("new.csv", new):
        assert api.calibrate("topics", rows, max_error=0.3)["certificate"]["rows"] == 600
    assert "one group" not in demur("evaluate m new.csv").out

    new.assign(patient=new.index // 2).to_csv("visits.csv", index=False)
    for line in ("evaluate m visits.csv", "calibrate topics --max-error 0.3 --rows visits.csv"):
        assert "Rows that share 'patient' count as one group" in demur(line).out
