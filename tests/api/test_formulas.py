"""The three spellings of the data. tests/differential holds formulas against formulaic."""

import json
import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import steepest
import steepest.dask
from steepest import Accumulator, fit
from steepest._io.design_fields import SPELLING

FORMULA = "log(price) ~ size * town + C(zip, contr.treatment(30)) + I(age**2)"


@pytest.fixture
def df():
    rng, m = np.random.default_rng(0), 120
    return pd.DataFrame(
        {
            "size": rng.uniform(1, 5, m),
            "price": rng.uniform(1, 9, m),
            "town": rng.choice(["Ayr", "Ely", "Rye"], m),
            "zip": rng.choice([5, 10, 30], m),
            "age": rng.normal(size=m),
            "w": rng.uniform(1, 2, m),
        }
    )


def assert_same(a, b):
    assert a.feature_names == b.feature_names
    assert_allclose(a.coef, b.coef, rtol=1e-9)
    assert_allclose(a.intercept, b.intercept, rtol=1e-9)
    assert_allclose(a.stderr, b.stderr, rtol=1e-9)


@pytest.mark.parametrize("options", [{}, {"degree": 2}, {"absorb": "zip"}])
@pytest.mark.parametrize("target", ["price", ["price"], ["price", "age"]])
def test_a_named_target_and_named_weights_are_no_features(df, target, options):
    X = df.drop(columns=target).drop(columns="w")
    model = fit(df, target, weights="w", **options)
    expected = fit(X, df[target], weights=df.w, **options)
    assert_same(model, expected)
    assert_array_equal(model.predict(df), expected.predict(X))
    assert model._fitted.design.weights_name == "w"


def test_a_model_of_a_named_target_predicts_from_an_array_of_its_features(df):
    model = fit(df[["size", "price", "age"]], "price")
    assert_allclose(model.predict(df[["size", "age"]].to_numpy()), model.predict(df))


def test_the_weights_are_a_feature_only_if_asked_for(df):
    assert fit(df, "price", weights="w", terms=["w"]).feature_names == ("w",)
    assert fit("price ~ w", df, weights="w").feature_names == ("w",)
    assert fit("log(price) ~ . - town | zip", df, weights="w").feature_names == ("size", "age")


def test_features_and_terms_have_the_formulas_names(df):
    model = fit(FORMULA, df)
    assert model.feature_names == (
        *("size", "town[Ely]", "town[Rye]", "C(zip)[5]", "C(zip)[10]", "I(age ** 2)"),
        *("size:town[Ely]", "size:town[Rye]"),
    )
    design = model._fitted.design
    assert design.target_names == ("log(price)",)
    assert design.term_groups == {
        "size": (0,),
        "town": (1, 2),
        "C(zip)": (3, 4),
        "I(age ** 2)": (5,),
        "size:town": (6, 7),
    }
    assert design.term_factors["size:town"] == {"size", "town"}
    assert fit("price ~ town:C(zip)", df)._fitted.design.term_groups == {
        "town:C(zip)": tuple(range(8))
    }
    assert fit("price ~ poly(age, 2)", df)._fitted.design.term_groups == {"poly(age, 2)": (0, 1)}


@pytest.mark.parametrize("kind", [pl.DataFrame, pa.table, dict])
def test_every_kind_of_table_gives_one_model(df, kind):
    table, expected = kind(df.to_dict("list")), fit(FORMULA, df, weights="w")
    assert_same(fit(FORMULA, table, weights="w"), expected)
    assert_same(fit(table, "price"), fit(df, "price"))
    assert_allclose(expected.predict(table), expected.predict(df))


def test_the_target_is_found_and_transformed(df):
    model = fit(FORMULA, df)
    for y in (None, "price", "log(price)", np.log(df.price)):
        assert model.score(df, y) == pytest.approx(model.r2)
    with pytest.raises(ValueError, match=r"y names 'age', but the model fits 'log\(price\)'"):
        model.score(df, "age")
    # A series keeps its name through np.log, so its name does not tell where y is.
    with pytest.raises(ValueError, match="y is needed"):
        fit(df[["size"]], np.log(df.price)).score(df, None)


def test_new_rows_are_matched_by_name(df):
    model = fit(FORMULA, df)
    assert_allclose(model.predict(df.iloc[3]), model.predict(df)[3])
    assert_allclose(model.predict(df.iloc[3].to_dict()), model.predict(df)[3])
    with pytest.raises(ValueError, match="lacks 'age'"):
        model.predict(df.drop(columns="age"))
    with pytest.raises(ValueError, match="named columns"):
        fit("price ~ size + age", df).predict([[1, 2]])
    curve = fit("price ~ size + I(size**2)", df)
    assert_allclose(curve.predict(df["size"].to_numpy()), curve.predict(df))
    logarithmic = fit("price ~ log(size)", df)
    with pytest.raises(ValueError, match="named columns"):  # sizes, or their logarithms?
        logarithmic.predict([1, 2])


