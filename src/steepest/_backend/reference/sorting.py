"""Passes that number labels, and that bring the rows of each key together."""

import sys
from typing import Any, NamedTuple

import numpy as np

from steepest._backend.matrix import Numbers


class Grouping(NamedTuple):
    """Group i has the rows order[bounds[i] : bounds[i + 1]], in the order of the data."""

    bounds: Numbers  # int64 (g + 1,)
    order: Numbers | None  # int64; None where the rows are already in their groups' order


def group_rows(keys: Numbers) -> Grouping:
    """A group for each distinct key, in rising order. The keys are contiguous int32 or int64."""
    order = None
    if (keys[1:] < keys[:-1]).any():
        order = keys.argsort(kind="stable").astype(np.int64, copy=False)
        keys = keys[order]
    is_bound = np.ones(len(keys) + 1, bool)
    np.not_equal(keys[1:], keys[:-1], out=is_bound[1:-1])
    return Grouping(np.flatnonzero(is_bound).astype(np.int64, copy=False), order)


def factorize(items: Numbers) -> tuple[Numbers, Numbers]:
    """Each row's index among the distinct items, as int32, and those.

    The items are int32 or int64, which come out rising, or strings, which come in any order.
    """
    if items.dtype.kind == "i" and len(items):
        low, high = int(items.min()), int(items.max())
        if high - low < 2 * len(items):  # close together, so they need no sorting
            offsets, occurs = items - low, np.zeros(high - low + 1, bool)
            occurs[offsets] = True
            places = np.cumsum(occurs, dtype=np.int32) - 1
            return places.take(offsets), (np.flatnonzero(occurs) + low).astype(items.dtype)
    distinct, codes = np.unique(items, return_inverse=True)
    return codes.astype(np.int32), distinct


def factorize_text(column: Any) -> tuple[Numbers, list[str]]:
    """The same for a series of Polars, a chunked array of Arrow or an array of objects, sorted.

    A null gets -1. So does an object that is no plain text, and perhaps one that UTF-8 cannot hold.
    """
    if isinstance(column, np.ndarray):
        texts = [item if type(item) in (str, np.str_) else None for item in column.tolist()]
        names = sorted(str(text) for text in set(texts) if text is not None)
        index = {None: -1} | {name: k for k, name in enumerate(names)}
        return np.fromiter(map(index.__getitem__, texts), np.int32, len(texts)), names
    if hasattr(column, "dictionary_encode"):
        encoded = column.cast("large_string").combine_chunks().dictionary_encode()
        names, indices = encoded.dictionary.to_pylist(), encoded.indices
    else:
        names = column.drop_nulls().unique().to_list()
        indices = column.cast(sys.modules["polars"].Enum(names)).to_physical().cast(int)
    order = sorted(range(len(names)), key=names.__getitem__)
    places = np.append(np.argsort(order), -1).astype(np.int32)
    return recode(indices.fill_null(-1).to_numpy(), places), [names[k] for k in order]


def arrow_chunks(column: Any, dtype: np.dtype[Any]) -> list[tuple[Numbers, Numbers | None, int]]:
    """The fields of a `Chunk` for each chunk of a Polars or Arrow column of this type, uncopied.

    numpy cannot reach Arrow's C interface, and would copy them anyway, so this form gives none.
    """
    return []


def recode(codes: Numbers, places: Numbers) -> Numbers:
    """places[codes], for signed codes from -1 up, and contiguous int32 places."""
    return places.take(codes)
