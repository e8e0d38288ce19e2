"""JAX: the whole training loop is one compiled program."""
import os
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import optax
from harness.problem import Array, Problem, Trainer, Weights, arrays

jax.config.update("jax_enable_x64", True)

Tree = dict[str, jax.Array]


def fuse_loops() -> None:
    """Lets XLA compile a loop of small operations into one kernel. Call before any array exists."""
    os.environ["XLA_FLAGS"] = (
        "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=1000000000")


def network(weights: Tree, name: str, x: jax.Array,
            activation: Callable[[jax.Array], jax.Array] = jnp.tanh) -> jax.Array:
    layers = sum(key.startswith(f"{name}.") for key in weights) // 2
    for i in range(layers):
        x = (activation(x) if i else x) @ weights[f"{name}.{i}.weight"].T
        x += weights[f"{name}.{i}.bias"]
    return x


def trainer(problem: Problem, value_and_grad: Callable[..., tuple[jax.Array, Tree]],
            data: Sequence[Array]) -> Trainer:
    """Adam on `value_and_grad(weights, *data)`; batches are cut along the first axis of `data`."""
    def without_guess(weights: Tree, guess: None, *data: jax.Array) -> tuple[Any, Tree]:
        value, gradient = value_and_grad(weights, *data)
        return (value, guess), gradient

    return warm_trainer(problem, without_guess, None, data)


def warm_trainer(problem: Problem, value_and_grad: Callable[..., tuple[Any, Tree]],
                 first_guess: Array | None, data: Sequence[Array]) -> Trainer:
    """The same where each step leaves a guess for the next.

    `value_and_grad(weights, guess, *data)` returns `(value, guess), gradient`.
    """
    def put(value: Array) -> jax.Array:
        return jax.device_put(value.astype(problem.dtype) if value.dtype.kind == "f" else value)

    start = jax.tree.map(put, problem.weights)
    batches = [put(part.reshape(problem.steps_per_epoch, -1, *part.shape[1:])) for part in data]
    adam = optax.adam(problem.plan.rate)
    once = jax.jit(value_and_grad)

    def step(carry: Any, batch: list[jax.Array]) -> tuple[Any, None]:
        weights, moments, guess = carry
        (_, guess), gradient = value_and_grad(weights, guess, *batch)
        updates, moments = adam.update(gradient, moments)
        return (optax.apply_updates(weights, updates), moments, guess), None

    @jax.jit
    def loop(weights: Tree, batches: list[jax.Array], epochs: int) -> Tree:
        def epoch(_: int, carry: Any) -> Any:
            return jax.lax.scan(step, carry, batches)[0]

        return jax.lax.fori_loop(0, epochs, epoch, (weights, adam.init(weights), first_guess))[0]

    def evaluate(weights: Weights) -> tuple[float, Weights]:
        (value, _), gradient = once(jax.tree.map(put, weights), first_guess, *map(put, data))
        return float(value), arrays(gradient)

    return Trainer(evaluate, lambda epochs: arrays(loop(start, batches, epochs)))
