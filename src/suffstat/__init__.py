"""Exact maximum likelihood and conjugate Bayesian learning, from summaries gathered in one pass.

>>> import suffstat as ss
>>> ss.BayesNormal().fit([4.0, 5.0, 9.0]).posterior
NormalGamma(mean=6, count=3, shape=1, rate=7)
"""

from importlib import import_module
from typing import TYPE_CHECKING

from suffstat.errors import (
    InputError,
    NotFittedError,
    SkippedRowsWarning,
    SuffstatError,
    UndefinedError,
)

if TYPE_CHECKING:
    from suffstat.distributions.categorical import Categorical as Categorical
    from suffstat.distributions.gamma import Gamma as Gamma
    from suffstat.distributions.multivariate_normal import MultivariateNormal as MultivariateNormal
    from suffstat.distributions.normal import Normal as Normal
    from suffstat.distributions.normal_gamma import NormalGamma as NormalGamma
    from suffstat.distributions.root_inverse_gamma import RootInverseGamma as RootInverseGamma
    from suffstat.distributions.student_t import StudentT as StudentT
    from suffstat.io.file import File as File
    from suffstat.models.bayes_normal import BayesNormal as BayesNormal
    from suffstat.models.dice import Dice as Dice
    from suffstat.models.gaussian import Gaussian as Gaussian
    from suffstat.models.pca import PCA as PCA
    from suffstat.summaries.counts import Counts as Counts
    from suffstat.summaries.moments import Moments as Moments

__version__ = "0.1.0"

# Each name is imported when first used, so that `import suffstat` costs next to nothing.
_HOMES = {
    "BayesNormal": "models.bayes_normal",
    "Categorical": "distributions.categorical",
    "Counts": "summaries.counts",
    "Dice": "models.dice",
    "File": "io.file",
    "Gamma": "distributions.gamma",
    "Gaussian": "models.gaussian",
    "Moments": "summaries.moments",
    "MultivariateNormal": "distributions.multivariate_normal",
    "Normal": "distributions.normal",
    "NormalGamma": "distributions.normal_gamma",
    "PCA": "models.pca",
    "RootInverseGamma": "distributions.root_inverse_gamma",
    "StudentT": "distributions.student_t",
}

__all__ = ["InputError", "NotFittedError", "SkippedRowsWarning", "SuffstatError", "UndefinedError"]
__all__ += _HOMES


def __dir__() -> list[str]:
    return sorted(__all__)


if not TYPE_CHECKING:

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module 'suffstat' has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"suffstat.{_HOMES[name]}"), name)
        return globals()[name]
