"""center, scale, cut, bs and ns on every route, in files, and with bad arguments."""

import io
import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.stats
from numpy.testing import assert_allclose

import steepest
import steepest.dask

LEARNT = "scale(y) ~ bs(x, df=5) + ns(log(z), 3):g + cut(w, 3, labels=['c', 'b', 'a']) + center(w)"
GIVEN = (
    "y ~ ns(x, knots=[3, 6], Boundary.knots=[0, 10]) + cut(w, c(-Inf, -1, 0, Inf)) + scale(z, 1, 2)"
)


@pytest.fixture
def df(rng):
    x, z, w = rng.uniform(0, 10, 400), rng.lognormal(size=400), rng.normal(size=400)
    y = np.sin(x) + w + rng.normal(size=400)
    return pd.DataFrame({"y": y, "x": x, "z": z, "w": w, "g": rng.choice(["a", "b"], 400)})


def saved(model):
    file = io.BytesIO()
    model.save(file)
    file.seek(0)
    return file


@pytest.mark.parametrize("formula", [LEARNT, GIVEN])
def test_what_was_learnt_is_kept(df, formula):
    model = steepest.fit(formula, df)
    for copy in model, steepest.load(saved(model)), pickle.loads(pickle.dumps(model)):
        assert_allclose(copy.predict(df[:2]), model.predict(df)[:2])
        assert_allclose(copy.residuals(df[:2]), model.residuals(df)[:2])


def test_scaling_is_arithmetic(df):
    z = (df.x - df.x.mean()) / df.x.std()
    model = steepest.fit("center(y) ~ scale(x) + scale(x)^2 + I((w > 0) == TRUE)", df)
    by_hand = steepest.fit(np.column_stack([z, z**2, df.w > 0]), df.y - df.y.mean())
    assert_allclose([model.intercept, *model.coef], [by_hand.intercept, *by_hand.coef])


def test_an_interval_can_be_the_reference(df):
    model = steepest.fit("y ~ C(cut(x, c(0, 5, 10)), Treatment('(5,10]'))", df)
    assert_allclose(model.coef, [df.y[df.x <= 5].mean() - df.y[df.x > 5].mean()])


def test_chunks_take_what_is_given(df):
    df = df.sort_values("w", ascending=False)  # so the intervals turn up last first
    stream = steepest.Accumulator(formula=GIVEN)
    for start in range(0, 400, 50):
        stream = steepest.load(saved(stream.update(df[start : start + 50])))
    whole = steepest.fit(GIVEN, df)
    lazy = steepest.fit(GIVEN, pl.from_pandas(df).lazy())
    for model in stream.fit(), lazy, steepest.dask.fit(GIVEN, dd.from_pandas(df, 3, sort=False)):
        assert model.feature_names == whole.feature_names
        assert_allclose(model.coef, whole.coef)


@pytest.mark.parametrize(
    ("formula", "advice"),
    [
        ("y ~ bs(x, knots=5)", "give knots and Boundary.knots"),
        ("y ~ ns(x, 3, Boundary.knots=[0, 10])", "give knots and Boundary.knots"),
        ("y ~ cut(x, 3)", "give the breaks"),
        ("y ~ exp(center(x))", "give the numbers"),
        ("scale(y) ~ x", "give the numbers"),
    ],
)
def test_chunks_say_what_to_give(df, formula, advice):
    with pytest.raises(ValueError, match=advice):
        steepest.Accumulator(formula=formula)
    with pytest.raises(ValueError, match=advice):
        steepest.fit(formula, pl.from_pandas(df).lazy())
    with pytest.raises(ValueError, match=advice):
        steepest.dask.fit(formula, dd.from_pandas(df, 2))


def test_groups_windows_and_folds_share_the_knots_of_all_rows(df):
    learnt = "y ~ ns(x, 2)"
    given = f"y ~ ns(x, knots={df.x.median()}, Boundary.knots=[{df.x.min()}, {df.x.max()}])"
    groups = steepest.fit_groups(learnt, df, by="g")
    assert_allclose(groups["b"].coef, steepest.fit(given, df[df.g == "b"]).coef)
    windows = steepest.fit_rolling(learnt, df, window=50)
    assert_allclose(windows.coef[-1], steepest.fit(given, df[-50:]).coef)
    chosen = [steepest.cross_validate(each, df, ridge=[0.1, 1]) for each in (learnt, given)]
    assert_allclose(chosen[0].model.coef, chosen[1].model.coef)
    absorbed = steepest.fit(f"{learnt} | g", df)
    assert_allclose(absorbed.coef, steepest.fit(f"{given} + g", df).coef[:2])


