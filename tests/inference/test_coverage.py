"""By simulation, 95% intervals cover the truth 95% of the time, and F tests have their size.

Each draw of the noise is a target of its own, so one fit holds them all.
"""

import numpy as np
import pandas as pd
import pytest
from scipy import signal

import steepest

DRAWS = 2000
CHANCE = 3.5 * np.sqrt(0.95 * 0.05 / DRAWS)  # 3.5 standard errors of a share of the draws
# What sandwiches miss by in samples of these sizes. Bartlett's weights also shrink covariances.
SANDWICH, BARTLETT = 0.01, 0.025


def assert_95(held, bias=0.0):
    shares = np.mean(held, axis=0)
    assert np.all(np.abs(shares - 0.95) <= CHANCE + bias), shares


def covers(model, truth):
    lower, upper = np.moveaxis(model.conf_int(), -1, 0)
    return (lower <= truth) & (truth <= upper)


def assert_valid(model, bias=0.0):
    """For a model of x and z, whose true slopes are 1 and 0."""
    assert_95(covers(model, [1, 0]), bias)
    assert_95(model.test("x = 1, z").pvalue > 0.05, bias)


def assert_too_narrow(model):
    """So the noise is of a kind that calls for other errors."""
    assert covers(model, [1, 0])[:, 0].mean() < 0.91


def table(rng, rows):
    return pd.DataFrame({"x": rng.normal(size=rows), "z": rng.normal(size=rows)})


def targets(X, noise):
    return 2 + X[["x"]].to_numpy() + noise


def noise(rng, rows):
    return rng.normal(size=(rows, DRAWS))


def persistent(values, axis=0):
    """AR(1), with a correlation of a half."""
    return signal.lfilter([1], [1, -0.5], values, axis)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("streamed", [False, True])
def test_classical_intervals_are_exact_on_few_rows(rng, weighted, streamed):
    X, new = table(rng, 9), 2 * table(rng, 3)
    w, new_w = (rng.uniform(0.1, 9, size) if weighted else np.ones(size) for size in (9, 3))
    Y = targets(X, noise(rng, 9) / np.sqrt(w)[:, None])
    if streamed:
        stream = steepest.Accumulator()
        for rows in slice(4), slice(4, None):
            stream.update(X[rows], Y[rows], weights=w[rows])
        model = stream.fit()
    else:
        model = steepest.fit(X, Y, weights=w)
    assert_valid(model)
    columns = model.table()
    intercepts = columns["feature"] == "(intercept)"
    assert_95(((columns["lower"] <= 2) & (columns["upper"] >= 2))[intercepts])
    future = targets(new, noise(rng, 3) / np.sqrt(new_w)[:, None])
    for kind, truth in ("confidence", targets(new, 0)), ("prediction", future):
        lower, upper = model.predict_interval(new, kind=kind, weights=new_w)
        assert_95(((lower <= truth) & (truth <= upper)).T)


def test_f_tests_of_true_hypotheses_have_their_size(rng):
    X = table(rng, 20).assign(g=list("aaabc") * 4, k=np.arange(20) % 4)
    Y = noise(rng, 20)
    model = steepest.fit(X, Y, terms=["x", "g", {"x": 1, "g": 1}])
    assert_95(model.f_pvalue > 0.05)
    assert_95(model.test("g[a] = g[c]").pvalue > 0.05)
    assert_95(model.anova()["p"].reshape(DRAWS, -1)[:, :-1] > 0.05)
    small = steepest.fit(X[["x"]], Y)
    for large in model, steepest.fit(X[["x", "z", "k"]], Y, absorb="k"):
        assert_95(steepest.compare(small, large)["p"][1::2] > 0.05)


@pytest.mark.parametrize("kind", ["HC0", "HC1", "HC2", "HC3"])
def test_unequal_noise(rng, kind):
    X, w = table(rng, 600), rng.uniform(0.5, 2, 600)
    Y = targets(X, noise(rng, 600) * X[["x"]].abs().to_numpy())
    model = steepest.fit(X, Y, weights=w)
    assert_too_narrow(model)
    robust = model.robust(X, Y, kind, weights=w)
    assert_valid(robust, SANDWICH)
    lower, upper = robust.predict_interval(X[:2], kind="confidence")
    assert_95(((lower <= targets(X[:2], 0)) & (targets(X[:2], 0) <= upper)).T, SANDWICH)


@pytest.mark.parametrize("ways", [["firm"], ["firm", "year"]])
def test_clusters(rng, ways):
    X = table(rng, 1200).assign(firm=np.arange(1200) // 15, year=rng.integers(80, size=1200))
    errors = noise(rng, 1200)
    for way in ways:
        X["x"] += rng.normal(size=80)[X[way]]
        errors += noise(rng, 80)[X[way]]
    Y = targets(X, errors)
    model = steepest.fit(X[["x", "z"]], Y)
    assert_too_narrow(model)
    assert_valid(model.robust(X, Y, cluster=ways), 2 * SANDWICH)


def test_a_series_with_persistent_noise(rng):
    X = table(rng, 1000).transform(persistent)
    Y = targets(X, persistent(noise(rng, 1000)))
    model = steepest.fit(X, Y)
    assert_too_narrow(model)
    assert_valid(model.robust(X, Y, lags=8), BARTLETT)


@pytest.mark.parametrize("absorb", [None, ["unit", "time"]])
def test_a_shuffled_panel_with_gaps_and_persistent_noise(rng, absorb):
    unit, time = np.divmod(np.arange(1200), 40)
    values = persistent(rng.normal(size=(30, 40, 2 + DRAWS)), axis=1).reshape(1200, -1)
    rows = rng.permutation(1200)[:1100]
    X = pd.DataFrame({"x": values[:, 0], "z": values[:, 1], "unit": unit, "time": time}).iloc[rows]
    Y = targets(X, values[rows, 2:])
    model = steepest.fit(X[["x", "z", *(absorb or ())]], Y, absorb=absorb)
    assert_too_narrow(model)
    assert_valid(model.robust(X, Y, lags=8, on="time", by="unit"), BARTLETT)


def test_absorbed_levels_in_separate_groups(rng):
    i = np.arange(24)
    X, w = table(rng, 24).assign(a=i // 3, b=i // 12 * 3 + i % 3), rng.uniform(0.1, 9, 24)
    Y = targets(X, noise(rng, 24) / np.sqrt(w)[:, None] + X[["a"]].to_numpy())
    assert_valid(steepest.fit(X, Y, weights=w, absorb=["a", "b"]))


@pytest.mark.parametrize("errors", [{"kind": "HC1"}, {"cluster": "unit"}])
def test_absorbed_levels_of_which_most_are_singletons(rng, errors):
    X = table(rng, 700).assign(unit=np.append(np.arange(300) // 3, np.arange(100, 500)))
    Y = targets(X, noise(rng, 700) + noise(rng, 500)[X.unit])
    assert_valid(steepest.fit(X, Y, absorb="unit").robust(X, Y, **errors), SANDWICH)
