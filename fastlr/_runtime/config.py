"""How many threads, and which instruction set, the kernels use."""

import contextlib
import functools
import math
import os
import threading
from collections.abc import Iterator
from typing import Any, NamedTuple

from fastlr._core.common.cpu import simd_levels
from fastlr._runtime.cgroups import cpu_quota
from fastlr._runtime.parameters import check_choice, check_integer
from fastlr._version import __version__

SIMD_LEVELS = simd_levels()
# Read at import, because a Dask cluster that starts later sets OMP_NUM_THREADS=1 in this process.
# That is meant only for the workers that inherit it.
_ENVIRONMENT = {
    name: os.environ.get(name, "")
    for name in ("FASTLR_SIMD", "FASTLR_NUM_THREADS", "OMP_NUM_THREADS")
}


class Settings(NamedTuple):
    threads: int
    level: int  # an index into SIMD_LEVELS


class _Override(threading.local):
    settings: Settings | None = None


_override = _Override()


def settings() -> Settings:
    """The calling thread's settings."""
    return _override.settings or _defaults()


@contextlib.contextmanager
def using(chosen: Settings) -> Iterator[None]:
    """Give the calling thread these settings, such as those of a thread that it works for."""
    previous, _override.settings = _override.settings, chosen
    try:
        yield
    finally:
        _override.settings = previous


@functools.cache
def _defaults() -> Settings:
    simd = _ENVIRONMENT["FASTLR_SIMD"] or SIMD_LEVELS[-1]
    level = SIMD_LEVELS.index(check_choice("FASTLR_SIMD", simd, SIMD_LEVELS))
    return Settings(_default_threads(), level)


def _default_threads() -> int:
    if ours := _ENVIRONMENT["FASTLR_NUM_THREADS"].strip():
        if not ours.isdecimal() or int(ours) < 1:
            raise ValueError(f"FASTLR_NUM_THREADS must be a positive integer, got {ours!r}.")
        return int(ours)
    # OpenMP allows a list, one count per nesting level. A bad value is not ours to reject.
    openmp = _ENVIRONMENT["OMP_NUM_THREADS"].partition(",")[0].strip()
    if openmp.isdecimal() and int(openmp) > 0:
        return int(openmp)
    affinity = getattr(os, "sched_getaffinity", None)
    cpus = len(affinity(0)) if affinity else os.cpu_count() or 1
    return math.ceil(min(cpus, cpu_quota()))  # up, so that none of a quota of 1.5 CPUs is lost


@contextlib.contextmanager
def config(threads: int | None = None, simd: str | None = None) -> Iterator[None]:
    """Set the thread count or instruction set for a block of the calling thread.

    Parameters
    ----------
    threads : int, optional
        The default comes from ``FASTLR_NUM_THREADS``, else ``OMP_NUM_THREADS``, else the CPUs
        that the process may use, within its container's CPU quota.
    simd : str, optional
        One of ``build_info()["simd_available"]``. The default comes from ``FASTLR_SIMD``, else
        it is the best that the CPU has.

    Examples
    --------
    >>> import fastlr
    >>> with fastlr.config(threads=1, simd="baseline"):
    ...     fastlr.build_info()["threads"]
    1
    """
    chosen = settings()
    if threads is not None:
        chosen = chosen._replace(threads=check_integer("threads", threads, minimum=1))
    if simd is not None:
        chosen = chosen._replace(level=SIMD_LEVELS.index(check_choice("simd", simd, SIMD_LEVELS)))
    with using(chosen):
        yield


def build_info() -> dict[str, Any]:
    """Describe the build, and the settings of the calling thread.

    Returns
    -------
    dict
        ``version``, ``simd`` (in use), ``simd_available``, ``threads`` and ``blas`` (SciPy's).

    Examples
    --------
    >>> import fastlr
    >>> sorted(fastlr.build_info())
    ['blas', 'simd', 'simd_available', 'threads', 'version']
    """
    import scipy

    blas = scipy.show_config(mode="dicts")["Build Dependencies"]["blas"]
    return {
        "version": __version__,
        "simd": SIMD_LEVELS[settings().level],
        "simd_available": list(SIMD_LEVELS),
        "threads": settings().threads,
        "blas": f"{blas['name']} {blas['version']}",
    }
