"""A plain thread pool for kernels that release the GIL, and control of BLAS's own threads.

OpenMP is not used because it hangs after `fork` and is missing on macOS.
"""

import contextlib
import functools
import os
import queue
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any, TypeVar

from fastlr._config import config, settings
from fastlr._core.guard import Guard

Item = TypeVar("Item")
Result = TypeVar("Result")

_SLOW_FROM = 200  # columns, from which LAPACK could keep Ctrl-C waiting


def row_ranges(n_rows: int, step: int) -> list[tuple[int, int]]:
    """Cut rows into (start, stop) ranges. Keep `step` independent of the thread count."""
    return [(start, min(start + step, n_rows)) for start in range(0, n_rows, step)]


def parallel_map(task: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`[task(item) for item in items]`, on the configured number of threads."""
    results: list[Result] = []
    parallel_fold(task, items, results.append)
    return results


def parallel_fold(
    task: Callable[[Item], Result], items: Sequence[Item], absorb: Callable[[Result], object]
) -> None:
    """Run tasks in parallel, and pass their results to `absorb` one at a time, in order.

    The order makes a sum repeat bit for bit. The caller works too, and sees Ctrl-C between its
    tasks, so a task should take well under a second. No task runs after this returns or raises.
    """
    helpers = min(settings().threads, len(items)) - 1
    if helpers < 1:
        for item in items:
            absorb(task(item))
        return
    job = _Job(task, items, absorb, window=4 * (helpers + 1))
    try:
        _pool.offer(job, helpers)
        job.work()
    except BaseException as error:
        job.fail(error)
        raise
    finally:
        job.wait_for_helpers()
    if job.error is not None:
        raise job.error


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


class _Job:
    """Tasks that any number of threads take in turn."""

    def __init__(
        self,
        task: Callable[[Any], Any],
        items: Sequence[Any],
        absorb: Callable[[Any], object],
        window: int,
    ) -> None:
        self.task, self.items, self.absorb = task, items, absorb
        self.count = len(items)
        self.window = window  # bounds the memory in results that wait for a slow thread
        self.changed = threading.Condition()
        self.taken = self.absorbed = self.helping = 0
        self.ready: dict[int, Any] = {}
        self.error: BaseException | None = None

    def work(self) -> None:
        while (index := self._take()) is not None:
            self.ready[index] = self.task(self.items[index])
            # Only the thread that removes the next result may absorb it.
            while (result := self._next_result()) is not self:
                self.absorb(result)
                with self.changed:
                    self.absorbed += 1
                    self.changed.notify_all()

    def _next_result(self) -> Any:
        with self.changed:
            return self.ready.pop(self.absorbed, self)

    def _take(self) -> int | None:
        with self.changed:
            while self.error is None and self.taken < self.count:
                if self.taken < self.absorbed + self.window:
                    self.taken += 1
                    return self.taken - 1
                self.changed.wait()
            return None

    def help(self) -> None:
        with self.changed:
            self.helping += 1
        try:
            self.work()
        except BaseException as error:
            self.fail(error)
        finally:
            with self.changed:
                self.helping -= 1
                self.changed.notify_all()

    def fail(self, error: BaseException) -> None:
        with self.changed:
            self.error = self.error or error
            self.changed.notify_all()

    def wait_for_helpers(self) -> None:
        try:
            with self.changed:
                self.changed.wait_for(lambda: self.helping == 0)
        except BaseException as error:
            self.fail(error)
            self.wait_for_helpers()
            raise


class _Pool:
    def __init__(self) -> None:
        self.jobs: queue.SimpleQueue[_Job] = queue.SimpleQueue()
        self.lock = threading.Lock()
        self.size = 0

    def offer(self, job: _Job, helpers: int) -> None:
        # Where no thread can start, as at interpreter exit, the caller does all the work.
        with self.lock, contextlib.suppress(RuntimeError):
            while self.size < helpers:
                threading.Thread(target=self._serve, name="fastlr", daemon=True).start()
                self.size += 1
        for _ in range(min(helpers, self.size)):
            self.jobs.put(job)

    def _serve(self) -> None:
        with config(threads=1):
            while True:
                self.jobs.get().help()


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


def serial_blas() -> Guard:
    """Use around BLAS calls in tasks, whose threads would otherwise compete with BLAS's."""
    return Guard(_serial_blas)


def _reset_after_fork() -> None:
    global _pool, _serial_blas
    _serial_blas.restore()
    _pool, _serial_blas = _Pool(), _SerialBlas()


_pool = _Pool()
_serial_blas = _SerialBlas()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)
