"""Whatever is thrown at a public entry point, it gives the right answer or a clear error."""

import inspect
import re
from fractions import Fraction
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import fastlr
from tests.inference.oracle import by_definition
from tests.lasso.oracle import assert_optimal
from tests.support.everything import ESTIMATORS
from tests.support.exact import exact_gram, exact_solve
from tests.support.layouts import LAYOUTS
from tests.support.quantiles import t_quantile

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


def numbers(least, most=1e308):
    return lambda v: type(v) in (int, float, np.float32, np.int8) and least <= plain(v) <= most


def plain(value):
    return value.item() if isinstance(value, np.generic) else value


def integers(least, most=np.inf):
    return lambda v: type(v) in (int, np.int8) and least <= v <= most


def optional(accepts):
    return lambda v: v is None or accepts(v)


def is_three_ones(value):
    return np.shape(value) == (3,) and np.all(value == 1)


def candidates(least):
    """One number counts as a list of one, if an array of numbers can hold it."""
    single = numbers(least)
    return optional(lambda v: v is True or is_three_ones(v) or (single(v) and v != 2**70))


def net_weight(value):
    """Times the sum of the weights, it must be within the range of float64."""
    return numbers(0, 1e300)(value) and value != 2**70


TINY = 5e-324
FLAGS = (
    "fit_intercept penalize_intercept alpha_per_target shuffle verbose warm_start exact standardize"
)
# Which of the junk each parameter takes. All the rest must be refused.
VALID = {
    **dict.fromkeys(FLAGS.split(), lambda v: v is True),
    **dict.fromkeys(["cov", "criterion", "kernel", "kind"], lambda v: False),
    **dict.fromkeys(["R", "bounds", "cluster", "groups", "max_lag"], lambda v: v is None),
    **dict.fromkeys(["alpha", "decay"], numbers(0)),
    **dict.fromkeys(["bandwidth", "span"], numbers(TINY)),
    **dict.fromkeys(["bandwidths", "spans"], candidates(TINY)),
    **dict.fromkeys(["batch_size", "cv_rows", "window"], optional(integers(1))),
    **dict.fromkeys(["max_iter", "n"], integers(1)),
    "alphas": candidates(0),
    "cv": optional(integers(2, M)),
    "degree": lambda v: numbers(0)(v) and v in (0, 1, 2),
    "half_life": optional(numbers(TINY)),
    "l1_ratio": numbers(0, 1),
    "learning_rate": numbers(TINY, 1e-3),  # larger steps diverge
    "level": numbers(TINY, 0.999),
    "min_rows": optional(integers(1, 9)),
    "missing": lambda v: False,
    "noise_std": optional(numbers(TINY)),
    "order": integers(0, 4),
    "penalty_factor": optional(lambda v: v is True or is_three_ones(v) or net_weight(v)),
    "prior": optional(is_three_ones),
    "random_state": optional(integers(0)),
    "robust_iterations": integers(0),
    "times": lambda v: v is None,
    "tol": optional(numbers(0)),
    "HAC-max_lag": integers(0, M - 1),
    # These depend on another argument: the width of R, or the kind of covariance.
    **dict.fromkeys(
        ["Tikhonov-penalize_intercept", "TikhonovCV-penalize_intercept"], lambda v: False
    ),
    **dict.fromkeys(["cluster-groups", "fit_groups-groups"], lambda v: False),
    "LocalRegression-bandwidth": lambda v: numbers(TINY)(v) or is_three_ones(v),
    **dict.fromkeys(["Lasso-alpha", "ElasticNet-alpha"], numbers(0, 1e300)),
    **dict.fromkeys(  # an integer would be a count to scikit-learn's users
        ["LassoCV-alphas", "ElasticNetCV-alphas"],
        optional(lambda v: is_three_ones(v) or (net_weight(v) and not integers(0)(v))),
    ),
    **dict.fromkeys(["LassoCV-cv", "ElasticNetCV-cv"], integers(2, M)),
    # Only a search reads cv, and these two models are given their width.
    **dict.fromkeys(["LocalRegression-cv", "Loess-cv"], lambda v: True),
}
A = np.c_[np.ones(M), X]


def minimiser(rows=slice(None), alpha=0, R=None, prior=None, penalize_intercept=False, **_):
    """Intercept and slopes, in rational arithmetic."""
    R = np.eye(P + penalize_intercept) if R is None else R.toarray()
    R = R if penalize_intercept else np.c_[np.zeros(len(R)), R]
    penalty = Fraction(float(alpha)) * (R.T @ R).astype(int).astype(object)
    centre = [0] * (P + 1) if prior is None else [0, *map(Fraction, prior)]
    gram = exact_gram([*A[rows].T, Y[rows]])
    right = gram[:-1, -1] + penalty @ centre
    return exact_solve(gram[:-1, :-1] + penalty, right[:, None])[:, 0].astype(float)


