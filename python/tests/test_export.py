import ctypes
import io
import subprocess
import sys

import casadi as ca
import ml_oracle
import numpy as np
import pandas as pd
import pytest

FLAGS = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-O2", "-shared", "-fPIC"]
LEARNED = {
    "network": "dense(7, tanh) |> dense(5, gelu) |> dense(1)",
    "constrained": "dense(6, tanh) |> dense(1) where increasing(b), bounded(-1, 4)",
    "process": "gp(se() + matern52())",
    "sparse": "gp(se(), inducing = 20)",
}


def build(fit, folder):
    fit.save(folder / "m.fit")
    command = [sys.executable, "-m", "ml_oracle", "build", "m.fit", "--emit", "c", "--out", "m.c"]
    subprocess.run(command, cwd=folder, check=True)
    subprocess.run(["cc", *FLAGS, "-include", "m.h", "m.c", "-o", "m.so", "-lm"], cwd=folder, check=True)
    return str(folder / "m.so")


def call(library, name, arguments, *shapes):
    arrays = [np.array(argument, dtype=float) for argument in arguments] + [
        np.zeros(shape) for shape in shapes
    ]
    getattr(ctypes.CDLL(library), name)(*(ctypes.c_void_p(array.ctypes.data) for array in arrays))
    return arrays[len(arguments) :]


def differences(function, point):
    steps = 1e-5 * np.eye(len(point))
    return np.array([np.ravel(function(point + step) - function(point - step)) / 2e-5 for step in steps]).T


@pytest.mark.parametrize("kind", LEARNED)
def test_outputs_match_the_predictions(kind, wave, tmp_path):
    fit = ml_oracle.compile(f"input a, b; learn f(a, b) = {LEARNED[kind]}; output y = f(a, b);").train(wave)
    library, rows = build(fit, tmp_path), wave[["a", "b"]].to_numpy()
    found = [call(library, "m_outputs", [row], 1)[0][0] for row in rows]
    assert found == pytest.approx(list(fit.predict(wave).y), rel=0, abs=1e-10)
    assert call(library, "m_learned_f", [rows[0]], 1)[0] == pytest.approx(found[0], abs=1e-10)
    slopes = differences(lambda row: fit.call("f", *row), rows[0])
    assert call(library, "m_outputs_jacobians", [rows[0]], (1, 2))[0] == pytest.approx(slopes, rel=1e-4)


TANK = """param k = 0.7 per experiment; time t; input u; state x[2] = [first(y), 2] in [0, inf];
unknown z = 1; unknown w = 1; equation z^3 + z = x[0] * u; equation w = z * x[1];
der(x) = [if t < 1 { -k * z } else { u }, w * sin(x[0]) * u^2]; jump(x) = [u, 0]; output y = x[0] + z;
train { optimizer = adam(epochs = 0); }"""


@pytest.fixture(scope="module")
def tank(tmp_path_factory):
    fit = ml_oracle.compile(TANK).train({"t": [0, 0.1], "u": [1, 1], "y": [1, 1]})
    return build(fit, tmp_path_factory.mktemp("tank"))


def test_a_dynamic_model_has_its_equations(tank):
    x, z, u = [0.3, 2], [0.5, 4], [0.2, 3]
    assert call(tank, "m_rates", [x, z, u], 2)[0] == pytest.approx([-0.35, 36 * np.sin(0.3)])
    assert call(tank, "m_rates", [x, z, [1.5, 3]], 2)[0][0] == 3
    assert call(tank, "m_residuals", [x, z, u], 2)[0] == pytest.approx([0.625 - 0.9, 3])
    assert call(tank, "m_next", [x, z, u], 2)[0] == pytest.approx([3.3, 2])
    assert call(tank, "m_start", [z, u, [7]], 2)[0] == pytest.approx([7, 2])
    by_state, by_unknowns, by_inputs = call(tank, "m_residuals_jacobians", [x, z, u], *[(2, 2)] * 3)
    expected = [[-3, 0, 1.75, 0, 0, -0.3], [0, -0.5, -2, 1, 0, 0]]
    assert np.hstack([by_state, by_unknowns, by_inputs]) == pytest.approx(np.array(expected))


def test_casadi_gets_first_and_second_derivatives(tank):
    all, point = ca.MX.sym("all", 6), np.array([0.3, 2, 0.5, 4, 0.2, 3])
    rates = ca.external("m_casadi_rates", tank)(*ca.vertsplit(all, 2))
    known = ca.vertcat(-0.7 * all[2], all[3] * ca.sin(all[0]) * all[5] ** 2)

    def derivatives(values):
        return ca.Function("f", [all], [ca.jacobian(values, all), ca.hessian(ca.sumsqr(values), all)[0]])(
            point
        )

    for found, expected in zip(derivatives(rates), derivatives(known)):
        assert np.array(found) == pytest.approx(np.array(expected))


def test_a_classifier_gives_its_probabilities_and_its_labels_stay_text(wave, tmp_path):
    frame = wave.assign(kind=np.array(["*/ x", "b??/", "c\n#error"])[np.digitize(wave.y, [1, 1.8])])
    fit = ml_oracle.compile("input a, b; learn f(a, b) = dense(3); output class kind = f(a, b);").train(frame)
    found = call(build(fit, tmp_path), "m_outputs", [[1, 1.5]], 3)[0]
    assert found == pytest.approx(list(fit.predict({"a": [1], "b": [1.5]}).iloc[0, 1:]), abs=1e-10)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("learn f(a) = gru(2) |> dense(1); output y = f(a);", "recurrent network `f`"),
        ("learn f(a) = dense(1); learn f_n_in(a) = dense(1); output y = f(a) + f_n_in(a);", "two functions"),
        ("param k = 1; output y = k * a; train { ensemble = 2; }", "ensemble"),
        ("unknown z = 1; equation z^3 + z = a; output y = diff(z, a);", "through an unknown"),
    ],
)
def test_what_c_cannot_express_is_refused(model, message, wave, tmp_path):
    fit = ml_oracle.compile(f"input a; {model}").train(wave[:20])
    with pytest.raises(ml_oracle.Error, match=message):
        fit.export_c(tmp_path / "m.c")


def test_a_header_of_the_users_own_stays(wave, tmp_path):
    (tmp_path / "m.h").write_text("mine")
    with pytest.raises(ml_oracle.Error, match="no export"):
        ml_oracle.compile("input a; output y = a;").train(wave).export_c(tmp_path / "m.c")
    assert (tmp_path / "m.h").read_text() == "mine"


def test_the_controller_holds_its_set_point(root):
    printed = subprocess.run(
        [sys.executable, root / "examples/bioreactor/mpc.py"], capture_output=True, check=True
    )
    assert list(pd.read_csv(io.BytesIO(printed.stdout)).substrate[-8:]) == pytest.approx([1.5] * 8, abs=0.03)
