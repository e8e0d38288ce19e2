"""Dense networks trained on mini-batches."""
from functools import partial

import numpy as np
from harness.problem import DOUBLE, SINGLE, Array, Draw, Plan, Problem, Trainer, Workload, spread


def regression(draw: Draw, precision: str) -> Problem:
    widths = [draw.size(8), draw.size(32), draw.size(32), 1]
    batch = draw.size(64)
    rows = batch * draw.amount(64)
    x = draw.random.normal(size=(rows, widths[0]))
    y = np.sin(x[:, 0]) + 0.5 * x[:, 1] * x[:, 2] + draw.random.normal(0, 0.1, rows)
    model = f"""
        input x[{widths[0]}];
        learn f(v) = dense({widths[1]}, tanh) |> dense({widths[2]}, tanh) |> dense(1);
        output y = f(x);
        minimize mse(y);
    """
    shape = f"{'-'.join(map(str, widths))} tanh, {rows} rows, batch {batch}, {precision}"
    return Problem(shape, model, spread("x", x) | {"y": y}, draw.dense("f", widths),
                   Plan(batch=batch, precision=precision))


def classifier(draw: Draw) -> Problem:
    widths = [draw.size(64), draw.size(256), draw.size(256), draw.size(10)]
    batch = draw.size(256)
    rows = batch * draw.amount(16)
    kind = draw.random.permutation(rows) % widths[3]
    centres = draw.random.normal(0, 0.2, (widths[3], widths[0]))
    x = centres[kind] + draw.random.normal(size=(rows, widths[0]))
    model = f"""
        input x[{widths[0]}];
        learn f(v) = dense({widths[1]}, relu) |> dense({widths[2]}, relu) |> dense({widths[3]});
        output class kind = f(x);
        minimize cross_entropy(kind);
    """
    shape = f"{'-'.join(map(str, widths))} relu, {rows} rows, batch {batch}, f32"
    return Problem(shape, model, spread("x", x) | {"kind": kind}, draw.dense("f", widths),
                   Plan(batch=batch, precision="f32"))


def _data(problem: Problem) -> list[Array]:
    columns = problem.columns
    return [problem.vector("x"), columns["kind"].astype(int) if "kind" in columns else columns["y"]]


def in_jax(problem: Problem) -> Trainer:
    import jax
    import optax
    from peers.with_jax import Tree, network, trainer

    def mse(weights: Tree, x: jax.Array, y: jax.Array) -> jax.Array:
        return ((network(weights, "f", x)[:, 0] - y) ** 2).mean()

    def cross_entropy(weights: Tree, x: jax.Array, kind: jax.Array) -> jax.Array:
        logits = network(weights, "f", x, jax.nn.relu)
        return optax.softmax_cross_entropy_with_integer_labels(logits, kind).mean()

    loss = cross_entropy if "kind" in problem.columns else mse
    return trainer(problem, jax.value_and_grad(loss), _data(problem))


def in_torch(problem: Problem) -> Trainer:
    from peers.with_torch import Tree, network, trainer
    from torch import Tensor, relu_
    from torch.nn import functional

    def mse(weights: Tree, x: Tensor, y: Tensor) -> Tensor:
        return functional.mse_loss(network(weights, "f", x).view(-1), y)

    def cross_entropy(weights: Tree, x: Tensor, kind: Tensor) -> Tensor:
        return functional.cross_entropy(network(weights, "f", x, relu_), kind)

    return trainer(problem, cross_entropy if "kind" in problem.columns else mse, _data(problem))


PEERS = {"jax": in_jax, "torch": in_torch}
WORKLOADS = [
    Workload("mlp-small", partial(regression, precision="f64"), PEERS, DOUBLE),
    Workload("mlp-small-f32", partial(regression, precision="f32"), PEERS, SINGLE),
    Workload("mlp-wide", classifier, PEERS, SINGLE),
]
