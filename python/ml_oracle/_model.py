"""A compiled model, its training, and its objective."""

import json
import os
import pathlib
import warnings
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._data import Data, Path, portable, table
from ._fit import Fit
from ._jobs import Dispatcher

Init = Fit | Mapping[str, Any]
Recipe = Callable[[], _native.Table] | None


def _json(values: Mapping[str, Any]) -> str:
    return json.dumps(dict(values), default=lambda array: np.asarray(array).tolist())


def _changes(settings: dict[str, Any]) -> str:
    if isinstance(settings.get("freeze"), str):
        settings["freeze"] = [settings["freeze"]]
    return _json(settings)


def _start(init: Init | None) -> str | bytes | None:
    if isinstance(init, Fit):
        return init._native.to_bytes()
    return None if init is None else _json(init)


class Objective:
    """The objective over all rows and its gradient, as a function of one vector.

    `scipy.optimize.minimize(f, f.start, jac=True, bounds=f.bounds)` minimises it.
    """

    def __init__(self, model: "Model", changes: str, data: Recipe, start: str | bytes | None) -> None:
        self._recipe = model, changes, data, start
        self._bind()
        self.start: NDArray[np.float64] = np.array(self._bound.start)
        self.bounds: list[tuple[float, float]] = self._bound.bounds

    def __reduce__(self) -> tuple[Any, ...]:
        return Objective, self._recipe

    def _bind(self) -> None:
        model, changes, data, start = self._recipe
        self._data, self._process = data() if data else _native.Table.empty(), os.getpid()
        self._bound = _native.Objective(model._native.configured(changes), self._data, start)

    @property
    def _own(self) -> _native.Objective:
        # Its thread does not survive a fork.
        if self._process != os.getpid():
            self._bind()
        return self._bound

    def __call__(self, values: ArrayLike) -> tuple[float, NDArray[np.float64]]:
        """Outside the bounds and where the model fails, the objective is infinite and the gradient 0."""
        found = self._own.at(np.ravel(values).astype(float).tolist())
        return (found[0], np.array(found[1])) if found else (np.inf, np.zeros_like(self.start))

    def fit(self, values: ArrayLike) -> Fit:
        """The fit that has these values."""
        return Fit(self._own.fit(np.ravel(values).astype(float).tolist()), (self._data, None))


class Model:
    """A model in machine code. `compile` makes one."""

    def __init__(self, text: str, path: pathlib.Path | None, constants: Mapping[str, float]) -> None:
        self.text, self.path, self.constants = text, path, dict(constants)
        self._native = _native.Model(text, str(path or "model"), list(self.constants.items()))

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self.text, self.path, self.constants)

    def _data(self, data: Data | None) -> Data | None:
        written = self._native.data()
        if data is None and written:
            return self.path.parent / written if self.path else written
        return data

    def train(
        self,
        data: Data | None = None,
        *,
        test: Data | None = None,
        init: Init | None = None,
        threads: int | None = None,
        executor: Executor | None = None,
        **settings: Any,
    ) -> Fit:
        """Fits the model to `data`, or else to the file that it names.

        Ctrl-C raises `KeyboardInterrupt`, whose attribute `fit` is the best so far, or `None`.
        """
        changes, start, dispatch, parts = _changes(settings), _start(init), None, (self._data(data), test)
        if executor is None:
            tables = [None if part is None else table(part) for part in parts]
        else:
            recipes = [None if part is None else portable(part) for part in parts]
            tables = [recipe() if recipe else None for recipe in recipes]
            dispatch = Dispatcher(executor, partial(_study, self, changes, recipes[0], recipes[1], start))
        try:
            model, own = self._native.configured(changes), tables[0] or _native.Table.empty()
            fit = Fit(model.train(own, tables[1], start, threads or 0, dispatch), tables)
        except KeyboardInterrupt as interrupt:
            best = vars(interrupt).pop("native_fit", None)
            vars(interrupt)["fit"] = best and Fit(best, tables)
            raise
        summary = fit.summary
        unmet = [f"`{it['constraint']}`" for it in summary["constraints"] if it["verdict"] != "proved"]
        for what in filter(None, [*unmet, summary["missed_goal"]]):
            warnings.warn(f"not met: {what}", stacklevel=2)
        for note in summary["notes"]:
            warnings.warn(note, stacklevel=2)
        return fit

    def objective(self, data: Data | None = None, *, init: Init | None = None, **settings: Any) -> Objective:
        """The objective for an optimiser of your own."""
        data = self._data(data)
        return Objective(self, _changes(settings), None if data is None else portable(data), _start(init))


def _study(
    model: Model, changes: str, data: Recipe, test: Recipe, start: str | bytes | None
) -> _native.Study:
    own = data() if data else _native.Table.empty()
    return _native.Study(model._native.configured(changes), own, test() if test else None, start)


def compile(source: Path, constants: Mapping[str, float] | None = None) -> Model:
    """Compiles a model's text or file. A string is a path if it has no `;` and ends in `.orc`."""
    if isinstance(source, os.PathLike) or ";" not in source and source.endswith(".orc"):
        return Model(_native.Model.read(source), pathlib.Path(source).absolute(), constants or {})
    return Model(source, None, constants or {})
