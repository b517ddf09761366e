"""Figures of models and distributions, on Matplotlib.

Each function draws on `ax` (an array of axes, where it has several panels) or on a new figure,
returns that figure, and never shows it. `model` or `pca` is a fitted model, `data` and `columns`
are as in its `fit`, and `level` is the probability inside each interval or band.
"""

from suffstat.plot.densities import distribution, posterior, predictive
from suffstat.plot.effect_figures import lifts
from suffstat.plot.fonts import with_fonts
from suffstat.plot.groups import comparison, intervals, pooling
from suffstat.plot.imputation_figure import imputations
from suffstat.plot.label_bars import bars
from suffstat.plot.natural import model
from suffstat.plot.partitions import classes, clusters
from suffstat.plot.principal import components, explained_variance, reconstructions, scores
from suffstat.plot.regions import ellipses
from suffstat.plot.regression_figures import coefficients, line, residuals
from suffstat.plot.segment_figure import segments
from suffstat.plot.series import alarms
from suffstat.plot.updating import learning

__all__ = [
    "alarms",
    "bars",
    "classes",
    "clusters",
    "coefficients",
    "comparison",
    "components",
    "distribution",
    "ellipses",
    "explained_variance",
    "imputations",
    "intervals",
    "learning",
    "lifts",
    "line",
    "model",
    "pooling",
    "posterior",
    "predictive",
    "reconstructions",
    "residuals",
    "scores",
    "segments",
]

# Any figure may hold the user's names and keys, in any script.
globals().update({name: with_fonts(globals()[name]) for name in __all__})
