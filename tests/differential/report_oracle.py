"""The right tables of `means`, `anova` and `check`, from their definitions."""

import itertools
import math

import numpy as np
import pandas as pd
import scipy.stats

from tests.differential.oracle import cross_products, exact, named_matrix, sweep


def weights_of(case):
    return case.row_weights[case.counted] / case.weight_unit


def targets_of(case):
    return case.y.reshape(case.rows, -1)[case.counted]


def marginal_rows(case, feature_names):
    """By category and level, the mean of [features 1] over the grid of the other categories."""
    table, weights = case.table[case.counted], exact(weights_of(case))
    factors = [factor for term in case.factors for factor in term]
    choices = {}  # for each column that makes a category, a value of it at each level
    for factor in factors:
        if factor.levels:
            names = pd.Series(factor.levels(table)).astype(str)
            choices[factor.columns[0]] = dict(zip(names, table[factor.columns[0]], strict=True))
    categories, held = [column for column in choices if len(choices[column]) > 1], {}
    for column in {column for factor in factors for column in factor.columns} - {*choices}:
        is_alone = {column: 1} in case.products
        if not (is_alone or case.formula):
            return {}  # the model lacks its mean
        is_raised = any(term.get(column, 1) > 1 for term in case.products)
        if is_alone and not is_raised and {*table[column]} == {0, 1}:
            choices[column] = {"0": 0.0, "1": 1.0}
            categories.append(column)
        else:
            held[column] = exact(table[column].to_numpy(float)) @ weights / weights.sum()

    cells = pd.DataFrame(itertools.product(*choices.values()), columns=list(choices))
    grid = pd.DataFrame({c: [choices[c][level] for level in cells[c]] for c in choices})
    rows = named_matrix(case, feature_names, grid.assign(**held), exact) if categories else None
    return {
        column: {
            level: np.append(rows[cells[column] == level].mean(axis=0), 1)
            for level in choices[column]
        }
        for column in categories
    }


def term_columns(term, table, sum_to_zero):
    """Each category has a dummy for every level, or contrasts that add up to zero."""
    blocks = []
    for factor in term:
        if factor.features:
            blocks.append(list(factor.features(table).values()))
        else:
            codes, levels = pd.factorize(factor.levels(table))
            dummies = np.eye(len(levels))[:, codes]
            blocks.append(dummies[1:] - dummies[0] if sum_to_zero else dummies)
    return [math.prod(each) for each in itertools.product(*blocks)]


def sums_of_squares(case, order):
    """By type, the df and the squares of the terms in this order, and last of the residuals."""
    table, Y = case.table[case.counted], targets_of(case)
    factors = {factor.name: factor for term in case.factors for factor in term}
    terms = [frozenset(name.split(":")) for name in order]
    has_margins = case.intercept and all(
        len(term) == 1 or factors[name].features or term - {name} in terms
        for term in terms
        for name in term
    )
    blocks = [term_columns(map(factors.get, sorted(term)), table, has_margins) for term in terms]
    owners = [None] * case.intercept + [n for n, b in zip(terms, blocks, strict=True) for _ in b]
    Z = np.column_stack([*[np.ones(len(Y))] * case.intercept, *itertools.chain(*blocks), Y])
    gram = cross_products(Z, weights_of(case))

    def added(term, before):
        A = gram.copy()
        sweep(A, [j for j, owner in enumerate(owners) if owner is None or owner in before])
        rss = A.diagonal()[len(owners) :].copy()
        df = len(sweep(A, [j for j, owner in enumerate(owners) if owner == term]))
        return df, rss - A.diagonal()[len(owners) :]

    befores = {1: [terms[:k] for k in range(len(terms))]}
    if has_margins:
        befores[2] = [[other for other in terms if not term <= other] for term in terms]
        befores[3] = [[other for other in terms if term != other] for term in terms]
    rank, rss = regress(Z[:, : len(owners)], Y, weights_of(case))
    found = {}
    for type, before in befores.items():
        df, squares = zip(*map(added, terms, before), (len(Y) - rank, rss), strict=True)
        found[type] = np.array(df), np.array(squares, float)
    return found


def regress(X, Y, weights):
    """The rank of X, and the squares that it leaves of each column of Y."""
    A = cross_products(np.c_[X, Y], weights)
    rank = len(sweep(A, range(X.shape[1])))
    return rank, A.diagonal()[X.shape[1] :].astype(float)


def residual_statistics(case, matrix, answer):
    """Breusch-Pagan, Breusch-Godfrey and Durbin-Watson, and the p of the first two."""
    Y, weights = targets_of(case), weights_of(case)
    m, roots = len(Y), np.sqrt(weights)[:, None]
    X, ones, e = matrix[:m], np.ones(m), (Y - answer.predicted[:m]) * roots
    squares = np.square(e).sum(axis=0)

    rank, left = regress(np.c_[ones, X], e**2, ones)
    pagan = m - left / np.var(e**2, axis=0) if rank > 1 else np.nan * left
    lags = np.vstack([0 * e[0], e[:-1]])
    left = [
        regress(np.c_[ones * case.intercept, X, lag], residual, weights)[1][0]
        for lag, residual in zip((lags / roots).T, (e / roots).T, strict=True)
    ]
    godfrey = m * (1 - left / squares)
    watson = np.square(np.diff(e, axis=0)).sum(axis=0) / squares
    p = scipy.stats.chi2.sf([pagan, godfrey], [[rank - 1], [1]])
    return np.array([pagan, godfrey, watson]), p
