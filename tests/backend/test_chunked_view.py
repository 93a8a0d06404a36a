"""A view of chunks gives what its joined columns give, with NaN for each null."""

from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from steepest._backend import Expansion, View
from steepest._backend import backend as passes
from steepest._backend.chunks import Chunk, column_of, view_of
from steepest._backend.skipping import skipping, skips_of

pytestmark = pytest.mark.usefixtures("backend")


def cut_up(rng, values, nulls, cuts):
    """Each chunk has memory of its own, and a mask only if it needs one, which starts anywhere."""
    chunks = []
    for begin, end in pairwise(np.unique([0, *rng.integers(len(values), size=cuts), len(values)])):
        first, own = int(rng.integers(20)), nulls[begin:end]
        valid = np.packbits(np.r_[np.zeros(first, bool), ~own], bitorder="little")
        chunks.append(Chunk(values[begin:end].copy(), valid if own.any() else None, first))
    return column_of(chunks)


@pytest.mark.parametrize("shape", [(9001, 3), (2500, 27), (400, 270)])
@pytest.mark.parametrize("cuts", [0, 2, 70])
@pytest.mark.parametrize("gaps", [0, 0.1])
def test_passes_read_chunks_in_place(rng, shape, cuts, gaps):
    m, n = shape
    columns = [rng.normal(1, 9, m).astype(["f8", "f4", "i8", "i4"][j % 4]) for j in range(n)]
    nulls = rng.random((n, m)) < gaps / n
    chunked = view_of([cut_up(rng, *pair, cuts) for pair in zip(columns, nulls, strict=True)])
    plain = View.of(np.where(nulls, np.nan, columns).T)
    w, y, index = rng.normal(size=(1, n)), rng.normal(size=m), rng.integers(m, size=500)
    skips = skips_of(np.flatnonzero(nulls.any(axis=0) | (rng.random(m) < gaps)))
    terms = Expansion(n, [((0, 1),), ((0, 1), (1, 2))])

    def results(X):
        kept, targets = skipping(X, skips), y[len(skips) :]
        yield passes().nan_rows(X).astype(float)
        for view in X, kept, X.rows_at(index), X.take_rows(slice(11, m - 5)):
            yield passes().predict(view, w, np.ones(1))[0]
        yield from passes().statistics(X, None, True)
        yield from passes().cross_products(kept, targets, None)[3:]
        yield from passes().cross_products(kept.of_same_parts(2, terms), targets, None)[3:]
        yield X.take_columns(1, 3).block(slice(7, m - 3))
        yield from passes().gradient(kept, targets, w[0], 1.0, None)

    for ours, expected in zip(results(chunked), results(plain), strict=True):
        assert_allclose(ours, expected, 0, 1e-11 * np.nanmax(np.abs(expected)))
    assert_array_equal(np.hstack(chunked.parts), plain.parts[0])


@pytest.mark.parametrize("kind", ["f8", "f4", "i8"])
@pytest.mark.parametrize("gaps", [0, 0.4])
def test_rows_are_picked_before_and_after_the_chunks_are_joined(rng, kind, gaps):
    values, nulls = rng.normal(1, 9, 200_000).astype(kind), rng.random(200_000) < gaps
    plain = np.where(nulls, np.nan, values) if gaps else values
    column = cut_up(rng, values, nulls, 5)
    index = rng.integers(-len(values), len(values), 40)
    for rows in slice(0), slice(None, None, -9000), index, index[:0], values > 0, index:
        assert_array_equal(column.take_rows(rows), plain[rows], strict=True)
