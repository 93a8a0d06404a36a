"""Documented calls, for type checkers. Each line that ignores an error must have that error."""

from typing import assert_type

import numpy as np

import steepest
from steepest import Accumulator, Fits, Model
from steepest.sklearn import OneHotEncoder, StandardScaler

table = {"x": [0, 1, 2, 4], "shop": list("abab"), "y": [1.0, 3.0, None, 8.0], "z": [2, 1, 4, 3]}
X, y = np.eye(4, 2), [1, 2, None, 4]

model = steepest.fit("y ~ x", table, missing="drop")
model.predict({"x": [5]})
model.score(table, "y")
model.robust(table, cluster="shop").predict_interval(table)
steepest.fit(X, y, missing="drop", terms=[0, {1: 2}], bounds=(0, None))
steepest.fit(iter([table]), ["z"], terms=["x"])
steepest.fit_groups("z ~ x", iter([table]), by=["shop"]).predict(iter([table]))
steepest.fit_rolling("z ~ x", table, window=3).residuals(table, "z")
steepest.fit_targets(table, ["y", "z"], terms=["x"])
steepest.cross_validate("z ~ x", table, ridge=[0, 1.5], folds=2)
steepest.polynomial_features(X)
steepest.zscore_normalize_features(X)
transformers = [OneHotEncoder(), StandardScaler()]

assert_type(Accumulator(formula="z ~ x").update(table).fit(), Model)
assert_type(Accumulator(formula="z ~ x", by="shop").update(table).fit(), Fits)


def merged(first: Accumulator, second: Accumulator) -> Accumulator:
    return first.merge(second)


def mistakes() -> object:
    steepest.fit(X, y, alpha=1)  # type: ignore[call-arg]
    steepest.fit(X, y, method="newton")  # type: ignore[arg-type]
    steepest.fit(print, y)  # type: ignore[arg-type]
    _ = steepest.fit_rolling(X, y).params  # type: ignore[attr-defined]
    return model.coef_  # type: ignore[attr-defined]
