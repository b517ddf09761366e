"""A whole experiment from one pass over its rows. The manual's page on it has the mathematics."""

from suffstat.decide.experiments.analysis import experiment

__all__ = ["experiment"]
