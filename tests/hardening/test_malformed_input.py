"""Whatever is thrown at a public entry point, it gives the right answer or a clear error."""

import inspect
import re
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import fastlr
from tests.support.everything import ESTIMATORS
from tests.support.layouts import LAYOUTS

M, P = 24, 3
_rng = np.random.default_rng(0)
X = _rng.integers(-9, 10, (M, P)).astype(float)
Y = X @ [1, 2, 3] + _rng.integers(-3, 4, M)
W = _rng.integers(1, 5, M).astype(float)
GROUPS = np.arange(M) % 2

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def entry_points():
    """Functions of (X, y, w) that return numbers, and which of the three they read."""
    ols = fastlr.LinearRegression().fit(X, Y, W)
    points = {
        "fit_groups": lambda x, y, w: fastlr.fit_groups(x, y, GROUPS, sample_weight=w).coefficients,
        "fit_rolling": lambda x, y, w: fastlr.fit_rolling(x, y, 12, sample_weight=w).sigma[12:],
        "summary": lambda x, y, w: ols.summary(x, y, w, cov="HC3").std_errors,
        "influence": lambda x, y, w: ols.influence(x, y, w).cooks_distance,
    }
    points = {name: (call, "Xyw") for name, call in points.items()}
    for name, make in ESTIMATORS.items():
        model = make(P).fit(X, Y, W)
        points[f"{name}.fit"] = lambda x, y, w, make=make: make(P).fit(x, y, w).predict(X), "Xyw"
        points[f"{name}.predict"] = lambda x, y, w, model=model: model.predict(x), "X"
        points[f"{name}.score"] = model.score, "Xyw"
        if hasattr(model, "partial_fit"):
            points[f"{name}.partial_fit"] = (
                lambda x, y, w, make=make: make(P).partial_fit(x, y, w).coef_,
                "Xyw",
            )
        if hasattr(model, "predict_interval"):
            points[f"{name}.predict_interval"] = (
                lambda x, y, w, model=model: model.predict_interval(x, sample_weight=w),
                "Xw",
            )
        if hasattr(model, "gradient"):
            points[f"{name}.gradient"] = lambda x, y, w, model=model: model.gradient(x), "X"
    return points


POINTS = entry_points()


def pick(rng, options):
    options = list(options)
    return options[rng.integers(len(options))]


def disguise(rng, array):
    """The same numbers in another form."""
    typed = array.reshape(M, -1).astype(pick(rng, ["f8", "f4", "f2"]))
    typed = pick(rng, LAYOUTS.values())(typed)[:, slice(None) if array.ndim == 2 else 0]
    frame = pd.DataFrame if array.ndim == 2 else pd.Series
    return pick(rng, [typed, typed, typed.tolist(), array.astype("i2"), frame(array)])


def spoil(rng, array):
    def with_entry(value, dtype):
        spoiled = array.astype(dtype)
        spoiled.flat[rng.integers(array.size)] = value
        return spoiled

    return pick(
        rng,
        [
            with_entry(pick(rng, [np.nan, np.inf, -np.inf]), pick(rng, ["f8", "f4"])),
            with_entry(pick(rng, [None, "1", {}, 1j, 10**400]), object),
            np.ma.masked_array(array, np.isnan(with_entry(np.nan, float))),
            array[:-1] if array.ndim == 1 else array[0],
            array[..., :0],
            array[..., None, None],
            array.astype(pick(rng, [complex, str, "M8[s]", "V8"])),
            pick(rng, ["text", object(), {1, 2}, [[1], [2, 3]], iter(array)]),
        ],
    )


def assert_clear(error):
    """Raised by a check of ours, not from the depths of NumPy."""
    assert re.search(r"\b(X|y|sample_weight|R)\b", str(error)), repr(error)


@pytest.mark.parametrize("name", POINTS)
def test_arrays(name):
    (call, used), rng = POINTS[name], np.random.default_rng(list(name.encode()))
    expected = call(X, Y, W)
    for _ in range(6):
        assert_allclose(call(*(disguise(rng, a) for a in (X, Y, W))), expected, rtol=1e-5)
    for _ in range(40):
        arguments, victim = {"X": X, "y": Y, "w": W}, pick(rng, used)
        arguments[victim] = spoil(rng, arguments[victim])
        with pytest.raises((ValueError, TypeError)) as caught:
            call(*arguments.values())
        assert_clear(caught.value)


