"""Draws a regression problem from a seed, and holds its table in each kind of container.

To add an option: give `Case` a field, draw it in `draw`, pass it on in `Case.settings`, and teach
the oracle what it means.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import NamedTuple

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

NEW_ROWS = 5
CATEGORIES = {
    "text": ["Ash", "Elm", "Oak"],
    "declared": ["low", "mid", "high"],
    "integers": [2, 10, 11],  # which sort otherwise as text
    "single": ["only"],
}
NUMBERS = ["plain", "plain", "plain", "sorted", "binary", "counts", "offset", "copy", "constant"]
FLAWS = ["NaN in y", "infinity in y", "negative weight", "no weight", "unknown column"]


class Factor(NamedTuple):
    """Terms are products of these. Without `features`, its features are its levels' dummies."""

    name: str
    columns: tuple  # that it reads
    features: Callable | None  # from a table to their values, by name
    levels: Callable | None = None  # from a table to each row's level
    text: str | None = None  # in a formula, if that is not its name


def plain_factor(column, kind, power=1):
    if kind in CATEGORIES:
        return Factor(column, (column,), None, lambda table: table[column])
    name = column if power == 1 else f"{column}^{power}"
    return Factor(name, (column,), lambda table: {name: table[column].to_numpy() ** power})


@dataclass
class Case:
    seed: int
    container: str
    kinds: dict  # by column, in the table's order
    degree: int
    terms: list | None
    intercept: bool
    rows: int = 0
    targets: int | None = None  # None is a 1-D y
    weighting: str | None = None
    weight_unit: float = 1.0
    ridge: float = 0.0
    penalty: dict = field(default_factory=dict)  # lasso, bounds and standardize
    missing: str = "raise"
    flaw: str | None = None  # why every route must refuse
    cuts: tuple = ()  # where the chunks begin
    table: pd.DataFrame = field(default=None, repr=False)
    new: pd.DataFrame = field(default=None, repr=False)
    y: np.ndarray = field(default=None, repr=False)
    weights: np.ndarray | None = field(default=None, repr=False)

    formula, learns = None, False  # see `FormulaCase`

    def __str__(self):
        lines = [f"{f.name:>12}: {getattr(self, f.name)}" for f in fields(self) if f.repr]
        shown = self.table.assign(y=self.y.tolist(), weight=self.weights)
        return "\n".join([*lines, shown.to_string(max_rows=12)])

    @property
    def settings(self):
        """What `fit`, `Accumulator` and Dask all take."""
        terms = self.terms
        if terms and self.container == "array":
            terms = [{int(name[1:]): power for name, power in term.items()} for term in terms]
        return dict(degree=self.degree, terms=terms, intercept=self.intercept, missing=self.missing)

    @property
    def products(self):
        """The terms, with `degree` spelt out."""
        return self.terms or products_up_to(self.degree, self.kinds)

    @property
    def factors(self):
        """Those of each term."""
        return [
            tuple(plain_factor(name, self.kinds[name], power) for name, power in term.items())
            for term in self.products
        ]

    @property
    def target_columns(self):
        return {f"y{k}": values for k, values in enumerate(self.y.reshape(self.rows, -1).T)}

    def spelled(self, X, y):
        """The first two arguments of a fit."""
        return (self.formula, X) if self.formula else (X, y)

    @property
    def complete(self):
        used = list({name for term in self.products for name in term})
        gaps = np.c_[self.table[used].isna(), np.isnan(self.y), np.isnan(self.row_weights)]
        return ~gaps.any(axis=1)

    @property
    def counted(self):
        return self.complete & (self.row_weights > 0)

    @property
    def row_weights(self):
        return np.ones(self.rows) if self.weights is None else self.weights

    @property
    def chunks(self):
        return [slice(*ends) for ends in itertools.pairwise([0, *self.cuts, self.rows])]

    def data(self, rows=slice(None), step=1):
        """X, y and weights. A step of -1 reverses the columns, if they have names."""
        table = self.table.iloc[rows, :: 1 if self.container == "array" else step]
        return self.held(table), self.y[rows], None if self.weights is None else self.weights[rows]

    def held(self, table):
        return CONTAINERS[self.container](self.typed(table))

    def typed(self, table):
        """Integer levels are declared by each chunk for itself."""
        types = {
            "declared": pd.CategoricalDtype([*CATEGORIES["declared"], "unused"], ordered=True),
            "integers": "category",
        }
        kinds = self.kinds.items()
        return table.astype({name: types[kind] for name, kind in kinds if kind in types})


def as_polars(frame):
    declared = frame.select_dtypes("category")
    enums = {name: pl.Enum(list(declared[name].cat.categories)) for name in declared}
    return pl.from_pandas(frame.astype(dict.fromkeys(enums, "string"))).cast(enums)


CONTAINERS = {
    "pandas": lambda frame: frame,
    "polars": as_polars,
    "arrow": lambda frame: pa.Table.from_pandas(frame, preserve_index=False),
    "dict": lambda frame: {name: frame[name] for name in frame},
    "array": lambda frame: frame.to_numpy(float),
}


