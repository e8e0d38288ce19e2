"""An LSTM that identifies a nonlinear system from whole sequences."""
import numpy as np
from harness.problem import DOUBLE, Array, Draw, Plan, Problem, Trainer, Workload, spread


def generate(draw: Draw) -> Problem:
    inputs, hidden, steps, sequences = 3, draw.size(32), draw.size(100), draw.amount(32)
    u = draw.random.normal(size=(sequences, steps, inputs))
    y = np.zeros((sequences, steps))
    for i in range(1, steps):
        y[:, i] = 0.8 * y[:, i - 1] + 0.4 * np.tanh(u[:, i - 1, 0] + u[:, i, 1] * u[:, i, 2])
    y += draw.random.normal(0, 0.05, y.shape)
    columns = {"run": np.repeat(np.arange(sequences), steps),
               **spread("u", u.reshape(-1, inputs)), "y": y.ravel()}
    shapes = {"weight_ih": (4 * hidden, inputs), "weight_hh": (4 * hidden, hidden),
              "bias_ih": (4 * hidden,), "bias_hh": (4 * hidden,)}
    weights = {f"f.0.{name}": draw.random.uniform(-1, 1, shape) * hidden**-0.5
               for name, shape in shapes.items()} | draw.dense("f", [hidden, 1], first=1)
    model = f"""
        input u[{inputs}];
        learn f(v) = lstm({hidden}) |> dense(1);
        output y = f(u);
        minimize mse(y);
    """
    shape = f"{inputs} inputs, {hidden} hidden, {sequences} sequences of {steps} steps, f64"
    return Problem(shape, model, columns, weights, Plan(experiments=sequences))


def _data(problem: Problem) -> list[Array]:
    """Inputs and measurements, time first."""
    [y] = problem.by_experiment("y")
    return [problem.vector("u").reshape(*y.shape, -1).swapaxes(0, 1).copy(), y.T.copy()]


def in_jax(problem: Problem) -> Trainer:
    import jax
    import jax.numpy as jnp
    from jax.nn import sigmoid
    from peers.with_jax import Tree, trainer

    State = tuple[jax.Array, jax.Array]

    def loss(weights: Tree, u: jax.Array, y: jax.Array) -> jax.Array:
        # One product for each step: of the state, the inputs and a one.
        matrix = jnp.vstack([weights["f.0.weight_hh"].T, weights["f.0.weight_ih"].T,
                             weights["f.0.bias_ih"] + weights["f.0.bias_hh"]])
        [readout] = weights["f.1.weight"]

        def cell(state: State, inputs: jax.Array) -> tuple[State, jax.Array]:
            h, c = state
            i, f, g, o = jnp.split(jnp.hstack([h, inputs]) @ matrix, 4, axis=1)
            c = sigmoid(f) * c + sigmoid(i) * jnp.tanh(g)
            h = sigmoid(o) * jnp.tanh(c)
            return (h, c), h @ readout

        zero = jnp.zeros((y.shape[1], len(readout)), y.dtype)
        _, predicted = jax.lax.scan(cell, (zero, zero), jnp.dstack([u, jnp.ones_like(y)]))
        return ((predicted + weights["f.1.bias"] - y) ** 2).mean()

    return trainer(problem, jax.value_and_grad(loss), _data(problem))


def in_torch(problem: Problem) -> Trainer:
    import torch
    from peers.with_torch import Tree, trainer
    from torch.nn import functional

    def loss(weights: Tree, u: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        layer = [value for name, value in weights.items() if name.startswith("f.0.")]
        zero = y.new_zeros(1, y.shape[1], layer[1].shape[1])
        # The kernel behind `nn.LSTM`, called on our own tensors.
        h, _, _ = torch.lstm(u, (zero, zero), layer, has_biases=True, num_layers=1, dropout=0.0,
                             train=True, bidirectional=False, batch_first=False)
        predicted = functional.linear(h, weights["f.1.weight"], weights["f.1.bias"])
        return functional.mse_loss(predicted.squeeze(2), y)

    return trainer(problem, loss, _data(problem))


WORKLOADS = [Workload("lstm", generate, {"jax": in_jax, "torch": in_torch}, DOUBLE)]
