"""The fitted rows again, with their residuals and leverages. Every robust statistic starts here."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from steepest._backend import EPS, Array, DesignMatrix, Numbers, View, backend
from steepest._backend.dummies import categorical_blocks, dummies
from steepest._backend.machine import memory
from steepest._backend.reference.scores import ScoreSums, WhitenedFit
from steepest._backend.within_matrix import WithinMatrix
from steepest._errors import NotFinite
from steepest._inference.cluster_ranges import add_by_ranges, needs_ranges
from steepest._inference.clusters import Coded
from steepest._inference.outer_products import outer_products
from steepest._inference.split import Split
from steepest._inference.whitening import Whitening
from steepest._inference.within_scores import sums_by_entries, sums_suffice
from steepest._inputs.dataset import Dataset, targets_to_read
from steepest._solvers import tolerances
from steepest._solvers.algebra import column_norms, product
from steepest._solvers.result import Solution

# Of the rounding that a leverage is allowed, the share that may come from the means.
_CENTRING_SHARE = 1 / 8
# The q × q matrices of each target that robust errors hold at their peak.
_MEATS = 4
# The scores of one row for a batch of targets. A tile of such rows stays in cache.
_BATCH_SCORES = 1 << 10
# Sparse columns are written out in runs of so many numbers, and plain dummies of so many bytes.
_DENSE_RUN, _DUMMY_RUN, _MIN_RUN_ROWS = 1 << 20, 1 << 20, 256
# So few dummies fill a vector or two, and are quicker to read as bytes than by their codes.
_BYTE_DUMMIES = 12


class OtherData(ValueError):
    """These are not the data that were fitted."""


class Scores(NamedTuple):
    """Residuals are in units of σ. Each row is multiplied by the root of its weight."""

    sums: ScoreSums
    lone: Array  # (q, lone rows): the z of each row of leverage 1
    residuals: Array | None = None  # (m, k)
    leverages: Array | None = None  # (m,)
    cluster_meats: tuple[Array, ...] = ()  # each (k, q, q): Σ s s', for a way's sums s of e z


def scores(
    fit: Whitening,
    data: Dataset,
    sigma: Array,
    power: int | None = None,
    clusters: Sequence[Coded] = (),
    per_row: bool = False,
) -> Scores:
    """What `read_scores` finds. Raises OtherData unless these are the fitted rows."""
    check_size(fit.solution, *size_of(data))
    return checked(fit, sigma, lambda each: read_scores(each, data, power, clusters, per_row))


def checked(fit: Whitening, sigma: Array, read: Callable[[WhitenedFit], Scores]) -> Scores:
    """What `read` finds in all the rows. Raises OtherData unless they are the fitted ones."""
    whitened = whitened_fit(fit, sigma)
    found = read(whitened)
    if (recentred := with_exact_means(fit, whitened, found.sums)) is not None:
        found = read(recentred)
    check_fit(fit, whitened.unit, found.sums)
    return found


def whitened_fit(fit: Whitening, sigma: Array) -> WhitenedFit:
    return WhitenedFit(
        shift=fit.centre,
        offset=np.zeros(len(fit.centre)),
        slopes=np.ascontiguousarray(fit.solution.theta[:, :-1]),
        whitening=np.ascontiguousarray(fit.T.T),
        constant=fit.intercept / math.sqrt(fit.solution.weight),
        unit=residual_unit(fit, sigma),
        leverage_error=fit.leverage_error,
        raw_norms=fit.raw_norms,
    )


def residual_unit(fit: Whitening, sigma: Array) -> Array:
    """σ, or something of a fitting size where that is zero."""
    rounding = _residual_rounding(fit)
    return np.where(sigma > 0, sigma, np.where(rounding > 0, rounding, 1))


def read_scores(
    fit: WhitenedFit,
    data: Dataset,
    power: int | None = None,
    clusters: Sequence[Coded] = (),
    per_row: bool = False,
    is_part: bool = False,
    split: Split | None = None,
) -> Scores:
    """One pass over the rows, unchecked. `ScoreSums` says what `power` is for.

    If they are a part of the rows, clusters keep their sums. Otherwise they have their meats.
    """
    X, Y, weights, shape = data.X, targets_to_read(data), data.weights, (data.X.rows, len(fit.unit))
    if isinstance(Y, np.ndarray):
        Y = Y.reshape(shape)
    if isinstance(X, WithinMatrix) and not per_row and sums_suffice(fit, X, weights, power):
        check_room(fit)
        sums, of_ways = sums_by_entries(fit, X, Y, weights, power, clusters)
        return Scores(sums, lone_rows(fit, data, sums), cluster_meats=of_ways)
    if split is None and isinstance(X, DesignMatrix) and not _has_few_dummies(X):
        split = Split.of(fit, X)
    if not (split or per_row or is_part) and needs_ranges(fit, X, clusters):
        check_room(fit)
        sums, of_ways = add_by_ranges(_add_rows, fit, X, Y, weights, power, clusters)
        return Scores(sums, lone_rows(fit, data, sums), cluster_meats=of_ways)
    read, counts = split.dense if split else fit, [count for _, count in clusters]
    if power is not None or clusters:
        check_room(fit, sum(counts), fit.size if is_part else read.size)
    sums = ScoreSums.zeros(read, power, counts)
    codes = [np.ascontiguousarray(each, np.int32) for each, _ in clusters]
    e = np.empty(shape) if per_row or (split and clusters) else None
    h = np.empty(X.rows) if per_row else None
    meats: tuple[Array, ...] = ()
    if split is None:
        _add_rows(X, Y, weights, fit, sums, power, codes, e, h)
        meats = () if is_part else tuple(map(outer_products, sums.by_cluster))
    else:
        blocks = split.blocks(split.X, power)
        backend().add_scores(
            split.X.dense, Y, weights, read, sums, power, codes, e, h, None, blocks
        )
        ways = zip(clusters, sums.by_cluster, strict=True)
        sums = split.lifted(sums, blocks, size_of(data)[1])
        if e is not None and clusters:
            factors = e if weights is None else e * np.sqrt(weights)[:, None]
            of_way = split.cluster_sums if is_part else split.cluster_meat
            found = tuple(of_way(way, dense, factors) for way, dense in ways)
            sums, meats = (replace(sums, by_cluster=found), ()) if is_part else (sums, found)
    return Scores(sums, lone_rows(fit, data, sums, h, split), e, h, meats)


def _add_rows(
    X: View,
    Y: Any,
    weights: Array | None,
    fit: WhitenedFit,
    sums: ScoreSums,
    power: int | None,
    codes: Sequence[Numbers],
    residuals: Array | None = None,
    leverages: Array | None = None,
) -> None:
    """`add_scores`, for any kind of X. Only a plain one comes with a `View` for Y."""
    for rows, part in dense_parts(X):
        w, e, h = (None if a is None else a[rows] for a in (weights, residuals, leverages))
        own = [each[rows] for each in codes]
        backend().add_scores(part, Y if part is X else Y[rows], w, fit, sums, power, own, e, h)


def in_batches(read: Callable[..., Scores], fit: WhitenedFit, data: Dataset) -> Scores:
    """`read(fit, data)` for a few targets at a time, so that none waits with its rows' scores.

    Only the meats of the clusters are kept. Each batch repays whitening the rows again.
    """
    k, n = fit.slopes.shape
    step = max(1, n, _BATCH_SCORES // max(1, fit.size))
    if k <= step:
        return read(fit, data)
    check_room(fit)
    parts = []
    for first in range(0, k, step):
        batch = slice(first, first + step)
        found = read(fit.of_targets(batch), data.with_targets(data.Y[:, batch]))
        parts.append(found._replace(sums=replace(found.sums, by_cluster=())))
    sums = [part.sums for part in parts]
    names = "squares", "gradient", "g", "meat"
    joined = {name: np.concatenate([getattr(each, name) for each in sums]) for name in names}
    centred = np.concatenate([sums[0].centred[:n], *(each.centred[n:] for each in sums)])
    meats = map(np.concatenate, zip(*(part.cluster_meats for part in parts), strict=True))
    whole = replace(sums[0], centred=centred, by_cluster=(), **joined)
    return Scores(whole, parts[0].lone, cluster_meats=tuple(meats))


def dense_parts(X: View) -> Iterator[tuple[slice, View]]:
    """Runs of rows with every column written out."""
    if isinstance(X, WithinMatrix):
        yield from X.runs(X.cols)
    elif not isinstance(X, DesignMatrix):
        yield slice(None), X
    elif _has_plain_dummies(X):
        step = max(_MIN_RUN_ROWS, _DUMMY_RUN // max(1, X.cols - X.dense.cols))
        for begin in range(0, X.rows, step):
            rows = slice(begin, begin + step)
            yield rows, _with_byte_dummies(X.take_rows(rows))
    else:
        yield from ((rows, View.of(block)) for rows, block in X.blocks(_DENSE_RUN))


def _has_few_dummies(X: DesignMatrix) -> bool:
    return X.cols - X.dense.cols <= _BYTE_DUMMIES and _has_plain_dummies(X)


def _has_plain_dummies(X: DesignMatrix) -> bool:
    as_stored = X.dense.expansion is None and X.dense.muting is None and not X.dense.effects
    return as_stored and sum(b.values is None for b in categorical_blocks(X)) == len(X.sparse) > 0


def _with_byte_dummies(X: DesignMatrix) -> View:
    """The numbers stay where they are."""
    parts = [*X.dense.parts, *(part for block in categorical_blocks(X) for part in dummies(block))]
    if X.columns is None:
        return View.of(*(part for part in parts if part.shape[1]))
    stored = [column for part in parts for column in part.T]
    return View.of(*(stored[j] for j in X.columns))


def check_room(fit: WhitenedFit, clusters: int = 0, width: int = 0) -> None:
    """Refuse what would not fit in memory. Each cluster has `width` sums for a target."""
    k, q = len(fit.unit), fit.size
    needed = 8 * k * (_MEATS * q * q + clusters * width)
    if needed > memory():
        among = f" in {clusters:,} clusters" if clusters * width > _MEATS * q * q else ""
        raise MemoryError(
            f"robust errors of {q:,} coefficients{among} for {k:,} target(s) need about "
            f"{needed / 1e9:,.0f} GB, and this machine has {memory() / 1e9:,.0f} GB; fit fewer "
            "targets at a time, or name a category of many levels in absorb"
        )


def lone_rows(
    fit: WhitenedFit,
    data: Dataset,
    sums: ScoreSums,
    leverages: Array | None = None,
    split: Split | None = None,
) -> Array:
    """The z of the rows of leverage 1. If there are any, finding them may take a pass."""
    if not 0 < sums.lone_rows[0] <= fit.size:  # only other data can have more
        return np.zeros((fit.size, 0))
    if leverages is None:
        return read_scores(fit, data, per_row=True, split=split).lone
    X, weights = data.X, data.weights
    rows = np.flatnonzero(1 - leverages <= fit.leverage_error)
    centred = X.take_rows(rows).block() - fit.shift[: X.cols] - fit.offset[: X.cols]
    z = np.full((fit.size, len(rows)), fit.constant)
    z[: len(fit.whitening)] = product(fit.whitening, centred.T)
    return z if weights is None else z * np.sqrt(weights[rows])


def with_exact_means(fit: Whitening, whitened: WhitenedFit, sums: ScoreSums) -> WhitenedFit | None:
    """A stored mean lacks a timestamp's last digits. If they matter, the fit to read again with.

    Raises OtherData if the means differ by more than that.
    """
    found, n = fit.solution, fit.features
    if not np.isfinite(sums.centred).all():
        raise NotFinite
    offset = sums.centred / found.weight - (found.mean - fit.centre)
    allowed = tolerances.SAME_DATA * fit.norms / math.sqrt(found.weight)
    allowed += tolerances.MEAN_ROUNDINGS * EPS * np.abs(found.mean)
    if (moved := np.abs(offset) > allowed).any():
        raise OtherData(f"the mean of {'X' if moved[:n].any() else 'y'} differs")
    if not fit.intercept:
        return None
    # What the offset adds to the norm of each column of z, and of the residuals.
    of_z = offset[:n] @ fit.T
    of_residuals = (offset[n:] - whitened.slopes @ offset[:n]) / found.residual_norm
    change = math.sqrt(found.weight) * np.abs(np.append(of_z, of_residuals))
    matters = (change > _CENTRING_SHARE * fit.leverage_error).any()
    return whitened._replace(offset=offset) if matters else None


def check_fit(fit: Whitening, unit: Array, sums: ScoreSums) -> None:
    """The fitted rows have Σh = q, and residuals of known norm at right angles to the features."""
    share = tolerances.SAME_DATA + fit.leverage_error
    if not abs(sums.leverage[0] - fit.size) <= share * fit.size:
        raise OtherData("the spread of X differs")
    norm, tilt = np.sqrt(sums.squares) * unit, column_norms(sums.gradient.T) * unit
    if fit.null.size:
        tilt = 0 * tilt  # the step to the minimum norm tilts them, by the noise that was cut
    expected = fit.solution.residual_norm
    if not (np.hypot(norm - expected, tilt) <= share * expected + _residual_rounding(fit)).all():
        raise OtherData("the residuals differ")


def size_of(data: Dataset) -> tuple[int, float]:
    """The rows that count, and their weight."""
    return data.rows, data.X.rows if data.weights is None else float(data.weights.sum())


def check_size(found: Solution, rows: int, weight: float) -> None:
    if rows != found.rows:
        raise OtherData(f"they have {rows:,} rows that count, not {found.rows:,}")
    if not math.isclose(weight, found.weight, rel_tol=tolerances.SAME_DATA):
        raise OtherData(f"their weights add up to {weight:g}, not {found.weight:g}")


def _residual_rounding(fit: Whitening) -> Array:
    n, slopes = fit.features, fit.solution.theta[:, :-1]
    terms: Array = np.abs(slopes) @ fit.norms[:n] + fit.norms[n:]
    return tolerances.RESIDUAL_ROUNDINGS * EPS * terms
