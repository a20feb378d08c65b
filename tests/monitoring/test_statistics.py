"""The sequential test and the paired test, against slow references and in simulation."""

import numpy as np
import pytest
from scipy.stats import chi2

from benchmarks.alarms import delays, false_alarms, late_delays, late_false_alarms
from demur.core.analysis.paired import Side, paired_results
from demur.core.analysis.sequential import BLOCK, watch, wealth_along
from demur.core.tasks import Target

TARGET = Target.of(None, ("bad", "good"))


def test_false_alarms_are_rare_and_a_doubled_error_is_soon_seen():
    rng = np.random.default_rng(1)
    assert false_alarms(300, 20_000, rng) <= 0.05
    for good in (0, 10_000):
        assert np.median(delays(100, good, 0.1, rng)) <= 450


def test_late_outcomes_raise_no_more_false_alarms_and_are_seen_as_soon():
    rng = np.random.default_rng(1)
    assert late_false_alarms(100, 8000, rng, looks=30) <= 0.05
    assert np.median(late_delays(30, 4000, 0.1, rng)) <= 450


def test_the_alarm_is_where_a_plain_recursion_puts_it():
    wrong = np.random.default_rng(0).random(3000) < np.repeat([0.04, 0.12], 1500)
    odds, horizons = np.array([1.3, 2.1, 5]), np.array([600, 20_000, 600_000]) / 0.05
    raised = odds * 0.05 / (0.95 + odds * 0.05)
    bets, unstaked, ended, running = np.zeros(3), 1.0, 0.0, 1.0
    for n, is_wrong in enumerate(wrong, 1):  # each outcome is alone in its block
        stake = unstaked - horizons / (horizons + n * BLOCK) @ [0.88, 0.09, 0.03]
        unstaked -= stake
        ended += stake * running
        bets = (bets + stake) * (raised / 0.05 if is_wrong else (1 - raised) / 0.95)
        running = bets @ [0.1, 0.8, 0.1] + unstaked
        if 0.98 * running + 0.02 * (ended + unstaked * running) >= 20:
            break
    assert 1500 < n == watch(np.ones(3000), wrong, 0.05).after


def test_an_outcome_at_the_limit_is_a_fair_bet_wherever_it_arrives():
    rng = np.random.default_rng(0)
    rows = rng.integers(3, size=400) * (rng.random(400) < 0.5)
    losses = rng.binomial(rows, 0.12)
    before = wealth_along(rows, losses, 0.05).amounts[-1]
    for arriving in np.eye(400)[::7]:
        right, wrong = (
            wealth_along(rows + arriving, losses + loss * arriving, 0.05).amounts[-1]
            for loss in (0, 1)
        )
        assert 0.95 * right + 0.05 * wrong == pytest.approx(before)


def test_an_alarm_stays_up_after_the_error_falls_back():
    rates = np.repeat([0.02, 0.2, 0.02], [1000, 100, 20_000])
    losses = np.random.default_rng(0).binomial(BLOCK, rates)
    assert 8000 < watch(np.full(len(rates), BLOCK), losses, 0.05).after < 8300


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
