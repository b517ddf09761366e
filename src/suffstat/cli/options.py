"""The groups of options that several commands share."""

import inspect
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

import suffstat as ss
from suffstat._homes import HOMES
from suffstat.cli import priors


def _command_name(class_name: str) -> str:
    """BayesMultivariateNormal is multivariate-normal, and GaussianMixture is mixture."""
    short = re.sub("^(Bayes|Gaussian)(?=.)", "", class_name)
    return re.sub("(?<=[a-z])(?=[A-Z])", "-", short).lower()


MODELS = {
    _command_name(name): name for name, home in HOMES.items() if re.fullmatch(r"models\.\w+", home)
}
if TYPE_CHECKING:
    ModelName = str
else:
    ModelName = Literal[tuple(MODELS)]
_OPTIONS = {
    "n_components": "components",
    "n_faces": "faces",
    "categories": "category",
    "columns": "column",
    "y": "target",
    "factors": "factor",
    "intercept": "no-intercept",
    "rng": "seed",
}


def applicable(takes: Collection[str], owner: str, **given: Any) -> dict[str, Any]:
    """The options that were given, once it is sure that their `owner` takes them all."""
    given = {name: value for name, value in given.items() if value is not None}
    for name in given.keys() - set(takes):
        raise ss.InputError(f"--{_OPTIONS.get(name, name)} does not apply to {owner}")
    return given


def check_keys(by: list[str] | None) -> None:
    if by and len(set(by)) < len(by):
        raise ss.InputError("--by names a column twice")


def totals_of(trials: str | None, exposure: str | None) -> dict[str, Any]:
    """Each as a number if it spells one, or else as a column's name."""
    given: dict[str, Any] = {"trials": trials, "exposure": exposure}
    for name, text in given.items():
        with suppress(TypeError, ValueError):
            given[name] = float(text)
    return given


def implied_model(trials: str | None, exposure: str | None) -> str:
    """For a command that was not told which."""
    return "bernoulli" if trials else "poisson" if exposure else "normal"


@Parameter(name="*", group="The model")
@dataclass(frozen=True, kw_only=True)
class Settings:
    """The model's settings.

    Parameters
    ----------
    prior
        Such as 'beta(alpha=2,beta=8)' or 'gamma.from_interval(3,8)'; or empirical, with --by.
        For regression, also ridge.
    mean
        For the Normal models: a known mean.
    precision
        For normal: a known precision, 1 / variance.
    cov
        For multivariate-normal: a known covariance, such as '[[4,1],[1,2]]'.
    dispersion
        For bernoulli and poisson: the rows' variance over the textbook's; auto unless given.
    category
        For categorical: a possible label. Repeat it for each.
    faces
        For dice: allow only the faces 1 to this.
    shrinkage
        For gaussian and classifier: a share from 0 to 1, or oas.
    components
        For pca: how many to keep, a share of the variance, or mle. For mixture: how many, or auto.
    standardize
        For pca: divide each column by its sd first.
    whiten
        For pca: scale the scores to variance 1.
    covariance
        For mixture and classifier: each one's own (full or diagonal), or one that is shared.
    seed
        For mixture: of the random start.
    errors
        For regression: which standard errors to give; auto unless given.
    no_intercept
        For regression: the line goes through the origin.
    missing
        What to do with a row that has a gap. For gaussian and pca, em uses its other cells.
    """

    prior: str | None = None
    mean: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None
    precision: float | None = None
    cov: str | None = None
    dispersion: str | None = None
    category: list[str] | None = None
    faces: int | None = None
    shrinkage: str | None = None
    components: str | None = None
    standardize: bool = False
    whiten: bool = False
    covariance: Literal["full", "shared", "diagonal"] | None = None
    seed: int | None = None
    errors: Literal["auto", "classical", "robust"] | None = None
    no_intercept: bool = False
    missing: Literal["skip", "error", "em"] = "skip"

    def model(self, name: ModelName) -> Any:
        def parsed(option: str) -> Any:
            text = getattr(self, option)
            return (
                text
                if text in (None, "oas", "auto", "mle")
                else priors.numbers(text, f"--{option}")
            )

        kind = getattr(ss, MODELS[name])
        given = applicable(
            inspect.signature(kind).parameters,
            name,
            prior=None if self.prior is None else priors.prior(self.prior),
            mean=parsed("mean"),
            precision=self.precision,
            cov=parsed("cov"),
            dispersion=parsed("dispersion"),
            categories=self.category,
            n_faces=self.faces,
            shrinkage=parsed("shrinkage"),
            n_components=parsed("components"),
            standardize=self.standardize or None,
            whiten=self.whiten or None,
            covariance=self.covariance,
            rng=self.seed,
            errors=self.errors,
            intercept=False if self.no_intercept else None,
        )
        return kind(**given, missing=self.missing)


@Parameter(name="*", group="Columns")
@dataclass(frozen=True, kw_only=True)
class Columns:
    """Which columns play which part. A saved model remembers them.

    Parameters
    ----------
    column
        A column of values. Repeat it for several. Without it, the numeric ones.
    by
        A column of keys, for one fit a group. Repeat it for several.
    weights
        A column of frequencies.
    trials
        For bernoulli: the trials behind each count of successes, as a column or a number.
    exposure
        For poisson: the exposure behind each count, as a column or a number.
    target
        For regression and classifier: the column to predict.
    factor
        For regression: a column of numbers to treat as labels. Repeat it for several.
    absorb
        For regression: a column whose every level has an intercept of its own.
    cluster
        For regression: a column of clusters, within which the errors may be correlated.
    """

    column: list[str] | None = None
    by: list[str] | None = None
    weights: str | None = None
    trials: str | None = None
    exposure: str | None = None
    target: str | None = None
    factor: list[str] | None = None
    absorb: list[str] | None = None
    cluster: list[str] | None = None

    def of(self, method: Any) -> dict[str, Any]:
        """As the keywords of a model's method."""
        given = asdict(self)
        columns, by = given.pop("column"), given.pop("by")
        given["y"], given["factors"] = given.pop("target"), given.pop("factor")
        check_keys(by)
        given |= totals_of(self.trials, self.exposure)
        model, takes = method.__self__, [*inspect.signature(method).parameters]
        if not model.has_target:  # Others take a y for scikit-learn, and ignore it.
            takes = [name for name in takes if name != "y"]
        takes += [role.word] if (role := model.observations.totals) else []
        return applicable(
            takes, f"{type(model).__name__}.{method.__name__}", columns=columns, by=by, **given
        )


@Parameter(name="*", group="Results")
@dataclass(frozen=True, kw_only=True)
class Results:
    """Where results go.

    Parameters
    ----------
    format
        Of standard output. A table is cut to a screenful; CSV and JSON keep every row and digit.
    output
        Write to this file instead: .csv, .tsv, .json, .jsonl or .parquet.
    """

    format: Literal["table", "csv", "json"] | None = None
    output: str | None = None


@Parameter(name="*", group="Comparing groups")
@dataclass(frozen=True, kw_only=True)
class Contest:
    """How to compare.

    Parameters
    ----------
    control
        The key of the group to measure the others against. Repeat it if there are several --by.
    within
        A key within each of whose values the groups are compared. Repeat it for several.
    smaller_is_better
        The best group is the one with the least mean or rate.
    """

    control: Annotated[list[str] | None, Parameter(allow_leading_hyphen=True)] = None
    within: list[str] | None = None
    smaller_is_better: bool = False
