"""What a file and a pickle both hold, and the checks that a reader puts each field through."""

import json
from collections.abc import Mapping
from typing import Any, TypeAlias, TypeVar

import numpy as np

from steepest._backend import Array, Term

VERSION = 3

Header: TypeAlias = dict[str, Any]
T = TypeVar("T")


class Fields:
    """A header of JSON values, and float64 arrays by name. Arrays that are None are left out."""

    def __init__(self, header: Header, arrays: Mapping[str, Any] | None = None) -> None:
        self.header = {"version": VERSION, **header}
        self.arrays = {
            name: np.asarray(values, "<f8")
            for name, values in (arrays or {}).items()
            if values is not None
        }

    def header_text(self, indent: int | None = None) -> str:
        return json.dumps(self.header, indent=indent, allow_nan=False)

    def array(self, name: str, *shape: int) -> Array:
        """A copy in the saved memory order, on which the last bit of a sum may depend."""
        values = self.arrays[name]
        if values.shape != shape:
            raise ValueError(f"{name} has shape {values.shape}, not {shape}")
        return values.astype(np.float64)

    def number(self, name: str) -> float:
        return float(self.array(name))


def check_not_newer(version: int, source: str) -> None:
    if version > VERSION:
        raise ValueError(
            f"{source} has format version {version}, and this steepest reads up to {VERSION}; "
            "upgrade steepest"
        )


def typed(value: Any, kind: type[T]) -> T:
    if type(value) is not kind:
        raise TypeError(f"{value!r:.40} stands where a {kind.__name__} should")
    return value


def index(value: Any, stop: int = 1 << 63) -> int:
    number = typed(value, int)
    if not 0 <= number < stop:
        raise ValueError(f"{number} is out of range")
    return number


def indexes(values: Any, stop: int = 1 << 63) -> tuple[int, ...]:
    return tuple(index(value, stop) for value in values)


def texts(values: Any) -> tuple[str, ...] | None:
    if values is None:
        return None
    return tuple(typed(text, str) for text in typed(values, list))


def term_list(terms: Any, columns: int) -> tuple[Term, ...] | None:
    """The native code trusts these indexes."""
    if terms is None:
        return None
    return tuple(tuple((index(j, columns), _power(e)) for j, e in term) for term in terms)


def _power(value: Any) -> float:
    return value if type(value) is int else typed(value, float)


def names_and_width(header: Header) -> tuple[tuple[str, ...] | None, int]:
    names = texts(header["names"])
    width = index(header["width"])
    if names is not None and len(names) != width:
        raise ValueError(f"it has {len(names)} names for {width} columns")
    return names, width


def check_width(width: int, described: int) -> None:
    """No array's shape vouches for the width, and all else is sized by it."""
    if width != described:
        raise ValueError(f"its width is {width:,}, but it describes {described:,} columns")


def target_count(header: Header) -> int:
    (count,) = indexes(header["target_shape"]) or (1,)
    return count


def target_names(header: Header) -> tuple[str, ...] | None:
    names = texts(header["target_names"])
    count = target_count(header)
    if names is not None and len(names) != count:
        raise ValueError(f"it has {len(names)} names for {count} targets")
    return names
