"""Frames, arrays and paths as the library's tables."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ._native import Error, Table

Path = str | os.PathLike[str]
Data = pd.DataFrame | Mapping[str, Any] | Path | Sequence[Path]
Column = NDArray[np.float64] | list[str]


def _duration(span: pd.Timedelta) -> str:
    minutes, seconds = divmod(abs(span.total_seconds()), 60)
    return f"{'-' * (span.days < 0)}{minutes // 60:.0f}:{minutes % 60:.0f}:{seconds:.9f}"


def _column(name: object, values: Any) -> Column:
    if np.ndim(values) != 1:
        raise Error(f"the column `{name}` must have one value for each row")
    cells = pd.Series(values).infer_objects()
    # A float would merge long serial numbers.
    is_long = cells.dtype.kind in "iu" and bool((cells.abs() > 2**53).any())
    if cells.dtype.kind in "fiub" and not is_long:
        return np.ascontiguousarray(cells.to_numpy(dtype=np.float64, na_value=np.nan))
    text: Callable[[Any], str] = _duration if cells.dtype.kind == "m" else str
    return ["" if is_missing else text(cell) for cell, is_missing in zip(cells, cells.isna())]


def _columns(data: pd.DataFrame | Mapping[str, Any]) -> list[tuple[str, Column]]:
    """A named index is a column too. A matrix `x` gives `x0`, `x1` and so on, as a vector reads them."""
    items: list[tuple[Any, Any]] = list(data.items())
    if isinstance(data, pd.DataFrame):
        levels = [name for name in data.index.names if isinstance(name, str) and name not in data.columns]
        items += [(name, data.index.get_level_values(name)) for name in levels]
    else:
        indexes = [values.index for _, values in items if isinstance(values, pd.Series)]
        if any(not index.equals(indexes[0]) for index in indexes):
            raise Error("the series have different indexes; a frame of them aligns their rows")
    rows = max((len(values) for _, values in items if np.ndim(values)), default=1)
    columns = []
    for name, values in items:
        if np.ndim(values) == 2:
            parts = list(np.asanyarray(values).T)
            columns += [(f"{name}{place}", _column(name, part)) for place, part in enumerate(parts)]
            columns += [(str(name), _column(name, parts[0]))] if len(parts) == 1 else []
        else:
            columns.append((str(name), _column(name, values if np.ndim(values) else np.full(rows, values))))
    return columns


def _paths(data: Path | Sequence[Path]) -> list[Path]:
    paths = [data] if isinstance(data, str | os.PathLike) else list(data)
    if not all(isinstance(path, str | os.PathLike) for path in paths):
        raise TypeError("data is a frame, a dict of arrays, a path or a list of paths")
    return paths


def table(data: Data) -> Table:
    if isinstance(data, pd.DataFrame | Mapping):
        return Table.of_columns(_columns(data))
    return Table.of_paths(_paths(data))


def _of_columns(columns: list[tuple[str, Column]]) -> Table:
    return Table.of_columns(columns)


def _of_contents(files: list[tuple[str, bytes]]) -> Table:
    return Table.of_contents(files)


def portable(data: Data) -> Callable[[], Table]:
    """What makes the same table after pickling, on a machine without the files."""
    if isinstance(data, pd.DataFrame | Mapping):
        return partial(_of_columns, _columns(data))
    try:
        return partial(_of_contents, [(str(file), file.read_bytes()) for file in Table.files(_paths(data))])
    except OSError as why:
        raise Error(f"cannot read {why.filename}: {why.strerror}") from None
