import _thread
import signal
import threading
import time

import pytest
from threadpoolctl import threadpool_limits

import fastlr
from fastlr._blas import patiently, serial_blas
from fastlr._threads import parallel_fold, parallel_map
from tests.support.blas import blas_threads, require_idle_blas
from tests.support.interrupt import assert_interruptible


def test_results_come_in_order_from_several_threads():
    def task(i):
        time.sleep(0.001 * (i % 3))
        return i, threading.get_ident()

    with fastlr.config(threads=3):
        order, threads = zip(*parallel_map(task, range(60)), strict=True)
    assert order == tuple(range(60))
    assert 1 < len(set(threads)) <= 3


@pytest.mark.parametrize("failing", ["task", "absorb"])
def test_an_error_stops_the_job_and_nothing_runs_afterwards(failing):
    finished = []

    def step(name, i):
        if name == failing and i == 5:
            raise KeyError(i)
        time.sleep(0.002)
        finished.append(i)
        return i

    with fastlr.config(threads=3), pytest.raises(KeyError):
        parallel_fold(lambda i: step("task", i), range(500), lambda i: step("absorb", i))
    count = len(finished)
    time.sleep(0.02)
    assert len(finished) == count < 100


def test_ctrl_c_at_the_very_end_of_a_block_still_lifts_the_blas_limit():
    class Pressing:
        __neg__ = staticmethod(_thread.interrupt_main)  # Python looks for no signal after `-`

    def block(key):
        with serial_blas():
            return -key

    require_idle_blas()
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with threadpool_limits(2):
            before = blas_threads()
            with pytest.raises(KeyboardInterrupt) as caught:
                block(Pressing())
            assert blas_threads() == before, caught  # whose traceback keeps any generator alive
    finally:
        signal.signal(signal.SIGINT, previous)


def test_overlapping_users_of_the_blas_limit():
    require_idle_blas()
    with threadpool_limits(2):
        first, second = serial_blas(), serial_blas()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert blas_threads() == {1}
        second.__exit__(None, None, None)
        assert blas_threads() == {2}


def test_config_nests_and_applies_to_its_own_thread():
    default, seen = fastlr.build_info(), []
    with fastlr.config(threads=7), fastlr.config(simd="baseline"):
        assert fastlr.build_info() == {**default, "threads": 7, "simd": "baseline"}
        other = threading.Thread(target=lambda: seen.append(fastlr.build_info()))
        other.start()
        other.join()
    assert seen == [default] == [fastlr.build_info()]


@pytest.mark.parametrize("bad", [{"threads": 0}, {"threads": 1.5}, {"simd": "mmx"}])
def test_bad_config(bad):
    with pytest.raises(ValueError, match=next(iter(bad))), fastlr.config(**bad):
        pass


@pytest.mark.system
@pytest.mark.skipif(not hasattr(signal, "pthread_sigmask"), reason="needs signal masks")
def test_ctrl_c_does_not_wait_for_a_call_that_is_deaf_to_it():
    may_end, ended = threading.Event(), threading.Event()

    def deaf():
        before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            may_end.wait(20)
        finally:
            ended.set()
            signal.pthread_sigmask(signal.SIG_SETMASK, before)

    def call():
        try:
            patiently(10_000, deaf)
        finally:
            assert not ended.is_set()
            may_end.set()

    assert_interruptible(call)
