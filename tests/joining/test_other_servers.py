"""Servers of the Open Inference Protocol differ where it is silent."""

import math
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from demur.app.serving.remote import RemoteAsker
from demur.core.data.encoding import encode
from demur.core.ensembles.base import Profile
from demur.core.ensembles.foreign import select_columns
from demur.core.ensembles.remote import Remote
from demur.core.tasks import Target
from tests.joining.elsewhere import by_debt, listening, tensor
from tests.samples import loans, records

X = loans(300, seed=4)[0]
X.loc[7, "home"] = None
INCOMPLETE = X.isna().any(axis=1).to_numpy()
CHANCE_OF_BAD = 1 / (1 + np.exp(-8 * X.debt.to_numpy()))


def cells(body):
    """Return all the values in an Open Inference Protocol request, as one list."""
    return [cell for column in body["inputs"] for cell in column["data"]]


def triton(handler, body):
    """Answer as Triton does, which takes NaN but no null, and has a `max_batch_size`."""
    if None in cells(body):
        handler.reply({"error": "attempt to access JSON non-number as double"}, 400)
    elif body["inputs"][0]["shape"][0] > 16:
        handler.reply({"error": "inference request batch-size must be <= 16 for 'm'"}, 400)
    else:
        by_debt(handler, body)


def refusing(status, when):
    """Return a server's behaviour: to answer with `status` if `when(body)`, and else normally."""

    def behave(handler, body):
        if when(body):
            handler.reply({"error": "no"}, status)
        else:
            by_debt(handler, body)

    return behave


def has_nan(body):
    """Say whether a request spells any missing value as NaN."""
    return any(cell != cell for cell in cells(body))


def has_missing(body):
    """Say whether a request has a missing value, in any spelling."""
    return has_nan(body) or None in cells(body) or "" in cells(body)


# How each server behaves, and a mask of the rows that it cannot answer (False for none).
SERVERS = {
    "triton": (triton, False),
    "strict JSON": (refusing(400, has_nan), False),
    "an unstated limit": (refusing(413, lambda body: body["inputs"][0]["shape"][0] > 50), False),
    "no gaps": (refusing(500, has_missing), INCOMPLETE),
    "one bad row": (refusing(422, lambda body: X.debt[5] in cells(body)), X.index == 5),
}


@pytest.fixture
def asking(loan_model):
    """Yield a stand-in server, and a function that asks it about `X` with changes to `Remote`."""
    with listening() as stand_in, closing(RemoteAsker([stand_in.place])) as ask:
        schema = loan_model.schema
        target = Target.of(None, ("good", "bad"))
        remote = Remote(schema, target, Profile.unknown(), stand_in.url, "m", "oip", 30.0)

        def fetch(**changes):
            return ask.fetch(replace(remote, **changes), schema, encode(schema, X))

        yield stand_in, fetch


@pytest.mark.parametrize("server", SERVERS)
def test_each_row_that_a_server_can_answer_is_answered(asking, server):
    stand_in, fetch = asking
    stand_in.behave, failing = SERVERS[server]
    means, variance = fetch()
    np.testing.assert_allclose(means[:, 1], np.where(failing, np.nan, CHANCE_OF_BAD))
    assert (np.isnan(variance) == failing).all() and len(stand_in.seen) < 60


def test_what_triton_has_shown_is_remembered(asking):
    stand_in, fetch = asking
    stand_in.behave = triton
    fetch()
    stand_in.seen.clear()
    fetch()
    assert len(stand_in.seen) == math.ceil(len(X) / 16)


def test_nan_in_a_matrix_and_in_the_reply_fails_its_row_alone(asking, loan_model):
    def behave(handler, body):
        if None in cells(body):
            return triton(handler, body)
        share = np.array(cells(body)) * 0 + 0.25
        return handler.reply({"outputs": [tensor("p", np.column_stack([share, 1 - share]))]})

    stand_in, fetch = asking
    stand_in.behave = behave
    means, _ = fetch(schema=select_columns(loan_model.schema, ["income"]), input="x")
    np.testing.assert_array_equal(means[:, 0], X.income * 0 + 0.25)


def test_an_output_that_must_be_asked_for_is_asked_for(asking):
    def behave(handler, body):
        name = body.get("outputs", [{"name": "predict"}])[0]["name"]
        handler.reply({"outputs": [tensor(name, np.full((len(X), 2), 0.5))]})

    stand_in, fetch = asking
    stand_in.behave = behave
    assert (fetch(output="probabilities")[0] == 0.5).all()


@pytest.mark.parametrize("output", [None, "probabilities"])
def test_a_demur_keeps_its_rejections_whichever_output_is_named(api, loan_model, output):
    schema = loan_model.schema
    decision = loan_model.decide(X)
    remote = Remote(
        schema,
        loan_model.target,
        Profile.unknown(),
        url=api.url,
        model="loans",
        protocol="oip",
        timeout=30.0,
        key_env="DEMUR_REMOTE_KEY_SELF",
        output=output,
    )
    _, variance = api.service.ask.fetch(remote, schema, encode(schema, X))
    assert decision.rejected.any()
    np.testing.assert_array_equal(variance, np.where(decision.rejected, np.nan, decision.variance))


def test_a_data_frame_gets_a_column_for_each_class(client, loan_model):
    rows = records(X)
    inputs = [
        {"name": name, "shape": [len(X), 1], "datatype": "BYTES", "data": [r[name] for r in rows]}
        for name in X
    ]
    request = {"parameters": {"content_type": "pd"}, "inputs": inputs}
    outputs = client.post("/v2/models/loans/infer", json=request).json()["outputs"]
    frame = {output["name"]: output["data"] for output in outputs}
    assert {len(column) for column in frame.values()} == {len(X)}
    shares = np.column_stack([frame["p_bad"], frame["p_good"]])
    np.testing.assert_array_equal(shares, loan_model.decide(X).probabilities)
    assert client.get("/v2").json()["extensions"] == ["binary_tensor_data"]
