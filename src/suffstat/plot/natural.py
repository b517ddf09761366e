"""The picture that suits each model."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from suffstat.models.core.labelled import LabelModel
from suffstat.models.core.model import Model
from suffstat.models.core.multivariate import RowModel
from suffstat.models.pca import PCA
from suffstat.plot.densities import posterior, predictive
from suffstat.plot.groups import intervals
from suffstat.plot.inputs import require
from suffstat.plot.label_bars import bars
from suffstat.plot.principal import components, explained_variance, scores
from suffstat.plot.regions import ellipses
from suffstat.runtime.arguments import checked_level


def model(
    model: Any, data: Any = None, *, level: float = 0.95, ax: Any = None, **options: Any
) -> Figure:
    """The natural picture of any model. `options` go to the function that draws it.

    | model                               | without data         | with data    |
    | ----------------------------------- | -------------------- | ------------ |
    | one column                          | `posterior`          | `predictive` |
    | one column, in groups               | `intervals`          | the same     |
    | Gaussian, BayesMultivariateNormal   | `ellipses`           | `ellipses`   |
    | Dice, BayesCategorical              | `bars`               | `bars`       |
    | Dice, BayesCategorical, in groups   | `bars`               | the same     |
    | PCA                                 | `explained_variance` | `scores`     |
    | PCA with no variances to share out  | `components`         | `scores`     |
    """
    require(model, "model", Model)
    options["ax"], level, grouped = ax, checked_level(level), model._keys is not None
    if isinstance(model, PCA):
        if data is not None:
            return scores(model, data, **options)
        has_variances = model._axes.total > 0 and not np.isnan(model._axes.variances).any()
        return (explained_variance if has_variances else components)(model, **options)
    if isinstance(model, RowModel):
        return ellipses(model, data, level=level, **options)
    if isinstance(model, LabelModel):
        return bars(model, None if grouped else data, level=level, **options)
    if grouped:
        return intervals(model, level, **options)
    if data is None:
        return posterior(model, level, **options)
    return predictive(model, data, level, **options)
