"""Rows with a level that the fit did not see."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import steepest

pytestmark = pytest.mark.usefixtures("backend")

OPTIONS = [
    {},
    {"degree": 2},
    {"intercept": False},
    {"ridge": 3.0},
    {"method": "cg"},
    {"terms": ["size", "town", "kind", {"size": 1, "town": 1}]},
]


def table(rng, rows):
    X = pd.DataFrame(
        {
            "size": rng.normal(1500, 100, rows),
            "town": rng.choice(list("abcd"), rows, p=[0.1, 0.2, 0.3, 0.4]),
            "kind": rng.choice(["flat", "house"], rows),
        }
    )
    return X, X["size"] * (1 + (X.town == "b")) + 50 * (X.kind == "flat") + rng.normal(size=rows)


def mean_over(model, row, X, weights, name):
    shares = pd.Series(weights).groupby(X[name]).sum() / weights.sum()
    return sum(share * model.predict(row.assign(**{name: k})) for k, share in shares.items())


@pytest.mark.parametrize("rows", [200, 40_000])  # dummies as bytes, and as codes
@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_average_is_the_weighted_mean_over_the_fitted_levels(rng, rows, options):
    X, y = table(rng, rows)
    weights = rng.uniform(0.5, 2, rows)
    model = steepest.fit(X, y, weights=weights, **options)
    new = X.copy()
    new.loc[[3, 7], "town"] = "z"
    expected = model.predict(X)
    expected[[3, 7]] = mean_over(model, X.loc[[3, 7]], X, weights, "town")
    assert_allclose(model.predict(new, unseen="average"), expected, rtol=1e-10)
    assert_allclose(model.predict(pl.from_pandas(new), unseen="average"), expected, rtol=1e-10)
    expected[[3, 7]] = np.nan
    assert_allclose(model.predict(new, unseen="nan"), expected, rtol=1e-12)


def test_the_default_error_names_the_option(rng):
    X, y = table(rng, 50)
    for model in steepest.fit(X, y), steepest.fit(X, y, absorb="town"):
        with pytest.raises(ValueError, match=r"level 'z' in row 0.*unseen='nan'"):
            model.predict(X.assign(town="z"))
        with pytest.raises(ValueError, match="unseen must be"):
            model.predict(X, unseen="zero")


def test_absorbed_levels_average_as_dummies_do(rng):
    X, y = table(rng, 300)
    new = X.assign(town=X.town.where(X.index % 5 > 0, "z"))
    absorbed, dummies = steepest.fit(X, y, absorb="town"), steepest.fit(X, y)
    for unseen in "average", "nan":
        expected = dummies.predict(new, unseen=unseen)
        assert_allclose(absorbed.predict(new, unseen=unseen), expected, rtol=1e-10)


def test_score_skips_or_averages(rng):
    X, y = table(rng, 300)
    model, weights = steepest.fit(X, y), rng.uniform(size=300)
    seen = X.index % 5 > 0
    new = X.assign(town=X.town.where(seen, "z"))
    skipped = model.score(X[seen], y[seen], weights[seen])
    assert model.score(new, y, weights, unseen="nan") == pytest.approx(skipped, rel=1e-12)
    errors = y - model.predict(new, unseen="average")
    assert model.score(new, y, unseen="average") == pytest.approx(
        1 - (errors**2).mean() / y.var(ddof=0)
    )
    with pytest.raises(ValueError, match="no row is left"):
        model.score(X.assign(town="z"), y, unseen="nan")


def test_a_missing_level_is_not_an_unseen_one(rng):
    X, y = table(rng, 60)
    new = X[:3].assign(town=["z", None, "z"], kind=["flat", "flat", None])
    with pytest.raises(ValueError, match="missing value in row 1"):
        steepest.fit(X, y).predict(new, unseen="average")
    predicted = steepest.fit(X, y, missing="drop").predict(new, unseen="average")
    assert np.isnan(predicted).tolist() == [False, True, True]


def test_a_category_that_is_only_a_factor_has_no_shares(rng):
    X, y = table(rng, 60)
    model = steepest.fit(X, y, terms=[{"size": 1, "town": 1}])
    with pytest.raises(ValueError, match="also a term by itself"):
        model.predict(X.assign(town="z"), unseen="average")


def test_a_category_beside_absorbed_ones(rng, tmp_path):
    X, y = table(rng, 300)
    new = X.assign(town=X.town.where(X.index % 5 > 0, "z"))
    steepest.fit(X, y, absorb="kind").save(tmp_path / "model")
    found = steepest.load(tmp_path / "model").predict(new, unseen="average")
    assert_allclose(found, steepest.fit(X, y).predict(new, unseen="average"), rtol=1e-10)


def test_dask_takes_the_same_choice(rng):
    X, y = table(rng, 60)
    model, new = steepest.fit(X, y), X.assign(town=X.town.where(X.index % 5 > 0, "z"))
    lazy = steepest.dask.predict(model, dd.from_pandas(new, npartitions=3), unseen="average")
    assert_allclose(lazy.compute(scheduler="sync"), model.predict(new, unseen="average"))


@pytest.mark.parametrize("unseen", ["nan", "average"])
@pytest.mark.parametrize("options", [*OPTIONS, {"absorb": "town"}], ids=str)
def test_residuals_of_rows_with_an_unseen_level(rng, options, unseen):
    X, y = table(rng, 200)
    model = steepest.fit(X, y, missing="drop", **options)
    ordinary = model.residuals(X, y)
    X.loc[[3, 7], "town"], X.loc[1, "size"], y[2] = "z", np.nan, np.nan
    found = model.residuals(X, y, unseen=unseen)
    assert_allclose(found, y - model.predict(X, unseen=unseen), atol=1e-9)
    assert_allclose(found[8:], ordinary[8:], rtol=1e-12, atol=1e-12)
    with pytest.raises(ValueError, match="did not see"):
        model.residuals(X, y)


@pytest.mark.parametrize("kind", ["prediction", "confidence"])
def test_an_interval_is_nan_only_for_the_unseen_level(rng, kind):
    X, y = table(rng, 200)
    model = steepest.fit(X, y)
    expected = np.array(model.predict_interval(X, kind=kind))
    X.loc[3, "town"], expected[:, 3] = "z", np.nan
    assert_allclose(model.predict_interval(X, kind=kind, unseen="nan"), expected)


def test_the_interval_of_the_average_level_is_that_at_the_levels_shares(rng):
    X, y = table(rng, 200)
    model = steepest.fit(X, y)
    dummies = pd.get_dummies(X, drop_first=True, dtype=float)
    by_hand = steepest.fit(dummies, y)
    towns = dummies.filter(like="town").columns
    X.loc[3, "town"], dummies.loc[3, towns] = "z", dummies[towns].mean()
    found = model.predict_interval(X, kind="confidence", unseen="average")
    assert_allclose(found, by_hand.predict_interval(dummies, kind="confidence"), rtol=1e-10)
    with pytest.raises(ValueError, match="how far a new level lies"):
        model.predict_interval(X, unseen="average")
