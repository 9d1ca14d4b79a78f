"""Arguments that may come from different runs of a shuffle warn, and no others do."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from fastlr import Ridge
from tests.streams.chunks import rows

pytestmark = [
    pytest.mark.usefixtures("synchronous"),
    pytest.mark.filterwarnings("error::UserWarning"),
]

X, Y, W = rows()
FEATURES = list("abcde")
FRAME = pd.DataFrame(X, columns=FEATURES).assign(y=Y, w=W, k=np.arange(300) % 7)
EXPECTED = Ridge().fit(FRAME[FEATURES], Y)
DOUBT = "do not come from one run of a shuffle"
REORDER = {
    "shuffle": lambda table: table.shuffle("k"),
    "by tasks": lambda table: table.shuffle("k", shuffle_method="tasks"),
    "sort": lambda table: table.sort_values("k"),
    "set_index": lambda table: table.set_index("k"),
    "merge": lambda table: table.merge(dd.from_pandas(pd.DataFrame({"k": range(7)}), 3), on="k"),
}


def reordered(how):
    return REORDER[how](dd.from_pandas(FRAME, 3))


def assert_right(features, targets):
    assert_allclose(Ridge().fit(features, targets).coef_, EXPECTED.coef_, rtol=1e-11)


@pytest.mark.parametrize("how", REORDER)
def test_arrays_warn_unless_they_share_the_shuffle(how):
    table = reordered(how)
    for features in (table[FEATURES].values, table[FEATURES]):
        with pytest.warns(UserWarning, match=DOUBT):
            Ridge().fit(features, table.y.values)
    both, kept = table[[*FEATURES, "y"]].values, table.persist()
    assert_right(table[FEATURES], table.y)
    assert_right(both[:, :-1], both[:, -1])
    assert_right(kept[FEATURES].values, kept.y.values)
    assert_right(kept[FEATURES], kept.y.compute())
    assert_right(kept[FEATURES].persist(), kept.y.persist())


@pytest.mark.parametrize("how", ["set_index", "merge"])
def test_an_index_that_hides_the_order_warns(how):
    table = reordered(how)
    features, kept = table[FEATURES], table[FEATURES].persist()
    for call, *arguments in (
        (Ridge().fit, kept, table.y),
        (Ridge().fit, kept, table.y.persist()),
        (Ridge().fit, features, table.y, table.w.persist()),
        (Ridge().partial_fit, features, table.y.compute()),
        (EXPECTED.score, features, table.y.persist()),
        (EXPECTED.score, features, table.y, table.w.compute().to_numpy()),
    ):
        with pytest.warns(UserWarning, match=DOUBT) as caught:
            call(*arguments)
        assert [each.filename for each in caught if each.category is UserWarning] == [__file__]


def test_distinct_labels_prove_the_order():
    table = dd.from_pandas(FRAME.assign(key=np.arange(300) * 7 % 300), 3).set_index("key")
    assert_right(table[FEATURES].persist(), table.y)
    assert_right(table[FEATURES].persist(), table.y.persist())
    assert_right(table[FEATURES], table.y.compute())


def test_rows_that_were_never_shuffled_need_no_labels():
    table = dd.from_pandas(FRAME, 3).reset_index(drop=True)
    assert_right(table[FEATURES].persist(), table.y)
    assert_right(table[FEATURES].persist(), table.y.persist())
    assert_right(table[FEATURES], Y)
