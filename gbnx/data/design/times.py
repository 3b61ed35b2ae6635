"""Parsing of a column of times, and its conversion to integer steps."""

import re
import warnings
from contextlib import suppress

import numpy as np
import pandas as pd

from gbnx.data.frames import check_rows, find_blank_cells, format_names
from gbnx.support.types import BoolArray, FloatArray, IntArray

_YEAR_LAST = r"^(\d{1,2})([-/.])(\d{1,2})\2(\d{4}|\d{2})(?=$|[ T,])"
_NUMBERED_LABEL = r"^(\D*?)(-?\d+(?:\.\d+)?)$"  # Such as "visit 3", or a numeral.
_TIME_OF_DAY = r"\d{1,2}:\d\d(:\d\d(\.\d+)?)?"
_CONTAINS_YEAR = r"\d{4}|\d[- ][^\W\d]{3,}[- ]\d\d"
_SECONDS_PER_UNIT = {"day": 86_400.0, "hour": 3_600.0, "minute": 60.0, "second": 1.0}

MIN_YEAR, MAX_YEAR = 1800, 2200
"""Numbers such as 202401 are dates only within these years."""

STEP_TOLERANCE = 0.05
"""An interval is a multiple of the step if it is within this many steps of one."""

MIN_STEP_SHARE = 0.1
"""The shortest interval is the step only if this share of the intervals have its length."""

MAX_INTERVAL_STEPS = 1e9
"""Longer gaps are shortened to this, so that the sum of the steps cannot overflow."""


class AmbiguousDatesError(ValueError):
    """The dates could have the day or the month first."""


def sort_by_time(cells: pd.Series, groups: IntArray | None) -> tuple[IntArray, IntArray, str]:
    """Return the row order by `groups` and time, the sorted times in steps, and a description."""
    check_rows(find_blank_cells(cells), cells, "no time", "Fill it in, or drop the row")
    subject = f"time{format_names('', [cells.name])}"
    times, unit = _convert_to_numbers(_read_times(cells, subject))
    codes = np.zeros(len(times), np.int64) if groups is None else groups
    order = np.lexsort((times, codes))
    times, continues_group = times[order], np.diff(codes[order]) == 0
    if len(duplicates := np.flatnonzero(continues_group & (np.diff(times) == 0))):
        pair = order[duplicates[0] : duplicates[0] + 2]
        first, second = cells.index[pair].tolist()
        scope, advice = " within one group", "Keep one of them"
        if groups is None:
            scope, advice = "", "Keep one, or name the column that tells them apart as groups"
        raise ValueError(
            f"Rows {first!r} and {second!r} have the same {subject}{scope}: "
            f"{cells.iloc[pair[0]]}. {advice}."
        )
    if not continues_group.any():
        raise ValueError("No group has two rows, so no row follows another. Leave time out.")
    steps, step = _convert_to_steps(times, continues_group)
    if unit == "second":
        unit = next((name for name, size in _SECONDS_PER_UNIT.items() if step >= size), unit)
        step /= _SECONDS_PER_UNIT[unit]
    step_text = f"{step:.4g} {unit}{'s' if unit and step != 1 else ''}".strip()
    description = (
        f"The rows are in time order{format_names(' by', [cells.name])}, in steps of {step_text}."
    )
    if count := np.count_nonzero(continues_group & (np.diff(steps) > 1)):
        description += f" {count:,} longer {'gap is' if count == 1 else 'gaps are'} not bridged."
    return order, steps, description


def _read_times(cells: pd.Series, subject: str) -> pd.Series:
    """Return complete `cells` as numbers, dates or durations. `subject` names them in errors."""
    if isinstance(cells.dtype, pd.PeriodDtype):
        return cells.dt.to_timestamp()
    if isinstance(cells.dtype, pd.CategoricalDtype):
        cells = cells.cat.codes if cells.dtype.ordered else cells.astype(object)
    cells = cells.infer_objects()
    if cells.dtype.kind in "iufmM":
        return cells if cells.dtype.kind in "mM" else _unpack_dates(cells)
    codes, spellings = pd.factorize(cells)
    text = pd.Series(spellings, dtype=object).astype(str).str.strip()
    times = _parse_times(text, subject).take(codes).set_axis(cells.index)
    if len(invalid_rows := np.flatnonzero(times.isna())):
        row = invalid_rows[0]
        raise ValueError(
            f"Row {cells.index.tolist()[row]!r} has {cells.iloc[row]!r} as its {subject}, which is "
            "neither a number nor a date. Write it as 2024-01-31, or make the column an ordered "
            "category."
        )
    return times


def _unpack_dates(numbers: pd.Series) -> pd.Series:
    """Read numbers such as 20240131 and 202401 as dates, and return any others unchanged."""
    low, high = numbers.to_numpy().min(), numbers.to_numpy().max()
    for date_format, scale in ("%Y%m%d", 10_000), ("%Y%m", 100):
        if MIN_YEAR * scale < low <= high < MAX_YEAR * scale and (numbers % 1 == 0).all():
            with suppress(ValueError):
                return pd.to_datetime(numbers.astype(np.int64).astype(str), format=date_format)
    return numbers


