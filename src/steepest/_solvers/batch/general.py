"""One fit by the general solver, and its way into and out of the arrays of many."""

from collections.abc import Iterator
from dataclasses import fields
from itertools import accumulate, pairwise
from typing import Any, Literal, TypeAlias, TypeVar

import numpy as np

from steepest._backend import Array, Numbers
from steepest._backend.reference.small import SmallDependence
from steepest._inputs.dataset import Dataset
from steepest._solvers import tolerances
from steepest._solvers.algebra import gram_root
from steepest._solvers.batch.singular import null_space
from steepest._solvers.batch.solutions import (
    Details,
    Factors,
    FitStatistics,
    Solutions,
    are_unit_vectors,
)
from steepest._solvers.least_squares import least_squares
from steepest._solvers.options import SolverOptions
from steepest._solvers.result import Decay, Dependence, Solution
from steepest._solvers.shifted_basis import Basis, basis_for, substitution, user_theta
from steepest._solvers.span import Span

# "roots" are the details without the errors, and "details" are both.
Want: TypeAlias = Literal["coef", "stderr", "roots", "details"]
_Stacked = TypeVar("_Stacked", bound=Solutions | Factors)

_RUN_NUMBERS = 1 << 18  # in the roots of the fits whose statistics are found together


def solve_one(
    data: Dataset, span: Span | None, options: SolverOptions, with_null: bool = False
) -> tuple[Solution, Basis | None]:
    """What `fit` finds. `data.X` is not expanded, and at least one row must count.

    `with_null` asks for the `dependence` even of a fit of more features than rows.
    """
    basis = None if span is None else basis_for(data, span, options.ridge)
    if basis is not None:
        M = None if basis.to_user is None else basis.to_user[:-1, :-1]
        data, options = basis.expand_rows(data), options._replace(M=M)
    solution = least_squares(data, options)
    if with_null and solution.solver == "dual" and not options.ridge:
        solution.dependence = _dependence(null_space(data, options.intercept, solution.rank or 0))
    return solution, basis


def dependence_of(common: Array | None) -> SmallDependence:
    """What a pass needs to settle the fits that it has found singular."""
    return SmallDependence(
        common, tolerances.PLAINLY_SINGULAR, tolerances.GRAM_ROUNDING, tolerances.PROMISED_ERROR
    )


def empty_solutions(
    count: int,
    data: Dataset,
    span: Span | None,
    want: Want = "coef",
    weight_unit: float = 1.0,
    filled: bool = True,
) -> Solutions:
    """So many fits that have no rows. Of `data`, only the widths matter.

    Unless `filled`, the arrays of floats outside the details hold nothing yet.
    """
    unknown = _unknown if filled else lambda *shape: np.empty(shape)
    n, k = data.X.cols if span is None else len(span), data.targets
    # One block is given huge pages, where several would each fault on many small ones.
    widths = [k * (n + 1), k, k, 1, 1]
    ends = list(accumulate(count * width for width in widths))
    block = unknown(ends[-1])
    block[ends[-3] :] = 0
    theta, r2, residual_norm, rows, rank = (block[a:b] for a, b in pairwise([0, *ends]))
    return Solutions(
        theta=theta.reshape(count, k, n + 1),
        rows=rows.view(np.int64),
        rank=rank.view(np.int64),
        r2=r2.reshape(count, k),
        residual_norm=residual_norm.reshape(count, k),
        weight_unit=weight_unit,
        plain=np.zeros(count, bool),
        stderr=unknown(count, k, n + 1) if want in ("stderr", "details") else None,
        details=empty_details(count, data, span, weight_unit)
        if want in ("roots", "details")
        else None,
    )


def empty_details(
    count: int, data: Dataset, span: Span | None, weight_unit: float = 1.0
) -> Details:
    n, k = data.X.cols if span is None else len(span), data.targets
    return Details(
        theta=_unknown(count, k, n + 1),
        scale=None if span is None else np.ones((count, data.X.cols)),
        shift=None if span is None else np.zeros((count, data.X.cols)),
        weight=np.zeros(count),
        log_weights=np.zeros(count),
        uniform_weights=np.ones(count, bool),
        mean=_unknown(count, n + k),
        norms=_unknown(count, n + k),
        roots=_unknown(count, n, n),
        excess=np.zeros(count, np.int64),
        weight_unit=np.full(count, weight_unit),
    )


