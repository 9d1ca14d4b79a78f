"""Carrying on, repeating, failing cleanly, and the rest of the estimator's protocol."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context

import fastlr
from fastlr import GradientDescent
from tests.descent.definitions import PENALTIES, Definition, make_data, parameters_of, penalties
from tests.support.interrupt import assert_interruptible
from tests.support.sklearn_checks import assert_passes_sklearn_checks

each_descent = pytest.mark.parametrize("batch_size", [1, 8, None])
each_rule = pytest.mark.parametrize("rate", ["auto", 0.01])
each_form = pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])


def reloaded(model):
    return pickle.loads(pickle.dumps(model))


@pytest.mark.parametrize(
    "model", [GradientDescent(), GradientDescent(batch_size=2, tol=1e-12)], ids=repr
)
def test_sklearn_checks(model):
    assert_passes_sklearn_checks(model)


@each_descent
@each_form
def test_epochs_add_up_across_calls_and_pickles(batch_size, form):
    X, y, w = make_data(50, 3)
    settings = {"batch_size": batch_size, "learning_rate": 0.02, "decay": 0.2, "alpha": 2.0}
    settings |= {"tol": None, "random_state": 3}
    whole = GradientDescent(max_iter=6, **settings).fit(form(X), y, w)
    model = GradientDescent(max_iter=2, warm_start=True, **settings).fit(form(X), y, w)
    model = reloaded(model).fit(form(X), y, w)
    for _ in range(2):
        model = reloaded(model).partial_fit(form(X), y, w, n_rows=50)
    assert_array_equal(parameters_of(model), parameters_of(whole))
    assert_array_equal(model.loss_curve_, whole.loss_curve_[2:])
    assert model.n_iter_ == 4


@pytest.mark.parametrize("penalty", PENALTIES)
def test_chunks_are_the_batches_of_one_epoch(penalty):
    (X, y, w), penalty = make_data(60, 3), penalties(3)[penalty]
    model = GradientDescent(learning_rate=0.05, **penalty)
    for rows in np.split(np.arange(60), 6):
        model.partial_fit(X[rows], y[rows], w[rows], n_rows=60)
    expected = Definition(X, y, w, **penalty).descend(10, 0.05, 1)[-1]
    assert_allclose(parameters_of(model), expected, rtol=1e-12)


@each_descent
@each_form
@pytest.mark.parametrize("alpha", [0.0, 3e6])
def test_auto_follows_a_stream_of_raw_columns(batch_size, form, alpha):
    X, y, w = make_data(20_000, 5)
    X[X[:, 1] < 1, 1] = 0
    X[777] *= 30
    X, y, w = X * [1e-4, 1, 1e5, 1, 1] + [0, 0, 0, 2000, 0], y * 50 + 1e4, w * 1e3
    model = GradientDescent(batch_size=batch_size, alpha=alpha, random_state=0)
    for _ in range(2):
        for rows in np.split(np.arange(20_000), 80):
            model.partial_fit(form(X[rows]), y[rows], w[rows], n_rows=20_000)
    definition = Definition(X, y, w, alpha=alpha)
    assert definition.loss(parameters_of(model)) < 1.02 * definition.loss(definition.minimiser())
    assert (model.n_iter_, len(model.loss_curve_), model.converged_) == (160, 160, False)


def test_auto_follows_single_rows():
    X, y, _ = make_data(1500, 2)
    X = X * [1e3, 1e-3] + 5
    model = GradientDescent()
    for i in range(1500):
        model.partial_fit(X[i : i + 1], y[i : i + 1])
    definition = Definition(X, y)
    assert definition.loss(parameters_of(model)) < 1.1 * definition.loss(definition.minimiser())


@each_descent
def test_auto_carries_on_from_a_pickled_fit(batch_size):
    X, y, w = make_data(2000, 4)
    X = X * [1, 10, 100, 1000] + 50
    model = GradientDescent(batch_size=batch_size, random_state=0, warm_start=True).fit(X, y, w)
    best, copy = model.coef_, reloaded(model)
    again = reloaded(model).fit(X, y, w)
    assert (again.n_iter_, again.converged_) == (1, True)
    assert_allclose(again.coef_, best, rtol=1e-12)
    for each in (model, copy):
        each.partial_fit(X[:500], y[:500], w[:500])
    assert_array_equal(model.coef_, copy.coef_)
    assert 0 < np.abs((model.coef_ - best) * X.std(axis=0)).max() < 0.15
    copy.set_params(alpha=1e3, tol=1e-10).fit(X, y, w)
    assert_allclose(parameters_of(copy), Definition(X, y, w, alpha=1e3).minimiser(), rtol=1e-6)


def test_auto_keeps_the_slopes_that_a_chunk_says_nothing_about():
    X, y, _ = make_data(200, 3)
    model = GradientDescent(learning_rate=0.3, max_iter=50, tol=None).fit(X, y)
    before, error = parameters_of(model), model.predict(X[:1])[0] - y[0]
    model.set_params(learning_rate="auto").partial_fit(X[:1], y[:1])
    assert_array_equal(model.coef_, before[1:])
    assert 0 < (before[0] - model.intercept_) / error < 1


@each_rule
@each_descent
@each_form
def test_the_same_bits_on_any_number_of_threads(rate, batch_size, form):
    X, y, w = make_data(70_000, 16)
    X, w[::100], found = form(X), 0, []
    for threads in (1, 3):
        model = GradientDescent(
            batch_size=batch_size, learning_rate=rate, max_iter=4, tol=None, random_state=5
        )
        with fastlr.config(threads=threads):
            found.append(parameters_of(model.fit(X, y, w)))
    assert_array_equal(*found)


@each_rule
@pytest.mark.parametrize("state", [int, np.random.default_rng, np.random.RandomState])
def test_random_states(rate, state):
    X, y, _ = make_data(100, 3)
    model = GradientDescent(batch_size=1, learning_rate=rate, max_iter=1, tol=None)
    a, b, c, d, e = (
        model.set_params(random_state=each).fit(X, y).coef_[0]
        for each in (state(1), state(1), state(2), None, None)
    )
    assert a == b
    assert len({b, c, d, e}) == 4


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("batch_size", bad) for bad in (0, -1, 1.5, True, "all")],
        *[("learning_rate", bad) for bad in (0, -1.0, np.nan, np.inf, "optimal", None, [0.1])],
        *[(name, bad) for name in ("decay", "alpha", "tol") for bad in (-1, np.nan, "1")],
        *[("max_iter", bad) for bad in (0, 2.0, None)],
        *[("random_state", bad) for bad in (-1, 0.5, "seed")],
        *[(name, "yes") for name in ("fit_intercept", "shuffle", "warm_start", "verbose")],
        ("penalize_intercept", 2),
        ("R", np.eye(3)),
        ("prior", [1.0, np.nan]),
    ],
)
def test_malformed_parameters(name, value):
    with pytest.raises(ValueError, match=name):
        GradientDescent(**{name: value}).fit(*make_data(10, 2))


def test_malformed_continuations():
    X, y, _ = make_data(10, 2)
    model = GradientDescent(alpha=1.0, warm_start=True).fit(X, y)
    for n_rows in (None, 0, 9, 10.0):
        with pytest.raises(ValueError, match="n_rows"):
            model.partial_fit(X, y, n_rows=n_rows)
    with pytest.raises(ValueError, match="expecting 2 features"):
        model.fit(X[:, :1], y)
    for coef in ([1.0], [1.0, np.nan]):
        model.coef_ = coef
        with pytest.raises(ValueError, match="coef_"):
            model.fit(X, y)


@each_rule
@each_descent
@each_form
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_bad_values_are_named_and_change_nothing(rate, batch_size, form, method, bad):
    model = GradientDescent(batch_size=batch_size, learning_rate=rate, max_iter=2, tol=None)
    before = pickle.dumps(model.fit(*make_data(30, 5)))
    for row in (0, 29):
        for argument, name in enumerate(("X", "y", "sample_weight")):
            X, y, w = data = make_data(30, 5)
            data[argument][(row, 4) if name == "X" else row] = bad
            with pytest.raises(ValueError, match=f"{name} at row {row}"):
                getattr(model, method)(form(X), y, w)
    assert pickle.dumps(model) == before


def test_values_beyond_float64_are_refused():
    with pytest.raises(ValueError, match="coefficients overflow"):
        GradientDescent().fit([[0], [1e-200]], [0, 1e200])
    with pytest.raises(ValueError, match="difference overflows"):
        GradientDescent().fit([[-1e308], [1e308]], [0, 1])


def test_a_warning_turned_into_an_error_changes_nothing():
    X, y, _ = make_data(30, 5)
    model = GradientDescent(warm_start=True).fit(X, y)
    model.set_params(batch_size=1, learning_rate=0.01, max_iter=2)
    before = pickle.dumps(model)
    with warnings.catch_warnings(), pytest.raises(fastlr.ConvergenceWarning, match="set decay"):
        warnings.simplefilter("error")
        model.fit(X, -y)
    assert pickle.dumps(model) == before


def test_frames():
    X, y, _ = make_data(30, 2)
    frame = pd.DataFrame(X, columns=["age", "dose"])
    model = GradientDescent().fit(frame, y)
    assert list(model.feature_names_in_) == ["age", "dose"]
    with pytest.raises(ValueError, match="another order"):
        model.partial_fit(frame[["dose", "age"]], y)


@each_rule
def test_the_progress_bar_shows_the_loss(rate, capsys):
    model = GradientDescent(learning_rate=rate, max_iter=3, tol=None)
    model.fit(*make_data(30, 2))
    assert capsys.readouterr().err == ""
    model.set_params(verbose=True).fit(*make_data(30, 2))
    assert f"loss={model.loss_curve_[-1]:.6g}" in capsys.readouterr().err


@each_rule
@each_form
@pytest.mark.system
def test_ctrl_c_inside_one_long_epoch(rate, form):
    X, y, _ = make_data(100_000, 10)
    R = np.random.default_rng(0).normal(size=(100_000, 10))  # a slow step
    model = GradientDescent(batch_size=1, learning_rate=rate, alpha=1.0, R=R)
    X = form(X)
    assert_interruptible(lambda: model.fit(X, y))
    assert not hasattr(model, "coef_")


@pytest.mark.system
def test_ctrl_c_between_threaded_passes():
    X, y, _ = make_data(200_000, 10)
    model = GradientDescent(learning_rate=1e-3, max_iter=10**9, tol=None)
    assert_interruptible(lambda: model.fit(X, y))


def test_metadata_routing_asks_for_the_arguments_of_partial_fit():
    with config_context(enable_metadata_routing=True):
        routing = GradientDescent().get_metadata_routing()
    assert routing.partial_fit.requests == {"sample_weight": True, "n_rows": True}


def test_a_chunk_without_weight_changes_nothing():
    X, y, _ = make_data(2000, 3)
    model = GradientDescent(learning_rate=0.1).partial_fit(X, y)
    assert model.partial_fit(X, y, np.zeros(2000)).n_iter_ == 1