def test_the_bar_absorbs(df):
    model, dummies = fit("log(price) ~ size | town + C(zip)", df), "size + town + C(zip)"
    assert_allclose(model.predict(df), fit(f"log(price) ~ {dummies}", df).predict(df))
    assert model.feature_names == ("size",)


def test_dates_and_booleans_can_be_categories(df):
    df["day"] = pd.to_datetime(df.zip, unit="D").astype("M8[ns]")
    df["big"] = df["size"] > 3
    model = fit("price ~ C(day) + C(big, Treatment(True))", df)
    expected = fit("price ~ C(zip) + big", df).predict(df)
    for table in (df, df.astype({"day": "M8[s]"}), pl.from_pandas(df), pa.table(df)):
        assert_allclose(model.predict(table), expected)


@pytest.mark.parametrize("options", [{"ridge": 2.0}, {"method": "cg"}, {"intercept": False}])
def test_a_formula_takes_the_other_options(df, options):
    X = df[["age", "town"]].assign(log=np.log(df["size"]))
    model = fit("price ~ age + town + log(size)", df, **options)
    assert_allclose(model.coef, fit(X, df.price, **options).coef)


def test_a_column_called_1_is_no_intercept(df):
    table = pd.DataFrame({0: df.age, 1: df.w, "y": df.price})
    assert fit("y ~ .", table).feature_names == fit("y ~ `0` + `1`", table).feature_names
    assert fit("y ~ .", table).feature_names == ("0", "1")


def test_powers_far_from_zero_keep_their_digits():
    x = 1e8 + np.arange(20.0)
    model = fit("y ~ x + I(x**2)", {"x": x, "y": (x - 1e8) ** 2})
    assert model.coef[1] == pytest.approx(1, rel=1e-12)


@pytest.mark.parametrize("missing", ["raise", "drop"])
@pytest.mark.parametrize("value", [0, -1])
@pytest.mark.parametrize(
    "formula", ["log(size) ~ age", "age ~ log(size)", "age ~ exp(log(size)):town"]
)
def test_an_undefined_value_names_the_expression_and_the_row(df, formula, value, missing):
    model = fit(formula, df, missing=missing)
    df.loc[7, "size"] = value
    message = rf"log\(size\)+ has no finite value in row 7, where 'size' is {value}"
    with pytest.raises(ValueError, match=message):
        fit(formula, df, missing=missing)
    with pytest.raises(ValueError, match=message):
        Accumulator(formula=formula, missing=missing).update(df)
    with pytest.raises(ValueError, match=message):
        model.score(df, None)


def test_a_dropped_row_may_hold_anything_and_a_comparison_keeps_its_gaps(df):
    df.loc[7, ["size", "age"]] = 0, np.nan
    formula = "price ~ log(size) + I(age > 0)"
    assert_same(fit(formula, df, missing="drop"), fit(formula, df.drop(index=7)))


def test_streams_and_dask_take_every_spelling(df):
    lazy = dd.from_pandas(df, npartitions=3)
    named, by_formula = Accumulator(), Accumulator(formula=FORMULA)
    for _, chunk in [(None, df[:0]), *df.groupby("zip")]:
        named.update(chunk, "price", "w")
        by_formula = pickle.loads(pickle.dumps(by_formula.update(chunk, weights="w")))
    for model in (named.fit(), steepest.dask.fit(lazy, "price", weights="w")):
        assert_same(model, fit(df, "price", weights="w"))
        assert model.score(df, None, weights="w") == pytest.approx(model.r2)
    for model in (
        by_formula.fit(),
        *(steepest.dask.fit(FORMULA, lazy, weights=w) for w in ("w", lazy.w, df.w.to_numpy())),
    ):
        assert_same(model, fit(FORMULA, df, weights="w"))
        assert_allclose(steepest.dask.predict(model, lazy).compute(), model.predict(df))


def test_streams_whose_dots_stand_for_columns_in_another_order_merge(df):
    formula = "price ~ (. - w)**2"
    a = Accumulator(formula=formula).update(df[:60])
    b = Accumulator(formula=formula).update(df[60:].iloc[:, ::-1])
    assert_same(a.merge(b).fit(), fit(formula, df))


def test_a_stream_of_two_different_targets_claims_neither(df):
    X = df[["size"]]
    stream = Accumulator().update(X.assign(a=df.age), "a").update(X, df.price)
    with pytest.raises(ValueError, match="y is needed"):
        stream.fit().score(df, None)


