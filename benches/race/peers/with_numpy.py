"""Adam in NumPy, for peers that supply an objective and a gradient on one flat vector."""
from collections.abc import Callable

import numpy as np
from harness.problem import Array, Problem, Trainer, Weights


def flatten(weights: Weights, like: Weights) -> Array:
    return np.concatenate([np.ravel(weights[name]) for name in like])


def unflatten(flat: Array, like: Weights) -> Weights:
    ends = np.cumsum([value.size for value in like.values()])
    return {name: flat[end - value.size:end].reshape(value.shape)
            for (name, value), end in zip(like.items(), ends)}


def trainer(problem: Problem, value_and_grad: Callable[[Array], tuple[float, Array]]) -> Trainer:
    """Full-batch Adam; the vector holds `problem.weights` in their order, row by row."""
    like, rate = problem.weights, problem.plan.rate
    assert rate is not None

    def evaluate(weights: Weights) -> tuple[float, Weights]:
        value, gradient = value_and_grad(flatten(weights, like))
        return float(value), unflatten(gradient.copy(), like)

    def train(epochs: int) -> Weights:
        flat = flatten(like, like)
        mean, square = np.zeros_like(flat), np.zeros_like(flat)
        for step in range(1, epochs + 1):
            _, gradient = value_and_grad(flat)
            mean += 0.1 * (gradient - mean)
            square += 0.001 * (gradient * gradient - square)
            flat -= rate / (1 - 0.9**step) * mean / (np.sqrt(square / (1 - 0.999**step)) + 1e-8)
        return unflatten(flat, like)

    return Trainer(evaluate, train)
