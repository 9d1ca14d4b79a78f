"""Living with BLAS and LAPACK, which have threads of their own and do not see Ctrl-C."""

import contextlib
import functools
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from fastlr._core.guard import Guard

Result = TypeVar("Result")

_SLOW_FROM = 200  # columns, from which LAPACK could keep Ctrl-C waiting
_NO_LIMIT = contextlib.nullcontext()


def serial_blas(needed: bool = True) -> contextlib.AbstractContextManager[None]:
    """Hold BLAS to one thread: its own would compete with ours, and could change the digits.

    That takes some microseconds, so small problems say when it is not `needed`.
    """
    return Guard(_serial_blas) if needed else _NO_LIMIT


def patiently(size: int, call: Callable[[], Result]) -> Result:
    """Wait for LAPACK on another thread, so that Ctrl-C need not; it then finishes unheeded.

    The call must release the GIL, which most of `scipy.linalg.lapack` does not.
    """
    if size < _SLOW_FROM:
        return call()
    outcome: Future[Result] = Future()

    def run() -> None:
        try:
            outcome.set_result(call())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, name="fastlr", daemon=True).start()
    return outcome.result()


@functools.cache
def _blas_libraries() -> list[Any]:
    import scipy.linalg  # noqa: F401  (loads the library that is to be found)
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


class _SerialBlas:
    """Holds BLAS to one thread. The limit is process-wide, so its users are counted."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.users: set[Guard] = set()
        self.saved: list[tuple[Any, int]] = []

    def acquire(self, user: Guard) -> None:
        with self.lock:
            self.users.add(user)
            if not self.saved:
                self.saved = [(blas, blas.get_num_threads()) for blas in _blas_libraries()]
                for blas, _ in self.saved:
                    blas.set_num_threads(1)

    def release(self, user: Guard) -> None:
        with self.lock:
            self.users.discard(user)
            if not self.users:
                self.restore()

    def restore(self) -> None:
        for blas, threads in self.saved:
            blas.set_num_threads(threads)
        self.saved = []


def _reset_after_fork() -> None:
    global _serial_blas
    _serial_blas.restore()
    _serial_blas = _SerialBlas()


_serial_blas = _SerialBlas()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)
