"""Nonlinear least squares. A step is the whole fit, from its second iteration to the optimum."""
from types import ModuleType
from typing import Any

import numpy as np
from harness.problem import Array, Draw, Plan, Problem, Tolerance, Trainer, Weights, Workload

MODEL = """
    param p[6] = 1;

    input x;
    output y = p[0] * exp(-p[1] * x) + p[2] * exp(-((x - p[3]) / p[4])^2) + p[5];
    minimize sse(y);
"""
STOP = 1e-8


def _curve(library: ModuleType, p: Any, x: Any) -> Any:
    return p[0] * library.exp(-p[1] * x) + p[2] * library.exp(-((x - p[3]) / p[4]) ** 2) + p[5]


def generate(draw: Draw) -> Problem:
    rows = draw.amount(10_000)
    x = np.sort(draw.random.uniform(0, 10, rows))
    truth = np.array([5, 0.6, 2, 5, 0.8, 0.5]) * draw.random.uniform(0.95, 1.05, 6)
    y = _curve(np, truth, x) + draw.random.normal(0, 0.1, rows)
    return Problem(f"6 parameters, {rows} rows, f64; a step is the whole fit", MODEL,
                   {"x": x, "y": y}, {"p": np.array([3, 1, 1, 4.2, 1.5, 0])}, Plan(rate=None))


def in_scipy(problem: Problem) -> Trainer:
    from scipy.optimize import least_squares

    x, y = problem.columns["x"], problem.columns["y"]

    def residual(p: Array) -> Array:
        return _curve(np, p, x) - y

    def jacobian(p: Array) -> Array:
        z = (x - p[3]) / p[4]
        decay, peak = np.exp(-p[1] * x), np.exp(-z * z)
        shift = 2 * p[2] / p[4] * z * peak
        return np.array([decay, -p[0] * x * decay, peak, shift, shift * z, np.ones_like(x)]).T

    def evaluate(weights: Weights) -> tuple[float, Weights]:
        errors = residual(weights["p"])
        return float(errors @ errors), {"p": 2 * errors @ jacobian(weights["p"])}

    def train(iterations: int) -> Weights:
        fit = least_squares(residual, problem.weights["p"], jacobian, ftol=STOP, xtol=STOP,
                            max_nfev=1 + iterations)
        return {"p": fit.x}

    return Trainer(evaluate, train)


def in_optimistix(problem: Problem) -> Trainer:
    import jax
    import jax.numpy as jnp
    import lineax
    import optimistix
    from peers.with_jax import Tree

    data = jnp.array(problem.columns["x"]), jnp.array(problem.columns["y"])
    solver = optimistix.LevenbergMarquardt(rtol=STOP, atol=STOP,
                                           linear_solver=lineax.Normal(lineax.Cholesky()))

    def residual(weights: Tree, data: tuple[jax.Array, jax.Array]) -> jax.Array:
        return _curve(jnp, weights["p"], data[0]) - data[1]

    def evaluate(weights: Weights) -> tuple[float, Weights]:
        value, gradient = jax.value_and_grad(lambda at: jnp.sum(residual(at, data) ** 2))(weights)
        return float(value), {"p": np.array(gradient["p"])}

    def train(iterations: int) -> Weights:
        fit = optimistix.least_squares(residual, solver, problem.weights, data,
                                       max_steps=1 + iterations, throw=False)
        return {"p": np.array(fit.value["p"])}

    return Trainer(evaluate, train)


WORKLOADS = [Workload("curve-fit", generate, {"optimistix": in_optimistix, "scipy": in_scipy},
                      Tolerance(objective=1e-9, gradient=1e-8, trained=1e-7))]
