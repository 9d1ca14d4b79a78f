"""Fits on a cluster of two worker processes, on loopback."""

import contextlib
import os
import threading
from unittest import mock

import dask.array as da
import numpy as np
import psutil
import pytest
from distributed import Client, LocalCluster, wait

import fastlr
from bench.support.harness import OURS
from bench.support.problems import relative_error

WORKERS, COLUMNS = 2, 50
SLOPES = np.linspace(1, 2, COLUMNS)


@pytest.fixture
def start_cluster(tmp_path):
    # Dask sets the thread limits of its workers here too, where they would reach later suites.
    with mock.patch.dict(os.environ), contextlib.ExitStack() as stack:

        def start(bytes_per_worker):
            cluster = LocalCluster(
                n_workers=WORKERS,
                threads_per_worker=1,
                memory_limit=bytes_per_worker,
                host="127.0.0.1",
                dashboard_address=None,
                scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
                local_directory=str(tmp_path),
            )
            client = stack.enter_context(Client(stack.enter_context(cluster)))
            fastlr.LinearRegression().fit(*generated(1000, 100))  # the workers' imports
            return client

        yield start


def generated(m, rows_per_block):
    X = da.random.default_rng(0).uniform(-1, 1, (m, COLUMNS), chunks=(rows_per_block, COLUMNS))
    noise = da.random.default_rng(1).standard_normal(m, chunks=rows_per_block)
    return X, X.map_blocks(lambda block: block @ SLOPES, drop_axis=1, dtype=float) + noise


def worker_pids(client):
    return sorted(client.run(lambda: psutil.Process().pid).values())


@contextlib.contextmanager
def peak_memory(pids):
    """Yields the highest resident bytes of each process, sampled every 10 ms."""
    processes, peaks, done = (
        [psutil.Process(pid) for pid in pids],
        [0] * len(pids),
        threading.Event(),
    )

    def watch():
        while True:
            peaks[:] = map(max, peaks, [each.memory_info().rss for each in processes])
            if done.wait(0.01):
                return

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield peaks
    finally:
        done.set()
        watcher.join()


def test_more_data_than_memory(compare, size, start_cluster):
    limit = 400_000_000
    client = start_cluster(limit)
    X, y = generated(size(10_500_000, smoke=100_000), 50_000)
    pids = worker_pids(client)
    with peak_memory(pids) as peaks:
        result = compare(
            f"Dask, {X.shape[0]:,} × {COLUMNS} made as it is read, {WORKERS} workers of 400 MB",
            {OURS: lambda: fastlr.LinearRegression().fit(X, y).coef_},
        )
    assert worker_pids(client) == pids, "a worker was restarted"
    result.note(f"X is {X.nbytes / (WORKERS * limit):.3g} times the workers' total memory limit")
    result.at_most("MB at the peak, in the fuller worker", max(peaks) / 1e6, limit / 1e6)


def test_data_in_the_cluster_s_memory(compare, size, start_cluster):
    # Room for the peer's Q factor too, so that it is not slowed by spilling to disk.
    client = start_cluster(2_000_000_000)
    m = size(2_000_000, smoke=20_000)
    X, y = client.persist(generated(m, m // 16))
    wait([X, y])
    expected = np.linalg.lstsq(X.compute(), y.compute(), rcond=None)[0]
    result = compare(
        f"Dask, {m:,} × {COLUMNS} in the memory of {WORKERS} workers, 16 partitions",
        {
            OURS: lambda: fastlr.LinearRegression(fit_intercept=False).fit(X, y).coef_,
            "dask.array.linalg.lstsq": lambda: da.linalg.lstsq(X, y)[0].compute(),
        },
        error=lambda coef: relative_error(coef, expected),
    )
    result.faster_than("dask.array.linalg.lstsq", times=5)
