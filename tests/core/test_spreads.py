"""Out-of-bag variances, held against those of all the members."""

import numpy as np
import pytest

from demur.core.training.spreads import served_spreads
from demur.core.training.votes import Votes

MEMBERS, ROWS = 30, 4000


@pytest.mark.parametrize("share_that_deviate", [1.0, 0.12], ids=["noisy", "mostly exact"])
def test_the_tenth_that_is_rejected_out_of_bag_is_a_tenth_in_service(share_that_deviate):
    rng = np.random.default_rng(0)
    deviates = rng.random((MEMBERS, ROWS)) < share_that_deviate
    answers = deviates * rng.normal(size=(MEMBERS, ROWS)) * rng.lognormal(size=ROWS)
    voters = rng.random((MEMBERS, ROWS)) < 0.37
    spreads = served_spreads([Votes.of(answers[voters][None], voters)])
    rejected = answers.var(axis=0, ddof=1) > np.quantile(spreads, 0.9)
    assert rejected.mean() == pytest.approx(0.1, abs=0.03)
