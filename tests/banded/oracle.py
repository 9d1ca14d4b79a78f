"""The smoother of a series, from its normal equations in 150-digit arithmetic."""

import math
from decimal import Decimal, localcontext

import numpy as np


def exact_smooth(y, alpha, order, weights=None):
    """The smooth, the trace of the hat matrix, and the sum of squared leave-one-out errors."""
    n = len(y)
    weights = [Decimal(w) for w in (np.ones(n) if weights is None else weights)]
    stencil = [(-1) ** j * math.comb(order, j) for j in range(order + 1)]
    with localcontext() as context:
        context.prec = 150
        y = [
            Decimal(float(value)) if w else Decimal(0) for value, w in zip(y, weights, strict=True)
        ]
        band = [[0] * (order + 1) for _ in range(n + order)]
        for i in range(n - order):
            for a in range(order + 1):
                for b in range(a, order + 1):
                    band[i + a][b - a] += stencil[a] * stencil[b]
        band = [[Decimal(alpha) * entry for entry in row] for row in band]
        x = [w * value for w, value in zip(weights, y, strict=True)] + [0] * order
        beyond = range(1, order + 1)
        for i in range(n):
            band[i][0] += weights[i]
            for a in beyond:
                ratio = band[i][a] / band[i][0]
                x[i + a] -= ratio * x[i]
                for b in range(a, order + 1):
                    band[i + a][b - a] -= ratio * band[i][b]
        inverse, trace, left_out = [[0] * (order + 1) for _ in range(n + order)], 0, 0
        for i in reversed(range(n)):
            row = band[i]
            x[i] = (x[i] - sum(row[a] * x[i + a] for a in beyond)) / row[0]
            for a in beyond:
                terms = (row[b] * inverse[i + min(a, b)][abs(a - b)] for b in beyond)
                inverse[i][a] = -sum(terms) / row[0]
            inverse[i][0] = (1 - sum(row[a] * inverse[i][a] for a in beyond)) / row[0]
            trace += weights[i] * inverse[i][0]
            left_out += weights[i] * ((y[i] - x[i]) / (1 - weights[i] * inverse[i][0])) ** 2
    return np.array(x[:n], float), float(trace), float(left_out)


def series(n, seed=0):
    rng = np.random.default_rng(seed)
    return 300 + 5 * np.sin(np.linspace(0, 9, n)) + rng.standard_normal(n)
