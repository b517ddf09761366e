import numpy as np
import pytest
from helpers import close
from scipy import stats

import suffstat as ss


@pytest.mark.parametrize("dtype", [np.int64, np.uint8, float])
@pytest.mark.parametrize("highest", [1, 80, 180])
def test_each_group_has_the_likelihood_of_its_own_rate(highest, dtype):
    rng = np.random.default_rng(0)
    key = rng.integers(0, 5, 70_000)
    x = rng.poisson(highest * key / 4)
    rates = np.bincount(key, x) / np.bincount(key)
    expected = np.bincount(key, stats.poisson.logpmf(x, rates[key]))
    close(ss.BayesPoisson().fit(x.astype(dtype), by=key).summary.log_likelihood, expected)
