"""`compare` against statsmodels, and the `Table` that it returns."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.stats.anova import anova_lm

import steepest
from tests.inference.houses import houses, oracle


@pytest.fixture(scope="module")
def df():
    return houses()


@pytest.mark.parametrize("weights", [None, "w"])
def test_a_chain_takes_its_noise_from_the_largest(df, weights):
    formulas = ["y ~ 1", "y ~ a", "y ~ a + I(a**2) + town", "y ~ a * town + I(a**2) + b"]
    models = [steepest.fit(formula, df, weights=weights) for formula in formulas]
    theirs = [oracle(formula, df, weights) for formula in formulas]
    table, expected = steepest.compare(*models), anova_lm(*theirs)
    for ours, name in [("df_residual", "df_resid"), ("rss", "ssr"), ("df", "df_diff"), ("F", "F")]:
        assert_allclose(table[ours], expected[name])
    assert_allclose(table["p"], stats.f.sf(expected["F"], expected["df_diff"], theirs[-1].df_resid))
    assert_allclose([table["aic"], table["bic"]], np.transpose([(t.aic, t.bic) for t in theirs]))
    assert_allclose(steepest.compare(*models[::-1])["F"][1:], table["F"][:0:-1])
    assert not table.notes


@pytest.mark.parametrize(
    ("small", "large"),
    [
        ("y ~ 0 + town", "y ~ town + a"),
        ("y ~ town", "y ~ 0 + town + a"),
        ("y ~ 0 + a", "y ~ a"),
        ("y ~ 1", "y ~ 0 + town"),
        ("y ~ b + a", "y ~ a * b"),
        ("y ~ kind:town", "y ~ town:kind + a"),
        ("y ~ C(town, Treatment('Oak'))", "y ~ C(town, Treatment('Oak')) + a"),
    ],
)
def test_nested_however_they_are_coded(df, small, large):
    table = steepest.compare(steepest.fit(small, df), steepest.fit(large, df))
    expected = oracle(large, df).compare_f_test(oracle(small, df))
    assert_allclose([table[name][1] for name in ("F", "p", "df")], expected)


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize(
    ("small", "large"),
    [
        ("y ~ k", "y ~ C(k)"),
        ("y ~ log(k + 1) + a", "y ~ a + C(k)"),
        ("y ~ 0 + k", "y ~ 0 + C(k)"),
        ("y ~ a * k", "y ~ a * C(k)"),
        ("y ~ C(k % 2)", "y ~ C(k)"),
        ("y ~ I(a + b)", "y ~ a + b"),
        ("y ~ I(2 * a) + town", "y ~ a * C(town, Treatment('Oak'))"),
        ("y ~ I(year - 2000)", "y ~ year + I(year**2)"),
        ("y ~ k | town", "y ~ C(k) | town"),
        ("y ~ b + k", "y ~ a + b | k"),
        ("y ~ a + k", "y ~ a + C(k) | town"),
        ("y ~ a + C(k)", "y ~ a * b | k"),
        ("y ~ a * b", "y ~ a * b + I(a**2) | town + k"),
        ("y ~ a | town", "y ~ a + b + town"),
        ("y ~ a | town", "y ~ a | k + town"),
    ],
)
def test_nesting_is_a_matter_of_span(df, small, large, weights):
    df = df.assign(k=df.firm % 4, year=2000 + df.firm)
    ours = [steepest.fit(each, df, weights=weights) for each in (small, large)]
    table = steepest.compare(*ours)
    df_added = ours[0].df_residual - ours[1].df_residual
    assert_allclose(table["F"][1], (ours[0].rss - ours[1].rss) / df_added / ours[1].sigma ** 2)
    # The same names on other values are not nested.
    other = df.assign(**{name: df[name].to_numpy()[::-1] for name in ("a", "b", "k", "year")})
    assert np.isnan(steepest.compare(steepest.fit(small, other, weights=weights), ours[1])["F"][1])


def test_a_line_against_a_category_as_in_r():
    i = np.arange(24)
    d = {"k": i % 4, "y": np.sin(i) * (i % 4) + 2 + np.cos(3 * i) + i % 5}
    table = steepest.compare(steepest.fit("y ~ k", d), steepest.fit("y ~ C(k)", d))
    assert_allclose(table["F"][1], 0.00468106946 / 2 / (108.023479 / 20))


def test_a_span_gets_the_robust_test_of_its_restrictions(df):
    df = df.assign(k=df.firm % 3)
    large = steepest.fit("y ~ a + C(k)", df).robust(df, cluster="firm")
    table = steepest.compare(steepest.fit("y ~ a + k", df), large)
    assert_allclose(table["p"][1], large.test("C(k)[2] = 2 * C(k)[1]").pvalue)


def test_arrays_and_absorbed_labels_are_known_by_their_values(df, rng):
    A, B = stats.zscore(rng.normal(size=(2, len(df), 2)), axis=1)
    y, firm, town = df.y.to_numpy(), df.firm.to_numpy(), df.town.to_numpy()
    large = steepest.fit(A, y, absorb=[town, firm])
    for X, absorb, is_nested in [
        (A, None, True),
        (A[:, 1], firm, True),
        (B, None, False),
        (A, rng.permutation(town), False),
    ]:
        table = steepest.compare(steepest.fit(X, y, absorb=absorb), large)
        assert np.isfinite(table["F"][1]) == is_nested


def test_polynomials_of_rising_degree(df):
    terms = ["a", "poly(a, 2)", "a + I(a**2) + I(a**3)", "poly(a, 5)"]
    table = steepest.compare(*(steepest.fit(f"y ~ {each}", df) for each in terms))
    theirs = [oracle(f"y ~ np.vander(a - 5, {degree + 1})[:, :-1]", df) for degree in (1, 2, 3, 5)]
    assert_allclose(table["F"], anova_lm(*theirs)["F"])


def test_columns_without_names_are_known_by_their_values(df):
    X, y = df[["a", "b", "w", "z"]].to_numpy(), df.y.to_numpy()
    large = steepest.fit(X[:, :3], y)
    table = steepest.compare(steepest.fit(X[:, [2, 1]], y), large)
    assert_allclose(table["F"][1], large.tvalues[0] ** 2)
    assert np.isnan(steepest.compare(steepest.fit(X[:, 3], y), large)["F"][1])


def test_the_larger_models_robust_covariance_is_used(df):
    large = steepest.fit("y ~ a + town", df).robust(df, cluster="firm")
    table = steepest.compare(steepest.fit("y ~ a", df), large)
    assert_allclose(
        [table["F"][1], table["p"][1]], [large.test("town").fvalue, large.test("town").pvalue]
    )
    assert "robust" in repr(table)


@pytest.mark.parametrize("other", ["y ~ a + town", "y ~ a", "y ~ a | firm"])
def test_models_that_are_not_nested(df, other):
    table = steepest.compare(steepest.fit("y ~ b", df), steepest.fit(other, df))
    assert np.isnan([table["F"], table["p"]]).all()
    assert np.isfinite(table["aic"]).all()
    assert "not nested" in repr(table)


def test_other_data_are_refused(df):
    model = steepest.fit("y ~ a", df[1:])
    for other, message in [
        (steepest.fit("y ~ a + b", df), "their rows"),
        (steepest.fit("y ~ a + b", df[:-1]), "their targets"),
        (steepest.fit("z ~ a + b", df[1:]), "their targets"),
        (steepest.fit("y ~ a + b", df[1:], weights="w"), "their weights"),
    ]:
        with pytest.raises(ValueError, match=message):
            steepest.compare(model, other)
    with pytest.raises(ValueError, match="at least two"):
        steepest.compare(model)
    with pytest.raises(TypeError, match="not a list"):
        steepest.compare([model, model])


def test_a_long_table_shows_its_ends():
    table = steepest.Table({"x": np.arange(1000.0)})
    lines = repr(table).splitlines()
    assert [line.split()[0] for line in lines[5:8]] == ["4", "...", "995"]
    assert lines[-1] == "1,000 rows"
    assert table._repr_html_().count("<tr>") == 12
    assert pd.DataFrame(table).shape == (1000, 1)


def test_a_tables_text_stays_text():
    table = steepest.Table({"<b>": ["<i>$a$\n"], "p": [1e-5]}, ["<u>"], {"p": "probability"})
    assert repr(table).split() == ["<b>", "p", "<i>$a$\\n", "1.0e-05", "<u>"]
    assert not any(tag in table._repr_html_() for tag in ("<b>", "<i>", "<u>", "$a$"))
    assert repr(pickle.loads(pickle.dumps(table))) == repr(table)
    with pytest.raises(ValueError, match="one length"):
        steepest.Table({"a": [1], "b": [1, 2]})


def test_tables_print_in_ascii(df):
    small, large = steepest.fit("y ~ b", df), steepest.fit("y ~ a + town", df).robust(df, lags=2)
    shown = [large.anova(), large.test("town"), large.influence(df), steepest.compare(small, large)]
    assert all(str(each).isascii() for each in shown)
    assert "2 lags (Newey-West)" in " ".join(str(large.summary()).split())
