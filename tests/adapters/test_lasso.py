"""Lasso, ElasticNet and their CV classes, by the optimality conditions and beside scikit-learn."""

import copy
import pickle

import numpy as np
import pytest
from scipy import sparse

pytest.importorskip("sklearn")

import sklearn
from sklearn import linear_model as theirs
from sklearn.linear_model import _coordinate_descent
from sklearn.model_selection import GroupKFold, KFold, ShuffleSplit

import fastlr
from fastlr import linear_model as ours
from fastlr._input.data import check_training_data
from fastlr._moments.summation import exact_moments
from fastlr._solve.active_set.gap import duality_gaps
from tests.adapters.common import forms_of, rows
from tests.lasso.oracle import assert_optimal, assert_stationary

NAMES = ["Lasso", "ElasticNet", "LassoCV", "ElasticNetCV"]
TIGHT = {"tol": 1e-13, "max_iter": 100_000}
# scikit-learn 1.6 takes the size of a grid under another name.
COUNT = "n_alphas" if theirs.LassoCV().get_params().get("n_alphas") == 100 else "alphas"


def as_native(model):
    """The same penalty and coefficients, in the form that the oracle reads."""
    native = fastlr.ElasticNet(
        getattr(model, "alpha_", None) or model.alpha,
        l1_ratio=getattr(model, "l1_ratio_", getattr(model, "l1_ratio", 1)),
        bounds=(0, np.inf) if model.positive else None,
        fit_intercept=model.fit_intercept,
    )
    native.coef_, native.intercept_ = model.coef_, model.intercept_
    return native


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("fit_intercept", [False, True])
def test_nearly_equal_columns_get_the_exact_optimum(name, positive, fit_intercept):
    X, y, weights = rows()
    X[:, 3] = X[:, 0] + 1e-6 * X[:, 3]
    model = getattr(ours, name)(positive=positive, fit_intercept=fit_intercept, max_iter=1, tol=1)
    model.fit(X, y, weights)
    assert_optimal(as_native(model), X, y, weights)
    assert 0 <= model.dual_gap_ < 1e-11


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("container", [np.asarray, sparse.csc_matrix])
def test_many_columns(name, container):
    X, y, weights = rows(30, 300)
    options = {COUNT: 5, "eps": 0.1, "cv": 2} if "CV" in name else {"alpha": 0.2}
    model = getattr(ours, name)(**options).fit(container(X), y, weights)
    assert_stationary(as_native(model), X, y, weights)
    assert model.dual_gap_ < 1e-11
    assert model.n_iter_ > 1
    assert len(pickle.dumps(model)) < X.nbytes / 10


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("targets", [(), (1,), (2,)])
@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.filterwarnings("ignore:A column-vector y")
def test_attributes_have_the_same_shapes_and_types(name, dtype, targets, fit_intercept):
    X, y, _ = rows()
    X, y = X.astype(dtype), np.multiply.outer(y, np.ones(targets)).astype(dtype)
    options = {"fit_intercept": fit_intercept} | ({COUNT: 3} if "CV" in name else {})
    model = getattr(ours, name)(**options)
    if "CV" in name and targets == (2,):
        with pytest.raises(ValueError, match="multi-task"):
            model.fit(X, y)
        return
    peer = getattr(theirs, name)(**options)
    assert forms_of(model.fit(X, y), X) == forms_of(peer.fit(X, y), X)


@pytest.mark.parametrize("cv", [None, 7, ShuffleSplit(3, random_state=0)])
@pytest.mark.parametrize("alphas", [{COUNT: 6}, {"alphas": [0.01, 1, 0.1]}])
@pytest.mark.parametrize("first_weight", [1, 0])
def test_the_search_agrees_with_scikit_learn(cv, alphas, first_weight):
    X, y, weights = rows()
    weights[:3] = first_weight
    model, peer = (
        module.ElasticNetCV(l1_ratio=[0.3, 1], eps=0.01, cv=cv, **alphas, **TIGHT).fit(
            X, y, weights
        )
        for module in (ours, theirs)
    )
    for name in ("alphas_", "mse_path_", "alpha_", "l1_ratio_", "coef_", "intercept_"):
        np.testing.assert_allclose(getattr(model, name), getattr(peer, name), rtol=1e-8)


