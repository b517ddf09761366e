"""A mixture of Gaussians: a search on a sample of the rows, then EM on them all."""

from suffstat.models.gaussian_mixture.mixture import GaussianMixture

__all__ = ["GaussianMixture"]
