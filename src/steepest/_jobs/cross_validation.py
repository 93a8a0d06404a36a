"""The job of cross-validation. A part is a Gram for each fold, and those score every candidate.

Only the chosen fit may read the rows again.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from steepest._backend import EPS, Array, Numbers
from steepest._backend.machine import memory
from steepest._fitted.fitted import Fitted
from steepest._fitted.penalty import Penalty
from steepest._inputs.dataset import Dataset
from steepest._inputs.encoding import Design
from steepest._inputs.gaps import Gaps
from steepest._inputs.key import Key, joined
from steepest._inputs.schema import DesignSettings
from steepest._jobs.candidates import Candidates, Grid, error_rounding
from steepest._jobs.fitting import FitPart, Outline, read_chunk, solve_outline
from steepest._jobs.stream_state import StreamState, add, converted, reordered, state_of_chunk
from steepest._solvers.algebra import QR_MATRICES
from steepest._solvers.gram import Gram
from steepest._solvers.options import SolverOptions
from steepest._solvers.penalties import deviations
from steepest._solvers.problem import Problem
from steepest._solvers.selection.folds import (
    Folds,
    check_fold_limit,
    check_rows_suffice,
    deal,
    fold_grams,
    held_out_errors,
    labelled_folds,
)
from steepest._solvers.selection.path import penalty_path
from steepest._solvers.shifted_basis import Basis, choose_basis, substitution
from steepest._solvers.span import Span, shared_span

_GRAMS_PER_FOLD = 4  # its own, the sums before and after it, and the sum of those
_COPIES_OF_A_PATH = 8  # that solving and scoring hold at their peak


class Choice(NamedTuple):
    """`Selection` says what these are."""

    fitted: Fitted
    grid: Grid
    errors: Array
    best: int
    path: Array
    deviations: Array


@dataclass(frozen=True, slots=True)
class FoldPart:
    job: "CrossValidationJob"
    labels: Key  # of the folds, sorted
    states: tuple[StreamState, ...]  # for each label
    gaps: Gaps

    @property
    def rows(self) -> int:
        return sum(state.gram.rows for state in self.states)

    def __add__(self, other: "FoldPart") -> "FoldPart":
        gaps, labels = self.gaps.merge(other.gaps), other.labels
        if not (self.states and other.states):
            return replace(self if self.states else other, gaps=gaps)
        if count := self.job.dealt:  # the deal goes on where it stopped, so folds stay of one size
            labels = _numbered((labels.levels + self.rows) % count)
        key, gram = joined(self.labels, labels), other.states[0].gram
        self.job.check_room(gram.features, len(gram.corner), len(key.levels))
        merged: dict[int, StreamState] = {}
        for code, state in zip(key.codes.tolist(), self.states + other.states, strict=True):
            merged[code] = add(merged[code], state) if code in merged else state
        states = tuple(merged[code] for code in sorted(merged))
        return FoldPart(self.job, key.distinct(), states, gaps)


class CrossValidationJob(NamedTuple):
    settings: DesignSettings  # at the highest degree
    candidates: Candidates
    dealt: int | None  # the number of folds, or None if the rows have labels
    penalty: Penalty  # with the bounds and `standardize`

    @property
    def empty(self) -> FoldPart:
        return FoldPart(self, _numbered(np.arange(0)), (), Gaps())

    def read(self, X: Any, y: Any = None, weights: Any = None, **keys: Any) -> Dataset:
        return read_chunk(self.settings, None, X, y, weights, **keys)

    def reduce(self, data: Dataset) -> FoldPart:
        if not data.rows:
            return replace(self.empty, gaps=data.gaps)
        labels, codes = self._assign(data)
        folds = (data.take_rows(np.flatnonzero(codes == j)) for j in range(len(labels.levels)))
        states = tuple(state_of_chunk(data.schema, fold, None) for fold in folds)
        return FoldPart(self, labels, states, data.gaps)

    def finish(self, part: FoldPart | Dataset) -> Choice:
        """A `Dataset` is all the rows."""
        if isinstance(part, Dataset):
            return self._choose(*self._grams_of_rows(part), part)
        return self._choose(*self._grams_of_part(part), None)

    def _assign(self, data: Dataset) -> tuple[Key, Numbers]:
        """The labels of the folds that these rows have, and each row's place among them."""
        if self.dealt:
            labels = _numbered(np.arange(min(self.dealt, data.rows)))
            codes = deal(data.X.rows, self.dealt, data.weights)
        else:
            key = labelled_folds(data)
            labels, codes = key.distinct(), key.codes
        features = len(data.design.terms or ()) or data.X.cols
        self.check_room(features, data.targets, len(labels.levels))
        return labels, codes

    def _grams_of_rows(self, data: Dataset) -> tuple[Outline, list[Gram]]:
        check_rows_suffice(self.dealt or 0, data.rows)
        labels, codes = self._assign(data)
        design, basis = data.design, None
        if design.terms is not None:
            span = shared_span(design.terms, data.schema.settings.intercept, design.dummies)
            basis = choose_basis(data.X, span, data.ordinary.weights)
        grams = fold_grams(_expanded(data, basis), codes, len(labels.levels))
        return Outline.of(data, basis), grams

    def _grams_of_part(self, part: FoldPart) -> tuple[Outline, list[Gram]]:
        whole = FitPart(reduce(add, part.states) if part.states else None, part.gaps)
        total = whole.with_rows()
        check_rows_suffice(self.dealt or 0, part.rows)
        outline, gram = whole.to_fit()
        self.check_room(gram.features, len(gram.corner), len(part.states))
        return outline, [_coded_like(state, total, outline.design) for state in part.states]

    def _choose(self, outline: Outline, grams: Sequence[Gram], data: Dataset | None) -> Choice:
        """`data` are not yet expanded to their terms."""
        if len(grams) < 2:
            raise ValueError("folds must have at least two different labels among the rows to fit")
        options, folds = outline.options(self.penalty), Folds.of_grams(grams)
        rounding = error_rounding(folds.whole.gram)
        grid = self.candidates.grid(folds.whole.gram, options)
        at_degree = partial(self._lowered, outline, options)
        errors = np.vstack([_errors(folds, grid, *at_degree(d)) for d in self.candidates.degree])
        best = grid.best(errors.mean(axis=1), rounding)
        degree, ridge, lasso = (values[best].item() for values in grid.combinations())

        outline, penalty = at_degree(degree)
        total, options = _select(folds.whole.gram, outline), outline.options(penalty)
        path = _user_path(total, outline.basis, options, *grid.path_through(ridge, lasso))
        sizes = deviations(total, options.M)
        problem = Problem(data and _expanded(data, outline.basis), total)
        fitted = solve_outline(outline, problem, penalty._replace(ridge=ridge, lasso=lasso))
        return Choice(fitted, grid, errors, best, path[:, 0] if outline.one_target else path, sizes)

    def _lowered(
        self, outline: Outline, options: SolverOptions, degree: int
    ) -> tuple[Outline, Penalty]:
        """Terms are listed by degree, so a lower degree has the first ones, and their bounds."""
        design, basis = outline.design, outline.basis
        if degree == max(self.candidates.degree) or design.terms is None or basis is None:
            return outline, self.penalty
        terms = tuple(term for term in design.terms if sum(e for _, e in term) <= degree)
        basis = replace(basis, terms=Span(terms, outline.intercept, design.dummies))
        lower, n = replace(outline, design=replace(design, terms=terms), basis=basis), len(terms)
        bounds = options.bounds and (options.bounds[0][:n], options.bounds[1][:n])
        return lower, self.penalty._replace(bounds=bounds)

    def check_room(self, features: int, targets: int, labels: int) -> None:
        folds, candidates = self.dealt or labels, self.candidates
        check_fold_limit(folds)
        grams = (_GRAMS_PER_FOLD * folds + QR_MATRICES) * features * (features + targets)
        path = candidates.size // len(candidates.degree) * targets * (features + targets + 1)
        needed = 8 * (grams + _COPIES_OF_A_PATH * path + candidates.size * folds)
        if needed > memory():
            raise MemoryError(
                f"{folds:,} folds of {features:,} features and {candidates.size:,} "
                f"candidate{'s' * (candidates.size > 1)} need about {needed / 1e9:,.0f} GB, and "
                f"this machine has {memory() / 1e9:,.0f} GB; use fewer of any of them"
            )


