"""A factored Gram, and the corrected seminormal equations (Björck): θ -= T T' X'(X θ - y).

T comes from the factor. A bound on the error says whether a pass over the rows is needed.
"""

import copy
import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from steepest._backend import EPS, Array, DesignMatrix, Numbers
from steepest._backend.double_double import exact_predict
from steepest._cached import cached_property
from steepest._inputs.dataset import Dataset
from steepest._solvers.algebra import column_norms, invert_upper, product, triangular_root
from steepest._solvers.direct.own_ridges import OwnRidges
from steepest._solvers.gram import Gram
from steepest._solvers.options import SolverOptions
from steepest._solvers.refinement import (
    Centre,
    Gradient,
    Iterate,
    Step,
    in_groups,
    keeps_residual,
    promised_error,
)
from steepest._solvers.result import Dependence
from steepest._solvers.tolerances import (
    GRAM_ROUNDING,
    NEGLIGIBLE_ERROR,
    OBJECTIVE_ROUNDING,
    POWER_STEPS,
    PROMISED_ERROR,
    RESIDUAL_ROUNDING,
    SLOWEST_CONTRACTION,
    UNCHECKED_STEP,
)

_PLAIN_TARGETS = 6  # fewer do not repay packing the rows for a matrix product


class NullProjection(NamedTuple):
    """Removes from w its part in the null space, in the metric of the norm to be minimised."""

    basis: Array  # (n, d): the null vectors
    coordinates: Array  # (d, n): from w to its coordinates in that basis

    def __call__(self, w: Array) -> Array:
        return w - w @ self.coordinates.T @ self.basis.T


@dataclass(slots=True)
class Factor:
    """What Cholesky and QR both make of a Gram."""

    inverse_root: Array  # T, (n, rank), with T T' the inverse on the columns that are kept
    w: Array  # (k, n), the minimum-norm solution before refinement
    norms: Array  # (n,), of the columns as factored
    vif: Array  # (n,), the diagonal of the unit-scaled inverse
    solver: str
    dependence: Dependence | None = None
    projection: NullProjection | None = None
    # With a ridge for each target, all else is of the least ridge, and bounds the others' errors.
    own_ridges: OwnRidges | None = None

    def solve(self, g: Array) -> Array:
        """g T T', on the columns that are kept."""
        return product(product(g, self.inverse_root), self.inverse_root.T)

    def select(self, targets: Numbers) -> "Factor":
        own_ridges = self.own_ridges and self.own_ridges.select(targets)
        return replace(self, w=self.w[targets], own_ridges=own_ridges)

    def minimum_norm(self, w: Array) -> Array:
        """The equivalent coefficients of least norm."""
        return w if self.projection is None else self.projection(w)


class _Measured(NamedTuple):
    """A point that a pass has measured, with a row or an entry for each target."""

    theta: Array
    squares: Array  # of the residuals
    objective: Array  # those plus the penalty