@pytest.mark.parametrize(
    ("small", "large"),
    [
        ("x", "bs(x)"),
        ("x + g", "ns(x, 4) * g"),
        ("poly(x, 3)", "bs(x, df=8)"),
        ("ns(x, 2)", "ns(x, 4)"),
        ("ns(x, 4)", "bs(x, 6)"),
        ("bs(I(x - 5000), 4)", "bs(I(x - 5000), 6)"),
        ("log(z)", "bs(log(z), 7)"),
        ("cut(x, 2)", "cut(x, 4)"),
        ("cut(w, c(-Inf, 0, Inf))", "cut(w, c(-Inf, -1, 0, 1, Inf))"),
        ("scale(x)", "ns(x, 3)"),
    ],
)
def test_nested_curves_are_compared(df, small, large):
    a, b = (steepest.fit(f"y ~ {terms}", df) for terms in (small, large))
    gain = np.sum(a.residuals(df) ** 2) - np.sum(b.residuals(df) ** 2)
    added = a.df_residual - b.df_residual
    p = scipy.stats.f.sf(gain / added / b.sigma**2, added, b.df_residual)
    assert_allclose(steepest.compare(a, b)["p"][1], p, rtol=1e-6)


def test_other_knots_are_not_nested(df):
    models = (steepest.fit(f"y ~ ns(x, {count})", df) for count in (3, 4))
    assert "not nested" in str(steepest.compare(*models))


def test_a_spline_is_one_term(df):
    table = steepest.fit("y ~ bs(x, df=5) + cut(w, 3)", df).anova()
    assert list(table["df"][:2]) == [5, 2]


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("bs(x, df=2)", "df must be a whole number from 3"),
        ("ns(x, df=1e9)", "df must be a whole number from 1 to 500"),
        ("bs(x, degree=0)", "degree must be"),
        ("ns(x, degree=2)", "the arguments can be"),
        ("bs(x, df=4, knots=[1, 2])", "make df=5"),
        ("bs(x, knots=[5, 20])", "strictly between"),
        ("bs(x, knots=z)", "written out as numbers"),
        ("bs(x, Boundary.knots=[1, Inf])", "two different finite"),
        ("bs(x, 5, Boundary.knots=[20, 30])", "no value between"),
        ("bs(x, intercept=2)", "True or False"),
        ("bs(g)", "holds text"),
        ("bs(3)", "a constant"),
        ("bs(0 * x)", "values that vary"),
        ("ns(x > 9, 2)", "falls on its boundary"),
        ("ns(log(w), 2)", "no finite value in row"),
        ("log(bs(x))", "whole factors"),
        ("cut(x)", "breaks must be"),
        ("cut(x, 1)", "from 2"),
        ("cut(x, [1, 1, 2])", "must all differ"),
        ("cut(x, [0, 5])", r"no interval for .* in row \d"),
        ("cut(x, 2, labels=['a'])", "2 texts"),
        ("poly(cut(x, 3), 2)", "a category"),
        ("scale(0 * x + 0.1)", "values that vary"),
        ("scale(x, scale=0)", "cannot be 0"),
    ],
)
def test_bad_arguments_are_refused(df, terms, message):
    with pytest.raises((ValueError, TypeError), match=message):
        steepest.fit(f"y ~ {terms}", df)


@pytest.mark.parametrize("missing", ["raise", "drop"])
@pytest.mark.parametrize("terms", ["bs(x)", "cut(x, 3)", "scale(x)", "ns(x)"])
def test_infinity_is_no_gap(df, terms, missing):
    df.loc[7, "x"] = np.inf
    with pytest.raises(ValueError, match="row 7"):
        steepest.fit(f"y ~ {terms}", df, missing=missing)
