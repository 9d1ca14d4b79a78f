"""LinearRegression and the ridge classes, by exact arithmetic and beside scikit-learn."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

pytest.importorskip("sklearn")

import sklearn
from sklearn import linear_model as theirs
from sklearn.linear_model import _base, _ridge
from sklearn.metrics import f1_score, make_scorer, mean_absolute_error
from sklearn.model_selection import GroupKFold

from fastlr import RankWarning
from fastlr import linear_model as ours
from tests.adapters.common import forms_of, rows
from tests.support.exact import coefficients, exact_fit

REGRESSORS = ["LinearRegression", "Ridge", "RidgeCV"]
CLASSIFIERS = ["RidgeClassifier", "RidgeClassifierCV"]
ALPHAS = np.array([0.1, 3.0, 100.0])


def labels_of(y, n_classes):
    bins = np.quantile(y, np.linspace(0, 1, n_classes + 1)[1:-1] ** 2)
    return np.array(["low", "middle", "high"])[np.digitize(y, bins)]


def ridge_by_lstsq(X, Y, weights, alpha, fit_intercept):
    """The intercepts and then the slopes, as (1 + p, k)."""
    design = np.c_[np.full(len(X), float(fit_intercept)), X]
    roots, penalty = np.sqrt(weights)[:, None], np.sqrt(alpha) * np.eye(design.shape[1])[1:]
    targets = np.r_[roots * Y, np.zeros((X.shape[1], Y.shape[1]))]
    return np.linalg.lstsq(np.r_[roots * design, penalty], targets, rcond=None)[0]


def left_out_predictions(X, Y, weights, fit_intercept, some):
    """Of `some` rows, as (rows, targets, alphas), each from a fit of its own."""
    return np.array(
        [
            [
                np.r_[1, X[i]]
                @ ridge_by_lstsq(X, Y, weights * (np.arange(len(X)) != i), alpha, fit_intercept)
                for alpha in ALPHAS
            ]
            for i in some
        ]
    ).swapaxes(1, 2)


def test_columns_in_very_different_units_are_all_fitted():
    X, y, weights = rows()
    X = X * np.logspace(-9, 9, 6)
    model = ours.LinearRegression().fit(X, y, weights)
    assert model.rank_ == 6
    assert_allclose(coefficients(model), exact_fit(X, y, weights)[0], rtol=1e-11)


@pytest.mark.parametrize("shape", [(60, 6), (20, 300)])
@pytest.mark.parametrize("fit_intercept", [False, True])
def test_rank_and_singular_values(shape, fit_intercept):
    X, y, weights = rows(*shape)
    X[:, 4] = X[:, 0]
    model = ours.LinearRegression(fit_intercept=fit_intercept).fit(X, y, weights)
    centred = X - fit_intercept * np.average(X, axis=0, weights=weights)
    weighted = centred * np.sqrt(weights)[:, None]
    X[:] = 0  # the values are worked out later, but not from the caller's array
    assert model.rank_ == np.linalg.matrix_rank(weighted)
    assert_allclose(model.singular_, np.linalg.svd(weighted, compute_uv=False), atol=1e-11)
    assert not hasattr(model.fit(sparse.csr_matrix(weighted), y), "singular_")


@pytest.mark.parametrize("name", REGRESSORS)
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int64])
@pytest.mark.parametrize("targets", [(), (1,), (2,)])
@pytest.mark.parametrize("fit_intercept", [False, True])
def test_attributes_of_regressors(name, dtype, targets, fit_intercept):
    if (name, dtype) == ("RidgeCV", np.float32):
        pytest.importorskip("sklearn", "1.8")  # before that, its RidgeCV returns float64
    X, y, _ = rows()
    X, y = (9 * X).astype(dtype), np.multiply.outer(y, np.ones(targets)).astype(dtype)
    found, expected = (
        forms_of(getattr(module, name)(fit_intercept=fit_intercept).fit(X, y), X)
        for module in (ours, theirs)
    )
    assert found == expected


@pytest.mark.parametrize("name", CLASSIFIERS)
@pytest.mark.parametrize("kind", ["two", "three", "multilabel"])
@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_classifiers_agree_with_scikit_learn(name, kind, class_weight):
    X, y, weights = rows()
    labels = {"two": labels_of(y, 2), "three": labels_of(y, 3), "multilabel": 1 * (X[:, :3] > 0)}
    model, peer = (
        getattr(module, name)(class_weight=class_weight).fit(X, labels[kind], weights)
        for module in (ours, theirs)
    )
    assert forms_of(model, X) == forms_of(peer, X)
    assert_array_equal(model.classes_, peer.classes_)
    assert_array_equal(model.predict(X), peer.predict(X))
    assert_allclose(model.decision_function(X), peer.decision_function(X), atol=1e-11)


@pytest.mark.parametrize("name", CLASSIFIERS)
@pytest.mark.parametrize("dtype", [bool, np.uint8, float])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix])
def test_multilabel_indicators_of_any_type_are_signs(name, dtype, container):
    X, _, weights = rows()
    has_label = X[:, :3] > X[:, :3].mean(axis=0)
    model = getattr(ours, name)().fit(X, container(has_label.astype(dtype)), weights)
    expected = ridge_by_lstsq(X, 2.0 * has_label - 1, weights, getattr(model, "alpha_", 1), True)
    assert_allclose(np.c_[model.intercept_, model.coef_], expected.T, rtol=1e-9)
    with pytest.raises(ValueError, match=r"multilabel y must hold 1 .* holds 2"):
        model.fit(X, has_label + 1)


@pytest.mark.parametrize("classes", [(1, 2), (0, 1), ("no", "yes")])
def test_a_scorer_of_left_out_rows_gets_the_real_labels(classes):
    X, y, _ = rows(20)
    is_second = y > np.quantile(y, 0.3)
    labels, scorer = np.take(classes, is_second), make_scorer(f1_score, pos_label=classes[0])
    scores = left_out_predictions(X, 2.0 * is_second[:, None] - 1, np.ones(20), True, range(20))
    expected = max(f1_score(~is_second, each <= 0) for each in scores[:, 0].T)
    assert_allclose(
        ours.RidgeClassifierCV(ALPHAS, scoring=scorer).fit(X, labels).best_score_, expected
    )


@pytest.mark.parametrize("options", [{"cv": 3}, {"alpha_per_target": True}])
def test_the_choice_for_a_column_has_the_same_types(options):
    X, y, _ = rows()
    model, peer = (module.RidgeCV(**options).fit(X, y[:, None]) for module in (ours, theirs))
    assert forms_of(model, X) == forms_of(peer, X)
    assert isinstance(model.alpha_, np.float64 if "cv" in options else float)


@pytest.mark.parametrize("kind", ["tall", "tight", "wide", "sparse", "banded"])
@pytest.mark.parametrize("fit_intercept", [False, True])
def test_each_rows_left_out_result_is_that_of_a_refit(kind, fit_intercept):
    X, y, weights = rows(*{"wide": (12, 210), "banded": (110, 110)}.get(kind, (60, 6)))
    if kind == "tight":  # least squares fits the first row exactly
        X[1:, 5] = 0
    if kind == "banded":
        X = np.triu(np.tril(X, 1))
    weights[2], some = 0, [0, 1, 2, 9]
    Y = np.c_[y, 1e3 * X[:, 1] - y]
    expected = left_out_predictions(X, Y, weights, fit_intercept, some)
    given = sparse.csr_matrix(X) if kind in ("sparse", "banded") else X
    model = ours.RidgeCV(ALPHAS, fit_intercept=fit_intercept, store_cv_results=True)
    squares = model.fit(given, Y, weights).cv_results_
    assert_allclose(squares[some], weights[some, None, None] * (Y[some, :, None] - expected) ** 2)
    best = model.set_params(store_cv_results=False).fit(given, Y, weights).best_score_
    assert_allclose(best, -squares.mean(axis=(0, 1)).min(), rtol=1e-9)
    model.set_params(store_cv_results=True, scoring="neg_mean_absolute_error")
    assert_allclose(model.fit(given, Y, weights).cv_results_[some], expected)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"scoring": "r2"},
        {"alpha_per_target": True},
        {"alpha_per_target": True, "scoring": "neg_median_absolute_error"},
        {"cv": 4},
        {"cv": 4, "scoring": "neg_mean_absolute_error"},
    ],
)
def test_the_search_agrees_with_scikit_learn(options):
    X, y, _ = rows()
    Y = np.c_[y, np.sin(np.arange(60))]
    model, peer = (module.RidgeCV(ALPHAS, **options).fit(X, Y) for module in (ours, theirs))
    for name in "alpha_", "best_score_", "coef_", "intercept_":
        assert_allclose(getattr(model, name), getattr(peer, name), rtol=1e-9)


@pytest.mark.parametrize(
    "model",
    [ours.LinearRegression(), ours.Ridge(0), ours.RidgeCV([0], cv=3), ours.Lasso(0)],
    ids=repr,
)
def test_columns_that_only_float32_keeps_apart_get_a_warning(model):
    X, y, _ = rows()
    X = X.astype(np.float32)
    X[:, 5] = X[:, 0] + X[:, 1]
    with pytest.warns(RankWarning, match="rounding of float32"):
        model.fit(X, y)


def test_only_leave_one_out_passes_weights_to_a_scorer_that_does_not_name_them():
    X, y, weights = rows()

    def count_options(model, X, y, **options):
        return len(options)

    assert ours.RidgeCV(scoring=count_options).fit(X, y, weights).best_score_ == 1
    with pytest.warns(UserWarning, match="does not support sample_weight"):
        assert ours.RidgeCV(scoring=count_options, cv=3).fit(X, y, weights).best_score_ == 0


def test_groups_and_weights_are_routed():
    (X, y, weights), groups = rows(), np.arange(60) % 4
    with pytest.raises(ValueError, match="enable_metadata_routing=True"):
        ours.RidgeCV(cv=GroupKFold(4)).fit(X, y, groups=groups)
    with sklearn.config_context(enable_metadata_routing=True):
        scorer = make_scorer(mean_absolute_error, greater_is_better=False)
        model = ours.RidgeCV([3.0], cv=GroupKFold(4), scoring=scorer)
        scorer.set_score_request(sample_weight=True)
        model.fit(X, y, weights, groups=groups)
    errors = []
    for held in groups == np.arange(4)[:, None]:
        theta = ridge_by_lstsq(X, y[:, None], weights * ~held, 3.0, True)[:, 0]
        errors.append(np.average(abs(y - theta[0] - X @ theta[1:]), weights=weights * held))
    assert_allclose(model.best_score_, -np.mean(errors), rtol=1e-11)


@pytest.mark.parametrize("solver", ["auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga"])
def test_the_solver_and_its_limits_change_nothing(solver):
    X, y, weights = rows()
    model = ours.Ridge(2.0, solver=solver, tol=1, max_iter=1).fit(X, y, weights)
    expected = ridge_by_lstsq(X, y[:, None], weights, 2.0, True)[:, 0]
    assert_allclose(coefficients(model), expected, rtol=1e-11)
    assert model.n_iter_ is None


@pytest.mark.parametrize("name", REGRESSORS + CLASSIFIERS)
def test_scikit_learns_solvers_are_never_called(name, monkeypatch):
    for solver in "_ridge_regression", "_RidgeGCV", "GridSearchCV":
        monkeypatch.setattr(_ridge, solver, None)
    for solver in "linalg", "optimize", "lsqr":
        monkeypatch.setattr(_base, solver, None)
    X, y, _ = rows()
    y = labels_of(y, 2) if name in CLASSIFIERS else y
    other = {"cv": 3} if "CV" in name else {"positive": True}
    for given, options in (X, {}), (sparse.csr_matrix(X), {}), (X, other):
        with pytest.raises((AttributeError, TypeError), match="NoneType"):
            getattr(theirs, name)(**options).fit(given, y)
        assert getattr(ours, name)(**options).fit(given, y).score(X, y) > 0.2
