"""The passes that number labels and group rows, against sorting."""

import numpy as np
import pytest

from steepest._backend import backend as passes
from steepest._inputs.key_reading import read_key


@pytest.mark.parametrize("rows", [0, 1, 65, 140_000])
@pytest.mark.parametrize("span", [1, 3, 1024, 1025, 100_000, "all"])
@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize("kind", ["sorted", "shuffled", "one giant", "last is least"])
def test_group_rows(backend, rng, rows, span, dtype, kind):
    span = 2 ** np.iinfo(dtype).bits if span == "all" else span
    keys = rng.integers(-(span // 2), span - span // 2, rows, dtype)
    if kind == "one giant":
        keys[rng.random(rows) < 0.9] = 0
    elif kind != "shuffled":
        keys = np.roll(np.sort(keys), 0 if kind == "sorted" else -1)
    bounds, order = passes().group_rows(keys)
    expected = keys.argsort(kind="stable")
    assert np.array_equal(bounds, np.append(0, np.unique(keys, return_counts=True)[1].cumsum()))
    if np.array_equal(expected, np.arange(rows)):
        assert order is None
    else:
        assert np.array_equal(order, expected)


@pytest.mark.parametrize("kind", ["S3", "S8", "S9", "U1", "U7", "i8"])
@pytest.mark.parametrize("rows", [0, 9000])
def test_factorize(backend, rng, kind, rows):
    items = rng.integers(10**8, 10**8 + 4000, 2 * rows).astype(kind)[::2]
    items[::3] = rng.integers(999, size=rows // 3).astype(kind)
    codes, distinct = passes().factorize(items)
    assert np.array_equal(distinct[codes], items)
    assert len(distinct) == len(set(items.tolist()))


@pytest.mark.parametrize("kind", [np.int32, np.int64])
@pytest.mark.parametrize("span", [1, 300, 150_000, None])
def test_integers_are_numbered_in_rising_order(backend, rng, kind, span):
    limits = np.iinfo(kind)
    high = limits.max if span is None else limits.min + span - 1
    items = rng.choice(rng.integers(limits.min, high, 60_000, kind, endpoint=True), 100_000)
    items[:2] = limits.min, high
    codes, distinct = passes().factorize(items)
    levels, places = np.unique(items, return_inverse=True)
    assert (codes.dtype, distinct.dtype) == (np.int32, kind)
    assert np.array_equal(distinct, levels)
    assert np.array_equal(codes, places)


def labels_of_every_length(rng, count):
    """Many differ only in one byte, or in a last byte of zero."""
    stems = ["a" * size for size in range(40)]
    ends = ["", "\0", "b", "é", "\uffff", "😀"]
    similar = [stem + end + tail for stem in stems for end in ends for tail in ("", "a" * 17)]
    return [*similar, *(f"{k:x}" * (1 + k % 4) for k in rng.integers(2**32, size=count)), None]


def text_column(kind, pieces):
    if kind == "objects":
        return np.array([item for piece in pieces for item in piece], object)
    if kind == "polars":
        pl = pytest.importorskip("polars")
        chunks = [pl.Series(["x", None, "y", *piece], dtype=pl.String)[3:] for piece in pieces]
        return pl.concat(chunks, rechunk=False)
    pa = pytest.importorskip("pyarrow")
    chunks = [pa.array(["x", None, "y", *piece, "z"], kind)[3:-1] for piece in pieces]
    return pa.chunked_array(chunks, kind)


@pytest.mark.parametrize("kind", ["string", "large_string", "string_view", "polars", "objects"])
@pytest.mark.parametrize("count", [0, 30_000])
def test_text_is_numbered_in_sorted_order(backend, rng, kind, count):
    items = rng.choice(np.array(labels_of_every_length(rng, count), object), 3000 + 2 * count)
    pieces = np.split(items, [0, 1, 70, 70, 2001])
    codes, names = passes().factorize_text(text_column(kind, map(list, pieces)))
    assert names == sorted(set(items) - {None})
    assert np.array_equal(np.array([*names, None], object)[codes], items)


@pytest.mark.parametrize("kind", ["string", "string_view", "polars", "objects"])
@pytest.mark.parametrize("items", [[], [None, None], [""], ["level 2", None, "level 10"]])
def test_text_with_few_labels(backend, kind, items):
    codes, names = passes().factorize_text(text_column(kind, [items]))
    assert names == sorted(set(items) - {None})
    assert [[*names, None][code] for code in codes] == items


def test_other_objects_are_no_text(backend):
    items = np.array(["b", 7, np.str_("a"), np.nan, b"b", "a"], object)[::-1]
    codes, names = passes().factorize_text(items)
    assert (codes.tolist(), names) == ([0, -1, -1, 0, -1, 1], ["a", "b"])


@pytest.mark.parametrize("kind", ["i1", "i2", "i4", "i8"])
def test_recode(backend, rng, kind):
    codes = rng.integers(-1, 100, 200_000).astype(kind)[::2]
    places = rng.integers(-2, 1000, 101, np.int32)
    assert np.array_equal(passes().recode(codes, places), places[codes])


@pytest.mark.parametrize("other", [None, np.nan, 7, "\ud800"])
def test_text_beside_other_objects(backend, other):
    key = read_key(np.array(["b", other, "a", "b"], object))
    is_gap = other is None or other != other
    assert key.column().tolist() == ["b", None if is_gap else other, "a", "b"]
    assert len(key.levels) == 3 - is_gap


@pytest.mark.parametrize("gap", [[], [None]])
@pytest.mark.parametrize("kind", ["Categorical", "Enum"])
def test_long_categories_of_polars(backend, rng, kind, gap):
    pl = pytest.importorskip("polars")
    names = [f"level {k}" for k in range(200)]
    items = [*rng.choice(names[1:], 40_000).tolist(), *gap, names[0]]
    key = read_key(pl.Series(items, dtype=pl.Enum(names) if kind == "Enum" else pl.Categorical))
    assert key.column().tolist() == items
