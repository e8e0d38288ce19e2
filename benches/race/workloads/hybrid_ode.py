"""A fed-batch reactor whose growth rate is a network, integrated through whole experiments."""
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
from harness.problem import DOUBLE, Array, Draw, Plan, Problem, Tolerance, Trainer, Workload

S_IN = 10
STEPS = 2
RTOL, ATOL, MAX_STEPS = 1e-6, 1e-8, 64
ROWS_PER_FEED = 5
RATE = 1e-4


def balances(mu: Any, Y: Any, state: Iterable[Any], F: Any) -> tuple[Any, Any, Any]:
    X, S, V = state
    growth, dilution = mu * X, F / V
    return growth - dilution * X, dilution * (S_IN - S) - growth / Y, F


def rk4(slope: Callable[[Any], Any], state: Any, h: Any) -> Any:
    k1 = slope(state)
    k2 = slope(state + h / 2 * k1)
    k3 = slope(state + h / 2 * k2)
    k4 = slope(state + h * k3)
    return state + h / 6 * (k1 + 2 * (k2 + k3) + k4)


def _monod(S: Array) -> Array:
    return 0.3 * S / (2 + S)


def _roughly_monod(weights: dict[str, Array]) -> dict[str, Array]:
    """Fits the last layer, so that an adaptive solver has about the same work in every epoch."""
    S = np.linspace(0, S_IN, 50)
    hidden = S[:, None]
    for layer in ("mu.0", "mu.1"):
        hidden = np.tanh(hidden @ weights[f"{layer}.weight"].T + weights[f"{layer}.bias"])
    design = np.column_stack([hidden, np.ones_like(S)])
    last = np.linalg.solve(design.T @ design + 0.1 * np.eye(design.shape[1]), design.T @ _monod(S))
    return weights | {"mu.2.weight": last[None, :-1], "mu.2.bias": last[-1:]}


def generate(draw: Draw, single: bool, solver: str) -> Problem:
    def truth(F: Array, state: Array) -> Array:
        return np.array(balances(_monod(state[1]), 0.4, state, F))

    widths = [1, draw.size(16), draw.size(16), 1]
    runs, rows = (1, max(10, draw.amount(50))) if single else (draw.amount(32), draw.size(50))
    t = np.linspace(0, 12, rows)
    feed = draw.random.uniform(0, 0.1, (rows, runs)).repeat(ROWS_PER_FEED, axis=0)[:rows]
    states = [draw.random.uniform([0.2, 3, 1], [0.5, 8, 1], (runs, 3)).T]
    for F in feed[:-1]:
        states.append(rk4(partial(truth, F), states[-1], t[1]))
    X, S, _ = np.transpose(states, (1, 2, 0)) * draw.random.normal(1, 0.02, (3, runs, rows))
    columns = {"run": np.arange(runs).repeat(rows), "t": np.tile(t, runs), "F": feed.T.ravel(),
               "X": X.ravel(), "S": S.ravel()}
    weights = {"Y": np.array(0.5)} | _roughly_monod(draw.dense("mu", widths))
    model = f"""
        const S_in = {S_IN};
        param Y = 0.5;

        time t;
        input F;
        state X = first(X);
        state S = first(S);
        state V = 1;

        learn mu(s) = dense({widths[1]}, tanh) |> dense({widths[2]}, tanh) |> dense(1);

        der(X) = mu(S) * X - F / V * X;
        der(S) = -mu(S) * X / Y + F / V * (S_in - S);
        der(V) = F;

        output X, S;
        minimize mse(X) + mse(S) + 1e-5 * l2(mu);
    """
    shape = f"{'-'.join(map(str, widths))} tanh, {runs} x {rows} rows, {solver}, f64"
    return Problem(shape, model, columns, weights, Plan(RATE, experiments=runs, solver=solver))


def _data(problem: Problem) -> list[Array]:
    """Time, feed and the two measurements, each with a column for each experiment."""
    return [part.T.copy() for part in problem.by_experiment("t", "F", "X", "S")]


