"""The labels of a `Key` as JSON, from which they come back in their own type."""

from collections.abc import Callable
from datetime import date, time
from decimal import Decimal
from importlib.util import find_spec
from typing import Any
from uuid import UUID

import numpy as np

from steepest._backend import Numbers
from steepest._inputs.key import Key, crossed
from steepest._inputs.key_reading import read_key
from steepest._inputs.levels import as_objects, level_name
from steepest._inputs.row_groups import GroupKeys
from steepest._inputs.times import Zone, zone_called, zone_name
from steepest._io.declarations import Form, typed
from steepest._io.fields import Header

# The objects that their own text describes.
_PARSERS: dict[str, Callable[[str], Any]] = {
    "int": int,
    "float": float,
    "bool": "True".__eq__,
    "date": date.fromisoformat,
    "time": time.fromisoformat,
    "Decimal": Decimal,
    "UUID": UUID,
}


def key_fields(key: Key) -> Header:
    """Each row's label. Times, which JSON lacks, are counts of their type's unit."""
    labels = key.levels[key.codes]
    kind = labels.dtype.kind
    if kind == "O":
        return {"name": key.name, "type": "O", "levels": list(map(_write, labels)), "zone": None}
    values = labels.astype(np.int64) if kind in "mM" else labels
    values = values.astype(str) if kind == "f" else values  # JSON has no infinity either
    return {"name": key.name, "type": labels.dtype.str, "levels": values.tolist(), "zone": key.zone}


def saved_labels(header: Header) -> tuple[str, Numbers, Zone]:
    """The name, the labels and the zone that `key_fields` wrote."""
    name, kind = typed(header["name"], str), np.dtype(typed(header["type"], str))
    if kind.kind not in "biufmMO" or kind.itemsize > 16:
        raise ValueError(f"levels cannot have the type {kind}")
    values, zone = typed(header["levels"], list), header["zone"]
    if kind.kind == "O":
        labels = as_objects(list(map(_read, values)))
    else:
        written_as: type = {"b": bool, "f": str}.get(kind.kind, int)
        labels = np.array([typed(value, written_as) for value in values], kind)
    if labels.ndim != 1 or (labels != labels).any():
        raise ValueError("the levels are not a plain list of labels")
    if zone is not None and kind.kind != "M":
        raise ValueError("only times can have a zone")
    if zone is not None and typed(zone, str):
        zone_called(zone)
    return name, labels, zone


def _keys(saved: Any) -> tuple[Key, ...]:
    columns = map(saved_labels, saved)
    keys = tuple(read_key(labels, name)._replace(zone=zone) for name, labels, zone in columns)
    if len({len(key.codes) for key in keys}) != 1:
        raise ValueError("its keys are not of one length")
    return keys


def _group_keys(saved: Any) -> GroupKeys:
    keys = _keys(saved)
    return GroupKeys(tuple(key.name for key in keys), keys)


def _levels(saved: Header) -> Key:
    if "parts" not in saved:
        return Key.of_levels(*saved_labels(saved))
    parts = _keys(saved["parts"])
    if len(parts) < 2 or len(crossed(parts).levels) != len(parts[0].codes):
        raise ValueError("the parts of a category are not distinct combinations")
    return Key.of_parts(typed(saved["name"], str), parts)


def _level_fields(key: Key) -> Header:
    if key.parts:
        return {"name": key.name, "parts": list(map(key_fields, key.parts_by_level()))}
    return key_fields(key)


LEVELS = Form(_levels, _level_fields)  # of a key that has a row for each
GROUP_KEYS = Form(_group_keys, lambda groups: list(map(key_fields, groups.keys)))


def _write(label: Any) -> Any:
    """Text as it is, and another object as a list of its type's name and its parts.

    An object of any other type is kept as its name, by which it can still be found.
    """
    kind = type(label).__name__
    if kind in _PARSERS:
        return [kind, str(label)]
    if kind == "bytes":
        return [kind, label.decode("latin-1")]
    if kind == "tuple":
        return [kind, *map(_write, label)]
    if type(label).__module__.partition(".")[0] == "pandas":
        match kind:
            case "Interval":
                return [kind, str(label), _end(label.left), _end(label.right), label.closed]
            case "Period":
                return [kind, str(label), label.ordinal, label.freqstr]
    return level_name(label)


def _end(end: Any) -> Any:
    """Of an interval."""
    if not hasattr(end, "asm8"):
        return _write(end.item() if isinstance(end, np.generic) else end)
    zone = getattr(end, "tzinfo", None)
    return [type(end).__name__, int(end.asm8.view(np.int64)), end.unit, zone and zone_name(zone)]


def _read(saved: Any) -> Any:
    match saved:
        case str():
            return saved
        case [str(kind), str(text)] if kind in _PARSERS:
            return _PARSERS[kind](text)
        case ["bytes", str(text)]:
            return text.encode("latin-1")
        case ["tuple", *parts]:
            return tuple(map(_read, parts))
        case ["Interval" | "Period", str(name), *_] if not find_spec("pandas"):
            return name
    return _read_pandas(saved)


def _read_pandas(saved: Any) -> Any:
    import pandas

    match saved:
        case ["Interval", _, left, right, str(closed)]:
            return pandas.Interval(_read(left), _read(right), closed)
        case ["Period", _, int(ordinal), str(frequency)]:
            return pandas.Period(ordinal=ordinal, freq=frequency)
        case ["Timedelta", int(count), str(unit), None]:
            return pandas.Timedelta(np.timedelta64(count, unit))  # type: ignore[call-overload]
        case ["Timestamp", int(count), str(unit), zone]:
            moment = pandas.Timestamp(np.datetime64(count, unit))  # type: ignore[call-overload]
            return moment.tz_localize("UTC").tz_convert(zone_called(zone)) if zone else moment
    raise ValueError(f"{saved!r:.40} is no label")
