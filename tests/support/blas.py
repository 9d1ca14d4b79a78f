import time

import pytest
from threadpoolctl import threadpool_info

from fastlr import _blas


def blas_threads():
    """The thread counts of the BLAS libraries that fastlr limits."""
    limited = {library.filepath for library in _blas._blas_libraries()}
    return {blas["num_threads"] for blas in threadpool_info() if blas["filepath"] in limited}


def require_idle_blas(timeout=60.0):
    """Wait for any thread of an earlier test to lift the limit; skip if there can be none."""
    if not blas_threads():
        pytest.skip("this BLAS has no thread control")
    deadline = time.monotonic() + timeout
    while True:
        with _blas._serial_blas.lock:  # the last user restores the counts while holding it
            users = len(_blas._serial_blas.users)
        if not users:
            return
        if time.monotonic() > deadline:
            pytest.fail(f"{users} earlier user(s) still hold the BLAS limit after {timeout:g} s")
        time.sleep(0.01)
