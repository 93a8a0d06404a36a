"""The job of cross-validation. A part is a Gram for each fold, and those score every candidate.

Only the chosen fit may read the rows again. But where rows in memory have so many features that
Grams are the long way round, a fold is a set of row weights.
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
from steepest._inputs.splits import Split, check_fold_limit
from steepest._jobs.candidates import Candidates, Grid, Rule, error_rounding, feature_deviations
from steepest._jobs.fitting import FitPart, Outline, read_chunk, solve_outline
from steepest._jobs.stream_state import StreamState, add, converted, reordered, states_by_code
from steepest._solvers.algebra import QR_MATRICES
from steepest._solvers.gram import Gram
from steepest._solvers.grams_by_code import grams_by_code
from steepest._solvers.options import SolverOptions
from steepest._solvers.plan import GRAMS_PER_FOLD
from steepest._solvers.problem import Problem
from steepest._solvers.selection.folds import (
    Folds,
    are_grams,
    check_rows_suffice,
    deal,
    falling,
    labelled_folds,
)
from steepest._solvers.selection.held_out import first_features, fits_on_rows
from steepest._solvers.selection.path import penalty_path
from steepest._solvers.selection.row_by_row import RowByRow
from steepest._solvers.shifted_basis import Basis, basis_for, substitution
from steepest._solvers.span import Span, shared_span

_COPIES_OF_A_PATH = 8  # that solving and scoring hold at their peak
_COPIES_OF_THE_ERRORS = 3  # while their standard errors are found


class Choice(NamedTuple):
    """`Selection` says what these are."""

    fitted: Fitted
    grid: Grid
    errors: Array
    best: int
    path: Array
    deviations: Array
    choose: Rule


@dataclass(frozen=True, slots=True)
class FoldPart:
    job: "CrossValidationJob"
    labels: Key  # of the folds, sorted
    states: tuple[StreamState[Gram], ...]  # for each label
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
        merged: dict[int, StreamState[Gram]] = {}
        for code, state in zip(key.codes.tolist(), self.states + other.states, strict=True):
            merged[code] = add(merged[code], state) if code in merged else state
        states = tuple(merged[code] for code in sorted(merged))
        return FoldPart(self.job, key.distinct(), states, gaps)


class CrossValidationJob(NamedTuple):
    settings: DesignSettings  # at the highest degree
    candidates: Candidates
    dealt: int | None  # the number of folds, or None if the rows have labels
    penalty: Penalty  # with the bounds and `standardize`
    seed: int = 0
    choose: Rule = "best"

    @property
    def empty(self) -> FoldPart:
        return FoldPart(self, _numbered(np.arange(0)), (), Gaps())

    def read(self, X: Any, y: Any = None, weights: Any = None, **keys: Any) -> Dataset:
        return read_chunk(self.settings, None, X, y, weights, **keys)

    def reduce(self, data: Dataset) -> FoldPart:
        if not data.rows:
            return replace(self.empty, gaps=data.gaps)
        labels, codes = self._assign(data)
        self.check_room(_features(data), data.targets, len(labels.levels))
        states = states_by_code(data, codes, len(labels.levels))
        return FoldPart(self, labels, states, data.gaps)

    def finish(self, part: FoldPart | Dataset) -> Choice:
        """A `Dataset` is all the rows."""
        if isinstance(part, Dataset):
            return self._choose(*self._folds_of_rows(part), part)
        return self._choose(*self._folds_of_part(part), None)

    def on_splits(self, data: Dataset, splits: Sequence[Split]) -> Choice:
        outline, rows, is_shifted = self._prepared(data, len(splits))
        return self._choose(outline, Folds.of_splits(rows, splits, is_shifted), data)

    def row_by_row(self, data: Dataset) -> Choice:
        """Each row is left out in turn."""
        if data.rows < 2:
            raise ValueError(f"leave-one-out needs two rows, but there is {data.rows} to fit")
        self._check_memory(_features(data), data.targets, data.rows, kept=0)
        outline, rows, is_shifted = self._prepared(data, 1)
        return self._choose(outline, RowByRow(rows, is_shifted), data)

    def _assign(self, data: Dataset) -> tuple[Key, Numbers]:
        """The labels of the folds that these rows have, and each row's place among them."""
        if self.dealt:
            labels = _numbered(np.arange(min(self.dealt, data.rows)))
            codes = deal(data.X.rows, self.dealt, data.weights, self.seed)
        else:
            key = labelled_folds(data)
            labels, codes = key.distinct(), key.codes
        return labels, codes

    def _folds_of_rows(self, data: Dataset) -> tuple[Outline, Folds]:
        check_rows_suffice(self.dealt or 0, data.rows)
        labels, codes = self._assign(data)
        _check_two(count := len(labels.levels))
        outline, rows, is_shifted = self._prepared(data, count)
        if is_shifted or are_grams(rows, count):
            return outline, Folds.of_grams(grams_by_code(rows, codes, count))
        return outline, Folds.of_codes(rows, codes, count)

    def _prepared(self, data: Dataset, folds: int) -> tuple[Outline, Dataset, bool]:
        """Also the rows with their terms, and whether those are of shifted variables."""
        design, basis = data.design, None
        self.check_room(_features(data), data.targets, folds, by_grams=False)
        if design.terms is not None:
            span = shared_span(design.terms, data.schema.settings.intercept, design.dummies)
            basis = basis_for(data, span, ridge=0.0)
        outline, rows = Outline.of(data, basis), _expanded(data, basis)
        is_shifted = outline.options(self.penalty).M is not None
        if is_shifted or are_grams(rows, folds):
            self.check_room(rows.X.cols, data.targets, folds)
        return outline, rows, is_shifted

    def _folds_of_part(self, part: FoldPart) -> tuple[Outline, Folds]:
        whole = FitPart(reduce(add, part.states) if part.states else None, part.gaps)
        total = whole.with_rows()
        check_rows_suffice(self.dealt or 0, part.rows)
        outline, gram = whole.to_fit()
        self.check_room(gram.features, len(gram.corner), len(part.states))
        _check_two(len(part.states))
        grams = [_coded_like(state, total, outline.design) for state in part.states]
        return outline, Folds.of_grams(grams)

    def _choose(self, outline: Outline, folds: Folds | RowByRow, data: Dataset | None) -> Choice:
        """`data` are not yet expanded to their terms."""
        options, rounding = outline.options(self.penalty), error_rounding(folds.whole)
        grid = self.candidates.grid(folds.whole, options)
        at_degree = partial(self._lowered, outline, options)
        degrees = self.candidates.degree
        # The highest comes first, so that a request which is too large is refused at once.
        each = {d: _errors(folds, grid, *at_degree(d)) for d in sorted(set(degrees), reverse=True)}
        errors = np.vstack([each[d] for d in degrees]) if len(degrees) > 1 else each[degrees[0]]
        best = grid.chosen(errors, rounding, self.choose)
        degree, ridge, lasso = (values[best].item() for values in grid.combinations())

        outline, penalty = at_degree(degree)
        options, rows = outline.options(penalty), data and _expanded(data, outline.basis)
        if folds.by_grams:
            total = _select(folds.whole.gram, outline)
            problem = Problem(rows, total)
            path = _user_path(total, outline.basis, options, *grid.path_through(ridge, lasso))
        else:
            problem = Problem(rows)
            path = _path_on_rows(problem, options, *grid.path_through(ridge, lasso))
        sizes = feature_deviations(problem, options)
        fitted = solve_outline(outline, problem, penalty._replace(ridge=ridge, lasso=lasso))
        path = path[:, 0] if outline.one_target else path
        return Choice(fitted, grid, errors, best, path, sizes, self.choose)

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

    def check_room(self, features: int, targets: int, labels: int, by_grams: bool = True) -> None:
        check_fold_limit(folds := self.dealt or labels)
        self._check_memory(features, targets, folds, kept=folds * by_grams)

    def _check_memory(self, features: int, targets: int, folds: int, kept: int) -> None:
        """So many of the folds are `kept` as Grams."""
        candidates = self.candidates
        grams = (GRAMS_PER_FOLD * kept + QR_MATRICES) * features * (features + targets)
        path = candidates.size // len(candidates.degree) * targets * (features + 2)
        held = grams + _COPIES_OF_A_PATH * path if kept else path
        needed = 8 * (held + _COPIES_OF_THE_ERRORS * candidates.size * folds)
        if needed > memory():
            many = f", {targets:,} targets" * (targets > 1)
            raise MemoryError(
                f"{folds:,} folds of {features:,} features{many} and {candidates.size:,} "
                f"candidate{'s' * (candidates.size > 1)} need about {needed / 1e9:,.0f} GB, and "
                f"this machine has {memory() / 1e9:,.0f} GB; use fewer of any of them"
            )


