from itertools import pairwise

import numpy as np
import pytest
from helpers import close
from scipy import stats

from suffstat.decide.segmentation.kalman import Noise, Scale, log_evidence, new_bank
from suffstat.decide.segmentation.partitioning import best_starts, segment_sums, split_evidence

SCALE = Scale(variance=1.3, dof=4.0, floor=0.0, level_cost=1.5)


def evidence(points, noise, scale=SCALE):
    scatter, log_product = segment_sums(points, np.array([0, len(points)]), bank(noise))[:, 0, 0]
    return log_evidence(len(points), scatter, log_product, scale)


def bank(noise):
    return new_bank(np.array([noise]))


@pytest.mark.parametrize(
    "noise", [Noise(), Noise(0.7, 2.0), Noise(slope=0.3), Noise(0.9, 0.5, 0.1, 0.02)]
)
def test_the_filter_gives_a_multivariate_t(noise):
    """The differences from the first value do not depend on the level, and are jointly t."""
    rng, n = np.random.default_rng(0), 400
    t = np.arange(n) if noise.ratio else np.cumsum(rng.uniform(0.2, 3, n))
    t, x, variances = t - t[0], rng.normal(size=n), rng.uniform(0.5, 20, n)
    early, late = np.minimum.outer(t, t), np.maximum.outer(t, t)
    echo = noise.ratio / (1 - noise.correlation**2) * noise.correlation ** (late - early)
    cov = (np.diag(variances) + echo) / (1 + noise.ratio) + noise.slope * early * late
    cov += noise.drift * early**2 * (late / 2 - early / 6)
    contrasts = np.eye(n)[1:] - np.eye(n)[0]
    shape = SCALE.variance * contrasts @ cov @ contrasts.T
    expected = stats.multivariate_t.logpdf(contrasts @ x, shape=shape, df=SCALE.dof)
    expected += (n - 1) / 2 * np.log(2 * np.pi) - SCALE.level_cost - 0.5
    points = np.column_stack([x, np.diff(t, prepend=0), variances, np.ones(len(x))])
    close(evidence(points, noise), expected, atol=0.05)  # Stirling is out by 1 / (6 dof).


def test_a_split_is_the_sum_of_its_parts():
    rng, noise = np.random.default_rng(1), Noise(0.6, 1.0, 0.2)
    points = np.column_stack(
        [rng.normal(size=30), rng.integers(1, 4, 30), rng.uniform(1, 2, 30), np.ones(30)]
    )
    found = split_evidence(points, bank(noise), SCALE, 4)
    close(found[0], evidence(points, noise))
    parts = [evidence(points[:k], noise) + evidence(points[k:], noise) for k in range(4, 27)]
    close(found[4:27], parts)
    assert np.isneginf(found[[1, 3, 27, 29]]).all()


def test_the_search_comes_within_one_nat_of_trying_every_start():
    rng, n, penalty, same = np.random.default_rng(2), 150, 5.0, 0
    for _ in range(30):
        levels = rng.normal(0, 1.5, 6)[np.sort(rng.integers(0, 6, n))]
        points = np.column_stack([levels + rng.normal(size=n), np.ones((n, 3))])
        best = np.r_[0.0, np.full(n, -np.inf)]
        for stop in range(4, n + 1):
            best[stop] = max(
                best[start]
                - penalty
                + log_evidence(len(x), x @ x - x.sum() ** 2 / len(x), np.log(len(x)), SCALE)
                for start in range(stop - 3)
                for x in [points[start:stop, 0]]
            )
        previous = best_starts(points, np.ones(n, bool), bank(Noise()), SCALE, penalty, 4)
        edges = [n]
        while edges[0]:
            edges.insert(0, previous[edges[0]])
        score = sum(evidence(points[a:b], Noise()) - penalty for a, b in pairwise(edges))
        assert best[n] - 1 < score < best[n] + 1e-8
        same += score > best[n] - 1e-8
    assert same >= 20
