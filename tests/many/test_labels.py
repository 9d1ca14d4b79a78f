import collections
import datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import fastlr
from fastlr._core.many.labels import sort_codes
from fastlr._input import labels as label_coding
from fastlr._input.groups import read_groups
from fastlr._many.results import read_data
from tests.many.checks import assert_identical, problem
from tests.support.memory import peak_bytes

X, Y = problem(60, 1)
SHUFFLED = np.random.default_rng(0).permutation(np.arange(60) % 3)
WORDS = ["a", "ab", "ü"]
DAYS = [datetime.date(2020, 1, day) for day in (1, 2, 30)]
TIMES = [datetime.datetime(2020, 1, day, tzinfo=datetime.timezone.utc) for day in (1, 2, 30)]
PAIRS = [("a", 2), ("a", 10), ("b", 1)]
SIZES = ["small", "medium", "large"]
NULS = ["a", "a\0", "a\0b"]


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
    "arrow array": ([-1, 2**60, 2**60 + 1], pa.array),
    "a deque": ([-1, 2**63, 2**63 + 1], collections.deque),
    "integers beside floats": ([2.0**53, 2**53 + 1, 2.0**54], list),
    "trailing NUL": (NULS, list),
    "NumPy text with NUL": (NULS, lambda labels: list(map(np.str_, labels))),
    "pandas Python text": (NULS, lambda labels: pd.Series(labels, dtype="string[python]")),
    "pandas sparse": ([0, 1, 2**60 + 1], pd.arrays.SparseArray),
    "pandas periods": (list(pd.period_range("2020-01", periods=3, freq="M")), pd.Series),
    "pandas ordered, of no order": (
        ["a", 1, "b"],
        lambda x: pd.Categorical(x, ["a", 1, "b"], True),
    ),
    "keys that sort only together": ([(1, "a"), (2, 0), (2, 1)], pd.DataFrame),
    "times in several units": ([np.datetime64(1, "ns"), *np.array([2, 3], "M8[D]")], list),
    "polars Int128": ([-1, 2**100, 2**100 + 1], lambda labels: pl.Series(labels, dtype=pl.Int128)),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("codes", [SHUFFLED, np.sort(SHUFFLED)], ids=["shuffled", "sorted"])
def test_kinds_of_label(kind, codes):
    values, container = KINDS[kind]
    fits = fastlr.fit_groups(X, Y, container([values[code] for code in codes]))
    assert fits.labels.tolist() == values
    assert_identical(fits, fastlr.fit_groups(X, Y, codes))
    assert len(fits.to_frame()) == 3


def nanoseconds(kind):
    return pa.array([10**12 + 1, 10**12 + 2, 10**12 + 3], kind)


# New York's clocks showed one o'clock at both of the first two.
HOURS = pd.date_range("2023-11-05 05:00", periods=3, freq="h", tz="UTC")
HOURS = HOURS.tz_convert("America/New_York")
CLOSE = {  # labels in order, which a careless conversion would merge
    "int64": pa.array([2**62, 2**62 + 1, 2**62 + 2]),
    "uint64": pa.array([2**64 - 3, 2**64 - 2, 2**64 - 1], pa.uint64()),
    "float64": pa.array([1.0, 1 + 2.0**-52, 1 + 2.0**-51]),
    "float16": pa.array(np.array([1, 2, 3], "f2")),
    "decimal": pa.array([Decimal(f"1.{last:036}") for last in (1, 2, 3)], pa.decimal128(38, 36)),
    "text": pa.array(NULS),
    "bytes": pa.array([text.encode() for text in NULS]),
    "dictionary": pa.DictionaryArray.from_arrays([2, 1, 0], NULS[::-1]),
    "dictionary of integers": pa.DictionaryArray.from_arrays([2, 1, 0], [100, 10, 2]),
    "date": pa.array(DAYS),
    "repeated hour": pa.array(HOURS),
    "timestamp": nanoseconds(pa.timestamp("ns")),
    "zoned timestamp": nanoseconds(pa.timestamp("ns", "Europe/Oslo")),
    "duration": nanoseconds(pa.duration("ns")),
    "time": pa.array([1000, 2000, 3000], pa.time64("us")),
    "fine time": nanoseconds(pa.time64("ns")),
    "struct": pa.StructArray.from_arrays([pa.array(HOURS), [1, 1, 1]], ["hour", "n"]),
    "list": pa.ListArray.from_arrays([0, 0, 1, 3], pa.array(HOURS[[0, 1, 1]])),
}
LIBRARIES = {
    "pandas": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.from_arrow,
    "arrow": lambda table: pa.concat_tables([table.slice(0, 9), table.slice(9)]),
}


