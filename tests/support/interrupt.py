import os
import signal
import threading
import time

import pytest


def assert_interruptible(call, after=0.3, within=5.0):
    """Press Ctrl-C during a call that would otherwise run for much longer than `within` seconds.

    The bound is loose so that a busy machine passes; bench/ measures the real delay.
    """
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(after, os.kill, (os.getpid(), signal.SIGINT))
    start = time.monotonic()
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            call()
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, previous)
    assert time.monotonic() - start < after + within
