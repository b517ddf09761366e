"""What scikit-learn's pipelines and searches ask of a model. It is imported only if they do."""

from typing import Any, Self

import numpy as np

from suffstat._types import Array
from suffstat.errors import InputError, NotFittedError, listing
from suffstat.models.base import Model


class Estimator(Model):
    """A model of several columns whose settings are plain attributes, checked at first use."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {**self._settings(), "missing": self.missing}

    def set_params(self, **params: Any) -> Self:
        known = self.get_params()
        if unknown := params.keys() - known:
            raise InputError(f"there is no setting {unknown.pop()!r}; there are {listing(known)}")
        vars(self).update(params)
        self._state = self._state.giving()
        return self

    def _assumptions(self) -> dict[str, Any]:
        return {}  # No setting changes the summary, so a merge just keeps this model's.

    def __sklearn_is_fitted__(self) -> bool:
        return self._state.ledger is not None or bool(self._state.given)

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, Tags, TargetTags

        inputs = InputTags(allow_nan=self.missing == "skip")
        return Tags(estimator_type=None, target_tags=TargetTags(required=False), input_tags=inputs)

    @property
    def feature_names_in_(self) -> Array:
        names = self._state.names.columns
        if not names or not all(isinstance(name, str) for name in names):
            raise NotFittedError(f"this {type(self).__name__} was not fitted on named columns")
        return np.array(names, dtype=object)
