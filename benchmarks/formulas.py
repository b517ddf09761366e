"""Peers in plain NumPy, which beat the library call for the same result. They check nothing."""

import numpy as np
from scipy import special


def squared_norms(rows):
    return np.einsum("ij,ij->i", rows, rows)


def whitened(mean, cov):
    """A function that gives rows' squared Mahalanobis distances, and the peak log density."""
    whitening = np.linalg.inv(np.linalg.cholesky(cov))
    peak = np.log(np.diag(whitening)).sum() - len(mean) / 2 * np.log(2 * np.pi)
    return lambda x: squared_norms((np.asarray(x) - mean) @ whitening.T), peak


def normal_log_pdf(mean, cov):
    squares, peak = whitened(mean, cov)
    return lambda x: peak - squares(x) / 2


def t_peak(dof, scale):
    ratio = special.gammaln((dof + 1) / 2) - special.gammaln(dof / 2)
    return ratio - np.log(scale * np.sqrt(np.pi * dof))


def t_log_pdf(x, dof, loc, scale, peak):
    return peak - (dof + 1) / 2 * np.log1p(((x - loc) / scale) ** 2 / dof)


def looked_up(function, counts):
    """function(counts), worked out once for each count up to the largest."""
    return function(np.arange(counts.max() + 1))[counts]


def moments(rows):
    mean = np.ones(len(rows)) @ rows / len(rows)
    centred = rows - mean
    return len(rows), mean, centred.T @ centred


def pooled_scatter(parts):
    """The scatter of all the rows, from the `moments` of each part."""
    n, means, scatters = map(np.array, zip(*parts, strict=True))
    gaps = means - n @ means / n.sum()
    return scatters.sum(axis=0) + gaps.T * n @ gaps
