"""A context manager that Ctrl-C cannot slip through.

One written in Python can be interrupted on its way into `__exit__`, before any of its code runs.
"""


cdef class Guard:
    """Calls `lock.acquire(self)` and `lock.release(self)`. A release must be safe to repeat."""

    cdef object lock

    def __cinit__(self, lock):
        self.lock = lock

    def __enter__(self):
        try:
            self.lock.acquire(self)
        except BaseException:
            self.lock.release(self)
            raise

    def __exit__(self, kind, error, traceback):
        try:
            self.lock.release(self)
        except BaseException:
            self.lock.release(self)
            raise
