"""The scores pass, against extended precision."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import steepest
from steepest import _backend
from steepest._backend import View
from steepest._backend.design_matrix import Categorical, DesignMatrix
from steepest._backend.reference.scores import ScoreSums, WhitenedFit
from tests.wide import Wide

COUNTS = (7, 500)


def problem(rng, m, n, k):
    rank = max(0, n - 1)
    fit = WhitenedFit(
        shift=np.full(n + k, 1000.0),
        offset=rng.normal(size=n + k) / 100,
        slopes=rng.normal(size=(k, n)),
        whitening=np.tril(rng.normal(size=(rank, n)), 1) / (4 * n + 4),
        constant=0.1 * (k == 1),
        unit=rng.uniform(1, 2, k),
        leverage_error=0.95,
        raw_norms=np.ones(n + k),
    )
    Z = 1000 + rng.uniform(-1, 1, (m, n + k))
    codes = [rng.integers(0, count, m, np.int32) for count in COUNTS]
    codes[-1][::2] = -1
    return Z[:, :n], Z[:, n:], rng.integers(0, 3, m) / 2, fit, codes


def run(X, Y, weights, fit, codes, power=2, **per_row):
    sums = ScoreSums.zeros(fit, power, COUNTS)
    _backend.backend().add_scores(View.of(X), Y, weights, fit, sums, power, codes, **per_row)
    return sums


def flat(sums):
    *totals, by_cluster = vars(sums).values()
    return np.concatenate([each.ravel() for each in (*totals, *by_cluster)])


@pytest.mark.parametrize("power", [0, 1, 2])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(1, 1, 1), (9, 0, 1), (33, 5, 7), (701, 33, 1), (300, 18, 2)])
def test_the_pass_matches_extended_precision(backend, rng, shape, order, power):
    m, n, k = shape
    X, Y, weights, fit, codes = problem(rng, *shape)
    residuals, h, written = np.empty((m, k)), np.empty(m), np.empty((m, k, fit.size))
    X = np.asarray(X, order=order)
    sums = run(X, Y, weights, fit, codes, power, residuals=residuals, leverages=h, scores=written)

    centred = Wide(np.hstack([X, Y])) - fit.shift - fit.offset
    root = np.sqrt(weights)[:, None]
    x, y = centred[:, :n] * root, centred[:, n:] * root
    z = Wide.hstack([x @ fit.whitening.T, Wide(fit.constant * root)])[:, : fit.size]
    e, leverage = (y - x @ fit.slopes.T) / fit.unit, (z**2).sum()
    lone = (1 - leverage).high <= fit.leverage_error
    scores = e.T[:, :, None] * z  # by target, then by row
    factor = Wide(~lone & (codes[-1] < 0))
    for _ in range(power):
        factor /= 1 - leverage
    expected = ScoreSums(
        centred=(weights @ centred).high,
        leverage=leverage.sum().high,
        lone_rows=lone.sum(),
        squares=(e.T**2).sum().high,
        gradient=(e.T @ z).high,
        g=((y / fit.unit).T @ z).high,
        meat=((scores.arranged(lambda a: a.swapaxes(1, 2)) * factor) @ scores).high,
        by_cluster=tuple(
            ((np.arange(count)[:, None] == each) @ scores).high.swapaxes(0, 1)
            for each, count in zip(codes, COUNTS, strict=True)
        ),
    )
    assert_allclose(flat(sums), flat(expected), rtol=1e-13, atol=1e-13)
    assert_allclose(residuals, e.high, atol=1e-14)
    assert_allclose(h, leverage.high, atol=1e-15)
    assert_allclose(written, scores.high.swapaxes(0, 1), atol=1e-14)


@pytest.mark.parametrize("shape", [(1, 1), (1, 17), (3, 0), (2, 8)])
@pytest.mark.parametrize("window", [1, 5, 40])
def test_moving_sums_of_overlapping_rows(backend, rng, shape, window):
    held = rng.integers(-9, 9, (window + 40, *shape)).astype(float)
    expected = [held[i + 1 : i + 1 + window].sum(axis=0) for i in range(40)]
    total, rest = held[:window].sum(axis=0), held[40:].copy()
    _backend.backend().moving_sums(held[window:], held[:40], total)
    assert_array_equal(held, [*expected, *rest])
    assert_array_equal(total, expected[-1])


def test_parts_add_up_to_the_whole(backend, rng):
    X, Y, _, fit, codes = problem(rng, 150_001, 5, 2)  # more scores than wait in one round
    first, second = (
        run(X[rows], Y[rows], None, fit, [each[rows] for each in codes])
        for rows in (slice(60_000), slice(60_000, None))
    )
    assert_allclose(flat(first + second), flat(run(X, Y, None, fit, codes)), rtol=1e-11, atol=1e-10)


@pytest.mark.parametrize("count", [3, 400, 30_000])
@pytest.mark.parametrize("in_order", [False, True])
def test_sums_of_few_many_and_sorted_clusters(rng, count, in_order):
    X, Y, _, fit, _ = problem(rng, 90_001, 5, 1)
    codes = rng.integers(-1, count, len(X), np.int32)
    codes = np.sort(codes) if in_order else codes
    scores, results = np.empty((len(X), 1, fit.size)), []
    for threads in 1, 3:
        sums = ScoreSums.zeros(fit, None, [count])
        with steepest.config(backend="native", threads=threads):
            _backend.backend().add_scores(
                View.of(X), Y, None, fit, sums, None, [codes], scores=scores
            )
        results += sums.by_cluster
    expected = np.zeros((count + 1, 1, fit.size))
    np.add.at(expected, codes, scores)
    assert_allclose(results[0], expected[:-1], rtol=1e-11, atol=1e-11)
    assert_array_equal(*results)


@pytest.mark.parametrize("window", [1, 4, 300, 10**6])
def test_lagged_products_over_gaps_in_time(backend, rng, window):
    m, own = 700, slice(9, 650)
    codes, (factors, *scores) = rng.integers(-1, 5, m), rng.normal(size=(4, m))
    places, scores = rng.choice([1, 1, 1, 2, 7], m).cumsum(), np.column_stack(scores)
    X, out = DesignMatrix(View.of(np.empty((m, 0))), [Categorical(codes, 5)]), np.zeros((5, 5))
    found = _backend.backend().sparse_lagged_products(X, factors, scores, places, window, own, out)
    K = np.maximum(0, 1 - np.abs(places - places[:, None]) / window)
    U = (codes[:, None] == np.arange(5)) * factors[:, None]
    assert_allclose(found, (K @ scores)[own], atol=1e-12)
    assert_allclose(out, U[own].T @ (np.tril(K) - np.eye(m) / 2)[own] @ U, atol=1e-11)


def test_threads_change_no_bit(rng):
    arguments = problem(rng, 150_001, 5, 2)
    results = []
    for threads in 1, 2, 7:
        with steepest.config(backend="native", threads=threads):
            results.append(flat(run(*arguments)))
    assert_array_equal(results[1:], results[:-1])
