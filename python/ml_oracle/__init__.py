"""A compiler for hybrid process models: known equations around learned functions."""

from ._fit import Fit, Report, load
from ._model import Model, Objective, compile
from ._native import Error

__all__ = ["Error", "Fit", "Model", "Objective", "Report", "compile", "load"]