def check_estimator(name, **given):
    model = ESTIMATORS[name](P).set_params(**given).fit(X, Y)
    found, params = model.predict(X), model.get_params()
    if name == "GradientDescent":  # which may stop early, but must then say so

        def loss(theta):
            offsets = theta[1:] - (0 if model.prior is None else model.prior)
            return ((A @ theta - Y) ** 2).sum() + float(model.alpha) * offsets @ offsets

        reached = loss(np.r_[model.intercept_, model.coef_])
        assert reached / (2 * M) <= model.loss_curve_[0] * (1 + 1e-9)
        if model.converged_ and "tol" not in given:
            assert reached <= 1.1 * loss(minimiser(**params))
    elif "penalty_factor" in params:
        assert_optimal(model, X, Y)
    elif hasattr(model, "gradient"):
        same = {key: plain(value) for key, value in params.items()}
        direct = type(model)(**same | {"exact": True, "verbose": False}).fit(X, Y)
        assert_allclose(found, direct.predict(X), rtol=1e-6, atol=1e-6, equal_nan=False)
    else:
        if hasattr(model, "alpha_"):
            assert model.alphas is None or model.alpha_ in np.ravel(model.alphas)
            params["alpha"] = model.alpha_
        assert_allclose(found, A @ minimiser(**params), atol=1e-9)


def check_groups(groups=GROUPS, **given):
    found = fastlr.fit_groups(X, Y, groups, **given).coefficients
    assert_allclose(found, [minimiser(g == GROUPS, **given) for g in (0, 1)], atol=1e-9)


def check_rolling(window=9, half_life=None, **given):
    if half_life is not None:  # with a penalty, since a short one leaves a single row
        found = fastlr.fit_rolling(X, Y, window, half_life=half_life, alpha=1).coefficients[-1]
        weights = [0.5 ** (age / float(half_life)) for age in reversed(range(window))]
        model = fastlr.Ridge(1).fit(X[-window:], Y[-window:], weights)
        return assert_allclose(found, [model.intercept_, *model.coef_], atol=1e-9)
    fits = fastlr.fit_rolling(X, Y, window, **given)
    length = M if window is None else min(int(window), M)
    assert fits.n_obs[-1] == length
    if length > P:
        assert_allclose(fits.coefficients[-1], minimiser(slice(-length, None), **given), atol=1e-9)


def check_summary(cov="classical", level=0.95, **given):
    summary = fastlr.LinearRegression().fit(X, Y).summary(X, Y, cov=cov, level=level, **given)
    given.pop("cluster", None)  # only None is accepted
    errors = by_definition(X, Y, **given).errors[cov]
    margin = t_quantile(0.5 + level / 2, 1 if cov == "cluster" else M - P - 1) * errors
    assert_allclose(summary.std_errors, errors, rtol=1e-9)
    assert_allclose(summary.conf_int, minimiser()[:, None] + np.outer(margin, [-1, 1]), rtol=1e-9)


def check_interval(level=0.95, **given):
    limits = fastlr.LinearRegression().fit(X, Y).predict_interval(X, level=level, **given)
    fitted, dof = A @ minimiser(), M - P - 1
    variances = ((Y - fitted) ** 2).sum() / dof * (1 + (A @ np.linalg.pinv(A)).diagonal())
    margin = t_quantile(0.5 + level / 2, dof) * np.sqrt(variances)
    assert_allclose(limits, fitted[:, None] + np.outer(margin, [-1, 1]), atol=1e-8)


def check_differences(n=5, order=1):
    found = fastlr.difference_matrix(n, order).toarray()
    assert_allclose(found, np.diff(np.eye(n), order, axis=0))


def parameter_points():
    """For every argument that is not data, a check of the result that takes it as a keyword."""
    for name, make in ESTIMATORS.items():
        for key in make(P).get_params():
            yield name, key, partial(check_estimator, name)
    summary = fastlr.LinearRegression().summary
    for name, function, check in [
        ("fit_groups", fastlr.fit_groups, check_groups),
        ("fit_rolling", fastlr.fit_rolling, check_rolling),
        ("summary", summary, check_summary),
        ("HAC", summary, partial(check_summary, cov="HAC", max_lag=2)),
        ("cluster", summary, partial(check_summary, cov="cluster", groups=GROUPS)),
        ("predict_interval", fastlr.LinearRegression().predict_interval, check_interval),
        ("difference_matrix", fastlr.difference_matrix, check_differences),
    ]:
        for key in inspect.signature(function).parameters:
            if key not in ("X", "y", "sample_weight"):
                yield name, key, check


@pytest.mark.parametrize(
    ("name", "key", "check"),
    [pytest.param(*point, id="-".join(point[:2])) for point in parameter_points()],
)
def test_parameters(name, key, check):
    is_valid = VALID.get(f"{name}-{key}") or VALID[key]
    for value in JUNK:
        if key in ("n", "robust_iterations") and type(value) is int and value > 100:
            continue  # a valid request for a great deal of memory or time
        if is_valid(value):
            check(**{key: value})
            continue
        with pytest.raises((ValueError, TypeError, fastlr.DivergenceError)) as caught:
            check(**{key: value})
            pytest.fail(f"{key}={value!r} was accepted")
        assert re.search(rf"\b{key}\b|learning.rate", str(caught.value)), value
        assert Path(caught.traceback[-1].path).is_relative_to(Path(fastlr.__file__).parent), value


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_no_estimator_takes_a_duration_for_a_number(estimator):
    defaults = ESTIMATORS[estimator](P).get_params()
    for name in [name for name, value in defaults.items() if isinstance(value, int | float)]:
        model = ESTIMATORS[estimator](P).set_params(**{name: np.timedelta64(1, "ns")})
        with pytest.raises(TypeError, match=f"{name} must be .* A duration is not accepted"):
            model.fit(X, Y)
