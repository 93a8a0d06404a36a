"""Whether a fit shifts its terms, or takes them as they are."""

from steepest._inputs.dataset import Dataset
from steepest._solvers.algebra import check_memory
from steepest._solvers.shifted_basis import Basis, choose_basis
from steepest._solvers.span import Span

_MOST_SHIFTED_TERMS = 2_000  # beyond this, more terms than rows go to the dual, unshifted


def basis_for(data: Dataset, terms: Span, ridge: float, exact: bool = True) -> Basis:
    # A change of basis is a p × p matrix, and makes the ridge one too.
    many = len(terms) > _MOST_SHIFTED_TERMS and (not exact or len(terms) > data.rows)
    if many or (ridge and not exact):
        return Basis(data.X.cols, terms)
    check_memory(len(terms))
    return choose_basis(data.X, terms, data.ordinary.weights)