@pytest.mark.parametrize(
    ("formula", "message"), [("y ~ x | g", "absorb needs every"), ("y ~ poly(x, 2)", "raw=True")]
)
def test_streams_refuse_what_needs_every_row(formula, message):
    with pytest.raises(ValueError, match=message):
        Accumulator(formula=formula)


def test_formulas_are_saved(df, tmp_path):
    model = fit(FORMULA + " + poly(w, 3)", df, weights="w")
    model.save(tmp_path / "model")
    Accumulator(formula=FORMULA).update(df[:60]).save(tmp_path / "stream")
    expected = fit(FORMULA, df)
    loaded = steepest.load(tmp_path / "model")
    assert loaded._fitted.design == model._fitted.design
    assert_array_equal(loaded.predict(df), model.predict(df))
    assert_same(steepest.load(tmp_path / "stream").update(df[60:]).fit(), expected)


@pytest.mark.parametrize("weight", [None, 2.0, "w"])
def test_the_weights_logarithms_are_saved_or_else_known_if_equal(df, weight):
    weights = np.full(len(df), weight) if weight == 2 else weight
    model = fit(df, "price", weights=weights)
    for each in (model, Accumulator().update(df, "price", weights)):
        state = each.__getstate__()
        state["header"] = state["header"].replace('"version": 4', '"version": 2')
        saved = state["arrays"].pop("log_weights")
        assert saved == pytest.approx(np.log(df.w if weight == "w" else [weight or 1] * 120).sum())
        older = object.__new__(type(each))
        older.__setstate__(state)
        expected = np.nan if weight == "w" else saved
        assert_allclose(older.__getstate__()["arrays"]["log_weights"], expected)


def test_a_file_can_call_no_other_function(df):
    saved = json.dumps(SPELLING.write(fit("log(price) ~ 1", df)._fitted.design.spelling))
    edited = json.loads(saved.replace('["log"', '["load"'))
    with pytest.raises(ValueError, match="no function 'load'"):
        SPELLING.read(edited)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("price ~ open('made', 'w')", "cannot compute"),
        ("price ~ I(__import__('os').mkdir('made'))", "cannot be read"),
        ("price ~ {np.save('made', size)}", "cannot compute"),
        ("price ~ C(town, contr.treatment(open('made', 'w')))", "reference level"),
        ("price ~ poly(size, open('made', 'w'))", "degree must be"),
        ("price ~ log(size, out=age)", "cannot compute"),
        ("price ~ I([x for x in size])", "cannot be read"),
        ("price ~ I(size.__class__)", "lacks 'size.__class__'"),
        ("price ~ I(size * 9**9**9**9)", "no finite value"),
        ("price ~ (" + "+".join(f"x{j}" for j in range(40)) + ")**9", "limit is 100,000"),
        ("price ~ " + "*".join(f"x{j}" for j in range(40)), "limit is 100,000"),
        ("price ~ I(" + "-" * 5000 + "size)", "nested too deeply|cannot be read"),
        ("price ~ rank(size)", "cannot compute rank"),
        ("price ~ C(town, contr.sum)", "no other coding"),
        ("price ~ C(town, Treatment('Oban'))", "'Oban' of C.town. is in no fitted row"),
        ("price ~ log(town)", "'town' holds text"),
        ("price ~ I(town**2)", "only the power 1"),
        ("price ~ poly(zip, 3)", "more than 3 distinct"),
        ("price ~ 2:size", r"inside I\(\)"),
        ("price ~ I(2)", "constant"),
        ("price ~ sise", "lacks 'sise'"),
        ("price ~ price", "both sides"),
        ("price ~ (size", "cannot be read"),
        ("price ~ log(size +)", "cannot be read"),
        ("price ~ size | town | zip", r"one \|"),
        ("price ~ size | town:zip", "cannot be absorbed"),
        ("price ~ 0", "nothing to fit"),
        ("C(zip) ~ size", "cannot be a target"),
        ("size + age", "has a target"),
        ("~ size", "has a target"),
        ("", "has a target"),
    ],
    ids=lambda text: text[:40],
)
def test_anything_else_is_a_clear_error(df, formula, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises((ValueError, TypeError), match=message):
        fit(formula, df)
    assert not list(tmp_path.iterdir())


def test_arguments_that_contradict_the_spelling_are_refused(df):
    with pytest.raises(ValueError, match="no degree or terms"):
        fit("price ~ size", df, degree=2)
    with pytest.raises(ValueError, match="not both"):
        fit("price ~ size | town", df, absorb="zip")
    with pytest.raises(ValueError, match="which is the target"):
        fit(df, "price", terms=["price"])
    with pytest.raises(ValueError, match="named columns"):
        fit(np.ones((3, 2)), "price")
    with pytest.raises(TypeError, match="a table alone"):
        Accumulator(formula="price ~ size").update(df, "price")
