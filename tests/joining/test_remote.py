"""A remote ensemble is asked only where it is allowed and needed, and a failure only rejects."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from demur.app.serving import remote as asking
from demur.app.serving.remote import HostError, RemoteAsker
from demur.core.data.encoding import encode
from demur.core.ensembles.base import Profile
from demur.core.ensembles.foreign import select_columns
from demur.core.ensembles.remote import Remote
from demur.core.errors import OptionError
from demur.core.records import to_bytes
from demur.core.tasks import Target
from tests.altered import with_predictor
from tests.joining.elsewhere import listening, tensor
from tests.samples import loans

X, _ = loans(300, seed=4)


@pytest.fixture
def stand_in():
    """Yield a stand-in for another server, which records its requests in `seen`."""
    with listening() as server:
        yield server


@pytest.fixture
def ask(stand_in):
    """Yield an asker that may contact the stand-in and nothing else."""
    with closing(RemoteAsker([stand_in.place])) as asker:
        yield asker


@pytest.fixture
def remote(loan_model, stand_in):
    """Return a remote ensemble on the stand-in, whose classes are in the model's reverse order."""
    target = Target.of(None, ("good", "bad"))
    return Remote(loan_model.schema, target, Profile.unknown(), stand_in.url, "m", "oip", 5.0)


def test_it_is_asked_only_about_rows_that_reach_it(loan_model, remote, stand_in, ask):
    wider = loan_model.add("far", remote, X, ask=ask, ensemble_reject_rate=0.2)
    before = loan_model.decide(X)
    stand_in.seen.clear()
    after = wider.decide(X, ask=ask)
    reached = before.rejected & (before.reason != "unfamiliar")
    ((path, _, body),) = stand_in.seen
    assert path == "/v2/models/m/infer"
    assert sorted(body["inputs"][2]["data"]) == sorted(X.debt[reached])
    won = after.winner == "far"
    assert won.any() and not (won & ~reached).any()
    assert (after.label[won] == np.where(X.debt[won] > 0, "bad", "good")).all()
    wider.decide(X[~before.rejected], ask=ask)
    assert len(stand_in.seen) == 1


def drip(handler, _):
    """Send a header that never ends, one byte at a time, so that no single read times out."""
    handler.wfile.write(b"HTTP/1.1 200 OK\r\nx: ")
    while not handler.server.done.wait(0.02):
        handler.wfile.write(b"x")


def replying_with(make):
    """Return a server's behaviour: to reply with the one tensor `make(number of rows)`."""

    def behave(handler, body):
        row_count = body["inputs"][0]["shape"][0]
        handler.reply({"outputs": [tensor("p", make(row_count))]})

    return behave


