"""Likelihoods, covariances, tests of hypotheses and comparisons, against statsmodels."""

import pickle

import mpmath
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from statsmodels.stats.anova import anova_lm

import steepest
from tests.inference.houses import houses, oracle

pytestmark = pytest.mark.filterwarnings("ignore::steepest.RankWarning")

FORMULA = "y ~ a * town + b + town:kind + kind"


@pytest.fixture(scope="module")
def df():
    return houses()


def their_name(feature):
    return feature.replace("[", "[T.").replace("*", ":")


def assert_same_test(ours, theirs):
    assert_allclose([ours.fvalue, ours.pvalue], [theirs.fvalue, theirs.pvalue], rtol=1e-8)
    assert (ours.df, ours.df_denom) == (theirs.df_num, theirs.df_denom)


def assert_same_likelihood(ours, theirs):
    expected = [theirs.ssr, theirs.llf, theirs.aic, theirs.bic]
    assert_allclose([ours.rss, ours.loglik, ours.aic, ours.bic], expected, rtol=1e-10)


def by_factors(terms, values):
    return {frozenset(term.split(":")): value for term, value in zip(terms, values, strict=True)}


@pytest.fixture(params=["classical", "HC0", "HC2", "HC3", "cluster", "HAC"])
def errors(request, df):
    """Our arguments to `robust`, and statsmodels' to `fit`."""
    return {
        "classical": (None, {}),
        "cluster": ({"cluster": "firm"}, {"cov_type": "cluster", "cov_kwds": {"groups": df.firm}}),
        "HAC": (
            {"lags": 3},
            {"cov_type": "HAC", "cov_kwds": {"maxlags": 3}},
        ),
    }.get(request.param, ({"kind": request.param}, {"cov_type": request.param}))


@pytest.mark.parametrize("weights", [None, "w"])
def test_every_statistic(df, weights, errors):
    ours, theirs = (
        steepest.fit(FORMULA, df, weights=weights),
        oracle(FORMULA, df, weights, **errors[1]),
    )
    ours = ours.robust(df, **errors[0]) if errors[0] else ours
    assert_same_likelihood(ours, theirs)

    names = ["Intercept", *map(their_name, ours.feature_names)]
    expected = theirs.cov_params().loc[names, names].to_numpy()
    assert_allclose(ours.cov(intercept=True), expected, rtol=1e-8, atol=1e-13)
    assert_allclose(np.sqrt(ours.cov().diagonal()), ours.stderr)

    for text in ["a = b", "a + 2*b = 1, Intercept = 0.5", "a = b = town[Oak]", "(a - b) / 2 = -1"]:
        assert_same_test(ours.test(text), theirs.f_test(text.replace("[", "[T.")))
    assert_same_test(ours.test("town"), theirs.f_test("town[T.Elm] = 0, town[T.Oak] = 0"))

    table, expected = ours.anova(), anova_lm(theirs, typ=2)
    expected = expected.rename({"Residual": "(residual)"})
    found = by_factors(table["term"], zip(table["df"], table["F"], table["p"], strict=True))
    wanted = by_factors(expected.index, expected[["df", "F", "PR(>F)"]].to_numpy())
    assert found.keys() == wanted.keys()
    for term, row in wanted.items():
        assert_allclose(found[term], row, rtol=1e-8)


@pytest.mark.parametrize("formula", ["y ~ 0 + a + b", "y ~ 0 + town + a", "y ~ 1"])
def test_without_an_intercept_or_a_feature(df, formula):
    ours, theirs = steepest.fit(formula, df), oracle(formula, df)
    assert_same_likelihood(ours, theirs)
    expected = anova_lm(theirs, typ=2).drop("Residual")
    assert_allclose(sorted(ours.anova()["F"][:-1]), sorted(expected["F"]))
    assert "term" in repr(ours.anova())


@pytest.mark.parametrize("scale", [1, 1e-25, 1e-200, 1e200])
def test_the_likelihood_ignores_the_unit_of_the_weights_and_rows_of_none(scale):
    rng = np.random.default_rng(1)
    x, y, w = rng.uniform(0.1, 2, (3, 70_000))  # more than two runs of weights
    w[-3000:-2000] = w[:5] = 0
    theirs = oracle("y ~ x", pd.DataFrame({"x": x, "y": y, "w": w})[w > 0], "w")
    first = steepest.Accumulator().update(x[:99], y[:99], scale * w[:99])
    stream = first.merge(steepest.Accumulator().update(x[99:], y[99:], scale * w[99:]))
    fits = [steepest.fit(x, y, weights=scale * w, method=method) for method in ("exact", "cg")]
    for model in (*fits, stream.fit()):
        assert_allclose([model.loglik, model.aic], [theirs.llf, theirs.aic], rtol=1e-11)
        assert_allclose(model.rss, scale * theirs.ssr)


