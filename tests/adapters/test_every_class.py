"""What holds for each of the nine classes of fastlr.linear_model."""

import copy
import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

pytest.importorskip("sklearn")

import sklearn
from scipy import sparse
from sklearn import linear_model as theirs
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fastlr import linear_model as ours
from tests.adapters.common import rows
from tests.support.sklearn_checks import assert_passes_sklearn_checks

pytestmark = pytest.mark.parametrize("name", ours.__all__)


def model_and_rows(name, module=ours):
    model, (X, y, weights) = getattr(module, name)(), rows()
    if "tol" in model.get_params():
        model.set_params(tol=1e-12)
    return model, X, y > np.median(y) if is_classifier(model) else y, weights


def test_the_arguments_are_scikit_learns(name):
    found, expected = getattr(ours, name), getattr(theirs, name)
    assert inspect.signature(found) == inspect.signature(expected)
    for method in "fit", "predict", "score":
        mine, other = (inspect.signature(getattr(each, method)) for each in (found, expected))
        assert [(p.name, p.kind, p.default) for p in mine.parameters.values()] == [
            (p.name, p.kind, p.default) for p in other.parameters.values()
        ]


def test_scikit_learns_checks(name):
    model = getattr(ours, name)()
    if name in ("LassoCV", "ElasticNetCV"):
        model.set_params(alphas=[1, 0.1, 0.01], cv=3)
    # scikit-learn's own Ridge fails this check too, since a direct solve has no n_iter_.
    excused = ["check_non_transformer_estimators_n_iter"] * (name in ("Ridge", "RidgeClassifier"))
    assert_passes_sklearn_checks(model, excused)


def test_weights_are_routed_through_a_search_over_a_pipeline(name):
    def scores(module):
        model, X, y, weights = model_and_rows(name, module)
        if hasattr(model, "eps"):
            model.set_params(alphas=[1, 0.1])
        model.set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        pipeline = make_pipeline(StandardScaler().set_fit_request(sample_weight=False), model)
        grid = {f"{name.lower()}__fit_intercept": [False, True]}
        # In scikit-learn 1.6, a search cannot route weights to a pipeline's own score.
        scorer = get_scorer("accuracy" if is_classifier(model) else "r2")
        scorer.set_score_request(sample_weight=True)
        search = GridSearchCV(pipeline, grid, scoring=scorer, cv=2, error_score="raise")
        return search.fit(X, y, sample_weight=weights).cv_results_["mean_test_score"]

    with sklearn.config_context(enable_metadata_routing=True):
        assert_allclose(scores(ours), scores(theirs), rtol=1e-7)


def test_a_pickle_keeps_the_fit_and_the_names_of_the_columns(name):
    model, X, y, _ = model_and_rows(name)
    frame = pd.DataFrame(X, columns=list("abcdef"))
    loaded = pickle.loads(pickle.dumps(model.fit(frame, y)))
    assert type(loaded) is type(model)
    assert loaded.get_params() == model.get_params()
    assert_array_equal(loaded.predict(frame), model.predict(frame))
    with pytest.raises(ValueError, match="feature names should match"):
        loaded.predict(frame[list("bacdef")])


@pytest.mark.parametrize("weight", [0, 1])
def test_a_refused_fit_names_the_cause_and_loses_nothing(name, weight):
    model, X, y, weights = model_and_rows(name)
    spoilt, weights[7] = X[:, :4].copy(), weight
    spoilt[7, 2] = np.nan
    with pytest.raises(ValueError, match="Input X contains NaN"):
        model.fit(spoilt, y, weights)
    with pytest.raises(NotFittedError):
        model.predict(X)
    expected = model.fit(X, y).predict(X)
    with pytest.raises(ValueError, match="Input X contains NaN"):
        model.fit(spoilt, y, weights)
    assert_array_equal(model.predict(X), expected)


def test_y_may_be_text(name):
    model, X, y, _ = model_and_rows(name)
    expected = model.fit(X, y).coef_
    assert_array_equal(model.fit(X, y.astype(str)).coef_, expected)


def test_sparse_coefficients_may_be_assigned(name):
    model, X, y, _ = model_and_rows(name)
    expected = model.fit(X, y).predict(X)
    model.coef_ = sparse.csr_matrix(model.coef_)
    assert_allclose(model.predict(X).ravel(), expected, rtol=1e-12)


def test_a_copy_of_a_subclass_gains_no_attribute(name):
    class Extended(getattr(ours, name)):
        def __init__(self, extra=1, **options):
            super().__init__(**options)
            self.extra = extra

    assert vars(copy.deepcopy(Extended(2))) == vars(Extended(2))
