"""A pickle from any release loads in every later one. Never replace the recorded files."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastlr
from fastlr._runtime.pickling import FORMAT_VERSION
from tests.compatibility.record import (
    PICKLES,
    adapters,
    inference_results,
    models,
    newest_path,
    results,
    table_models,
)
from tests.support.pickles import stored_layout

pytestmark = pytest.mark.filterwarnings("ignore::fastlr.SparseDataWarning")


@pytest.mark.parametrize(
    "path", sorted(PICKLES.glob("format_*/**/*.pickle")), ids=lambda p: str(p.relative_to(PICKLES))
)
def test_recorded_pickles(path):
    expected = dict(np.load(path.with_suffix(".npz")))
    found = results(pickle.loads(path.read_bytes()), expected.pop("X"), expected.pop("y"))
    for name, value in expected.items():
        assert_allclose(
            found[name], value, rtol=1e-9, atol=1e-12 * np.abs(value).max(), err_msg=name
        )


def test_new_pickles_are_plain_and_have_the_recorded_format():
    for name, model, X, y in models():
        path = newest_path(name)
        assert stored_layout(pickle.dumps(model)) == stored_layout(path.read_bytes()), name
        results(model, X, y)  # which fills any cache
        stored_layout(pickle.dumps(model))


def fitted_layout(pickled):
    """Without an adapter's parameters, which vary with scikit-learn's version."""
    attributes = stored_layout(pickled)["attributes"]
    return {name: form for name, form in attributes.items() if name.endswith("_")}


@pytest.mark.parametrize(
    ("folder", "fitted", "layout"),
    [("tables", table_models, stored_layout), ("linear_model", adapters, fitted_layout)],
)
def test_recorded_models_of_tables(folder, fitted, layout):
    for name, model, show in fitted():
        newest = PICKLES / folder / f"{name}_format_{FORMAT_VERSION}.pickle"
        assert layout(pickle.dumps(model)) == layout(newest.read_bytes()), name
        for path in newest.parent.glob(f"{name}_format_*.pickle"):
            expected = np.load(path.with_suffix(".npy"))
            assert_allclose(show(pickle.loads(path.read_bytes())), expected, 1e-9, 1e-12)


@pytest.mark.parametrize("version", ["unversioned", "format_1", "format_2"])
@pytest.mark.parametrize("name", ["Summary", "Influence"])
def test_recorded_results(name, version):
    expected = inference_results()[name]
    found = pickle.loads((PICKLES / "results" / f"{name}_{version}.pickle").read_bytes())
    assert type(found) is type(expected)
    assert vars(found).keys() == vars(expected).keys()
    for field, value in vars(expected).items():
        if field == "_notes":  # whose wording may change
            assert len(found._notes) == len(value) == 1
        elif isinstance(value, float | np.ndarray):
            assert_allclose(getattr(found, field), value, rtol=1e-9, err_msg=field)
        else:
            assert getattr(found, field) == value
    recorded = PICKLES / "results" / f"{name}_format_{FORMAT_VERSION}.pickle"
    assert stored_layout(pickle.dumps(expected)) == stored_layout(recorded.read_bytes())


def test_a_pickle_from_a_later_release_is_refused():
    for each in (fastlr.Ridge(), *inference_results().values()):
        state = each.__getstate__() | {"format_version": FORMAT_VERSION + 1}
        with pytest.raises(ValueError, match="Upgrade fastlr"):
            each.__setstate__(state)
