"""Kernels refuse shapes and positions that would take them outside their arrays."""

import numpy as np
import pytest
from scipy import sparse

from fastlr._core.linalg import spectral
from fastlr._core.linalg.householder import triangularise
from fastlr._core.passes.whiten import Whitener
from fastlr._core.solve.banded import WIDEST, Factor, WeightedBand

ONES = np.ones(3)


def whitener(order, rank):
    return Whitener(np.zeros((2, 3, 3)), np.array(order, np.intp), rank, 3, ONES, ONES, 0)


def band_factor(n, width):
    rows = WeightedBand(sparse.csr_array(np.eye(4)), None, 1.0, 0)
    return Factor(rows, rows, n, width, None)


CALLS = {
    "tridiagonalise": lambda: spectral.tridiagonalise(np.ones((3, 2))),
    "eigenvectors": lambda: spectral.eigenvectors(ONES, ONES[:1]),
    "eigencomponents beside": lambda: spectral.eigencomponents(ONES, ONES[:2], np.ones((1, 3))),
    "eigencomponents rows": lambda: spectral.eigencomponents(ONES, ONES, np.ones((1, 2))),
    "reflect": lambda: spectral.reflect(np.eye(3), np.ones(3), np.ones((1, 2)), False),
    "inverse_of_root": lambda: spectral.inverse_of_root(np.ones((3, 2))),
    "pivot order": lambda: triangularise(np.ones((2, 2, 2)), np.array([0, 2], np.intp), ONES, 0, 0),
    "no low parts": lambda: triangularise(np.ones((1, 2, 2)), np.zeros(1, np.intp), ONES, 0, 0),
    "whitener order": lambda: whitener([0, 1, 3], 2),
    "whitener rank": lambda: whitener([0, 1, 2], 1),
    "band width": lambda: band_factor(4, WIDEST + 1),
    "band length": lambda: band_factor(3, 1),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_mismatch_is_refused(name):
    with pytest.raises(ValueError, match="A kernel"):
        CALLS[name]()
