"""Pooling means whose errors are estimated from the same rows, which may be skewed.

In skewed rows, a group that misses the rare large values has a low mean and also looks precise.
Weighting by its own precision would drag every mean down. So where means and variances go
together, the prior is fitted with one common variance, which is unbiased for rows of any shape.
"""

import numpy as np

from suffstat._types import Array
from suffstat.models.core.pooling import hierarchy
from suffstat.models.core.pooling.effects import Effects, balanced


def _skew(n: Array, means: Array, variances: Array) -> float:
    """From 0 to 1: how convincingly the groups' means and log variances are correlated."""
    gaps = (means - np.median(means)) * np.sqrt(n)
    # Bounded, so that one far group neither makes the correlation nor hides it.
    gaps = np.nan_to_num(gaps / np.hypot(gaps, np.median(np.abs(gaps))))
    unexplained = 1 - np.nan_to_num(np.corrcoef(gaps, np.log(variances))[0, 1]) ** 2
    against = np.sqrt(len(n)) * unexplained ** (len(n) / 2)  # Schwarz's Bayes factor.
    return max(1 - hierarchy.CONVINCING * float(against), 0.0)


def pool_noisy_means(n: Array, means: Array, scatter: Array, variances: Array) -> hierarchy.Fit:
    """Pool means, given each group's pooled estimate of the variance of one of its rows.

    The unit is that of `variances` under the prior, so that exp(t) is the prior's worth in rows.
    """
    used, varied, dof = n > 0, scatter > 0, np.maximum(n - 1, 0)
    skew = _skew(n[varied], means[varied], variances[varied])
    scale = variances ** (1 - skew)

    def effects(noise: Array) -> Effects:
        return Effects(np.array([means, n / noise, scale]), used * 1.0)

    def toward(common: Array, extent: Array | float) -> Array:
        return variances * (common / variances) ** extent

    if skew == 0:
        return hierarchy.pool(effects(variances))

    # To stand apart, a group must be far by its own variance and also by the common one.
    common = scatter.sum() / dof.sum()
    apart = hierarchy.shares_apart(effects(np.maximum(variances, toward(common, skew))))
    weights = hierarchy.say(effects(variances), apart)
    common = np.average(scatter, weights=weights) / np.average(dof, weights=weights) or common
    bulk = hierarchy.fit_bulk(effects(toward(common, skew)), apart)

    # A group's own variance is believed as far as the differences between the means are real.
    between = np.average(n * (means - np.average(means, weights=weights * n)) ** 2, weights=weights)
    noise = toward(common, skew * min(common / between, 1) * (1 - apart))
    fit = hierarchy.posteriors(effects(noise), bulk, apart)

    # A noisier group's own mean errs by more than `noise` says, and `kept` of that remains.
    kept = np.minimum(fit.variance[0] * n / noise, 1)
    extra = np.where(used, kept**2 * np.maximum(variances - noise, 0) / n, 0)
    fit = balanced(fit, effects(noise), n, skew)
    return fit._replace(variance=fit.variance + extra)
