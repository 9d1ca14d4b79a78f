import gc
import os
import signal
import threading
import time

import numpy as np
import pytest

import fastlr


def assert_interruptible(call, after=0.3, within=5.0):
    """Press Ctrl-C during a call that would otherwise run for much longer than `within` seconds.

    The bound is loose so that a busy machine passes; bench/ measures the real delay. A call that
    ends within it would pass unstopped, so give one that needs half a minute or more. It
    gets two threads, so that more cores do not shorten it.
    """
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(after, os.kill, (os.getpid(), signal.SIGINT))
    # Python drops an interrupt that lands in a weak reference's callback, and collecting the
    # garbage of earlier tests runs many of those.
    gc.disable()
    start = time.monotonic()
    try:
        with fastlr.config(threads=2), pytest.raises(KeyboardInterrupt):
            timer.start()
            call()
    finally:
        timer.cancel()
        gc.enable()
        signal.signal(signal.SIGINT, previous)
    assert time.monotonic() - start < after + within
    for thread in _abandoned_lapack_calls():
        thread.join(30)
        assert not thread.is_alive(), "an abandoned LAPACK call would slow the tests that follow"


def _abandoned_lapack_calls():
    """The threads of `interruptibly`, which have the same name as the pool's idle ones."""
    return [
        thread
        for thread in threading.enumerate()
        if getattr(getattr(thread, "_target", None), "__module__", None) == "fastlr._runtime.blas"
    ]


def long_rows(m, p):
    """An m × p table of full rank, whose rows overlap so that it holds only m + p numbers."""
    values = np.random.default_rng(0).standard_normal(m + p - 1)
    return np.lib.stride_tricks.sliding_window_view(values, p)
