"""Record pickles of the present format: python -m tests.compatibility.record

Run it once for each new format version, with the oldest NumPy admitted, whose arrays every later
one loads. It never replaces a file.
"""

import pickle
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

import fastlr
from fastlr import linear_model
from fastlr._runtime.pickling import FORMAT_VERSION
from tests.support.everything import ESTIMATORS

PICKLES = Path(__file__).with_name("pickles")
FITTED = ("coef_", "intercept_", "rank_", "effective_dof_", "alpha_", "cv_errors_", "loss_curve_")


def results(model, X, y):
    """What a model shows, also after it has carried on with more rows."""
    found = {"predict": model.predict(X)}
    for name in FITTED:
        if hasattr(model, name):
            found[name] = getattr(model, name)
    if getattr(model, "rank_", None) == model.n_features_in_ and y.ndim == 1:
        found["std_errors"] = model.summary().std_errors
        found["log_likelihood_"] = model.log_likelihood_
    if hasattr(model, "gradient"):
        found["std"] = model.predict(X, return_std=True)[1]
    if hasattr(model, "partial_fit"):
        found["carried on"] = model.partial_fit(X, y).predict(X)
    return found


def models():
    """(name, model, more rows, their targets): every estimator, and every form of fitted state."""
    rng = np.random.default_rng(0)
    X, w = rng.standard_normal((50, 3)), rng.uniform(0.5, 2, 50)
    y = X @ [1, -2, 3] + rng.standard_normal(50)
    frame, Y = pd.DataFrame(X, columns=["a", "b", "c"]), np.c_[y, -y]
    for name, make in ESTIMATORS.items():
        yield name, make(3).fit(frame, y, w), X[:9] / 2, y[:9]
    yield "mid-stream", fastlr.Ridge().partial_fit(X, Y), X[:9], Y[:9]
    yield "extreme units", fastlr.LinearRegression().fit(X * 1e200, y), X[:9] * 1e200, y[:9]
    yield "chosen bandwidth", fastlr.LocalRegression().fit(X[:, :1], y), X[:9, :1], y[:9]
    yield "robust loess", fastlr.Loess(robust_iterations=3).fit(X[:, :1], y), X[:9, :1], y[:9]
    wide = rng.standard_normal((5, 400))
    yield "wide", fastlr.Ridge().fit(wide, y[:5]), wide[:2] / 2, y[:2]
    identity, R = sparse.identity(400, format="csr"), fastlr.difference_matrix(400, 2)
    smoother = fastlr.Tikhonov(10.0, R=R, fit_intercept=False).fit(identity, wide[0])
    yield "banded", smoother, identity[:2].toarray(), y[:2]
    yield "bounded", fastlr.Ridge(bounds=(0, 2)).fit(X, y), X[:9], y[:9]
    yield "alpha per target", fastlr.Ridge([1.0, 30.0]).fit(X, Y), X[:9], Y[:9]
    yield "bandwidth per feature", fastlr.LocalRegression([1, 2, 3]).fit(X, y), X[:9], y[:9]


def table():
    """Rows with text, a gap and two factors to absorb, which no random generator can change."""
    i = np.arange(60)
    columns = {"x": np.sin(i), "z": np.sqrt(i), "firm": i % 7, "year": i // 12}
    frame = pd.DataFrame(columns).assign(city=np.array(["Oslo", "Bern", "Lima"])[i % 3])
    return frame.assign(y=np.where(i == 5, np.nan, 2 * frame["x"] + i % 7 + np.cos(i * i)))


def table_models():
    """(name, model, a function that shows its results) for the models that are fitted to tables."""
    data = table()
    rows = data.dropna().astype({"city": "category"})
    X, x, y = rows[["x", "city"]], rows[["x"]].to_numpy(), rows["y"]

    def of_formula(fit):
        errors = fit.summary(data, cluster="firm").std_errors
        return np.r_[fit.predict(data), fit.coefficients, errors]

    def of_categories(model):
        return np.r_[model.predict(X), model.partial_fit(X[:9], y[:9]).coef_]

    def of_windows(fits):
        return fits.predict(x, lag=1)

    def of_test(test):
        return np.r_[test.estimate, test.f_statistic, test.df]

    yield "categories", fastlr.Ridge().fit(X, y), of_categories
    formula = "y ~ bs(z, df=4) + center(x) * C(city, contr.sum) + C(year)"
    yield "formula", fastlr.fit_formula(formula, data), of_formula
    yield "absorbed", fastlr.fit_formula("y ~ x + z | firm + year", data), of_formula
    yield "windows", fastlr.fit_rolling(x, y.to_numpy(), 5, groups=list(X["city"])), of_windows
    yield "test", fastlr.LinearRegression().fit(X, y).summary().test("city"), of_test


def adapters():
    """The same for each class of fastlr.linear_model."""
    rows = table().dropna()
    X = rows[["x", "z", "year"]]

    def target_of(model):
        return rows["city" if hasattr(model, "decision_function") else "y"]

    def show(model):
        """Also after a second fit, for which the stored parameters must still be valid."""
        shown = [model.score(X, target_of(model))]
        names = "coef_", "intercept_", "alpha_", "best_score_", "mse_path_", "singular_"
        shown += [getattr(model, name) for name in names if hasattr(model, name)]
        shown += [model.fit(X[:40], target_of(model)[:40]).coef_]
        return np.concatenate(shown, axis=None)

    for name in linear_model.__all__:
        model = getattr(linear_model, name)()
        yield name, model.fit(X, target_of(model)), show


def inference_results():
    """A summary, with notes and robust errors, and the measures of influence."""
    X, y = [[0, 1], [1, 3], [2, 2], [3, 7], [4, 4], [5, 9]], [1, 3, 4, 8, 9, 9]
    model = fastlr.LinearRegression(fit_intercept=False).fit(X, y)
    return {"Summary": model.summary(X, y, cov="HC3"), "Influence": model.influence(X, y)}


def newest_path(name):
    folder = "estimators" if name in ESTIMATORS else "states"
    return PICKLES / f"format_{FORMAT_VERSION}" / folder / f"{name.replace(' ', '_')}.pickle"


def record():
    for name, result in inference_results().items():
        path = PICKLES / "results" / f"{name}_format_{FORMAT_VERSION}.pickle"
        if not path.exists():
            path.write_bytes(pickle.dumps(result, protocol=4))
    for name, model, X, y in models():
        if not (path := newest_path(name)).exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(pickle.dumps(model, protocol=4))
            np.savez(path.with_suffix(".npz"), X=X, y=y, **results(model, X, y))
    for folder, fitted in ("tables", table_models()), ("linear_model", adapters()):
        for name, model, show in fitted:
            path = PICKLES / folder / f"{name}_format_{FORMAT_VERSION}.pickle"
            if not path.exists():
                path.parent.mkdir(exist_ok=True)
                path.write_bytes(pickle.dumps(model, protocol=4))
                np.save(path.with_suffix(".npy"), show(model))


if __name__ == "__main__":
    warnings.simplefilter("ignore", fastlr.SparseDataWarning)
    record()
