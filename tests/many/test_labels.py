import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import fastlr
from fastlr._input.groups import read_groups
from fastlr._many.results import read_data
from tests.many.checks import assert_identical, problem

X, Y = problem(60, 1)
SHUFFLED = np.random.default_rng(0).permutation(np.arange(60) % 3)
WORDS = ["a", "ab", "ü"]
DAYS = [datetime.date(2020, 1, day) for day in (1, 2, 30)]
TIMES = [datetime.datetime(2020, 1, day, tzinfo=datetime.timezone.utc) for day in (1, 2, 30)]
PAIRS = [("a", 2), ("a", 10), ("b", 1)]
SIZES = ["small", "medium", "large"]


def array(dtype):
    return lambda labels: np.array(labels, dtype)


KINDS = {
    "int8": ([-5, 0, 7], array("i1")),
    "lowest integers": ([-(2**63), 1 - 2**63, 5 - 2**63], array("i8")),
    "highest unsigned": ([2**64 - 3, 2**64 - 2, 2**64 - 1], array("u8")),
    "wide int8": ([-128, 0, 127], array("i1")),
    "big-endian": ([-5, 1, 256], array(">i4")),
    "uint64": ([0, 2**64 - 2, 2**64 - 1], array("u8")),
    "huge integers": ([-1, 2**63, 2**63 + 1], list),
    "float16": ([-1.5, 0, np.inf], array("f2")),
    "long double": ([-1.5, 0, 2], array(np.longdouble)),
    "strided": ([-1.5, 0, 2], lambda labels: np.repeat(labels, 2)[::2]),
    "mixed numbers": ([1, 1.5, Decimal(2)], list),
    "text": (WORDS, array(None)),
    "bytes": ([b"a", b"abcde", b"b"], array(None)),
    "list of text": (WORDS, list),
    "dates": (DAYS, list),
    "datetime64": (DAYS, array("M8[D]")),
    "tuples": (PAIRS, list),
    "records": (PAIRS, array("U1,i4")),
    "pandas text": (WORDS, pd.Series),
    "pandas objects": (WORDS, lambda labels: pd.Series(labels, dtype=object)),
    "pandas nullable": ([1, 2, 3], lambda labels: pd.array(labels, "Int64")),
    "pandas time zone": (TIMES, pd.Series),
    "pandas categories": (WORDS, lambda labels: pd.Categorical(labels, ["z", *WORDS[::-1]])),
    "pandas ordered": (SIZES, lambda labels: pd.Categorical(labels, ["xs", *SIZES], True)),
    "pandas frame": (PAIRS, pd.DataFrame),
    "pandas multi-index": (PAIRS, pd.MultiIndex.from_tuples),
    "polars integers": ([1, 2, 3], pl.Series),
    "polars text": (WORDS, pl.Series),
    "polars dates": (DAYS, pl.Series),
    "polars time zone": (TIMES, pl.Series),
    "polars categories": (WORDS, lambda labels: pl.Series(labels, dtype=pl.Categorical)),
    "polars enum": (SIZES, lambda labels: pl.Series(labels, dtype=pl.Enum(["xs", *SIZES]))),
    "polars frame": (PAIRS, lambda labels: pl.DataFrame(labels, orient="row")),
    "polars struct": (PAIRS, lambda labels: pl.DataFrame(labels, orient="row").to_struct()),
    "arrow text": (WORDS, lambda labels: pa.chunked_array([labels])),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("codes", [SHUFFLED, np.sort(SHUFFLED)], ids=["shuffled", "sorted"])
def test_kinds_of_label(kind, codes):
    values, container = KINDS[kind]
    fits = fastlr.fit_groups(X, Y, container([values[code] for code in codes]))
    assert fits.labels.tolist() == values
    assert_identical(fits, fastlr.fit_groups(X, Y, codes))
    assert len(fits.to_frame()) == 3


def test_signed_zeros_are_one_label_and_flags_are_labels():
    assert fastlr.fit_groups(X, Y, np.tile([1.0, 0.0, -0.0], 20)).n_obs.tolist() == [40, 20]
    assert fastlr.fit_groups(X, Y, SHUFFLED == 0).labels.tolist() == [False, True]


@pytest.mark.parametrize("dtype", ["i8", "f8", "f4", "U5", object])
def test_many_distinct_labels(dtype):
    labels = np.random.default_rng(0).integers(0, 9000, 20_000).astype(dtype)
    data = read_data("test", np.zeros((len(labels), 1)), np.zeros(len(labels)), None)
    grouping = read_groups(labels, data, None)
    values, counts = np.unique(labels, return_counts=True)
    assert (grouping.labels == values).all() and (np.diff(grouping.bounds) == counts).all()
    assert (grouping.order == np.argsort(labels, kind="stable")).all()


def test_one_label_out_of_order_is_noticed():
    labels = np.repeat([0, 1, 2], 1000)
    labels[1501] = 0
    assert fastlr.fit_groups(*problem(3000, 1), labels).n_obs.tolist() == [1001, 999, 1000]


MISSING = {
    "NaN": (1.0, array(float)),
    "NaT": (DAYS[0], array("M8[D]")),
    "None": ("a", list),
    "in a tuple": ("a", lambda labels: [(1, label) for label in labels]),
    "masked": (1, lambda labels: np.ma.masked_equal([label or 0 for label in labels], 0)),
    "pandas text": ("a", pd.Series),
    "pandas NA": (1, lambda labels: pd.Series(labels, dtype="Int64")),
    "pandas categories": ("a", pd.Categorical),
    "polars text": ("a", pl.Series),
    "polars integers": (2**60 + 1, pl.Series),
}


@pytest.mark.parametrize("kind", MISSING)
@pytest.mark.parametrize("row", [0, 7, 59])
def test_a_missing_label_is_an_error_unless_its_row_is_absent(kind, row):
    label, container = MISSING[kind]
    groups = container([None if i == row else label for i in range(60)])
    with pytest.raises(ValueError, match=f"groups at row {row} is missing"):
        fastlr.fit_groups(X, Y, groups)
    fits = fastlr.fit_groups(X, Y, groups, sample_weight=np.arange(60) != row)
    assert fits.n_obs.tolist() == [59]
    assert fits.labels.tolist() == [(1, label) if kind == "in a tuple" else label]


@pytest.mark.parametrize(
    ("groups", "error", "message"),
    [
        ([1, "1"] * 30, TypeError, "cannot be sorted"),
        ([[1]] * 60, TypeError, "cannot be used"),
        (np.ones(60, complex), TypeError, "complex"),
        (None, TypeError, "one label for each row"),
        ("column", TypeError, "one label for each row"),
        (np.ones((60, 2)), ValueError, "1-D"),
        ([1] * 59, ValueError, "60 rows, but groups has 59"),
        ([], ValueError, "60 rows, but groups has 0"),
        (pl.LazyFrame({"a": SHUFFLED}), TypeError, "lazy"),
        (pd.Series(SHUFFLED)[::-1], ValueError, "index of groups differs"),
    ],
)
def test_bad_groups(groups, error, message):
    with pytest.raises(error, match=message):
        fastlr.fit_groups(pd.DataFrame(X), Y, groups)
