"""ONNX files are wired to a model's columns and classes, and unsound ones are refused."""

import pickle
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import helper, numpy_helper
from skl2onnx import to_onnx
from sklearn.compose import make_column_transformer
from sklearn.ensemble import BaggingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from demur.core.data.encoding import encode
from demur.core.ensembles.base import score_alone
from demur.core.ensembles.onnx import validation
from demur.core.ensembles.onnx.importing import import_graphs
from demur.core.ensembles.onnx.parsing import parse
from demur.core.ensembles.onnx.probe import probe
from demur.core.errors import DemurError, MismatchError, MissingExtraError, ModelFileError
from tests.joining.graphs import WEIGHTS, external, linear, named, votes
from tests.samples import loans, prices

X, y = loans(40, seed=5)


def import_for(model, *protos, **options):
    """Import ONNX models for this model's columns and classes. Return the ensemble and notes."""
    files = [proto.SerializeToString() for proto in protos]
    return import_graphs(files, model.schema, model.target, **options)


def answers(model, ensemble, X=X):
    """Return the means and variances that the ensemble alone gives the rows."""
    return score_alone(ensemble, model.schema)(encode(model.schema, X))


@pytest.mark.parametrize("rows", [1, 2, 3, 40])
@pytest.mark.parametrize(
    "protos",
    [
        [named()],
        [named(members_first=False)],
        [named(batch=1)],
        [named(weights=member) for member in WEIGHTS],
        [
            named(weights=WEIGHTS[:2]),
            named(weights=WEIGHTS[2, ::-1, ::-1], columns=["debt", "age"], classes=["good", "bad"]),
        ],
    ],
)
def test_every_layout_gives_the_members_mean_and_variance(loan_model, protos, rows):
    ensemble, notes = import_for(loan_model, *protos)
    means, variance = answers(loan_model, ensemble, X[:rows])
    np.testing.assert_allclose(means, votes(X[:rows]).mean(axis=0), atol=1e-6)
    np.testing.assert_allclose(variance, 2 * votes(X[:rows]).var(0, ddof=1).sum(1), atol=1e-6)
    assert not notes


def test_regression_members_lie_along_an_axis(price_model):
    weights = WEIGHTS[:, :, 1].T.copy()
    proto = linear(weights, "Identity", columns=["age", "debt"])
    means, variance = answers(price_model, import_for(price_model, proto)[0], prices(40)[0])
    values = prices(40)[0][["age", "debt"]].to_numpy() @ weights
    np.testing.assert_allclose(means[:, 0], values.mean(axis=1), atol=1e-5)
    np.testing.assert_allclose(variance, values.var(axis=1, ddof=1), atol=1e-5)


@pytest.mark.parametrize("zipmap", [True, False])
def test_a_plain_export_is_matched_by_its_own_names(loan_model, zipmap):
    def as_trained(X):
        """Return the columns as the estimator knows them: capitalised, and in float32."""
        return X[["home", "debt"]].assign(home=X.home.str.title(), debt=X.debt.astype(np.float32))

    steps = make_column_transformer((OneHotEncoder(), ["home"]), remainder="passthrough")
    estimator = make_pipeline(steps, BaggingClassifier(LogisticRegression(), 2)).fit(
        as_trained(X), y
    )
    proto = to_onnx(estimator, as_trained(X), options={BaggingClassifier: {"zipmap": zipmap}})
    ensemble, notes = import_for(loan_model, proto)
    # This encoder refuses a category that it does not know.
    with_unknown_home = X.assign(home=X.home.mask(X.index == 7, "boat"))
    expected = estimator.predict_proba(as_trained(X))
    expected[7] = np.nan
    np.testing.assert_allclose(
        answers(loan_model, ensemble, with_unknown_home)[0], expected, atol=1e-5
    )
    assert not notes


def test_a_graph_on_some_columns_fits_a_model_that_left_a_column_out(loan_model):
    schema = replace(loan_model.schema, unused={"customer_id": len(loan_model.schema.names)})
    ensemble, _ = import_graphs([named().SerializeToString()], schema, loan_model.target)
    ensemble.check()
    means, _ = score_alone(ensemble, schema)(encode(schema, X))
    np.testing.assert_allclose(means, votes(X).mean(axis=0), atol=1e-6)


