"""The lasso classes keep the promises of every estimator: Dask, clear errors and plain pickles."""

import pickle

import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import KFold

import fastlr
from tests.lasso.problems import frame_with_categories
from tests.support.correlated import correlated
from tests.support.pickles import stored_layout
from tests.support.sklearn_checks import assert_passes_sklearn_checks

CLASSES = [fastlr.Lasso, fastlr.ElasticNet, fastlr.LassoCV, fastlr.ElasticNetCV]


def test_dask_gives_the_fit_in_memory():
    da, dd = pytest.importorskip("dask.array"), pytest.importorskip("dask.dataframe")
    X, y = correlated(103, 4, 10)
    frame, target = frame_with_categories()
    lazy = dd.from_pandas(frame.assign(y=target), npartitions=4)
    for model in fastlr.Lasso(0.01), fastlr.LassoCV(), fastlr.Ridge(bounds=(0, 1)):
        for rows, collections in (
            ((X, y, y**2), (da.from_array(X, chunks=(40, 4)), da.from_array(y, chunks=25), y**2)),
            ((frame, target), (lazy[list(frame)], lazy["y"])),
        ):
            expected = vars(model.fit(*rows))
            model.fit(*collections)
            for name in {"coef_", "intercept_", "cv_errors_", "coef_path_"} & set(expected):
                assert_allclose(getattr(model, name), expected[name], atol=1e-11)
    with pytest.raises(ValueError, match="cv must be a number of folds"):
        fastlr.LassoCV(cv=KFold(2)).fit(da.from_array(X), y)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (fastlr.Lasso(-1), "alpha must be a finite, non-negative"),
        (fastlr.ElasticNet(l1_ratio=1.5), "between 0 and 1"),
        (fastlr.Lasso(penalty_factor=[1, -1]), "got -1 for column 'b'"),
        (fastlr.Lasso(penalty_factor=[1]), "one for each of the 2 coefficients"),
        (fastlr.Lasso(penalty_factor=pd.Series({"b": 1, "a": 2})), "another order"),
        (fastlr.LassoCV(100), "must list the values"),
        (fastlr.LassoCV(cv=11), "at least 11 rows"),
        (fastlr.ElasticNetCV(l1_ratio=0), "no default range"),
    ],
)
def test_bad_arguments(model, message):
    X, y = correlated(10, 2, 2)
    with pytest.raises(ValueError, match=message):
        model.fit(pd.DataFrame(X, columns=["a", "b"]), y)


@pytest.mark.parametrize("kind", CLASSES)
def test_sklearn_checks(kind):
    assert_passes_sklearn_checks(kind(cv=3) if "CV" in kind.__name__ else kind(0.01))


@pytest.mark.parametrize("kind", CLASSES)
def test_pickles_name_only_public_classes(kind):
    X, y = correlated(30, 3, 5)
    model = kind(bounds=(0, 1), penalty_factor=[0, 0.01, 0.02]).fit(X, y)
    stored_layout(pickled := pickle.dumps(model))
    assert_array_equal(pickle.loads(pickled).predict(X), model.predict(X))
