"""The wait for a good fit: `orc` with its defaults, beside JAX, Diffrax and SciPy's least squares.

The peer's time ends when its objective first comes within 1% of its last, so it is spared the
question of when to stop. That of `orc` is its whole process.
"""
import csv
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from harness import process
from harness.problem import Array

PROJECT = Path(__file__).resolve().parents[2]
SEEDS = 3


@dataclass(frozen=True)
class Task:
    """A folder with `model.orc`, `train.csv` and `test.csv`, and the same model for the peer."""

    folder: Path
    experiment: str | None
    time: str
    inputs: list[str]
    outputs: Mapping[str, str]
    """Each output's name, and its column."""
    named: Mapping[str, float]
    widths: list[int]
    l2: float
    scales: list[float]
    """Each output's errors are divided by its own."""
    start: Callable[..., Any]
    """The first state, from the parameters and the first measurements."""
    rates: Callable[..., Any]
    """From the parameters, the network, the state and the inputs."""
    observe: Callable[..., Any]
    steps: int = 1
    """From row to row: the fewest that are as exact as the data needs."""


def records(task: Task, name: str) -> list[Array]:
    """Times, inputs and measurements, each by experiment and row. Short ones repeat their last time."""
    runs: dict[str, list[list[float]]] = {}
    with open(task.folder / name, newline="") as file:
        for row in csv.DictReader(file):
            columns = [task.time, *task.inputs, *task.outputs.values()]
            cells = [float(row[column] or "nan") for column in columns]
            runs.setdefault(row.get(task.experiment, ""), []).append(cells)
    longest, known = max(map(len, runs.values())), 1 + len(task.inputs)
    blank = [np.nan] * len(task.outputs)
    table = np.array([run + [run[-1][:known] + blank] * (longest - len(run)) for run in runs.values()])
    return [table[..., 0], table[..., 1:known], table[..., known:]]


def peer(task: Task, seed: int, started: float) -> None:
    """Prints the seconds to a good fit with and without compiling, and the test errors."""
    import diffrax
    import jax
    import jax.numpy as jnp
    from jax.flatten_util import ravel_pytree
    from scipy.optimize import least_squares

    jax.config.update("jax_enable_x64", True)
    random = np.random.default_rng(seed)
    layers = [(random.uniform(-1, 1, (m, n)) / np.sqrt(n), np.zeros(m))
              for n, m in zip(task.widths, task.widths[1:])]
    layers[-1] = (0.1 * layers[-1][0], layers[-1][1])
    first, unravel = ravel_pytree((dict(task.named), layers))

    def errors(flat: jax.Array, t: Array, u: Array, y: Array) -> jax.Array:
        named, weights = unravel(flat)

        def network(x: jax.Array) -> jax.Array:
            for place, (weight, bias) in enumerate(weights):
                x = weight @ (jnp.tanh(x) if place else x) + bias
            return x

        term = diffrax.ODETerm(lambda _, state, held: task.rates(named, network, state, held))
        solver = diffrax.Tsit5(scan_kind="lax")

        # Fixed steps from row to row are the fastest.
        def step(state: jax.Array, row: Any) -> tuple[jax.Array, jax.Array]:
            begin, end, held = row
            size = (end - begin) / task.steps

            def part(_: int, state: jax.Array) -> jax.Array:
                memory = solver.init(term, 0, size, state, held)
                return solver.step(term, 0, size, state, held, memory, False)[0]

            state = jax.lax.fori_loop(0, task.steps, part, state)
            return state, state

        def simulate(t: jax.Array, u: jax.Array, y: jax.Array) -> jax.Array:
            state = task.start(named, y[0])
            path = jax.lax.scan(step, state, (t[:-1], t[1:], u[:-1]))[1]
            return jax.vmap(task.observe)(jnp.vstack([state, path]))

        return jnp.where(np.isnan(y), 0, jax.vmap(simulate)(t, u, y) - np.nan_to_num(y))

    train, test = records(task, "train.csv"), records(task, "test.csv")
    counts = [np.isfinite(part[2]).sum(axis=(0, 1)) for part in (train, test)]

    def residuals(flat: jax.Array) -> jax.Array:
        misfit = errors(flat, *train) / (np.array(task.scales) * np.sqrt(counts[0]))
        weights = [weight.ravel() for weight, _ in unravel(flat)[1]]
        return jnp.concatenate([misfit.ravel(), np.sqrt(task.l2) * jnp.concatenate(weights)])

    values, jacobian = jax.jit(residuals), jax.jit(jax.jacfwd(residuals))
    jax.block_until_ready((values(first), jacobian(first)))
    compiled, curve = time.monotonic(), []

    def watched(flat: Array) -> Array:
        found = np.asarray(values(flat))
        curve.append((time.monotonic(), found @ found))
        return found

    fit = least_squares(watched, first, lambda flat: np.asarray(jacobian(flat)), max_nfev=300, ftol=1e-6)
    good = next(moment for moment, objective in curve if objective <= 1.01 * 2 * fit.cost)
    rmse = np.sqrt((np.asarray(errors(fit.x, *test)) ** 2).sum(axis=(0, 1)) / counts[1])
    print(json.dumps([good - started, good - compiled, *rmse.tolist()]))