class SeminormalRefinement:
    """θ = [w b] for each target, with a bound on its error.

    `error` bounds |X δθ| relative to the size of the terms of X θ. A coefficient's error is then
    at most that times the root of its entry on the inverse's diagonal.
    """

    def __init__(
        self, gram: Gram, mean: Array, norms: Array, factor: Factor, options: SolverOptions
    ) -> None:
        self.gram, self.mean, self.norms = gram, mean, norms
        self.factor, self.options = factor, options
        n, w = gram.features, factor.w
        theta = np.zeros((len(w), n + 1))
        theta[:, :n] = w
        if options.intercept:
            theta[:, n] = mean[n:] - product(w, mean[:n, None])[:, 0]
        self.point = Iterate(theta, Centre.of(gram, options.intercept))
        self.condition = math.sqrt(factor.vif.sum()) + 1
        self.error = GRAM_ROUNDING * self.condition
        self._last: _Measured | None = None
        self._prediction_change = np.zeros(len(w))  # |X δθ| of the last step

    @property
    def theta(self) -> Array:
        return self.point.theta

    def refine(self, data: Dataset, to_the_limit: bool) -> None:
        """Until every digit is right, or else until `PROMISED_ERROR` is kept."""
        if to_the_limit:
            return self._iterate(data, to_the_limit)
        # The Gram's entries round independently, so they do not all push one coefficient one way.
        self.error = min(self.error, GRAM_ROUNDING * self._inverse_root_norm())
        doubtful = self._doubtful()
        if not doubtful.any():
            return None
        plain = doubtful & self._plain_step_suffices(data, doubtful)
        if doubtful.all() and not plain.any():
            return self._iterate(data, to_the_limit)

        theta, squares = self.theta, self.residual_norm() ** 2
        # Copying out most of the targets would cost more than taking the rest along.
        taken = np.flatnonzero(plain) if plain.mean() < 1 / 2 else np.arange(len(plain))
        for group, rows in in_groups(data, taken):
            some, kept = self._select(group), plain[group]
            some._step_plainly(rows)
            theta[group[kept]] = some.theta[kept]
            squares[group[kept]] = some.residual_norm()[kept] ** 2
        for group, rows in in_groups(data, np.flatnonzero(doubtful & ~plain)):
            some = self._select(group)
            some._iterate(rows, to_the_limit)
            theta[group], squares[group] = some.theta, some.residual_norm() ** 2
        return self.point.settle(theta, squares)

    def _plain_step_suffices(self, data: Dataset, doubtful: Numbers) -> Numbers | bool:
        """The targets for which one step in plain float64, at an eighth of the cost, is enough.

        Its sums round at the size of the residuals, where the Gram's did at the size of the terms.
        """
        if doubtful.sum() < _PLAIN_TARGETS or isinstance(data.X, DesignMatrix):
            return False
        if self.factor.solver != "cholesky":
            return False
        terms, residual_norm = self._terms(), self.residual_norm()
        size = self._size(terms)
        doubt = math.sqrt(self.error) * size  # of a residual norm from the Gram
        error = self.error * (residual_norm + doubt + self._contraction() * size)
        suffices = ~self._breaks_promise(error + RESIDUAL_ROUNDING * size, terms)
        if self.options.residual_norms:
            suffices &= PROMISED_ERROR * (residual_norm - doubt) >= RESIDUAL_ROUNDING * size
        return suffices if (suffices & doubtful).sum() >= _PLAIN_TARGETS else False

    def _step_plainly(self, data: Dataset) -> None:
        target_shift = self.mean[self.gram.features :] * self.options.intercept
        gradient = self.point.measure_plainly(data, target_shift)
        self.point.move(self._newton_step(gradient, self._penalty()[0]), gradient)

    def _inverse_root_norm(self) -> float:
        """An estimate of 1 / σ_min of the unit-scaled columns, by the power method."""
        factor = self.factor
        if not factor.inverse_root.size:
            return 1.0
        # The column of the inverse that has the largest diagonal entry, and one of no structure.
        v = np.cos(np.arange(1.0, len(factor.vif) + 1) ** 2)
        v = np.stack([v / np.linalg.norm(v), np.arange(len(v)) == factor.vif.argmax()])
        for _ in range(POWER_STEPS):
            v = factor.solve(v * factor.norms) * factor.norms
            growth = np.linalg.norm(v, axis=1, keepdims=True)
            v /= np.where(growth > 0, growth, 1)
        return math.sqrt(max(growth.max(), 1))

    def _select(self, targets: Numbers) -> "SeminormalRefinement":
        """For these targets alone. Of its Gram, only the features may be read."""
        n = self.gram.features
        some, columns = copy.copy(self), np.append(np.arange(n), n + targets)
        some.point = Iterate(self.theta[targets], self.point.centre)
        some.factor = self.factor.select(targets)
        some.mean, some.norms = self.mean[columns], self.norms[columns]
        return some

    def _iterate(self, data: Dataset, to_the_limit: bool) -> None:
        point, unchecked = self.point, UNCHECKED_STEP * self._target_sizes()

        def solve(gradient: Gradient) -> Step | None:
            assert gradient.squares is not None
            penalty, of_ridge = self._penalty()
            measured = _Measured(point.theta, gradient.squares, gradient.squares + of_ridge)
            if self._take_back(measured, unchecked):
                return None
            self._last = measured
            return self._newton_step(gradient, penalty)

        def is_done() -> bool:
            self._tighten_bound()
            return self._is_accurate(to_the_limit) and all(self._prediction_change <= unchecked)

        if not point.refine(lambda: point.measure(data), solve, is_done) and self._last:
            point.settle(self._last.theta, self._last.squares)

    def _take_back(self, current: _Measured, unchecked: Array) -> bool:
        """If any target's objective rose, settle on the better point for each, and say so."""
        if (previous := self._last) is None:
            return False
        allowed = previous.objective * (1 + OBJECTIVE_ROUNDING) + (EPS * unchecked) ** 2
        worse = ~(current.objective <= allowed)
        if not worse.any():
            return False
        theta = np.where(worse[:, None], previous.theta, current.theta)
        self.point.settle(theta, np.where(worse, previous.squares, current.squares))
        return True

    def _contraction(self) -> float:
        """The share of the error that a step may leave."""
        contraction = GRAM_ROUNDING * self.condition * (1 if self.gram.is_root else self.condition)
        return min(SLOWEST_CONTRACTION, contraction)

    def _tighten_bound(self) -> None:
        contraction = self._contraction()
        self.error *= contraction
        if self.error * self.condition > NEGLIGIBLE_ERROR:
            # The step just taken measures the error that there was.
            measured = float((self._prediction_change / self._size(self._terms())).max())
            self.error = min(self.error, contraction * measured)

    def _is_accurate(self, to_the_limit: bool) -> bool:
        if self.error * self.condition > NEGLIGIBLE_ERROR:
            return not (to_the_limit or self._doubtful().any())
        return True

    def refine_inverse(self, data: Dataset) -> None:
        """Win back the digits that standard errors lose to the condition. For small data only.

        X T should have orthonormal columns. Taken exactly, it shows how to correct T.
        """
        (X, _, weights), T = data.arrays, self.factor.inverse_root
        weights = np.ones(X.rows) if weights is None else weights
        counts, intercept = weights > 0, self.options.intercept
        intercepts = -(self.mean[: X.cols] @ T) * intercept
        Q = exact_predict(X.block()[counts], np.column_stack([T.T, intercepts])).T
        Q -= np.average(Q, axis=0, weights=weights[counts]) * intercept
        R = triangular_root(Q * np.sqrt(weights[counts, None]))
        self.factor.inverse_root = product(T, invert_upper(R))

    def residual_norm(self) -> Array:
        return (
            self._gram_residual_norm if self.point.squares is None else self.point.residual_norm()
        )

    @cached_property
    def _gram_residual_norm(self) -> Array:
        n, w, gram = self.gram.features, self.factor.w.T, self.gram
        of_targets = gram.matrix[:, n:]
        image = product(w.T, gram.matrix[:, :n].T).T
        image -= of_targets
        if gram.is_root:
            centred = np.hypot(column_norms(image), gram.corner)
        else:
            image -= of_targets
            centred = np.sqrt(np.maximum(gram.corner + np.einsum("ij,ij->j", image, w), 0))
        if self.options.intercept:
            return centred
        of_means: Array = math.sqrt(gram.weight) * (
            product(self.mean[None, :n], w)[0] - self.mean[n:]
        )
        return np.hypot(centred, of_means)

    def _penalty(self) -> tuple[Array | float, Array | float]:
        """The gradient of half the ridge's part of the objective, and that part."""
        M, w, own = self.options.M, self.point.high[:, :-1], self.factor.own_ridges
        if not self.options.ridge:
            return 0.0, 0.0
        coef = w if M is None else w @ M.T
        pull = (own.ridges if own else self.options.ridge) * coef
        return pull if M is None else pull @ M, (pull * coef).sum(axis=1)

    def _newton_step(self, gradient: Gradient, penalty: Array | float) -> Step:
        factor, options = self.factor, self.options
        downhill = -penalty - gradient.slopes
        slopes = (factor.own_ridges or factor).solve(downhill)
        if options.ridge and options.M is None and factor.dependence:
            slopes[:, factor.dependence.constant] = 0
        fall = (slopes * downhill).sum(axis=1)  # of the objective, with the ridge
        of_intercept = self.gram.weight * gradient.mean_residual**2
        self._prediction_change = np.sqrt(np.abs(fall + of_intercept))
        slopes = factor.minimum_norm(slopes)
        if options.ridge:
            fall += 2 * (slopes * penalty).sum(axis=1)
        return Step(slopes, fall)

    def _target_sizes(self) -> Array:
        n = self.gram.features
        if self.options.intercept:
            return self.norms[n:]
        return self.norms[n:] + math.sqrt(self.gram.weight) * np.abs(self.mean[n:])

    def _terms(self) -> Array:
        """(n, k), since a few features of many targets reduce quickest that way round."""
        w = self.factor.w if self.point.squares is None else self.theta[:, :-1]
        terms: Array = np.multiply(w.T, self.factor.norms[:, None], order="C")
        return np.abs(terms, out=terms)

    def _size(self, terms: Array) -> Array:
        size = np.hypot(np.sqrt(np.einsum("ij,ij->j", terms, terms)), self._target_sizes())
        return np.where(size > 0, size, 1)

    def _doubtful(self) -> Numbers:
        """The targets with a coefficient or a residual norm that may break the promise."""
        terms = self._terms()
        size = self._size(terms)
        doubtful = self._breaks_promise(self.error * size, terms)
        if self.options.residual_norms and self.point.squares is None:
            doubtful |= ~keeps_residual(self.residual_norm() / size, self.gram.is_root)
        return doubtful

    def _breaks_promise(self, error: Array, terms: Array) -> Numbers:
        """For each target, whether this error in X θ may be too much for some coefficient."""
        factor, options = self.factor, self.options
        largest = np.maximum(terms.max(axis=0), self.residual_norm())
        sensitivity = np.sqrt(factor.vif)
        if factor.dependence:
            sensitivity[list(factor.dependence.constant)] = 0

        # Most targets pass even if their most sensitive term is a small one.
        doubtful: Numbers = error * sensitivity.max() > promised_error(
            0, largest, options.to_float32
        )
        if doubtful.any():
            allowed = promised_error(terms[:, doubtful], largest[doubtful], options.to_float32)
            doubtful[doubtful] = (np.outer(sensitivity, error[doubtful]) > allowed).any(axis=0)
        if options.intercept:
            b = np.abs(self.theta[:, -1])
            allowed = promised_error(b, largest / math.sqrt(self.gram.weight), options.to_float32)
            doubtful |= self._intercept_error(error, terms) > allowed
        return doubtful

    def _intercept_error(self, error: Array, terms: Array) -> Array:
        factor, mean, n = self.factor, self.mean, self.gram.features
        root_leverage = np.linalg.norm(product(mean[None, :n], factor.inverse_root))
        bound: Array = error * (root_leverage + 1 / math.sqrt(self.gram.weight))
        if self.point.squares is None:  # it is still the rounded difference of the means
            per_term = np.abs(mean[:n]) / np.where(factor.norms > 0, factor.norms, 1)
            bound += EPS * (product(per_term[None], terms)[0] + np.abs(mean[n:]))
        return bound
