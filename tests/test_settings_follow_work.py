"""Work on another thread has the settings of the thread that asked for it."""

import threading

import fastlr
from fastlr._runtime.blas import interruptibly
from fastlr._runtime.config import Settings, settings
from fastlr._runtime.threads import parallel_map


def test_a_helper_has_the_callers_instruction_set():
    both = threading.Barrier(2, timeout=30)

    def read(_):
        both.wait()  # so that the caller cannot take both tasks
        return settings()

    with fastlr.config(threads=2, simd="baseline"):
        assert sorted(parallel_map(read, [0, 1])) == [Settings(1, 0), Settings(2, 0)]


def test_a_long_decomposition_keeps_the_thread_count():
    with fastlr.config(threads=7, simd="baseline"):
        assert interruptibly(10_000, settings) == Settings(7, 0)
