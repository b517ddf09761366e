"""The public model."""

from __future__ import annotations

import copy
import os
from typing import Any, Literal, NamedTuple, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike

from suffstat._types import Array, Column, Data, Missing, Notes, Seed
from suffstat.distributions.normal_mixture import Covariance, NormalMixture
from suffstat.errors import ConvergenceWarning, InputError, UndefinedError, warn
from suffstat.io.batch import Batch
from suffstat.io.passes import Source
from suffstat.keys.pandas_labels import in_order
from suffstat.models.core import learning
from suffstat.models.core.density_model import DensityModel
from suffstat.models.core.model import TableColumns
from suffstat.models.core.partition import ColumnVectors, Partition
from suffstat.models.core.state import State, result
from suffstat.models.gaussian_mixture.density_ranks import learned_ranks, share_below
from suffstat.models.gaussian_mixture.em_steps import MixtureSteps, pass_in_memory, pass_over
from suffstat.models.gaussian_mixture.row_sample import sample_of
from suffstat.models.gaussian_mixture.search import MOST_COMPONENTS, Search, parameter_count
from suffstat.runtime.arguments import checked, generator, single, whole
from suffstat.runtime.compiling import frozen
from suffstat.runtime.limits import check_room
from suffstat.runtime.progress import Progress
from suffstat.runtime.threads import one_blas_thread
from suffstat.special.squarem import Ascent, ascend
from suffstat.summaries.column_moments import ColumnMoments
from suffstat.summaries.names import BY
from suffstat.summaries.summary import Summary

_SAMPLE_ROWS, _SAMPLE_CELLS = 1 << 14, 1_500_000
_HELD_CELLS = 1 << 20  # A table this small is kept for the passes, instead of being read again.
_ONLY_FIT = (
    "which component a row belongs to depends on all the other rows, so a mixture cannot {}; "
    "fit it on all the data, with start=model.means_ to save passes"
)


class NoSuchVerbError(UndefinedError, AttributeError):
    """As an AttributeError, it tells scikit-learn that the method is not there."""


class FittedMixture(NamedTuple):
    covariance: Covariance
    weights: Array
    offsets: Array  # Of the means, from that of all the rows.
    covariances: Array  # As `NormalMixture` takes them.
    log_likelihood: float
    history: Array
    converged: bool
    ranks: Array  # As `share_below` takes them.


