"""A Gram in the user's coefficients v = M w, on each of which the penalties and bounds act."""

import math
from typing import NamedTuple

import numpy as np

from steepest._backend import Array
from steepest._solvers.algebra import column_norms, product
from steepest._solvers.direct.augmented import augment
from steepest._solvers.gram import Gram
from steepest._solvers.moments import is_constant
from steepest._solvers.options import SolverOptions
from steepest._solvers.tolerances import MOST_NOISE, RANK_FLOOR


class UserSystem(NamedTuple):
    """The squared residuals of each target are |A v - B|² + outside²."""

    A: Array
    B: Array
    outside: Array
    norms: Array  # of A's columns
    noise: Array  # their relative rounding error
    scale: Array  # the penalties act on scale * v
    low: Array
    high: Array
    N: Array | None  # M⁻¹
    fitted: Array  # A M, the columns in the fitted basis
    root: Gram
    intercept: bool
    ridge_scale: Array | float  # which is `scale`, unless a feature stands for its copies

    @classmethod
    def of(cls, gram: Gram, options: SolverOptions) -> "UserSystem":
        root, N = gram.as_root(), inverse_of(options.M)
        system = augment(root, root.shift + root.offset, SolverOptions(0.0, options.intercept))
        A, norms = system.A, system.norms
        noise = np.where(system.constant, 0, root.eps) * system.uncentred_norms
        if N is not None:
            A, norms = _in_user_basis(A, N)
            noise = noise @ np.abs(N)
        noise = np.minimum(noise / np.where(norms > 0, norms, 1), MOST_NOISE)
        scale = deviations(root, options.M) if options.standardize else np.ones(len(norms))
        low, high = limits(options, len(norms))
        B, outside, fitted = system.B, system.outside, system.A
        intercept, ridge_scale = options.intercept, options.ridge_scale(scale)
        return cls(
            A, B, outside, norms, noise, scale, low, high, N, fitted, root, intercept, ridge_scale
        )

    @property
    def origin(self) -> Array:
        """The coefficients nearest to zero that the bounds allow."""
        origin: Array = np.clip(0.0, self.low, self.high)
        return origin

    def theta(self, coef: Array) -> Array:
        """(..., k, n + 1) in the fitted basis, from the user's coefficients (..., k, n)."""
        n, mean = self.root.features, self.root.shift + self.root.offset
        theta = np.zeros((*coef.shape[:-1], n + 1))
        theta[..., :n] = w = coef if self.N is None else coef @ self.N.T
        if self.intercept:
            theta[..., n] = mean[n:] - np.einsum("...j,j", w, mean[:n])
        return theta


def limits(options: SolverOptions, n: int) -> tuple[Array, Array]:
    if options.bounds:
        return options.bounds
    high = np.empty(n)
    high.fill(np.inf)  # np.full takes three times as long
    return -high, high


def deviations(gram: Gram, M: Array | None) -> Array:
    """The standard deviations of the user's features, and 1 for a constant one."""
    n, root_weight = gram.features, math.sqrt(gram.weight)
    norms = gram.norms()[:n]
    constant = is_constant(gram.shift[:n], norms / root_weight) | np.isinf(gram.eps)
    norms[constant] = 0
    if (N := inverse_of(M)) is not None:
        _, norms = _in_user_basis(np.where(constant, 0, gram.as_root().matrix[:, :n]), N)
    return np.where(norms > 0, norms / root_weight, 1)


def without_standardize(gram: Gram, options: SolverOptions) -> SolverOptions:
    """The same ridge, with the deviations as part of M."""
    if not (options.standardize and options.ridge and gram.features):
        return options
    scale = deviations(gram, options.M)
    M = np.diag(scale) if options.M is None else scale[:, None] * options.M
    return options._replace(M=M, standardize=False)


def inverse_of(M: Array | None) -> Array | None:
    """A term's factors have fewer entries than it has, so this order makes M triangular."""
    if M is None:
        return None
    order = np.argsort(np.count_nonzero(M, axis=0), kind="stable")
    N, places = np.empty(M.shape), np.ix_(order, order)
    N[places] = np.linalg.inv(M[places])
    return N


def _in_user_basis(columns: Array, N: Array) -> tuple[Array, Array]:
    """The columns times N, and their norms. One that cancels, as x² does for x = ±1, is zero."""
    A = product(columns, N)
    norms = column_norms(A)
    varies = norms > RANK_FLOOR * (column_norms(columns) @ np.abs(N))
    return A * varies, norms * varies
