"""The columns are learnt, judged and coded alike by `fit` and by a stream, however it is cut."""

import itertools

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import steepest
from steepest import Accumulator, fit

pytestmark = pytest.mark.usefixtures("backend")


@pytest.fixture(params=[None, 1, 7], ids=["fit", "rows", "chunks"])
def route(request):
    def streamed(X, y, ridge=0.0, **settings):
        size, halves = request.param, (Accumulator(**settings), Accumulator(**settings))
        for start in range(0, len(y), size):
            halves[2 * start >= len(y)].update(X[start : start + size], y[start : start + size])
        return halves[1].merge(halves[0]).fit(ridge)

    return streamed if request.param else fit


LINES = pd.DataFrame({"x": [1, 2, 3, 1, 2, 3], "g": list("aaabbb")})
SLOPED = (LINES.x * np.where(LINES.g == "a", 5, 2)).to_numpy()
XG = {"x": 1, "g": 1}


def cells(rng, origin=3):
    g, h, k = zip(*itertools.product("abc", "pq", "uv"), strict=True)
    X = pd.DataFrame({"g": g * 4, "x": origin + rng.integers(0, 999, 48) / 64, "h": h * 4})
    return X.assign(k=k * 4), rng.normal(size=48)


def test_every_level_has_its_slope(route):
    model = route(LINES, 10 + SLOPED, terms=["g", XG])
    assert model.feature_names == ("g[b]", "x*g[a]", "x*g[b]")
    assert_allclose([*model.coef, model.intercept], [0, 5, 2, 10], atol=1e-13)
    assert_allclose(model.predict({"x": 10, "g": "a"}), [60])
    assert_allclose(route(LINES, SLOPED, terms=[XG], intercept=False).coef, [5, 2])


def test_a_single_level_keeps_its_slope(route, rng):
    X = pd.DataFrame({"z": rng.normal(size=9), "x": 5 + rng.normal(size=9), "g": "a"})
    assert_allclose(route(X, X.z + 3 * X.x, terms=["z", XG]).coef, [1, 3])


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(
    "words", ["gh", "ghk", "gh hk", "xg h", "xg gh", "xgh g", "xg x", "xxg xh g", "xgh gh xxk"]
)
def test_features_span_what_all_the_dummies_would(route, words, intercept, rng):
    X, y = cells(rng)
    terms = [{name: word.count(name) for name in word} for word in words.split()]
    values = {name: pd.get_dummies(X[name]).to_numpy(float).T for name in "ghk"}
    values["x"] = [X.x.to_numpy()]
    products = (p for word in words.split() for p in itertools.product(*map(values.get, word)))
    A = np.array([np.ones(48)] * intercept + [np.prod(p, axis=0) for p in products]).T
    model = route(X, y, terms=terms, intercept=intercept)
    assert len(model.coef) + intercept == np.linalg.matrix_rank(A)
    assert_allclose(model.predict(X), A @ np.linalg.lstsq(A, y, rcond=1e-12)[0], atol=1e-10)

    # The coefficients and their statistics are those of the features that their names spell.
    columns = {f"{name}[{level}]": X[name] == level for name in "ghk" for level in set(X[name])}
    columns |= {"x": X.x, "x^2": X.x**2}
    named = [np.prod([columns[part] for part in n.split("*")], 0) for n in model.feature_names]
    plain = fit(np.transpose(named), y, intercept=intercept)
    for statistic in "coef", "intercept", "stderr", "vif":
        assert_allclose(getattr(model, statistic), getattr(plain, statistic), rtol=1e-7)


@pytest.mark.parametrize("intercept", [True, False])
def test_a_curve_for_each_level_is_accurate_far_from_zero(route, intercept, rng):
    X, y = cells(rng, origin=1.7e9)
    terms = ["g", *({"x": power, "g": 1} for power in (1, 2, 3))]
    found = route(X, y, terms=terms, intercept=intercept).predict(X)
    for level in "abc":
        rows, t = level == X.g, X.x - 1.7e9
        assert_allclose(
            found[rows], np.polynomial.Polynomial.fit(t[rows], y[rows], 3)(t[rows]), 1e-9
        )


@pytest.mark.parametrize(
    "settings",
    [{}, {"degree": 2}, {"terms": [XG, "h"]}, {"terms": ["k", {"g": 1, "h": 1}]}],
    ids=str,
)
def test_the_order_of_the_columns_decides_nothing(route, settings, rng):
    X, y = cells(rng)
    a, b = (route(each, y, intercept=False, ridge=2, **settings) for each in (X, X.iloc[:, ::-1]))
    assert_allclose(a.predict(X), b.predict(X), atol=1e-10)


def test_integer_levels_in_chunks_sort_by_value():
    total = Accumulator()
    for codes in [10, 11], [2, 3]:
        total.update(pd.DataFrame({"g": pd.Categorical(codes * 2)}), codes * 2)
    assert total.fit().feature_names == ("g[3]", "g[10]", "g[11]")


def test_a_panel_is_no_identifier(route, rng):
    X, y = pd.DataFrame({"id": [f"s{i // 2}" for i in range(59)]}), rng.normal(size=59)
    assert route(X, y).rank == route(X.astype("category"), y).rank == 29
    assert route(X[::2].astype("category"), y[::2]).rank == 29
    with pytest.raises(ValueError, match="identifier: it has 30 levels in 30 rows"):
        route(X[::2], y[::2])


def test_text_is_judged_on_all_the_rows(route):
    X = pd.DataFrame({"rooms": ["1"] * 7 + ["2"] * 7 + ["many", "few"] * 7})
    assert route(X, np.arange(28)).rank == 3
    with pytest.raises(TypeError, match="numbers stored as text"):
        route(X[:14], np.arange(14))


