"""Formulas on every route, against numpy's least squares on formulaic's own matrix."""

import pickle

import dask.dataframe as dd
import formulaic
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import steepest
import steepest.dask

FORMULAS = [
    "y ~ 1",
    "y ~ .",
    "y + np.log(p) ~ a + g",
    "log(p) ~ a * g + C(k)",
    "y ~ 0 + h + g",
    "y ~ g:h - 1",
    "y ~ g:h",
    "y ~ g + a:g:h",
    "y ~ g / a + h / C(k)",
    "y ~ (a + b + g)**2",
    "y ~ a * g * h - g",
    "y ~ (. - k - p - `c d`)**2",
    "y ~ C(g, contr.treatment(base='v')) * a + C(k, contr.treatment(10))",
    "I(y**2) ~ `c d` + np.sqrt(Q('p')) * flag + {a * b}",
    "y ~ a + I(a**2) + I(a**3):h + I((a - 1) / p) + I(b > 0)",
    "y ~ np.exp(a) + np.sin(2 * np.pi * b) + np.maximum(a, 0) + log10(`p`) + np.abs(b)",
    "y ~ poly(a, 3, raw=True) * h",
    "y ~ poly(a, 3) + poly(log(p), degree=2)",
    "y ~ 0 + poly(a, 2):g + poly(a, 2):poly(b, 2)",
]
FACTORS = ["a", "log(p)", "I(b**2)", "g", "h", "C(k)"]


def table(seed, m=400):
    rng = np.random.default_rng(seed)
    numbers = dict(zip(["y", "a", "b", "c d"], rng.normal(size=(4, m)), strict=True))
    return pd.DataFrame(numbers).assign(
        p=rng.uniform(1, 9, m),
        g=rng.choice(["u", "v", "w"], m),
        h=pd.Categorical(rng.choice(["lo", "hi"], m), ["lo", "hi"]),
        k=rng.choice([2, 10, 11], m),
        flag=rng.random(m) < 0.5,
    )


def drawn_formula(seed):
    rng = np.random.default_rng(seed)
    terms = (":".join(rng.choice(FACTORS, rng.integers(1, 4), replace=False)) for _ in range(4))
    return f"y ~ {rng.integers(2)} + {' + '.join(terms)}".replace("~ 1 +", "~")


def streamed(formula, df, weights, **options):
    halves = [steepest.Accumulator(formula=formula, **options) for _ in range(2)]
    for at, (_, chunk) in enumerate(df.groupby(["k", "g"], dropna=False)):
        halves[at % 2].update(chunk, weights=None if weights is None else weights[chunk.index])
    return pickle.loads(pickle.dumps(halves[1])).merge(halves[0]).fit()


def models(formula, df, **options):
    yield pickle.loads(pickle.dumps(steepest.fit(formula, df, **options)))
    yield steepest.fit(formula, pl.from_pandas(df), **options)
    if "poly" not in formula or "raw" in formula:
        yield streamed(formula, df, **options)
        yield steepest.dask.fit(formula, dd.from_pandas(df, npartitions=2), **options)


@pytest.mark.parametrize(
    ("seed", "formula"), list(enumerate([*FORMULAS, *map(drawn_formula, range(12))]))
)
def test_predictions_are_those_of_formulaics_matrix(seed, formula):
    df, new = table(seed), table(seed + 100, 30)
    weights = np.random.default_rng(seed).uniform(1, 4, len(df)) if seed % 2 else None
    missing = "drop" if seed % 3 and "b > 0" not in formula else "raise"
    if missing == "drop":
        df.loc[3, ["y", "p"]] = df.loc[5, "a"] = df.loc[8, "g"] = np.nan
    Y, X = formulaic.model_matrix(formula, df, context={"np": np})
    root = np.ones((len(X), 1)) if weights is None else np.sqrt(weights[X.index])[:, None]
    theta, _, rank, _ = np.linalg.lstsq(
        root * X.to_numpy(float), root * Y.to_numpy(float), rcond=None
    )
    expected = X.model_spec.get_model_matrix(new, context={"np": np}).to_numpy(float) @ theta
    for model in models(formula, df, weights=weights, missing=missing):
        assert len(model.feature_names) + model.has_intercept == X.shape[1] == rank
        assert model.n_dropped == len(df) - len(X)
        assert_allclose(model.predict(new).reshape(expected.shape), expected, rtol=0, atol=1e-10)


@pytest.mark.parametrize("formula", [FORMULAS[3], FORMULAS[12], FORMULAS[14], FORMULAS[17]])
def test_coefficients_are_those_of_formulaics_columns(formula):
    df = table(0)
    Y, X = formulaic.model_matrix(formula, df)
    theta = np.linalg.lstsq(X.to_numpy(float), Y.to_numpy(float)[:, 0], rcond=None)[0]
    model = steepest.fit(formula, df)
    assert_allclose([model.intercept, *model.coef], theta, rtol=1e-9)
