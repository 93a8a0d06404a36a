"""From one Gram for each fold to a `Selection`. Only the chosen fit may read the rows again."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from steepest._api.model import Model
from steepest._api.selection import Selection, path_of
from steepest._backend import EPS, Array, Numbers
from steepest._backend.machine import memory
from steepest._fitted.fitted import Fitted
from steepest._fitted.penalty import Penalty
from steepest._inputs.dataset import Dataset
from steepest._inputs.encoding import Design
from steepest._jobs.candidates import Candidates, Grid, error_rounding
from steepest._jobs.fold_labels import check_fold_limit
from steepest._report.fit_warnings import warn_of_dependence
from steepest._report.table import counted
from steepest._solvers.algebra import QR_MATRICES
from steepest._solvers.gram import Gram
from steepest._solvers.least_squares import least_squares
from steepest._solvers.options import SolverOptions
from steepest._solvers.penalties import deviations
from steepest._solvers.problem import Problem
from steepest._solvers.selection.folds import held_out_errors, training_grams
from steepest._solvers.selection.path import penalty_path
from steepest._solvers.shifted_basis import Basis, substitution
from steepest._solvers.span import Span

_GRAMS_PER_FOLD = 4  # its own, the sums before and after it, and the sum of those
_COPIES_OF_A_PATH = 8  # that solving and scoring hold at their peak


class Features(NamedTuple):
    """What the Grams are of. Terms are listed by degree, so a lower degree has the first ones."""

    design: Design
    basis: Basis | None
    intercept: bool

    def up_to(self, degree: int) -> "Features":
        design, basis, intercept = self
        if design.terms is None or basis is None:
            return self
        terms = tuple(term for term in design.terms if sum(e for _, e in term) <= degree)
        basis = replace(basis, terms=Span(terms, intercept, design.dummies))
        return Features(replace(design, terms=terms), basis, intercept)

    def options(self, penalty: Penalty) -> SolverOptions:
        names = self.design.feature_names if penalty.bounds else ()
        return penalty.options(self.basis, self.intercept, names)

    def select(self, gram: Gram) -> Gram:
        """These features, from a Gram that may be of a higher degree."""
        if self.basis is None or (n := len(self.basis.terms)) == gram.features:
            return gram
        eps = np.broadcast_to(gram.eps, gram.features)[:n]
        return replace(gram.select(range(n)), eps=eps)


def check_room(features: int, targets: int, folds: int, candidates: Candidates) -> None:
    check_fold_limit(folds)
    grams = (_GRAMS_PER_FOLD * folds + QR_MATRICES) * features * (features + targets)
    path = candidates.size // len(candidates.degree) * targets * (features + targets + 1)
    needed = 8 * (grams + _COPIES_OF_A_PATH * path + candidates.size * folds)
    if needed > memory():
        raise MemoryError(
            f"{folds:,} folds of {features:,} features and {counted(candidates.size, 'candidate')} "
            f"need about {needed / 1e9:,.0f} GB, and this machine has {memory() / 1e9:,.0f} "
            "GB; use fewer of any of them"
        )


def search(
    folds: Sequence[Gram],
    features: Features,
    candidates: Candidates,
    penalty: Penalty,
    *,
    one_target: bool,
    dropped: int,
    data: Dataset | None = None,
) -> Selection:
    """`penalty` has the bounds and `standardize`. `data` are not yet expanded to their terms."""
    if len(folds) < 2:
        raise ValueError("folds must have at least two different labels among the rows to fit")
    options = features.options(penalty)

    def at(degree: int) -> tuple[Features, Penalty]:
        if degree == max(candidates.degree):
            return features, penalty
        lower = features.up_to(degree)
        n = len(lower.design.feature_names)
        bounds = options.bounds and (options.bounds[0][:n], options.bounds[1][:n])
        return lower, penalty._replace(bounds=bounds)

    training, total = training_grams(folds)
    rounding = error_rounding(total)
    grid = candidates.grid(total, options)
    errors = np.vstack([_errors(training, folds, grid, *at(d)) for d in candidates.degree])
    best = grid.best(errors.mean(axis=1), rounding)
    degree, ridge, lasso = (values[best].item() for values in grid.combinations())
    features, penalty = at(degree)
    total, options = features.select(total), features.options(penalty)
    along = np.broadcast_arrays(*path_of(grid, ridge, lasso))
    path = _user_path(total, features.basis, options, *along)
    sizes = deviations(total, options.M)
    penalty = penalty._replace(ridge=ridge, lasso=lasso)
    solution = least_squares(_problem(total, features, data), features.options(penalty))
    design, basis, intercept = features
    fitted = Fitted(design, basis, solution, penalty, intercept, one_target, dropped)
    warn_of_dependence(fitted)
    model = Model(fitted)
    return Selection(model, grid, errors, best, path[:, 0] if one_target else path, sizes)


def _errors(
    training: Sequence[Gram], folds: Sequence[Gram], grid: Grid, features: Features, fixed: Penalty
) -> Array:
    """(ridges × lassos, folds): the mean over the targets."""
    options = features.options(fixed)
    _, ridges, lassos = grid._replace(degree=grid.degree[:1]).combinations()
    errors = np.empty((len(ridges), len(folds)))
    for j, (others, fold) in enumerate(zip(training, folds, strict=True)):
        thetas = _path(features.select(others), options, ridges, lassos)
        errors[:, j] = held_out_errors(features.select(fold), thetas).mean(axis=1)
    return errors


def _path(gram: Gram, options: SolverOptions, ridges: Numbers, lassos: Numbers) -> Array:
    """Solved from the largest penalties down, so that each fit starts near its answer."""
    order = np.lexsort((-lassos, -ridges))
    return penalty_path(gram, options, ridges[order], lassos[order])[np.argsort(order)]


def _user_path(
    gram: Gram, basis: Basis | None, options: SolverOptions, ridges: Numbers, lassos: Numbers
) -> Array:
    """(L, k, n). A lasso or bounds are solved on the user's own terms, to keep zeros exact."""
    if basis is None or basis.scale is None or basis.shift is None or options.M is None:
        return _path(gram, options, ridges, lassos)[..., :-1]
    coef = np.empty((len(ridges), len(gram.corner), gram.features))
    if (smooth := (lassos == 0) & (options.bounds is None)).any():
        coef[smooth] = _path(gram, options, ridges[smooth], lassos[smooth])[..., :-1] @ options.M.T
    if (rest := ~smooth).any():
        S = substitution(basis.terms, 1 / basis.scale, -basis.shift / basis.scale)
        unshifted = replace(gram.transform(S[:-1, :-1], S[-1, :-1]), eps=EPS)
        coef[rest] = _user_path(
            unshifted, None, options._replace(M=None), ridges[rest], lassos[rest]
        )
    return coef


def _problem(gram: Gram, features: Features, data: Dataset | None) -> Problem:
    if data is None:
        return Problem.of(gram)
    if features.basis is not None:
        data = data.with_features(features.basis.expand_to_fit(data.X))
    return Problem(data, gram)
