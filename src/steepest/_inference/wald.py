"""Wald's F test of linear restrictions R θ = q on the coefficients in the user's units.

R cov(θ) R' is never formed: it would lose twice the digits that X does, and far more for raw
powers. The restrictions are taken to the fitted basis and made orthonormal, first there and then in
whitened coordinates. The statistic is then a squared length.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.linalg

from steepest._backend import Array, Numbers
from steepest._cached import cached_property
from steepest._inference.inference import Inference
from steepest._inference.statistics import complement, row_norms
from steepest._solvers import tolerances


class Restriction(NamedTuple):
    """Σ factor × coefficient = value. The intercept has the index after the last feature."""

    factors: Mapping[int, float]
    value: float = 0.0

    @property
    def is_zero(self) -> bool:
        """Whether it says that one coefficient is zero."""
        return len(self.factors) == 1 and not self.value


def zeros(indexes: Iterable[int]) -> list[Restriction]:
    return [Restriction({j: 1.0}) for j in indexes]


class Outcome(NamedTuple):
    fvalue: Array  # (k,)
    df: int
    why_undefined: str | None = None  # for any of the targets


class Effect(NamedTuple):
    """A row of an analysis of variance."""

    outcome: Outcome
    norm: Array  # (k,): the root of the sum of squares, in the solver's weights


class _Departure(NamedTuple):
    """How far the fit is from some restrictions."""

    directions: Array  # (q, r): orthonormal, in whitened coordinates
    distance: Array  # (k, r): along each, in the units of y

    def besides(self, inner: Array) -> "_Departure":
        """What is at right angles to some directions among these."""
        if not inner.size:
            return self
        added = complement(self.directions.T @ inner)
        return _Departure(self.directions @ added, self.distance @ added)


@dataclass(frozen=True)
class Wald:
    """Tests on one fit. The restrictions of each must be independent."""

    fit: Inference

    def test(self, restrictions: Sequence[Restriction]) -> Outcome:
        """Test the `restrictions` together.

        To set coefficients to zero is to leave features out. If some are redundant, that is tested
        with the degrees of freedom by which the rank falls.
        """
        fit = self.fit
        if fit.why_no_stderr:
            return self._undefined(len(restrictions), fit.why_no_stderr)
        restrictions = [each for each in restrictions if not self._holds_already(each)]
        if not restrictions:
            return self._undefined(0, "the features were dropped as redundant")
        null = fit.whitening.null_for(j for each in restrictions for j in each.factors)
        are_zeros = all(each.is_zero for each in restrictions)
        if not are_zeros and are_moved(*self.in_fitted_basis(restrictions), null).any():
            why = "it rests on redundant features, so the data cannot estimate it"
            return self._undefined(len(restrictions), why)
        return self._outcome(self._departure(restrictions, null))

    def _holds_already(self, restriction: Restriction) -> bool:
        return restriction.is_zero and all(map(self.fit.whitening.is_dropped, restriction.factors))

    def along(self, directions: Array) -> Outcome:
        """Test that the fit has no part along orthonormal directions in whitened coordinates."""
        return self._outcome(self._departure_along(directions))

    def effect(
        self, restrictions: Sequence[Restriction], given: Sequence[Restriction] = ()
    ) -> Effect:
        """What the fit loses by the `restrictions`, once those `given` hold. All values are zero.

        Only the combinations that the data determine count, whichever features were dropped.
        """
        if self.fit.why_no_inverse:
            return self._no_effect(len(restrictions), self.fit.why_no_inverse)
        null = self.fit.whitening.null
        inner = self._departure(given, null).directions if given else None
        return self._effect(self._departure([*restrictions, *given], null), inner)

    def in_turn(self, groups: Sequence[Sequence[int]]) -> list[Effect]:
        """What each group of features adds to those before it. The groups hold all the features.

        The later groups may well matter, so a robust test is of the very contrast whose square is
        the sum of squares, and does not take their coefficients for zero.
        """
        if why := self.fit.why_no_inverse:
            return [self._no_effect(len(group), why) for group in groups]
        steps = self._steps_at_once if self._keeps_order(groups) else self._steps_one_by_one
        return [self._effect(step) for step in steps(groups[::-1])][::-1]

    def _keeps_order(self, groups: Sequence[Sequence[int]]) -> bool:
        """Whether the first so many groups span the same in the fitted basis as in the user's."""
        M = self.fit.whitening.to_user
        if M is None:
            return True
        place = np.full(len(M), -1)  # the intercept comes first
        for at, group in enumerate(groups):
            place[list(group)] = at
        return not M[place[:, None] > place].any()

    def _steps_at_once(self, last_first: Sequence[Sequence[int]]) -> Iterator[_Departure]:
        """One QR, of the root's rows for the features that the earlier ones do not span."""
        order = [j for group in last_first for j in group]
        root, null = self._root[order], self._null[order]
        spanned = _first_independent_rows(null)
        if spanned.any():  # move along the null directions until those coefficients are zero
            root = root - null @ np.linalg.solve(null[spanned], root[spanned])
        directions = np.linalg.qr(root[~spanned].T)[0]
        group_of = np.repeat(range(len(last_first)), list(map(len, last_first)))[~spanned]
        for at in range(len(last_first)):
            yield self._departure_along(directions[:, group_of == at])

    def _steps_one_by_one(self, last_first: Sequence[Sequence[int]]) -> Iterator[_Departure]:
        left_out: list[Restriction] = []
        inner = self._root[:0].T
        for group in last_first:
            left_out += zeros(group)
            whole = self._departure(left_out, self.fit.whitening.null)
            yield whole.besides(inner)
            inner = whole.directions

    def _effect(self, whole: _Departure, inner: Array | None = None) -> Effect:
        own = whole if inner is None else whole.besides(inner)
        norm = row_norms(own.distance)
        if self.fit.why_no_stderr:
            return Effect(self._undefined(own.distance.shape[1], self.fit.why_no_stderr), norm)
        is_robust = self.fit.robust is not None
        return Effect(self._outcome(whole, inner) if is_robust else self._outcome(own), norm)

    def _no_effect(self, df: int, why: str) -> Effect:
        return Effect(self._undefined(df, why), np.full(self.fit.targets, np.nan))

    def _outcome(self, whole: _Departure, inner: Array | None = None) -> Outcome:
        """For what is in `whole` besides the directions `inner`."""
        fit = self.fit
        why: str | None
        inner = whole.directions[:, :0] if inner is None else inner
        df = whole.directions.shape[1] - inner.shape[1]
        if df <= 0:
            return self._undefined(0, "the features are redundant, and add nothing to the others")
        if fit.robust is None:
            distance = whole.besides(inner).distance
            squares = np.square(distance / fit.test_sigma[:, None]).sum(axis=1)
        elif why := self._why_not_robust(whole.directions):
            return self._undefined(df, why)
        else:
            squares = self._robust_squares(whole, inner)
        why = None
        if fit.perfect.any():
            why = "the fit is perfect, and its residuals are only rounding"
        elif np.isnan(squares).any():
            why = "the robust covariance is singular"
        return Outcome(squares / df, df, why)

    def _undefined(self, df: int, why: str) -> Outcome:
        return Outcome(np.full(self.fit.targets, np.nan), df, why)

    def _why_not_robust(self, directions: Array) -> str | None:
        fit = self.fit
        assert fit.robust is not None
        if fit.clusters and directions.shape[1] >= min(fit.clusters):
            return "it needs more clusters than the coefficients that it tests"
        error = fit.whitening.leverage_error
        if fit.has_lone_rows and fit.robust.rests_on_lone_rows(directions, error).any():
            return "it rests on a row of leverage 1"
        return None

    def _robust_squares(self, whole: _Departure, inner: Array) -> Array:
        """Wald's statistic for what in `whole` is uncorrelated with the directions `inner`."""
        assert self.fit.robust is not None
        U, least = whole.directions, self.fit.least_error
        sandwich = self.fit.robust._replace(g=whole.distance @ U.T / self.fit.test_sigma[:, None])
        squares = np.full(self.fit.targets, np.nan)
        for target in np.flatnonzero(~self.fit.perfect).tolist():
            squares[target] = sandwich.wald(target, U, least)
            if inner.size and not np.isnan(squares[target]):
                S = sandwich.roots[target]
                squares[target] = sandwich.wald(target, U @ complement(U.T @ S @ (S.T @ inner)))
        return squares

    def _departure_along(self, directions: Array) -> _Departure:
        return _Departure(directions, self.fit.whitening.coefficients @ directions)

    def _departure(self, restrictions: Sequence[Restriction], null: Array) -> _Departure:
        """If the directions `null` move any of them, all their values must be zero."""
        C, sizes = self.in_fitted_basis(restrictions)
        values = np.array([each.value for each in restrictions])
        used, Q, values = _orthonormal(C / self._norms, values)
        if are_moved(C, sizes, null).any():  # keep the combinations that no null direction moves
            V, cosines, _ = np.linalg.svd(Q.T @ self._null[used])
            Q = Q @ V[:, max(1, np.count_nonzero(cosines > tolerances.ESTIMABLE)) :]
            values = np.zeros(Q.shape[1])
        directions, triangle = np.linalg.qr(self._root[used].T @ Q)
        gaps = self._theta[:, used] @ Q - values
        if gaps.size:
            gaps = scipy.linalg.solve_triangular(triangle, gaps.T, "T", check_finite=False).T
        return _Departure(directions, gaps)

    def in_fitted_basis(self, restrictions: Sequence[Restriction]) -> tuple[Array, Array]:
        """R on the solver's slopes and on its value at the centre; and the sizes of R's terms."""
        fit = self.fit.whitening
        named = sorted({j for each in restrictions for j in each.factors})
        R = np.zeros((len(restrictions), fit.features + 1))
        for row, each in zip(R, restrictions, strict=True):
            row[list(each.factors)] = list(each.factors.values())
        C, sizes = R, np.abs(R)
        if fit.to_user is not None:
            M = fit.to_user[named]
            C, sizes = R[:, named] @ M, sizes[:, named] @ np.abs(M)
        centre = fit.centre[: fit.features]
        if fit.to_user is None and fit.solution.dependence:
            # A constant feature's slope is held at zero, unless the restriction names it.
            is_constant = np.isin(np.arange(fit.features), fit.solution.dependence.constant)
            centre = np.where(is_constant & (R[:, :-1] == 0), 0, centre)
        C[:, :-1] -= C[:, -1:] * centre
        sizes[:, :-1] += sizes[:, -1:] * np.abs(centre)
        return C, sizes

    # The rest are for centred columns of unit norm, so that no unit of measurement matters.

    @cached_property
    def _norms(self) -> Array:
        fit = self.fit.whitening
        norms = np.append(fit.norms[: fit.features], np.sqrt(fit.solution.weight))
        return np.where(norms > 0, norms, 1)

    @cached_property
    def _theta(self) -> Array:
        fit = self.fit.whitening
        return (
            np.column_stack([fit.solution.theta[:, :-1], fit.centre[fit.features :]]) * self._norms
        )

    @cached_property
    def _root(self) -> Array:
        """The root of the covariance of `_theta`, over σ."""
        fit = self.fit.whitening
        root = np.zeros((fit.features + 1, fit.size))
        root[:-1, : fit.T.shape[1]] = fit.slopes_root * self._norms[:-1, None]
        root[-1, fit.T.shape[1] :] = 1
        return root

    @cached_property
    def _null(self) -> Array:
        null = np.pad(self.fit.whitening.null, ((0, 1), (0, 0))) * self._norms[:, None]
        return np.linalg.qr(null)[0]