def products_up_to(degree, kinds):
    found = []
    for size in range(1, degree + 1):
        for names in itertools.combinations_with_replacement(kinds, size):
            term = {name: names.count(name) for name in names}
            if all(power == 1 or kinds[name] not in CATEGORIES for name, power in term.items()):
                found.append(term)
    return found


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def draw(seed):
    rng = np.random.default_rng(seed)
    case = draw_model(rng, seed)
    draw_options(rng, case)
    draw_rows(rng, case)
    if rng.random() < 0.08:
        spoil(rng, case)
    return case


def draw_options(rng, case):
    case.rows = pick(rng, 7, 25, 40, 60, 60, 400)
    case.targets = pick(rng, None, None, None, 1, 3)
    case.weighting = pick(rng, None, None, "positive", "with zeros")
    if case.weighting:
        case.weight_unit = pick(rng, 1.0, 1.0, 1.0, 2.0**-1000, 2.0**1000)
    case.ridge = pick(rng, 0.0, 0.0, 0.0, 0.0, 2.0**-6, 8.0) * case.weight_unit
    case.missing = pick(rng, "raise", "raise", "drop")
    case.cuts = tuple(sorted(rng.integers(0, case.rows + 1, pick(rng, 1, 2, 5)).tolist()))


def draw_model(rng, seed):
    container = pick(rng, *CONTAINERS)
    degree = pick(rng, 1, 1, 1, 1, 2, 2, 3)
    most = 4 - degree
    kinds = {f"x{j}": pick(rng, *NUMBERS) for j in range(rng.integers(1, most + 1))}
    if container != "array":
        allowed = [kind for kind in CATEGORIES if (kind, container) != ("integers", "polars")]
        kinds |= {name: pick(rng, *allowed) for name in "gh"[: rng.integers(min(most, 2) + 1)]}
        kinds = {name: kinds[name] for name in rng.permutation(list(kinds)).tolist()}
    terms = None
    if degree == 1 and rng.random() < 0.6:
        candidates = products_up_to(pick(rng, 2, 2, 3), kinds)
        terms = [candidates[i] for i in rng.permutation(len(candidates))[: rng.integers(1, 6)]]
    return Case(seed, container, kinds, degree, terms, intercept=bool(rng.random() < 0.7))


def draw_column(rng, case, kind, earlier):
    """Numbers are short binary fractions, so that float64 holds their products exactly."""
    size = case.rows + NEW_ROWS
    if kind in CATEGORIES:
        codes = rng.integers(min(len(CATEGORIES[kind]), pick(rng, 2, 3)), size=size)
        levels = np.array(CATEGORIES[kind])[np.sort(codes) if rng.random() < 0.3 else codes]
        return pd.array(levels, "Int64" if kind == "integers" else "string")
    plain = np.round(rng.normal(size=size) * 32) / 16
    power = max(sum(term.values()) for term in case.products)
    offset = {1: 1.7e9, 2: 2000.0}.get(power, 20.0) if case.intercept else 20.0
    return {
        "plain": plain * pick(rng, 1, 1, 2.0**-6, 2.0**6),
        "sorted": np.sort(plain),
        "binary": 1.0 * (np.arange(size) >= rng.integers(2, case.rows - 1)),
        "counts": rng.integers(0, 4, size),
        "offset": plain + offset,
        "copy": earlier[-1] * pick(rng, 1, -2) if earlier else plain,
        "constant": np.full(size, pick(rng, 1.0, 2.5)),
    }[kind]


def draw_rows(rng, case):
    columns, numbers = {}, []
    for name, kind in case.kinds.items():
        columns[name] = draw_column(rng, case, kind, numbers)
        numbers += [columns[name]] * (kind not in CATEGORIES)
    table = pd.DataFrame(columns)
    case.table, case.new = table[: case.rows].copy(), table[case.rows :].copy()

    ranks = case.table.rank(method="dense", pct=True).to_numpy(float)
    y = ranks @ rng.normal(scale=5, size=(len(columns), case.targets or 1))
    y = np.round(1024 * (y + rng.normal(size=y.shape) + pick(rng, 0, 100))) / 1024
    case.y = y if case.targets else y[:, 0]
    if case.weighting:
        case.weights = rng.integers(1, 17, case.rows) / 4 * case.weight_unit

    spare = np.arange(4, case.rows)  # the first rows always count
    if case.weighting == "with zeros":
        case.weights[spare[rng.random(len(spare)) < 0.3]] = 0
    if case.missing == "drop":
        for name in case.table:
            gap = np.arange(case.rows) == rng.choice(spare)
            case.table[name] = case.table[name].mask(gap & (rng.random() < 0.6))
        case.y.reshape(case.rows, -1)[rng.choice(spare), -1] = np.nan
        if case.weighting:
            case.weights[rng.choice(spare)] = np.nan
    for name, kind in case.kinds.items():
        if kind in CATEGORIES:  # new rows hold only levels that the fit has seen
            seen = case.table[name][case.counted].dropna().array
            case.new[name] = seen[rng.integers(len(seen), size=NEW_ROWS)] if len(seen) else None


def spoil(rng, case):
    case.flaw, row = pick(rng, *FLAWS), rng.integers(4)
    match case.flaw:
        case "NaN in y":
            case.y[row], case.missing = np.nan, "raise"
        case "infinity in y":
            case.y[row] = np.inf
        case "negative weight":
            case.weights = np.where(np.arange(case.rows) == row, -1, case.row_weights)
        case "no weight":
            case.weights = np.zeros(case.rows)
        case "unknown column":
            case.degree, case.terms = 1, [*case.products, {"x9": 1}]