def broken_sparse(rng, dense):
    matrix = sparse.coo_array(dense).asformat(pick(rng, ["csr", "csc", "coo", "bsr"]))
    fields = ["row", "col"] if matrix.format == "coo" else ["indices", "indptr"]
    field = pick(rng, [*fields, *fields, "data"])
    values = getattr(matrix, field).copy()
    if field == "data" or rng.random() < 0.3:
        values = values[: rng.integers(len(values))]
    else:
        values[rng.integers(len(values))] = pick(rng, [-1, -(2**31), 10**6, 2**31 - 1])
    setattr(matrix, field, values)
    return matrix


DENSE_ONLY = [
    name
    for name in POINTS
    if name.split(".")[0] in ("fit_groups", "fit_rolling", "LocalRegression", "Loess")
]


@pytest.mark.parametrize("name", DENSE_ONLY)
def test_sparse_rows_are_refused(name):
    call, _ = POINTS[name]
    with pytest.raises(TypeError, match="X must be dense"):
        call(sparse.csr_array(X), Y, W)


@pytest.mark.parametrize("name", [name for name in POINTS if name not in DENSE_ONLY])
def test_sparse_structures(name):
    (call, _), rng = POINTS[name], np.random.default_rng(list(name.encode()))
    for _ in range(30):
        with pytest.raises(ValueError, match="X is a malformed sparse matrix"):
            call(broken_sparse(rng, X), Y, W)


@pytest.mark.parametrize("name", ["Tikhonov", "TikhonovCV", "GradientDescent"])
def test_a_broken_sparse_penalty(name):
    rng = np.random.default_rng(0)
    for _ in range(30):
        with pytest.raises(ValueError, match="R is a malformed"):
            getattr(fastlr, name)(R=broken_sparse(rng, X)).fit(X, Y)


JUNK = [
    *[None, True, "", "junk", b"1", 1j, object(), {}, [], [[]], ["a"], [None], [np.nan], [-1.0]],
    *[0, -1, 1, 2, 2**31, 2**70, 10**400, 0.5, 1e-320, 1e308, np.nan, np.inf, -np.inf],
    *[np.zeros((2, 2)), np.ones(3), np.full((3, 3), np.nan), np.float32(2), np.int8(2)],
]


def parameter_points():
    """A function of one argument's value, for every argument that is not data."""
    ols = fastlr.LinearRegression().fit(X, Y)
    for name, make in ESTIMATORS.items():
        for key in make(P).get_params():
            yield name, key, lambda kw, make=make: make(P).set_params(**kw).fit(X, Y).predict(X)
    calls = {
        "fit_groups": (fastlr.fit_groups, {"groups": GROUPS}, lambda r: r.n_obs),
        "fit_rolling": (fastlr.fit_rolling, {"window": 9}, lambda r: r.n_obs),
        "summary": (ols.summary, {}, lambda r: r.coefficients),
        "HAC": (ols.summary, {"cov": "HAC", "max_lag": 2}, lambda r: r.coefficients),
        "cluster": (ols.summary, {"cov": "cluster", "groups": GROUPS}, lambda r: r.coefficients),
    }
    for name, (f, base, read) in calls.items():
        for key in set(inspect.signature(f).parameters) - {"X", "y", "sample_weight"}:
            yield name, key, lambda kw, f=f, base=base, read=read: read(f(X, Y, **base | kw))
    for key in ("kind", "level"):
        yield "predict_interval", key, lambda kw: ols.predict_interval(X, **kw)
    for key in ("n", "order"):
        yield "difference_matrix", key, lambda kw: fastlr.difference_matrix(**{"n": 5} | kw).data


@pytest.mark.parametrize(
    ("key", "call"),
    [
        pytest.param(k, c, id=f"{n}-{k}")
        for n, k, c in sorted(parameter_points(), key=lambda t: t[:2])
    ],
)
def test_parameters(key, call):
    for value in JUNK:
        if key in ("n", "robust_iterations") and type(value) is int and value > 100:
            continue  # a valid request for a great deal of memory or time
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", UserWarning)
                result = call({key: value})
        except (ValueError, TypeError, MemoryError, fastlr.DivergenceError) as error:
            assert re.search(rf"\b{key}\b|learning.rate|needs .* GB", str(error)), (value, error)
        else:
            assert np.isfinite(result).all(), value
