"""One split: the errors on its test rows of the fits to its training rows."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple, TypeAlias

import numpy as np

from steepest._backend import Array, Numbers, View, backend
from steepest._backend.double_double import exact_predict
from steepest._cached import cached_property
from steepest._inputs.dataset import Dataset, weight_unit
from steepest._solvers.active_set.penalised import user_system
from steepest._solvers.active_set.working_set import select_columns
from steepest._solvers.algebra import product
from steepest._solvers.gram import Gram
from steepest._solvers.gram_passes import form_gram
from steepest._solvers.grams_by_code import rows_of
from steepest._solvers.least_squares import least_squares
from steepest._solvers.options import SolverOptions
from steepest._solvers.plan import Solver, ridges_solver
from steepest._solvers.problem import Problem
from steepest._solvers.selection.path import penalty_path, ridges_in, sparse_path
from steepest._solvers.selection.ridge_path import RidgeSpectrum, singular_vectors_pay
from steepest._solvers.selection.ridge_rows import (
    Found,
    RowProducts,
    ridges_by_columns,
    ridges_by_lanczos,
)
from steepest._solvers.streaming import chunk_gram

SharedProducts: TypeAlias = dict[int, RowProducts]  # by the number of features
KnownProducts: TypeAlias = Callable[[], Gram | None]  # of the training rows, if had more cheaply

_RESIDUAL_NUMBERS = 1 << 20  # that are held at a time, unless one fit has more


class GramFold(NamedTuple):
    training: Gram
    test: Gram

    @property
    def is_empty(self) -> bool:
        return not (self.training.rows and self.test.rows)

    @property
    def root_weight(self) -> float:
        """Of the training rows."""
        return self.training.root_weight

    @property
    def test_targets(self) -> Gram:
        """Its last columns are the targets of the test rows."""
        return self.test

    def first(self, features: int) -> "GramFold":
        return GramFold(*(first_features(gram, features) for gram in self))

    def errors(self, options: SolverOptions, ridges: Array, lassos: Array) -> Array:
        """(L, k): the weighted mean squared errors. The largest penalties should come first."""
        training, test = self
        n, k = training.features, len(training.corner)
        are_ridges = options.bounds is None and not lassos.any()
        if self.is_empty or not (are_ridges and singular_vectors_pay(n, len(ridges) * k)):
            return held_out_errors(test, penalty_path(training, options, ridges, lassos))
        errors = np.empty((len(ridges), k))
        safe, errors_of_safe = self._ridge_errors(options, ridges)
        errors[safe] = errors_of_safe
        if len(safe) < len(ridges):
            rest, problem = np.delete(np.arange(len(ridges)), safe), Problem(None, training)
            each = (options._replace(ridge=ridge, lasso=0.0) for ridge in ridges[rest].tolist())
            thetas = [least_squares(problem, own, coef_only=True).theta for own in each]
            errors[rest] = held_out_errors(test, np.array(thetas))
        return errors

    def _ridge_errors(self, options: SolverOptions, ridges: Array) -> tuple[Numbers, Array]:
        """The indexes of the well conditioned ridges, and their errors.

        The test rows act as n + 1 rows: their root, and their mean less the training rows' mean.
        So no intercept is formed, and nothing cancels against it.
        """
        training, test, n = self.training, self.test.as_root(), self.test.features
        system = user_system(training, options, None)
        spectrum = RidgeSpectrum.of(system, ridges_in(ridges, weight_unit(training.heaviest)))
        mean = test.shift + test.offset
        if options.intercept:
            mean = (test.shift - training.shift) + (test.offset - training.offset)
        rows = np.vstack([test.matrix / np.sqrt(test.weight), mean])
        X = rows[:, :n] if system.N is None else product(rows[:, :n], system.N)
        residuals = spectrum.times(X)
        residuals -= rows[:, None, n:]
        outside = np.square(test.corner / np.sqrt(test.weight))
        return spectrum.safe, np.einsum("ilk,ilk->lk", residuals, residuals) + outside


class RowFold:
    """The same, where each side is a count for every row."""

    def __init__(
        self,
        data: Dataset,
        training: Numbers,
        test: Numbers,
        shared: SharedProducts,
        known: KnownProducts = lambda: None,
    ) -> None:
        if data.weights is not None:
            training, test = training * (data.weights > 0), test * (data.weights > 0)
        self.data, self.training, self.test, self.shared = data, training, test, shared
        self.known = known

    @property
    def is_empty(self) -> bool:
        return not (self.training.any() and self.test.any())

    @property
    def root_weight(self) -> float:
        problem = self._problem
        assert problem.rows.weights is not None
        return float(np.sqrt(problem.rows.weights.sum())) * problem.unit

    @property
    def test_targets(self) -> Gram:
        return gram_of_targets(self._tested)

    def first(self, features: int) -> "RowFold":
        if features == self.data.X.cols:
            return self
        data = self.data.with_features(self.data.X.take_columns(0, features))
        return RowFold(data, self.training, self.test, self.shared)

    def errors(self, options: SolverOptions, ridges: Array, lassos: Array) -> Array:
        errors = np.empty((len(ridges), self.data.targets))
        left = np.ones(len(ridges), bool)
        smooth = _are_smooth(options, ridges, lassos)
        question = self._problem.question(options)
        by_products = ridges_solver(question, len(smooth)) is Solver.DUAL and len(smooth) > 0
        if by_products:
            for i, residuals in self._ridge_residuals(options, ridges[smooth]):
                errors[smooth[i]], left[smooth[i]] = self._mean_squares(residuals), False
        rest = np.flatnonzero(left)
        for at, columns, thetas in fits_on_rows(
            self._problem, options, ridges[rest], lassos[rest], not by_products, self.known
        ):
            errors[rest[at]] = self._errors_of(columns, thetas)
        return errors

    @cached_property
    def _problem(self) -> Problem:
        return Problem(counted(self.data, self.training))

    @cached_property
    def _tested(self) -> Dataset:
        data = counted(self.data, self.test) if self.test.max() > 1 else self.data
        return rows_of(data, np.flatnonzero(self.test)).ordinary

    def _ridge_residuals(self, options: SolverOptions, ridges: Array) -> Found:
        """The splits share the rows' products, unless each has its own scale or its own rows."""
        data, problem = self.data, self._problem
        if problem.unit != data.unit:
            return iter(())
        used = (self.training + self.test) > 0
        if options.standardize or 2 * np.count_nonzero(used) < data.rows:
            scale = problem.ridge_scale(options._replace(ridge=1.0))
            products = RowProducts(counted(data, used).ordinary, options.intercept, scale)
        else:
            if data.X.cols not in self.shared:
                self.shared[data.X.cols] = RowProducts(data.ordinary, options.intercept)
            products = self.shared[data.X.cols]
        return products.residuals(self.training, self.test, ridges_in(ridges, problem.unit))

    def _errors_of(self, columns: Numbers, thetas: Array) -> Array:
        X, Y, _ = self._tested.arrays
        if not len(columns):
            return self._mean_squares(thetas[..., -1] - Y.reshape(X.rows, 1, -1))
        if len(columns) < X.cols:
            X = select_columns(X, columns)
        fits, k, _ = thetas.shape
        errors, step = np.empty((fits, k)), max(1, _RESIDUAL_NUMBERS // (X.rows * k))
        for begin in range(0, fits, step):
            some = thetas[begin : begin + step].reshape(-1, X.cols + 1)
            fitted, _ = backend().predict(X, some[:, :-1].copy(), some[:, -1].copy())
            residuals = fitted.reshape(X.rows, -1, k) - Y.reshape(X.rows, 1, k)
            errors[begin : begin + step] = self._mean_squares(residuals)
        return errors

    def _mean_squares(self, residuals: Array) -> Array:
        means: Array = np.average(np.square(residuals), axis=0, weights=self._tested.weights)
        return means


Fold: TypeAlias = GramFold | RowFold


def fits_on_rows(
    problem: Problem,
    options: SolverOptions,
    ridges: Array,
    lassos: Array,
    together: bool = True,
    known: KnownProducts = lambda: None,
) -> Iterator[tuple[Numbers, Numbers, Array]]:
    """Some fits at a time, each by the cheapest way that keeps its digits.

    Their indexes come with the features that they use and their θ, as from `sparse_path`.
    With `together`, the ridges may share one matrix.
    """
    left, features = np.ones(len(ridges), bool), np.arange(problem.rows.X.cols)
    smooth = _are_smooth(options, ridges, lassos)
    solver = ridges_solver(problem.question(options), len(smooth))
    if together and len(smooth):
        found = _ridges(problem, options, ridges[smooth], solver, known)
        step = max(1, _RESIDUAL_NUMBERS // (problem.rows.targets * (len(features) + 1)))
        while some := dict(islice(found, step)):
            at = smooth[list(some)]
            left[at] = False
            yield at, features, np.array(list(some.values()))

    alone = left & (lassos == 0) & (options.bounds is None)
    if solver is Solver.GRAM and alone.sum() > 1:
        alone[:] = False  # an accurate root serves them all
    if alone.any():
        kept = Problem(_rows_with_weight(problem))
        for i in np.flatnonzero(alone).tolist():
            own = options._replace(ridge=ridges_in(ridges[i], problem.unit).item())
            yield np.array([i]), features, least_squares(kept, own, coef_only=True).theta[None]
    if len(rest := np.flatnonzero(left & ~alone)):
        if not problem.without_gram(options, len(rest)):
            if (gram := known()) is None or not gram.is_well_conditioned():
                gram = chunk_gram(_rows_with_weight(problem))
            problem = Problem(problem.data, replace(gram, heaviest=problem.heaviest))
        yield rest, *sparse_path(problem, options, ridges[rest], lassos[rest])


def _ridges(
    problem: Problem,
    options: SolverOptions,
    ridges: Array,
    solver: Solver | None,
    known: KnownProducts,
) -> Found:
    ridges = ridges_in(ridges, problem.unit)
    if solver is Solver.GRAM:
        return ridges_by_columns(known() or form_gram(_rows_with_weight(problem)), options, ridges)
    scale = problem.ridge_scale(options._replace(ridge=1.0))
    if solver is None:
        return ridges_by_lanczos(_rows_with_weight(problem), options.intercept, scale, ridges)
    return RowProducts(problem.rows, options.intercept, scale).thetas(ridges)


def _are_smooth(options: SolverOptions, ridges: Array, lassos: Array) -> Numbers:
    """The indexes of the fits that have a ridge and nothing else."""
    return np.flatnonzero((ridges > 0) & (lassos == 0) & (options.bounds is None))


def _rows_with_weight(problem: Problem) -> Dataset:
    """Its weights are in the problem's unit, and left out if they are all 1."""
    data = problem.rows
    if data.weights is None:
        return data
    X, Y, weights = rows_of(data, np.flatnonzero(data.weights)).arrays
    assert weights is not None
    return Dataset(X, Y, None if (weights == 1).all() else weights)


def counted(data: Dataset, counts: Numbers) -> Dataset:
    """Each row counts so many times."""
    weights = counts.astype(np.float64)
    return Dataset(data.X, data.Y, weights if data.weights is None else weights * data.weights)


def gram_of_targets(data: Dataset) -> Gram:
    return chunk_gram(data.with_features(View.of(np.empty((data.X.rows, 0)))))


def first_features(gram: Gram, n: int) -> Gram:
    if n == gram.features:
        return gram
    return replace(gram.select(range(n)), eps=np.broadcast_to(gram.eps, gram.features)[:n])


def held_out_errors(fold: Gram, thetas: Array) -> Array:
    """(L, k): the fold's weighted mean squared errors under (L, k, n + 1) slopes and intercepts.

    Each is the residuals' variance, as a sum of squares from the root, plus their squared mean.
    A fold without rows gives NaN.
    """
    n, (fits, k, _) = fold.features, thetas.shape
    if not fold.rows:
        return np.full((fits, k), np.nan)
    thetas = thetas.reshape(fits * k, n + 1)
    slopes, targets = thetas[:, :n], np.tile(np.arange(k), fits)
    root = fold.as_root()
    inside = product(root.matrix[:, :n], slopes.T) - root.matrix[:, n + targets]
    # The intercept cancels against the means of offset data, so that sum is exact.
    terms = np.column_stack([thetas, -fold.shift[n + targets]])
    mean = exact_predict(np.append(fold.shift[:n], 1)[None], terms)[:, 0]
    mean += slopes.dot(fold.offset[:n]) - fold.offset[n + targets]
    deviations = np.vstack([inside, root.corner[targets]]) / np.sqrt(fold.weight)
    errors: Array = np.square(deviations).sum(axis=0) + np.square(mean)
    return errors.reshape(fits, k)