def are_moved(C: Array, sizes: Array, null: Array) -> Numbers:
    """Whether a null direction changes each of these restrictions in the fitted basis."""
    rounding = tolerances.ESTIMABLE * (sizes[:, :-1] @ np.abs(null))
    return np.asarray((np.abs(C[:, :-1] @ null) > rounding).any(axis=1))


def _orthonormal(C: Array, values: Array) -> tuple[Numbers, Array, Array]:
    """C a = values as Q' a[used] = the values returned, for an orthonormal Q.

    With sorted rows and pivoted columns, a QR keeps the digits of small rows (Cox and Higham).
    """
    largest = np.abs(C).max(axis=1)
    C, values = C / largest[:, None], values / largest
    sizes = np.abs(C).max(axis=0)
    used = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    Q, triangle, order = scipy.linalg.qr(C[:, used].T, mode="economic", pivoting=True)
    if values.any():
        values = scipy.linalg.solve_triangular(triangle, values[order], "T", check_finite=False)
    return used, Q, values


def _first_independent_rows(Q: Array) -> Numbers:
    """A mask of the rows of an orthonormal Q that the rows above them do not span."""
    chosen, left = np.zeros(len(Q), bool), Q.copy()
    for at, row in enumerate(left):
        if (length := np.linalg.norm(row)) > tolerances.ESTIMABLE:
            chosen[at], unit, below = True, row / length, left[at + 1 :]
            below -= np.outer(below @ unit, unit)
        if np.count_nonzero(chosen) == Q.shape[1]:
            break
    return chosen
