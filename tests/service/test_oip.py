"""The Open Inference Protocol, through the real tritonclient and the requests of other clients."""

import json

import numpy as np
import pytest
import tritonclient.http as triton
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from tritonclient.utils import InferenceServerException

from tests.samples import loans, records, waves
from tests.servers import AUTH, Server, upload

# tritonclient writes into the headers that it is given, hence the copies.
OUTPUTS = ["label", "probabilities", "variance", "conf", "winner", "rejected", "reason"]


@pytest.fixture(scope="module")
def server(tmp_path_factory, loan_model, wave_model):
    with Server(tmp_path_factory.mktemp("oip")) as server:
        upload(server.client, "loans", loan_model)
        upload(server.client, "waves", wave_model)
        yield server


@pytest.fixture
def tritonclient(server):
    with triton.InferenceServerClient(server.url.removeprefix("http://")) as client:
        yield client


def tensor(name, values, datatype, **options):
    return triton.InferInput(name, list(values.shape), datatype).set_data_from_numpy(
        values, **options
    )


def test_health_metadata_and_index(tritonclient):
    assert tritonclient.is_server_live() and tritonclient.is_server_ready()
    assert tritonclient.is_model_ready("loans", "1", headers=dict(AUTH))
    assert not tritonclient.is_model_ready("loans", "2", headers=dict(AUTH))
    assert (
        "binary_tensor_data" in tritonclient.get_server_metadata(headers=dict(AUTH))["extensions"]
    )
    told = tritonclient.get_model_metadata("loans", headers=dict(AUTH))
    assert [output["name"] for output in told["outputs"]] == OUTPUTS
    assert [one["datatype"] for one in told["inputs"]] == ["FP64", "FP64", "FP64", "BYTES"]
    index = tritonclient.get_model_repository_index(headers=dict(AUTH))
    assert [(one["name"], one["state"]) for one in index] == [
        ("loans", "READY"),
        ("waves", "READY"),
    ]


@pytest.mark.parametrize("compression", [None, "gzip", "deflate"])
@pytest.mark.parametrize("count", [3, 2000])
def test_tritonclient_at_its_defaults(tritonclient, loan_model, compression, count):
    X = loans(count, seed=2)[0]
    inputs = [tensor(name, X[[name]].to_numpy(), "FP64") for name in ("debt", "age", "income")]
    inputs.append(tensor("home", X[["home"]].to_numpy(object), "BYTES"))
    result = tritonclient.infer(
        "loans", inputs, headers=dict(AUTH), request_compression_algorithm=compression
    )
    expected = loan_model.decide(X)
    assert np.array_equal(result.as_numpy("probabilities"), expected.probabilities)
    assert np.array_equal(result.as_numpy("rejected")[:, 0], expected.rejected)
    assert [text.decode() for text in result.as_numpy("label")[:, 0]] == expected.label.tolist()
    reasons = [text.decode() or None for text in result.as_numpy("reason")[:, 0]]
    assert reasons == expected.reason.tolist()


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("count", [2, 300])
def test_a_matrix_with_chosen_outputs(tritonclient, wave_model, binary, count):
    traces = waves(count, seed=2)[0].astype(np.float32)
    outputs = [triton.InferRequestedOutput("conf", binary_data=binary)]
    inputs = [tensor("rows", traces, "FP32", binary_data=binary)]
    result = tritonclient.infer("waves", inputs, "1", outputs, request_id="7", headers=dict(AUTH))
    assert [output["name"] for output in result.get_response()["outputs"]] == ["conf"]
    assert result.get_response()["id"] == "7"
    assert np.allclose(result.as_numpy("conf")[:, 0], wave_model.decide(traces).conf, rtol=1e-4)


def test_tritonclient_is_told_the_cause(tritonclient):
    with pytest.raises(InferenceServerException, match="3 features"):
        tritonclient.infer("waves", [tensor("rows", np.ones((1, 3)), "FP64")], headers=dict(AUTH))


@pytest.mark.parametrize("count", [40, 3000])
def test_json_as_mlserver_and_kserve_send_it(client, loan_model, count):
    X = loans(count, seed=4)[0]
    rows = [list(row.values()) for row in records(X)]
    by_column = [
        {"name": name, "shape": [count, 1], "datatype": "BYTES" if name == "home" else "FP64"}
        | {"data": [row[j] for row in rows], "parameters": {"content_type": "np"}}
        for j, name in enumerate(X)
    ]
    matrix = {"name": "input-0", "shape": [count, 4], "datatype": "BYTES", "parameters": None}
    for request in (
        {"inputs": by_column},
        {"id": "x", "model_name": "loans", "inputs": [matrix | {"data": rows}], "outputs": None},
        {"inputs": [matrix | {"data": [cell for row in rows for cell in row]}]},
    ):
        outputs = client.post("/v2/models/loans/infer", json=request).json()["outputs"]
        assert [output["name"] for output in outputs] == OUTPUTS
        assert outputs[3]["data"] == loan_model.decide(X).conf.tolist()
    assert client.get("/v2/health/live").json() == {"live": True}
    assert client.get("/v2/health/ready").json() == {"ready": True}


anything = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 40) | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=3), inner, max_size=2)
    ),
    max_leaves=6,
)
tensors = st.fixed_dictionaries(
    {
        "name": st.sampled_from(["age", "rows"]) | anything,
        "shape": st.sampled_from([[1, 4], [4], [0, 4], [2, 2], [0]]) | anything,
        "datatype": st.sampled_from(["FP64", "FP16", "BYTES", "BOOL", "UINT8"]) | anything,
    },
    optional={
        "data": st.lists(anything, min_size=4, max_size=4) | anything,
        "parameters": st.fixed_dictionaries(
            {"binary_data_size": st.sampled_from([4, 8, 32]) | anything}
        ),
    },
)


@settings(max_examples=400, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    inputs=st.lists(tensors, max_size=2),
    outputs=st.none() | anything,
    binary=st.sampled_from([0, 4, 8, 32]).flatmap(
        lambda size: st.binary(min_size=size, max_size=size)
    ),
)
def test_no_tensor_however_odd_fails_the_server(client, inputs, outputs, binary):
    header = json.dumps({"inputs": inputs, "outputs": outputs}).encode()
    length = {"Inference-Header-Content-Length": str(len(header))}
    reply = client.post("/v2/models/loans/infer", content=header + binary, headers=length)
    assert reply.status_code in (200, 400, 413, 422), reply.text
