"""What scikit-learn's pipelines and searches ask of a model. It is imported only if they do."""

import sys
from abc import abstractmethod
from importlib import import_module
from typing import Any, Literal, Self

import numpy as np

from suffstat._types import Array, Column, Data
from suffstat.errors import InputError, NotFittedError, listing
from suffstat.io.passes import Source
from suffstat.io.request import Request
from suffstat.io.sources import can_reread
from suffstat.keys.pandas_labels import is_pandas
from suffstat.models.core.model import Model
from suffstat.runtime.arrays import as_array
from suffstat.summaries.keyed import S
from suffstat.summaries.names import Role


def mean_score(log_densities: Any) -> float:
    """Over the rows that have one."""
    scores = np.atleast_1d(as_array(log_densities))
    scored = ~np.isnan(scores)
    if not (count := np.count_nonzero(scored)):
        raise InputError("there is no row to score")
    return float(scores.sum(where=scored) / count if count < len(scores) else scores.mean())


class Estimator(Model[S]):
    """A model of several columns whose settings are plain attributes, checked at first use."""

    _in_order = False  # Whether a frame must have just the fit's columns, in their order.

    def _check_names(self, data: Any) -> None:
        """After a fit with `y`, as in a pipeline, scikit-learn's stricter rule holds."""
        fitted = self.names.columns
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
            self._in_order = y is not None and names == self.names.columns
        return self

    def _to_learn(self, columns: Column, roles: dict[Role, Column]) -> Request:
        """How the model reads the rows that it learns from."""
        return Request("rows", columns, roles, on_host=self.missing == "em")

    def fit(  # type: ignore[override]
        self,
        data: Data,
        y: Any = None,
        *,
        columns: Column = None,
        by: Column = None,
        weights: Column = None,
    ) -> Self:
        """Start afresh from the rows (n, d) of `data`. `y` is ignored; scikit-learn passes it.

        columns: the names of the values.
        by, weights: the keys of groups and the rows' frequencies, as names or as arrays.
        """
        roles = {} if by is None and weights is None else self._roles(by, weights, {})
        self._fit(Source(data, self._to_learn(columns, roles), (), self._gap_advice))
        return self._note_caller(data, y)

    def partial_fit(  # type: ignore[override]
        self,
        data: Data,
        y: Any = None,
        *,
        columns: Column = None,
        by: Column = None,
        weights: Column = None,
        discount: float = 1.0,
        again: bool = False,
    ) -> Self:
        """Add the rows of `data`. The result is that of one fit on them all.

        y, columns, by, weights: as in `fit`.
        discount: below 1, first fade the older data of the groups in `data` by this factor.
        again: take a file even if the model has already taken it in.
        """
        self._check_names(data)
        request = self._to_learn(columns, self._roles(by, weights, {}))
        self._add(data, request._replace(known=self.names), discount, again)
        return self._note_caller(data, y)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The settings. `deep` is for scikit-learn, and changes nothing."""
        return {**self.settings, "missing": self.missing}

    def set_params(self, **params: Any) -> Self:
        """Change the settings named in `params`. The results then follow them."""
        known = self.get_params()
        if unknown := params.keys() - known:
            raise InputError(f"there is no setting {unknown.pop()!r}; there are {listing(known)}")
        vars(self).update(params)
        self._state = self._state.having(self._state.parameters)
        return self

    def _assumptions(self) -> dict[str, Any]:
        return {}  # No setting changes the summary, so a merge just keeps this model's.

    def __sklearn_is_fitted__(self) -> bool:
        return self.keyed is not None or self._state.parameters is not None

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, Tags, TargetTags

        inputs = InputTags(allow_nan=self.missing != "error")
        return Tags(estimator_type=None, target_tags=TargetTags(required=False), input_tags=inputs)

    @property
    def feature_names_in_(self) -> Array:
        """The names of the columns, if the fit had any."""
        names = self.names.columns
        if not names or not all(isinstance(name, str) for name in names):
            raise NotFittedError(f"this {type(self).__name__} was not fitted on named columns")
        return np.array(names, dtype=object)


class Transformer(Estimator[S]):
    """An estimator whose `transform` gives the columns pca0, pca1, ..."""

    @property
    @abstractmethod
    def n_components_(self) -> int: ...

    @abstractmethod
    def transform(self, data: Data) -> Any: ...

    def fit_transform(
        self, data: Data, y: Any = None, *, columns: Column = None, weights: Column = None
    ) -> Array:
        """`fit` with `data`, `y`, `columns` and `weights`, and then `transform`."""
        if not can_reread(data):
            raise InputError("a stream cannot be read twice; call fit, then transform a new one")
        return self.fit(data, y, columns=columns, weights=weights).transform(data)

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import TransformerTags

        tags = super().__sklearn_tags__()
        tags.transformer_tags = TransformerTags()
        return tags

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The names of the output's columns. `input_features` is checked against the fit's."""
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
