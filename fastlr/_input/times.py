"""The `times` argument as whole numbers of ticks, and durations as exact numbers of seconds."""

import datetime
import re
import sys
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from fastlr._core.many.labels import code_objects
from fastlr._input.data import check_same_rows
from fastlr._input.frames import row_index_of, source_of
from fastlr._runtime.parameters import InvalidKindError
from fastlr._types import Array

# NumPy's units of fixed length, in seconds.
_SECONDS = {"W": Fraction(604800), "D": Fraction(86400), "h": Fraction(3600), "m": Fraction(60)}
_SECONDS |= {
    unit: Fraction(1, 1000**power)
    for power, unit in enumerate(["s", "ms", "us", "ns", "ps", "fs", "as"])
}
# How text may spell them. "m" is left out, since as many people would mean months as minutes.
_SPELLINGS = {
    spelling: _SECONDS[unit]
    for unit, spellings in {
        "W": "W w week weeks",
        "D": "D d day days",
        "h": "h H hour hours",
        "m": "min minute minutes",
        "s": "s sec second seconds",
        "ms": "ms",
        "us": "us",
        "ns": "ns",
    }.items()
    for spelling in spellings.split()
}
_PART = re.compile(r"\s*([0-9]+(?:\.[0-9]+)?)\s*([A-Za-z]+)\s*")
_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.timezone.utc)


class Duration(NamedTuple):
    seconds: Fraction


class Times(NamedTuple):
    """One time for each row. Those that have a zone are in UTC."""

    values: Array  # datetime64 or timedelta64 in a unit of fixed length; NaT where missing
    name: str  # for messages

    @property
    def ticks(self) -> Array:
        return self.values.view(np.int64)

    def ticks_in(self, duration: Duration) -> Fraction:
        unit, count = np.datetime_data(self.values.dtype)
        return duration.seconds / (count * _SECONDS[unit])


def read_duration(name: str, value: Any) -> Duration | None:
    """A positive duration from text or a timedelta, or None for a value of any other type."""
    if hasattr(value, "to_timedelta64"):  # of pandas, whose nanoseconds would be lost below
        value = value.to_timedelta64()
    if isinstance(value, datetime.timedelta):
        seconds = Fraction(value // datetime.timedelta(microseconds=1), 10**6)
    elif isinstance(value, np.timedelta64):
        unit, count = np.datetime_data(value.dtype)
        if unit not in _SECONDS:
            raise _not_a_duration(name, value)
        seconds = int(value.astype(np.int64)) * count * _SECONDS[unit]
    elif isinstance(value, str):
        parts = _PART.findall(value)
        if not parts or _PART.sub("", value) or any(unit not in _SPELLINGS for _, unit in parts):
            raise _not_a_duration(name, value)
        seconds = Fraction(sum(Fraction(number) * _SPELLINGS[unit] for number, unit in parts))
    else:
        return None
    if seconds <= 0:
        raise ValueError(f"{name} must be a positive duration, got {value!r}.")
    return Duration(seconds)


def _not_a_duration(name: str, value: Any) -> Exception:
    return ValueError(
        f"{name} must be a number of rows or a duration of fixed length, such as '365D' or "
        f"'1h30min', got {value!r}. The units are W, D, h, min, s, ms, us and ns. Months, years "
        "and business days vary in length: give them in days, or count rows."
    )


def read_times(times: Any, n_rows: int, index: Any) -> Times:
    """Check the type and length of `times`. `index` is that of a pandas X, or None."""
    values = _as_times(times)
    check_same_rows("times", len(values), row_index_of(times), n_rows, index)
    return Times(values, "times")


def times_of_index(index: Any, needed_by: str) -> Times:
    """The times in a pandas index, or in its only level of times."""
    levels = [] if index is None else getattr(index, "levels", [index])
    found = [
        at
        for at, level in enumerate(levels)
        if level.dtype.kind in "Mm" or level.inferred_type in ("date", "datetime", "period")
    ]
    if len(found) != 1:
        raise InvalidKindError(
            f"{needed_by} is a duration, so each row needs a time: pass times=, or give X an index "
            "with one level of dates or times."
        )
    return Times(_as_times(index.get_level_values(found[0])), "The index of X")


def _as_times(times: Any) -> Array:
    values = _as_array(times)
    if values.ndim != 1:
        found = f"shape {values.shape}" if values.ndim else type(times).__name__
        raise InvalidKindError(f"times must be 1-D, with one time for each row, got {found}.")
    if values.dtype == object and set(map(type, values)) <= {datetime.date, type(None)}:
        codes, firsts = code_objects(values)  # a panel repeats each date many times
        values = _from_objects(values[firsts])[codes]
    elif values.dtype == object:
        values = _from_objects(values)
    kind = values.dtype.kind
    if kind not in "Mm":
        raise _not_times("text" if kind in "SUT" else f"{values.dtype} values")
    if np.datetime_data(values.dtype)[0] not in _SECONDS:
        if kind == "m":
            raise _not_times(f"{values.dtype} values, whose unit has no fixed length")
        values = values.astype("M8[D]")  # a month or a year stands for its first day
    if np.ma.is_masked(times):
        values = np.where(times.mask, np.array("NaT", values.dtype), values)
    return np.require(values, values.dtype.newbyteorder("="), "A")


def _as_array(times: Any) -> Array:
    """Polars and Arrow give NumPy their times in UTC, and their nulls as NaT."""
    if (source := source_of(times)) is not None:
        times = source.value
    if (pandas := sys.modules.get("pandas")) and hasattr(times, "dtype"):
        if isinstance(times.dtype, pandas.PeriodDtype):
            return np.asarray(pandas.PeriodIndex(times).to_timestamp())
        if isinstance(times.dtype, pandas.DatetimeTZDtype):
            return np.asarray(pandas.DatetimeIndex(times).tz_convert(None))
        if isinstance(times.dtype, pandas.ArrowDtype):
            return np.asarray(pandas.array(times).__arrow_array__())
    return np.asarray(times)


def _from_objects(times: Array) -> Array:
    null = getattr(sys.modules.get("pandas"), "NA", None)
    rows = [row for row, t in enumerate(times) if t is not None and t is not null and t == t]
    present = times[rows]
    if len({getattr(time, "tzinfo", None) is None for time in present}) > 1:
        raise ValueError("times mixes times that have a zone with times that have none.")
    scalars = list(map(_as_scalar, present))
    if len({type(scalar) for scalar in scalars}) > 1:
        raise ValueError("times mixes dates with timedeltas.")
    known = np.array(scalars, None if scalars else "M8[D]")
    values = np.full(len(times), "NaT", known.dtype)
    values[rows] = known
    return values


def _as_scalar(time: Any) -> Any:
    if isinstance(time, np.datetime64 | np.timedelta64):
        return time
    if not isinstance(time, datetime.date | datetime.timedelta):
        raise _not_times("text" if isinstance(time, str) else f"{type(time).__name__} values")
    if hasattr(time, "asm8"):  # of pandas: in UTC, and with its nanoseconds
        return time.asm8
    if isinstance(time, datetime.datetime) and time.tzinfo is not None:
        return np.datetime64((time - _EPOCH) // datetime.timedelta(microseconds=1), "us")
    return np.timedelta64(time) if isinstance(time, datetime.timedelta) else np.datetime64(time)


def _not_times(what: str) -> Exception:
    return InvalidKindError(
        f"times must hold dates, times or timedeltas, but it holds {what}. Convert text with "
        "pandas.to_datetime, and a count of days with numpy.asarray(days, 'datetime64[D]')."
    )
