"""The groups of options that several commands share."""

import inspect
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Annotated, Any, Literal

from cyclopts import Parameter

import suffstat as ss
from suffstat.cli import priors

ModelName = Literal[
    "normal",
    "multivariate-normal",
    "bernoulli",
    "categorical",
    "poisson",
    "gaussian",
    "dice",
    "pca",
]
_NOT_BAYESIAN = {"gaussian": "Gaussian", "dice": "Dice", "pca": "PCA"}
_OPTIONS = {
    "n_components": "components",
    "n_faces": "faces",
    "categories": "category",
    "columns": "column",
}


def applicable(function: Any, owner: str, **given: Any) -> dict[str, Any]:
    """The options that were given, once it is sure that `function` takes them all."""
    given = {
        name: value for name, value in given.items() if value is not None and value is not False
    }
    for name in given.keys() - inspect.signature(function).parameters:
        raise ss.InputError(f"--{_OPTIONS.get(name, name)} does not apply to {owner}")
    return given


@Parameter(name="*", group="The model")
@dataclass(frozen=True, kw_only=True)
class Settings:
    """The model's settings.

    Parameters
    ----------
    prior
        Such as 'beta(alpha=2,beta=8)' or 'gamma.from_interval(3,8)'; or empirical, with --by.
    mean
        For the Normal models: a known mean.
    precision
        For normal: a known precision, 1 / variance.
    cov
        For multivariate-normal: a known covariance, such as '[[4,1],[1,2]]'.
    category
        For categorical: a possible label. Repeat it for each.
    faces
        For dice: allow only the faces 1 to this.
    shrinkage
        For gaussian: a share from 0 to 1, or oas.
    components
        For pca: how many to keep, or a share of the variance.
    standardize
        For pca: divide each column by its sd first.
    whiten
        For pca: scale the scores to variance 1.
    missing
        What to do with a row that has a gap.
    """

    prior: str | None = None
    mean: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None
    precision: float | None = None
    cov: str | None = None
    category: list[str] | None = None
    faces: int | None = None
    shrinkage: str | None = None
    components: str | None = None
    standardize: bool = False
    whiten: bool = False
    missing: Literal["skip", "error"] = "skip"

    def model(self, name: ModelName) -> Any:
        def parsed(option: str) -> Any:
            text = getattr(self, option)
            return text if text in (None, "oas") else priors.numbers(text, f"--{option}")

        kind = getattr(ss, _NOT_BAYESIAN.get(name) or "Bayes" + name.title().replace("-", ""))
        given = applicable(
            kind,
            name,
            prior=None if self.prior is None else priors.prior(self.prior),
            mean=parsed("mean"),
            precision=self.precision,
            cov=parsed("cov"),
            categories=self.category,
            n_faces=self.faces,
            shrinkage=parsed("shrinkage"),
            n_components=parsed("components"),
            standardize=self.standardize,
            whiten=self.whiten,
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
    """

    column: list[str] | None = None
    by: list[str] | None = None
    weights: str | None = None
    trials: str | None = None
    exposure: str | None = None

    def of(self, method: Any) -> dict[str, Any]:
        """As the keywords of a model's method."""
        given = asdict(self)
        columns, by = given.pop("column"), given.pop("by")
        if by and len(set(by)) < len(by):
            raise ss.InputError("--by names a column twice")
        for name in ("trials", "exposure"):
            with suppress(TypeError, ValueError):
                given[name] = float(given[name])
        owner = f"{type(method.__self__).__name__}.{method.__name__}"
        return applicable(method, owner, columns=columns, by=by, **given)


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
    smaller_is_better
        The best group is the one with the least mean or rate.
    """

    control: Annotated[list[str] | None, Parameter(allow_leading_hyphen=True)] = None
    smaller_is_better: bool = False