def part(solutions: Solutions, fits: slice | Numbers) -> Solutions:
    """Some of the fits. Those of a slice are in the same memory."""
    found = of_fits(solutions, fits)
    found.details = solutions.details and of_fits(solutions.details, fits)
    return found


def of_fits(whole: _Stacked, fits: slice | Numbers) -> _Stacked:
    values = ((field.name, getattr(whole, field.name)) for field in fields(whole))
    cut: dict[str, Any] = {name: v[fits] if isinstance(v, np.ndarray) else v for name, v in values}
    return type(whole)(**cut)


def placed(solutions: Solutions, places: Numbers, count: int) -> Solutions:
    """At these places among so many fits, of which the others have no rows."""
    if np.array_equal(places, np.arange(count)):
        return solutions
    sources = np.full(count, -1)
    sources[places] = np.arange(len(places))
    found, empty = part(solutions, sources), np.flatnonzero(sources < 0)
    found.rows[empty] = 0
    forget(found, found.details, empty)
    if found.undetermined is not None:
        found.undetermined[empty] = False
    return found


def in_runs(
    solutions: Solutions, span: Span | None
) -> Iterator[tuple[slice, Solutions, Details, Array | None]]:
    """Runs of fits that have details: where they are, the fits, their details, and their M."""
    step = max(1, _RUN_NUMBERS // solutions.theta.shape[2] ** 2)
    for begin in range(0, len(solutions.rows), step):
        some = part(solutions, run := slice(begin, begin + step))
        details, M = some.details, None
        assert details is not None
        if span is not None and details.scale is not None and details.shift is not None:
            M = substitution(span, details.scale, details.shift)
        yield run, some, details, M


def put(
    solutions: Solutions,
    i: int,
    solution: Solution,
    basis: Basis | None,
    options: SolverOptions,
    statistics: FitStatistics | None,
) -> None:
    """Fill in fit i, with whatever `solutions` has room for."""
    one = part(solutions, slice(i, i + 1))
    one.theta[0] = user_theta(solution, basis)
    one.rows[0] = solution.rows
    one.rank[0] = solution.rank or 0
    one.residual_norm[0] = solution.residual_norm * (solution.weight_unit / one.weight_unit)

    reads_roots = one.stderr is not None or one.details is not None or not options.intercept
    details = _details_of(solution, basis, reads_roots)
    if statistics is not None:
        M = None if basis is None or basis.to_user is None else basis.to_user[None]
        one.r2[:] = statistics.r2(one, details, M)
        if one.stderr is not None:
            one.stderr[:] = statistics.stderr(one, details, M)
    if one.details is not None:
        for field in fields(details):
            if (values := getattr(details, field.name)) is not None:
                getattr(one.details, field.name)[:] = values
    cap_ranks(one, options)


def cap_ranks(solutions: Solutions, options: SolverOptions) -> None:
    """A ridge gives every feature a column of the inverse root, however few the rows."""
    if options.ridge:
        excess = np.maximum(solutions.rank - np.maximum(solutions.rows - options.intercept, 0), 0)
        solutions.rank -= excess
        if solutions.details is not None:
            solutions.details.excess[:] = excess


def as_the_dual(fits: Solutions, factors: Factors | None, options: SolverOptions) -> None:
    """A fit of more features than rows has no inverse, and no ridge can raise its rank."""
    n = fits.features
    if n > 1 and len(wide := np.flatnonzero(fits.rows < n)):
        fits.rank[wide] = np.minimum(fits.rank[wide], fits.rows[wide] - options.intercept).clip(0)
        if factors is not None:
            is_null = (np.arange(n) >= fits.rank[wide, None, None]) & (not options.ridge)
            factors.roots[wide] = np.where(is_null, factors.roots[wide], np.nan)


def take(
    solutions: Solutions, i: int, span: Span | None, intercept: bool
) -> tuple[Solution, Basis | None]:
    """The inverse of `put`, for a fit that is not NaN among solutions with details."""
    details = solutions.details
    assert details is not None
    rank = int(solutions.rank[i] + details.excess[i])
    roots, unit = details.roots[i], float(details.weight_unit[i])
    is_wide = span is None and not rank and solutions.rows[i] < len(roots)  # with no column for NaN
    is_dual = is_wide or np.isnan(roots).any()
    dependence = None if np.isnan(roots[:, rank:]).any() else _dependence(roots[:, rank:])
    solution = Solution(
        theta=details.theta[i].copy(),
        solver="dual" if is_dual else "qr" if dependence and dependence.groups else "cholesky",
        rank=rank,
        rows=int(solutions.rows[i]),
        weight=float(details.weight[i]),
        mean=details.mean[i].copy(),
        norms=details.norms[i].copy(),
        residual_norm=solutions.residual_norm[i] * (solutions.weight_unit / unit),
        inverse_root=None if is_dual else roots[:, :rank].copy(),
        dependence=dependence,
        uniform_weights=bool(details.uniform_weights[i]),
        weight_unit=unit,
        log_weights=float(details.log_weights[i]),
        decay=_decay(details, i, rank, intercept),
        undetermined=None if solutions.undetermined is None else solutions.undetermined[i].copy(),
    )
    if span is None or details.scale is None or details.shift is None:
        return solution, None
    return solution, Basis(len(details.scale[i]), span, details.scale[i], details.shift[i])


def _decay(details: Details, i: int, rank: int, intercept: bool) -> Decay | None:
    if details.meat is None or details.decay_counts is None:
        return None
    kept = [*range(rank), *[-1] * intercept]
    meat = details.meat[i][np.ix_(kept, kept)]
    if meat.size and np.isfinite(meat).all() and meat.diagonal().all():
        scale = np.sqrt(meat.diagonal())
        meat = gram_root(meat / scale / scale[:, None], 0).T * scale[:, None]
    return Decay(meat, *details.decay_counts[i].tolist())


def _unknown(*shape: int) -> Array:
    return np.full(shape, np.nan)


def _details_of(solution: Solution, basis: Basis | None, with_roots: bool) -> Details:
    return Details(
        theta=solution.theta[None],
        scale=None if basis is None or basis.scale is None else basis.scale[None],
        shift=None if basis is None or basis.shift is None else basis.shift[None],
        weight=np.array([solution.weight]),
        log_weights=np.array([solution.log_weights]),
        uniform_weights=np.array([solution.uniform_weights]),
        mean=solution.mean[None],
        norms=solution.norms[None],
        roots=_roots(solution)[None] if with_roots else np.empty(0),
        excess=np.zeros(1, np.int64),
        weight_unit=np.array([solution.weight_unit]),
    )


def _roots(solution: Solution) -> Array:
    n, T, found = solution.theta.shape[1] - 1, solution.inverse_root, solution.dependence
    if T is None:
        has_null = found is not None and (found.constant or found.null is not None)
        T = _unknown(n, solution.rank or 0 if has_null else n)
    if found is None or T.shape[1] == n:
        return T
    constant = np.equal.outer(range(n), found.constant)
    cut = np.zeros((n, 0)) if found.null is None else found.null
    return np.hstack([T, constant[:, : n - T.shape[1] - cut.shape[1]], cut])


def _dependence(null: Array) -> Dependence | None:
    if not null.size:
        return None
    is_constant = are_unit_vectors(null)
    cut = null[:, ~is_constant]
    return Dependence(
        constant=tuple(null[:, is_constant].argmax(axis=0).tolist()),
        groups=tuple(tuple(np.flatnonzero(vector).tolist()) for vector in cut.T),
        null=cut if cut.size else None,
    )


def forget(fits: Solutions, factors: Factors | None, which: Numbers) -> None:
    """Make these fits NaN."""
    fits.rank[which] = 0
    for values in fits.theta, fits.residual_norm, fits.r2, fits.stderr:
        if values is not None:
            values[which] = np.nan
    if factors is not None:
        factors.roots[which] = np.nan
    if isinstance(factors, Details):
        factors.theta[which] = np.nan
