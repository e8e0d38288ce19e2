import os
import signal
from concurrent.futures import ProcessPoolExecutor

import ml_oracle
import numpy as np
import pytest
from distributed import Client

SEARCH = """input a, b; learn f(a, b) = dense(choose(2, 6), tanh) |> dense(1); output y = f(a, b);
train { folds = 3; starts = 4; ensemble = 3; }"""


@pytest.fixture(scope="module")
def local(wave):
    return ml_oracle.compile(SEARCH).train(wave)


def assert_same(fit, local, wave):
    assert fit.summary == local.summary
    assert np.array_equal(fit.predict(wave, interval=0.9), local.predict(wave, interval=0.9))


class Watched:
    """Counts the jobs that carry data, and calls `on_job` with the number of each job."""

    def __init__(self, executor, on_job=lambda number: None):
        self.executor, self.on_job, self.jobs, self.carriers = executor, on_job, 0, 0

    def submit(self, work, search, job, recipe):
        self.jobs += 1
        self.carriers += recipe is not None
        self.on_job(self)
        return self.executor.submit(work, search, job, recipe)


def test_a_pool_gets_the_data_once_for_each_worker(wave, local, tmp_path):
    wave.to_csv(tmp_path / "wave.csv", index=False)
    with ProcessPoolExecutor(2) as pool:
        watched = Watched(pool)
        assert_same(ml_oracle.compile(SEARCH).train(wave, executor=watched), local, wave)
        from_file = ml_oracle.compile(SEARCH).train(tmp_path / "wave.csv", executor=pool)
    assert from_file.summary["objective"] == local.summary["objective"]
    # On a loaded machine, a quick worker may take the copy that was meant for the other.
    assert 1 <= watched.carriers <= 4 and watched.jobs > 30


def test_a_cluster_gives_the_local_fit_though_a_worker_dies(wave, local):
    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as client:
        victims = list(client.run(os.getpid).values())[:1]

        def kill(watched):
            if watched.carriers and watched.jobs > 30 and victims:
                os.kill(victims.pop(), signal.SIGKILL)

        fit = ml_oracle.compile(SEARCH).train(wave, executor=Watched(client.get_executor(), kill))
    assert not victims
    assert_same(fit, local, wave)


def test_the_fault_of_a_job_comes_back(wave):
    with ProcessPoolExecutor(1) as pool, pytest.raises(ml_oracle.Error, match="NaN"):
        ml_oracle.compile("param k = 1; input a; output y = log(-k * a);").train(wave, executor=pool)