def test_every_fold_counts_alike_whatever_its_weight():
    X, y, weights = rows()
    y[:12], weights[:12] = X[:12] @ np.ones(6), 30
    model = ours.LassoCV().fit(X, y, weights)
    assert model.alpha_ == model.alphas_[model.mse_path_.mean(axis=1).argmin()]
    assert model.alpha_ != fastlr.LassoCV(model.alphas_).fit(X, y, weights).alpha_


@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("scale", [1, 1e-12])
def test_the_grid_starts_where_the_first_slope_moves(positive, scale):
    X, y, weights = rows()
    X, y = X * scale, y * scale
    pull = weights * (y - np.average(y, weights=weights)) @ X / weights.sum()
    largest = (pull if positive else abs(pull)).max() / 0.5
    model = ours.ElasticNetCV(positive=positive, eps=0.01, **{COUNT: 3}).fit(X, y, weights)
    np.testing.assert_allclose(model.alphas_, largest * np.array([1, 0.1, 0.01]), rtol=1e-12)


def test_folds_may_be_slices_or_count_from_the_end():
    X, y, _ = rows()
    found = ours.LassoCV(cv=[(slice(40), np.arange(-20, 0))]).fit(X, y)
    expected = ours.LassoCV(cv=[(np.arange(40), np.arange(40, 60))]).fit(X, y)
    np.testing.assert_array_equal(found.mse_path_, expected.mse_path_)


def test_groups_are_routed_to_the_splitter():
    (X, y, weights), groups = rows(), np.arange(60) % 4
    model = ours.LassoCV(cv=GroupKFold(4))
    with pytest.raises(ValueError, match="enable_metadata_routing=True"):
        model.fit(X, y, groups=groups)
    with sklearn.config_context(enable_metadata_routing=True):
        model.fit(X, y, weights, groups=groups)
    listed = ours.LassoCV(cv=list(GroupKFold(4).split(X, y, groups))).fit(X, y, weights)
    np.testing.assert_array_equal(model.mse_path_, listed.mse_path_)


@pytest.mark.parametrize("l1_ratio", [0, 0.4, 1])
@pytest.mark.parametrize("bounds", [None, (0, np.inf)])
@pytest.mark.parametrize("summed", [False, True])
def test_the_gap_bounds_the_excess_of_any_slopes(l1_ratio, bounds, summed):
    X, y, weights = rows()
    model = fastlr.ElasticNet(0.3, l1_ratio=l1_ratio, bounds=bounds).fit(X, y, weights)
    steps = np.random.default_rng(1).normal(size=(6, 6)) * np.logspace(0, -5, 6)[:, None]
    coef = np.vstack([model.coef_ * (1 + steps), model.coef_]).clip(*bounds or (-np.inf, np.inf))
    residuals = y - coef @ X.T
    residuals -= np.average(residuals, axis=1, weights=weights)[:, None]
    penalty = 0.3 * (l1_ratio * abs(coef) + (1 - l1_ratio) * coef**2 / 2).sum(axis=1)
    values = np.average(residuals**2, axis=1, weights=weights) / 2 + penalty
    data = check_training_data(X, y, weights, model)
    gaps = duality_gaps(exact_moments(data) if summed else data, model._fit_.objective, coef, 0.3)
    assert (gaps[:-1] >= (values - values[-1])[:-1]).all()
    assert gaps[-1] < 1e-13 < gaps[0]


def test_rounds_are_counted():
    X, y, _ = rows(200, 40)
    assert ours.Lasso(1e3).fit(X, y).n_iter_ == 1 < ours.Lasso(1e-3).fit(X, y).n_iter_