@pytest.mark.parametrize("labels", [["2019-20", "2020-21"], ["2009/10", "2010/11", "1999/00"]])
def test_seasons_are_no_dates(route, labels):
    assert (
        route(pd.DataFrame({"v": labels * 2}), np.arange(2 * len(labels))).rank == len(labels) - 1
    )
    with pytest.raises(TypeError, match="holds dates"):
        route(pd.DataFrame({"v": [f"2010-{month:02}" for month in range(1, 13)] * 2}), np.ones(24))


def test_levels_that_look_alike(route):
    X = pd.DataFrame({"cause": np.repeat(["fire", "flood", "fire ", "Fire"], 7)})
    with pytest.warns(
        UserWarning, match="'cause' .* encoding: 'Fire', 'fire', 'fire '\\."
    ) as caught:
        route(X, np.arange(28))
    assert len(caught) == 1
    assert route(X.astype("category"), np.arange(28)).rank == 3


def test_y_among_the_features(route):
    frame = pd.DataFrame({"size": [1.0, 4, 2, 8], "price": [0, 3, 5, 6], "tax": [1, 0, 0, 3]})
    table = pa.table(frame)
    for X, y in (frame, frame["price"]), (frame, frame[["price", "tax"]]), (table, table["price"]):
        with pytest.raises(ValueError, match="column 'price' of X is y itself"):
            route(X, y)
    assert route(frame, frame["price"], terms=["size"]).feature_names == ("size",)
    with pytest.warns(UserWarning, match="has the name of y"):  # equal in row 0 only
        assert_allclose(route(frame[["price"]], 2 * frame["price"]).coef, [2])


def test_score_matches_targets_by_name(route, tmp_path):
    Y = pd.DataFrame({"a": SLOPED, "b": 100 - LINES.x})
    route(LINES, Y, degree=1, terms=["g", XG]).save(tmp_path / "model")
    model = steepest.load(tmp_path / "model")
    assert model.score(LINES, Y[["b", "a"]]) == model.score(LINES, Y.to_numpy()) == pytest.approx(1)
    with pytest.raises(ValueError, match="y lacks 'b'"):
        model.score(LINES, Y.rename(columns={"b": "c"}))


@pytest.mark.parametrize(
    "values",
    [
        pd.cut([1, 5, 9], 3),
        [True, False, True],
        pd.period_range("2020-01", periods=3, freq="M"),
        pd.date_range("2020-01-01", periods=3),
        [2**53, 2**53 + 1, 2**53 + 2],
    ],
    ids=["intervals", "booleans", "periods", "dates", "large integers"],
)
def test_a_level_is_found_however_it_is_held(values):
    plain = pd.DataFrame({"x": [1, 2, 4, 3, 9, 5], "g": list(values) * 2})
    X = plain.astype({"g": "category"})
    y = (X.x + 10 * X.g.cat.codes).to_numpy()
    model = fit(X, y)
    assert_allclose(model.predict(plain), y)
    assert_allclose(model.predict(plain.to_dict("list")), y)
    for i in range(3):
        for row in X.iloc[i], X.iloc[i].to_dict(), X.iloc[i].tolist():
            assert_allclose(model.predict(row), [y[i]])


def test_one_row_of_many_columns(rng):
    X = pd.DataFrame(rng.normal(size=(3, 20_000))).add_prefix("c")
    model = fit(X, [1, 2, 3], ridge=1)
    assert_allclose(model.predict(X.iloc[1, ::-1]), model.predict(X)[1:2])


def test_the_columns_with_the_most_gaps_are_named(route):
    X = pd.DataFrame({"a": np.arange(20.0), "pool": np.arange(20.0) ** 2, "g": ["p", "q"] * 10})
    X.loc[5:, "pool"], X.loc[17:, "g"] = np.nan, None
    y, worst = np.arange(20) % 3, "column 'pool' of X lacks 15; column 'g' of X lacks 3$"
    with pytest.warns(UserWarning, match=f"15 had a missing value, and 5 were fitted; {worst}"):
        route(X, y, missing="drop")
    X.loc[:4, "a"] = np.nan
    with pytest.raises(
        ValueError, match=r"no rows are left.*'pool' of X lacks 15; .*'a' of X lacks 5"
    ):
        route(X, y, missing="drop")


@pytest.mark.parametrize(
    ("X", "settings"),
    [
        (LINES[[]], {}),
        (np.empty((6, 0)), {"degree": 2, "missing": "drop"}),
        (LINES, {"terms": []}),
        (LINES[["g"]].assign(g="a"), {}),
        (LINES[["g"]].assign(g="a", h="b"), {"degree": 2}),
    ],
)
def test_no_features_but_the_intercept(route, X, settings, tmp_path):
    route(X, SLOPED, **settings).save(tmp_path / "model")
    Accumulator(**settings).update(X, SLOPED).save(tmp_path / "stream")
    for model in steepest.load(tmp_path / "model"), steepest.load(tmp_path / "stream").fit():
        assert model.coef.shape == (0,)
        assert_allclose(model.predict(X), [7] * 6)
        assert_allclose(model.table()["stderr"], [SLOPED.std(ddof=1) / 6**0.5])
        assert model.score(X, SLOPED) == pytest.approx(0)
        assert "(intercept)" in str(model.summary())
        assert repr(model).startswith("Model(y = 7, rows=6")


def test_no_features_and_no_intercept(route):
    with pytest.raises(ValueError, match="nothing to fit"):
        route(LINES, SLOPED, terms=[], intercept=False)