def _penalty(weights: dict[str, Any], total: Callable[[Any], Any]) -> Any:
    return 1e-5 * sum(total(value**2) for name, value in weights.items() if "weight" in name)


def in_jax(problem: Problem, batched: bool = False) -> Trainer:
    """Integrates all experiments side by side, or one by one in a loop that XLA fuses whole."""
    import jax
    import jax.numpy as jnp
    from peers.with_jax import Tree, fuse_loops, network, trainer

    def loss(weights: Tree, t: jax.Array, F: jax.Array, X: jax.Array, S: jax.Array) -> jax.Array:
        def slope(feed: jax.Array, state: jax.Array) -> jax.Array:
            mu = network(weights, "mu", state[1][..., None])[..., 0]
            return jnp.stack(balances(mu, weights["Y"], state, feed))

        def step(state: jax.Array, given: list[jax.Array]) -> tuple[jax.Array, jax.Array]:
            state = rk4(partial(slope, given[0]), state, given[1])
            return state, state

        given = [part.repeat(STEPS, axis=0) for part in (F[:-1], jnp.diff(t, axis=0) / STEPS)]
        _, path = jax.lax.scan(step, jnp.stack([X[0], S[0], jnp.ones_like(X[0])]), given)
        path = path[STEPS - 1::STEPS]
        errors = jnp.sum((path[:, 0] - X[1:]) ** 2 + (path[:, 1] - S[1:]) ** 2)
        return errors / X.size + _penalty(weights, jnp.sum)

    def one_by_one(weights: Tree, *data: jax.Array) -> tuple[jax.Array, Tree]:
        each = jax.lax.map(lambda run: jax.value_and_grad(loss)(weights, *run), data)
        return jax.tree.map(lambda part: part.mean(axis=0), each)

    if batched:
        return trainer(problem, jax.value_and_grad(loss), _data(problem))
    fuse_loops()
    return trainer(problem, one_by_one, [part.T for part in _data(problem)])


def in_torch(problem: Problem) -> Trainer:
    import torch
    from peers.with_torch import Tree, network, trainer
    from torch import Tensor

    def loss(weights: Tree, t: Tensor, F: Tensor, X: Tensor, S: Tensor) -> Tensor:
        def slope(feed: Tensor, state: Tensor) -> Tensor:
            parts = state.unbind()
            mu = network(weights, "mu", parts[1])
            return torch.stack(balances(mu, weights["Y"], parts, feed))

        states = [torch.stack([X[0], S[0], torch.ones_like(X[0])])]
        for feed, span in zip(F, t[:, 0, 0].diff().tolist()):
            for _ in range(STEPS):
                states.append(rk4(partial(slope, feed), states[-1], span / STEPS))
        path = torch.stack(states[::STEPS])
        return ((path[:, 0] - X) ** 2 + (path[:, 1] - S) ** 2).mean() + _penalty(weights, torch.sum)

    return trainer(problem, loss, [part[..., None] for part in _data(problem)])


def in_casadi(problem: Problem) -> Trainer:
    import casadi as ca
    from peers.with_casadi import compiled, network, objective, symbols, trainer

    t, F, X, S = _data(problem)
    rows, runs = t.shape
    flat, weights = symbols(ca.MX, problem.weights)
    state, feed, span = ca.MX.sym("state", runs, 3), ca.MX.sym("feed", runs), ca.MX.sym("span")

    def slope(state: ca.MX) -> ca.MX:
        mu = network(weights, "mu", state[:, 1].T).T
        return ca.horzcat(*balances(mu, weights["Y"], ca.horzsplit(state), feed))

    end = state
    for _ in range(STEPS):
        end = rk4(slope, end, span / STEPS)
    interval = ca.Function("interval", [state, feed, span, flat], [end])
    start = np.column_stack([X[0], S[0], np.ones(runs)])
    path = interval.mapaccum(rows - 1, {"base": -1})(start, F[:-1].T, np.diff(t[:, 0])[None], flat)
    errors = ca.sumsqr(path[:, 0::3] - X[1:].T) + ca.sumsqr(path[:, 1::3] - S[1:].T)
    return trainer(problem, compiled(objective(flat, errors / X.size + _penalty(weights, ca.sum))))


