import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from demur import ICMClassifier, load
from demur.app.batch.inputs import Inputs
from demur.app.batch.training_data import ColumnChoices, read_training_data
from demur.core.errors import DemurError
from tests.samples import loans, prices, write_loans

QUICK = "--ensemble standard --solver ridge --members 10"


def test_the_command_gives_the_model_that_python_gives(demur):
    write_loans()
    out = demur("train loans.csv --members 8 --seed 3").out
    model = load("loans.demur")
    assert model.digest == ICMClassifier(n_members=8, random_state=3).fit(*loans(200)).model_.digest
    assert re.search(r"income +number .* missing", out)
    assert re.search(r"home +text +3 categories", out)
    for name, ensemble in model.quality.ensembles.items():
        assert re.search(rf"{name} +{ensemble.error:.1%}", out)
    assert re.search(rf"among accepted rows +{model.quality.accepted_error:.1%}", out)
    assert re.search(rf"always answering 'good' +{model.quality.baseline:.1%}", out)
    assert "Warning" not in out


def test_identifiers_are_left_out_and_a_leak_is_called_out(demur):
    X, y = loans(200)
    codes = [f"{n:04d}" for n in range(200)]
    write_loans(
        code=codes,
        row=range(200),
        userId=np.arange(200) % 70 * 977,
        blank="",
        late=(y == "bad") * X.age,
    )
    out = demur(f"train loans.csv {QUICK}").out
    assert load("loans.demur").schema.input_names == (*X.columns, "late")
    assert re.findall(r"(\w+) +left out +looks like", out) == ["code", "row"]
    assert re.search("userId +identifier +70 values; no input", out)
    assert re.findall(r"'(\w+)' alone gives 'label' away", out) == ["late"]
    demur(f"train loans.csv {QUICK} -o other.demur --use row --ignore LATE --text age")
    schema = load("other.demur").schema
    assert schema.input_names == (*X.columns, "row")
    assert "age" in schema.categories


def test_regression_is_inferred_and_can_be_overruled(demur):
    X, y = prices(200)
    X.assign(price=y, cents=y * 100, grade=y.rank() // 50).to_csv("p.csv", index=False)
    out = demur(f"train p.csv --target price {QUICK}").out
    assert "Task: regression of 'price'" in out
    assert "'cents' alone gives" in out
    assert "pass --task regression" in demur(f"train p.csv --target grade -o a {QUICK}").out
    assert load("a").target.classes == (0, 1, 2, 3, 4)
    demur(f"train p.csv --target grade --task regression -o a {QUICK}")
    assert load("a").target.task == "regression"


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["01", "1"], ("01", "1")),
        (["-1", "1.0"], (-1, 1)),
        (["TRUE", "FALSE"], (False, True)),
        (["yes", "no", "NA", ""], ("no", "yes")),
        ([*["yes"] * 30, "no", "Yes."], ("no", "yes")),
        (["Aa", "AA"], ("AA", "Aa")),
    ],
)
def test_labels_keep_their_type(labels, classes, tmp_path):
    write_loans(tmp_path / "t.csv", 64, label=np.resize(labels, 64))
    found = read_training_data(Inputs(tmp_path / "t.csv"), ColumnChoices())[0].target.classes
    assert repr(found) == repr(classes)