def orc(task: Task, seed: int) -> list[float]:
    with tempfile.TemporaryDirectory() as scratch:
        command = [str(PROJECT / "target/release/orc"), "train", "model.orc", "--data", "train.csv",
                   "--test", "test.csv", "--seed", str(seed), "--json", "--out", f"{scratch}/fit"]
        started = time.monotonic()
        done = subprocess.run(command, cwd=task.folder, check=True, capture_output=True)
        seconds = time.monotonic() - started
    scores = json.loads(done.stdout)["metrics"]["test"]
    return [seconds, seconds, *(scores[name]["rmse"] for name in task.outputs)]


def compare(task: Task) -> None:
    """Prints the medians over some seeds. The peer's process is this script again."""
    if sys.argv[-3:-2] == ["--peer"]:
        return peer(task, int(sys.argv[-2]), float(sys.argv[-1]))
    process.pin(1)

    def in_jax(seed: int) -> Any:
        command = [sys.executable, *sys.argv, "--peer", str(seed), str(time.monotonic())]
        return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)

    theirs = np.median([in_jax(seed) for seed in range(SEEDS)], axis=0)
    ours = np.median([orc(task, seed) for seed in range(SEEDS)], axis=0)
    print(f"{'':6}{'wait':>10}{'compiled':>10}  test errors of {', '.join(task.outputs)}")
    for name, row in (("jax", theirs), ("orc", ours)):
        print(f"{name:6}{row[0]:9.3f}s{row[1]:9.3f}s  {'  '.join(f'{error:.3g}' for error in row[2:])}")
    print(f"{'ratio':6}{theirs[0] / ours[0]:10.1f}{theirs[1] / ours[1]:10.1f}")


def bioreactor(folder: Path) -> Task:
    """The example, with its last two runs as the test."""
    example = PROJECT / "examples/bioreactor"
    header, *rows = (example / "runs.csv").read_text().splitlines(keepends=True)
    (folder / "model.orc").write_text((example / "model.orc").read_text())
    for name, is_test in (("train.csv", False), ("test.csv", True)):
        own = [row for row in rows if row.startswith(("B11", "B12")) == is_test]
        (folder / name).write_text("".join([header, *own]))

    def start(_: Any, first: Any) -> Any:
        import jax.numpy as jnp

        return jnp.append(first, 1)

    def rates(named: Any, network: Any, state: Any, held: Any) -> Any:
        import jax.numpy as jnp

        (X, S, V), (F,) = state, held
        growth = 0.3 * network(S[None] / 4 - 1)[0] * X
        return jnp.stack([growth - F / V * X, F / V * (10 - S) - growth / named["Y"], F])

    return Task(folder, "run", "t", ["Feed (L/h)"], {"X": "X", "S": "S"}, {"Y": 0.5}, [1, 8, 1], 1e-5,
                [1, 1], start, rates, lambda state: state[:2])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        compare(bioreactor(Path(scratch)))