def _parse_times(text: pd.Series, subject: str) -> pd.Series:
    """Return the time that each text denotes, or a missing value."""
    prefixes, numerals = (part for _, part in text.str.extract(_NUMBERED_LABEL).items())
    if prefixes.notna().mean() > 0.5 and prefixes.str.casefold().nunique() == 1:
        numbers = pd.to_numeric(numerals)
        return numbers.abs() if prefixes.dropna().iloc[0][-1:].isalpha() else _unpack_dates(numbers)
    if text.str.fullmatch(_TIME_OF_DAY).all():
        return pd.to_timedelta(text.where(text.str.count(":") == 2, text + ":00"), errors="coerce")
    if text.str.match(_YEAR_LAST).any():
        return _parse_year_last(text, subject)
    text = text.str.replace(r"(?i)^(Q[1-4])\W?(\d{4})$", r"\2\1", regex=True)
    text = text.str.replace(r"(?i)^(\d{4})\W?Q([1-4])$", r"\1Q\2", regex=True)
    text = text.str.replace(r"(?i)^(\d{4})M(\d\d?)$", r"\1-\2", regex=True)
    if text.str.fullmatch(r"(?i)\d{4}-?W\d\d").all():
        return pd.to_datetime(text.str[:4] + text.str[-2:] + "1", format="%G%V%u", errors="coerce")
    return _parse_dates(text.where(text.str.contains(_CONTAINS_YEAR)))


def _parse_dates(text: pd.Series) -> pd.Series:
    dates = pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True)
    if dates.isna().any():
        with warnings.catch_warnings(action="ignore"):
            dates = pd.to_datetime(text, format="mixed", errors="coerce", utc=True)
    return dates


def _parse_year_last(text: pd.Series, subject: str) -> pd.Series:
    """Parse dates such as 31/01/2024, in the one order of day and month that fits them all."""

    def parse_with(day_group: int, month_group: int) -> pd.Series:
        def format_iso(match: re.Match[str]) -> str:
            # As in POSIX, the years 69 to 99 are those of the twentieth century.
            century = "" if len(match[4]) == 4 else "19" if match[4] > "68" else "20"
            return f"{century}{match[4]}-{match[month_group]:0>2}-{match[day_group]:0>2}"

        iso_text = text.str.replace(_YEAR_LAST, format_iso, regex=True)
        return _parse_dates(iso_text.where(~iso_text.str.match(r"\d{4}-(1[3-9]|[2-9]\d)")))

    day_first, month_first = parse_with(1, 3), parse_with(3, 1)
    differs = day_first != month_first
    if day_first.notna().all() and month_first.notna().all() and differs.any():
        raise AmbiguousDatesError(
            f"The {subject} has dates such as {text[differs].iloc[0]!r}, which could have the day "
            "or the month first. Write them as 2024-01-31, or convert them with "
            "pd.to_datetime(column, dayfirst=True) or dayfirst=False."
        )
    return day_first if day_first.count() >= month_first.count() else month_first


def _convert_to_numbers(times: pd.Series) -> tuple[FloatArray, str]:
    """Return `times` as numbers on which calendar steps are evenly spaced, and their unit."""
    if times.dtype.kind not in "mM":
        return (times - times.min()).to_numpy(np.float64), ""
    if times.dtype.kind == "M":
        local = times.dt.tz_localize(None)
        if (local == local.dt.normalize()).all():
            if local.dt.day.nunique() == 1 or local.dt.is_month_end.all():
                return (12 * local.dt.year + local.dt.month).to_numpy(np.float64), "month"
            days = local.to_numpy("datetime64[D]")
            if np.is_busday(days).all() and local.dt.day_of_week.nunique() == 5:
                working_days = np.busday_count(days.min(), days).astype(np.float64)
                if np.median(np.diff(np.unique(working_days))) == 1:
                    return working_days, "working day"
    return (times - times.min()).dt.total_seconds().to_numpy(np.float64), "second"


def _convert_to_steps(times: FloatArray, continues_group: BoolArray) -> tuple[IntArray, float]:
    """Return sorted `times` in integer steps, and the length of a step.

    `continues_group` flags the rows, after the first, that are in the previous row's group. The
    step is the shortest interval if it is common and divides the others, and else the median.
    Uneven intervals are rounded to at least one step.
    """
    intervals = np.diff(times)[continues_group]
    step = float(np.quantile(intervals, 0.5, method="lower"))
    multiples = intervals / intervals.min()
    is_shortest = multiples.round() == 1
    are_multiples = np.allclose(multiples, multiples.round(), atol=STEP_TOLERANCE)
    if are_multiples and is_shortest.mean() >= MIN_STEP_SHARE:
        step = float(np.median(intervals[is_shortest]))
    increments = np.zeros(len(times), np.int64)
    increments[1:][continues_group] = np.rint(intervals / step).clip(1, MAX_INTERVAL_STEPS)
    steps, starts = increments.cumsum(), np.flatnonzero(np.r_[True, ~continues_group])
    offsets = np.rint((times[starts] - times.min()) / step).astype(np.int64) - steps[starts]
    return steps + offsets.repeat(np.diff(np.r_[starts, len(times)])), step