def _check_two(labels: int) -> None:
    if labels < 2:
        raise ValueError("folds must have at least two different labels among the rows to fit")


def _features(data: Dataset) -> int:
    return len(data.design.terms or ()) or data.X.cols


def _numbered(folds: Numbers) -> Key:
    return Key.of_levels("folds", folds)


def _expanded(data: Dataset, basis: Basis | None) -> Dataset:
    return data if basis is None else basis.expand_rows(data)


def _coded_like(fold: StreamState[Gram], total: StreamState[Gram], design: Design) -> Gram:
    """A fold's Gram in the features of all the rows."""
    gram = converted(reordered(fold, total.schema), total.schema, total.variables)
    _, coded = replace(total, gram=gram).coded(design)
    return coded


def _select(gram: Gram, outline: Outline) -> Gram:
    """The outline's features, from a Gram that may be of a higher degree."""
    return gram if outline.basis is None else first_features(gram, len(outline.basis.terms))


def _errors(folds: Folds | RowByRow, grid: Grid, outline: Outline, fixed: Penalty) -> Array:
    """(ridges × lassos, folds): the mean over the targets."""
    options = outline.options(fixed)
    _, ridges, lassos = grid._replace(degree=grid.degree[:1]).combinations()
    features = len(outline.basis.terms) if outline.basis else folds.whole.question(options).features
    return folds.errors(features, options, ridges, lassos)


def _path(gram: Gram, options: SolverOptions, ridges: Numbers, lassos: Numbers) -> Array:
    order = falling(ridges, lassos)
    return penalty_path(gram, options, ridges[order], lassos[order])[np.argsort(order)]


def _path_on_rows(
    problem: Problem, options: SolverOptions, ridges: Numbers, lassos: Numbers
) -> Array:
    """(L, k, n). The zeros of features that never enter are not written, and take no memory."""
    data, order = problem.rows, falling(ridges, lassos)
    coef = np.zeros((len(order), data.targets, data.X.cols))
    for at, columns, thetas in fits_on_rows(problem, options, ridges[order], lassos[order]):
        coef[np.ix_(order[at], np.arange(data.targets), columns)] = thetas[..., :-1]
    return coef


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
