import numpy as np
import pytest

from demur import EnsembleClassifier
from demur.core.data.encoding import encode
from demur.core.errors import InputError, MismatchError, OptionError
from demur.core.formats.model_file import read_model
from demur.core.records import to_bytes
from tests.samples import loans

X, y = loans(500, seed=9)


def said(model):
    answers = model.answers(encode(model.schema, X))
    return {
        name: (answers.means[:, k].tobytes(), answers.variance[:, k].tobytes())
        for k, name in enumerate(model.policy.order)
    }


@pytest.fixture(scope="module")
def narrow():
    """Two of the columns, in another order, with a category that the model never saw."""
    X, y = loans(200, seed=2)
    X = X[["home", "debt"]].replace("other", "boat")
    return EnsembleClassifier(
        hidden=(4,), n_members=8, epochs=10, noise=0.1, weight_decay=1e-4, random_state=0
    ).fit(X, y)


@pytest.mark.parametrize("rank", [None, 1, 3])
@pytest.mark.parametrize("rows", [(), (X,), (X, y)], ids=["none", "unlabelled", "labelled"])
def test_the_others_stay_bit_identical(loan_model, narrow, rank, rows):
    wider = read_model(to_bytes(loan_model.add("new", narrow, *rows, rank=rank)))
    assert wider.policy.order.index("new") + 1 == (rank or len(wider.ensembles))
    assert said(wider).items() > said(loan_model).items()
    assert wider.policy.thresholds.items() > loan_model.policy.thresholds.items()
    assert wider.policy.floor == loan_model.policy.floor
    assert (wider.quality is None) == (not rows)
    assert wider.remove("new").policy == loan_model.policy
    assert wider.remove("new").quality == loan_model.quality


def test_a_newcomer_answers_as_it_does_alone(loan_model, narrow):
    rows = X.replace("rent", "boat")
    wider = loan_model.add("new", narrow)
    means = wider.answers(encode(wider.schema, rows)).means[:, -1]
    np.testing.assert_allclose(means, narrow.predict_proba(rows), atol=1e-6)


@pytest.mark.parametrize("rate", [0.1, 0.5])
def test_unlabelled_rows_set_the_newcomers_own_rate(loan_model, extra_model, rate):
    threshold = loan_model.add("new", extra_model, X, ensemble_reject_rate=rate).policy.thresholds
    assert (extra_model.decide(X).conf < threshold["new"]).mean() == pytest.approx(rate, abs=0.01)


def test_labelled_rows_show_the_effect_and_only_suggest_a_rank(loan_model, narrow):
    wider, result = loan_model.add_with_effect("weak", narrow, X, y)
    assert result.before.reject_rate == loan_model.decide(X).rejected.mean()
    assert result.after.reject_rate == wider.decide(X).rejected.mean()
    assert result.after.accepted_error <= result.before.accepted_error
    assert result.suggested_rank == len(wider.ensembles)
    assert "were not used" in loan_model.add_with_effect("weak", narrow, *loans())[1].notes[0]


def test_replacing_keeps_the_rank_and_leaves_the_committee_alone(loan_model, extra_model):
    name = loan_model.policy.order[-1]
    replaced = loan_model.add(name, extra_model)
    assert replaced.policy.order == loan_model.policy.order
    assert said(replaced)[name] != said(loan_model)[name]
    assert said(replaced)["committee"] == said(loan_model)["committee"]
    assert said(read_model(to_bytes(loan_model.remove(name)))).items() < said(loan_model).items()


def test_a_promoted_ensemble_takes_rows(loan_model):
    order = loan_model.policy.order[::-1]
    for model in (loan_model.with_policy(order=order), loan_model.remove("committee")):
        assert (model.decide(X).winner == model.policy.order[0]).mean() > 0.7
        assert model.decide(X).rejected.mean() < 0.35


def test_any_change_voids_the_certificate(loan_model, extra_model):
    certified = loan_model.calibrate(X, y, max_error=0.2)
    assert certified.certificate
    assert certified.add("new", extra_model).certificate is None
    assert certified.remove(certified.policy.order[-1]).certificate is None
    assert certified.with_policy(guard=False).certificate is None


def test_thresholds_set_by_hand_clear_the_dial_and_can_be_saved(loan_model):
    model = loan_model.with_policy(thresholds={"committee": np.float32(3)}, floor=0)
    assert read_model(to_bytes(model)).policy.thresholds["committee"] == 3
    assert model.reject_rate is None
    assert model.quality.reject_rate < loan_model.quality.reject_rate


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"colour": 1},
        {"order": "committee"},
        {"order": ["committee", 1]},
        {"thresholds": {"nobody": 1}},
        {"thresholds": {"committee": float("nan")}},
        {"thresholds": None},
        {"floor": 2},
        {"guard": "false"},
        {"strategy": "vote"},
        {"ultimate": "nobody"},
        {"costs": {"ugly": 2}},
    ],
)
def test_a_bad_policy_is_refused(loan_model, fields):
    with pytest.raises(OptionError):
        loan_model.with_policy(**fields)


def test_bad_additions_and_removals_are_refused(loan_model, extra_model, price_model):
    for name, options in [("committee", {}), ("a b", {}), ("new", {"rank": 99})]:
        with pytest.raises(OptionError):
            loan_model.add(name, extra_model, **options)
    with pytest.raises(MismatchError, match="classes differ"):
        loan_model.add("new", price_model)
    with pytest.raises(InputError, match="lacks the column 'debt'"):
        loan_model.add("new", extra_model, X.drop(columns="debt"))
    with pytest.raises(OptionError, match="only ensemble"):
        extra_model.remove(extra_model.policy.order[0])
    with pytest.raises(OptionError, match="ultimate"):
        loan_model.with_policy(ultimate="committee").remove("committee")