def test_streams_and_saved_models(df, tmp_path):
    stream = steepest.Accumulator(formula=FORMULA)
    for rows in np.array_split(np.arange(len(df)), 5):
        stream = pickle.loads(pickle.dumps(stream.update(df.iloc[rows], weights="w")))
    whole = steepest.fit(FORMULA, df, weights="w")
    whole.save(tmp_path / "model")
    for model in (stream.fit(), steepest.load(tmp_path / "model")):
        assert_same_likelihood(model, oracle(FORMULA, df, "w"))
        assert_allclose(model.anova()["F"], whole.anova()["F"])
        assert model.target_names == ("y",)
        assert steepest.compare(steepest.fit("y ~ b", df, weights="w"), model)["F"][1] > 0


def test_other_names_of_a_term(df):
    model = steepest.fit("y ~ a * town + C(firm)", df)
    assert model.test("firm").fvalue == model.test("C(firm)").fvalue
    assert model.test("town:a").fvalue == model.test("a:town").fvalue


def test_missing_rows(df):
    gaps = df.assign(a=df.a.mask(df.index % 7 == 0))
    ours, theirs = steepest.fit("y ~ a + b", gaps, missing="drop"), oracle("y ~ a + b", gaps)
    assert_same_likelihood(ours, theirs)
    assert_same_test(ours.test("a = b"), theirs.f_test("a = b"))
    with pytest.raises(ValueError, match="differ in their rows: 240 and 205"):
        steepest.compare(steepest.fit("y ~ b", gaps), ours)


def test_redundant_features(df):
    df = df.assign(c=2 * df.a + 1, one=7.0)
    ours, theirs = steepest.fit("y ~ a + c + b + one", df), oracle("y ~ a + b", df)
    assert_same_likelihood(ours, theirs)
    assert_same_test(ours.test("b"), theirs.f_test("b"))
    assert_same_test(ours.test("a + 2*c = 0.2"), theirs.f_test("a = 0.2"))
    assert_same_test(ours.test("a, c, one"), theirs.f_test("a"))
    for text in ("a", "a = 1", "a = b", "Intercept", "one", "b, a = 1"):
        assert np.isnan(ours.test(text).pvalue)
        assert "redundant" in repr(ours.test(text))
    table = ours.anova()
    assert table["df"].tolist() == [0, 0, 1, 0, 237]
    assert np.isnan(table["F"][:-1]).tolist() == [True, True, False, True]
    assert_allclose(ours.cov()[2], [np.nan, np.nan, theirs.bse["b"] ** 2, np.nan])


@pytest.mark.filterwarnings("ignore:The design matrix is rank-deficient")
def test_an_empty_cell_costs_a_degree_of_freedom(df):
    df = df[(df.town != "Elm") | (df.kind != "p")]
    rss = {terms: oracle(f"y ~ {terms}", df).ssr for terms in ("town", "kind", "town + kind")}
    cells = oracle("y ~ cell", df.assign(cell=df.town + df.kind))
    both = rss["town + kind"]
    table = steepest.fit("y ~ town * kind", df).anova()
    assert table["df"].tolist() == [2, 1, 1, cells.df_resid]
    gains = np.array([rss["kind"] - both, rss["town"] - both, both - cells.ssr])
    assert_allclose(table["F"][:-1], gains / table["df"][:-1] / cells.scale)


@pytest.mark.parametrize(
    "dropped", [(5,), (1,), (1, 2), (2, 4), (3, 4, 5), (1, 2, 3, 4, 5), (0, 1)]
)
def test_powers_of_years_keep_their_digits(dropped):
    x = np.arange(1990.0, 2030)
    y = np.sin(x / 7) + np.random.default_rng(2).normal(size=40) / 10

    def rss(powers):
        X = mpmath.matrix([[mpmath.mpf(v) ** e for e in powers] for v in x])
        return mpmath.qr_solve(X, mpmath.matrix(y.tolist()))[1] ** 2

    with mpmath.workdps(80):
        ratio = rss([e for e in range(6) if e not in dropped]) / rss(range(6))
        expected = float((ratio - 1) * 34 / len(dropped))
    model = steepest.fit(x, y, degree=5)
    names = ["Intercept", *model.feature_names]
    assert_allclose(model.test([names[e] for e in dropped]).fvalue, expected, rtol=1e-10)


@pytest.mark.parametrize("scale", [1e-120, 1e120])
def test_units_do_not_matter(df, scale):
    ours = steepest.fit("y ~ a + b", df.assign(a=df.a * scale, y=df.y / scale))
    theirs = oracle("y ~ a + b", df)
    assert_same_test(ours.test("a, b"), theirs.f_test("a, b"))
    assert_same_test(ours.test(f"a * {scale} = b"), theirs.f_test("a = b"))
    assert_allclose(ours.loglik, theirs.llf + len(df) * np.log(scale))


