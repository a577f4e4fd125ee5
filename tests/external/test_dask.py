"""A forest spread over a cluster of two worker processes on this machine."""

import os
import signal
import threading
import time

import joblib
import pytest
from distributed import Client, LocalCluster
from sklearn.base import clone
from sklearn.datasets import make_classification

from arraywood import ExtraTreesRegressor, RandomForestClassifier
from arraywood._cart import tuning as shared_tuning
from arraywood._cart.grow import Training
from tests.helpers import assert_same_forest

X, y = make_classification(40_000, 20, n_informative=10, random_state=0)
N_TREES = 100


@pytest.fixture(scope="module")
def expected():
    return RandomForestClassifier(N_TREES, random_state=0).fit(X, y)


@pytest.fixture
def client(monkeypatch):
    # Many small batches, so that every worker gets several and a kill comes midway.
    monkeypatch.setattr(shared_tuning, "BATCH_SAMPLES", 200_000)
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        yield client


def fit_on_cluster():
    with joblib.parallel_config(backend="dask"):
        return RandomForestClassifier(N_TREES, random_state=0).fit(X, y)


def test_same_forest_with_the_data_sent_once(client, expected, monkeypatch):
    times_pickled = []
    monkeypatch.setattr(
        Training, "__getstate__", lambda self: times_pickled.append(1) or vars(self), raising=False
    )
    assert_same_forest(fit_on_cluster(), expected, X[:2000])
    assert len(times_pickled) == 1
    workers = client.run(
        lambda dask_worker: (dask_worker.state.executed_count, dask_worker.transfer_incoming_log)
    )
    assert all(n_batches > 1 for n_batches, _ in workers.values())
    received = [key for _, log in workers.values() for entry in log for key in entry["keys"]]
    assert sum(key.startswith("Training") for key in received) == 1, received


def test_a_regression_forest(client, each_engine):
    forest = ExtraTreesRegressor(10, max_depth=8, random_state=0)
    with joblib.parallel_config(backend="dask"):
        remote = clone(forest).fit(X[:, 1:], X[:, 0])
    assert_same_forest(remote, forest.fit(X[:, 1:], X[:, 0]), X[:2000, 1:])


def test_groups(client):
    forest, rows = RandomForestClassifier(10, max_depth=8, random_state=0), (X, y)
    groups = (X[:, 0] * 20).round()
    with joblib.parallel_config(backend="dask"):
        remote = clone(forest).fit(*rows, groups=groups)
    assert_same_forest(remote, forest.fit(*rows, groups=groups), X[:2000])


@pytest.mark.parametrize("victims", [[0], [1], [0, 1]], ids=str)
def test_same_forest_when_workers_are_killed(client, expected, victims):
    """Killing both loses every copy of the data, as killing one can early in a fit."""
    process_ids, killed = sorted(client.run(os.getpid).values()), threading.Event()

    def kill_midway():
        deadline = time.monotonic() + 120
        while time.monotonic() < deadline and not killed.is_set():
            if sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) >= 2:
                for victim in victims:
                    os.kill(process_ids[victim], signal.SIGKILL)
                killed.set()
            time.sleep(0.05)

    threading.Thread(target=kill_midway, daemon=True).start()
    forest = fit_on_cluster()
    assert killed.is_set()
    assert_same_forest(forest, expected, X[:2000])
