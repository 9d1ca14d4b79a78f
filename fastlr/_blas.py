"""Living with BLAS and LAPACK, which have threads of their own and do not see Ctrl-C."""

import contextlib
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from fastlr._blas_controls import Control, blas_controls
from fastlr._core.guard import Guard

Result = TypeVar("Result")
_Counts = list[tuple[Control, int]]

_SLOW_FROM = 200  # columns, from which LAPACK could keep Ctrl-C waiting
_NO_LIMIT = contextlib.nullcontext()


def serial_blas(needed: bool = True) -> contextlib.AbstractContextManager[None]:
    """Hold BLAS to one thread: its own would compete with ours, and could change the digits.

    That takes some microseconds, so small problems say when it is not `needed`.
    """
    return Guard(_serial_blas) if needed else _NO_LIMIT


def follow_blas_limit() -> None:
    """For our own threads: share the limit, where a BLAS keeps a count for each thread."""
    if _serial_blas.users:
        for control in blas_controls():
            if control.per_thread:
                control.set(1)


def patiently(size: int, call: Callable[[], Result]) -> Result:
    """Wait for LAPACK on another thread, so that Ctrl-C need not; it then finishes unheeded.

    The call must release the GIL, which most of `scipy.linalg.lapack` does not.
    """
    if size < _SLOW_FROM:
        return call()
    outcome: Future[Result] = Future()

    def run() -> None:
        try:
            follow_blas_limit()
            outcome.set_result(call())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, name="fastlr", daemon=True).start()
    return outcome.result()


class _SerialBlas:
    """Holds BLAS to one thread. A count for the whole process is restored by its last user."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.users: dict[Guard, _Counts] = {}  # each with the counts of its own thread
        self.shared: _Counts = []

    def acquire(self, user: Guard) -> None:
        with self.lock:
            self.users[user] = _read_counts(per_thread=True)
            self.shared = self.shared or _read_counts(per_thread=False)
            for control in blas_controls():
                control.set(1)

    def release(self, user: Guard) -> None:
        with self.lock:
            _restore(self.users.get(user, []))
            self.users.pop(user, None)
            if not self.users:
                _restore(self.shared)
                self.shared = []


def _read_counts(per_thread: bool) -> _Counts:
    return [(each, each.get()) for each in blas_controls() if each.per_thread == per_thread]


def _restore(counts: _Counts) -> None:
    for control, count in counts:
        control.set(count)


def _reset_after_fork() -> None:
    global _serial_blas
    _restore(_serial_blas.shared)
    _serial_blas = _SerialBlas()


_serial_blas = _SerialBlas()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)
