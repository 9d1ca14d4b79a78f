import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastlr._core.linalg.cholesky import Cholesky
from fastlr._linalg.extended import Extended
from fastlr._runtime.config import settings
from tests.support.exact import rational


def exact(number):
    return rational(number.parts[0, ...]) + rational(number.parts[1, ...])


def assert_30_digits(found, expected):
    assert np.max(np.abs(exact(found) - expected)) <= 1e-30 * np.max(np.abs(expected))


def random(rng, *shape):
    return Extended.of(rng.uniform(1, 2, shape)) / 3


@pytest.mark.parametrize("n", [1, 3, 4, 7, 8, 9, 16, 17, 37])
def test_arithmetic(n, simd):
    rng = np.random.default_rng(n)
    a, b, v = random(rng, 3, n), random(rng, n, 2), random(rng, n)
    assert_30_digits(a + v, exact(a) + exact(v))
    assert_30_digits(2.0 - a, 2 - exact(a))
    assert_30_digits(a * v, exact(a) * exact(v))
    assert_30_digits(a / v, exact(a) / exact(v))
    assert_30_digits(a @ b, exact(a) @ exact(b))
    assert_30_digits(a @ v, exact(a) @ exact(v))
    assert_30_digits(v.hi @ b, rational(v.hi) @ exact(b))
    assert_30_digits(v @ v, exact(v) @ exact(v))
    lower = Extended.of(np.tril(rng.random((n, n))) + n * np.eye(n))
    assert_30_digits(lower.substitute(a) @ lower.T, exact(a))
    assert_30_digits(lower.substitute(a, transposed=True) @ lower, exact(a))


@pytest.mark.parametrize("in_double_double", [False, True])
@pytest.mark.parametrize("n", [2, 5, 50])
def test_cholesky(n, in_double_double, simd):
    rng = np.random.default_rng(n)
    rows = Extended.of(rng.standard_normal((4 * n, n)) * (np.arange(n) != 1))
    gram, x = rows.T @ rows, random(rng, 1, n) * (np.arange(n) != 1)
    noise = np.full(n, 1e-12)
    factor = Cholesky(gram.packed(), noise, None, settings().level, exact=in_double_double)
    assert (factor.rank, list(np.flatnonzero(factor.involved))) == (n - 1, [1])
    assert np.abs((Extended(factor.solve((x @ gram).packed())) - x).hi).max() < 1e-28
    assert list(np.flatnonzero(factor.null_space()[0, 0])) == [1]
    kept, root = factor.root()
    excess = Extended(root) @ Extended(root).T - gram[np.ix_(kept, kept)]
    assert_allclose(excess.hi, 0, rtol=0, atol=n * (1e-29 if in_double_double else 1e-13))


def test_a_factor_that_is_found_in_several_steps():
    rng, n = np.random.default_rng(0), 2600
    spread = rng.standard_normal((n, 20))
    matrix = np.stack([spread @ spread.T + np.eye(n), np.zeros((n, n))])
    root = Cholesky(matrix, np.zeros(n), None, 0, plain_only=True).root()[1][0]
    assert_allclose(root, np.linalg.cholesky(matrix[0]), rtol=0, atol=1e-11)
    matrix[0, -1, -1] = 1e-3
    assert not Cholesky(matrix, np.zeros(n), None, 0, plain_only=True).succeeded
