"""NIST's Statistical Reference Datasets, and exact least squares to judge answers by."""

import math
import os
import re
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[np.float64]

REGRESSION: tuple[str, ...] = ("Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley")
REGRESSION += tuple(f"Wampler{i}" for i in range(1, 6))
# These need no files: Wampler 1 and 2 are formulas, and statsmodels ships Longley.
WITHOUT_FILES: tuple[str, ...] = ("Longley", "Wampler1", "Wampler2")
UNIVARIATE: tuple[str, ...] = ("PiDigits", "Lottery", "Lew", "Mavro", "Michelso")
UNIVARIATE += tuple(f"NumAcc{i}" for i in range(1, 5))
MAX_DIGITS = 15.0


class Regression(NamedTuple):
    """A least-squares set. `coef` and `stderr` start with the intercept's, if there is one."""

    X: Array  # (m, n); a polynomial set has x, x², ... with the powers taken in float64
    y: Array
    intercept: bool
    coef: Array
    stderr: Array


class Univariate(NamedTuple):
    """A sample with its certified mean and standard deviation (ddof 1)."""

    values: Array
    mean: float
    std: float


def _read(name: str) -> tuple[str, Array]:
    path = Path(os.environ["STEEPEST_REFERENCE_DATA"], "nist", f"{name}.dat")
    header, _, data = path.read_text(encoding="latin-1").rpartition("\nData:")
    rows = [line for line in data.splitlines()[1:] if "--" not in line]
    return header, np.loadtxt(rows, ndmin=2)


def _wampler(ratio: Fraction) -> Regression:
    """Return y = Σ (ratio x)ʲ for j = 0 to 5, at x = 0 to 20, with no noise."""
    powers = np.vander(np.arange(21), 6, increasing=True)
    coef = np.array([ratio**j for j in range(6)])
    y = _fractions(powers) @ coef
    X = powers[:, 1:].astype(float)
    return Regression(X, y.astype(float), True, coef.astype(float), np.zeros(6))


def _longley() -> Regression:
    """Return statsmodels' copy, which is in NIST's units, with NIST's certified values."""
    from statsmodels.datasets import longley

    data = longley.load_pandas()
    coef, stderr = np.transpose(
        [
            (-3482258.63459582, 890420.383607373),
            (15.0618722713733, 84.9149257747669),
            (-0.035819179292591, 0.0334910077722432),
            (-2.02022980381683, 0.488399681651699),
            (-1.03322686717359, 0.214274163161675),
            (-0.0511041056535807, 0.22607320006937),
            (1829.15146461355, 455.478499142212),
        ]
    )
    return Regression(np.array(data.exog, order="C"), np.array(data.endog), True, coef, stderr)


def load(name: str) -> Regression:
    """Return one of `REGRESSION`. Those of `WITHOUT_FILES` are built, and the others are read."""
    if name == "Longley":
        return _longley()
    if name == "Wampler1":
        return _wampler(Fraction(1))
    if name == "Wampler2":
        return _wampler(Fraction(1, 10))
    return read(name)


def read(name: str) -> Regression:
    """Read one of `REGRESSION` from the folder named by STEEPEST_REFERENCE_DATA."""
    header, table = _read(name)
    certified = np.array(re.findall(r"^ *B(\d+) +(\S+) +(\S+) *$", header, re.M), dtype=float)
    index, coef, stderr = certified.T
    y, X = table[:, 0], table[:, 1:]
    if X.shape[1] == 1:
        # Exactly, since the last bit of numpy's power varies with its version and the CPU.
        X = (_fractions(X) ** np.arange(1, int(index[-1]) + 1).astype(object)).astype(float)
    return Regression(X.copy(), y.copy(), bool(index[0] == 0), coef, stderr)


def load_univariate(name: str) -> Univariate:
    """Read one of `UNIVARIATE` from the folder named by STEEPEST_REFERENCE_DATA."""
    header, table = _read(name)
    mean, std = re.findall(r"^Sample (?:Mean|Standard Deviation).*: +(\S+)", header, re.M)
    return Univariate(table[:, 0], float(mean), float(std))


def _fractions(values: ArrayLike) -> NDArray[np.object_]:
    return np.asarray(np.frompyfunc(Fraction, 1, 1)(np.asarray(values).astype(object)))


def exact_fit(
    X: ArrayLike,
    y: ArrayLike,
    intercept: bool = True,
    ridge: float = 0,
    weights: ArrayLike | None = None,
) -> Array:
    """Solve (AᵀWA + ridge I) θ = AᵀWy in rational arithmetic, and round θ once.

    With an intercept, A = [1 X], θ starts with it, and the ridge leaves it free.
    """
    target = _fractions(y)
    A = _fractions(X).reshape(len(target), -1)
    if intercept:
        A = np.column_stack([_fractions(np.ones(len(A))), A])
    weighted = A.T if weights is None else A.T * _fractions(weights)
    system = weighted @ np.column_stack([A, target])
    size = len(system)
    for j in range(int(intercept), size):
        system[j, j] += Fraction(ridge)
    for j in range(size):  # Gauss-Jordan; a positive definite matrix needs no pivoting
        if system[j, j] == 0:
            raise ValueError("the columns are linearly dependent, so the fit is not unique")
        pivot_row = system[j] / system[j, j]
        system -= np.outer(system[:, j], pivot_row)
        system[j] = pivot_row
    return np.array(system[:, -1], dtype=np.float64)


def exact_moments(values: ArrayLike) -> tuple[float, float]:
    """Return the mean and standard deviation (ddof 1), summed in rational arithmetic."""
    sample = _fractions(values)
    mean = sample.sum() / len(sample)
    return float(mean), math.sqrt(((sample - mean) ** 2).sum() / (len(sample) - 1))


def digits(estimate: ArrayLike, truth: ArrayLike) -> float:
    """Count the correct digits of the worst entry, from 0 to 15; absolute where truth is 0."""
    truth = np.asarray(truth, dtype=np.float64)
    error = np.max(np.abs(np.asarray(estimate) - truth) / np.where(truth == 0, 1, np.abs(truth)))
    if not error < 1:  # NaN has no correct digits either
        return 0.0
    return min(MAX_DIGITS, -math.log10(error)) if error else MAX_DIGITS
