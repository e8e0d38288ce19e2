"""Holds the substrate at a set point, by model-predictive control around the learned reactor."""

import subprocess
import tempfile
from pathlib import Path

import casadi as ca
import ml_oracle
import numpy as np

SET_POINT, HOURS, HORIZON, MOST_FEED = 1.5, 0.25, 8, 0.5


def learned_rates(folder: Path) -> ca.Function:
    fit = ml_oracle.compile(Path(__file__).with_name("model.orc")).train()
    fit.export_c(folder / "reactor.c")
    subprocess.run(
        ["cc", "-O2", "-shared", "-fPIC", "reactor.c", "-o", "reactor.so", "-lm"], cwd=folder, check=True
    )
    return ca.external("bioreactor_casadi_rates", str(folder / "reactor.so"))


def stepper(rates: ca.MX, state: ca.MX, feed: ca.MX) -> ca.Function:
    slope = ca.Function("slope", [state, feed], [rates])
    return ca.simpleRK(slope, 1, 4)


def main() -> None:
    state, feed = ca.MX.sym("state", 3), ca.MX.sym("feed")
    X, S, V = ca.vertsplit(state)
    # The plant has the kinetics that the data was simulated with, which the controller never sees.
    growth = 0.45 * (1 - ca.exp(-S / 2)) * X
    plant = stepper(ca.vertcat(growth - feed / V * X, feed / V * (10 - S) - growth / 0.42, feed), state, feed)

    with tempfile.TemporaryDirectory() as folder:
        # The inputs are the time, which these rates do not read, and the feed.
        model = stepper(learned_rates(Path(folder))(state, ca.vertcat(0, feed)), state, feed)
        problem = ca.Opti()
        start, feeds = problem.parameter(3), problem.variable(HORIZON)
        ahead, cost = start, 0
        for own in ca.vertsplit(feeds):
            ahead = model(ahead, own, HOURS)
            cost += (ahead[1] - SET_POINT) ** 2
        problem.minimize(cost + 0.01 * ca.sumsqr(ca.diff(feeds)))
        problem.subject_to(problem.bounded(0, feeds, MOST_FEED))
        problem.solver("ipopt", {"print_time": False}, {"print_level": 0, "sb": "yes"})

        now = np.array([0.8, 3.0, 1.0])
        print("hour,feed,substrate")
        for step in range(24):
            problem.set_value(start, now)
            chosen = problem.solve().value(feeds)[0]
            now = plant(now, chosen, HOURS).full().ravel()
            print(f"{(step + 1) * HOURS},{chosen:.4f},{now[1]:.4f}")


if __name__ == "__main__":
    main()