def test_an_order_is_never_assumed_in_silence(loan_model):
    with pytest.raises(MismatchError, match="`columns`"):
        import_for(loan_model, linear())
    assert "taken as bad, good" in import_for(loan_model, linear(), columns=["age", "debt"])[1][0]
    ensemble, notes = import_for(loan_model, linear(np.ones((4, 2), np.float32)))
    assert "model's order" in notes[0]
    with pytest.raises(MismatchError, match="'home' as a number"):
        answers(loan_model, ensemble)


@pytest.mark.parametrize(
    ("proto", "cause"),
    [
        (named(last="Identity"), "not probabilities"),
        (named(last="Sigmoid"), "not probabilities"),
        (named(last="RandomUniformLike"), "not probabilities"),
        (named(last="Nonsense"), "cannot load"),
        (named(last="Loop"), "may never end"),
        (named(weights=WEIGHTS * np.nan), "hold NaN"),
        (named(weights=WEIGHTS + np.inf), "gives NaN"),
        (named(classes=["yes", "no"]), "classes differ"),
        (named(weights=np.ones((2, 3), np.float32)), "classes differ"),
        (named(columns=["age", "height"]), "'height'"),
        (named(columns=["age"]), "reads 2 columns"),
    ],
)
def test_unsound_graphs_are_refused(loan_model, proto, cause):
    with pytest.raises(DemurError, match=cause):
        probe(import_for(loan_model, proto)[0], loan_model.schema, loan_model.schema.typical[None])


@pytest.mark.parametrize("place", ["initializer", "attribute", "subgraph", "function", "sparse"])
def test_external_data_is_refused_wherever_it_stands(place):
    proto = named()
    tensor = external(numpy_helper.from_array(WEIGHTS, "hidden"))
    constant = helper.make_node("Constant", [], ["c"], value=tensor)
    if place == "initializer":
        proto.graph.initializer.append(tensor)
    elif place == "attribute":
        proto.graph.node.append(constant)
    elif place == "subgraph":
        branch = helper.make_graph([], "branch", [], [], [tensor])
        proto.graph.node.append(helper.make_node("If", ["X"], ["i"], then_branch=branch))
    elif place == "function":
        proto.functions.append(helper.make_function("own", "f", [], ["c"], [constant], []))
    else:
        proto.graph.sparse_initializer.add().values.CopyFrom(tensor)
    with pytest.raises(ModelFileError, match="external data"):
        parse(proto.SerializeToString())


def test_a_pickle_is_named(loan_model):
    with pytest.raises(ModelFileError, match="pickle"):
        parse(pickle.dumps(LogisticRegression()))


@given(st.data())
def test_damaged_bytes_raise_only_our_errors(loan_model, data):
    content = bytearray(named().SerializeToString())
    for _ in range(data.draw(st.integers(1, 3))):
        content[data.draw(st.integers(0, len(content) - 1))] = data.draw(st.integers(0, 255))
    try:
        ensemble, _ = import_graphs([bytes(content)], loan_model.schema, loan_model.target)
    except DemurError:
        return
    ensemble.check()


@pytest.mark.system
def test_validation_tries_the_graphs_inside_a_model(loan_model, monkeypatch):
    model = loan_model.add("graph", import_for(loan_model, named())[0], X, ensemble_reject_rate=0.2)
    validation.validate_graphs(model.schema, model.ensembles)
    unsound = replace(
        model.ensembles["graph"], graphs=import_for(model, named(last="Relu"))[0].graphs
    )
    with pytest.raises(ModelFileError, match=r"'graph' is refused.*not probabilities"):
        validation.validate_graphs(model.schema, model.ensembles | {"graph": unsound})
    monkeypatch.setattr(validation, "TIMEOUT_SECONDS", 0.01)
    with pytest.raises(ModelFileError, match="did not answer within"):
        validation.validate_graphs(model.schema, model.ensembles)
    validation.validate_graphs(loan_model.schema, loan_model.ensembles)


def test_a_probe_that_dies_is_a_refusal(loan_model, monkeypatch):
    monkeypatch.setattr(sys, "executable", "false")
    with pytest.raises(ModelFileError, match="crashed"):
        validation.validate_graphs(loan_model.schema, {"graph": import_for(loan_model, named())[0]})


def test_without_the_extra_the_error_says_how_to_get_it(loan_model, monkeypatch):
    model = loan_model.add("graph", import_for(loan_model, named())[0], X, ensemble_reject_rate=0.2)
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    monkeypatch.delitem(sys.modules, "demur.core.ensembles.onnx.runtime")
    with pytest.raises(MissingExtraError, match="'onnx' extra"):
        replace(model).decide(X)
