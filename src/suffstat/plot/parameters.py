"""The unknown number that each model of one column learns about."""

from typing import Any

import numpy as np

from suffstat._types import Array
from suffstat.distributions.distribution import chosen_marginal, quietly
from suffstat.distributions.student_t import StudentT
from suffstat.models.bayes_bernoulli import BayesBernoulli
from suffstat.models.bayes_normal import BayesNormal
from suffstat.models.bayes_poisson import BayesPoisson
from suffstat.plot.inputs import column_name

ONE_COLUMN = (BayesNormal, BayesBernoulli, BayesPoisson)


def unknown(model: Any) -> str:
    """Its name. Of a mean and a precision, the mean."""
    if isinstance(model, BayesNormal):
        return "precision" if "mean" in model._known else "mean"
    return "probability" if isinstance(model, BayesBernoulli) else "rate"


def marginal(model: Any, belief: Any, parameter: str | None = None) -> Any:
    """What a prior or a posterior of this model says of one parameter."""
    name = unknown(model) if parameter is None else parameter
    if isinstance(model, BayesNormal):
        return belief.marginal(name)
    return chosen_marginal(name, {unknown(model): lambda: belief})


def described(model: Any, parameter: str | None = None, column: str = "") -> str:
    name, column = parameter or unknown(model), column or column_name(model)
    return f"{name} of {column}" if column else name


def centre(distribution: Any) -> Array:
    """The mean, or the centre of a Student t, which may have no mean."""
    return distribution.loc if isinstance(distribution, StudentT) else distribution.mean


@quietly
def raw_estimates(model: Any) -> Array:
    """What each group's own data says, with no prior; not finite where it says nothing."""
    data, name = model.summary, unknown(model)
    if name == "probability":
        return data.counts[..., 1] / data.n
    if name == "rate":
        return data.events / data.exposure
    if name == "precision":
        return data.n / data.scatter_about(model._known["mean"])[..., 0, 0]
    return np.asarray(data.mean)[..., 0]
