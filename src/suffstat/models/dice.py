"""A die with any faces, by maximum likelihood."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from suffstat._types import Array, Seed
from suffstat.distributions.categorical import Categorical, probabilities
from suffstat.errors import InputError
from suffstat.keys.pandas_labels import in_order
from suffstat.models.core.labelled import LabelModel
from suffstat.models.core.learning import check_missing
from suffstat.models.core.model import Missing
from suffstat.models.core.state import result
from suffstat.runtime.arguments import generator, whole
from suffstat.runtime.limits import check_room


class Dice(LabelModel):
    """The probability of each face: its count over the total.

    n_faces: allow only the faces 1 to n_faces. The die is then fair until it is fitted.

    >>> die = Dice().fit(["heads", "tails", "heads", "heads"])
    >>> die.faces, die.prob
    (array(['heads', 'tails'], dtype='<U5'), array([0.75, 0.25]))
    """

    _stranger_hint = "; if these are counts of each face, use fit_counts"

    def __init__(self, n_faces: int | None = None, *, missing: Missing = "skip") -> None:
        check_missing(missing)
        self._faces = None
        if n_faces is not None:
            check_room(8 * whole(n_faces, "n_faces", 1), f"a die of {n_faces:,} faces")
            self._faces = tuple(range(1, n_faces + 1))
        self.missing = missing

    @property
    def n_faces(self) -> int | None:
        """The setting; `len(faces)` is the number found."""
        return None if self._faces is None else len(self._faces)

    @property
    def _declared(self) -> tuple[Any, ...] | None:
        return self._faces

    def _settings(self) -> dict[str, Any]:
        return {"n_faces": self.n_faces}

    def _described(self) -> dict[str, Any]:
        return {"n_faces": len(self.summary.labels)} if self._state.ledger else super()._described()

    @result
    def distribution(self) -> Categorical:
        """The fitted Categorical; a batch of them, if there are groups."""
        state = self._state
        if "prob" in state.given:
            prob = state.given["prob"]
        elif state.ledger is None and self._faces:
            prob = np.full(len(self._faces), 1 / len(self._faces))
        else:
            self._answered()
            with np.errstate(invalid="ignore"):
                prob = self.summary.counts / self.summary.n[..., None]
        faces = self.summary.labels if state.ledger else range(1, len(prob) + 1)
        return Categorical.unchecked(prob=prob, categories=faces)

    @property
    def _next(self) -> Categorical:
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
        """Use these probabilities, in the order of `faces`, until the next fit or update."""
        if self._keys is not None:
            raise InputError("cannot set the probabilities of a model with groups")
        faces = self.summary.labels if self._state.ledger else self._faces
        values = probabilities(in_order(prob, faces or range(1, np.size(prob) + 1), "prob"), "prob")
        if values.shape != (size := len(faces or values),):
            raise InputError(f"prob must have shape ({size},), not {values.shape}")
        self._state = self._state.giving(prob=values)
        return self

    def sample_counts(self, n_trials: int, rng: Seed = None) -> Array:
        """How often each face comes up in n_trials rolls: shape (k,). An empty group gives NaN."""
        prob, empty = self.prob, np.isnan(self.prob)
        counts = generator(rng).multinomial(whole(n_trials, "n_trials"), np.where(empty, 0.0, prob))
        return np.where(empty, np.nan, counts) if empty.any() else counts

    def _columns(self, level: float) -> tuple[dict[str, Any], dict[str, Array]]:
        counts = self.summary.counts if self._state.ledger else 0.0
        return {"face": self.distribution.labels}, {"count": counts, "prob": self.prob}
