"""Models as scikit-learn's estimators."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from ._data import Path
from ._model import compile


class _Estimator(BaseEstimator):
    """A frame's columns are matched by name. Those of an array are as in `fit`."""

    def __init__(
        self,
        source: Path,
        constants: Mapping[str, float] | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        self.source, self.constants, self.settings = source, constants, settings

    def set_params(self, **params: Any) -> Self:
        """Also takes single entries, as `constants__width` or `settings__seed`."""
        entries = {name: params.pop(name) for name in list(params) if "__" in name}
        super().set_params(**params)
        for name, value in entries.items():
            group, entry = name.split("__", 1)
            super().set_params(**{group: {**(getattr(self, group, None) or {}), entry: value}})
        return self

    def _frame(self, X: Any) -> pd.DataFrame:
        if isinstance(X, pd.DataFrame) and all(isinstance(name, str) for name in X.columns):
            return X
        if np.ndim(X) != 2 or np.shape(X)[1] != len(self.inputs_):
            raise ValueError(f"X must have a column for each of {self.inputs_}; its shape is {np.shape(X)}")
        return pd.DataFrame(X).set_axis(self.inputs_, axis=1)

    def _train(self, X: Any, y: Any, is_class: bool) -> Self:
        model = compile(self.source, self.constants)
        self.inputs_, outputs = model._native.columns()
        frame, labels = self._frame(X), np.reshape(y, (len(y), -1))
        columns = [
            (name, place, own) for name, kind, own in outputs if kind == is_class for place in range(len(own))
        ]
        named = {own[place]: (name, place, own) for name, place, own in columns}
        headers: list[Any] = list(y.columns) if isinstance(y, pd.DataFrame) else [getattr(y, "name", None)]
        if any(header in named for header in headers):
            if unknown := [header for header in headers if header not in named]:
                raise ValueError(f"the model has no output for the columns {unknown} of y")
            columns = [named[header] for header in headers]
        if labels.shape[1] > len(columns):
            raise ValueError(f"y has {labels.shape[1]} columns, and the model {len(columns)} such outputs")
        columns = columns[: labels.shape[1]]
        self.outputs_ = [f"{name}{place}" if len(own) > 1 else name for name, place, own in columns]
        self.inputs_ = list(frame.columns)
        self.n_features_in_, self._is_flat = frame.shape[1], np.ndim(y) == 1
        measured = {own[place]: values for (_, place, own), values in zip(columns, labels.T)}
        self.fit_ = model.train(frame.assign(**measured), **(self.settings or {}))
        return self

    def _predict(self, X: Any) -> pd.DataFrame:
        check_is_fitted(self, "fit_")
        return self.fit_.predict(self._frame(X))


class Regressor(RegressorMixin, _Estimator):
    """The columns of `y` are outputs by name, or else the first ones. After `fit`, `fit_` is the `Fit`."""

    def fit(self, X: Any, y: Any) -> Self:
        return self._train(X, y, is_class=False)

    def predict(self, X: Any) -> NDArray[np.float64]:
        values = self._predict(X)[self.outputs_].to_numpy(dtype=float)
        return values[:, 0] if self._is_flat else values


class Classifier(ClassifierMixin, _Estimator):
    """`y` is the model's first `class` output."""

    def fit(self, X: Any, y: Any) -> Self:
        self.classes_ = np.unique(np.ravel(y)[pd.notna(np.ravel(y))])
        return self._train(X, y, is_class=True)

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        found, name = self._predict(X), self.outputs_[0]
        # Numbers sort alike on both sides, and text may not.
        labels = self.fit_._native.classes()[name]
        if all(isinstance(label, str) for label in self.classes_):
            labels = [label.strip() for label in self.classes_]
        return found[[f"{name}_p_{label}" for label in labels]].to_numpy(dtype=float)

    def predict(self, X: Any) -> NDArray[Any]:
        shares = self.predict_proba(X)
        if np.isnan(shares).any():
            raise ValueError("a row that lacks an input has no class")
        return np.asarray(self.classes_[shares.argmax(axis=1)])