def test_groups_and_weights_come_from_columns_or_a_meta_file(tmp_path):
    roles = {"who": np.arange(200) // 4, "w": np.arange(200) % 2 + 1}
    write_loans(tmp_path / "one.csv", **roles)
    X, y = loans(200)
    X.to_csv(tmp_path / "X.csv", index=False)
    pd.DataFrame(roles | {"label": y}).to_csv(tmp_path / "meta.csv", index=False)
    apart = Inputs(tmp_path / "X.csv", meta=tmp_path / "meta.csv")
    for inputs in (Inputs(tmp_path / "one.csv"), apart):
        data, _ = read_training_data(inputs, ColumnChoices(group="who", weight="w"))
        assert data.schema.input_names == tuple(X.columns)
        np.testing.assert_array_equal(data.groups, roles["who"])
        assert data.dependence.grouped_by == "who"
        np.testing.assert_allclose(data.weights, roles["w"] / 1.5, rtol=1e-6)


def test_one_code_among_numbers_is_mentioned(tmp_path):
    write_loans(
        tmp_path / "t.csv",
        100,
        zip=["01067", *["53111", "80331", "10115"] * 33],
        price_index=np.arange(100) // 2,
    )
    inputs = Inputs(tmp_path / "t.csv")
    data, left_out = read_training_data(inputs, ColumnChoices())
    assert "01067" in data.schema.categories["zip"]
    assert inputs.notes == ["Row 1, column 'zip': '01067' is a code, so the column is text."]
    assert not left_out


def test_a_total_row_is_no_example(tmp_path):
    X, y = prices(50)
    table = X.assign(label=y)
    table.loc[50] = {"home": "Total", "label": y.sum()}
    table.to_csv(tmp_path / "t.csv", index=False)
    assert len(read_training_data(Inputs(tmp_path / "t.csv"), ColumnChoices())[0]) == 50


def test_the_cost_advised_for_a_class_never_predicted_helps(demur):
    rng = np.random.default_rng(0)
    write_loans(rows=600, label=np.where(rng.random(600) < 0.05, "bad", "good"))
    advice = re.search(r"--cost bad=\d+", demur(f"train loans.csv {QUICK}").out)[0]
    assert load("loans.demur").quality.classes["bad"].predicted == 0
    assert "--cost" not in demur(f"train loans.csv -o b {QUICK} {advice}").out
    assert load("b").quality.classes["bad"].predicted > 0


def test_a_certificate_is_shown_or_nothing_is_written(demur):
    write_loans(rows=600)
    assert "cannot be certified" in demur(f"train loans.csv {QUICK} --max-error 0.001", True).error
    assert not Path("loans.demur").exists()
    assert "at most 25% of accepted" in demur(f"train loans.csv {QUICK} --max-error 0.25").out
    assert load("loans.demur").certificate.max_error == 0.25


def test_a_single_ensemble_joins_a_model(demur, loan_model):
    write_loans()
    demur("train loans.csv --ensemble ranks --members 8")
    assert loan_model.add("new", load("loans.demur")).policy.order[-1] == "new"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("absent.csv", "absent.csv: No such file"),
        ("loans.csv --target outcome", "loans.csv: There is no column 'outcome'.*--target"),
        ("loans.csv --ignore nope", "no column 'nope'"),
        ("loans.csv --target one", "one class"),
        ("loans.csv --task regression", "Row 1, column 'label'"),
        ("loans.csv --signal", "'home' does not hold numbers"),
        ("loans.csv --weight debt", "column 'debt': give a weight"),
        ("loans.csv --cost bad", "--cost takes NAME=NUMBER"),
        ("loans.csv --cost worse=2", "'worse'"),
        ("loans.csv --reject-rate 0.1 --max-error 0.1", "only one of"),
        ("loans.csv --ensemble nope", "must be one of"),
        ("loans.csv -o loans.csv", "would replace"),
        ("loans.csv -o no/where.demur", "folder that exists"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(arguments, message, demur):
    write_loans(one="same")
    assert re.search(message, demur(f"train {arguments}", fails=True).error)
    assert [path.name for path in Path().iterdir()] == ["loans.csv"]


def test_a_model_is_replaced_only_on_request(demur):
    write_loans()
    Path("loans.demur").write_text("earlier")
    assert "-o loans.demur to replace" in demur("train loans.csv", fails=True).error
    assert Path("loans.demur").read_text() == "earlier"


def test_a_failed_push_keeps_the_model(demur, monkeypatch):
    class Leaving:
        def push(self, name, model):
            raise DemurError("The service went away.")

    monkeypatch.setattr("demur.app.cli.train._service", lambda name: Leaving())
    X, y = loans(100)
    X.assign(label=y).to_csv("loans.csv", index=False)
    error = demur("train loans.csv --members 4 --push loans", fails=True).error
    (rescued,) = Path().glob("loans-*.demur")
    assert rescued.name in error and load(rescued).target.keys == ("bad", "good")


def test_the_model_is_pushed_even_if_its_summary_cannot_be_printed(demur, monkeypatch):
    pushed = []

    class Recording:
        def push(self, name, model):
            pushed.append(name)
            return {"version": 1}

    def print_to_a_full_disk(model):
        raise OSError("No space left on device")

    monkeypatch.setattr("demur.app.cli.train._service", lambda name: Recording())
    monkeypatch.setattr("demur.app.cli.summary.print_summary", print_to_a_full_disk)
    write_loans()
    assert "No space" in demur(f"train loans.csv {QUICK} --push loans", fails=True).error
    assert pushed == ["loans"]


def test_the_cascade_is_shown_and_can_be_left_out(demur):
    write_loans(rows=600)
    out = demur("train loans.csv --seed 0").out
    assert f"spares about {load('loans.demur').work_saved:.0%} of the committee" in " ".join(
        out.split()
    )
    out = demur("train loans.csv --seed 0 --no-cascade -o plain.demur").out
    assert "cascade" not in out and load("plain.demur").policy.order[0] == "committee"
