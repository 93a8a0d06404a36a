"""Analyses of variance, against R's `anova` and `car::Anova` with sum contrasts."""

import itertools

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose

import steepest
from tests.inference.plots import plots

pytestmark = pytest.mark.filterwarnings("ignore::steepest.RankWarning")
each_type = pytest.mark.parametrize("type", [1, 2, 3])
FORMULA = "y ~ a * b + x"

# The degrees of freedom and the sums of squares, with the weights w. With an empty cell, type 3 is
# that of `drop1`. The robust F are HC1's, and type 1 tests the rows of the QR's triangle.
SQUARES = {
    ("y ~ a * b + x", 1): (
        [2, 2, 1, 4, 50],
        [12.42571023, 11.64989191, 114.7631806, 20.25043268, 210.0348244],
    ),
    ("y ~ a * b + x", 2): (
        [2, 2, 1, 4, 50],
        [33.05480783, 33.65266454, 129.4050347, 20.25043268, 210.0348244],
    ),
    ("y ~ a * b + x", 3): (
        [2, 2, 1, 4, 50],
        [34.52428471, 31.56886355, 129.4050347, 20.25043268, 210.0348244],
    ),
    ("y ~ x * a * c", 1): (
        [1, 2, 1, 2, 1, 2, 2, 48],
        [
            80.01811071,
            25.16800752,
            0.003129361883,
            6.899413773,
            14.72158724,
            14.81994751,
            21.38754085,
            206.1063029,
        ],
    ),
    ("y ~ x * a * c", 2): (
        [1, 2, 1, 2, 1, 2, 2, 48],
        [
            75.49350442,
            15.43609884,
            0.2565058668,
            3.817298465,
            15.06883669,
            14.81994751,
            21.38754085,
            206.1063029,
        ],
    ),
    ("y ~ x * a * c", 3): (
        [1, 2, 1, 2, 1, 2, 2, 48],
        [
            68.81514944,
            1.585957825,
            15.01099147,
            5.769496988,
            18.10696293,
            9.741489072,
            21.38754085,
            206.1063029,
        ],
    ),
    ("y ~ a / b", 1): ([2, 6, 51], [12.42571023, 17.25847055, 339.4398591]),
    ("y ~ a / b", 2): ([2, 6, 51], [12.42571023, 17.25847055, 339.4398591]),
    ("y ~ a / b", 3): ([2, 6, 51], [15.71317395, 17.25847055, 339.4398591]),
    ("y ~ 0 + a * b", 1): ([3, 2, 4, 51], [636.0749082, 11.64989191, 5.608578641, 339.4398591]),
    ("y ~ 0 + a * b", 2): ([3, 2, 4, 51], [598.9683753, 11.64989191, 5.608578641, 339.4398591]),
    ("y ~ 0 + a * b", 3): ([3, 2, 4, 51], [541.4030168, 10.1006299, 5.608578641, 339.4398591]),
    ("y ~ 0 + a + b", 1): ([3, 2, 55], [636.0749082, 11.64989191, 345.0484377]),
    ("y ~ 0 + a + b", 2): ([3, 2, 55], [598.9683753, 11.64989191, 345.0484377]),
    ("y ~ 0 + a + b", 3): ([3, 2, 55], [598.9683753, 11.64989191, 345.0484377]),
    ("y ~ x + x:a + z", 1): ([1, 1, 2, 55], [80.01811071, 15.3696348, 34.35615317, 239.3801412]),
    ("y ~ x + x:a + z", 2): ([1, 1, 2, 55], [93.2124023, 18.85565111, 34.35615317, 239.3801412]),
    ("y ~ x + x:a + z", 3): ([1, 1, 2, 55], [120.0346374, 18.85565111, 34.35615317, 239.3801412]),
    ("y ~ I(x^2) + z + x", 1): ([1, 1, 1, 56], [78.66933073, 14.09713406, 2.835957035, 273.521618]),
    ("y ~ I(x^2) + z + x", 2): (
        [1, 1, 1, 56],
        [0.2146763132, 15.58103768, 2.835957035, 273.521618],
    ),
    ("y ~ I(x^2) + z + x", 3): (
        [1, 1, 1, 56],
        [0.2146763132, 15.58103768, 2.835957035, 273.521618],
    ),
    ("y ~ poly(x, 2) * a", 1): (
        [2, 2, 4, 51],
        [80.02138414, 25.17948593, 24.49928354, 239.4238862],
    ),
    ("y ~ poly(x, 2) * a", 2): (
        [2, 2, 4, 51],
        [92.77515984, 25.17948593, 24.49928354, 239.4238862],
    ),
    ("y ~ poly(x, 2) * a", 3): (
        [2, 2, 4, 51],
        [96.19809663, 14.64355793, 24.49928354, 239.4238862],
    ),
}
EMPTY_CELL = {
    ("y ~ a * b + x", 1): (
        [2, 2, 1, 3, 43],
        [12.19098379, 12.13052721, 117.3430383, 13.93956578, 169.3098533],
    ),
    ("y ~ a * b + x", 2): (
        [2, 2, 1, 3, 43],
        [39.31894192, 37.15499806, 126.1817218, 13.93956578, 169.3098533],
    ),
    ("y ~ a * b + x", 3): (
        [1, 1, 1, 3, 43],
        [22.95088497, 31.55613504, 126.1817218, 13.93956578, 169.3098533],
    ),
}
ROBUST_F = {
    2: [6.990544012, 4.690890368, 36.41827795, 1.576942585],
    3: [5.130042632, 4.397389549, 36.41827795, 1.576942585],
    1: [1.467525192, 1.258488769, 26.28986162, 1.576942585],
}


