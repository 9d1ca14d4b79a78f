"""The rows and the comparisons that the tests of fastlr.linear_model share."""

import operator

import numpy as np


def rows(m=60, p=6):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(m, p)) + rng.normal(size=p)
    return X, X[:, :3] @ [2, -3, 1] + rng.normal(size=m), rng.uniform(0.2, 3, m)


def forms_of(model, X):
    """The class, shape and dtype of the predictions and of each public fitted attribute."""
    names = [name for name in dir(model) if name.endswith("_") and not name.startswith("_")]
    found = {name: getattr(model, name) for name in names if hasattr(model, name)}
    found["predictions"] = model.predict(X)
    for name in "alpha_", "alphas_":  # whose type varies with NumPy's version
        found.pop(name, None)
    if "rank_" in found:  # scikit-learn's is a Python or a NumPy integer, by SciPy's version
        found["rank_"] = operator.index(found["rank_"])
    return {
        name: (type(value), np.shape(value), getattr(value, "dtype", None))
        for name, value in found.items()
    }