class GaussianMixture(Partition[ColumnMoments], DensityModel[ColumnMoments]):
    """Rows drawn from one of several Gaussians, found by EM. No result depends on the units.

    n_components: how many, or "auto" to choose by BIC.
    covariance: each component's own, "full" or "diagonal"; or one that is "shared".
    rng: the seed or Generator of the search for a start.
    prior: "auto" keeps a component from collapsing; None gives the maximum-likelihood fit.
    start: the means (k, d) to start from, in place of the search.
    tol: stop when the mean log density seems to be within this of its peak, or 25 passes
        together gain less than 1,000 times this.
    max_iter: the most passes over the data; reaching it gives a `ConvergenceWarning`.
    verbose: whether a long fit prints its progress; None means in a terminal or a notebook.
    missing: "skip" a row with a gap, or raise an "error".

    >>> rows = np.random.default_rng(0).normal([[10], [20]] * 200)
    >>> GaussianMixture().fit(rows).means_.round().tolist()
    [[10.0], [20.0]]
    """

    observations = ColumnVectors()
    parameters_type = FittedMixture

    def __init__(
        self,
        n_components: int | Literal["auto"] = "auto",
        covariance: Covariance = "full",
        rng: Seed = 0,
        *,
        prior: Literal["auto"] | None = "auto",
        start: ArrayLike | None = None,
        tol: float = 1e-9,
        max_iter: int = 1000,
        verbose: bool | None = None,
        missing: Missing = "skip",
    ) -> None:
        self.n_components, self.covariance, self.rng = n_components, covariance, rng
        self.prior, self.start, self.tol, self.max_iter = prior, start, tol, max_iter
        self.verbose, self.missing = verbose, missing

    @property
    def settings(self) -> dict[str, Any]:
        """The constructor's arguments, apart from `missing`."""
        names = "n_components", "covariance", "rng", "prior", "start", "tol", "max_iter", "verbose"
        return {name: getattr(self, name) for name in names}

    def _described(self) -> dict[str, Any]:
        fitted = self._state.parameters
        shown = {"n_components": len(fitted.weights) if fitted else self.n_components}
        unsettled = {"converged": False} if fitted and not fitted.converged else {}
        return shown | {"covariance": self._kind} | unsettled

    # Fitting.

    def _check_settings(self) -> None:
        learning.check_missing(self)
        self._check_covariance()
        if not (isinstance(self.n_components, str) and self.n_components == "auto"):
            whole(self.n_components, "n_components (unless it is 'auto')", 1)
        if self.prior is not None and self.prior != "auto":
            raise InputError(f"a mixture's prior must be 'auto' or None, not {self.prior!r}")
        single(self.tol, "tol", "finite and not negative")
        whole(self.max_iter, "max_iter", 1)

    def _starting_means(self, source: Source, dim: int) -> Array | None:
        if self.start is None:
            return None
        means = checked(in_order(self.start, source.names.columns, "start"), "start", ndim=2)
        shape = (len(means) if self.n_components == "auto" else self.n_components, dim)
        if means.shape != shape:
            raise InputError(f"start must have shape {shape}, not {means.shape}")
        if len(np.unique(means, axis=0)) < len(means):
            raise InputError("start repeats a mean, and EM could never part those components")
        return means

    def _fit(self, source: Source) -> Self:
        self._check_settings()
        rng, report = generator(self.rng), Progress(type(self).__name__, self.verbose)
        if BY in source.request.roles:
            raise InputError("a mixture takes no groups; for known ones, use Gaussian with by=")
        if isinstance(source.data, Summary) or not source.can_reread:
            raise InputError(
                "a mixture reads its rows many times, which a stream or a summary does not allow; "
                "pass an array, a frame, a file or a list of those"
            )
        keyed = learning.first_summary(self, source)
        data = keyed.summary
        if not data.squares.any():
            raise InputError("a mixture needs rows that differ; these are as good as 1 sample")
        if data.n < 2:
            raise InputError(learning.FREQUENCIES.removesuffix("1") + f"{float(data.n):.3g}")
        means = self._starting_means(source, data.dim)
        k = len(means) if means is not None else self.n_components
        most = min(_SAMPLE_ROWS, max(_SAMPLE_CELLS // data.dim, 1024))
        if not isinstance(k, str):
            cells = data.dim ** (1 if self.covariance == "diagonal" else 2)
            check_room(k * cells, f"n_components={k:,}, of {data.dim:,} columns,", copies=40)
            most = max(most, 64 * k)
        is_small = float(data.n) * data.dim <= _HELD_CELLS and type(source.data) is not np.ndarray
        drawn, held = sample_of(source, data, most, _HELD_CELLS // data.dim * is_small, rng)
        expected = pass_in_memory(*held.rows()) if held.is_complete else pass_over(source)
        with one_blas_thread:
            sample = drawn.rows()
            search = Search(*sample, data.mean, data.squares / data.n, self.covariance, rng, report)
            if means is not None:
                start = search.from_means(means)
            else:
                start = search.of_best_size() if isinstance(k, str) else search.of_size(k)
            prior = search.prior if self.prior else search.prior.flat()
            ascent = self._ascend(MixtureSteps(expected, prior), start, float(data.n), report)
            ranks = learned_ranks(found := ascent.point, search.prior, sample, float(data.n))
        order = np.arange(found.count) if means is not None else np.lexsort(found.offsets.T[::-1])
        fitted = FittedMixture(
            self.covariance,
            found.weights[order],
            found.offsets[order],
            found.covariances if self.covariance == "shared" else found.covariances[order],
            ascent.history[-1] - prior.sizes(found)[1],
            np.array(ascent.history),
            ascent.converged,
            ranks,
        )
        if k == "auto" and found.count == MOST_COMPONENTS:
            warn(
                f"'auto' stopped at its limit of {MOST_COMPONENTS} components, and more may fit "
                "better; pass n_components= (--components)",
                ConvergenceWarning,
            )
        self._state = State(keyed, fitted)
        return self

    def _ascend(
        self, steps: MixtureSteps, start: NormalMixture, n: float, report: Progress
    ) -> Ascent[NormalMixture]:
        def gain(history: list[float]) -> str:
            recent = history[-4:]
            return f"{(recent[-1] - recent[0]) / n / max(len(recent) - 1, 1):.1e} a row and pass"

        def tell(history: list[float]) -> None:
            report(f"pass {len(history)} over {n:,.0f} rows, gaining {gain(history)}")

        ascent = ascend(steps, start, self.tol * n, self.max_iter, tell, 1000 * self.tol * n)
        if not ascent.converged:
            warn(
                f"the mixture has not converged in {self.max_iter:,} passes: its log density is "
                f"still gaining {gain(ascent.history)}; raise max_iter, or use fewer components",
                ConvergenceWarning,
            )
        return ascent

    def fit_predict(
        self, data: Data, y: Any = None, *, columns: Column = None, weights: Column = None
    ) -> Array:
        """`fit` with `data`, `y`, `columns` and `weights`, and then `predict`."""
        return self.fit(data, y, columns=columns, weights=weights).predict(data)

    @property
    def partial_fit(self) -> NoReturn:
        """A mixture has none: fit it again, with `start`."""
        raise NoSuchVerbError(_ONLY_FIT.format("take more rows"))

    def _check_addable(self, merging: bool) -> None:
        raise UndefinedError(_ONLY_FIT.format("be merged"))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one file at `path`. A Generator given as `rng` is not kept."""
        plain = copy.copy(self)
        plain.rng = self.rng if isinstance(self.rng, int | np.integer) else None
        if self.start is not None:
            plain.start = checked(in_order(self.start, self.names.columns, "start"), "start")
        super(GaussianMixture, plain).save(path)

    # Results.

    @property
    def _found(self) -> FittedMixture:
        _ = self._fitted
        found: FittedMixture = self._state.parameters
        return found

    @result
    def distribution(self) -> NormalMixture:
        """The fitted components."""
        _, weights, offsets, covariances, *_ = self._found
        count, dim = len(weights), self.summary.dim
        allowed = (count, dim), (count, dim, dim), (1, dim, dim)
        if weights.ndim != 1 or offsets.shape != (count, dim) or covariances.shape not in allowed:
            raise InputError("this mixture's file is damaged: its parameters differ in shape")
        return NormalMixture(weights, self.summary.mean, offsets, covariances)

    @property
    def next_row(self) -> NormalMixture:
        """The fitted distribution."""
        return self.distribution

    @property
    def n_components_(self) -> int:
        """The number of components. They are numbered from 0, in order of their means."""
        return self.distribution.count

    @property
    def converged_(self) -> bool:
        """Whether EM settled within `max_iter` passes."""
        return self._found.converged

    @property
    def n_iter_(self) -> int:
        """The number of passes of EM over all the rows."""
        return len(self._found.history)

    @property
    def history_(self) -> Array:
        """After each pass, the log-likelihood plus the log prior. It never falls."""
        return frozen(self._found.history)

    @property
    def log_likelihood_(self) -> float:
        """Of all the rows of the fit."""
        return self._found.log_likelihood

    @property
    def bic_(self) -> float:
        """p ln n − 2 log-likelihood, for p parameters. Lower is better."""
        return float(parameter_count(self.distribution) * np.log(self.n) - 2 * self.log_likelihood_)

    def _table_columns(self, level: float) -> TableColumns:
        count, dim = self.distribution.offsets.shape
        components = np.repeat(range(count), dim).tolist()
        columns = {name: x.ravel() for name, x in self._parameter_columns().items()}
        labels = {"component": components, "variable": self.variables(dim) * count}
        return TableColumns(columns | {"n": columns["weight"] * self.n}, labels)

    # New rows.

    def predict(self, data: Data, *, columns: Column = None) -> Array:
        """The number of each row's likeliest component. `data` and `columns` are as in `fit`."""
        return self._rows(GaussianMixture._predicted, data, columns)

    def _predicted(self, batch: Batch) -> Array:
        return self._blockwise(self._likeliest, batch)

    def log_pdf(self, data: Data, *, columns: Column = None) -> Array:  # type: ignore[override]
        """The log density of each row of `data`, or of its `columns`. A gap gives NaN."""
        return self._rows(GaussianMixture._log_densities, data, columns)

    def score_samples(self, data: Data) -> Array:
        """`log_pdf` of `data`, by the name that scikit-learn calls."""
        return self.log_pdf(data)

    def score(self, data: Data, y: Any = None, *, columns: Column = None) -> float:
        """The mean log density of the rows of `data` that have one. `y`, `columns`: as in `fit`."""
        self._check_names(data)
        totals = Source(data, self.request(columns)).reduce(self._density_totals)
        if totals is None or totals[1] == 0:
            raise InputError("there is no row to score")
        return float(totals[0] / totals[1])

    def _density_totals(self, batch: Batch) -> Array:
        scores = self._log_densities(batch)
        return np.array([scores.sum(where=(scored := scores == scores)), np.count_nonzero(scored)])

    def _log_densities(self, batch: Batch) -> Array:
        return self.distribution.log_pdf(self._values(batch))

    def _tails(self, batch: Batch) -> Array:
        def compute(values: Array) -> Array:
            shares = share_below(self._found.ranks, self.distribution.log_pdf(values))
            return np.where(self._departs(values), 0.0, shares)

        return self._blockwise(compute, batch)

    def tail_probability(self, data: Data, *, columns: Column = None) -> Array:  # type: ignore[override]
        """For each row of `data`, or its `columns`, the share of rows with a density as low.

        It is learned from held-out rows of the fit, so it does not need the data to be Normal.
        """
        return self._rows(GaussianMixture._tails, data, columns)

    def _score_columns(self, batch: Batch) -> tuple[dict[str, Any], Notes]:
        component, probability = self._likeliest_with_probability(batch)
        scores = {"log_pdf": self._log_densities(batch), "tail_probability": self._tails(batch)}
        return scores | {"component": component, "probability": probability}, self._notes(batch)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "density_estimator"
        return tags
