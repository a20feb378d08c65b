"""The sequential test and the paired test, against slow references and in simulation."""

import numpy as np
import pytest
from scipy.stats import chi2

from benchmarks.alarms import delays, false_alarms
from demur.core.analysis.paired import Side, paired_results
from demur.core.analysis.sequential import watch
from demur.core.tasks import Target

TARGET = Target.of(None, ("bad", "good"))


def test_false_alarms_are_rare_and_a_doubled_error_is_soon_seen():
    rng = np.random.default_rng(1)
    assert false_alarms(300, 20_000, rng) <= 0.05
    for good in (0, 10_000):
        assert np.median(delays(100, good, 0.1, rng)) <= 450


def test_the_alarm_is_where_a_plain_recursion_puts_it():
    wrong = np.random.default_rng(0).random(3000) < np.repeat([0.04, 0.12], 1500)
    odds, wealth, horizon = np.array([1.3, 2.1, 5]), np.zeros(3), 12_000
    raised = odds * 0.05 / (0.95 + odds * 0.05)
    for n, one in enumerate(wrong, 1):
        wealth += horizon / (horizon + n - 1) - horizon / (horizon + n)
        wealth *= raised / 0.05 if one else (1 - raised) / 0.95
        if wealth @ [0.1, 0.8, 0.1] + horizon / (horizon + n) >= 20:
            break
    assert 1500 < n == watch(np.ones(3000), wrong, 0.05).after


def test_errors_that_come_in_groups_need_their_design_effect():
    streams = (np.random.default_rng(0).random((100, 2000)) < 0.05) * 8.0
    alarms = [
        np.mean([bool(watch(np.full(2000, 8), s, 0.05, d).after) for s in streams]) for d in (1, 8)
    ]
    assert alarms[0] > 0.5 and alarms[1] <= 0.05


def side(y, wrong, rejected=None):
    rejected = np.zeros(len(y), bool) if rejected is None else rejected
    return Side(np.where(wrong, 1 - y, y), 1.0 - rejected, rejected)


def test_a_version_that_never_answers_bad_is_not_called_better():
    rng = np.random.default_rng(0)
    y = (rng.random(4000) > 0.03).astype(float)
    sides = side(y, rng.random(4000) < 0.08), side(y, y == 0)
    result = paired_results(sides, y, TARGET, {"bad": 20})
    error, cost, bad, *_ = result["figures"]
    assert (error["better"], bad["better"], bad["second"]) == ("second", "first", 1)
    assert cost["better"] == "first" and result["better"] == "trade_off"


def test_rejecting_more_is_not_erring_less():
    y, rows = np.arange(2000) % 2.0, np.arange(2000)
    score, wrong = 1 - rows / 2000, (rows > 1500) & (rows % 3 == 0)
    sides = tuple(side(y, wrong, rows >= cut)._replace(score=score) for cut in (2000, 1500))
    result = paired_results(sides, y, TARGET, {})
    assert result["coverage"] == 0.75 and result["better"] == "trade_off"
    assert result["figures"][0]["first"] == result["figures"][0]["second"] == 0


def test_the_p_value_is_mcnemars_and_noise_seldom_wins():
    rng, y = np.random.default_rng(0), np.arange(600) % 2.0
    first, second = rng.random(600) < 0.1, rng.random(600) < 0.17
    b, c = (first & ~second).sum(), (second & ~first).sum()
    result = paired_results((side(y, first), side(y, second)), y, TARGET, {})
    assert result["figures"][0]["p_value"] == pytest.approx(4 * chi2.sf((b - c) ** 2 / (b + c), 1))
    assert result["better"] == "first"
    groups = np.arange(600) // 6
    pairs = [tuple(side(y, one[groups]) for one in rng.random((2, 100)) < 0.2) for _ in range(200)]
    assert (
        np.mean([bool(paired_results(p, y, TARGET, {}, groups)["better"]) for p in pairs]) <= 0.05
    )
