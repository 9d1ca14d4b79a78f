"""Print by how many bytes small fits grow this process: `python -m ... estimator count`."""

import gc
import mmap
import sys
from pathlib import Path

import numpy as np

from tests.support.everything import ESTIMATORS

WARM_UP = 2500  # Python's free lists fill for some 2,000 fits, and then stop


def resident_bytes():
    """Without the pages of files, which come and go as the system sees fit."""
    resident, of_files = map(int, Path("/proc/self/statm").read_text().split()[1:3])
    return mmap.PAGESIZE * (resident - of_files)


def growth(name, count):
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((30, 2)), rng.standard_normal(30)
    model = ESTIMATORS[name](2)

    def resident_after(fits):
        for _ in range(fits):
            model.fit(X, y).predict(X[:1])
        return resident_bytes()

    gc.collect()
    before = resident_after(WARM_UP)
    return resident_after(count) - before


if __name__ == "__main__":
    print(growth(sys.argv[1], int(sys.argv[2])))
