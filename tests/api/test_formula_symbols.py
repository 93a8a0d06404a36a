"""Each symbol of a formula has an effect, or is an error."""

import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import steepest
import steepest.dask
from steepest import Accumulator, fit
from steepest._inputs.formula.parsing import parse
from steepest._inputs.formula.syntax import tokenize

# Changes that can leave the span as it was, as from g / a to g * a.
SYNONYMS = {(":", "%in%"), (":", "/"), ("/", "*"), ("|", "+")}


@pytest.fixture
def df():
    rng = np.random.default_rng(0)
    numbers = pd.DataFrame(rng.uniform(1, 3, (80, 5)), columns=list("yabcq"))
    return numbers.assign(g=rng.choice(list("uvw"), 80), on=rng.random(80) < 0.5)


def outcome(formula, df):
    """The fitted values, or None for an error."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", steepest.RankWarning)
            return fit(formula, df).predict(df)
    except (ValueError, TypeError):
        return None


@pytest.mark.parametrize(
    "formula",
    [
        "y - a ~ b + c^2",
        "log(y) / a + b ~ c:g - 1",
        "y^2 ~ (a + b + c)^2 - a:b",
        "y ~ a * b + on:c | g",
        "y ~ g / a + I(b^2 / c) + poly(c, 3)",
    ],
)
def test_dropping_or_changing_a_symbol_changes_the_fit_or_is_an_error(df, formula):
    expected = fit(formula, df).predict(df)
    tokens = [token.text for token in tokenize(formula)[:-1]]
    others = {"name": ["q"], "number": ["0", "4"], "symbol": [*"+-*/:^|~", "%in%"]}
    for at, (kind, text, _) in enumerate(tokenize(formula)[:-1]):
        for other in {"", *others[kind]} - {text}:
            changed = " ".join([*tokens[:at], other, *tokens[at + 1 :]])
            found = outcome(changed, df)
            if found is not None and found.shape == expected.shape and np.allclose(found, expected):
                assert (text, other) in SYNONYMS, changed


def test_any_string_of_symbols_is_a_formula_or_a_value_error():
    rng = np.random.default_rng(0)
    symbols = [*"aab.012+-*/:^|~(){}[],=<&`'\\$", "%in%", "log(", "C(", "I(", "poly(", "'u'", "\n"]
    accepted = 0
    for _ in range(5000):
        text = " ".join(rng.choice(symbols, rng.integers(1, 7)))
        try:
            parse(f"y ~ {text}" if rng.random() < 0.7 else f"{text} ~ c", ["y", "a", "b", "c"])
            accepted += 1
        except ValueError as error:
            assert len(str(error)) > 30
    assert accepted > 100


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ . - zz", "removes 'zz'"),
        ("y ~ . - (a + zz)", "removes 'zz'"),
        ("y ~ a - b", r"removes 'b'.*I\(\)"),
        ("y ~ -a + b", "removes 'a'"),
        ("y ~ a * b - a:c", "removes 'a:c'"),
        ("y ~ a - -b", "two signs"),
        ("y ~ a + (b - 1)", "outside any parentheses"),
        ("y ~ (a - 1)^2", "outside any parentheses"),
        ("y ~ a + (1 | g)", "no term"),
        ("y ~ 0 + a + 1", "removes the intercept"),
        ("y ~ a - 0", "no term"),
        ("y ~ a + a:a", "no effect"),
        ("y ~ a * a", "no effect"),
        ("y ~ (a * b)^2", "no effect"),
        ("y ~ (a + b)^1.5", "whole number"),
        ("y ~ a^0", "other than 0"),
        ("y ~ a^b", "must be a number"),
        ("y ~ g^2", "only the power 1"),
        ("y ~ a > 2", r"inside I\(\)"),
        ("y ~ a b", "character 7 starts 'b'"),
        ("y ~ a +", "it ends"),
        ("y ~ 'a'", "backticks"),
        ("y ~ I(1 < a < 2)", "cannot compute"),
        ("y ~ poly(a, 2, raw=2)", "True or False"),
        ("y ~ I(a %in% c(1, 2))", "cannot compute"),
        ("y ~ cr(a, knots=[1, 2])", r"cannot compute cr\(a, knots=\[1, 2\]\)"),
        ("y ~ a | g^2", "cannot be absorbed"),
        ("y ~ a | g - on", "cannot be absorbed"),
        ("y ~ a | C(g, Treatment('v'))", "cannot be absorbed"),
        ("y ~ a | 0", "cannot be absorbed"),
        ("y ~ a | g | b ~ c", "instrumental"),
        ("y + 1 ~ a", "constant"),
        ("y + y ~ a", "'y'"),
        ("y^2 ~ a + y^2", "both sides"),
        (". ~ a", "only among the terms"),
        ("y ~ " + "*".join(f"x{j}" for j in range(17)), "131,071 terms"),
        ("y ~ " + "(" * 500 + "a" + ")" * 500, "nested too deeply"),
        ("y ~ I(" + "*".join("a" * 5000) + ")", "nested too deeply"),
    ],
    ids=lambda text: text[:40],
)
def test_what_would_mean_something_else_is_refused(df, formula, message):
    with pytest.raises(ValueError, match=message):
        fit(formula, df)


def test_names(df):
    model = fit("y-a + b**2 ~ c**2 + log(c)^2 + I(q^2) + I( (q)**3 ) + {q*(c+1)} + c * on", df)
    assert model._fitted.design.target_names == ("y - a", "b ** 2")
    assert model.feature_names == (
        *("c^2", "log(c)^2", "I(q^2)", "I(q ** 3)", "q * (c + 1)", "c", "on", "c:on"),
    )


def test_a_removed_column_must_exist_on_every_route(df):
    lazy = dd.from_pandas(df, npartitions=2)
    for call in (
        lambda formula: fit(formula, df, weights="q"),
        lambda formula: Accumulator(formula=formula).update(df, weights="q").fit(),
        lambda formula: steepest.dask.fit(formula, lazy, weights="q"),
    ):
        assert call("y ~ . - g - q - y - on").feature_names == ("a", "b", "c")
        with pytest.raises(ValueError, match="removes 'zz'"):
            call("y ~ . - zz")
    assert list(lazy.columns) == list(df.columns)


@pytest.mark.parametrize("name", ["yield", "g", "", "CD4+", "1", "np.pi", "a'b", "µ", "कीमत", "."])
def test_any_name_can_be_quoted(df, name):
    table = {"y": df.y, name: df.a, "CD4-": df.b}
    for formula in ("log(`{}`) ~ y", "y ~ log(`{}`)", "y ~ I(`{}` + 2 * `CD4-`)", "y ~ ."):
        expected = fit(formula.format("a"), {"y": df.y, "a": df.a, "CD4-": df.b})
        assert_allclose(fit(formula.format(name), table).coef, expected.coef)


@pytest.mark.parametrize("name", ["yield", "2nd", "Sepal.Length", "µ", "कीमत"])
def test_a_word_needs_no_quotes(df, name):
    model = fit(f"y ~ {name} + log({name})", {"y": df.y, name: df.a})
    assert model.feature_names == (name, f"log({name})")


def test_long_formulas():
    X = np.random.default_rng(0).normal(size=(600, 501))
    names = [f"x{j}" for j in range(500)]
    table = dict(zip([*names, "y"], X.T, strict=True))
    assert_allclose(fit("y ~ " + "+".join(names), table).coef, fit(X[:, :-1], X[:, -1]).coef)
    difference = X[:, 0] - X[:, 1:-1].sum(axis=1)
    assert_allclose(fit(f"y ~ I({'-'.join(names)})", table).coef, fit(difference, X[:, -1]).coef)
    assert len(parse("y ~ " + "+".join(f"x{j}" for j in range(5000))).formula.products) == 5000
    assert len(parse("y ~ (a + b + c + d + e + f + g)**7").formula.products) == 127


def test_a_boolean_in_a_product_is_a_category_in_every_call(df):
    assert_allclose(
        fit("y ~ on * a", df, intercept=False).predict(df), fit("y ~ on * a", df).predict(df)
    )
    for call in (
        lambda formula: steepest.cross_validate(formula, df, ridge=[1]).model,
        lambda formula: steepest.fit_groups(formula, df, by="g"),
        lambda formula: steepest.fit_rolling(formula, df, window=30),
    ):
        assert_allclose(call("y ~ on:a").coef, call("y ~ C(on):a").coef)


def test_streams_that_read_one_formula_differently_do_not_merge(df):
    booleans = Accumulator(formula="y ~ on:a").update(df)
    numbers = Accumulator(formula="y ~ on:a").update(df.astype({"on": int}))
    with pytest.raises(ValueError, match="read 'on' in the formula differently"):
        booleans.merge(numbers)
