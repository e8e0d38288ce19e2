"""CasADi: objective and gradient as generated C, called through preallocated buffers."""
import subprocess
import tempfile
from pathlib import Path
from typing import TypeAlias

import casadi as ca
import numpy as np
from harness.problem import Array, Problem, Trainer, Weights

from peers import with_numpy

Symbol: TypeAlias = ca.SX | ca.MX
FLAGS = ["-O3", "-march=native", "-ffast-math"]
JIT = {"jit": True, "compiler": "shell", "jit_options": {"flags": FLAGS}}


def symbols(kind: type[Symbol], like: Weights) -> tuple[Symbol, dict[str, Symbol]]:
    """A flat vector of weights, and its parts by name."""
    ends = np.cumsum([0] + [value.size for value in like.values()]).tolist()
    flat = kind.sym("flat", ends[-1])
    return flat, {name: ca.reshape(part, value.shape[::-1]).T if value.ndim == 2 else part
                  for (name, value), part in zip(like.items(), ca.vertsplit(flat, ends))}


def network(weights: dict[str, Symbol], name: str, x: Symbol) -> Symbol:
    """A tanh network on each column of `x`."""
    layers = sum(key.startswith(f"{name}.") for key in weights) // 2
    for i in range(layers):
        x = weights[f"{name}.{i}.weight"] @ (ca.tanh(x) if i else x) + weights[f"{name}.{i}.bias"]
    return x


def objective(flat: ca.MX, value: ca.MX) -> ca.Function:
    return ca.Function("objective", [flat], [value, ca.gradient(value, flat)])


def compiled(function: ca.Function) -> ca.Function:
    with tempfile.TemporaryDirectory() as scratch:
        generator = ca.CodeGenerator("model.c")
        generator.add(function)
        source, library = generator.generate(f"{scratch}/"), str(Path(scratch, "model.so"))
        subprocess.run(["cc", *FLAGS, "-shared", "-fPIC", source, "-o", library, "-lm"], check=True)
        return ca.external(function.name(), library)


def trainer(problem: Problem, function: ca.Function) -> Trainer:
    """Adam on a function from the flat weights to the objective and its gradient."""
    flat, value, gradient = np.zeros(function.nnz_in(0)), np.zeros(1), np.zeros(function.nnz_in(0))
    buffer, call = function.buffer()
    buffer.set_arg(0, flat.data)
    buffer.set_res(0, value.data)
    buffer.set_res(1, gradient.data)

    def value_and_grad(weights: Array) -> tuple[float, Array]:
        flat[:] = weights
        call()
        if buffer.ret():
            raise RuntimeError(f"{function.name()} failed")
        return value[0], gradient

    return with_numpy.trainer(problem, value_and_grad)
