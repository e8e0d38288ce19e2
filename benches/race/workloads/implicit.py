"""A network inside an algebraic equation, which is solved in every row and every step."""
from collections.abc import Callable
from typing import Any

import numpy as np
from harness.problem import ITERATIVE, Array, Draw, Plan, Problem, Trainer, Workload

# Newton's method stops after a correction this small; the error left is about its square.
STOP = 1e-4
MAX_ITERATIONS = 50


def generate(draw: Draw) -> Problem:
    widths, rows = [2, draw.size(16), draw.size(16), 1], draw.amount(2000)
    z, b = draw.random.uniform(-1, 1, (2, rows))
    a = z + 0.5 * z**3 + 0.5 * np.tanh(2 * z) * (1 + 0.5 * b)
    z += draw.random.normal(0, 0.02, rows)
    model = f"""
        input a, b;
        learn f(u, v) = dense({widths[1]}, tanh) |> dense({widths[2]}, tanh) |> dense(1);
        unknown z = a / 2;
        equation z + 0.5 * z^3 + f(z, b) = a;
        output z;
        minimize mse(z);
    """
    return Problem(f"{'-'.join(map(str, widths))} tanh, {rows} rows, f64", model,
                   {"a": a, "b": b, "z": z}, draw.dense("f", widths), Plan())


def _data(problem: Problem) -> list[Array]:
    return [problem.columns[name][:, None] for name in "abz"]


def _residual(tanh: Callable[[Any], Any], weights: dict[str, Any], z: Any, a: Any,
              b: Any) -> tuple[Any, Any]:
    """The equation's residual and its derivative in `z`."""
    matrix = weights["f.0.weight"].T
    f, f_z = z * matrix[0] + b * matrix[1] + weights["f.0.bias"], matrix[0]
    for layer in ("f.1", "f.2"):
        matrix, h = weights[f"{layer}.weight"].T, tanh(f)
        f, f_z = h @ matrix + weights[f"{layer}.bias"], ((1 - h * h) * f_z) @ matrix
    return z + 0.5 * z**3 + f - a, 1 + 1.5 * z**2 + f_z


def in_jax(problem: Problem) -> Trainer:
    """Newton's method from the last step's roots; one more iteration carries the gradient."""
    import jax
    import jax.numpy as jnp
    from jax.lax import stop_gradient
    from peers.with_jax import Tree, warm_trainer

    def loss(weights: Tree, guess: jax.Array, a: jax.Array, b: jax.Array,
             measured: jax.Array) -> tuple[jax.Array, jax.Array]:
        def newton(state: tuple[Any, ...]) -> tuple[Any, ...]:
            z, _, count = state
            residual, slope = _residual(jnp.tanh, stop_gradient(weights), z, a, b)
            return z - residual / slope, jnp.abs(residual / slope).max(), count + 1

        z, _, _ = jax.lax.while_loop(lambda state: (state[1] > STOP) & (state[2] < MAX_ITERATIONS),
                                     newton, (guess, jnp.inf, 0))
        residual, slope = _residual(jnp.tanh, weights, z, a, b)
        z -= residual / stop_gradient(slope)
        return ((z - measured) ** 2).mean(), z

    data = _data(problem)
    return warm_trainer(problem, jax.value_and_grad(loss, has_aux=True), data[0] / 2, data)


def in_torch(problem: Problem) -> Trainer:
    """The same method as `in_jax`."""
    import torch
    from peers.with_torch import Tree, trainer
    from torch import Tensor

    data = _data(problem)
    z = torch.tensor(data[0] / 2)

    def loss(weights: Tree, a: Tensor, b: Tensor, measured: Tensor) -> Tensor:
        nonlocal z
        with torch.no_grad():
            for _ in range(MAX_ITERATIONS):
                correction = torch.div(*_residual(torch.tanh, weights, z, a, b))
                z = z - correction
                if correction.abs().max() <= STOP:
                    break
        residual, slope = _residual(torch.tanh, weights, z, a, b)
        return ((z - residual / slope.detach() - measured) ** 2).mean()

    return trainer(problem, loss, data)


def in_casadi(problem: Problem) -> Trainer:
    import casadi as ca
    from peers.with_casadi import compiled, network, symbols, trainer

    flat, weights = symbols(ca.MX, problem.weights)
    z, a, b, measured = (ca.MX.sym(name) for name in ("z", "a", "b", "measured"))
    residual = z + 0.5 * z**3 + network(weights, "f", ca.vertcat(z, b)) - a
    solve = ca.rootfinder("solve", "fast_newton", ca.Function("f", [z, a, b, flat], [residual]),
                          {"abstol": STOP**2, "max_iter": MAX_ITERATIONS})
    error = (solve(a / 2, a, b, flat) - measured) ** 2
    row = ca.Function("row", [flat, a, b, measured], [error, ca.gradient(error, flat)])
    data = [part.T for part in _data(problem)]
    rows = data[0].size
    totals = row.map("rows", "serial", rows, [0], [0, 1])(flat, *data)
    return trainer(problem, compiled(ca.Function("mean", [flat], [part / rows for part in totals])))


WORKLOADS = [
    Workload("implicit", generate, {"jax": in_jax, "torch": in_torch, "casadi": in_casadi},
             ITERATIVE),
]
