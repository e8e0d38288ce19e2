"""A network fitted to data and to Burgers' equation, whose residual has a second derivative."""
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from harness.problem import DOUBLE, Array, Draw, Plan, Problem, Trainer, Workload

NU = 0.1


def generate(draw: Draw) -> Problem:
    widths, rows = [2, draw.size(32), draw.size(32), 1], draw.amount(1024)
    x, t = draw.random.uniform(-1, 1, rows), draw.random.uniform(0, 1, rows)
    u = 0.5 - 0.5 * np.tanh((x - 0.5 * t) / (4 * NU)) + draw.random.normal(0, 0.02, rows)
    model = f"""
        const nu = {NU};

        input x, t;
        learn f(a, b) = dense({widths[1]}, tanh) |> dense({widths[2]}, tanh) |> dense(1);
        output u = f(x, t);
        let residual = diff(u, t) + u * diff(u, x) - nu * diff(diff(u, x), x);
        minimize mse(u) + mean(residual^2);
    """
    return Problem(f"{'-'.join(map(str, widths))} tanh, {rows} rows, f64", model,
                   {"x": x, "t": t, "u": u}, draw.dense("f", widths), Plan())


def _data(problem: Problem) -> list[Array]:
    columns = problem.columns
    return [np.column_stack([columns["x"], columns["t"]]), columns["u"][:, None]]


def _loss(tanh: Callable[[Any], Any]) -> Callable[..., Any]:
    """Carries the derivatives through the layers by hand, all in one pass."""
    def loss(weights: dict[str, Any], points: Any, measured: Any) -> Any:
        matrix = weights["f.0.weight"].T
        u, u_x, u_t, u_xx = points @ matrix + weights["f.0.bias"], matrix[0], matrix[1], 0
        for layer in ("f.1", "f.2"):
            matrix, h = weights[f"{layer}.weight"].T, tanh(u)
            slope = 1 - h * h
            h_x, h_t = slope * u_x, slope * u_t
            h_xx = slope * (u_xx - 2 * h * u_x**2)
            u = h @ matrix + weights[f"{layer}.bias"]
            u_x, u_t, u_xx = h_x @ matrix, h_t @ matrix, h_xx @ matrix
        return ((u - measured) ** 2).mean() + ((u_t + u * u_x - NU * u_xx) ** 2).mean()

    return loss


def in_jax(problem: Problem) -> Trainer:
    import jax
    from peers.with_jax import trainer

    return trainer(problem, jax.value_and_grad(_loss(jax.numpy.tanh)), _data(problem))


def in_torch(problem: Problem, compiled: bool = False) -> Trainer:
    import torch
    from peers.with_torch import trainer

    loss = _loss(torch.tanh)
    return trainer(problem, torch.compile(loss) if compiled else loss, _data(problem))


WORKLOADS = [
    Workload("pinn", generate, {"jax": in_jax, "torch-compile": partial(in_torch, compiled=True),
                                "torch": in_torch}, DOUBLE),
]
