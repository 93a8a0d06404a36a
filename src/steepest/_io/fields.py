"""What a file and a pickle both hold. docs/file-format.md describes each field."""

import json
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from steepest._backend import Array

VERSION = 4

Header: TypeAlias = dict[str, Any]
Section: TypeAlias = tuple[Header, dict[str, Any]]  # some of the header, and some of the arrays

_FLOAT64 = np.dtype("<f8")
_JSON = json.JSONEncoder(allow_nan=False, check_circular=False)


class Fields:
    """A header of JSON values, and float64 arrays by name. Arrays that are None are left out."""

    is_old = False  # brought up from an older version

    def __init__(self, header: Header, arrays: Mapping[str, Any] | None = None) -> None:
        self.header = {"version": VERSION, **header}
        self.arrays = {
            name: np.asarray(values, _FLOAT64)
            for name, values in (arrays or {}).items()
            if values is not None
        }

    def header_text(self) -> str:
        """It refuses NaN and infinity, as JSON does."""
        return _JSON.encode(self.header)

    def array(self, name: str, shape: tuple[int, ...]) -> Array:
        """A copy in the saved memory order, on which the last bit of a sum may depend."""
        values = self.arrays[name]
        if values.shape != shape:
            raise ValueError(f"{name} has shape {values.shape}, not {shape}")
        return values.astype(np.float64)

    def number(self, name: str) -> float:
        values = self.arrays[name]
        if values.ndim:
            raise ValueError(f"{name} has shape {values.shape}, not ()")
        return float(values)


def check_not_newer(version: int, source: str) -> None:
    if version > VERSION:
        raise ValueError(
            f"{source} has format version {version}, and this steepest reads up to {VERSION}; "
            "upgrade steepest"
        )
