"""A die with any faces, by maximum likelihood."""

from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from suffstat._types import Array, Column, Missing, Seed
from suffstat.distributions.categorical import Categorical, probabilities
from suffstat.errors import InputError
from suffstat.keys.pandas_labels import in_order
from suffstat.models.core.density_model import DensityModel
from suffstat.models.core.learning import check_missing, fit_counts
from suffstat.models.core.model import TableColumns
from suffstat.models.core.observations import Labels
from suffstat.models.core.state import result
from suffstat.runtime.arguments import generator, whole
from suffstat.runtime.limits import check_room
from suffstat.summaries.counts import Counts


class LoadedDie(NamedTuple):
    prob: Array  # Set by hand.


class Dice(DensityModel[Counts]):
    """The probability of each face: its count over the total.

    n_faces: allow only the faces 1 to n_faces. The die is then fair until it is fitted.
    missing: "skip" a row with a gap, or raise an "error".

    >>> die = Dice().fit(["heads", "tails", "heads", "heads"])
    >>> die.faces, die.prob
    (array(['heads', 'tails'], dtype='<U5'), array([0.75, 0.25]))
    """

    parameters_type = LoadedDie
    counts_rows = False

    def __init__(self, n_faces: int | None = None, *, missing: Missing = "skip") -> None:
        self.missing = missing
        check_missing(self)
        self._faces = None
        if n_faces is not None:
            check_room(8 * whole(n_faces, "n_faces", 1), f"a die of {n_faces:,} faces")
            self._faces = tuple(range(1, n_faces + 1))

    @property
    def n_faces(self) -> int | None:
        """The setting; `len(faces)` is the number found."""
        return None if self._faces is None else len(self._faces)

    @property
    def observations(self) -> Labels:
        """What one row holds."""
        hint = "; if these are counts of each face, use fit_counts"
        return Labels(self._faces, self.keyed, hint)

    @property
    def settings(self) -> dict[str, Any]:
        """The constructor's arguments, apart from `missing`."""
        return {"n_faces": self.n_faces}

    def _described(self) -> dict[str, Any]:
        return {"n_faces": len(self.summary.labels)} if self.keyed else super()._described()

    def _check_addable(self, merging: bool) -> None:
        if merging and self._state.parameters:
            raise InputError("cannot merge a model with a parameter set by hand; fit it again")

    def fit_counts(
        self, counts: Any, *, categories: Iterable[Any] | None = None, by: Column = None
    ) -> Self:
        """Start afresh from `counts`: a vector, a mapping of labels to counts, or a row a group.

        categories: the labels of the counts, if they bring none. by: the keys of the rows.
        """
        return fit_counts(self, counts, self._faces if categories is None else categories, by)

    @result
    def distribution(self) -> Categorical:
        """The fitted Categorical; a batch of them, if there are groups."""
        state = self._state
        if state.parameters:
            prob = state.parameters.prob
        elif state.keyed is None and self._faces:
            prob = np.full(len(self._faces), 1 / len(self._faces))
        else:
            self.answered()
            with np.errstate(invalid="ignore"):
                prob = self.summary.counts / self.summary.n[..., None]
        faces = self.summary.labels if state.keyed else range(1, len(prob) + 1)
        return Categorical.unchecked(prob=prob, categories=faces)

    @property
    def next_row(self) -> Categorical:
        """The same as `distribution`."""
        return self.distribution

    @property
    def faces(self) -> Array:
        """The labels, shape (k,)."""
        return self.distribution.categories

    @property
    def prob(self) -> Array:
        """Shape (k,), in the order of `faces`, read-only."""
        return self.distribution.prob

    def set_prob(self, prob: ArrayLike) -> Self:
        """Use the probabilities `prob`, in the order of `faces`, until the next fit or update."""
        if self.group_keys is not None:
            raise InputError("cannot set the probabilities of a model with groups")
        faces = self.summary.labels if self.keyed else self._faces
        values = probabilities(in_order(prob, faces or range(1, np.size(prob) + 1), "prob"), "prob")
        if values.shape != (size := len(faces or values),):
            raise InputError(f"prob must have shape ({size},), not {values.shape}")
        self._state = self._state.having(LoadedDie(values))
        return self

    def sample_counts(self, n_trials: int, rng: Seed = None) -> Array:
        """How often each face comes up in `n_trials` rolls: shape (k,). An empty group gives NaN.

        rng: a seed or a Generator.
        """
        prob, empty = self.prob, np.isnan(self.prob)
        counts = generator(rng).multinomial(whole(n_trials, "n_trials"), np.where(empty, 0.0, prob))
        return np.where(empty, np.nan, counts) if empty.any() else counts

    def _table_columns(self, level: float) -> TableColumns:
        counts = self.summary.counts if self.keyed else 0.0
        return TableColumns(
            {"count": counts, "prob": self.prob}, {"face": self.distribution.labels}
        )
