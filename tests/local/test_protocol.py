import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn import config_context
from sklearn.pipeline import make_pipeline

import fastlr
from fastlr._local.smoother import ignore
from tests.local.definition import sample
from tests.support.interrupt import assert_interruptible
from tests.support.sklearn_checks import assert_passes_sklearn_checks

each_model = pytest.mark.parametrize(
    "make", [lambda: fastlr.LocalRegression(0.3), lambda: fastlr.Loess(0.3, robust_iterations=2)]
)


def test_scikit_learn_checks():
    assert_passes_sklearn_checks(fastlr.LocalRegression(2.0))
    assert_passes_sklearn_checks(fastlr.LocalRegression())
    assert_passes_sklearn_checks(fastlr.Loess(degree=1))


@each_model
def test_metadata_routing_delivers_return_std(make):
    X, y, w = sample(60, 1)
    with config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(make()).fit(X, y, sample_weight=w)
        found, plain = pipeline.predict(X, return_std=True), pipeline.predict(X)
    assert_array_equal(found, make().fit(X, y, w).predict(X, return_std=True))
    assert_array_equal(plain, make().fit(X, y, w).predict(X))


SHARED = {"degree": [3, -1, 1.5, True], "standardize": ["yes", 1], "exact": [1], "verbose": ["no"]}
WIDTHS = [0, -1, np.nan, np.inf, "auto", None, [1.0, 2.0], [-1.0], [[1.0]]]
BAD = {
    fastlr.LocalRegression: {
        **SHARED,
        "bandwidth": WIDTHS,
        "kernel": ["box", None],
        "bandwidths": [[], [1, 0]],
        "cv": [1, 1000, "loo"],
    },
    fastlr.Loess: {**SHARED, "span": WIDTHS, "robust_iterations": [-1, 0.5], "spans": [[-1]]},
}


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [(kind, name, v) for kind, bad in BAD.items() for name, values in bad.items() for v in values],
)
def test_a_bad_parameter_is_named_and_leaves_the_fit(kind, name, value):
    X, y, _ = sample(30, 1)
    model = kind().fit(X, y).set_params(**{name: value})
    before = dict(vars(model))
    with pytest.raises(ValueError, match=name):
        model.fit(X, -y)
    assert all(vars(model)[key] is before[key] for key in before)


def test_bad_calls():
    X, y, w = sample(50, 1)
    with pytest.raises(fastlr.NotFittedError):
        fastlr.Loess().gradient(X)
    model = fastlr.Loess(degree=0).fit(X, y, w)
    for call, message in [
        (lambda: model.gradient(X), "degree 0"),
        (lambda: model.predict([[np.nan]]), "row 0"),
        (lambda: model.predict(X, return_std="yes"), "return_std"),
        (lambda: model.predict_interval(X), "needs the sample_weight"),
        (lambda: model.predict_interval(X, sample_weight=0), "positive"),
        (lambda: model.predict_interval(X, sample_weight=w[1:]), "rows"),
        (lambda: model.predict_interval(X, kind="both"), "kind"),
        (lambda: model.predict_interval(X, level=95), "level"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.parametrize("p", [1, 2])
@pytest.mark.parametrize(
    ("name", "array", "error"),
    [
        ("left_out", np.zeros(30, np.int16), TypeError),
        ("radii", np.ones(30, np.float32), TypeError),
        ("values", np.empty(29), ValueError),
        ("spreads", np.empty((30, 2)), ValueError),
    ],
)
def test_kernels_refuse_a_wrong_type_or_a_short_array(p, name, array, error):
    smoother = fastlr.Loess().fit(*sample(30, p))._model_.smoother
    job = smoother.job(smoother.rows.x, None)
    setattr(job, name, array)
    with pytest.raises(error, match="A kernel"):
        smoother.rows.run(job, ignore)


@each_model
@pytest.mark.parametrize("p", [1, 2])
def test_the_model_owns_its_data_and_pickles_only_that(make, p):
    X, y, w = sample(1100, p)
    queries = X[:50].copy()
    expected = make().fit(X, y, w).predict(queries, return_std=True)
    model = make().fit(X, y, w)
    X[:], y[:], w[:], model.scale_[:] = 0, 0, 1, 9
    stored, keys = pickle.dumps(model), list(vars(model))
    assert_array_equal(model.set_params(degree=0).predict(queries, return_std=True), expected)
    assert list(vars(model)) == keys
    assert len(pickle.dumps(model)) == len(stored) < 8 * 1100 * (p + 3) + 2000
    assert b"fastlr._" not in stored
    assert_array_equal(pickle.loads(stored).predict(queries, return_std=True), expected)


@each_model
@pytest.mark.parametrize(("m", "p"), [(20_000, 1), (1500, 2)])
def test_threads_change_no_bit(make, m, p):
    X, y, _ = sample(m, p)
    with fastlr.config(threads=1):
        expected = make().fit(X, y).predict(X, return_std=True)
    with fastlr.config(threads=3):
        assert_array_equal(make().fit(X, y).predict(X, return_std=True), expected)
    model = make().fit(X, y)
    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(lambda _: model.predict(X, return_std=True), range(4)):
            assert_array_equal(found, expected)


def test_frames():
    X, y, _ = sample(80, 2)
    frame = pd.DataFrame(X, columns=["a", "b"])
    model = fastlr.Loess().fit(frame, pd.Series(y))
    assert list(model.feature_names_in_) == ["a", "b"]
    assert_array_equal(model.predict(frame), fastlr.Loess().fit(X, y).predict(X))
    with pytest.raises(ValueError, match="another order"):
        model.gradient(frame[["b", "a"]])


def test_a_refit_forgets_the_search():
    X, y, _ = sample(40, 1)
    model = fastlr.LocalRegression().fit(X, y).set_params(bandwidth=0.5).fit(X, y)
    assert model.bandwidth_ == 0.5
    assert not hasattr(model, "cv_errors_")


def test_verbose(capsys):
    X, y, _ = sample(70, 2)
    fastlr.Loess("cv", spans=[0.8], robust_iterations=1).fit(X, y).predict(X)
    assert capsys.readouterr().err == ""
    fastlr.Loess("cv", spans=[0.8], robust_iterations=1, verbose=True).fit(X, y).predict(X)
    shown = capsys.readouterr().err
    assert all(text in shown for text in ("Cross-validating", "Reweighting", "70/70"))


@pytest.mark.system
def test_ctrl_c():
    X, y, _ = sample(400_000, 3)
    model = fastlr.LocalRegression(1.0).fit(X, y)
    assert_interruptible(lambda: model.predict(X))
    assert_interruptible(lambda: model.set_params(bandwidth="cv").fit(X, y))
    assert model.bandwidth_ == 1.0
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert np.isfinite(model.predict(X[:2])).all()