def group(groups, weights=None):
    return read_groups(groups, read_data("test", X, Y, weights), None)


def assert_grouped(grouping, codes):
    assert len(grouping.labels) == len(set(grouping.labels.tolist())) == 3
    for number in range(3):
        assert_array_equal(np.arange(60)[grouping.rows(number)], np.flatnonzero(codes == number))


def exactly(label):
    """In a form that is the same for every type that holds it without loss."""
    if isinstance(label, tuple | list | dict):
        return tuple(map(exactly, label.values() if isinstance(label, dict) else label))
    if isinstance(label, np.datetime64 | datetime.date):
        return pd.Timestamp(label).value, str(pd.Timestamp(label).tz)
    return pd.Timedelta(label) if isinstance(label, np.timedelta64) else label


@pytest.mark.parametrize("kind", CLOSE)
@pytest.mark.parametrize("has_null", [False, True])
def test_the_libraries_agree_and_merge_nothing(kind, has_null):
    present = np.arange(60) != (7 if has_null else -1)
    table = pa.table({"key": CLOSE[kind].take(pa.array(SHUFFLED, mask=~present)), "one": [1] * 60})
    expected = [exactly(label) for label in CLOSE[kind].to_pylist()]
    if kind == "fine time":
        expected = [pd.Timedelta(10**12 + extra) for extra in (1, 2, 3)]
    libraries = dict(LIBRARIES)
    if kind == "struct" and pd.__version__.startswith("2.0."):  # which cannot hold a struct
        del libraries["pandas"]
    frames = [convert(table) for convert in libraries.values()]
    if kind in ("float64", "text", "repeated hour", "timestamp", "zoned timestamp", "duration"):
        frames.append(table.to_pandas())
    for frame in frames:
        alone, paired = group(frame["key"], present), group(frame, present)
        assert_grouped(alone, np.where(present, SHUFFLED, -1))
        assert_grouped(paired, np.where(present, SHUFFLED, -1))
        assert list(map(exactly, alone.labels)) == expected
        assert list(map(exactly, paired.labels)) == [(label, 1) for label in expected]
        assert paired.names == ["key", "one"]
        if has_null:
            with pytest.raises(ValueError, match="groups at row 7 is missing"):
                group(frame)


@pytest.mark.parametrize(
    "container",
    [list, lambda times: pd.Series(times, dtype=object), lambda times: [(1, t) for t in times]],
)
def test_python_times_in_the_repeated_hour(container):
    times = [hour.to_pydatetime().astimezone(ZoneInfo("America/New_York")) for hour in HOURS]
    assert times[0] == times[1]
    assert_grouped(group(container([times[code] for code in SHUFFLED])), SHUFFLED)


@pytest.mark.parametrize("zone", ["America/New_York", "-04:00"])
def test_times_without_pandas(zone, monkeypatch):
    monkeypatch.setattr(label_coding, "find_spec", lambda name: None)
    hours = group(CLOSE["repeated hour"].cast(pa.timestamp("ns", zone)).take(SHUFFLED))
    assert_grouped(hours, SHUFFLED)
    assert [time.isoformat() for time in hours.labels] == [
        hour.isoformat() for hour in HOURS.tz_convert(zone)
    ]
    instants = group(nanoseconds(pa.timestamp("ns", zone)).take(SHUFFLED)).labels
    assert list(instants) == [np.datetime64(10**12 + extra, "ns") for extra in (1, 2, 3)]