def in_diffrax(problem: Problem) -> Trainer:
    """Steps over rows in which the feed stays the same, and interpolates them."""
    import diffrax
    import jax
    import jax.numpy as jnp
    from peers.with_jax import Tree, network, trainer

    t, F, X, S = _data(problem)
    times = t[:, 0]
    changes = np.flatnonzero(np.diff(F[:-1], axis=0).any(axis=1)) + 1
    jumps, feeds = jnp.array(times[changes]), jnp.array(F[[0, *changes]])

    def slope(time: jax.Array, state: jax.Array, weights: Tree) -> jax.Array:
        mu = network(weights, "mu", state[1][:, None])[:, 0]
        return jnp.stack(balances(mu, weights["Y"], state, feeds[jnp.sum(time >= jumps)]))

    # All experiments step together, as one system, and the worst of them decides the step.
    controller = diffrax.ClipStepSizeController(
        diffrax.PIDController(RTOL, ATOL, norm=lambda e: jnp.sqrt((e * e).mean(axis=0).max())),
        jump_ts=jumps)

    def loss(weights: Tree, X: jax.Array, S: jax.Array) -> jax.Array:
        path = diffrax.diffeqsolve(
            diffrax.ODETerm(slope), diffrax.Tsit5(), times[0], times[-1], jumps[0],
            jnp.stack([X[0], S[0], jnp.ones_like(X[0])]), weights, saveat=diffrax.SaveAt(ts=times),
            stepsize_controller=controller, max_steps=MAX_STEPS,
            adjoint=diffrax.RecursiveCheckpointAdjoint(checkpoints=MAX_STEPS)).ys
        return ((path[:, 0] - X) ** 2 + (path[:, 1] - S) ** 2).mean() + _penalty(weights, jnp.sum)

    return trainer(problem, jax.value_and_grad(loss), [X, S])


def in_cvodes(problem: Problem) -> Trainer:
    import casadi as ca
    from peers.with_casadi import JIT, network, objective, symbols, trainer

    t, F, X, S = _data(problem)
    flat, weights = symbols(ca.SX, problem.weights)
    state, feed = ca.SX.sym("state", 3), ca.SX.sym("feed")
    slope = balances(network(weights, "mu", state[1]), weights["Y"], ca.vertsplit(state), feed)
    system = {"x": state, "p": flat, "u": feed, "ode": ca.vertcat(*slope)}
    options = {"reltol": RTOL, "abstol": ATOL, "linear_multistep_method": "adams",
               "nonlinear_solver_iteration": "functional", "steps_per_checkpoint": 1000, **JIT}
    solve = ca.integrator("solve", "cvodes", system, t[0, 0], t[1:, 0], options)
    flat, weights = symbols(ca.MX, problem.weights)
    errors = 0
    for f, x, s in zip(F.T, X.T, S.T):
        path = solve(x0=[x[0], s[0], 1], p=flat, u=f[None, :-1])["xf"]
        errors += ca.sumsqr(path[:2, :] - np.array([x[1:], s[1:]]))
    return trainer(problem, objective(flat, errors / X.size + _penalty(weights, ca.sum)))


FIXED, EXPLICIT = f"rk4(steps = {STEPS})", f"explicit(rtol = {RTOL}, atol = {ATOL})"
WORKLOADS = [
    Workload("hybrid-ode", partial(generate, single=False, solver=FIXED),
             {"jax": in_jax, "jax-batched": partial(in_jax, batched=True), "casadi": in_casadi,
              "torch": in_torch}, DOUBLE),
    Workload("hybrid-ode-single", partial(generate, single=True, solver=FIXED),
             {"jax": in_jax, "casadi": in_casadi, "torch": in_torch}, DOUBLE),
    Workload("hybrid-ode-adaptive", partial(generate, single=False, solver=EXPLICIT),
             {"diffrax": in_diffrax, "casadi-cvodes": in_cvodes},
             Tolerance(objective=2e-3, gradient=3e-3, trained=2e-2)),
]
