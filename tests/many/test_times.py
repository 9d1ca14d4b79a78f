"""Times and durations of every library and unit, and what is refused."""

import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import fastlr
from tests.many.checks import assert_identical, problem
from tests.many.windows import days, irregular_days

M = 150
X, Y = problem(M, 2)
DAYS = days(irregular_days(M) - 40)  # on both sides of 1970
SECONDS = DAYS.astype("M8[s]")
TOKYO = datetime.timezone(datetime.timedelta(hours=9))


def fit(times, window="30D", half_life="7D", X=X, **options):
    return fastlr.fit_rolling(X, Y, window, times=times, half_life=half_life, **options)


def counts(times, window):
    ones = np.ones(len(times))
    return fastlr.fit_rolling(ones[:, None], ones, window, times=times, alpha=1).n_obs.tolist()


def zoned(times):
    return pd.DatetimeIndex(times).tz_localize("UTC").tz_convert(TOKYO)


# Each takes datetime64[s], with NaT for a missing time.
KINDS = {
    **{
        unit: lambda t, u=unit: t.astype(f"M8[{u}]")
        for unit in ["D", "h", "m", "s", "ms", "us", "ns", "6h"]
    },
    "big-endian": lambda t: t.astype(">M8[s]"),
    "strided": lambda t: np.repeat(t, 2)[::2],
    "masked": lambda t: np.ma.array(np.where(np.isnat(t), SECONDS[0], t), mask=np.isnat(t)),
    "timedelta64": lambda t: t - np.datetime64("1971-01-01"),
    "dates": lambda t: t.astype("M8[D]").tolist(),
    "datetimes": lambda t: t.tolist(),
    "zoned datetimes": lambda t: [each and each.replace(tzinfo=TOKYO) for each in t.tolist()],
    "timedeltas": lambda t: (t - SECONDS[0]).tolist(),
    "scalars": list,
    "pandas": pd.Series,
    "pandas index": pd.DatetimeIndex,
    "pandas zoned": lambda t: pd.Series(zoned(t)),
    "pandas zoned array": lambda t: zoned(t).array,
    "pandas timestamps": lambda t: list(zoned(t)),
    "pandas dates": lambda t: pd.Series(t).dt.date,
    "pandas periods": lambda t: pd.Series(t).dt.to_period("D"),
    "pandas categories": lambda t: pd.Series(t, dtype="category"),
    "pandas on Arrow": lambda t: pd.Series(t).astype(pd.ArrowDtype(pa.timestamp("s"))),
    "pandas on Arrow dates": lambda t: pd.Series(
        pd.arrays.ArrowExtensionArray(pa.array(t.astype("M8[D]")))
    ),
    "polars date": lambda t: pl.Series(t.astype("M8[D]")),
    "polars": lambda t: pl.Series(t.astype("M8[ms]")),
    "polars zoned": lambda t: pl.Series(t.astype("M8[ns]")).dt.replace_time_zone("Asia/Tokyo"),
    "polars duration": lambda t: pl.Series((t - SECONDS[0]).astype("m8[us]")),
    "arrow date32": lambda t: pa.array(t.astype("M8[D]")),
    "arrow date64": lambda t: pa.array(t.astype("M8[D]")).cast(pa.date64()),
    "arrow zoned": lambda t: pa.array(t).cast(pa.timestamp("s", "+09:00")),
    "arrow chunks": lambda t: pa.chunked_array([pa.array(t[:50]), pa.array(t[50:])]),
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_time_gives_the_same_fits(kind):
    assert_identical(fit(KINDS[kind](SECONDS)), fit(DAYS))
    gappy = np.where(np.isin(np.arange(M), [0, 70]), np.datetime64("NaT", "s"), SECONDS)
    assert_identical(fit(KINDS[kind](gappy), missing="drop"), fit(gappy, missing="drop"))
    with pytest.raises(ValueError, match="times at row 0 is missing"):
        fit(KINDS[kind](gappy))


@pytest.mark.parametrize(
    ("unit", "window", "expected"),
    [
        ("Y", "366D", [1, 2, 2, 1]),  # 1972 is a leap year
        ("M", "31D", [1, 1, 2, 1]),
        ("W", "15D", [1, 2, 3, 3]),
        ("D", "36h", [1, 2, 2, 2]),
        ("D", "1ns", [1, 1, 1, 1]),
        ("ps", np.timedelta64(2, "ps"), [1, 2, 2, 2]),
        ("as", np.timedelta64(2, "as"), [1, 2, 2, 2]),
        ("as", "1000000W", [1, 2, 3, 4]),
    ],
)
def test_units_that_do_not_divide_the_window(unit, window, expected):
    assert counts(np.arange(4).astype(f"M8[{unit}]"), window) == expected


def test_nanoseconds_are_not_rounded_and_centuries_do_not_overflow():
    times = np.array([-9 * 10**18, 9 * 10**18, 9 * 10**18 + 1000, 9 * 10**18 + 1001], "M8[ns]")
    for given in (times, list(pd.DatetimeIndex(times))):
        assert counts(given, pd.Timedelta(1001, "ns")) == [1, 1, 2, 2]
    assert counts(times, "200000D") == [1, 1, 2, 3]
    assert counts(times, "210000D") == [1, 2, 3, 4]


@pytest.mark.parametrize(
    "window",
    [
        *["14D", "2W", "336h", "14 days", "1w 6d 23h 59min 60s", "13.5D12h", "1209600000ms"],
        *[datetime.timedelta(14), pd.Timedelta("14D"), np.timedelta64(2, "W")],
        np.timedelta64(2, "7D"),
    ],
    ids=repr,
)
def test_every_spelling_of_a_duration(window):
    assert_identical(fit(DAYS, window, window), fit(DAYS, "14D", "14D"))


@pytest.mark.parametrize("start", ["2024-03-30T20", "2024-10-26T20"])
def test_a_clock_change_does_not_stretch_a_window(start):
    """In October the clock shows 02:00 twice, so its times alone would be out of order."""
    utc = np.datetime64(start, "us") + np.arange(70) * np.timedelta64(30, "m")
    oslo = pd.DatetimeIndex(utc).tz_localize("UTC").tz_convert("Europe/Oslo")
    objects = [
        t.astimezone(ZoneInfo("Europe/Oslo")) for t in oslo.tz_convert("UTC").to_pydatetime()
    ]
    polars = pl.Series(utc).dt.replace_time_zone("UTC").dt.convert_time_zone("Europe/Oslo")
    for times in (oslo, objects, polars, pa.array(oslo)):
        assert counts(times, "2h") == np.minimum(np.arange(1, 71), 4).tolist()
        assert counts(times, "1D") == np.minimum(np.arange(1, 71), 48).tolist()


def test_windows_are_those_of_pandas():
    frame = pd.DataFrame({"one": 1.0, "firm": np.arange(M) % 3, "row": range(M)}, zoned(SECONDS))
    # The windows of pandas 2.0 take every index to be in nanoseconds.
    in_nanoseconds = frame.set_axis(frame.index.as_unit("ns"))
    theirs = in_nanoseconds.groupby("firm")["one"].rolling("20D").sum().to_numpy()
    ours = fastlr.fit_rolling(frame[["row"]], Y, "20D", groups=frame["firm"], alpha=1)
    np.testing.assert_array_equal(ours.n_obs[np.argsort(frame["firm"], kind="stable")], theirs)


@pytest.mark.parametrize(
    "index",
    [
        pd.DatetimeIndex(SECONDS),
        zoned(SECONDS),
        pd.DatetimeIndex(SECONDS).to_period("D"),
        pd.Index(DAYS.tolist()),
        pd.TimedeltaIndex(SECONDS - SECONDS[0]),
        pd.MultiIndex.from_arrays([["a"] * M, zoned(SECONDS)]),
    ],
    ids=["naive", "zoned", "periods", "dates", "timedeltas", "levels"],
)
def test_times_come_from_the_index_unless_they_are_given(index):
    frame = pd.DataFrame(X, index)
    fits = fit(None, X=frame)
    assert_identical(fits, fit(DAYS))
    assert fits.to_frame().index.equals(index)
    assert_identical(fit(days(range(M)), X=frame), fit(days(range(M))))


def test_counts_of_rows_ignore_the_index():
    frame = pd.DataFrame(X, pd.DatetimeIndex(SECONDS[::-1]))
    assert_identical(fit(None, 30, 7, frame), fit(None, 30, 7))


def test_times_out_of_order_name_the_first_row():
    day, groups = np.arange(M), np.arange(M) % 3
    day[[100, 62]] = 96, 58
    with pytest.raises(ValueError, match=r"row 62 \(1970-02-28\) is earlier than row 61 .*groups="):
        fit(days(day))
    with pytest.raises(ValueError, match=r"within each group, but row 62 .* than row 59 "):
        fit(days(day), groups=groups)
    with pytest.raises(ValueError, match="The index of X must be in order, but row 62"):
        fit(None, X=pd.DataFrame(X, pd.DatetimeIndex(days(day))))
    with pytest.raises(ValueError, match="times must be in order, but row 62"):
        fit(days(day), 30, None)
    times = days(day)
    times[59] = "NaT"
    with pytest.raises(ValueError, match=r"row 100 .* than row 97 "):
        fit(times, groups=groups, missing="drop")


@pytest.mark.parametrize("name", ["window", "half_life"])
@pytest.mark.parametrize(
    ("value", "message"),
    [
        *[(text, "fixed length") for text in ("3M", "3m", "1Y", "5B", "1mo", "30", "", "-3D", "D")],
        *[(np.timedelta64(*parts), "fixed length") for parts in [(1, "M"), (1, "Y"), (5,)]],
        *[(value, "positive") for value in ("0D", datetime.timedelta(-1), pd.Timedelta(0))],
        (np.timedelta64("NaT", "s"), "positive"),
        (pd.offsets.MonthEnd(), "got <MonthEnd>"),
        (pd.NaT, "got NaT"),
        (0, "got 0"),
    ],
    ids=repr,
)
def test_bad_durations(name, value, message):
    with pytest.raises(ValueError, match=f"{name} must be .*{message}"):
        fit(DAYS, **{name: value})


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (None, "window is a duration, so each row needs a time"),
        (np.arange(M, dtype=np.int64), "holds int64 values"),
        (DAYS.astype(str), "holds text"),
        (pd.Series(DAYS.astype(str)), "holds text"),
        (pl.Series(DAYS.astype(str)), "holds text"),
        ([datetime.time(9)] * M, "holds time values"),
        (np.arange(M).astype("m8[M]"), "no fixed length"),
        (DAYS[1:], "X has 150 rows, but times has 149"),
        (pd.DataFrame({"day": SECONDS}), "times must be 1-D"),
        ("day", "times must be 1-D"),
        ([*SECONDS[1:].tolist(), datetime.datetime.now(TOKYO)], "have a zone"),
        ([*DAYS[1:].tolist(), datetime.timedelta(1)], "mixes dates with timedeltas"),
        (pd.Series(SECONDS, range(M, 0, -1)), "The index of times differs"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_times(times, message):
    with pytest.raises(ValueError, match=message):
        fit(times, X=pd.DataFrame(X))
