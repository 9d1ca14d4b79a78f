import matplotlib
import pytest
from matplotlib import pyplot


@pytest.fixture(autouse=True)
def figures():
    """Draw off screen, and close what a test has opened."""
    matplotlib.use("Agg")
    yield
    pyplot.close("all")
