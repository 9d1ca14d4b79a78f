"""Small inputs of the kinds on which regression libraries have given wrong answers.

The answers in hard_cases.json come from the definitions in 150-digit arithmetic or wider, and
`source` names the public report that suggested the kind.
"""

import json
import warnings
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

import fastlr

CASES = json.loads(Path(__file__).with_suffix(".json").read_text(encoding="utf-8"))


def hard_cases(*estimators):
    """Parameters for `pytest.mark.parametrize`, with a sparse twin where a case asks for one."""
    chosen = [case for case in CASES if case["estimator"] in estimators]
    dense = [pytest.param({**case, "sparse": False}, id=case["name"]) for case in chosen]
    return dense + [pytest.param(c, id=f"{c['name']}, sparse") for c in chosen if c.get("sparse")]


def assert_hard_case(case):
    X, params = np.array(case["X"], dtype=case.get("dtype", float)), dict(case["params"])
    if case["sparse"]:
        X, params["R"] = sparse.csr_array(X), sparse.csr_array(np.array(params["R"]))
    model = getattr(fastlr, case["estimator"])(**params)
    arguments = X, np.array(case["y"], dtype=float), case["sample_weight"]
    if "raises" in case:
        with pytest.raises(getattr(fastlr, case["raises"])):
            model.fit(*arguments)
        return
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.fit(*arguments)
        for name, expected in case["expected"].items():
            found = model.predict(case["query"]) if name == "predict" else getattr(model, name)
            np.testing.assert_allclose(found, expected, rtol=case["rtol"], err_msg=name)
    assert [w.category.__name__ for w in caught] == ([case["warns"]] if "warns" in case else [])
