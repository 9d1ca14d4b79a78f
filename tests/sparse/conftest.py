import pytest

from fastlr._solve import routes
from fastlr._tuning import sparse_folds


@pytest.fixture
def iterating(monkeypatch):
    """Small problems take the route too, as if a Gram matrix were slow. A call sets its price."""

    def price(work):
        for module in (routes, sparse_folds):
            monkeypatch.setattr(module, "gram_work", lambda *_: work)

    price(1e15)
    return price
