"""The parameters that several modules run their tests over."""

import pytest

from tests.local.definition import WINDOWS

each_window = pytest.mark.parametrize("window", WINDOWS.values(), ids=WINDOWS)
each_path = pytest.mark.parametrize(("p", "exact"), [(1, False), (1, True), (2, False)])
either_path = pytest.mark.parametrize("exact", [False, True])
