"""A trained model."""

import html
import json
import pathlib
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._data import Data, Path, table


class Report(str):
    """A page of HTML, which a notebook shows."""

    def _repr_html_(self) -> str:
        style = "width: 100%; height: 80vh; border: 0"
        return f'<iframe sandbox srcdoc="{html.escape(self)}" style="{style}"></iframe>'

    def save(self, path: Path) -> None:
        pathlib.Path(path).write_text(self, encoding="utf-8")


def _arrays(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _arrays(part) for name, part in value.items()}
    return np.array(value, dtype=float) if isinstance(value, list) else value


def _labels(labels: list[str | None]) -> Any:
    """Numbers if all are, as pandas would read them from the output of `orc predict`."""
    try:
        return pd.to_numeric(np.array(labels, dtype=object))
    except ValueError:
        return labels


class Fit:
    """All that is needed to predict, and how training went. `print` shows the summary."""

    def __init__(self, native: _native.Fit, tables: Sequence[_native.Table | None] = (None, None)) -> None:
        self._native, self._tables = native, tables

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_bytes, (self._native.to_bytes(),)

    def __repr__(self) -> str:
        return self._native.summaries()[0].rstrip()

    @property
    def summary(self) -> dict[str, Any]:
        """What `orc train --json` prints, without the seconds."""
        return dict(json.loads(self._native.summaries()[1]))

    @property
    def parameters(self) -> dict[str, Any]:
        """Each fitted value, weights included. One with `per` is a dict by group."""
        return dict(_arrays(json.loads(self._native.parameters())))

    def save(self, path: Path) -> None:
        self._native.save(path)

    def predict(
        self,
        data: Data,
        *,
        function: str | None = None,
        interval: float | None = None,
        show: str | Sequence[str] = (),
    ) -> pd.DataFrame:
        """The columns of `orc predict`, with the index of a frame. Its notes become warnings."""
        native = (
            self._native.showing([show] if isinstance(show, str) else list(show)) if show else self._native
        )
        columns, notes = native.predict(table(data), function, interval)
        for note in notes:
            warnings.warn(note, stacklevel=2)
        cells = {
            name: np.frombuffer(own) if isinstance(own, bytearray) else _labels(own) for name, own in columns
        }
        return pd.DataFrame(cells, index=data.index if isinstance(data, pd.DataFrame) else None)

    def call(self, function: str, *arguments: ArrayLike) -> NDArray[np.float64]:
        """A learned function on arrays, which broadcast: one for each number that it takes.

        A function with several results has them along a further, last axis.
        """
        names = dict(self._native.functions()).get(function, [""] * len(arguments))
        if len(arguments) != len(names):
            raise TypeError(f"`{function}` takes {', '.join(names)}, and got {len(arguments)} arrays")
        arrays = np.broadcast_arrays(
            *(np.ma.asarray(argument, dtype=float).filled(np.nan) for argument in arguments)
        )
        if arrays and not arrays[0].size:
            return np.empty(arrays[0].shape)
        found = self.predict({name: array.ravel() for name, array in zip(names, arrays)}, function=function)
        values = found.drop(columns=f"{function}_std", errors="ignore").to_numpy(dtype=float, copy=True)
        return values.reshape(arrays[0].shape + (values.shape[1:] if values.shape[1] > 1 else ()))

    def _data(self, data: Data | None) -> _native.Table | None:
        return self._tables[0] if data is None else table(data)

    def profile(self, data: Data | None = None, level: float = 0.95) -> pd.DataFrame:
        """Profile-likelihood intervals. A fit that was loaded needs the `data` of its training."""
        own = self._data(data)
        if own is None:
            raise _native.Error("a profile needs the data of training")
        return pd.DataFrame(json.loads(self._native.profile(own, level)))

    def report(self, data: Data | None = None, test: Data | None = None) -> Report:
        """The page of `orc report`. A fit that was loaded shows measurements only if it is given them."""
        return Report(self._native.report(self._data(data), self._tables[1] if test is None else table(test)))

    def export_c(self, path: Path) -> None:
        """Writes C to this path with the ending `.c`, and its header beside that."""
        self._native.export_c(path)


def _from_bytes(contents: bytes) -> Fit:
    return Fit(_native.Fit.from_bytes(contents))


def load(path: Path) -> Fit:
    """Opens a fit, whichever interface saved it."""
    return Fit(_native.Fit.load(path))