@pytest.mark.parametrize("kind", ["repeated hour", "zoned timestamp", "decimal"])
def test_clusters_are_not_merged(kind):
    model, labels = fastlr.LinearRegression().fit(X, Y), pl.from_arrow(CLOSE[kind].take(SHUFFLED))
    found, expected = (model.summary(X, Y, cov="cluster", groups=g) for g in (labels, SHUFFLED))
    assert_array_equal(found.std_errors, expected.std_errors)


@pytest.mark.parametrize(
    "convert",
    [
        lambda keys: keys,
        pd.MultiIndex.from_frame,
        pa.table,
        lambda keys: pl.from_pandas(keys).cast({"size": pl.Enum(SIZES)}),
        lambda keys: pl.from_pandas(keys).cast({"size": pl.Enum(SIZES)}).to_struct(),
    ],
)
def test_each_of_several_keys_keeps_its_order(convert):
    site, flag = np.arange(60) % 2, np.arange(60) % 5 == 0
    size = pd.Categorical.from_codes(SHUFFLED, SIZES, ordered=True)
    grouping = group(convert(pd.DataFrame({"site": site, "size": size, "flag": flag})))
    rows = sorted(set(zip(site.tolist(), SHUFFLED.tolist(), flag.tolist(), strict=True)))
    assert grouping.labels.tolist() == [(a, SIZES[b], c) for a, b, c in rows]
    assert_array_equal(grouping.order, np.lexsort([flag, SHUFFLED, site]))


def test_an_arrow_dictionary_with_a_null_and_a_repeat():
    positions = np.array([1, 2, 4])[SHUFFLED]
    positions[:30][positions[:30] == 1] = 3
    for ordered, expected in [(False, ["a", "b", "c"]), (True, ["b", "a", "c"])]:
        key = pa.DictionaryArray.from_arrays(positions, [None, "b", "a", "b", "c"], ordered=ordered)
        grouping = group(key)
        assert grouping.labels.tolist() == expected
        assert_grouped(grouping, SHUFFLED if ordered else np.array([1, 0, 2])[SHUFFLED])


@pytest.mark.parametrize("container", [list, pd.Series, pl.Series, pa.array, pd.Categorical])
def test_one_long_label_does_not_widen_the_others(container):
    m, longest = 5000, 2000
    labels = container([*map(str, range(m - 1)), "x" * longest])
    data = read_data("test", np.zeros((m, 1)), np.zeros(m), None)
    assert peak_bytes(lambda: read_groups(labels, data, None)) < 4 * m * longest / 10


def test_the_sort_checks_its_codes():
    with pytest.raises(ValueError, match="dtype mismatch"):
        sort_codes(np.zeros(3, np.int16), 1)
    for code in (-2, 2):
        with pytest.raises(ValueError, match=f"the code {code} for 2 labels"):
            sort_codes(np.array([0, code], np.intp), 2)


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
    "arrow integers": (2**60 + 1, pa.array),
    "pandas large integers": (2**60 + 1, lambda labels: pd.array(labels, "UInt64")),
    "pandas sparse": (1.0, lambda labels: pd.arrays.SparseArray(np.array(labels, float))),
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
        (pl.Series([None] * 60), ValueError, "row 0 is missing"),
        (pl.Series([None] * 60, dtype=pl.String), ValueError, "row 0 is missing"),
        (pa.nulls(60), ValueError, "row 0 is missing"),
        (pa.table({"a": pa.nulls(60, pa.string()), "b": SHUFFLED}), ValueError, "row 0 is missing"),
        (pd.DataFrame(index=range(60)), ValueError, "no columns"),
        ([], ValueError, "60 rows, but groups has 0"),
        (pl.LazyFrame({"a": SHUFFLED}), TypeError, "lazy"),
        (pd.Series(SHUFFLED)[::-1], ValueError, "index of groups differs"),
    ],
)
def test_bad_groups(groups, error, message):
    with pytest.raises(error, match=message):
        fastlr.fit_groups(pd.DataFrame(X), Y, groups)
