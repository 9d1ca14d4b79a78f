"""Living with BLAS and LAPACK, which have threads of their own and do not see Ctrl-C.

The policy is that BLAS runs on one thread throughout every public call that may reach it. Its own
threads would compete with ours, spin after each product, and make the digits depend on their
number. Work that is worth sharing is cut into tasks for our own pool instead.
"""

import functools
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import ParamSpec, TypeVar

from fastlr._core.common.blas_limit import BlasLimit, Hold
from fastlr._runtime.blas_controls import blas_controls
from fastlr._runtime.config import settings, using

Result = TypeVar("Result")
Parameters = ParamSpec("Parameters")

_SLOW_FROM = 200  # columns, from which LAPACK could keep Ctrl-C waiting


def serial_blas() -> Hold:
    """A context in which BLAS has one thread."""
    return Hold(_limit)


def with_serial_blas(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Marks a public call. Nothing below it needs to think about BLAS's threads."""

    @functools.wraps(function)
    def held(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        with Hold(_limit):
            return function(*args, **kwargs)

    return held


def follow_blas_limit() -> None:
    """Limit the calling helper thread too, for a BLAS that keeps a count for each thread."""
    if _limit.holders:
        for control in blas_controls():
            if control.per_thread:
                control.set(1)


def interruptibly(size: int, call: Callable[[], Result]) -> Result:
    """Run a long LAPACK call on another thread, so that Ctrl-C need not wait for it.

    An interrupted call runs to its end, and its result is dropped. The call must release the GIL,
    which most of `scipy.linalg.lapack` does not.
    """
    if size < _SLOW_FROM:
        return call()
    outcome: Future[Result] = Future()
    chosen = settings()

    def run() -> None:
        try:
            follow_blas_limit()
            with using(chosen):
                outcome.set_result(call())
        except BaseException as error:
            outcome.set_exception(error)

    try:
        threading.Thread(target=run, name="fastlr", daemon=True).start()
    except RuntimeError:  # no thread can start, so Ctrl-C will have to wait
        return call()
    return outcome.result()


def _reset_after_fork() -> None:
    global _limit
    _limit.abandon()
    _limit = BlasLimit(blas_controls)


_limit = BlasLimit(blas_controls)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)
