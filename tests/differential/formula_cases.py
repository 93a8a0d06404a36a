"""Drawn problems that are written as formulas, and their transforms in numpy and SciPy.

To add a transform: write a function from a column's name and values to a `Factor`, and list it.
"""

import itertools
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.interpolate import BSpline

from tests.differential.cases import (
    CONTAINERS,
    NEW_ROWS,
    Case,
    Factor,
    draw_options,
    draw_rows,
    pick,
    plain_factor,
)


@dataclass
class FormulaCase(Case):
    """Its `terms` say only which columns are in use."""

    learns: bool = False  # whether a transform takes its numbers from the rows
    drawn: list = field(default=None, repr=False)  # the terms, as tuples of factors

    def __str__(self):
        return f"{self.formula}\n{super().__str__()}"

    @property
    def formula(self):
        terms = [":".join(factor.text or factor.name for factor in term) for term in self.drawn]
        terms += [] if self.intercept else ["0"]
        return f"{' + '.join(self.target_columns)} ~ {' + '.join(terms)}"

    @property
    def settings(self):
        return dict(missing=self.missing)

    @property
    def factors(self):
        return self.drawn

    def data(self, rows=slice(None), step=1):
        table = self.table.assign(**self.target_columns).iloc[rows, ::step]
        return self.held(table), None, None if self.weights is None else self.weights[rows]


def listed(values):
    return f"c({', '.join(map(str, values))})"


def numbers(name, column, function):
    """A factor of one feature, or of several that are numbered from 1."""

    def features(table):
        values = function(table[column].to_numpy(float))
        if values.ndim == 1:
            return {name: values}
        return {f"{name}[{j}]": each for j, each in enumerate(values.T, 1)}

    return Factor(name, (column,), features)


def power(rng, column, x, learns):
    exponent = pick(rng, 2, 3, 0.5) if x.min() > 10 else pick(rng, 2, 3)
    factor = numbers(f"{column}^{exponent}", column, lambda x: x**exponent)
    return factor._replace(text=f"{column}{pick(rng, '^', '**')}{exponent}")


def center(rng, column, x, learns):
    mean = x.mean() if learns else x[0]
    name = f"center({column})" if learns else f"center({column}, {mean})"
    return numbers(name, column, lambda x: x - mean)


def scale(rng, column, x, learns):
    mean, spread = (x.mean(), x.std(ddof=1)) if learns else (x[0], np.ptp(x))
    name = f"scale({column})" if learns else f"scale({column}, center={mean}, scale={spread})"
    return numbers(name, column, lambda x: (x - mean) / spread)


def cut(rng, column, x, learns):
    """In neither form do the names sort as the intervals do."""
    labels, right = ["low", "mid", "high"], pick(rng, True, False)
    breaks = np.linspace(x.min(), x.max(), 4)[1:3] if learns else np.quantile(x, [0.3, 0.7])
    given = 3 if learns else listed(["-Inf", *breaks, "Inf"])
    name = f"cut({column}, {given}, labels={listed(map(repr, labels))}, right={right})"

    def levels(table):
        codes = np.searchsorted(breaks, table[column].to_numpy(float), "left" if right else "right")
        return pd.Categorical.from_codes(codes, labels)

    return Factor(name, (column,), None, levels)


def spline(function, column, x, learns, degree, df):
    """Its name, its B-splines but the first, and its boundary knots, which rows may lie beyond."""
    ends = np.quantile(x, [0, 1] if learns else [0.05, 0.95])
    knots = np.quantile(x, [1 / 3, 2 / 3])
    given = f"df={df}" if learns else f"knots={listed(knots)}, Boundary.knots={listed(ends)}"
    every = np.sort(np.r_[knots, np.repeat(ends, degree + 1)])
    basis = BSpline(every, np.eye(len(knots) + degree + 1)[:, 1:], degree)
    return f"{function}({column}, {given})", basis, ends


def bs(rng, column, x, learns):
    degree = pick(rng, 1, 2, 3)
    name, basis, _ = spline("bs", column, x, learns, degree, df=degree + 2)
    return numbers(f"{name[:-1]}, degree={degree})", column, basis)


def ns(rng, column, x, learns):
    """The cubic splines with no curvature at the ends, continued by straight lines."""
    name, basis, ends = spline("ns", column, x, learns, 3, df=3)
    natural = np.linalg.qr(basis(ends, 2).T, "complete")[0][:, 2:]

    def values(x):
        inside = np.clip(x, *ends)
        return (basis(inside) + basis(inside, 1) * (x - inside)[:, None]) @ natural

    return numbers(name, column, values)


def by_period(case, column, slope):
    """i(), whose features are the same whatever the other terms are."""
    reference, *others = case.table[column][case.counted].unique()
    name = f"i({column}, {slope})"

    def features(table):
        at = {level: (table[column] == level).to_numpy(float) for level in others}
        return {f"{name}[{level}]": at[level] * table[slope].to_numpy(float) for level in others}

    written = reference if case.kinds[column] == "integers" else repr(reference)
    text = f"i({column}, {slope}, ref={written})"
    return Factor(name, (column, slope), features, lambda table: table[column], text)


TRANSFORMS = [power, center, scale, cut, bs, ns]


def draw_formula(seed):
    """Seeds in a row go through all the transforms, with their numbers given and then learnt."""
    rng = np.random.default_rng(seed)
    container = pick(rng, *(name for name in CONTAINERS if name != "array"))
    categories = ["text", "declared", *["integers"] * (container != "polars")]
    kinds = {name: pick(rng, "plain", "plain", "sorted", "offset") for name in ("x0", "x1")}
    kinds["g"] = pick(rng, *categories)
    if has_periods := seed % 5 < 2:
        kinds |= {"h": pick(rng, *categories), "x2": "plain"}
    case = FormulaCase(seed, container, kinds, 1, [dict.fromkeys(kinds, 1)], rng.random() < 0.7)
    case.learns = seed // len(TRANSFORMS) % 2 == 1
    draw_options(rng, case)
    case.rows, case.cuts = 60, tuple(at * 60 // case.rows for at in case.cuts)
    case.targets = None if case.targets == 1 else case.targets  # a formula's one target is 1-D
    draw_rows(rng, case)

    factors = [plain_factor("g", kinds["g"])]
    transforms = {"x0": TRANSFORMS[seed % len(TRANSFORMS)], "x1": pick(rng, *TRANSFORMS)}
    for column, transform in transforms.items():
        if transform is cut:  # new rows hold only levels that the fit has seen
            case.new[column] = rng.choice(case.table[column][case.counted], NEW_ROWS)
        factors.append(transform(rng, column, case.table[column].dropna().to_numpy(), case.learns))
    case.learns &= {*transforms.values()} != {power}

    crossed = pick(rng, (), *itertools.combinations(factors, 2))
    absent = crossed[: pick(rng, 0, 0, 1)]
    case.drawn = [(factor,) for factor in factors if factor not in absent]
    case.drawn += [(by_period(case, "h", "x2"),)] if has_periods else []
    case.drawn += [crossed] if crossed else []
    return case
