"""One of many fits gives a number only where its own rows give one."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from steepest import RankWarning, fit, fit_groups, fit_rolling

pytestmark = [
    pytest.mark.filterwarnings("ignore::steepest.RankWarning"),
    pytest.mark.usefixtures("backend"),
]
nan = np.nan


def levels():
    """y = 1 + 2x, plus 10 for b and 20 for c."""
    held = {"all": "abcabcab", "no a": "bcbcbcbc", "no c": "abababab", "one": "b"}
    table = pd.DataFrame([(g, c) for g, cs in held.items() for c in cs], columns=["g", "c"])
    table["x"] = np.sin(np.arange(len(table)))
    return table.assign(y=truth(table))


def truth(table):
    return 1 + 2 * table["x"] + table["c"].map({"a": 0, "b": 10, "c": 20})


def copies(fits):
    return fits, pickle.loads(pickle.dumps(fits))


def test_groups_that_lack_a_level_or_have_one_row():
    table = levels()
    with pytest.warns(RankWarning, match=r"3 \(first: key no a\).*NaN for some coefficients"):
        made = fit_groups("y ~ x + c", table, "g")
    theta = np.array([[2, 10, 20, 1], [2, nan, nan, nan], [2, 10, nan, 1], [nan] * 4])
    new = pd.DataFrame({"x": 0.5, "c": list("abc")})
    known = {"all": [1, 1, 1], "no a": [nan, 1, 1], "no c": [1, 1, nan], "one": [nan] * 3}
    for fits in copies(made):
        assert_allclose(np.c_[fits.coef, fits.intercept], theta, rtol=1e-11)
        listed = fits.table(stderr=True)
        assert_array_equal(listed["c[b]"], fits.coef[:, 1])
        assert_array_equal(np.isnan(listed["stderr(intercept)"]), np.isnan(fits.intercept))
        assert_allclose(fits.predict(table), table["y"], rtol=1e-11)
        for key, expected in zip(fits, theta, strict=True):
            predicted = truth(new) * known[key]
            assert_allclose(fits.predict(new.assign(g=key)), predicted, rtol=1e-11)
            for model in copies(fits[key]):
                assert_allclose([*model.coef, model.intercept], expected, rtol=1e-11)
                assert_allclose(model.predict(new), predicted, rtol=1e-11)
                own = table[table["g"] == key]
                assert_allclose(model.residuals(own), 0, atol=1e-11)
                assert np.isnan(model.score(table)) == (key != "all")
                assert ("Redundant" in str(model.summary())) == (key != "all")


def test_features_that_are_redundant_in_all_the_rows():
    table = levels()
    X = pd.get_dummies(table[["x", "c"]], dtype=float).assign(ones=1.0)
    with pytest.warns(RankWarning, match=r"1 \(key all\) has features that are redundant in all"):
        fits = fit_groups(X, table["y"], table["g"].to_numpy())
    assert_allclose(fits.coef[0], fit(X[:8], table["y"][:8]).coef, atol=1e-11)
    assert_allclose(fits.coef[:3], [[2, -10, 0, 10, 0], *[[2, nan, nan, nan, 0]] * 2], atol=1e-11)
    assert_allclose(fits.intercept, [11, nan, nan, nan])
    assert_allclose(fits.predict(X, table["g"]), table["y"])
    assert np.isnan(fits.predict(X.assign(c_a=1, c_b=1), table["g"])).all()


@pytest.mark.parametrize("formula", ["y ~ x + c", "y ~ 0 + x + c"])
def test_a_row_without_a_prediction_has_no_residual(formula):
    table = levels()
    model = fit_groups(formula, table, "g")["no c"]
    residuals = model.residuals(table)
    assert_allclose(residuals, np.where(table["c"] == "c", nan, 0), atol=1e-11)
    assert_array_equal(np.isnan(residuals), np.isnan(model.predict(table)))
    for column in "xy":
        with pytest.raises(ValueError, match="row 3"):
            model.residuals(table.assign(**{column: table[column].mask(table.index == 3)}))


def test_a_ridge_determines_every_coefficient():
    table = levels()
    fits = fit_groups("y ~ x + c", table, "g", ridge=0.1)
    assert np.isfinite(fits.coef).all() and not fits.coef[-1].any()
    assert np.isfinite(fits.predict(table.assign(c="c"))).all()


def test_a_single_row_determines_nothing():
    assert np.isnan(fit_groups([[3.0]], [1.0], ["a"]).coef).all()


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("terms", [None, [{0: 1}, {1: 1}, {2: 1}, {0: 1, 1: 1}, {0: 2}]])
@pytest.mark.parametrize("call", ["groups", "window", "expanding", "half_life"])
def test_the_row_space_decides(rng, call, terms, intercept):
    """What is estimable is what adds nothing to the rank of a fit's rows."""
    X = rng.choice([0.0, 1, 3], (90, 3), p=[0.6, 0.3, 0.1])
    y, w, by = rng.normal(size=90), rng.integers(4, size=90) * 1.0, rng.integers(16, size=90)
    options = {"terms": terms, "intercept": intercept, "weights": w}
    design = X if terms is None else np.c_[X, X[:, 0] * X[:, 1], X[:, 0] ** 2]
    design = np.c_[design, np.ones((90, int(intercept)))]
    if call == "groups":
        made = fit_groups(X, y, by, **options)
        own = [np.flatnonzero(by == key) for key in made]
    else:
        by, reach = by % 3, {"window": {"window": 7}, "half_life": {"half_life": 9}}.get(call, {})
        made = fit_rolling(X, y, by=by, min_rows=1, **reach, **options)
        own = [np.flatnonzero(by[: i + 1] == by[i])[-reach.get("window", 90) :] for i in range(90)]
    own = [design[rows[w[rows] > 0]] for rows in own]

    def are_open(i, rows):
        rank = np.linalg.matrix_rank
        return [not len(own[i]) or rank(np.vstack([own[i], row])) > rank(own[i]) for row in rows]

    coefficients = [are_open(i, np.eye(design.shape[1])) for i in range(len(made))]
    of_rows = np.searchsorted(made.keys, by) if call == "groups" else range(90)
    predictions = [are_open(i, [row])[0] for i, row in zip(of_rows, design[::-1], strict=True)]
    for fits in copies(made):
        found = np.c_[fits.coef, fits.intercept][:, : design.shape[1]]
        assert_array_equal(np.isnan(found), coefficients)
        assert_array_equal(np.isnan(fits.predict(X[::-1], by)), predictions)
        for i in np.flatnonzero(fits.n_rows)[:16]:
            assert_array_equal(np.isnan(fits[fits.keys[i]].predict(X[:9])), are_open(i, design[:9]))