def test_alpha_zero_is_least_squares():
    X, y, _ = rows()
    expected = np.linalg.lstsq(np.c_[X, np.ones(60)], y, rcond=None)[0]
    model = ours.Lasso(0).fit(X, y)
    np.testing.assert_allclose(np.r_[model.coef_, model.intercept_], expected, rtol=1e-11)
    assert_optimal(as_native(model.set_params(positive=True).fit(X, y)), X, y)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("shape", [(60, 6), (3000, 12), (20, 260)])
def test_path_agrees_with_scikit_learn(name, shape):
    X, y, _ = rows(*shape)
    alphas, coef, gaps, rounds = getattr(ours, name).path(
        X, y, eps=0.1, return_n_iter=True, **{COUNT: 4}
    )
    expected = getattr(theirs, name).path(X, y, eps=0.1, **{COUNT: 4}, **TIGHT)
    np.testing.assert_allclose(alphas, expected[0], rtol=1e-12)
    np.testing.assert_allclose(coef, expected[1], atol=1e-8)
    assert gaps.shape == np.shape(rounds) == (4,)
    assert gaps.max() < 1e-10


@pytest.mark.parametrize("name", NAMES)
def test_scikit_learns_solvers_are_never_called(name, monkeypatch):
    monkeypatch.setattr(_coordinate_descent, "cd_fast", None)
    X, y, _ = rows()
    with pytest.raises(AttributeError, match="NoneType"):
        getattr(theirs, name)().fit(X, y)
    X -= X.mean(axis=0)
    expected = getattr(ours, name)().fit(X, y).coef_
    for options in ({"precompute": True}, {"precompute": X.T @ X}, {"selection": "random"}):
        np.testing.assert_array_equal(getattr(ours, name)(**options).fit(X, y).coef_, expected)
    model = getattr(ours, name)(positive=True).fit(sparse.csr_matrix(X), y)
    assert model.path(X, y, precompute=X.T @ X, Xy=X.T @ y)[1].shape == (6, 100)


def test_bad_input_is_named():
    X, y, weights = rows()
    with pytest.raises(ValueError, match=r"Gram matrix.*entry \(0, 0\)"):
        ours.Lasso(precompute=np.eye(6), fit_intercept=False).fit(X, y)
    with pytest.raises(ValueError, match=r"Gram matrix.*its shape"):
        ours.LassoCV(precompute=np.eye(5), fit_intercept=False).fit(X, y)
    with pytest.raises(ValueError, match="multi-task lasso"):
        ours.Lasso.path(X, np.c_[y, y])
    with pytest.raises(ValueError, match="Unexpected parameters in params: fit_intercept"):
        ours.Lasso.path(X, y, fit_intercept=True)
    with pytest.raises(ValueError, match="l1_ratio must be between 0 and 1"):
        ours.ElasticNetCV(l1_ratio=[0.5, 2]).fit(X, y)
    with pytest.raises(ValueError, match="holds out no row of positive weight"):
        ours.LassoCV(cv=KFold(5)).fit(X, y, weights * (np.arange(60) >= 12))


@pytest.mark.parametrize(("alphas", "count"), [(None, 7), ([1.0, 0.1], 2)])
def test_a_pickle_from_when_the_number_of_alphas_had_its_own_parameter(alphas, count):
    model = ours.LassoCV()
    vars(model).update(alphas=alphas, n_alphas=7)
    X, y, _ = rows()
    assert len(sklearn.clone(pickle.loads(pickle.dumps(model))).fit(X, y).alphas_) == count


def test_such_a_pickle_of_a_subclass_that_hides_the_parameters():
    pytest.importorskip("sklearn", "1.9")  # the first without n_alphas

    class Extended(ours.LassoCV):
        def __init__(self, **options):
            super().__init__(**options)

    model = Extended()
    vars(model).update(alphas="warn", n_alphas="deprecated")  # the defaults of scikit-learn 1.7
    assert vars(copy.deepcopy(model)) == vars(Extended())