def assert_rows(table, df, squares):
    assert table["df"].tolist() == df
    assert_allclose(table["sum_sq"], squares, rtol=1e-8, atol=1e-10)
    means = np.divide(squares, np.where(df, df, np.nan))
    assert_allclose(table["mean_sq"], means, rtol=1e-8)
    assert_allclose(table["F"], [*means[:-1] / means[-1], np.nan], rtol=1e-8)


def assert_same(table, other, rows=slice(None)):
    for column in ("df", "sum_sq", "mean_sq", "F", "p"):
        assert_allclose(table[column][rows], other[column], rtol=1e-8, atol=1e-10)


@pytest.mark.parametrize(("formula", "type"), SQUARES)
def test_sums_of_squares(formula, type):
    formula, expected = (
        formula.replace("poly(x, 2)", "poly(x, 2, raw=True)"),
        SQUARES[formula, type],
    )
    table = steepest.fit(formula, plots(), weights="w").anova(type)
    assert list(table) == ["term", "df", "sum_sq", "mean_sq", "F", "p"]
    assert table["term"][-1] == "(residual)"
    assert_rows(table, *expected)


@each_type
@pytest.mark.parametrize("redundant", ["shortest", "drop"])
def test_an_empty_cell_whatever_the_reference_levels(type, redundant):
    df = plots().query("a != 'p' or b != 'u'")
    for a, b in itertools.product("pqr", "uvw"):
        renamed = df.replace({a: "first", b: "first"})
        table = steepest.fit(FORMULA, renamed, weights="w", redundant=redundant).anova(type)
        assert_rows(table, *EMPTY_CELL[FORMULA, type])
        assert "only a part" in repr(table)


@each_type
def test_robust_errors_change_only_the_tests(type):
    df = plots().replace({"r": "first"})
    model = steepest.fit(FORMULA, df, weights="w")
    table = model.robust(df, kind="HC1").anova(type)
    assert_allclose(table["F"][:-1], ROBUST_F[type], rtol=1e-8)
    assert_allclose(table["sum_sq"], SQUARES[FORMULA, type][1], rtol=1e-8)
    assert "HC1" in repr(table)


@pytest.mark.parametrize("last", ["z", "x:z", "I(x^2)"])
def test_in_turn_the_later_of_redundant_terms_adds_nothing(last):
    df = plots().assign(twice=lambda df: 2 * df.x + 1, one=3.0)
    table = steepest.fit(f"y ~ one + x + twice + a + {last}", df).anova(1)
    assert table["df"][[0, 2]].tolist() == [0, 0]
    assert_same(table, steepest.fit(f"y ~ x + a + {last}", df).anova(1), [1, 3, 4, 5])


@pytest.mark.parametrize("powers", [(1, 2, 3, 4), (3, 1, 4, 2)])
def test_powers_of_years_keep_their_digits(powers):
    x = np.arange(1990.0, 2030)
    y = np.sin(x / 7) + np.random.default_rng(2).normal(size=40) / 10

    def rss(count):
        X = mpmath.matrix([[mpmath.mpf(v) ** e for e in (0, *powers[:count])] for v in x])
        return mpmath.qr_solve(X, mpmath.matrix(y.tolist()))[1] ** 2

    with mpmath.workdps(80):
        expected = [float(a - b) for a, b in itertools.pairwise(map(rss, range(5)))]
    model = steepest.fit("y ~ " + " + ".join(f"x^{e}" for e in powers), {"x": x, "y": y})
    assert_allclose(model.anova(1)["sum_sq"][:-1], expected, rtol=1e-9)


@each_type
def test_every_route(type, tmp_path):
    df = plots()
    stream = steepest.Accumulator(formula=FORMULA)
    for rows in np.array_split(np.arange(60), 12):
        stream.update(df.iloc[rows], weights="w")
    steepest.fit(FORMULA, df, weights="w").save(tmp_path / "model")
    by_terms = steepest.fit(df, "y", weights="w", terms=["a", "b", "x", {"a": 1, "b": 1}])
    for model in (stream.fit(), steepest.load(tmp_path / "model"), by_terms):
        assert_rows(model.anova(type), *SQUARES[FORMULA, type])
    heavy = steepest.fit(FORMULA, df, weights=1e200 * df.w).anova(type)
    assert_allclose(heavy["sum_sq"] / 1e200, SQUARES[FORMULA, type][1], rtol=1e-8)


