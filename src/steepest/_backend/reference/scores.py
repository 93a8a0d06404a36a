"""Sums of the scores e z, for robust covariances."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from steepest._backend.matrix import Array, Numbers, View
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

    @property
    def size(self) -> int:
        """q."""
        return len(self.whitening) + bool(self.constant)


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
) -> None:
    """Add these rows to `sums`. `power` is 0, 1 or 2.

    `codes` has each row's cluster, as contiguous int32, for each of `sums.by_cluster`.
    In the last of those, -1 is a row on its own. The meat then takes those rows alone.
    If given, `residuals` (m, k) takes each row's e, `leverages` (m,) its h, and `scores`
    (m, k, q) its e z.
    """
    n, rank, q = X.cols, len(fit.whitening), fit.size
    with np.errstate(all="ignore"):
        for rows, centred in centred_blocks(X, Y, fit.shift, fit.offset, q + len(fit.unit)):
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
            h = np.einsum("ij,ij->j", z, z)
            e = (centred[n:] - fit.slopes @ centred[:n]) / fit.unit[:, None]
            lone = 1 - h <= fit.leverage_error

            sums.leverage[:] += h.sum()
            sums.lone_rows[:] += np.count_nonzero(lone)
            sums.squares[:] += np.einsum("ij,ij->i", e, e)
            sums.gradient[:] += e @ z.T
            sums.g[:] += centred[n:] / fit.unit[:, None] @ z.T
            if power is not None:
                inflated = np.where(lone, 0, e / (1 - h) ** (power / 2))
                if codes:
                    inflated[:, codes[-1][rows] >= 0] = 0
                for meat, factor in zip(sums.meat, inflated, strict=True):
                    scaled = z * factor
                    meat += scaled @ scaled.T
            for totals, each in zip(sums.by_cluster, codes, strict=True):
                _add_by_cluster(totals, each[rows], e, z)
            if residuals is not None:
                residuals[rows] = e.T
            if leverages is not None:
                leverages[rows] = h
            if scores is not None:
                np.multiply(e.T[:, :, None], z.T[:, None], out=scores[rows])


def moving_sums(entering: Array, leaving: Array, total: Array) -> None:
    """For each row i in turn: total += entering[i] - leaving[i], and then leaving[i] = total.

    `entering` may start at a later row of the memory of `leaving`.
    """
    with np.errstate(all="ignore"):
        steps = entering - leaving
        steps[0] += total
        total[:] = np.cumsum(steps, axis=0, out=leaving)[-1]


def _add_by_cluster(totals: Array, codes: Numbers, e: Array, z: Array) -> None:
    if (members := codes >= 0).sum() < len(codes):
        codes, e, z = codes[members], e[:, members], z[:, members]
    places = codes.astype(np.intp)
    for target, factor in enumerate(e):
        for j, scores in enumerate(z * factor):
            np.add.at(totals[:, target, j], places, scores)
