"""Fits of many kinds, each beside the same fit by statsmodels."""

import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import statsmodels.api as sm

import steepest

ROWS = 120
CASES = [
    "plain",
    "origin",
    "weights",
    "redundant",
    "missing",
    "category",
    "polynomial",
    "targets",
    "absorbed",
    "weights absorbed",
    "weights redundant missing category targets",
]


class Problem(NamedTuple):
    model: Any
    X: Any
    y: Any
    weights: Any
    kept: Any  # the rows that count
    oracles: list  # for each target, on those rows and without the redundant column
    names: list  # of the features that they share, which are the oracle's first columns

    def errors(self, model):
        """(k, shared features)."""
        return np.atleast_2d(model.stderr)[:, list(map(model.feature_names.index, self.names))]


def problem(case, rows=ROWS):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(rows, 3)) + 2, columns=list("abc"))
    noise = rng.normal(size=(rows + 1, 2))
    Y = X.to_numpy() @ rng.normal(size=(3, 2)) + (noise[1:] + noise[:-1]) * X[["a"]].to_numpy()
    Y = Y if "targets" in case else Y[:, :1]
    options, exog, weights = {}, X.copy(), None
    town = pd.Series(rng.choice(list("pqrst"), rows))
    if "polynomial" in case:
        X, options["degree"] = X[["a"]], 3
        exog = pd.DataFrame({"a": X.a, "a^2": X.a**2, "a^3": X.a**3})
    if "category" in case:
        X.insert(1, "town", town)
        exog = exog.assign(**{f"town[{level}]": 1.0 * (town == level) for level in "qrst"})
    names = list(exog)
    if "absorbed" in case:
        X["town"], options["absorb"] = town, "town"
        exog = exog.join(pd.get_dummies(town, drop_first=True, dtype=float))
    if "redundant" in case:
        X["twice"] = 2 * X.c
        names.remove("c")
    if "origin" in case:
        options["intercept"] = False
    else:
        exog["one"] = 1.0
    kept = np.ones(rows, bool)
    if "weights" in case:
        weights = rng.uniform(1, 50, rows) * (np.arange(rows) % 11 != 3)
        kept &= weights > 0
    if "missing" in case:
        X.loc[[0, 7], "a"], Y[20, 0], options["missing"] = np.nan, np.nan, "drop"
        kept[[0, 7, 20]] = False
    y = Y if "targets" in case else Y[:, 0]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", steepest.RankWarning)
        warnings.filterwarnings("ignore", ".*for every target")
        model = steepest.fit(X, y, weights=weights, **options)
    # Weighted least squares is the ordinary kind on rows times the roots of their weights.
    root = np.sqrt(np.ones(rows) if weights is None else weights)[kept]
    exog = exog[names + [name for name in exog if name not in names]].to_numpy()[kept]
    oracles = [sm.OLS(each[kept] * root, exog * root[:, None]).fit() for each in Y.T]
    return Problem(model, X, y, weights, kept, oracles, names)
