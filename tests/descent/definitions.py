"""The objective, its minimiser and the textbook update, in plain NumPy."""

import numpy as np
from scipy import sparse

from fastlr import GradientDescent


def make_data(m, p, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(m, p)) + 0.3
    return X, X @ rng.normal(size=p) + 2 + rng.normal(size=m), rng.uniform(0.2, 2, m)


def parameters_of(model):
    return np.r_[model.intercept_, model.coef_]


class Definition:
    """θ has the intercept first. Without one, its column is zero."""

    def __init__(
        self,
        X,
        y,
        w=None,
        alpha=0,
        R=None,
        prior=None,
        fit_intercept=True,
        penalize_intercept=False,
    ):
        X = X.toarray() if sparse.issparse(X) else np.asarray(X, float)
        w = np.ones(len(y)) if w is None else w
        self.D = np.c_[np.full(len(y), float(fit_intercept)), X][w > 0]
        self.y, self.w, self.m, self.alpha = y[w > 0], w[w > 0], np.count_nonzero(w), alpha
        free = int(not penalize_intercept)
        width = X.shape[1] + 1 - free
        R = np.eye(width) if R is None else R.toarray() if sparse.issparse(R) else R
        self.R = np.c_[np.zeros((len(R), free)), R]
        self.prior = np.r_[np.zeros(free), np.zeros(width) if prior is None else prior]

    def loss(self, theta):
        squares = self.w @ (self.D @ theta - self.y) ** 2
        return (squares + self.alpha * np.sum((self.R @ (theta - self.prior)) ** 2)) / (2 * self.m)

    def minimiser(self):
        root = np.sqrt(self.w)
        A = np.r_[root[:, None] * self.D, self.alpha**0.5 * self.R]
        b = np.r_[root * self.y, self.alpha**0.5 * self.R @ self.prior]
        size = np.linalg.norm(A, axis=0)
        size[size == 0] = 1
        return np.linalg.lstsq(A / size, b, rcond=1e-11)[0] / size

    def descend(self, batch_size, rate, epochs, decay=0, orders=None):
        """θ at the start of each epoch, and at the end."""
        path, size = [np.zeros(self.D.shape[1])], batch_size or self.m
        for epoch in range(epochs):
            theta, order = path[-1], np.arange(self.m) if orders is None else orders[epoch]
            for start in range(0, self.m, size):
                B = order[start : start + size]
                gradient = self.D[B].T @ (self.w[B] * (self.D[B] @ theta - self.y[B])) / len(B)
                gradient += self.alpha / self.m * self.R.T @ (self.R @ (theta - self.prior))
                theta = theta - rate / (1 + decay * epoch) * gradient
            path.append(theta)
        return path


def penalties(p):
    """Every kind of penalty, as arguments, by name."""
    rng = np.random.default_rng(p)
    differences = sparse.csr_array(np.diff(np.eye(p), axis=0))
    return {
        "none": {},
        "no intercept": {"fit_intercept": False},
        "ridge": {"alpha": 5.0},
        "ridge, no intercept": {"alpha": 5.0, "fit_intercept": False},
        "prior": {"alpha": 5.0, "prior": rng.normal(size=p)},
        "intercept": {"alpha": 5.0, "penalize_intercept": True},
        "diagonal R": {"alpha": 5.0, "R": np.diag(np.arange(p) / p), "prior": np.ones(p)},
        "sparse R": {"alpha": 5.0, "R": differences},
        "dense R": {
            "alpha": 2.0,
            "R": rng.normal(size=(3, p + 1)),
            "prior": rng.normal(size=p + 1),
            "penalize_intercept": True,
        },
    }


PENALTIES = list(penalties(2))


def textbook(batch_size, rate=0.01, epochs=3, **more):
    settings = {"tol": None, "shuffle": False, **more}
    return GradientDescent(batch_size=batch_size, learning_rate=rate, max_iter=epochs, **settings)
