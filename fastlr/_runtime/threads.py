"""A plain thread pool for kernels that release the GIL.

OpenMP is not used because it hangs after `fork` and is missing on macOS.
"""

import contextlib
import os
import queue
import threading
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from fastlr._runtime.blas import follow_blas_limit
from fastlr._runtime.config import Settings, settings, using

Item = TypeVar("Item")
Result = TypeVar("Result")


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
        # A helper has the caller's instruction set, and shares none of its own work out.
        self.settings = Settings(threads=1, level=settings().level)
        self.window = window  # bounds the memory in results that wait for a slow thread
        self.changed = threading.Condition()
        self.taken = self.absorbed = self.helping = 0
        self.ready: dict[int, Any] = {}
        self.error: BaseException | None = None

    def work(self) -> None:
        while (index := self._take()) is not None:
            self.ready[index] = self.task(self.items[index])
            # Only the thread that removes the next result may absorb it. A result may be None,
            # so the job itself stands for one that is not ready.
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
            follow_blas_limit()
            with using(self.settings):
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
        while True:
            self.jobs.get().help()


def _reset_after_fork() -> None:
    global _pool
    _pool = _Pool()


_pool = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)