@pytest.mark.parametrize("weights", [None, "w"])
def test_absorbed_categories(df, weights):
    ours = steepest.fit("y ~ a + b + town | firm + kind", df, weights=weights)
    theirs = oracle("y ~ a + b + town + C(firm) + kind", df, weights)
    assert_same_likelihood(ours, theirs)
    assert_same_test(ours.test("a = b"), theirs.f_test("a = b"))
    assert_allclose(ours.anova()["F"][:-1], anova_lm(theirs, typ=2)["F"][["a", "b", "town"]])
    for formula in ("y ~ a + b + town", "y ~ a | firm", "y ~ a | firm + kind"):
        table = steepest.compare(steepest.fit(formula, df, weights=weights), ours)
        smaller = oracle(formula.replace("| firm", "+ C(firm)"), df, weights)
        assert_allclose([table[c][1] for c in ("F", "p", "df")], theirs.compare_f_test(smaller))
    with pytest.raises(ValueError, match="was absorbed"):
        ours.test("firm")
    with pytest.raises(ValueError, match="no 'Intercept'"):
        ours.test("Intercept")


def test_several_targets_keep_their_names(df):
    X = df[["a", "town"]]
    both = steepest.fit(X, df[["y", "z"]]).robust(X, df[["y", "z"]])
    assert both.target_names == ("y", "z")
    assert "targets=['y', 'z']" in repr(both)
    assert "Target z" in str(both.summary())
    assert "for target z" in repr(both.test("town"))
    smaller = steepest.fit(df[["a"]], df[["y", "z"]])
    tables = [
        both.table(),
        both.anova(),
        both.influence(df, ["y", "z"]),
        steepest.compare(smaller, both),
    ]
    for j, name in enumerate("yz"):
        one = steepest.fit(X, df[name]).robust(X, df[name])
        assert_allclose(
            [both.aic[j], both.test("town").fvalue[j]], [one.aic, one.test("town").fvalue]
        )
        assert_allclose(both.cov()[j], one.cov())
        pair = steepest.fit(df[["a"]], df[name]), one
        alone = [one.table(), one.anova(), one.influence(X, df[name]), steepest.compare(*pair)]
        for table, expected, column in zip(
            tables, alone, ["t", "F", "studentized", "F"], strict=True
        ):
            assert_allclose(table[column][table["target"] == name], expected[column])


def test_one_target_keeps_its_name(df):
    model = steepest.fit("log(w) ~ b", df)
    assert model.target_names == ("log(w)",)
    assert repr(model).startswith("Model(log(w) = ")
    assert "Formula: log(w) ~ b" in str(model.summary())
    assert_allclose(model.score(df), model.r2)
    assert_allclose(model.residuals(df), oracle("np.log(w) ~ b", df).resid)
    assert_allclose(model.observations(df).observed, np.log(df.w))
    assert steepest.fit([0, 1, 2], [1, 3, 4]).target_names == ("y",)
    assert steepest.fit([0, 1, 2], np.eye(3)[:, :2]).target_names == ("y0", "y1")


@pytest.mark.parametrize(
    ("options", "why"), [({"ridge": 1}, "ridge"), ({"method": "cg"}, "iterative")]
)
def test_fits_without_errors_say_why(df, options, why):
    model = steepest.fit("y ~ a + town", df, **options)
    assert_allclose(model.rss, np.square(df.y - model.predict(df)).sum())
    assert np.isnan(model.aic) == (why == "ridge")
    assert np.isnan([*model.cov().ravel(), model.test("a").pvalue, *model.anova()["F"]]).all()
    for shown in (
        model.test("a"),
        model.anova(),
        steepest.compare(steepest.fit("y ~ a", df), model),
    ):
        assert why in repr(shown)


def test_what_a_fit_cannot_show(df):
    perfect = steepest.fit("y ~ a + b", df.assign(y=2 * df.a))
    assert np.isnan([perfect.loglik, perfect.test("a").fvalue]).all()
    assert "perfect" in repr(perfect.test("a"))
    few = steepest.fit("y ~ a + b", df).robust(df, cluster="kind")
    assert "more clusters" in repr(few.test("a, b"))
    lone = df.assign(town=df.town.mask(df.index == 0, "Yew"))
    table = steepest.fit("y ~ town + a", lone).robust(lone).anova()
    assert np.isnan(table["F"][:-1]).tolist() == [True, False]
    assert "leverage 1" in repr(table)


@pytest.fixture(scope="module")
def oddly_named():
    rng = np.random.default_rng(3)
    names = ["a", "b", "a b", "a-b", "2020", "$<i>,=", "ab"]
    return steepest.fit(
        dict(zip(names, rng.normal(size=(7, 30)), strict=True)), rng.normal(size=30)
    )


