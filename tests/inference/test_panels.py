"""Singletons, Newey-West errors by time and unit, and levels that are not connected."""

import itertools
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import steepest
from steepest._inference import newey_west

pytestmark = pytest.mark.usefixtures("backend")


@pytest.fixture
def d():
    i = np.arange(24)
    d = pd.DataFrame({"i": i, "x": np.sin(i), "k": i % 4, "u": i // 6, "t": i % 6, "w": 1 + i % 3})
    d["y"] = d.x * d.k + 2 + np.cos(3 * i) + i % 5
    d["s"], d["pair"] = np.where(i < 12, i // 3, i), i // 2
    # The last eight rows are a chain, of which each is a singleton once the next is gone.
    d["a"], d["b"] = np.where(i < 16, i // 4, (i + 1) // 2), np.where(i < 17, i % 4, i // 2)
    d["f"] = i // 12 * 2 + i % 2
    return d


# The error and p of x, from fixest 0.14.2.
@pytest.mark.parametrize(
    ("formula", "weights", "errors", "expected"),
    [
        ("y ~ x | s", None, {"cluster": "s"}, (0.778055997238, 0.0350456741181)),
        ("y ~ x | s", None, {"cluster": "k"}, (1.06704777624, 0.0753892700597)),
        ("y ~ x | s", None, {"cluster": "pair"}, (0.590532597753, 0.00474419746077)),
        ("y ~ x | s", None, {"cluster": ["s", "k"]}, (0.803348790029, 0.0380189166638)),
        ("y ~ x | s", None, {"kind": "HC1"}, (0.940650488885, 0.0190047931763)),
        ("y ~ x | s", None, {"lags": 2, "on": "i", "by": "s"}, (0.901628046497, 0.00899201937561)),
        ("y ~ x | u", None, {"lags": 2, "on": "t", "by": "u"}, (0.57249237288, 0.0478330121614)),
        ("y ~ x | u + t", None, {"lags": 2, "on": "t", "by": "u"}, (1.32933070086, 0.195961824195)),
        ("y ~ x | k", None, {"lags": 2, "on": "i"}, (0.569086109448, 0.014022040482)),
        ("y ~ x", None, {"lags": 2, "on": "t", "by": "u"}, (0.599898862331, 0.0552430673027)),
        ("y ~ x | a + b", None, {"kind": "HC1"}, (0.64427696072, 0.0048216955418)),
        ("y ~ x | a + b", None, {"cluster": "a"}, (0.10057428395, 0.00014522143005)),
        ("y ~ x | s", "w", {"cluster": "s"}, (0.65689764521, 0.01715322657)),
        ("y ~ x | u", "w", {"lags": 2, "on": "t", "by": "u"}, (0.59080663918, 0.044078081061)),
    ],
)
def test_errors_are_fixests_in_any_order_of_rows(d, formula, weights, errors, expected):
    model = steepest.fit(formula, d, weights=weights)
    for rows in d, d.sample(frac=1, random_state=0):
        robust = pickle.loads(pickle.dumps(model.robust(rows, **errors)))
        assert_allclose([robust.stderr[0], robust.pvalues[0]], expected, 1e-9)


def test_a_time_that_a_unit_lacks_is_a_gap(d):
    gaps = d.assign(x=d.x.mask(d.i.isin([2, 9, 10])))
    model = steepest.fit("y ~ x | u", gaps, missing="drop")
    assert_allclose(model.robust(gaps, lags=2, on="t", by="u").stderr, 0.606048614535)  # fixest


@pytest.mark.parametrize("lags", [0, 1, 5, 39])
def test_newey_west_is_the_sum_over_pairs_of_rows(rng, monkeypatch, lags):
    monkeypatch.setattr(newey_west, "_RUN_SCORES", 0)
    monkeypatch.setattr(newey_west, "_MIN_RUN_ROWS", 7)
    unit, time = np.divmod(rng.permutation(12 * 40)[:300], 40)
    X = pd.DataFrame({"x": rng.normal(size=300), "g": rng.choice(list("abc"), 300)})
    Y, w = rng.normal(size=(300, 2)), rng.uniform(0.5, 2, 300)
    model = steepest.fit(X, Y, weights=w)
    robust = model.robust(X, Y, weights=w, lags=lags, on=time, by=[unit // 4, unit % 4])

    Z = np.column_stack([np.ones(300), X.x, X.g == "b", X.g == "c"])
    kernel = (unit == unit[:, None]) * np.maximum(0, 1 - abs(time - time[:, None]) / (lags + 1))
    for found, e in zip(robust.cov(intercept=True), model.residuals(X, Y).T, strict=True):
        moves = (Z * (w * e)[:, None]) @ np.linalg.inv(Z.T * w @ Z)
        assert_allclose(found, moves.T @ kernel @ moves * 299 / 296 * 40 / 39, 1e-9)


def test_on_alone_puts_a_series_in_order(d):
    model, shuffled = steepest.fit("y ~ x", d), d.sample(frac=1, random_state=0)
    expected = model.robust(d, lags=2)
    assert_allclose(expected.stderr, 0.528911047210)  # sandwich::NeweyWest
    days = pd.Series(pd.bdate_range("2024-03-20", periods=24)).iloc[shuffled.i].to_numpy()
    for times in shuffled.i, shuffled.i**2 / 7, days:
        frame = shuffled.assign(when=times)
        for table in frame, pl.from_pandas(frame):
            assert_allclose(model.robust(table, lags=2, on="when").pvalues, expected.pvalues)
    dates = pd.Series(days, shuffled.index)
    for times in dates.dt.date, dates.dt.tz_localize("Europe/Paris"), dates.dt.to_period("D"):
        assert_allclose(model.robust(shuffled, lags=2, on=times).pvalues, expected.pvalues)


@pytest.mark.parametrize(
    ("errors", "message"),
    [
        ({"lags": 2}, "lags needs on="),
        ({"lags": 2, "on": "t"}, "the time 0 occurs more than once in 't'. In a panel, pass by="),
        ({"lags": 2, "on": "k", "by": "u"}, "more than once in 'k' in one unit"),
        ({"lags": 2, "by": "u"}, "by needs on="),
        ({"on": "t", "by": "u"}, "need lags="),
        ({"lags": 6, "on": "t", "by": "u"}, "more distinct times than lags"),
        ({"lags": 1, "on": ["t", "u"]}, "one column of times"),
        ({"lags": 1, "on": "month", "by": "u"}, "order in time is unknown"),
        ({"lags": 1, "on": "gap", "by": "u"}, "on has a missing value in row 3"),
    ],
)
def test_lags_that_mean_nothing_are_refused(d, errors, message):
    d["month"], d["gap"] = ["Jan", "Feb", "Mar", "Apr", "May", "Jun"] * 4, d.t.mask(d.i == 3)
    with pytest.raises(ValueError, match=message):
        steepest.fit("y ~ x | u", d).robust(d, **errors)


@pytest.mark.parametrize("absorbed", ["u + f", "f + u"])
def test_levels_that_are_not_connected_are_unseen(d, absorbed, tmp_path):
    steepest.fit(f"y ~ x | {absorbed}", d).save(tmp_path / "model.npz")
    model = steepest.load(tmp_path / "model.npz")
    new = pd.concat([d[:4], d[:1].assign(f=3)], ignore_index=True)
    for method in model.predict, model.score, model.residuals:
        with pytest.raises(ValueError, match=r"row 4 has .*f = 3.*no fitted rows connect"):
            method(new)
    assert_array_equal(model.predict(new, unseen="nan"), [*model.predict(d[:4]), np.nan])
    assert_allclose(model.score(new, unseen="nan"), model.score(d[:4]))
    average = model.predict(new, unseen="average")
    assert_allclose(average, [*model.predict(d[:4]), d.y.mean() - model.coef[0] * d.x.mean()])


@pytest.mark.parametrize("absorbed", ["u + f + k", "f + u", "u + f"])
def test_a_new_level_is_the_average_of_those_connected_with_the_row(d, absorbed):
    d["k"] = d.i % 3
    model = steepest.fit(f"y ~ x | {absorbed}", d, weights="w")
    first_group = d[:12].assign(x=0, k=0)
    for known, new in ("u", "f"), ("f", "u"):
        rows = first_group.assign(**{known: 1})
        expected = np.average(model.predict(rows), weights=rows.w)
        assert_allclose(model.predict(rows.assign(**{new: 99}), unseen="average"), expected)


def categories(name, rng):
    a, b, c = rng.integers(0, [[12], [9], [5]], (3, 150))
    return {
        "connected": [a, b],
        "two groups": [a, b + 9 * (a > 5), c],
        "nested": [a, b, b // 3],
        "nested in the largest": [a, a // 4],
        "age, period and cohort": [b, c, b - c],
        "sparse": list(rng.integers(0, 30, (3, 70))),
        "sparse four": list(rng.integers(0, 40, (4, 100))),
    }[name]


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "name",
    [
        *("connected", "two groups", "nested", "nested in the largest"),
        *("age, period and cohort", "sparse", "sparse four"),
    ],
)
def test_predictions_are_given_exactly_where_the_dummies_determine_them(rng, name, weighted):
    labels = categories(name, rng)
    y = rng.normal(size=len(labels[0]))
    w = rng.uniform(0.1, 10, len(y)) if weighted else np.ones(len(y))
    new = [np.append(each, rng.choice(each, 400)) for each in labels]
    D = np.hstack([each[:, None] == np.unique(each) for each in new]).astype(float)
    root = np.sqrt(w)[:, None]
    inverse = np.linalg.pinv(D[: len(y)] * root, 1e-10)
    estimable = np.abs(D @ inverse @ (D[: len(y)] * root) - D).max(axis=1) < 1e-8
    expected = np.where(estimable, D @ inverse @ (y * root[:, 0]), np.nan)
    for order in itertools.islice(itertools.permutations(range(len(labels))), 0, None, 5):
        fitted, asked = ({f"c{j}": each[j] for j in order} for each in (labels, new))
        formula = f"y ~ 1 | {' + '.join(fitted)}"
        model = steepest.fit(formula, fitted | {"y": y}, weights=w if weighted else None)
        assert_allclose(model.predict(asked, unseen="nan"), expected, atol=1e-9)


@pytest.mark.parametrize("method", ["conf_int", "table", "summary"])
def test_an_alpha_is_not_taken_for_a_level(d, method):
    with pytest.raises(ValueError, match=r"pass 0\.95$"):
        getattr(steepest.fit("y ~ x", d), method)(0.05)
