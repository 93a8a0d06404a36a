"""Predictions from a sparse matrix that the passes could read only after sorting it into rows.

That sort costs several times as much as the product, for which the order does not matter.
"""

from typing import Any

import numpy as np

from steepest._backend import Numbers
from steepest._inputs.arrays import are_below


def product_as_stored(X: Any, coef: Numbers, intercept: Any) -> Numbers | None:
    """X coef' + intercept by SciPy, for CSC or for CSR that is not canonical.

    None leaves X to `read`, which is as quick for other formats, and explains any fault.
    """
    needs_sort = X.format == "csc" or (X.format == "csr" and not X.has_canonical_format)
    fits = X.ndim == 2 and X.shape[0] > 0 and coef.shape[-1:] == X.shape[1:]
    if not (needs_sort and fits and X.dtype.char in "fd" and _is_well_formed(X)):
        return None
    with np.errstate(all="ignore"):
        values: Numbers = X @ coef.T + intercept
    return values if np.isfinite(values).all() else None


def _is_well_formed(X: Any) -> bool:
    indptr, indices = X.indptr, X.indices
    limit = X.shape[0 if X.format == "csc" else 1]
    in_order = indptr[0] == 0 and (indptr[:-1] <= indptr[1:]).all() and indptr[-1] <= len(indices)
    return bool(in_order) and limit > 0 and are_below(indices, limit)