@pytest.mark.parametrize(
    ("hypothesis", "R", "q"),
    [
        ("a b = ab", [{2: 1, 6: -1}], [0]),
        ("a-b", [{3: 1}], [0]),
        ("a - b", [{0: 1, 1: -1}], [0]),
        ("2020", [{4: 1}], [0]),
        ("`2020` == 2020", [{4: 1}], [2020]),
        ("$<i>,= = 1e-1", [{5: 1}], [0.1]),
        ("-(a + 1) * 2 = b/4 - .5", [{0: -2, 1: -0.25}], [1.5]),
        (["a = b", "b = ab, a = ab"], [{0: 1, 1: -1}, {1: 1, 6: -1}], [0, 0]),
        ("0.1*a + 0.2*b = 1, 0.3*a + 0.6*b = 3", [{0: 1, 1: 2}], [10]),
    ],
)
def test_spellings(oddly_named, hypothesis, R, q):
    R = np.array([[float(row.get(j, 0)) for j in range(7)] for row in R])
    gap = R @ oddly_named.coef - q
    result = oddly_named.test(hypothesis)
    assert result.df == len(R)
    assert_allclose(result.fvalue, gap @ np.linalg.solve(R @ oddly_named.cov() @ R.T, gap) / len(R))
    assert "<i>" not in result._repr_html_()
    assert repr(pickle.loads(pickle.dumps(result))) == repr(result)


@pytest.mark.parametrize(
    ("hypothesis", "message"),
    [
        ("c = 0", "no 'c' to test; it has 'a'"),
        ("abs = 0", "no 'abs'"),
        ("town[Fir]", r"no 'town\[Fir\]'"),
        ("print(a)", "no 'print'"),
        ("a > 0", "no '>'"),
        ("town = a", "'town' has 2 coefficients"),
        ("a * b = 0", "not linear"),
        ("1 / a = 1", "not linear"),
        ("a / 0", "divides by zero"),
        ("a = ", "a name or a number is missing"),
        ("2 a", "an operator or a bracket"),
        ("(a", "an operator or a bracket"),
        ("1 = 1", "names no coefficient"),
        ("a = a", "restricts no coefficient"),
        ("", "restricts no coefficient"),
        ([], "restricts no coefficient"),
        ("a = 1, a = 2", "contradict"),
        ("a = 1e999999999", "too large"),
        pytest.param("(" * 5000 + "a", "too deeply", id="deep"),
    ],
)
def test_bad_hypotheses(df, hypothesis, message):
    with pytest.raises(ValueError, match=message):
        steepest.fit("y ~ a + b + town", df).test(hypothesis)


@pytest.mark.parametrize("hypothesis", [0, None, np.eye(2)])
def test_a_hypothesis_is_text(oddly_named, hypothesis):
    with pytest.raises(TypeError, match="is text"):
        oddly_named.test(hypothesis)


@pytest.mark.parametrize(
    ("hypothesis", "same"),
    [
        ("town[Ash] = town[Elm]", "town[Elm]"),
        ("town[Ash] = town[Elm] = town[Oak]", "town"),
        ("town[Oak] - town[Ash] = 1", "town[Oak] = 1"),
        ("a:town[Ash] = a:town[Oak]", "a:town[Oak]"),
    ],
)
def test_a_reference_level_has_the_coefficient_zero(df, hypothesis, same):
    model = steepest.fit("y ~ a * town", df)
    assert_allclose(model.test(hypothesis).fvalue, model.test(same).fvalue)
    with pytest.raises(ValueError, match="is a reference level"):
        model.test("town[Ash]")


def test_a_term_inside_an_interaction_says_where_it_is_tested(df):
    model = steepest.fit("y ~ a * town + b", df)
    assert "only where town is Ash" in model.test("a").notes[0]
    assert "only where a is 0" in model.test("town").notes[0]
    assert not any(model.test(each).notes for each in ("b", "a:town", "a, a:town"))


def test_a_constant_feature_is_determined_together_with_the_intercept(rng):
    x, y = rng.normal(size=(2, 20))
    with pytest.warns(steepest.RankWarning):
        model = steepest.fit({"c": np.full(20, 2.5), "x": x}, y)
    smaller = steepest.fit({"x": x}, y)
    table = model.estimate(["Intercept", "Intercept + 2.5 * c", "Intercept + c"])
    assert_allclose(table["estimate"], [smaller.intercept] * 2 + [np.nan])
    assert_allclose(table["stderr"], [smaller.intercept_stderr] * 2 + [np.nan])
    expected = smaller.test("Intercept = 1").fvalue
    assert_allclose(model.test("Intercept + 2.5 * c = 1").fvalue, expected)
