"""Threads, forks and worker processes change no result and leave the process as it was."""

import multiprocessing
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info

import fastlr
from tests.support.everything import ESTIMATORS

JOBS = [*ESTIMATORS, "blas", "wide", "groups", "rolling", "summary"]


def rows(m, p):
    rng = np.random.default_rng(p)
    X = rng.standard_normal((m, p))
    return X, X[:, 0] + np.sin(X[:, 1]) + rng.standard_normal(m)


def work(job):
    """Large enough to use the pool."""
    if job == "blas":
        return fastlr.LinearRegression().fit(*rows(1500, 410)).coef_
    if job == "wide":
        return fastlr.Ridge().fit(*rows(60, 9000)).coef_
    X, y = rows(60_000, 3)
    if job == "groups":
        return fastlr.fit_groups(X, y, np.arange(len(y)) % 997).coefficients
    if job == "rolling":
        return fastlr.fit_rolling(X, y, 40).coefficients
    if job == "summary":
        return fastlr.LinearRegression().fit(X, y).summary(X, y, cov="HC3").covariance
    return ESTIMATORS[job](3).fit(X, y).predict(X[:60] / 2)


def process_state():
    tiny, one = np.float64(sys.float_info.min), np.float64(1)
    return {
        "blas": {b["filepath"]: b["num_threads"] for b in threadpool_info()},
        "denormals": tiny / 4 * 4 == tiny,
        "rounding": [one + 2.0**-54, one - 2.0**-55, -one - 2.0**-54],
    }


@pytest.fixture(scope="module")
def expected():
    with fastlr.config(threads=1):
        return {job: work(job) for job in JOBS}


def assert_all_equal(jobs, results, expected):
    for job, result in zip(jobs, results, strict=True):
        assert_array_equal(result, expected[job], err_msg=job)


def test_many_threads_fit_at_once(expected):
    before = process_state()
    with ThreadPoolExecutor(8) as pool:
        assert_all_equal(JOBS * 2, pool.map(work, JOBS * 2, timeout=600), expected)
    assert process_state() == before
    assert before["denormals"] and before["rounding"] == [1, 1, -1]


@pytest.mark.parametrize("name", ESTIMATORS)
def test_many_threads_share_one_model(name):
    X, y = rows(3000, 3)
    expected = ESTIMATORS[name](3).fit(X, y).predict(X[:200])
    model, start = ESTIMATORS[name](3).fit(X, y), threading.Barrier(6)

    def predict(_):
        start.wait()
        return model.predict(X[:200])

    with ThreadPoolExecutor(6) as pool:
        for result in pool.map(predict, range(6), timeout=600):
            assert_array_equal(result, expected)


@pytest.mark.system
@pytest.mark.skipif(sys.platform != "linux", reason="fork is only dependable on Linux")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_fork_while_another_thread_fits(expected):
    stop, before = threading.Event(), process_state()

    def keep_fitting():
        while not stop.is_set():
            work("LinearRegression")

    thread = threading.Thread(target=keep_fitting)
    thread.start()
    try:
        pool = multiprocessing.get_context("fork").Pool(2)
    finally:
        stop.set()
        thread.join()
    with pool:
        assert_all_equal(JOBS, pool.map_async(work, JOBS).get(timeout=300), expected)
        assert pool.apply_async(process_state).get(timeout=60) == before


@pytest.mark.system
def test_joblib_workers(expected):
    results = joblib.Parallel(n_jobs=2, timeout=300)(joblib.delayed(work)(job) for job in JOBS)
    assert_all_equal(JOBS, results, expected)
