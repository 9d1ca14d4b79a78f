"""Each class of fastlr.linear_model against scikit-learn's of the same name."""

import numpy as np
import pytest
from sklearn import linear_model as theirs

from bench.support.harness import OURS
from bench.support.least_squares_peers import SKLEARN
from bench.support.problems import correlated, flights, relative_error
from fastlr import linear_model as ours

# The arguments of each class, and how many times as fast as scikit-learn's it should be.
CLASSES = {
    "LinearRegression": ({}, 20),
    "Ridge": ({}, 4),
    "RidgeCV": ({}, 8),
    "RidgeClassifier": ({}, 3),
    "Lasso": ({"alpha": 0.01}, 20),
    "RidgeClassifierCV": ({}, None),
    "ElasticNet": ({"alpha": 0.01}, None),
    "LassoCV": ({}, None),
    "ElasticNetCV": ({}, None),
}
WITH_TARGET = [name for name, (_, target) in CLASSES.items() if target]
# On more data, scikit-learn's lasso would take minutes without its quickest setting.
QUICKEST = {"Lasso": {"precompute": True}}


def race(compare, name, data, X, y, **options):
    """A classifier tells whether y is above its median."""
    y = (y > np.median(y)).astype(int) if "Classifier" in name else y
    models = {OURS: getattr(ours, name), SKLEARN: getattr(theirs, name)}
    models = {who: make(**CLASSES[name][0], **options) for who, make in models.items()}
    result = compare(
        f"linear_model.{name}, {data}, {len(X):,} × {X.shape[1]}",
        {who: lambda model=model: model.fit(X, y) for who, model in models.items()},
    )
    difference = relative_error(models[SKLEARN].coef_, models[OURS].coef_)
    result.note(f"the coefficients differ by {difference:.0e}")
    return result


@pytest.mark.parametrize("name", CLASSES)
def test_correlated(compare, size, name):
    result = race(compare, name, "condition 30", *correlated(size(300_000), 50, 30))
    if target := CLASSES[name][1]:
        result.faster_than(SKLEARN, times=target)


def test_ten_times_the_rows(compare, size):
    X, y = correlated(size(3_000_000), 50, 30)
    for name in WITH_TARGET:
        race(compare, name, "condition 30", X, y, **QUICKEST.get(name, {}))


def test_flights(compare, size):
    frame, y = (each[: size(len(each))] for each in flights())
    for name in WITH_TARGET:
        race(compare, name, "the flights as a pandas frame", frame, y, **QUICKEST.get(name, {}))
