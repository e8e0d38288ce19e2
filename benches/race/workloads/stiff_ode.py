"""Robertson's kinetics: three rate constants nine decades apart, fitted as logarithms."""
from typing import Any

import numpy as np
from harness.problem import Array, Draw, Plan, Problem, Tolerance, Trainer, Workload
from peers import with_numpy

RTOL, ATOL = 1e-6, 1e-10
# B stays below 1e-4.
WEIGHTS = np.array([1, 1e8, 1])
MODEL = """
    param log_k[3] = 0;

    time t;
    input a0, c0;
    state A = a0;
    state B = 0;
    state C = c0;

    let decay = exp(log_k[0]) * A;
    let pairing = exp(log_k[1]) * B^2;
    let recovery = exp(log_k[2]) * B * C;

    der(A) = recovery - decay;
    der(B) = decay - pairing - recovery;
    der(C) = pairing;

    output A, B, C;
    minimize mse(A) + 1e8 * mse(B) + mse(C);
"""


def kinetics(k: Any, y: Any) -> tuple[Any, Any, Any]:
    decay, pairing, recovery = k[0] * y[0], k[1] * y[1] ** 2, k[2] * y[1] * y[2]
    return recovery - decay, decay - pairing - recovery, pairing


def generate(draw: Draw) -> Problem:
    from scipy.integrate import odeint

    runs, rows = draw.amount(4), draw.size(40)
    t = np.concatenate([[0], np.geomspace(1e-4, 1e4, rows - 1)])
    a0, c0 = draw.random.uniform(0.5, 1.5, runs), draw.random.uniform(0, 0.1, runs)
    truth = np.array([0.04, 3e7, 1e4])
    paths = [odeint(lambda y, _: kinetics(truth, y), [a, 0, c], t, rtol=1e-8, atol=1e-12)
             for a, c in zip(a0, c0)]
    measured = np.concatenate(paths) * draw.random.normal(1, 0.02, (runs * rows, 3))
    columns = {"run": np.arange(runs).repeat(rows), "t": np.tile(t, runs), "a0": a0.repeat(rows),
               "c0": c0.repeat(rows), **dict(zip("ABC", measured.T))}
    plan = Plan(experiments=runs, solver=f"stiff(rtol = {RTOL}, atol = {ATOL})")
    return Problem(f"3 states, 3 parameters, {runs} x {rows} rows, {plan.solver}, f64", MODEL,
                   columns, {"log_k": np.log(truth * [1.6, 0.6, 0.7])}, plan)


def _data(problem: Problem) -> list[Array]:
    """The times, each experiment's start, and the measurements by experiment, row and state."""
    t, a0, c0, *measured = problem.by_experiment("t", "a0", "c0", *"ABC")
    return [t[0], np.column_stack([a0[:, 0], 0 * a0[:, 0], c0[:, 0]]), np.stack(measured, axis=2)]


def in_diffsol(problem: Problem) -> Trainer:
    import pydiffsol

    t, starts, measured = _data(problem)
    weights = WEIGHTS[:, None] / (len(starts) * len(t))

    # One program for each experiment: start values passed in would get sensitivities too.
    def program(start: Array) -> pydiffsol.Ode:
        ode = pydiffsol.Ode(f"""
            in_i {{ k1 = 1, k2 = 1, k3 = 1 }}
            u_i {{ a = {start[0]:.17f}, b = 0, c = {start[2]:.17f} }}
            F_i {{ k3 * b * c - k1 * a, k1 * a - k2 * b * b - k3 * b * c, k2 * b * b }}
        """, matrix_type=pydiffsol.nalgebra_dense, ode_solver=pydiffsol.bdf)
        ode.rtol, ode.atol = RTOL, ATOL
        return ode

    programs = [program(start) for start in starts]

    def value_and_grad(log_k: Array) -> tuple[float, Array]:
        k = np.exp(log_k)
        solutions = [ode.solve_fwd_sens(k, t) for ode in programs]
        errors = np.array([solution.ys for solution in solutions]) - measured.swapaxes(1, 2)
        slopes = np.array([solution.sens for solution in solutions])
        weighted = weights * errors
        return np.vdot(weighted, errors), 2 * k * np.einsum("est,epst->p", weighted, slopes)

    return with_numpy.trainer(problem, value_and_grad)


def in_cvodes(problem: Problem) -> Trainer:
    import casadi as ca
    from peers.with_casadi import JIT, trainer

    t, starts, measured = _data(problem)
    y, k, slopes = ca.SX.sym("y", 3), ca.SX.sym("k", 3), ca.SX.sym("slopes", 3, 3)
    rates = ca.vertcat(*kinetics(k, y))
    # The sensitivity equations written out are faster than differentiating the integrator.
    sensitivity = ca.jacobian(rates, y) @ slopes + ca.jacobian(rates, k) @ ca.diag(k)
    system = {"x": ca.veccat(y, slopes), "p": k, "ode": ca.veccat(rates, sensitivity)}
    solve = ca.integrator("solve", "cvodes", system, t[0], t,
                          {"reltol": RTOL, "abstol": ATOL, **JIT})
    log_k, value, gradient = ca.MX.sym("log_k", 3), 0, 0
    for start, rows in zip(starts, measured):
        solution = solve(x0=np.pad(start, (0, 9)), p=ca.exp(log_k))["xf"]
        path, *by_parameter = ca.vertsplit(solution, 3)
        weighted = ca.diag(WEIGHTS / (len(starts) * len(t))) @ (path - rows.T)
        value += ca.dot(weighted, path - rows.T)
        gradient += 2 * ca.vertcat(*(ca.dot(weighted, part) for part in by_parameter))
    return trainer(problem, ca.Function("objective", [log_k], [value, gradient]))


def in_diffrax(problem: Problem) -> Trainer:
    import diffrax
    import jax
    import jax.numpy as jnp
    from peers.with_jax import Tree, trainer

    term = diffrax.ODETerm(lambda _, y, k: jnp.stack(kinetics(k, y)))

    def loss(weights: Tree, t: jax.Array, starts: jax.Array, measured: jax.Array) -> jax.Array:
        def solve(start: jax.Array) -> jax.Array:
            return diffrax.diffeqsolve(
                term, diffrax.Kvaerno5(), t[0], t[-1], None, start, jnp.exp(weights["log_k"]),
                saveat=diffrax.SaveAt(ts=t), adjoint=diffrax.ForwardMode(), throw=False,
                stepsize_controller=diffrax.PIDController(RTOL, ATOL)).ys

        return ((jax.vmap(solve)(starts) - measured) ** 2).mean(axis=(0, 1)) @ WEIGHTS

    def forward_mode(weights: Tree, *data: jax.Array) -> tuple[jax.Array, Tree]:
        gradient, value = jax.jacfwd(lambda at: (loss(at, *data),) * 2, has_aux=True)(weights)
        return value, gradient

    return trainer(problem, forward_mode, _data(problem))


PEERS = {"pydiffsol": in_diffsol, "casadi-cvodes": in_cvodes, "diffrax": in_diffrax}
# pydiffsol leaves its sensitivities out of the error control, and they are up to 0.6 % off.
WORKLOADS = [
    Workload("stiff-ode", generate, PEERS, Tolerance(objective=1e-4, gradient=2e-2, trained=1e-2)),
]
