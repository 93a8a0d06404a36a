"""Sums of the scores e z, for robust covariances."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from steepest._backend.design_matrix import DesignMatrix
from steepest._backend.matrix import Array, Numbers, View
from steepest._backend.reference.effects import Levels
from steepest._backend.reference.leverage import centred_blocks


class WhitenedFit(NamedTuple):
    """A fit, as a pass over its rows needs it.

    With [x y] a row of [X Y] - shift - offset, and r the root of its weight:
    z = r [whitening x, constant] has q entries, the leverage is h = z·z, and the residuals are
    e = r (y - slopes x) / unit. A row of weight zero has z = e = 0.
    """

    shift: Array  # (n + k,)
    offset: Array  # (n + k,)
    slopes: Array  # (k, n)
    whitening: Array  # (rank, n)
    constant: float  # zero leaves that entry out of z
    unit: Array  # (k,)
    leverage_error: float  # a row is lone if 1 - h is no greater
    raw_norms: Array  # (n + k,), of the fitted columns about zero. The pass does not read them

    @property
    def size(self) -> int:
        """q."""
        return len(self.whitening) + bool(self.constant)

    def of_targets(self, targets: slice) -> "WhitenedFit":
        n = self.slopes.shape[1]
        kept = np.r_[:n, np.arange(n, len(self.shift))[targets]]
        columns = {name: getattr(self, name)[kept] for name in ("shift", "offset", "raw_norms")}
        return self._replace(slopes=self.slopes[targets], unit=self.unit[targets], **columns)


class BlockScores(NamedTuple):
    """The b categorical or sparse columns s of `X`, beside the dense ones that the pass is given.

    They add r [s 1] to_z to z, [s 1] to_fitted to the fitted values, and r² s inverse s' to h.
    With a power, f is what multiplies z in the meat: e / (1 - h)^(power / 2), or zero.
    """

    X: DesignMatrix
    to_z: Array  # (b + 1, q)
    to_fitted: Array  # (b + 1, k)
    inverse: Array  # (b, b), symmetric
    sums: Array  # (k, b, 3), added to: r s' [r, e, r y / unit]. With a power, q more: r s' f² z
    meat_weights: Array  # (k, m), written if there is a power: r² f²


@dataclass(frozen=True)
class ScoreSums:
    """Sums over rows. Those of two parts of the data add, if they code the clusters alike."""

    centred: Array  # (n + k,): weight [x y]
    leverage: Array  # (1,): h
    lone_rows: Array  # (1,): their number
    squares: Array  # (k,): e²
    gradient: Array  # (k, q): e z
    g: Array  # (k, q): r y z / unit
    meat: Array  # (k, q, q): e² z z' / (1 - h)^power, but for lone rows. Empty without a power
    by_cluster: tuple[Array, ...]  # each (clusters, k, q): e z

    @classmethod
    def zeros(cls, fit: WhitenedFit, power: int | None, counts: Sequence[int]) -> "ScoreSums":
        k, q = len(fit.unit), fit.size
        return cls(
            centred=np.zeros(len(fit.shift)),
            leverage=np.zeros(1),
            lone_rows=np.zeros(1),
            squares=np.zeros(k),
            gradient=np.zeros((k, q)),
            g=np.zeros((k, q)),
            meat=np.zeros((0 if power is None else k, q, q)),
            by_cluster=tuple(np.zeros((count, k, q)) for count in counts),
        )

    def __add__(self, other: "ScoreSums") -> "ScoreSums":
        names = vars(self).keys() - {"by_cluster"}
        totals = {name: getattr(self, name) + getattr(other, name) for name in names}
        pairs = zip(self.by_cluster, other.by_cluster, strict=True)
        return ScoreSums(**totals, by_cluster=tuple(ours + theirs for ours, theirs in pairs))


def add_scores(
    X: View,
    Y: Numbers,
    weights: Array | None,
    fit: WhitenedFit,
    sums: ScoreSums,
    power: int | None = None,
    codes: Sequence[Numbers] = (),
    residuals: Array | None = None,
    leverages: Array | None = None,
    scores: Array | None = None,
    blocks: BlockScores | None = None,
) -> None:
    """Add these rows to `sums`. `power` is 0, 1 or 2.

    `codes` has each row's cluster, as contiguous int32, for each of `sums.by_cluster`.
    In the last of those, -1 is a row on its own. The meat then takes those rows alone.
    If given, `residuals` (m, k) takes each row's e, `leverages` (m,) its h, and `scores`
    (m, k, q) its e z.
    """
    n, rank, q = X.cols, len(fit.whitening), fit.size
    outputs = q + len(fit.unit) + (len(blocks.inverse) if blocks else 0)
    with np.errstate(all="ignore"):
        for rows, centred in centred_blocks(X, Y, fit.shift, fit.offset, outputs):
            root = np.ones(centred.shape[1])
            if weights is None:
                sums.centred[:] += centred @ root
            else:
                sums.centred[:] += centred @ weights[rows]
                root = np.sqrt(weights[rows])
                centred *= root
            z = np.empty((q, len(root)))
            np.matmul(fit.whitening, centred[:n], out=z[:rank])
            z[rank:] = fit.constant * root
            fitted, h = fit.slopes @ centred[:n], np.zeros(len(root))
            if blocks:
                S = _scaled_blocks(blocks.X, rows, root)
                z += (S @ blocks.to_z[:-1]).T + np.outer(blocks.to_z[-1], root)
                fitted += (S @ blocks.to_fitted[:-1]).T + np.outer(blocks.to_fitted[-1], root)
                h += S.multiply(S @ blocks.inverse).sum(axis=1)
            h += np.einsum("ij,ij->j", z, z)
            y = centred[n:] / fit.unit[:, None]
            e = (centred[n:] - fitted) / fit.unit[:, None]
            lone = 1 - h <= fit.leverage_error

            sums.leverage[:] += h.sum()
            sums.lone_rows[:] += np.count_nonzero(lone)
            sums.squares[:] += np.einsum("ij,ij->i", e, e)
            sums.gradient[:] += e @ z.T
            sums.g[:] += y @ z.T
            if blocks:
                blocks.sums[:, :, 0] += root @ S
                blocks.sums[:, :, 1] += e @ S
                blocks.sums[:, :, 2] += y @ S
            if power is not None:
                inflated = np.where(lone, 0, e / (1 - h) ** (power / 2))
                if codes:
                    inflated[:, codes[-1][rows] >= 0] = 0
                for target, factor in enumerate(inflated):
                    scaled = z * factor
                    sums.meat[target] += scaled @ scaled.T
                    if blocks:
                        blocks.sums[target, :, 3:] += S.T @ (scaled * factor).T
                        blocks.meat_weights[target, rows] = np.square(root * factor)
            for totals, each in zip(sums.by_cluster, codes, strict=True):
                _add_by_cluster(totals, each[rows], e, z)
            if residuals is not None:
                residuals[rows] = e.T
            if leverages is not None:
                leverages[rows] = h
            if scores is not None:
                np.multiply(e.T[:, :, None], z.T[:, None], out=scores[rows])


def number_pairs(first: Levels, second: Levels, most: int) -> tuple[Numbers, int, int]:
    """A code for each row's pair of levels, the number of codes, and that of distinct pairs.

    The order of the codes depends on the data alone. If there are more than `most` pairs, one that
    has a single row gets no number, and that row has the code -1.
    """
    pairs = np.multiply(first.codes, second.count, dtype=np.int64) + second.codes
    _, places, rows = np.unique(pairs, return_inverse=True, return_counts=True)
    numbered = (rows > 1) | (len(rows) <= most)
    numbers = np.cumsum(numbered, dtype=np.int32) * numbered - 1
    return numbers[places], int(np.count_nonzero(numbered)), len(rows)


def moving_sums(entering: Array, leaving: Array, total: Array) -> None:
    """For each row i in turn: total += entering[i] - leaving[i], and then leaving[i] = total.

    `entering` may start at a later row of the memory of `leaving`.
    """
    with np.errstate(all="ignore"):
        steps = entering - leaving
        steps[0] += total
        total[:] = np.cumsum(steps, axis=0, out=leaving)[-1]


def sparse_lagged_products(
    X: DesignMatrix,
    factors: Array,
    scores: Array,
    places: Numbers,
    window: int,
    own: slice,
    out: Array,
) -> Array:
    """Sums over pairs of rows, with Bartlett's weights K = max(0, 1 - their distance / window).

    The int64 `places` rise. With U = diag(factors) S for X's blocks S, it adds U' K U to `out`,
    counting each row of `own` with the rows before it, and half with itself. It returns those rows
    of K scores.
    """
    from scipy.sparse import csr_array, tril

    i = np.arange(X.rows)[own]
    first = np.searchsorted(places, places[i] - window, "right")
    counts = np.searchsorted(places, places[i] + window) - first
    starts = np.append(0, counts.cumsum())
    j = np.repeat(first - starts[:-1], counts) + np.arange(starts[-1])
    distances = np.abs(np.repeat(places[i], counts) - places[j])
    K = csr_array(((window - distances) / window, j, starts), (len(i), X.rows))
    U = _scaled_blocks(X, slice(None), factors)
    with np.errstate(all="ignore"):
        earlier = tril(K, i[0] - 1) @ U + U[own] / 2
        out += (U[own].T @ earlier).toarray()
        smoothed: Array = K @ scores
    return smoothed


def block_entries(X: DesignMatrix, rows: slice) -> tuple[Numbers, Numbers, Array]:
    """Of these rows of the blocks: each entry's row among them, its column, and its value."""
    found = [(np.zeros(0, int), np.zeros(0, np.int32), np.zeros(0))] * (not X.sparse)
    for span, block in X.spans():
        i, j, values = block.take_rows(rows).entries()
        found.append((i, j + (span.start - X.dense.cols), values))
    if len(found) == 1:
        return found[0]
    i, j, values = map(np.concatenate, zip(*found, strict=True))
    return i, j, values


def _scaled_blocks(X: DesignMatrix, rows: slice, factors: Array) -> Any:
    """As CSR, with each row times its factor."""
    from scipy.sparse import csr_array

    i, j, values = block_entries(X, rows)
    return csr_array((values * factors[i], (i, j)), (len(factors), X.cols - X.dense.cols))


def _add_by_cluster(totals: Array, codes: Numbers, e: Array, z: Array) -> None:
    if (members := codes >= 0).sum() < len(codes):
        codes, e, z = codes[members], e[:, members], z[:, members]
    places = codes.astype(np.intp)
    for target, factor in enumerate(e):
        for j, scores in enumerate(z * factor):
            np.add.at(totals[:, target, j], places, scores)
