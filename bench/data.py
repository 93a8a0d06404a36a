"""Regression problems, made from a description of their structure."""

from copy import copy
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.random import Generator
from scipy import sparse

FRAMES = ("pandas", "polars")
SPARSE = ("csr", "csc")
FOLDS = 5
CHUNK = 50_000  # rows of a stream
PLAIN = {"correlation": "none", "scaled": False}  # independent standard normal columns


@dataclass(frozen=True)
class Spec:
    """The structure of a problem."""

    rows: int
    features: int  # columns of numbers
    container: str = "C"  # or "F", "slice" (all but a table's last column), a frame or sparse
    dtype: str = "float64"  # or "float32", "int64"
    targets: int = 1
    correlation: str = "common"  # a half between any two columns; or "neighbours", "none"
    condition: float = 1  # the spread of the singular values, on top of that
    scaled: bool = True  # the columns differ in offset and scale
    redundant: int = 0  # so many columns copy the second
    per_row: int = 20  # entries in a sparse row
    words: str = "even"  # sparse columns are as frequent; or "zipf", "tfidf"
    levels: tuple[int, ...] = ()  # categories: columns of a frame, and otherwise one-hot
    links: str = "random"  # between the categories: see `_codes`
    gaps: float = 0  # the share of the first column that is missing
    weighted: bool = False
    active: int = 0  # features that matter; 0 means all
    noise: float = 0.1  # its share of the variance of y
    penalty: float = 0.02  # the lasso, or a path's last, over the least that removes every feature
    span: int = 0  # rows in a group or a window
    shuffled: bool = False  # the rows of a group are scattered
    seed: int = 0

    def __str__(self) -> str:
        words = [f"{self.rows:,} × {self.features:,}", self.container]
        for field in fields(self)[3:-1]:
            value = getattr(self, field.name)
            if value != field.default:
                words.append(field.name if value is True else f"{field.name}={value}")
        return ", ".join(words)

    @property
    def width(self) -> int:
        return self.features + sum(self.levels)

    @property
    def is_sparse(self) -> bool:
        return self.container in SPARSE

    @property
    def is_singular(self) -> bool:
        return bool(self.redundant or (self.levels and self.container not in FRAMES))


def _dense(spec: Spec, rng: Generator) -> Any:
    m, n = spec.rows, spec.features
    X = np.empty((m, n), order="C" if spec.container in ("C", "slice") else "F")
    rng.standard_normal(out=X)
    if spec.correlation == "common":
        X += rng.standard_normal((m, 1))
    elif spec.correlation == "neighbours":
        for j in range(1, n):
            X[:, j] = 0.6 * X[:, j - 1] + 0.8 * X[:, j]
    if spec.condition > 1:
        rotation = np.linalg.qr(rng.normal(size=(n, min(m, n))))[0].T
        spectrum = np.geomspace(1, 1 / spec.condition, len(rotation))
        X[:] = (X[:, : len(rotation)] * spectrum) @ rotation
    if spec.scaled:
        X += rng.uniform(-10, 10, n)
        X *= 10 ** rng.uniform(-1, 1, n)
    if spec.redundant:
        X[:, -spec.redundant :] = X[:, 1:2]
    if spec.dtype == "int64":
        X *= 1000
    return X.astype(spec.dtype, copy=False)


def _sparse(spec: Spec, rng: Generator) -> Any:
    """Unless the words are even, column j is drawn about 1 / j as often as the first."""
    m, n = spec.rows, spec.features
    per_row = min(spec.per_row, n)
    share = rng.random(m * per_row)
    columns = (n * share if spec.words == "even" else (n + 1) ** share - 1).astype(np.int32)
    values = np.ones(len(columns)) if spec.words == "tfidf" else rng.random(len(columns))
    X = sparse.csr_array((values, columns, per_row * np.arange(m + 1, dtype=np.int32)), (m, n))
    X.sum_duplicates()
    if spec.words == "tfidf":
        from sklearn.feature_extraction.text import TfidfTransformer

        X = sparse.csr_array(TfidfTransformer().fit_transform(X))
    elif spec.scaled:
        X.data *= (10 ** rng.uniform(-2, 2, n))[X.indices]
    if spec.redundant:
        X = X[:, np.r_[: n - spec.redundant, [1] * spec.redundant]]
    return X.astype(spec.dtype)


