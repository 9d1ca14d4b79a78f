"""`converged_` means that the loss is near its minimum, even along very flat directions."""

import numpy as np
import pytest
from scipy import sparse

import fastlr
from fastlr import GradientDescent
from fastlr._descent import excess
from tests.support.warned import fit_and_warnings

rng = np.random.default_rng(0)
M = 600
Z, NOISE, W = rng.normal(size=(M, 3)), rng.normal(size=M), rng.uniform(0.5, 2, M)
YEAR = rng.integers(1990, 2025, M) * 1.0
LEVELS = np.eye(20)[np.minimum(rng.geometric(0.3, M), 20) - 1]  # some are rare, and some absent
DESCENTS = [{}, {"batch_size": 32}, {"batch_size": 1}, {"learning_rate": 0.2}]


def powers(degree):
    u = (YEAR - 2007) / 10
    return YEAR[:, None] ** np.arange(1, degree + 1), u**degree + u + 0.3 * NOISE


def near_copy(gap):
    return np.c_[Z[:, :2], Z[:, 0] + gap * Z[:, 2]], Z @ [1, 2, 3] + NOISE


def offset(size):
    return Z + size, (Z + size) @ [1, 2, 3] + NOISE / 10


FLAT = {
    "quartic": (*powers(4), {}),
    "quintic": (*powers(5), {}),
    "copy 1e-7": (*near_copy(1e-7), {}),
    "copy 1e-10": (*near_copy(1e-10), {}),
    "copy, weak ridge": (*near_copy(1e-8), {"alpha": 1e-16}),
    "offset 1e7": (*offset(1e7), {"fit_intercept": False}),
    "offset 1e9": (*offset(1e9), {"fit_intercept": False}),
    "penalised intercept": (*offset(1e8), {"alpha": 1e-6, "penalize_intercept": True}),
}


def assert_honest(X, y, w, objective, descent, form=np.asarray):
    model = GradientDescent(max_iter=70, random_state=0, **objective, **descent)
    model, caught = fit_and_warnings(model, form(X), y, w)
    best = fastlr.Ridge(**{"alpha": 0, **objective}).fit(X, y, w)
    found, least = (
        w @ (each.predict(X) - y) ** 2
        + each.alpha * (each.coef_ @ each.coef_ + each.penalize_intercept * each.intercept_**2)
        for each in (model, best)
    )
    assert [each.category for each in caught] == [fastlr.ConvergenceWarning] * (
        not model.converged_
    )
    assert found < 1.01 * least or not model.converged_
    assert found <= w @ y**2


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("name", FLAT)
def test_a_flat_direction_is_descended_or_warned_of(name, form):
    X, y, objective = FLAT[name]
    for descent in DESCENTS if "copy" in name else DESCENTS[:3]:
        assert_honest(X, y, W, objective, descent, form)


@pytest.mark.parametrize("name", ["quartic", "quintic", "offset 1e7", "offset 1e9"])
def test_with_too_many_columns_for_the_hessian(name, monkeypatch):
    monkeypatch.setattr(excess, "_MOST_COLUMNS", 0)
    X, y, objective = FLAT[name]
    for descent in DESCENTS[:3]:
        assert_honest(X, y, W, objective, descent)


def test_extreme_units_and_absent_rows():
    (X, y), w = near_copy(1e-7), np.where(np.arange(M) % 3, W, 0)
    units = [1e-200, 1, 1e200]
    model = GradientDescent(batch_size=1, random_state=0)
    model.fit(np.where(w[:, None] > 0, X * units, np.nan), y, w * 1e250)
    assert model.converged_
    assert (
        model.score(X * units, y, w) > fastlr.LinearRegression().fit(X, y, w).score(X, y, w) - 1e-3
    )


def test_a_warm_start_is_judged_too_and_the_warning_names_the_cause():
    X, y = near_copy(1e-10)
    # Rounding moves the last gradient about the default tol. This one is met with room to spare.
    model = GradientDescent(max_iter=20, tol=1e-3, warm_start=True)
    for _ in range(2):
        with pytest.warns(fastlr.ConvergenceWarning, match="nearly dependent"):
            model.fit(X, y)


@pytest.mark.parametrize("most_columns", [0, 1000])
@pytest.mark.parametrize(
    ("X", "y", "descents"),
    [
        (Z, Z @ [1, 2, 3] + NOISE, DESCENTS),
        (Z, Z @ [1, 2, 3] + 1e-4 * NOISE, DESCENTS),
        (Z, Z @ [1, 2, 3], DESCENTS),
        (np.c_[Z, Z[:, 0] + Z[:, 1]].astype(np.float32), Z[:, 0] + NOISE, DESCENTS[1:]),
        (sparse.csr_array(LEVELS), LEVELS @ np.arange(20) + NOISE, DESCENTS[:3]),
    ],
    ids=["noisy", "nearly exact", "exact", "a rounded total", "dummies"],
)
def test_a_fit_at_its_minimum_takes_no_more_epochs(X, y, descents, most_columns, monkeypatch):
    monkeypatch.setattr(excess, "_MOST_COLUMNS", most_columns)
    models = [GradientDescent(random_state=0, **descent) for descent in descents]
    epochs = [model.fit(X, y).n_iter_ for model in models]
    assert all(model.converged_ for model in models)
    monkeypatch.setattr(excess.ExcessLoss, "is_small", lambda *_: True)
    assert epochs == [model.fit(X, y).n_iter_ for model in models]


def test_a_sample_of_well_conditioned_rows_is_proof_enough(monkeypatch):
    monkeypatch.setattr(excess, "exact_moments", None)
    X = np.c_[Z, np.eye(4)[np.arange(M) % 4]]
    assert GradientDescent().fit(X, X @ np.arange(7) + NOISE).converged_
