"""i(), a^b and conditions, against the answers of R's lm and fixest."""

import io
import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import steepest
import steepest.dask

# From feols: the sums of the sizes of the coefficients, of their errors and of squared residuals.
IN_FIXEST = {
    "y ~ i(year, treated, ref=2019) | id + year": (3.0571756729, 1.9598191801, 320.79123458),
    "y ~ x + i(year, dose, ref=c(2016, 2019)) | id + year": (
        1.528327109,
        0.72008854241,
        160.6330664,
    ),
    "y ~ x + i(year, ref=2019)": (2.3175175764, 0.84208288865, 200.26719791),
    "y ~ i(year, ref=c(2018, 2021)) | id": (1.0538699903, 0.69266596717, 355.04174514),
    "y ~ i(year) + i(year, treated)": (3.6353125539, 2.9410768256, 351.51940248),
    "y ~ x + i(town, x, ref='Ely')": (1.3730940287, 0.43422133311, 223.93247161),
    "y ~ x | town^year": (0.99297679551, 0.055979288287, 190.07124236),
    "y ~ x + dose | town^year^sector": (1.0894784014, 0.11941539163, 163.93150071),
    # The errors are those of lm: fixest counts one redundant dummy here, and there are three.
    "y ~ i(year, treated, ref=2019) | id + town^year": (3.0571756729, 1.9711908914, 313.3342623),
}
# From lm, on the table with gaps: the rows, the rank and the sum of squared residuals.
IN_LM = {
    "y ~ factor(year) + as.factor(sector)": (360, 9, 375.38232771),
    "y ~ I(town == 'Ayr')": (327, 2, 367.60086354),
    "y ~ I('Ely' != town):dose": (327, 3, 367.0937886),
    "y ~ I(x > 0 & town == 'Ayr')": (327, 2, 339.38617601),
    "y ~ I(x > 0 | town == 'Ayr')": (308, 2, 265.26844703),
    "y ~ I(!x > 0 & treated | town == 'Rye' & year < 2019)": (333, 2, 360.18527405),
    "y ~ I(dose * (town == 'Ely') + !treated)": (327, 2, 367.77983203),
    "I(town == 'Ayr') ~ dose": (327, 2, 72.573506708),
}
UNABSORBED = [formula for formula in IN_FIXEST if "|" not in formula] + list(IN_LM)


