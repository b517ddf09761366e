"""The picture that suits each model."""

from functools import singledispatch
from typing import Any

from matplotlib.figure import Figure

from suffstat.errors import UndefinedError
from suffstat.models.core.model import Model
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
    | BayesRegression on one number       | `coefficients`       | `line`       |
    | any other BayesRegression           | `coefficients`       | `residuals`  |
    """
    require(model, "model", Model)
    return draw(model, data, checked_level(level), ax=ax, **options)


@singledispatch
def draw(model: Model[Any], data: Any, level: float, **options: Any) -> Figure:
    """By what a row holds. A model with a picture of its own registers that instead."""
    kind, grouped = model.observations.kind, model.group_keys is not None
    if kind == "rows":
        return ellipses(model, data, level=level, **options)
    if kind == "label":
        return bars(model, None if grouped else data, level=level, **options)
    if grouped:
        return intervals(model, level, **options)
    if data is None:
        return posterior(model, level, **options)
    return predictive(model, data, level, **options)


@draw.register
def _draw_pca(model: PCA, data: Any, level: float, **options: Any) -> Figure:
    if data is not None:
        return scores(model, data, **options)
    try:
        _ = model.explained_variance_ratio_
    except UndefinedError:
        return components(model, **options)
    return explained_variance(model, **options)