@each_type
def test_absorbed_categories_come_first(type):
    df = plots()
    table = steepest.fit(f"{FORMULA} | c", df, weights="w").anova(type)
    whole = steepest.fit("y ~ c + a * b + x", df, weights="w").anova(type)
    assert_same(whole, table, slice(1, None))
    assert "absorbed 'c'" in repr(table)


@each_type
def test_several_targets(type):
    df, terms = plots(), ["a", "b", {"a": 1, "b": 1}]
    table = steepest.fit(df[["a", "b"]], df[["y", "z"]], terms=terms).anova(type)
    for name in "yz":
        assert_same(table, steepest.fit(f"{name} ~ a * b", df).anova(type), table["target"] == name)


@each_type
def test_an_experiment_without_replicates_has_sums_of_squares(type):
    cells = {"a": list("ppqq"), "b": list("uvuv"), "y": [1, 3, 4, 10]}
    table = steepest.fit("y ~ a * b", cells).anova(type)
    assert table["df"].tolist() == [1, 1, 1, 0]
    assert_allclose(table["sum_sq"], [25, 16, 4, 0], atol=1e-12)
    assert np.isnan(table["F"]).all()
    assert "no residual degrees of freedom" in repr(table)


@each_type
def test_a_penalised_fit_has_only_the_residuals(type):
    model = steepest.fit(FORMULA, plots(), ridge=1)
    table = model.anova(type)
    assert_allclose(table["sum_sq"], [np.nan] * 4 + [model.rss])
    assert "ridge" in repr(table)


def test_all_the_terms_print_unless_the_targets_are_many():
    values = np.random.default_rng(0).normal(size=(100, 120))
    assert "x35 " in repr(steepest.fit(values[:, :70], values[:, 70]).anova())
    many = steepest.fit(values[:, :2], values[:, 2:])
    for shown in (many.anova(), many.test("x0")):
        assert len(repr(shown).splitlines()) < 20


@pytest.mark.parametrize("type", [0, 4, "III", True, 2.0, None, [1]])
def test_other_types_are_refused(type):
    with pytest.raises(ValueError, match="type must be 1, 2 or 3"):
        steepest.fit("y ~ x", plots()).anova(type)


@each_type
@pytest.mark.parametrize("errors", ["classical", "HC2"])
def test_true_hypotheses_are_rejected_one_time_in_twenty(type, errors):
    df, draws = plots(400), 2000
    noise = np.random.default_rng(3).normal(size=(400, draws)) / np.sqrt(df[["w"]].to_numpy())
    Y = noise if errors == "classical" else noise * df[["x"]].to_numpy()
    X = df[["a", "c", "x"]]
    model = steepest.fit(X, Y, weights=df.w, terms=["a", "c", "x", {"a": 1, "c": 1}])
    model = model if errors == "classical" else model.robust(X, Y, errors, weights=df.w)
    sizes = (model.anova(type)["p"].reshape(draws, -1)[:, :-1] < 0.05).mean(axis=0)
    assert_allclose(sizes, 0.05, atol=4 * np.sqrt(0.05 * 0.95 / draws))


def test_a_test_beside_an_interaction_names_the_chosen_reference():
    df = plots().assign(year=2018 + np.arange(60) % 3)
    model = steepest.fit("y ~ c * i(year, ref=2019)", df)
    assert "where i(year) is 2019" in model.test("c").notes[0]
    for type in (1, 2, 3):
        assert_same(model.anova(type), steepest.fit("y ~ c * C(year)", df).anova(type))


@pytest.mark.parametrize(
    ("columns", "options", "formula"),
    [
        ("xg", {"terms": [{"x": 1, "g": 1}, "x"]}, "y ~ x + x:g"),
        ("gh", {"terms": [{"g": 1, "h": 1}, "h", "g"]}, "y ~ h * g"),
        ("xhg", {"intercept": False}, "y ~ 0 + x + g + h"),
    ],
)
def test_in_turn_a_term_follows_those_that_stand_in_for_its_references(
    rng, columns, options, formula
):
    x, y = rng.normal(size=(2, 60))
    table = {"x": x, "y": y, "g": rng.choice(list("abc"), 60), "h": rng.choice(list("uvw"), 60)}
    found = steepest.fit({name: table[name] for name in columns}, y, **options).anova(1)
    expected = steepest.fit(formula, table).anova(1)
    assert_allclose(found["df"], expected["df"])
    assert_allclose(found["sum_sq"], expected["sum_sq"])