def _numbered(folds: Numbers) -> Key:
    return Key.of_levels("folds", folds)


def _expanded(data: Dataset, basis: Basis | None) -> Dataset:
    return data if basis is None else basis.expand_rows(data)


def _coded_like(fold: StreamState, total: StreamState, design: Design) -> Gram:
    """A fold's Gram in the features of all the rows."""
    gram = converted(reordered(fold, total.schema), total.schema, total.variables)
    _, coded = replace(total, gram=gram).coded(design)
    return coded


def _select(gram: Gram, outline: Outline) -> Gram:
    """The outline's features, from a Gram that may be of a higher degree."""
    if outline.basis is None or (n := len(outline.basis.terms)) == gram.features:
        return gram
    eps = np.broadcast_to(gram.eps, gram.features)[:n]
    return replace(gram.select(range(n)), eps=eps)


def _errors(folds: Folds, grid: Grid, outline: Outline, fixed: Penalty) -> Array:
    """(ridges × lassos, folds): the mean over the targets."""
    options = outline.options(fixed)
    _, ridges, lassos = grid._replace(degree=grid.degree[:1]).combinations()
    errors = np.empty((len(ridges), len(folds)))
    for j, (training, test) in enumerate(folds):
        thetas = _path(_select(training, outline), options, ridges, lassos)
        errors[:, j] = held_out_errors(_select(test, outline), thetas).mean(axis=1)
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