# How each faulty server behaves, and what the log must then say.
FAULTS = {
    "slow": (lambda handler, _: handler.server.done.wait(), "no answer within"),
    "dripping": (drip, "no answer within"),
    "hangs up": (lambda handler, _: None, "cannot be reached"),
    "error": (lambda handler, _: handler.reply(b"secret", 500), "status 500"),
    "redirect": (
        lambda handler, _: handler.reply(b"", 307, location=handler.server.url),
        "not followed",
    ),
    "not JSON": (lambda handler, _: handler.reply(b"<secret>"), "malformed"),
    "other JSON": (lambda handler, _: handler.reply({"outputs": "secret"}), "malformed"),
    "huge": (lambda handler, _: handler.reply(b" " * 200_000), "over the limit"),
    "a row short": (replying_with(lambda n: np.full((n - 1, 2), 0.5)), "not [rows, 2]"),
    "three classes": (replying_with(lambda n: np.full((n, 3), 1 / 3)), "not [rows, 2]"),
    "raw scores": (replying_with(lambda n: np.full((n, 2), 3.0)), "not probabilities"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_failure_counts_as_rejecting_and_is_logged(
    loan_model, remote, stand_in, ask, fault, caplog, monkeypatch
):
    wider = loan_model.add("far", remote, X, ask=ask, ensemble_reject_rate=0.2)
    if "within" in FAULTS[fault][1]:
        hasty = replace(wider.ensembles["far"], timeout=0.2)
        wider = with_predictor(wider, ensembles=wider.ensembles | {"far": hasty})
    monkeypatch.setattr(asking, "MAX_REPLY_BYTES", 100_000)
    stand_in.seen.clear()
    stand_in.behave, cause = FAULTS[fault]
    after = wider.decide(X, ask=ask)
    before = loan_model.decide(X)
    assert (after.rejected == before.rejected).all()
    assert (after.probabilities == before.probabilities).all()
    assert cause in caplog.text and "secret" not in caplog.text
    # A status of 500 may be the fault of one row, so further requests look for that row.
    assert len(stand_in.seen) == 1 or (fault == "error" and len(stand_in.seen) < 50)


def test_a_server_that_is_down_counts_as_rejecting(loan_model, remote, stand_in, ask, caplog):
    stand_in.shutdown()
    stand_in.server_close()
    assert ask(remote, loan_model.schema, encode(loan_model.schema, X)) is None
    assert "cannot be reached" in caplog.text


def test_a_demur_that_rejects_counts_as_rejecting(loan_model, remote, stand_in, ask):
    def behave(handler, body):
        sure = {"probabilities": {"bad": 0.01, "good": 0.99}, "variance": 1e-4}
        handler.reply({"predictions": [sure | {"rejected": r["debt"] > 0} for r in body["rows"]]})

    stand_in.behave = behave
    remote = replace(remote, protocol="demur")
    wider = loan_model.add("far", remote, X, ensemble_reject_rate=0, ask=ask).with_policy(floor=0)
    wider = wider.with_policy(thresholds=dict.fromkeys(loan_model.policy.order, 1e13), guard=False)
    decision = wider.decide(X, ask=ask)
    assert (decision.rejected == (X.debt > 0)).all()
    assert set(decision.label[~decision.rejected]) == {"good"}
    assert wider.quality.reject_rate == (X.debt > 0).mean()


def test_a_matrix_goes_in_the_stated_order_and_members_come_back(loan_model, remote, stand_in, ask):
    votes = np.random.default_rng(0).dirichlet([1, 1], (3, 5))
    stand_in.behave = replying_with(lambda _: votes)
    sent_schema = select_columns(loan_model.schema, ["age", "debt"])
    remote = replace(remote, schema=sent_schema, input="x", columns=("debt", "age"))
    means, variance = ask(remote, loan_model.schema, encode(loan_model.schema, X[:3]))
    assert (
        stand_in.seen[0][2]["inputs"][0]["data"] == X[["debt", "age"]][:3].values.ravel().tolist()
    )
    np.testing.assert_allclose(means, votes.mean(axis=1))
    np.testing.assert_allclose(variance, 2 * votes.var(axis=1, ddof=1).sum(axis=1))


def test_a_port_off_the_list_is_never_contacted(loan_model, remote, ask):
    with listening() as unlisted:
        stray = replace(remote, url=unlisted.url)
        for asker in (ask, RemoteAsker([])):
            with pytest.raises(HostError, match=f"{unlisted.place} is not on the allow-list"):
                asker.check(stray)
            assert asker(stray, loan_model.schema, encode(loan_model.schema, X)) is None
        assert not unlisted.seen


def test_only_variables_meant_for_it_are_sent(loan_model, remote, stand_in, ask, monkeypatch):
    monkeypatch.setenv("DEMUR_REMOTE_KEY_FAR", "s3cret")
    wider = loan_model.add(
        "far", replace(remote, key_env="DEMUR_REMOTE_KEY_FAR"), X, ask=ask, ensemble_reject_rate=0.2
    )
    assert stand_in.seen[0][1]["authorization"] == "Bearer s3cret"
    assert b"s3cret" not in to_bytes(wider)
    for fields in (
        {"key_env": "DEMUR_ADMIN_KEY"},
        {"url": f"http://me:s3cret@{stand_in.place}"},
        {"url": f"{stand_in.url}/?key=s3cret"},
        {"model": "../admin"},
    ):
        with pytest.raises(OptionError) as refusal:
            ask.check(replace(remote, **fields))
        assert "s3cret" not in str(refusal.value)


def test_it_works_under_cra_only_and_never_first(loan_model, remote, ask):
    with pytest.raises(OptionError, match="never at rank 1"):
        loan_model.add("far", remote, X, rank=1, ask=ask)
    with pytest.raises(OptionError, match="only under cra"):
        loan_model.add("far", remote, X, ask=ask, ensemble_reject_rate=0.2).with_policy(
            strategy="wta"
        )
