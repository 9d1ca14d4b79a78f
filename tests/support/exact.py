"""Least squares in exact rational arithmetic, and designs that are hard for anything less."""

from fractions import Fraction

import numpy as np


def rational(values):
    """Floats as Fractions, exactly."""
    return np.vectorize(Fraction, otypes=[object])(np.asarray(values, float))


def _integers(column):
    """Python integers and one power of two that together give a float column exactly."""
    mantissas, exponents = np.frexp(np.asarray(column, float))
    lowest = int(exponents[mantissas != 0].min()) if mantissas.any() else 0
    shifts = np.maximum(exponents - lowest, 0).astype(object)
    return np.ldexp(mantissas, 53).astype(np.int64).astype(object) << shifts, lowest - 53


def exact_gram(columns, weights=None):
    """ZᵀWZ as Fractions, for the matrix Z with these columns."""
    parts = [_integers(column) for column in columns]
    w, w_exponent = (1, 0) if weights is None else _integers(weights)
    gram = np.empty((len(parts), len(parts)), object)
    for i, (left, left_exponent) in enumerate(parts):
        weighted = left * w
        for j, (right, right_exponent) in enumerate(parts[: i + 1]):
            unit = Fraction(2) ** (left_exponent + right_exponent + w_exponent)
            gram[i, j] = gram[j, i] = weighted.dot(right) * unit
    return gram


def exact_solve(matrix, right, *, semidefinite=False):
    """Solve a positive definite system of Fractions. `right` is a vector or a matrix.

    With `semidefinite`, an unknown whose column depends on earlier ones is zero.
    """
    rows = np.column_stack([matrix, right])
    for i in range(len(rows)):
        if semidefinite and rows[i, i] == 0:
            rows[i] = Fraction(0)
            continue
        rows[i] = rows[i] / rows[i, i]
        for other in range(len(rows)):
            if other != i:
                rows[other] = rows[other] - rows[other, i] * rows[i]
    return rows[:, len(rows) :].reshape(np.shape(right))


def exact_fit(X, y, weights=None, fit_intercept=True):
    """The coefficients, intercept first if there is one, and the RSS, each rounded once."""
    ones = [np.ones(len(y))] if fit_intercept else []
    gram = exact_gram([*ones, *np.transpose(X), y], weights)
    theta = exact_solve(gram[:-1, :-1], gram[:-1, -1])
    return theta.astype(float), float(gram[-1, -1] - theta.dot(gram[:-1, -1]))


def design(rng, m, p, condition=1.0):
    """Columns of about unit spread, whose centred matrix has this condition number."""
    noise = rng.standard_normal((m, p))
    left = np.linalg.qr(noise - noise.mean(axis=0))[0]
    right = np.linalg.qr(rng.standard_normal((p, p)))[0]
    return np.sqrt(m) * (left * np.geomspace(1, 1 / condition, p)) @ right


def coefficients(model):
    """Intercept first, if the model has one."""
    return np.r_[model.intercept_, model.coef_] if model.fit_intercept else model.coef_


def scaled_error(found, expected, X, weights=None):
    """The norm-wise relative error, with columns at unit spread. An intercept comes first."""
    mean = np.average(X, axis=0, weights=weights)
    spread = np.sqrt(np.average((X - mean) ** 2, axis=0, weights=weights))
    scale = np.r_[np.ones(len(expected) - len(spread)), spread]
    return np.linalg.norm((found - expected) * scale) / np.linalg.norm(expected * scale)
