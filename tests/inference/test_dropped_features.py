"""redundant="drop", against the answers of R's lm, sandwich, car and fixest."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy import nan
from numpy.testing import assert_allclose, assert_array_equal

import steepest

i = np.arange(24)
DATA = pd.DataFrame({"a": i * 7 % 11, "b": i * 5 % 13, "e": i * i % 7, "w": 1 + i % 4}).assign(
    g=np.array(list("pqr"))[i % 3],
    h=np.where((i % 3 == 1) | (i // 3 % 2 == 0), "u", "v"),  # no row has both q and v
    on=i % 2,
    firm=i // 4,
    size=(i // 4) ** 2,
    c=lambda d: d.a - 2 * d.b + 3,
    y=lambda d: i * i * 3 % 17 + d.a,
)
# The coefficients and the standard errors of lm(formula, weights = w).
IN_R = {
    "y ~ a + b + c + e": (
        [9.54365881275, 0.896135246903, 0.00144141647107, nan, -0.356988801664],
        [2.27349746854, 0.261633268463, 0.236156945122, nan, 0.619287261544],
    ),
    "y ~ c + b + a + e": (
        [6.85525307204, 0.896135246903, 1.79371191028, nan, -0.356988801664],
        [2.80322201306, 0.261633268463, 0.541867583234, nan, 0.619287261544],
    ),
    "y ~ g*h + a": (
        [5.07410491257, 5.20644785808, 5.8581815324, 6.41257852017, 0.865452259172,
         nan, -11.6175827117],
        [2.30037716574, 2.24810827306, 2.56248036077, 2.35571905974, 0.231410972803,
         nan, 3.38199470467],
    ),
    "y ~ a*e + b + c + c:e + b:e": (
        [6.8133975003, 1.41664995515, 0.984035607754, 0.015589171729, nan,
         -0.285156313209, 0.00124119995885, nan],
        [3.3346958246, 0.457056412204, 1.30152102767, 0.412327086592, nan,
         0.19966962703, 0.0873841716013, nan],
    ),
    "y ~ 0 + g + a + b + c": (
        [7.87048094504, 9.82797028523, 7.09451243626, 1.02881863864, -0.01150654572, nan],
        [2.66059239, 2.12902364323, 2.51818575539, 0.286045840189, 0.227967828551, nan],
    ),
    "y ~ I(on^2) + on + a": (
        [8.15110958345, 0.98707813272, nan, 0.917721111087],
        [1.77679929338, 1.67256818433, nan, 0.249527566297],
    ),
}  # fmt: skip


def dropping(formula="y ~ a + b + c + e"):
    return steepest.fit(formula, DATA, weights="w", redundant="drop")


def assert_table(table, coef, stderr):
    assert_allclose(table["coef"], np.nan_to_num(coef), rtol=1e-9)
    assert_allclose(table["stderr"], stderr, rtol=1e-9)
    assert_array_equal(table["dropped"], np.isnan(coef))


@pytest.mark.parametrize("formula", IN_R)
def test_the_table_is_that_of_lm(formula, backend):
    assert_table(dropping(formula).table(), *IN_R[formula])


def test_beside_absorbed_categories_it_is_that_of_fixest(backend):
    model = steepest.fit("y ~ a + size + b + c + e | firm", DATA, redundant="drop")
    coef = [0.882242034459, nan, -0.00377223166379, nan, 0.186878770486]
    assert_table(model.table(), coef, [0.310661569625, nan, 0.285404105634, nan, 0.744073933161])
    smaller = steepest.fit("y ~ a + b + e | firm", DATA)
    assert_allclose(model.effects["firm"]["effect"], smaller.effects["firm"]["effect"])


def test_the_other_statistics_are_those_of_r(backend):
    model = dropping()
    hc3 = [2.63231893885, 0.280408184984, 0.281912116523, nan, 0.675358928115]
    clustered = [2.88005597037, 0.220470893881, 0.256749001375, nan, 0.724018030012]
    assert_allclose(model.robust(DATA, kind="HC3").table()["stderr"], hc3)
    assert_allclose(model.robust(DATA, cluster="firm").table()["stderr"], clustered)
    assert_allclose(model.test("a = b").fvalue, 5.62920149625)
    cook = [0.0858074423087, 0.0240822783584, 0.0814737908039]
    assert_allclose(model.influence(DATA)["cooks_distance"][:3], cook)
    ends = model.predict_interval(DATA[1:2], weights=[2])
    assert_allclose(np.ravel(ends), [5.60084059454, 25.332807049])


@pytest.mark.parametrize("robust", [False, True])
@pytest.mark.parametrize(
    ("formula", "without"),
    [
        ("y ~ a + b + c + e", "y ~ a + b + e"),
        ("y ~ a + b + c + e + a:e + c:b", "y ~ a + b + e + a:e + c:b"),
        ("y ~ 0 + g + a + b + c", "y ~ 0 + g + a + b"),
        ("y ~ a*e + size + b + c | firm", "y ~ a*e + b | firm"),
    ],
)
def test_the_kept_features_are_a_model_of_their_own(formula, without, robust):
    model, smaller = dropping(formula), steepest.fit(without, DATA, weights="w")
    if robust:
        model, smaller = model.robust(DATA), smaller.robust(DATA)
    kept = np.isin(model.feature_names, smaller.feature_names)
    for name in ("coef", "stderr", "pvalues", "vif"):
        assert_allclose(getattr(model, name)[kept], getattr(smaller, name))
    for name in ("intercept", "fvalue", "adjusted_r2", "aic"):
        assert_allclose(getattr(model, name), getattr(smaller, name))
    assert_allclose(model.cov()[np.ix_(kept, kept)], smaller.cov())
    assert_allclose(model.test("a, b = 1").fvalue, smaller.test("a, b = 1").fvalue)


@pytest.mark.parametrize("type", [1, 2, 3])
@pytest.mark.parametrize("formula", IN_R)
def test_an_anova_compares_spans_so_dropping_changes_nothing(formula, type):
    with pytest.warns(steepest.RankWarning):
        shortest = steepest.fit(formula, DATA, weights="w").anova(type=type)
    table = dropping(formula).anova(type=type)
    assert_array_equal(table["df"], shortest["df"])
    assert_allclose(table["F"], shortest["F"])


def test_the_terms_in_turn_are_those_of_r():
    F = [13.0228291451, 0.0297993646372, nan, 0.332295830724, nan]
    assert_allclose(dropping().anova(type=1)["F"], F)


def test_a_comparison_counts_what_the_larger_model_adds_to_the_span():
    small, large = (steepest.fit(f, DATA, weights="w") for f in ("y ~ b + c", "y ~ b + c + e"))
    table, expected = steepest.compare(small, dropping()), steepest.compare(small, large)
    assert_allclose(table["F"], expected["F"])


def test_a_hypothesis_on_a_dropped_feature_needs_the_data_to_decide_it():
    model = dropping()
    assert np.isnan([model.test(text).fvalue for text in ("c", "c = 1", "c = e")]).all()
    assert_allclose(model.test("a + c").fvalue, model.test("a").fvalue)
    assert_allclose(model.test("c, e").fvalue, model.test("e").fvalue)


def test_a_row_that_breaks_the_dependence_has_a_prediction_but_no_interval():
    model, row = dropping(), DATA[:1].assign(c=100)
    assert_allclose(model.predict(row), model.predict(DATA[:1]))
    assert np.isnan(model.predict_interval(row, kind="confidence")).all()


@pytest.mark.parametrize("held", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("shape", [(12, 40), (3_000, 60)])
def test_matrices_of_any_shape_and_scale_keep_their_first_independent_columns(shape, held, backend):
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=shape), rng.normal(size=(shape[0], 2))
    X[:, 2], X[:, 4], X[:, 5] = X[:, 0] - X[:, 1], 7, X[:, 3]
    scale = 10.0 ** rng.integers(-3, 4, shape[1])
    kept = np.delete(np.arange(shape[1]), [2, 4, 5])[: shape[0] - 1]
    expected = np.zeros((shape[1], 2))
    expected[kept] = np.linalg.lstsq(np.c_[X[:, kept], np.ones(len(X))], Y, rcond=None)[0][:-1]
    model = steepest.fit(held(X * scale), Y, redundant="drop")
    assert_allclose(model.coef * scale, expected.T, rtol=1e-7)


def test_powers_of_a_few_calendar_years_stop_at_the_last_that_adds_anything():
    years, y = 2018 + i % 4, DATA.y.to_numpy()
    model, cubic = (
        steepest.fit(years, y, degree=6, redundant="drop"),
        steepest.fit(years, y, degree=3),
    )
    assert_allclose(model.coef, [*cubic.coef, 0, 0, 0], rtol=1e-9)
    assert_allclose(model.stderr, [*cubic.stderr, nan, nan, nan], rtol=1e-9)


def test_the_summary_marks_them_and_they_are_saved():
    model = dropping("y ~ a*e + b + c")
    text = repr(model.summary())
    assert "Dropped as redundant: 'c'" in text
    assert ["c", "dropped"] in [line.split() for line in text.splitlines()]
    model.save(file := io.BytesIO())
    for again in (steepest.load(io.BytesIO(file.getvalue())), pickle.loads(pickle.dumps(model))):
        assert repr(again.summary()) == text


def test_the_default_points_to_the_option():
    with pytest.warns(steepest.RankWarning, match="redundant='drop'"):
        steepest.fit("y ~ a + b + c", DATA)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ridge": 1}, "plain least squares"),
        ({"lasso": 1}, "plain least squares"),
        ({"bounds": (0, None)}, "plain least squares"),
        ({"method": "cg"}, "needs method='exact'"),
        ({"redundant": "omit"}, "'shortest' or 'drop', not 'omit'"),
    ],
)
def test_it_is_refused_where_it_has_no_meaning(options, message):
    with pytest.raises(ValueError, match=message):
        steepest.fit("y ~ a + b + c", DATA, **{"redundant": "drop"} | options)


def test_a_stream_by_group_refuses_it():
    stream = steepest.Accumulator(by="g").update(DATA[["g", "a", "y"]], "y")
    with pytest.raises(ValueError, match="fits by group do not take redundant='drop'"):
        stream.fit(redundant="drop")


def test_an_estimate_of_a_kept_coefficient_is_its_row_of_the_table():
    model = dropping()
    assert_allclose(model.estimate("a")["estimate"], 0.896135246903)
    assert_allclose(model.estimate("a")["stderr"], 0.261633268463)
    assert np.isnan(model.estimate("c")["estimate"]).all()
