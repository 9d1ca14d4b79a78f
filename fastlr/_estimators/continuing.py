"""When more rows may be added to a fit, and by whom."""

import os
import threading
from dataclasses import fields
from typing import Any

import numpy as np

from fastlr._input.sparse import as_csr
from fastlr._runtime.optional import is_sparse
from fastlr._solve.fit import Fit

_MAX_CONDITION = 1e5  # sums in float64 then still give ten digits
_N_LOCKS = 61  # a prime, so that aligned addresses spread over all of them


def lock_of(estimator: object) -> Any:
    """Held to change an estimator's fit. It is from a shared pool, as a lock cannot be pickled."""
    return _locks[id(estimator) % _N_LOCKS]


def same_setting(first: Any, second: Any) -> bool:
    """Whether two values of a parameter are equal. A sparse matrix is never made dense."""
    if first is second:
        return True
    if isinstance(first, tuple | list) and isinstance(second, tuple | list):
        # One end of the bounds may be a number and the other a vector, which make no array.
        return len(first) == len(second) and all(map(same_setting, first, second))
    if not (is_sparse(first) or is_sparse(second)):
        return bool(np.array_equal(first, second))
    if np.shape(first) != np.shape(second):
        return False
    from scipy import sparse

    first, second = (
        as_csr("R", value if is_sparse(value) else sparse.csr_array(np.asarray(value, float)))
        for value in (first, second)
    )
    return bool((first != second).nnz == 0)


def check_change_of_settings(before: Fit, now: Fit) -> None:
    """Raise if sums that were accurate enough for one objective may not be for the next."""
    old, new = before.objective, now.objective
    if old is new:
        return
    names = [each.name for each in fields(new)] if before.relied_on_penalty else ["fit_intercept"]
    changed = [name for name in names if not same_setting(getattr(old, name), getattr(new, name))]
    if changed and not now.factored.is_within(_MAX_CONDITION):
        raise ValueError(
            f"{changed[0]} was changed after the earlier rows were summed, and the problem is now "
            "too ill-conditioned to trust those sums. Restore it, or fit the rows again."
        )


def _make_locks() -> None:
    global _locks
    _locks = [threading.RLock() for _ in range(_N_LOCKS)]


_locks: list[Any] = []
_make_locks()
if hasattr(os, "register_at_fork"):  # a thread that holds a lock does not exist in the child
    os.register_at_fork(after_in_child=_make_locks)
