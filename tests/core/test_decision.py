"""The decision against a slow, literal version of the paper's eq. 9 to 13."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

from demur import EnsembleClassifier, ICMClassifier
from demur.core.data.encoding import encode
from demur.core.deciding.answers import Answers
from demur.core.deciding.decider import Decider
from demur.core.deciding.policy import Policy
from demur.core.deciding.profiles import QUANTILES
from demur.core.deciding.rule import Rule
from demur.core.ensembles.base import Ensemble, Profile
from demur.core.ensembles.steps import apply_steps
from demur.core.ensembles.trained import Committee
from demur.core.tasks import Target
from tests.samples import loans

NAMES = ("a", "b", "c")


def slow_decision(policy, references, means, variances, unfamiliar):
    costs = np.array([policy.costs.get(label, 1) for label in "xyz"])
    conf = [1 / max(variance, 1e-12) for variance in variances]
    sure = [c >= policy.thresholds[name] for c, name in zip(conf, policy.order, strict=True)]
    clear = [max(p * costs / (p @ costs)) >= policy.floor for p in means]
    accepting = [k for k in range(3) if sure[k] and clear[k]]
    reason, k = None, 0
    if not accepting and policy.ultimate:
        reason, k = "ultimate", policy.order.index(policy.ultimate)
    elif not accepting:
        reason = "ambiguous" if sure[0] else "low_conf"
    elif policy.strategy == "wta":
        k = max(accepting, key=lambda k: np.interp(conf[k], references[k], range(QUANTILES)))
    else:
        k = accepting[0]
    winner, shares, variance = policy.order[k], means[k], variances[k]
    if accepting and policy.strategy == "weighted":
        alpha = np.array([policy.priors.get(policy.order[k], 1) for k in accepting])
        beta = np.exp(-variances[accepting] / policy.temperature)
        votes = alpha * beta / (alpha @ beta)
        winner, shares, variance = "blend", votes @ means[accepting], votes @ variances[accepting]
    reason = "unfamiliar" if unfamiliar and policy.guard else reason
    return "xyz"[np.argmax(shares * costs)], shares, variance, winner, reason


@given(
    seed=st.integers(0, 10_000),
    strategy=st.sampled_from(["cra", "wta", "weighted"]),
    floor=st.sampled_from([0, 0.5, 0.7]),
    costs=st.sampled_from([{}, {"y": 4.0}]),
    ultimate=st.sampled_from([None, "b"]),
    guard=st.booleans(),
)
def test_the_rule_on_random_answers(loan_model, seed, strategy, floor, costs, ultimate, guard):
    rng, target = np.random.default_rng(seed), Target.of(None, tuple("xyz"))
    references = np.array([np.geomspace(0.9, 10 ** (3 + k), QUANTILES) for k in range(3)])
    ensembles = {
        n: Ensemble(loan_model.schema, target, Profile(r))
        for n, r in zip(NAMES, references, strict=True)
    }
    thresholds = dict(zip(NAMES, rng.uniform(0, 60, 3).tolist(), strict=True))
    policy = Policy(NAMES, thresholds, floor, strategy, costs, ultimate, guard, {"c": 3.0}, 0.05)
    answers = Answers(
        rng.dirichlet(np.ones(3), (30, 3)), 10 ** rng.uniform(-3, 0, (30, 3)), rng.random(30) < 0.2
    )
    decision = Decider(Rule("known", policy), ensembles, target)(answers)
    for i in range(30):
        label, shares, variance, winner, reason = slow_decision(
            policy, references, *(part[i] for part in answers[:3])
        )
        assert (decision.label[i], decision.winner[i], decision.reason[i]) == (
            label,
            winner,
            reason,
        )
        assert decision.rejected[i] == (reason not in (None, "ultimate"))
        assert np.allclose([*decision.probabilities[i], decision.variance[i]], [*shares, variance])
        assert decision.conf[i] == pytest.approx(1 / variance)


def test_nan_never_accepts_and_a_tie_with_the_threshold_does(loan_model):
    model = loan_model.calibrate(reject_rate=0)
    count = len(model.ensembles)
    policy = replace(model.policy, thresholds=dict.fromkeys(model.policy.order, 1e12))
    means, variance = np.tile([1.0, 0.0], (2, count, 1)), np.zeros((2, count))
    variance[1] = np.nan
    decision = Decider(Rule("known", policy), model.ensembles, model.target)(
        Answers(means, variance, np.zeros(2, bool))
    )
    assert decision.reason.tolist() == [None, "low_conf"]


def member_probabilities(ensemble, cells):
    """[members, rows, classes], one network at a time; a member is the mean of its restarts."""
    shared, members = apply_steps(ensemble.steps, cells), []
    for member in ensemble.members:
        own = apply_steps(member.steps, cells, shared)
        scores = np.array([apply_steps(chain, cells, own) for chain in member.restarts], float)
        soft = softmax(ensemble.inverse_temperature * scores, axis=2)
        members.append((soft if ensemble.link == "softmax" else scores).mean(axis=0))
    return np.array(members)


def test_every_ensemble_gives_its_members_mean_and_variance(loan_model):
    rows = encode(loan_model.schema, loans(150, seed=7)[0])
    answers = loan_model.answers(rows)
    for k, name in enumerate(loan_model.policy.order):
        ensemble = loan_model.ensembles[name]
        parts = ensemble.weights if isinstance(ensemble, Committee) else {ensemble.digest: 1}
        votes = sum(
            w * member_probabilities(loan_model.predictor.by_digest[d], rows.cells)
            for d, w in parts.items()
        )
        assert np.allclose(answers.means[:, k], votes.mean(axis=0), atol=1e-5)
        assert np.allclose(
            answers.variance[:, k], 2 * votes.var(axis=0, ddof=1).sum(axis=1), atol=1e-6
        )


def test_the_papers_rule_as_printed():
    experts = [
        (
            name,
            EnsembleClassifier(name, (8,), n_restarts=2, noise=0.1, weight_decay=0.01, epochs=10),
        )
        for name in ("standard", "ranks", "bins")
    ]
    fitted = ICMClassifier(ensembles=experts, committee=False, n_members=10, random_state=0).fit(
        *loans(300)
    )
    reference, fresh = loans(200, seed=1)[0], loans(200, seed=2)[0]
    model = fitted.calibrate(reference, ensemble_reject_rate=0.2).with_policy(guard=False)

    def opinions(name, X):
        outputs = member_probabilities(model.ensembles[name], encode(model.schema, X).cells)
        y = outputs[..., 0] - outputs[..., 1]
        return y.mean(axis=0), 1 / y.var(axis=0, ddof=1)  # eq. 9 and 11

    winners, values = np.full(200, None), np.zeros(200)
    for name in reversed(model.policy.order):
        threshold = np.sort(opinions(name, reference)[1])[40]  # eq. 13
        assert model.policy.thresholds[name] == pytest.approx(threshold, rel=1e-3)
        value, conf = opinions(name, fresh)
        winners[conf >= threshold], values[conf >= threshold] = name, value[conf >= threshold]
    decision, taken = model.decide(fresh), winners.astype(bool)
    assert model.policy.floor == 0 and len(set(winners)) == 4
    assert np.array_equal(decision.rejected, ~taken)
    assert np.array_equal(decision.winner[taken], winners[taken])
    assert np.array_equal(decision.label[taken], np.where(values > 0, "bad", "good")[taken])


def test_a_rows_answer_does_not_depend_on_its_company(loan_model, price_model):
    X = loans(700, seed=9)[0]
    for model in (loan_model, price_model):
        together = model.decide(X)
        for i in (0, 63, 64, 350, 699):
            assert model.decide(X[i : i + 1]).conf[0] == together.conf[i]
        assert np.array_equal(model.decide(X[::-1], n_jobs=1).variance[::-1], together.variance)