def panel(gaps=False):
    k = np.arange(360)
    unit = k // 6
    df = pd.DataFrame({"id": unit, "year": 2016 + k % 6, "x": np.sin(k), "sector": unit // 15})
    df["town"] = np.array(["Ayr", "Ely", "Rye"])[unit % 3]
    df["treated"], df["dose"] = unit % 5 < 2, 2 + np.cos(unit)
    df["y"] = np.sin(k**2) + df.x + df.treated * (df.year > 2019)
    if gaps:
        df["x"], df["town"] = df.x.mask(k % 7 == 0), df.town.mask(k % 11 == 0)
    return df


def reopened(saved):
    file = io.BytesIO()
    saved.save(file)
    file.seek(0)
    return steepest.load(file)


@pytest.mark.parametrize("formula", IN_FIXEST)
def test_periods_and_pairs_match_fixest(formula):
    df = panel()
    model = steepest.fit(formula, df)
    sizes, errors = np.abs(model.coef).sum(), model.stderr.sum()
    if "|" not in formula:
        sizes, errors = sizes + abs(model.intercept), errors + model.intercept_stderr
    squares = np.square(df.y - reopened(model).predict(df[::-1])[::-1]).sum()
    np.testing.assert_allclose([sizes, errors, squares], IN_FIXEST[formula], rtol=1e-9)


@pytest.mark.filterwarnings("ignore:.*missing")
@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
@pytest.mark.parametrize("formula", IN_LM)
def test_conditions_and_their_gaps_match_lm(formula, library):
    table = library(panel(gaps=True))
    model = reopened(steepest.fit(formula, table, missing="drop"))
    found = model.n_rows, len(model.coef) + 1, np.nansum(np.square(model.residuals(table)))
    np.testing.assert_allclose(found, IN_LM[formula], rtol=1e-9)


@pytest.mark.parametrize("formula", UNABSORBED)
def test_every_route_gives_the_same_fit(formula):
    df = panel().sort_values(["town", "year"], ignore_index=True)  # so that chunks lack levels
    stream = steepest.Accumulator(formula=formula)
    for start in range(0, 360, 90):
        stream = reopened(stream.update(df[start : start + 90]))
    model = steepest.fit(formula, df)
    for other in (
        stream.fit(),
        steepest.fit(formula, pl.from_pandas(df).lazy()),
        steepest.dask.fit(formula, dd.from_pandas(df, npartitions=3)),
        steepest.cross_validate(formula, df, ridge=[0.0]).model,
    ):
        assert other.feature_names == model.feature_names
        np.testing.assert_allclose(other.coef, model.coef, atol=1e-10)
        np.testing.assert_allclose(other.predict(df[:1]), model.predict(df)[:1], atol=1e-10)


def test_groups_take_periods_and_conditions():
    df, formula = panel(), "y ~ I(town == 'Ayr') + i(year, dose, ref=c(2016, 2019))"
    fits = steepest.fit_groups(formula, df, by="sector")
    np.testing.assert_allclose(fits[2].coef, steepest.fit(formula, df[df.sector == 2]).coef)


def test_periods_keep_their_order_and_references():
    df = panel().assign(lag=lambda df: df.year - 2020)
    model = reopened(steepest.fit("y ~ x + i(lag, treated, ref=c(-1, -4)) | id + year", df))
    assert model.feature_names[1:3] == ("i(lag, treated)[-3]", "i(lag, treated)[-2]")
    assert model._fitted.design.period_terms == {
        "i(lag, treated)": ("lag", ("-4", "-3", "-2", "-1", "0", "1"), (None, 1, 2, None, 3, 4))
    }


@pytest.mark.parametrize("zone", [None, "Europe/Paris"])
def test_a_day_is_the_reference_among_timestamps(zone):
    df = panel()
    df["day"] = pd.to_datetime(df.year.astype(str)).dt.tz_localize(zone)
    by_day = steepest.fit("y ~ i(day, dose, ref='2019-01-01')", df)
    np.testing.assert_allclose(by_day.coef, steepest.fit("y ~ i(year, dose, ref=2019)", df).coef)


def test_an_unseen_period_is_the_average_of_all_periods():
    df = panel()
    model = steepest.fit("y ~ i(year, ref=c(2017, 2019))", df)
    np.testing.assert_allclose(model.predict({"year": 2030}, unseen="average"), df.y.mean())


@pytest.mark.parametrize(
    ("small", "large", "nested"),
    [
        ("y ~ x | year", "y ~ x | town^year", True),
        ("y ~ x | sector", "y ~ x | town^year", False),
        ("y ~ x | year", "y ~ x + i(year, dose)", False),
        ("y ~ I(town == 'Ayr')", "y ~ x + I(town != 'Ayr') + I(town == 'Ely')", True),
        ("y ~ I(town == 'Ayr')", "y ~ town", True),
        ("y ~ I(town == 'Ayr')", "y ~ x + I(town == 'Ely')", False),
    ],
)
def test_compare_knows_what_is_nested(small, large, nested):
    models = (steepest.fit(formula, panel()) for formula in (small, large))
    assert np.isfinite(steepest.compare(*models)["F"][1]) == nested


def test_other_losses_and_a_gpu_are_said_to_be_unsupported():
    class OnDevice:
        __cuda_array_interface__ = None

    with pytest.raises(ValueError, match=r"other losses .* not supported"):
        steepest.fit("y ~ x", panel(), method="huber")
    with pytest.raises(TypeError, match="GPU, which is not supported"):
        steepest.fit(OnDevice(), [1.0, 2.0])
    with pytest.raises(ValueError, match="GPU is not supported"), steepest.config(backend="cuda"):
        steepest.fit("y ~ x", panel())


@pytest.mark.parametrize("kind", [1, 2, 3])
def test_an_anova_is_the_same_however_the_reference_is_written(kind):
    df = panel()[7:]
    ours = steepest.fit("y ~ town * i(year, ref=2019) + i(sector, ref=2)", df)
    plain = steepest.fit("y ~ town * factor(year) + factor(sector)", df)
    np.testing.assert_allclose(ours.anova(type=kind)["F"], plain.anova(type=kind)["F"])


def test_a_test_knows_the_reference_period():
    model = steepest.fit("y ~ town * i(year, ref=2019)", panel())
    assert model.test("i(year)[2020] = i(year)[2019]").pvalue == model.test("i(year)[2020]").pvalue


def test_a_boolean_of_i_stays_a_number_where_another_term_makes_it_a_category():
    model = steepest.fit("y ~ treated:x + i(year, treated, ref=2019)", panel())
    assert len(model.coef) == 2 + 5


def test_clusters_of_pairs_match_fixest_on_every_route():
    df = panel().sample(frac=1, random_state=0).reset_index(drop=True)
    lazy, ways = pl.from_pandas(df).lazy(), ["town^year", "id"]
    within = steepest.fit("y ~ x | id + town^year", df)
    for table in (df, lazy):
        found = within.robust(table, cluster="town ^ sector").stderr
        np.testing.assert_allclose(found, 0.040249745736, rtol=1e-9)
    model = steepest.fit("y ~ x", df)
    for found in (
        model.robust(df, cluster=ways),
        model.robust(lazy, cluster=ways),
        model.robust((chunk for _, chunk in df.groupby("town")), cluster=ways),
        steepest.dask.robust(model, dd.from_pandas(df, npartitions=12), cluster=ways),
    ):
        np.testing.assert_allclose(found.stderr, 0.05530732462, rtol=1e-9)  # G.df="conventional"


def test_pairs_act_as_a_column_that_joins_them():
    df = panel(gaps=True)[["y", "x", "town", "year"]]
    joined = df.assign(pair=df.town + "^" + df.year.astype(str))
    expected = steepest.fit("y ~ x | pair", joined, missing="drop")
    for model in (
        steepest.fit(df, "y", absorb="town^year", missing="drop"),
        steepest.fit("y ~ . | town^year", df, missing="drop"),
    ):
        model = pickle.loads(pickle.dumps(model))
        assert model.feature_names == ("x",)
        effects = pd.DataFrame(model.effects["town^year"])
        pd.testing.assert_frame_equal(effects, pd.DataFrame(expected.effects["pair"]))
        for found in (
            model.predict(df),
            model.predict(pl.from_pandas(df).lazy()),
            model.predict(df, absorb="year^town"),
            model.predict(df[["x"]], absorb=joined.pair),
        ):
            np.testing.assert_allclose(found, expected.predict(joined))


def test_a_pair_is_unseen_though_each_of_its_levels_was_seen():
    df = panel().query("town != 'Ely' or year != 2017")
    model = reopened(steepest.fit("y ~ x | town^year", df))
    new = {"x": [0, 0, 0], "town": ["Ely", "Ely", "Usk"], "year": [2018.0, 2017.0, 2018.0]}
    with pytest.raises(ValueError, match=r"'Ely\^2017' in row 1"):
        model.predict(new)
    assert np.isnan(model.predict(new, unseen="nan")).tolist() == [False, True, True]
    np.testing.assert_allclose(model.predict(new, unseen="average")[1:], model.intercept)
    one = model.predict({"x": 0, "town": "Ely", "year": 2018})
    np.testing.assert_allclose(one, model.predict(new, unseen="nan")[0])


def test_the_parts_of_a_pair_keep_their_types_in_a_file():
    df = panel()
    df["day"] = pd.to_datetime(df.year.astype(str)).dt.tz_localize("Europe/Paris")
    model = steepest.fit("y ~ x | day^treated", df)
    elsewhere = df.assign(day=df.day.dt.tz_convert("UTC"))
    np.testing.assert_allclose(reopened(model).predict(elsewhere), model.predict(df))


@pytest.mark.parametrize("formula", ["y ~ I(x > 0 | town == 'ayr')", "I(town != 'ayr') ~ x"])
def test_a_text_that_is_no_level_is_an_error_on_every_route(formula):
    df = panel()
    stream = reopened(steepest.Accumulator(formula=formula).update(df[:99]).update(df[99:]))
    for attempt in (
        stream.fit,
        lambda: steepest.fit(formula, df),
        lambda: steepest.fit(formula, pl.from_pandas(df).lazy()),
        lambda: steepest.dask.fit(formula, dd.from_pandas(df, npartitions=2)),
        lambda: steepest.cross_validate(formula, df, ridge=[1.0]),
        lambda: steepest.fit_groups(formula, df, by="year"),
    ):
        with pytest.raises(ValueError, match="'town' with 'ayr', but no row has"):
            attempt()


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x | id | dose ~ sector", "instrumental variables are not supported"),
        ("y ~ x + [dose ~ sector]", "instrumental variables are not supported"),
        ("y ~ x | id | (dose ~ sector)", "instrumental variables are not supported"),
        ("y ~ x | dose | sector", "instrumental variables are not supported"),
        ("y ~ i(year, ref=1999)", "'1999' of i.year. is in no fitted row"),
        ("y ~ i(year, 2019)", "write ref="),
        ("y ~ i(year, ref=x)", "ref takes a level"),
        ("y ~ i(year, ref=c(2019, 2019))", "ref takes a level"),
        ("y ~ i(treated, ref=c(TRUE, FALSE))", "every level of i.treated. is a reference"),
        ("y ~ i(year, town)", "must hold numbers"),
        ("y ~ i(year, keep=2019)", "the arguments can be"),
        ("y ~ x | i(year, dose)", "cannot be absorbed"),
        ("y ~ x | town^2", "cannot be absorbed"),
        ("y ~ x | town^town", "joins a column with itself"),
        ("y ~ x | town^month", "names the column 'town.month'"),
        ("y ~ factor(year, c(2016, 2017))", "the arguments can be"),
        ("y ~ I(town < 'B')", "by == or !="),
        ("y ~ I(log(dose) == 'B')", "with one column"),
        ("y ~ x + !treated", "is no term"),
        ("y ~ x & treated", "is no term"),
        ("y ~ log(dose * (town == 'Ayr'))", "'dose' is .* and 'town' is 'Ely'"),
    ],
)
def test_what_has_no_meaning_is_refused(formula, message):
    with pytest.raises((ValueError, TypeError), match=message):
        steepest.fit(formula, panel())
