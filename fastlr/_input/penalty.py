"""The arguments that define the penalty α‖R(θ − prior)‖²."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastlr._input.data import read_table
from fastlr._input.parameters import check_flag
from fastlr._input.schema import Schema
from fastlr._input.sparse import as_csr, is_sparse
from fastlr._input.values import check_finite
from fastlr._types import Array


@dataclass(frozen=True, slots=True)
class PenaltyTerms:
    """R and the prior. If the intercept is penalised, it is their first column."""

    R: Any  # None for the identity, else a float64 array or the result of `as_csr`
    prior: Array | None  # None for zero, else (width,) or, with a row per target, (k, width)
    penalize_intercept: bool


def check_penalty_terms(
    R: Any,
    prior: Any,
    penalize_intercept: Any,
    fit_intercept: bool,
    schema: Schema,
    n_targets: int = 1,
) -> PenaltyTerms:
    penalize_intercept = check_flag("penalize_intercept", penalize_intercept)
    if penalize_intercept and not fit_intercept:
        raise ValueError("penalize_intercept=True needs fit_intercept=True.")
    n_features = schema.n_features
    width = n_features + penalize_intercept
    why = f"one for each of the {n_features} columns of X"
    if penalize_intercept:
        why = f"one for the intercept, since penalize_intercept=True, then {why}"
    elif fit_intercept:
        why += ", and none for the intercept, since penalize_intercept=False"
    if R is not None:
        R = as_csr("R", R) if is_sparse(R) else _read_dense("R", R, schema)
        if R.ndim != 2 or R.shape[1] != width:
            raise ValueError(f"R must be 2-D with {width} columns ({why}), got shape {R.shape}.")
        check_finite("R", R)
    if prior is not None:
        prior = _read_dense("prior", prior, schema)
        if prior.shape not in ((width,), (n_targets, width)):
            raise ValueError(f"prior must have {width} entries ({why}), got shape {prior.shape}.")
        check_finite("prior", prior)
    return PenaltyTerms(R, prior, penalize_intercept)


def _read_dense(name: str, value: Any, schema: Schema) -> Array:
    """Entries go by position, so labels that put the columns of X elsewhere are refused."""
    values, labels, index = read_table(name, value)
    given = list(labels or (() if index is None else index))[-schema.n_features :]
    if (names := schema.names) and given != names and set(given) == set(names):
        j = next(j for j, label in enumerate(given) if label != names[j])
        raise ValueError(
            f"The labels of {name} are in another order than the columns of X: it has "
            f"{given[j]!r} where X has {names[j]!r}. Select them in the order of X."
        )
    return np.asarray(values, np.float64, order="C")