def _codes(spec: Spec, rng: Generator) -> list[Any]:
    """Each row's levels. Think of the first category as workers, and of the second as firms.

    "random": any worker is at any firm. "cycle": workers come in order, and the firm is the row's
    number modulo the firms. "near": one row in ten is at a firm within five of the worker's own.
    "industry": the third category is the firm's industry crossed with ten years.
    """
    m = spec.rows
    codes = [rng.integers(count, size=m) for count in spec.levels]
    if spec.links == "random" or len(codes) < 2:
        return codes
    workers, firms = spec.levels[:2]
    if spec.links == "cycle":
        codes[:2] = np.arange(m) * workers // m, np.arange(m) % firms
    elif spec.links == "near":
        away = rng.integers(-5, 6, m) * (rng.random(m) < 0.1)
        codes[1] = (rng.integers(firms, size=workers)[codes[0]] + away) % firms
    elif len(codes) > 2:
        industries = max(1, spec.levels[2] // 10)
        codes[2] = (codes[1] % industries * 10 + rng.integers(10, size=m)) % spec.levels[2]
    return codes


def _with_dummies(X: Any, codes: list[Any], levels: tuple[int, ...], first: int) -> Any:
    """Append a column for each level from `first` on."""
    if not codes:
        return X
    pairs = zip(codes, levels, strict=True)
    if sparse.issparse(X):
        eyes = [sparse.eye_array(n, dtype=X.dtype, format="csr")[c][:, first:] for c, n in pairs]
        return sparse.hstack([X, *eyes], format="csr")
    return np.hstack([X, *(c[:, None] == np.arange(first, n) for c, n in pairs)])


def _held(spec: Spec, numbers: Any, codes: list[Any]) -> Any:
    """Put the features in the user's container."""
    names = [f"x{j}" for j in range(spec.features)]
    categories = {f"g{j}": pair for j, pair in enumerate(zip(codes, spec.levels, strict=False))}
    if spec.container == "pandas":
        import pandas as pd

        table = pd.DataFrame(numbers, columns=names, copy=False)
        for name, (code, count) in categories.items():
            table[name] = pd.Categorical.from_codes(code, range(count))
        return table
    if spec.container == "polars":
        import polars as pl

        table = pl.from_numpy(numbers, schema=names, orient="row").fill_nan(None)
        for name, (code, count) in categories.items():
            labels = [f"{level:07}" for level in range(count)]
            table = table.with_columns(pl.Series(name, labels, pl.Enum(labels)).gather(code))
        return table
    if spec.container == "slice":
        return np.column_stack([numbers, numbers[:, 0]])[:, :-1]
    if spec.is_sparse:
        return numbers.asformat(spec.container)
    return np.asarray(numbers, order=spec.container)


class Design(NamedTuple):
    """The complete rows as numbers, which is what most peers need."""

    X: Any
    y: Any
    weights: Any
    kept: Any  # which rows these are


class Problem:
    """The data of a `Spec`. `X` is as a user holds it, and `numbers` and `codes` are its parts."""

    def __init__(self, spec: Spec) -> None:
        rng = np.random.default_rng(spec.seed)
        self.spec = spec
        self.head = min(200, spec.rows // 2)  # rows without gaps, whose predictions are compared
        self.numbers = (_sparse if spec.is_sparse else _dense)(spec, rng)
        self.codes = _codes(spec, rng)
        self.y = self._targets(rng)
        self.weights = rng.uniform(0.5, 2, spec.rows) if spec.weighted else None
        if spec.gaps:
            gaps = rng.random(spec.rows - self.head) < spec.gaps
            self.numbers[self.head :, 0][gaps] = np.nan
        if spec.container not in FRAMES:
            self.numbers = _with_dummies(self.numbers, self.codes, spec.levels, first=0)
            self.codes = []
        self.X = _held(spec, self.numbers, self.codes)
        if spec.container not in FRAMES:
            self.numbers = self.X

    def _targets(self, rng: Generator) -> Any:
        """Draw y with a mean and a variance of about 1."""
        spec = self.spec
        coef = rng.normal(size=(spec.features, spec.targets))
        if spec.active:
            coef[rng.permutation(spec.features)[spec.active :]] = 0
        if not spec.is_sparse:
            coef /= self.numbers[: self.head].std(axis=0)[:, None] + 1e-9
        signal = self.numbers @ coef
        for code, count in zip(self.codes, spec.levels, strict=True):
            signal += rng.normal(size=(count, spec.targets))[code]
        signal -= signal.mean(axis=0)
        signal *= np.sqrt(1 - spec.noise) / (signal.std() or 1)
        y = signal + rng.normal(1, np.sqrt(spec.noise), signal.shape)
        y = y.astype("float32") if spec.dtype == "float32" else y
        return y[:, 0] if spec.targets == 1 else y

    def part(self, start: int, stop: int) -> Self:
        """Return the same problem with only these rows."""
        part, rows = copy(self), slice(start, stop)
        part.X, part.numbers, part.y = self.X[rows], self.numbers[rows], self.y[rows]
        part.codes = [code[rows] for code in self.codes]
        part.weights = None if self.weights is None else self.weights[rows]
        return part

    def chunks(self) -> list[Self]:
        size = min(CHUNK, self.spec.rows // 4)
        return [self.part(start, start + size) for start in range(0, self.spec.rows, size)]

    def design(self) -> Design:
        """Leave the frame, write the dummies and drop the gaps. A peer is timed doing this."""
        X = self.X
        if self.spec.container in FRAMES:
            X = np.asarray(X[X.columns[: self.spec.features]] if self.codes else X)
        X = _with_dummies(X, self.codes, self.spec.levels, first=1)
        kept = ~np.isnan(X[:, 0]) if self.spec.gaps else slice(None)
        weights = None if self.weights is None else self.weights[kept]
        return Design(X[kept] if self.spec.gaps else X, self.y[kept], weights, kept)

    @cached_property
    def lassos(self) -> Any:
        """100 penalties, falling from the least that removes every feature."""
        X, y, _, _ = self.design()
        largest = float(np.abs(X.T @ (y - y.mean(axis=0))).max()) / len(y)
        return largest * np.geomspace(1, self.spec.penalty, 100)

    @cached_property
    def folds(self) -> Any:
        """Each row's fold, as scikit-learn's `KFold` has them."""
        sizes = [len(fold) for fold in np.array_split(self.y, FOLDS)]
        return np.repeat(np.arange(FOLDS), sizes)

    @cached_property
    def groups(self) -> Any:
        keys = np.arange(self.spec.rows) // self.spec.span
        return np.random.default_rng(1).permutation(keys) if self.spec.shuffled else keys

    @cached_property
    def clusters(self) -> list[Any]:
        """Two labels for each row, with about 30 and 150 rows to a label."""
        rng, m = np.random.default_rng(1), self.spec.rows
        return [rng.integers(max(10, m // size), size=m) for size in (30, 150)]

    @cached_property
    def start(self) -> tuple[Any, float, float]:
        """w, b and a stable learning rate: the trace of [X 1]ᵀ[X 1] / m bounds its eigenvalues."""
        squares = np.mean(self.numbers[: self.head].astype(float) ** 2, axis=0)
        return 1 / np.sqrt(squares), 1.0, 1 / (1 + float(squares.sum()))
