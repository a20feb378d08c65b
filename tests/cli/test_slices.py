"""Figures by a column's values and by class."""

import re
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import precision_recall_fscore_support, roc_auc_score

from demur.core.deciding.slices import slices_of
from tests.samples import loans, write_loans

X, Y = loans(600, seed=5)
REGION = np.array(["north", "<b>south", None])[np.arange(600) % 3]


def test_auc_precision_and_recall_are_scikit_learns(loan_model):
    found, d = loan_model.evaluate(X, Y), loan_model.decide(X)
    assert found.auc == pytest.approx(roc_auc_score(Y, d.probabilities[:, 1]), abs=1e-5)
    expected = precision_recall_fscore_support(Y[~d.rejected], d.label[~d.rejected])
    for name, values in zip(("precision", "recall"), expected, strict=False):
        assert [getattr(own, name) for own in found.classes.values()] == pytest.approx(values)


def test_a_slice_has_the_figures_of_its_own_rows(loan_model):
    slices = loan_model.evaluate(X.assign(region=REGION), Y, by=["region", "age"]).slices
    assert list(slices["region"]) == ["north", "<b>south", "(empty)"] and len(slices["age"]) == 5
    own, alone = slices["region"]["north"], loan_model.evaluate(X[::3], Y[::3])
    assert (own.accepted_error, own.reject_rate) == (alone.accepted_error, alone.reject_rate)


@pytest.mark.parametrize(
    "values",
    [
        [f"v{k % 50}" for k in range(200)],
        [0] * 150 + list(range(50)),
        [None] * 3,
        ["(empty)", None],
    ],
)
def test_every_row_is_in_one_slice(values):
    parts = slices_of(values)
    assert len(parts) <= 31 and (np.sum(list(parts.values()), axis=0) == 1).all()


def test_the_command_and_its_report_show_slices(demur, loan_model):
    loan_model.save("m")
    write_loans(rows=600, seed=5, region=REGION, label=Y.mask(np.arange(600) < 30))
    out = demur("evaluate m loans.csv --by region --by income --report r.html").out
    assert re.search(r"north +190 ", out) and "bad missed" in out and "AUC" in out
    assert "&lt;b&gt;south" in Path("r.html").read_text()
    assert "'nowhere'" in demur("evaluate m loans.csv --by nowhere", fails=True).error


def test_train_says_when_it_has_learnt_nothing(demur):
    write_loans(rows=300, label=loans(300, seed=9)[1])
    line = "train loans.csv -o m --ensemble standard --solver ridge"
    assert "better than always answering" in demur(line).out
    write_loans(rows=300)
    assert "better than" not in demur(line).out
