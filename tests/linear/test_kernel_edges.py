"""The kernels refuse arrays that they would misread."""

import numpy as np
import pytest

from fastlr._core.moments.gram import GramPass
from fastlr._core.passes.predict import predict_one_target
from fastlr._linalg.extended import Extended, triangularise

X, ONES, TABLE = np.ones((4, 2)), np.ones(4), Extended.of(np.ones((2, 3))).packed()


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda: predict_one_target(X, np.ones(2, np.float32), 0, ONES, 0, 4, 0), TypeError),
        (lambda: predict_one_target(X.astype(np.int64), ONES, 0, ONES, 0, 4, 0), TypeError),
        (lambda: predict_one_target(X, ONES.astype(">f8"), 0, ONES, 0, 4, 0), TypeError),
        (lambda: predict_one_target(X, np.ones(1), 0, ONES, 0, 4, 0), ValueError),
        (lambda: predict_one_target(X, ONES, 0, np.ones(3), 0, 4, 0), ValueError),
        (lambda: predict_one_target(X, ONES, 0, np.ones(5), 0, 5, 0), ValueError),
        (lambda: GramPass(X, ONES[:3], None, ONES, ONES, None, False, 0), ValueError),
        (lambda: GramPass(X, ONES, ONES[:3], ONES, ONES, None, False, 0), ValueError),
        (lambda: GramPass([ONES, ONES[:3]], ONES, None, ONES, ONES, None, False, 0), TypeError),
        (lambda: triangularise(TABLE, np.arange(2, dtype=np.int32), ONES, 0.0, 0), TypeError),
    ],
)
def test_kernels_refuse_a_wrong_type_or_a_short_array(call, error):
    with pytest.raises(error, match="A kernel"):
        call()
