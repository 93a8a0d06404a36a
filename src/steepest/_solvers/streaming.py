"""The Gram of one chunk of a stream. Its rows are gone afterwards, so no digit may be lost."""

import numpy as np

from steepest._backend import Array
from steepest._backend.dummies import stored_numbers
from steepest._errors import NotFinite
from steepest._inputs.dataset import Dataset
from steepest._solvers.algebra import check_memory, reduce_rows
from steepest._solvers.gram import Gram
from steepest._solvers.gram_passes import form_gram
from steepest._solvers.roots import root_from_rows
from steepest._solvers.tolerances import STREAM_VIF

_FEW_NUMBERS = 2048  # up to here a QR of the rows costs no more than the pass and its test


def chunk_gram(data: Dataset, null: Array | None = None) -> Gram:
    """One pass, or two if the chunk is ill conditioned. Raises NotFinite on NaN or infinity.

    A chunk with no rows, or no weight, gives a Gram of weight 0, which `+` skips.
    `null` is as in `Gram`.
    """
    data = data.ordinary
    n, rows = data.X.cols, data.rows
    if are_few(rows, n, data.targets):
        gram = _qr_of_rows(data)
    else:
        gram = form_gram(data)
        gram.null = null
    if not (gram.is_root or gram.is_well_conditioned()):
        gram = root_from_rows(gram, data, STREAM_VIF, close_fit=1 / STREAM_VIF).gram
    gram.heaviest, gram.log_weights = data.heaviest, data.log_weights
    return gram


def are_few(rows: int, features: int, targets: int) -> bool:
    """Whether a QR of so many rows is as quick as their cross-products."""
    return rows <= 2 * (features + 1) or rows * (features + targets) <= _FEW_NUMBERS


def _qr_of_rows(data: Dataset) -> Gram:
    """A QR of the centred rows that have weight."""
    X, Y, weights = data.arrays
    check_memory(X.cols)
    if weights is None:
        weights = np.ones(X.rows)
    elif not weights.all():
        inputs = stored_numbers(X)  # a term may overflow where its inputs do not, and has no weight
        if not all(np.isfinite(values).all() for values in (*inputs, Y)):
            raise NotFinite
        kept = weights > 0
        X, Y, weights = X.take_rows(kept), Y[kept], weights[kept]
    weight = float(weights.sum())
    shares = weights / weight
    z = np.column_stack([X.block(), Y])
    with np.errstate(all="ignore"):
        shift = shares @ z
        z -= shift
        offset = shares @ z
        z -= offset
        z *= np.sqrt(weights)[:, None]
        if not np.isfinite(z).all():
            raise NotFinite
        root, outside = reduce_rows(z if len(z) > 1 else z[:0], X.cols)
    gram = Gram(X.cols, len(z), weight, shift, offset, root, outside, True, X.noise())
    if not gram.has_finite_norms():
        raise NotFinite
    return gram
