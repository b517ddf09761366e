"""What scikit-learn's pipelines and searches ask of a model. It is imported only if they do."""

import sys
from abc import abstractmethod
from importlib import import_module
from typing import Any, Literal, Self

import numpy as np

from suffstat._types import Array
from suffstat.errors import InputError, NotFittedError, listing
from suffstat.keys.pandas_labels import is_pandas
from suffstat.models.core.model import Model


class Estimator(Model):
    """A model of several columns whose settings are plain attributes, checked at first use."""

    _in_order = False  # Whether a frame must have just the fit's columns, in their order.

    def _check_names(self, data: Any) -> None:
        """After a fit with `y`, as in a pipeline, scikit-learn's stricter rule holds."""
        fitted = self._state.names.columns
        if not self._in_order or not fitted:
            return
        if tuple(given := getattr(data, "columns", fitted)) == fitted:
            return
        odd = {
            "unseen at fit time": set(given) - set(fitted),
            "seen at fit time, yet now missing": set(fitted) - set(given),
        }
        lists = "".join(
            f"Feature names {what}:\n"
            + "".join(f"- {name}\n" for name in sorted(map(str, names))[:5])
            for what, names in odd.items()
            if names
        )
        order = "Feature names must be in the same order as they were in fit.\n"
        raise InputError(
            f"The feature names should match those that were passed during fit.\n{lists or order}"
        )

    def _note_caller(self, data: Any, y: Any) -> Self:
        if y is not None or self._in_order:
            names = tuple(getattr(data, "columns", ()))
            self._in_order = y is not None and names == self._state.names.columns
        return self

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


class Transformer(Estimator):
    """An estimator whose `transform` gives the columns pca0, pca1, ..."""

    @property
    @abstractmethod
    def n_components_(self) -> int: ...

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import TransformerTags

        tags = super().__sklearn_tags__()
        tags.transformer_tags = TransformerTags()
        return tags

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        if "sklearn" in sys.modules:  # Its callers expect its own error before a fit.
            import_module("sklearn.utils.validation").check_is_fitted(self)
        if input_features is not None:
            if list(input_features) != list(getattr(self, "feature_names_in_", input_features)):
                raise InputError("input_features is not equal to feature_names_in_")
            if len(input_features) != (dim := getattr(self, "n_features_in_")):  # noqa: B009
                raise InputError(f"input_features should have length equal to the {dim} columns")
        return np.array([f"pca{j}" for j in range(self.n_components_)], dtype=object)

    def set_output(
        self, *, transform: Literal["default", "pandas", "polars"] | None = None
    ) -> Self:
        """Have `transform` return a frame."""
        if transform not in (None, "default", "pandas", "polars"):
            raise InputError(
                f"transform must be 'default', 'pandas' or 'polars', not {transform!r}"
            )
        if transform is not None:
            self._sklearn_output_config = {"transform": transform}  # `clone` copies this name.
        return self

    def _contained(self, scores: Array, data: Any) -> Any:
        sklearn = sys.modules.get("sklearn")
        library = getattr(self, "_sklearn_output_config", {}).get("transform")
        library = library or (sklearn.get_config()["transform_output"] if sklearn else "default")
        if library == "default" or not isinstance(scores, np.ndarray):
            return scores
        names, frame = list(self.get_feature_names_out()), import_module(library).DataFrame
        if library == "polars":
            return frame(scores, names, orient="row")
        return frame(scores, data.index if is_pandas(data) else None, names, copy=False)
