import copy
import io
import multiprocessing
import os
import pickle
import re
import signal
import subprocess
import sys
import threading

import ml_oracle
import numpy as np
import pandas as pd
import pytest
from ml_oracle.sklearn import Classifier, Regressor
from scipy.optimize import minimize
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

LINE = "param k = 1; param c = 0; input x; output y = k * x + c;"
NETWORK = "const width = 4; input a, b; learn f(a, b) = dense(width, tanh) |> dense(1); output y = f(a, b);"


def orc(*arguments):
    return subprocess.run([sys.executable, "-m", "ml_oracle", *arguments], capture_output=True, text=True)


def test_a_frame_a_path_and_the_command_give_one_fit(root, tmp_path):
    path = root / "examples/bioreactor/model.orc"
    model, runs = ml_oracle.compile(path), pd.read_csv(path.with_name("runs.csv"))
    fit = model.train(runs)
    assert fit.parameters["Y"] == pytest.approx(0.42, rel=0.02)
    assert orc("train", path, "--out", tmp_path / "fit").returncode == 0
    for other in [model.train(), ml_oracle.load(tmp_path / "fit"), pickle.loads(pickle.dumps(fit))]:
        assert other.parameters["Y"] == fit.parameters["Y"]
    printed = orc("predict", tmp_path / "fit", "--data", path.with_name("runs.csv")).stdout
    expected = pd.read_csv(io.StringIO(printed), float_precision="round_trip")
    pd.testing.assert_frame_equal(fit.predict(runs), expected, check_exact=True)
    substrate = np.array([[0.5, 1], [2, 4]])
    assert fit.call("mu", substrate) == pytest.approx(0.45 * (1 - np.exp(-substrate / 2)), rel=0.05)
    assert 'srcdoc="&lt;!DOCTYPE' in fit.report()._repr_html_() and "B07" in fit.report()


def test_a_line_has_the_coefficients_of_numpy():
    x, y = np.arange(6), np.array([1.0, 2.5, 2.9, np.nan, 5.2, 6.1])
    fit = copy.deepcopy(ml_oracle.compile(LINE)).train({"x": x, "y": y})
    known = np.isfinite(y)
    assert [fit.parameters["k"], fit.parameters["c"]] == pytest.approx(np.polyfit(x[known], y[known], 1))
    assert fit.summary["metrics"]["train"]["y"]["rows"] == 5
    found = fit.predict(pd.DataFrame({"x": [2, 1]}, index=[7, 3]), interval=0.95)
    assert list(found.index) == [7, 3] and (found.y_low < found.y).all()
    assert fit.profile().low[0] < fit.parameters["k"]


@pytest.mark.parametrize(
    "times",
    [
        pd.date_range("2026-03-29", periods=3, freq="90min", name="t"),
        pd.date_range("2026-03-29", periods=3, freq="90min", tz="Europe/Berlin", name="t"),
        pd.timedelta_range("0h", periods=3, freq="90min", name="t"),
    ],
)
def test_an_index_of_times_counts_in_the_unit_of_the_model(times):
    frame = pd.DataFrame({"y": pd.array([0, None, 3], dtype="Int64")}, index=times)
    assert list(ml_oracle.compile("time t in hours; output y = t;").train(frame).predict(frame).y) == [
        0,
        1.5,
        3,
    ]


def test_a_matrix_is_a_vector_in_each_row():
    x = np.random.default_rng(1).normal(size=(9, 3))
    fit = ml_oracle.compile("param w[3] = 0; input x[3]; output y = dot(w, x);").train(
        {"x": x, "y": x @ [1, 2, 3]}
    )
    assert fit.parameters["w"] == pytest.approx([1, 2, 3])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ml_oracle.compile("output y = kk;"), "kk"),
        (lambda: ml_oracle.compile("absent.orc"), "cannot read absent.orc"),
        (lambda: ml_oracle.compile(LINE).train({"y": [1]}), "no column `x`"),
        (lambda: ml_oracle.compile(LINE).train({"x": [1], "y": ["<0.1"]}), "is a limit"),
        (lambda: ml_oracle.compile(LINE).train({"x": [1], "y": [1]}, strats=2), "no setting `strats`"),
        (lambda: ml_oracle.compile(LINE).objective({"x": [1], "y": [1]})([1]), "takes 2 values"),
    ],
)
def test_a_fault_is_an_error_that_names_it(call, message):
    with pytest.raises(ml_oracle.Error, match=message):
        call()


