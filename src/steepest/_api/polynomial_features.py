"""`polynomial_features`: products of powers of the columns, written out."""

import math
from functools import lru_cache
from typing import Any

from steepest._api.scaling import empty_like
from steepest._api.signatures import DataLike, short_signature
from steepest._backend import Expansion, View, backend
from steepest._backend.machine import memory
from steepest._inputs.arrays import as_count, check_finite
from steepest._inputs.design_reader import DesignReader
from steepest._inputs.encoding import Design, Input
from steepest._inputs.input_table import read_table
from steepest._inputs.read import read
from steepest._inputs.terms import all_terms, choose_terms, default_names
from steepest._inputs.values import check_distinct, check_not_empty, is_frame, is_readable

# More terms take too much memory to keep, and longer to list than scikit-learn's products take.
MOST_CACHED_TERMS = 10_000


@lru_cache(maxsize=16)
def compile_products(
    n: int, lowest: int, highest: int, interaction_only: bool, bias: bool
) -> Expansion:
    """The products of n columns, between two degrees. Callers share the result."""
    terms = all_terms([1] * n, [interaction_only] * n, highest)
    kept = [term for term in terms if sum(power for _, power in term) >= lowest]
    return Expansion(n, ((), *kept) if bias else tuple(kept))


@short_signature
def polynomial_features(X: DataLike, degree: int = 2, *, terms: Any = None) -> Any:
    """Make every product of the columns up to a degree, or a chosen list of terms.

    To fit on them, prefer ``fit(X, y, degree=...)``, which is more accurate and never holds them.

    Parameters
    ----------
    X : array_like or data frame of shape (m, n) or (m,)
    degree : int, default 2
        Ignored if `terms` is given.
    terms : list, optional
        Products of powers, keyed by column name or index, such as
        ``["age", {"frontage": 1, "depth": 1}, {"size": 0.5}]``.

    Returns
    -------
    ndarray of shape (m, p), or a frame with named columns if X is one
        In scikit-learn's order, with no column of ones. At most 100,000 terms.

    Examples
    --------
    >>> from steepest import polynomial_features
    >>> polynomial_features([[2, 3]])
    array([[2., 3., 4., 6., 9.]])
    >>> polynomial_features([[4, 3]], terms=[{0: 0.5}, {0: 1, 1: 1}])
    array([[ 2., 12.]])
    """
    table = read_table(X)
    table.require_dense("these features")
    check_not_empty(table.rows, table.width, "X")
    check_distinct(table.names or (), "X")
    chosen, positions = choose_terms(table.names, table.width, 1, terms)
    if chosen == []:
        raise ValueError("terms is empty, so there are no features to make")
    n = len(positions)
    if chosen is None:
        degree = as_count(degree, "degree", least=1)
        few = degree <= MOST_CACHED_TERMS and math.comb(n + degree, n) <= MOST_CACHED_TERMS
        build = compile_products if few else compile_products.__wrapped__
        expansion = build(n, 1, degree, False, False)
    else:
        expansion = Expansion(n, chosen)
    found = tuple(expansion.terms)
    if 8 * table.rows * len(found) > memory():
        raise MemoryError(
            f"{len(found):,} terms of {table.rows:,} rows need more than this machine's "
            f"{memory() / 1e9:,.0f} GB; fit(X, y, degree=...) does not hold them"
        )
    inputs = None  # all the columns
    if chosen is not None:
        names = table.names or default_names(table.width)
        inputs = tuple(Input(names[j], j) for j in positions)
    design = Design(table.names, table.width, inputs, found, "raise")
    data = read(DesignReader(design), X if is_readable(X) else table)
    columns = data.X
    expanded = View(columns.parts, columns.rows, len(found), expansion)
    result = empty_like(expanded)
    if not backend().affine(expanded, result):
        check_finite(columns, "X", design.columns if table.names or chosen else None)
        data.fail()
    if not is_frame(X):
        return result
    from steepest._inputs import frames

    return frames.like(X, result, design.feature_names)
