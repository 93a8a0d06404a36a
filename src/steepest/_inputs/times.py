"""Times as labels. numpy knows no zones, so a zoned time is held in UTC beside its zone's name."""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from importlib.util import find_spec
from typing import Any, TypeAlias

import numpy as np

from steepest._backend import Numbers

# A name such as "Asia/Tokyo" or "+09:00", or None for times that have no zone.
Zone: TypeAlias = str | None
UNRECORDED = ""  # the zone of fitted times that either had none or were turned into UTC

_OFFSET = r"([-+])(\d\d):?(\d\d)(?::(\d\d))?"
_CLOCK = r"\d\d(?::\d\d(?::\d\d(?:\.\d{1,9})?)?)?"
_TIME = re.compile(rf"(\d{{4}}(?:-\d\d(?:-\d\d(?:[ T]{_CLOCK})?)?)?)(Z|{_OFFSET})?")
_DURATION = re.compile(r"(?:(-?\d+) days?,? \+?)?(\d+):(\d\d):(\d\d)(?:\.(\d{1,9}))?")


def zone_name(zone: Any) -> str:
    """Of a `tzinfo`. One that has neither a name nor a fixed offset is given as UTC."""
    if name := getattr(zone, "key", None) or getattr(zone, "zone", None):
        return str(name)
    offset = zone.utcoffset(None)
    return timezone(offset).tzname(None).removeprefix("UTC") if offset else "UTC"


def zone_called(name: str) -> tzinfo:
    if name in ("UTC", "Z"):
        return UTC
    if offset := re.fullmatch(_OFFSET, name):
        hours, minutes, seconds = (int(part or 0) for part in offset.groups()[1:])
        size = timedelta(hours=hours, minutes=minutes, seconds=seconds)
        return timezone(-size if offset[1] == "-" else size)
    from zoneinfo import ZoneInfo

    return ZoneInfo(name)


def is_zoned(item: Any) -> bool:
    return isinstance(item, datetime) and item.tzinfo is not None


def from_objects(items: Sequence[Any]) -> tuple[Numbers, Zone]:
    """Dates and times, or else durations, as one array. Times of several zones are given in UTC."""
    zones = {zone_name(item.tzinfo) if is_zoned(item) else None for item in items}
    if None in zones and len(zones) > 1:
        raise TypeError("a column of labels mixes times that have a zone with times that have none")
    return np.array(list(map(_scalar, items))), zones.pop() if len(zones) == 1 else "UTC"


def _scalar(item: Any) -> Any:
    if hasattr(item, "to_numpy"):  # pandas, with its nanoseconds
        return item.to_numpy()
    if is_zoned(item):
        item = item.astimezone(UTC).replace(tzinfo=None)
    return np.datetime64(item) if isinstance(item, date | np.datetime64) else np.timedelta64(item)


def _split(times: Numbers) -> tuple[list[Any], list[int]]:
    """Python's own times or durations, and the nanoseconds that those cannot hold."""
    coarse = times.astype(f"{times.dtype.kind}8[us]")
    return coarse.tolist(), (times - coarse).astype("m8[ns]").astype(np.int64).tolist()


def _in_zone(times: list[datetime], zone: str) -> list[datetime]:
    local = zone_called(zone)
    return [time.replace(tzinfo=UTC).astimezone(local) for time in times]


def to_objects(times: Numbers, zone: str) -> list[Any]:
    """Times in their zone. Only pandas has a type for those with nanoseconds."""
    coarse, nanoseconds = _split(times)
    if not any(nanoseconds):
        return _in_zone(coarse, zone)
    import pandas

    return list(pandas.DatetimeIndex(times, tz="UTC").tz_convert(zone_called(zone)))


