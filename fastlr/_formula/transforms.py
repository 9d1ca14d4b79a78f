"""The functions that a formula may call. Those with state, and the contrasts, are formulaic's."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastlr.exceptions import _warn

_FROM_NUMPY = ("log", "log2", "log10", "exp", "sqrt", "abs")
WITH_STATE = ("poly", "bs", "cr", "cs", "cc", "center", "scale", "standardize")
_CONTRASTS = ("Treatment", "Sum", "Helmert", "Diff", "Poly")
_BUILT_IN = (bool, float, int, str, len, list, range, round, min, max)

FUNCTIONS = (
    *("C", "I", *_FROM_NUMPY, *WITH_STATE, *_CONTRASTS),
    *(each.__name__ for each in _BUILT_IN),
)
MODULES = ("np", "contr")


@dataclass(frozen=True, slots=True)
class Categorised:
    """What ``C()`` returns: values that are to be levels, and how to code them."""

    values: Any
    contrasts: Any = None
    levels: Any = None
    spans_intercept: bool = True


@functools.cache
def namespace() -> dict[str, Any]:
    from formulaic.transforms import TRANSFORMS

    names = {name: TRANSFORMS[name] for name in ("I", "contr", *WITH_STATE, *_CONTRASTS)}
    names |= {name: getattr(np, name) for name in _FROM_NUMPY}
    bases: dict[str, Any] = {
        "poly": _polynomial,
        "bs": _b_spline,
        "cr": functools.partial(_natural_spline, names["cr"]),
        "cs": functools.partial(_natural_spline, names["cs"]),
        "cc": functools.partial(_cubic_spline, names["cc"]),
    }
    names |= {name: functools.partial(_of_one_column, name, each) for name, each in bases.items()}
    return names | {"np": np, "C": _categorise}


def _categorise(
    data: Any, contrasts: Any = None, *, levels: Any = None, spans_intercept: bool = True
) -> Categorised:
    return Categorised(data, contrasts, levels, spans_intercept)


def _of_one_column(name: str, basis: Any, *args: Any, **options: Any) -> Any:
    """R's poly takes several columns, and here the second would be read as the degree."""
    if len(args) > 1 and np.ndim(args[1]):
        raise ValueError(
            f"{name} takes one column and then a number. For two columns, write "
            f"{name}(x, 3) + {name}(z, 3), or join them with * to add their products"
        )
    return basis(*args, **options)


def _b_spline(x: Any, *args: Any, _state: dict[str, Any], **options: Any) -> Any:
    """Beyond the range of the fit it extends the outer pieces and warns, as R does.

    formulaic would raise, even for a row of the fit's own table that only lacks its target.
    """
    from formulaic.transforms import basis_spline

    if "knots" in _state and "extrapolation" not in options:
        low, high = _state["lower_bound"], _state["upper_bound"]
        options["extrapolation"] = "extend"
        if outside := np.count_nonzero((x < low) | (x > high)):
            _warn(
                f"{outside:,} row(s) lie beyond the range of a B-spline, {low:g} to {high:g}. Its "
                "outer pieces were extended to them, which may be far off.",
                UserWarning,
            )
    return basis_spline(x, *args, _state=_state, **options)


def _natural_spline(spline: Any, x: Any, df: Any = None, *args: Any, **options: Any) -> Any:
    """formulaic fails on one with no knot between its ends. A constraint takes a column away."""
    constraints = options.get("constraints")
    least = 3 if constraints is None else 3 - len(np.atleast_2d(constraints))
    if df is not None and not args and df < least:
        raise ValueError(
            f"df must be at least {least}. With less, a natural spline is at most a straight line, "
            "for which the column itself will do"
        )
    return _cubic_spline(spline, x, df, *args, **options)


def _cubic_spline(spline: Any, *args: Any, _state: dict[str, Any], **options: Any) -> Any:
    """A basis without constraints adds up to one. formulaic would let it repeat the intercept."""
    from formulaic.materializers.types import FactorValues

    basis = spline(*args, _state=_state, **options)
    is_whole = _state["constraints"] is None and options.get("extrapolation") != "zero"
    return FactorValues(basis.__wrapped__, spans_intercept=is_whole)


def _polynomial(x: Any, degree: int = 1, raw: bool = False, *, _state: dict[str, Any]) -> Any:
    """With too few distinct values, formulaic would scale rounding errors up to a column."""
    from formulaic.transforms import poly
    from pandas import unique

    if not isinstance(degree, int | np.integer) or degree < 1:
        raise ValueError(f"the degree must be an integer of at least 1, got {degree!r}")
    if not raw and not _state and (count := len(unique(np.asarray(x)))) <= degree:
        raise ValueError(f"the degree must be less than the number of distinct values, {count}")
    return poly(x, degree, raw, _state=_state)