def test_an_outside_optimiser_reaches_a_fit(wave):
    objective = ml_oracle.compile(NETWORK).objective(wave)
    direction = np.random.default_rng(2).normal(size=objective.start.size)
    above, below = (objective(objective.start + side * 1e-6 * direction)[0] for side in (1, -1))
    assert objective(objective.start)[1] @ direction == pytest.approx((above - below) / 2e-6, rel=1e-6)
    found = minimize(objective, objective.start, jac=True, bounds=objective.bounds)
    fit = objective.fit(found.x)
    assert fit.summary["objective"] == pytest.approx(found.fun, rel=1e-9)
    assert np.std(fit.predict(wave).y - wave.y) < 0.03


def test_other_threads_run_and_an_interrupt_keeps_the_fit(wave):
    model = ml_oracle.compile(NETWORK + "train { split = none; optimizer = adam(epochs = 1e9); }")
    threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt) as raised:
        model.train(wave)
    assert raised.value.fit.summary["interrupted"]


def test_a_grid_search_over_a_pipeline_finds_the_wider_network(wave):
    pipeline = make_pipeline(StandardScaler(), Regressor(NETWORK))
    search = GridSearchCV(pipeline, {"regressor__constants__width": [1, 5]}, cv=3, n_jobs=2)
    search.fit(wave[["a", "b"]], wave.y)
    assert search.best_params_ == {"regressor__constants__width": 5} and search.best_score_ > 0.99


def test_a_classifier_keeps_its_labels(wave):
    labels = np.where(wave.y > 1.4, "high", "low")
    model = Classifier("param w[3] = 0; input a, b; output class kind = dot(w, [1, sin(a), b]);")
    assert model.fit(wave[["b", "a"]], labels).score(wave[["b", "a"]], labels) > 0.95


def test_the_manual_runs(root, tmp_path):
    (tmp_path / "examples").symlink_to(root / "examples")
    code = "".join(re.findall(r"```python\n(.*?)```", (root / "docs/python.md").read_text(), re.S))
    assert "ml_oracle.compile" in code
    (tmp_path / "manual.py").write_text(code)
    subprocess.run([sys.executable, "manual.py"], cwd=tmp_path, check=True)


def test_groups_are_the_same_in_a_file_and_in_its_frame(tmp_path):
    (tmp_path / "d.csv").write_text("g,on,x,y\n1.0,True,1,2\n2.0,False,1,4\n")
    for column in ["g", "on"]:
        fit = ml_oracle.compile(f'param a = 1 per "{column}"; input x; output y = a * x;').train(
            tmp_path / "d.csv"
        )
        assert list(fit.predict(pd.read_csv(tmp_path / "d.csv")).y) == pytest.approx([2, 4])


def test_masks_and_indexes_are_not_dropped():
    model, x = ml_oracle.compile(LINE), pd.Series([1.0, 2, 3, -999])
    fit = model.train({"x": np.ma.masked_equal(x.to_numpy()[:, None], -999), "y": [2, 4, 6, 8]})
    assert fit.parameters["k"] == pytest.approx(2)
    with pytest.raises(ml_oracle.Error, match="different indexes"):
        model.train({"x": x, "y": x[::-1]})


def test_an_objective_keeps_its_bounds_and_works_in_other_processes():
    objective = ml_oracle.compile("param a = 1 in [0, 3]; minimize (a - 2)^2;").objective()
    assert objective([5])[0] == np.inf and pickle.loads(pickle.dumps(objective))([3])[0] == 1
    child = multiprocessing.get_context("fork").Process(target=lambda: os._exit(int(objective([0])[0])))
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 4


def test_estimators_follow_the_names_and_the_order_of_their_columns(wave):
    X, y = wave[["b", "a"]], pd.DataFrame({"v": 5 * wave.b, "u": 2 * wave.a})
    model = Regressor("param p = 1; param q = 1; input a, b; output u = p * a; output v = q * b;").fit(X, y)
    assert model.predict(X.to_numpy()) == pytest.approx(y.to_numpy())
    kinds = np.where(wave.a > 1.5, 10, 9)
    model = Classifier("param w[2] = 0; input a; output class kind = w[0] + w[1] * a;").fit(X, kinds)
    assert np.array_equal(model.predict(X), kinds) and np.array_equal(model.fit_.predict(X).kind, kinds)