class ZonedTimes:
    """A column from which pandas, Polars and Arrow each make times with their zone.

    Polars takes an array of Python's times for mere objects, and a list of them for microseconds,
    which join no column of another unit. So it is handed the times through Arrow's interface.
    """

    def __init__(self, utc: Numbers, zone: str) -> None:
        self._utc, self._zone = utc, zone

    def __len__(self) -> int:
        return len(self._utc)

    def __getitem__(self, rows: Any) -> Any:
        times = self._utc[rows]
        if np.ndim(times):
            return ZonedTimes(times, self._zone)
        return ZonedTimes(times[None], self._zone).tolist()[0]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.tolist())

    def __eq__(self, other: object) -> Any:
        return np.asarray(self) == other

    def __array__(self, dtype: Any = None, copy: Any = None) -> Numbers:
        distinct, places = np.unique(self._utc, return_inverse=True)
        present = to_objects(distinct[~np.isnat(distinct)], self._zone)
        return np.array([*present, None], dtype or object)[places]  # NaT sorts last

    def tolist(self) -> list[Any]:
        return list(np.asarray(self))

    def _for_arrow(self) -> tuple[Numbers, str]:
        """Polars has neither a unit of seconds, nor offsets that are no whole hours."""
        is_odd = self._zone[0] in "+-" and self._zone[3:] != ":00"
        utc = self._utc.astype(np.promote_types(self._utc.dtype, "M8[ms]"))
        return utc, "UTC" if is_odd else self._zone

    @property
    def __arrow_c_array__(self) -> Any:
        """Absent without pyarrow, so that Polars goes on to ask for a stream."""
        if not find_spec("pyarrow"):
            raise AttributeError("__arrow_c_array__")
        import pyarrow

        utc, zone = self._for_arrow()
        kind = pyarrow.timestamp(np.datetime_data(utc.dtype)[0], zone)
        return pyarrow.array(utc).cast(kind).__arrow_c_array__

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        import polars

        utc, zone = self._for_arrow()
        times = polars.Series(utc).dt.replace_time_zone("UTC").dt.convert_time_zone(zone)
        return times.__arrow_c_stream__(requested_schema)

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (self.tolist(),)  # a pickle names no class of ours

    def __repr__(self) -> str:
        return repr(np.asarray(self))


def spell(times: Numbers, zone: Zone) -> list[str]:
    """As Python prints times and durations, whatever their unit, with any nanoseconds too."""
    coarse, nanoseconds = _split(times)
    names = list(map(str, _in_zone(coarse, zone) if zone else coarse))
    for k in np.flatnonzero(nanoseconds).tolist():
        seconds = re.search(r"(:\d\d:\d\d)(?:\.(\d{6}))?", names[k])
        assert seconds is not None
        digits = f"{seconds[1]}.{seconds[2] or '000000'}{nanoseconds[k]:03}"
        names[k] = names[k].replace(seconds[0], digits, 1)
    return names


def parse_times(texts: Sequence[str], zone: Zone) -> tuple[Numbers, bool]:
    """ISO text as times, NaT for other text, and whether any has a zone.

    Text without an offset is read on the clocks of `zone`.
    """
    times, any_zoned = [], False
    for text in texts:
        time = np.datetime64("NaT", "s")
        if match := _TIME.fullmatch(text):
            try:
                time = np.datetime64(match[1])
            except ValueError:  # such as a 13th month
                match = None
        if match and (own := match[2] or zone):
            offset = zone_called(own).utcoffset(time.astype("M8[s]").item())
            time, any_zoned = time - np.timedelta64(offset), True
        times.append(time)
    return np.array(times, "datetime64"), any_zoned


def zoned_instants(texts: Sequence[str]) -> Numbers | None:
    """The times in UTC, if each text spells one with its offset."""
    if not all((match := _TIME.fullmatch(text)) and match[2] for text in texts):
        return None
    return parse_times(texts, None)[0]


def spell_times(texts: Sequence[str]) -> bool:
    """Whether each text is a day or a time of day in ISO's form."""
    return all(len(text) >= len("2024-01-31") and _TIME.fullmatch(text) for text in texts)


def parse_durations(texts: Sequence[str]) -> Numbers:
    """As Python or pandas prints them, or as counts of nanoseconds. NaT for other text."""
    durations: list[Any] = []
    duration: Any
    for text in texts:
        if match := _DURATION.fullmatch(text):
            days, hours, minutes, seconds = (int(part or 0) for part in match.groups()[:4])
            duration = np.timedelta64(((days * 24 + hours) * 60 + minutes) * 60 + seconds, "s")
            if match[5]:
                duration += np.timedelta64(int(match[5].ljust(9, "0")), "ns")
        else:
            duration = np.timedelta64(
                int(text) if re.fullmatch(r"-?\d{1,18}", text) else "NaT", "ns"
            )
        durations.append(duration)
    return np.array(durations, "timedelta64")
