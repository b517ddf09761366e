"""Exact maximum likelihood and conjugate Bayesian learning, from summaries gathered in one pass.

>>> import suffstat as ss
>>> ss.BayesNormal().fit([4.0, 5.0, 9.0]).posterior
NormalGamma(mean=6, count=3, shape=1, rate=7)
"""

from importlib import import_module
from typing import TYPE_CHECKING

from suffstat._homes import HOMES as _HOMES
from suffstat.errors import (
    ColumnChoiceWarning,
    ConvergenceWarning,
    InputError,
    NotFittedError,
    SkippedRowsWarning,
    SplitMismatchWarning,
    SuffstatError,
    UndefinedError,
)

if TYPE_CHECKING:
    from suffstat import plot as plot
    from suffstat.decide.comparison import compare as compare
    from suffstat.decide.experiments import experiment as experiment
    from suffstat.decide.monitoring import Monitor as Monitor
    from suffstat.decide.segmentation import change_points as change_points
    from suffstat.distributions.beta import Beta as Beta
    from suffstat.distributions.beta_binomial import BetaBinomial as BetaBinomial
    from suffstat.distributions.categorical import Categorical as Categorical
    from suffstat.distributions.dirichlet import Dirichlet as Dirichlet
    from suffstat.distributions.divergences import frechet_distance as frechet_distance
    from suffstat.distributions.divergences import kl_divergence as kl_divergence
    from suffstat.distributions.gamma import Gamma as Gamma
    from suffstat.distributions.multivariate_normal import MultivariateNormal as MultivariateNormal
    from suffstat.distributions.multivariate_t import MultivariateT as MultivariateT
    from suffstat.distributions.negative_binomial import NegativeBinomial as NegativeBinomial
    from suffstat.distributions.normal import Normal as Normal
    from suffstat.distributions.normal_gamma import NormalGamma as NormalGamma
    from suffstat.distributions.normal_inverse_gamma import (
        NormalInverseGamma as NormalInverseGamma,
    )
    from suffstat.distributions.normal_wishart import NormalWishart as NormalWishart
    from suffstat.distributions.root_inverse_gamma import RootInverseGamma as RootInverseGamma
    from suffstat.distributions.student_t import StudentT as StudentT
    from suffstat.distributions.wishart import Wishart as Wishart
    from suffstat.io.files.file import File as File
    from suffstat.models.bayes_bernoulli import BayesBernoulli as BayesBernoulli
    from suffstat.models.bayes_categorical import BayesCategorical as BayesCategorical
    from suffstat.models.bayes_multivariate_normal import (
        BayesMultivariateNormal as BayesMultivariateNormal,
    )
    from suffstat.models.bayes_normal import BayesNormal as BayesNormal
    from suffstat.models.bayes_poisson import BayesPoisson as BayesPoisson
    from suffstat.models.bayes_regression import BayesRegression as BayesRegression
    from suffstat.models.core.saving import load as load
    from suffstat.models.dice import Dice as Dice
    from suffstat.models.gaussian import Gaussian as Gaussian
    from suffstat.models.gaussian_classifier import GaussianClassifier as GaussianClassifier
    from suffstat.models.gaussian_mixture import GaussianMixture as GaussianMixture
    from suffstat.models.pca import PCA as PCA
    from suffstat.summaries.counts import Counts as Counts
    from suffstat.summaries.events import Events as Events
    from suffstat.summaries.moments import Moments as Moments
    from suffstat.summaries.trials import Trials as Trials

__version__ = "0.2.0"

__all__ = [
    "ColumnChoiceWarning",
    "ConvergenceWarning",
    "InputError",
    "NotFittedError",
    "SkippedRowsWarning",
    "SplitMismatchWarning",
    "SuffstatError",
    "UndefinedError",
]
__all__.extend(list(_HOMES))


def __dir__() -> list[str]:
    return sorted([*__all__, "plot"])


if not TYPE_CHECKING:

    def __getattr__(name):
        if name == "plot":
            return import_module("suffstat.plot")
        if name not in _HOMES:
            raise AttributeError(f"module 'suffstat' has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"suffstat.{_HOMES[name]}"), name)
        return globals()[name]
