"""The right answer, found without steepest: formulaic's matrix, and least squares in fractions."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction

import formulaic
import numpy as np
import pandas as pd

exact = np.frompyfunc(Fraction, 1, 1)


@dataclass
class Answer:
    """Each array has a last axis of targets, or of length 1."""

    coef: np.ndarray  # the shortest, if several fit
    determined: np.ndarray  # which of them the data fix
    predicted: np.ndarray  # for the rows that count, then the new rows
    predictable: np.ndarray  # which of those the data fix
    stderr: np.ndarray  # NaN where undefined
    r2: np.ndarray
    score: np.ndarray  # R² about the mean, averaged over the targets
    rank: int
    condition: float  # the root of the largest variance inflation
    spreads: np.ndarray  # of the columns
    y_size: np.ndarray
    term_size: np.ndarray  # the most that a row's terms add up to, without their signs
    combine: Callable  # from rows of factors of [coef intercept] to their estimates and errors


def rows_to_predict(case):
    return pd.concat([case.table[case.counted], case.new], ignore_index=True)


def formulaic_matrix(case):
    """For `rows_to_predict`, without the intercept's column."""
    table, values, terms = case.typed(rows_to_predict(case)), {}, []
    for term in case.factors:
        for factor in term:
            if factor.features:
                values[factor.name] = factor.features(table)
            else:
                levels = pd.Series(factor.levels(table), dtype="category")
                values[factor.name] = levels.cat.remove_unused_categories()
        terms.append(":".join(f"v{list(values).index(factor.name)}" for factor in term))
    formula = " + ".join([str(int(case.intercept)), *terms])
    context = {f"v{j}": each for j, each in enumerate(values.values())}
    matrix = formulaic.model_matrix(formula, table, context=context, na_action="raise")
    return matrix.to_numpy(float)[:, int(case.intercept) :]


def named_matrix(case, feature_names, table=None, number=np.float64):
    """The matrix that names such as "x0^2*g[Elm]" stand for, by default for `rows_to_predict`."""
    table, columns = rows_to_predict(case) if table is None else table, {}
    for factor in {factor.name: factor for term in case.factors for factor in term}.values():
        if factor.features:
            columns |= factor.features(table)
        else:
            levels = np.array(pd.Series(factor.levels(table)).astype(str))
            columns |= {f"{factor.name}[{level}]": 1.0 * (levels == level) for level in {*levels}}
    matrix = number(np.ones((len(table), len(feature_names))))
    for j, feature in enumerate(feature_names):
        for name in feature.split(":" if case.formula else "*"):
            matrix[:, j] *= number(columns[name])
    return matrix


def cross_products(Z, weights):
    """Z' diag(weights) Z. It is summed in integers, which are far quicker than fractions."""

    def scaled(values):
        fractions = exact(values)
        unit = max(each.denominator for each in fractions.flat)
        return np.frompyfunc(int, 1, 1)(fractions * unit), unit

    (Z, z_unit), (weights, weight_unit) = scaled(Z), scaled(weights)
    return (Z.T * weights) @ Z * Fraction(1, z_unit**2 * weight_unit)


def sweep(A, columns):
    """Goodnight's sweep, in place, on each of the columns that is independent of those before."""
    pivots = []
    for k in columns:
        if pivot := A[k, k]:
            row, column = A[k] / pivot, A[:, k].copy()
            A -= np.outer(column, row)
            A[k], A[:, k], A[k, k] = row, -column / pivot, 1 / pivot
            pivots.append(k)
    return pivots


def rank_of(*matrices):
    Z = np.column_stack(matrices)
    return len(sweep(cross_products(Z, np.ones(len(Z))), range(Z.shape[1])))


def same_span(A, B, intercept):
    level = np.full(len(A), float(intercept))
    return rank_of(level, A) == rank_of(level, B) == rank_of(level, A, B)


def solve(case, matrix):
    m, p = int(case.counted.sum()), matrix.shape[1]
    Y = case.y.reshape(case.rows, -1)[case.counted]
    weights = case.row_weights[case.counted] / case.weight_unit
    moments = cross_products(np.c_[matrix[:m], Y, np.ones(m)], weights)
    weight = moments[-1, -1]
    mean = moments[-1, :-1] / weight
    centred = moments[:-1, :-1] - weight * np.outer(mean, mean)
    gram, centre = (centred, mean) if case.intercept else (moments[:-1, :-1], 0 * mean)

    A = gram.copy()
    A[range(p), range(p)] += Fraction(case.ridge / case.weight_unit)
    squares = A.diagonal()[:p].copy()
    pivots = sweep(A, range(p))
    free = [j for j in range(p) if j not in pivots]
    coef, null = exact(np.zeros((p, Y.shape[1]))), exact(np.eye(p)[:, free])
    coef[pivots], null[pivots] = A[pivots, p:], -A[np.ix_(pivots, free)]
    if free:  # take out the part in the null space
        inverse = null.T @ null
        sweep(inverse, range(len(free)))
        coef -= null @ (inverse @ (null.T @ coef))

    combination = np.vstack([-coef, exact(np.eye(Y.shape[1]))])
    rss = (combination * (gram @ combination)).sum(axis=0)
    has_constant = case.intercept or rank_of(matrix[:m], np.ones(m)) == rank_of(matrix[:m], 0 * Y)
    tss = (centred if has_constant else gram).diagonal()[p:]
    determined = (null == 0).all(axis=1)
    stderr = np.full(coef.shape, np.nan)
    if (df := m - len(pivots) - case.intercept) and not case.ridge:
        variances = np.outer(A.diagonal()[:p], rss / df)[determined]
        stderr[determined] = np.sqrt(variances.astype(float))

    def combine(factors):
        factors = exact(factors)
        constant = factors[:, p:] * int(case.intercept)
        rows = factors[:, :p] - constant * centre[:p]
        own = rows[:, pivots]
        variances = (own @ A[np.ix_(pivots, pivots)] * own).sum(axis=1)[:, None]
        variances = (variances + constant**2 / weight) * rss / df
        found = np.array([rows @ coef + constant * centre[p:], variances], float)
        found[:, (rows @ null != 0).any(axis=1)] = np.nan
        return found[0], np.sqrt(found[1])

    rows = exact(matrix) - centre[:p]
    return Answer(
        coef=coef.astype(float),
        determined=determined,
        predicted=(rows @ coef + centre[p:]).astype(float),
        predictable=(rows @ null == 0).all(axis=1),
        stderr=stderr,
        r2=(1 - rss / tss).astype(float),
        score=(1 - rss / centred.diagonal()[p:]).astype(float).mean(keepdims=True),
        rank=len(pivots),
        condition=math.sqrt(max((squares[j] * A[j, j] for j in pivots), default=1)),
        spreads=np.sqrt((squares / weight).astype(float))[:, None],
        y_size=np.sqrt((gram.diagonal()[p:] / weight).astype(float)),
        term_size=(np.abs(matrix) @ np.abs(coef.astype(float))).max(axis=0) + np.abs(Y).max(axis=0),
        combine=combine,
    )
