"""The dependences that hold in all the rows, and so in each group and window."""

from dataclasses import dataclass

import numpy as np

from steepest._backend import Array
from steepest._backend.reference.sorting import Grouping
from steepest._cached import cached_property
from steepest._inputs.dataset import Dataset
from steepest._solvers import tolerances
from steepest._solvers.batch.groups import solve_groups
from steepest._solvers.batch.solutions import Solutions
from steepest._solvers.options import SolverOptions
from steepest._solvers.span import Span


@dataclass(frozen=True)
class Redundancy:
    data: Dataset
    span: Span | None
    options: SolverOptions

    @cached_property
    def whole(self) -> Solutions | None:
        """The fit of all the rows, with its roots. None unless they show a dependence."""
        X, Y, weights = self.data.arrays
        data = Dataset(X, Y if Y.ndim == 1 else Y[:, 0], weights)
        grouping = Grouping(np.array([0, X.rows], np.int64), None)
        fit = solve_groups(data, self.span, grouping, self.options, None, "roots")
        return fit if fit.shows_a_dependence(self.options.intercept) else None

    def null_vectors(self) -> Array | None:
        """As `SmallDependence` takes them, if there are any and they have all their digits."""
        if (fit := self.whole) is None:
            return None
        details, n, rank = fit.details, fit.features, fit.rank[0]
        assert details is not None
        norms, roots = details.norms[0, :n], details.roots[0]
        if not self.options.intercept:
            norms = np.hypot(norms, np.sqrt(details.weight[0]) * details.mean[0, :n])
        with np.errstate(all="ignore"):
            vif = np.square(roots[:, :rank] * norms[:, None]).sum(axis=1)
            is_exact = vif.max() < tolerances.GROUP_VIF
            return _echelon(roots[:, rank:].T.copy(), norms) if is_exact else None


def _echelon(vectors: Array, norms: Array) -> Array:
    """(n, n), by Gaussian elimination from the last feature. Row j has a 1 at j, or is zeros."""
    found = np.zeros((len(norms), len(norms)))
    vectors = vectors[(vectors * norms).any(axis=1)]  # constants are no concern here
    while len(vectors):
        shares = np.abs(vectors) * norms
        shares /= shares.max(axis=1, keepdims=True)
        if not len(moved := np.flatnonzero(shares.max(axis=0) > tolerances.ESTIMABLE)):
            break
        j, best = moved[-1], shares[:, moved[-1]].argmax()
        found[j] = vectors[best] / vectors[best, j]
        others = vectors[np.arange(len(vectors)) != best]
        vectors = others - others[:, j, None] * found[j]
        vectors[np.abs(vectors) <= tolerances.NULL_VECTOR_ROUNDING * np.abs(others)] = 0
    return found
