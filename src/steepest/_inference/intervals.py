"""The uncertainty of the mean at new rows: σ² |z|², or σ² |S'z|² if the covariance is robust."""

from collections.abc import Iterator

import numpy as np

from steepest._backend import Array, View
from steepest._inference.covariance import Sandwich
from steepest._inference.whitening import Whitening


def variances_of_mean(
    fit: Whitening, sandwich: Sandwich | None, X: View, least: float
) -> Iterator[tuple[slice, Array]]:
    """Runs of rows with their variances, (1 or k, rows), in units of σ². NaN where undefined.

    So is one whose root is under `least` times the classical one.
    """
    for rows, centred in fit.centred_blocks(X):
        z = fit.whiten(centred)
        roots = [z] if sandwich is None else (S.T @ z for S in sandwich.roots)
        variance = np.array([np.einsum("ij,ij->j", root, root) for root in roots])
        if least:
            variance[variance < least**2 * np.einsum("ij,ij->j", z, z)] = np.nan
        if fit.null.size:
            variance[:, fit.not_estimable(centred, X.noise())] = np.nan
        if sandwich is not None and sandwich.lone.size:
            variance[:, sandwich.rests_on_lone_rows(z, fit.leverage_error)] = np.nan
        yield rows, variance
