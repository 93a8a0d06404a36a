"""`estimate` and `means`. The constants are from R's emmeans, car and sandwich."""

import io
import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy import nan
from numpy.testing import assert_allclose
from scipy import stats

import steepest
from steepest._inference.studentized_range import Tukey
from steepest._io.model_fields import model_fields, read_model

STATISTICS = ["estimate", "stderr", "t", "p", "low", "high"]
FACTORIAL = "y ~ seed * soil + rain"
CURVED = "y ~ seed * log(rain) + soil + soil:w"

# The means and their errors, then p and the lower end for the first three pairs.
EMMEANS = {
    "factorial": (
        [1.574848695, 2.879721865, 1.685255645],
        [0.1886653232, 0.2202032133, 0.2058992505],
        [6.679771357e-05, 0.9178120172, 0.0004473485157],
        [-1.998188185, -0.7780004399, 0.475964682],
    ),
    "cells": (
        [1.51927286, 2.605064058, 1.850488788, 1.63042453, 3.154379671, 1.520022501],
        [0.2381271042, 0.2729778317, 0.3184795, 0.2922865491, 0.3451889035, 0.266005467],
        [0.04064987718, 0.9608101888, 0.9996888278],
        [-2.143144809, -1.493378994, -1.210085114],
    ),
    "transforms": (
        [1.739215107, 2.879481006, 1.71661428],
        [0.2506472265, 0.2602618467, 0.2849147266],
        [0.0004647948135, 0.9965918583, 0.0007614869053],
        [-1.827576917, -0.6631087537, 0.4355389221],
    ),
    "slopes": (
        [1.845209805, 3.022379334, 1.823504702],
        [0.2655037418, 0.2593371394, 0.2318459638],
        [0.0002651548923, 0.9967821212, 0.000333537232],
        [-1.859785951, -0.6557463499, 0.492592961],
    ),
    "spline": (
        [1.954036721, 2.873622285, 1.935467678],
        [0.3821129816, 0.3715375823, 0.3100763582],
        [0.1969826637, 0.9992270674, 0.1392754369],
        [-2.182655642, -1.166714681, -0.2282523352],
    ),
    "boolean": (
        [2.427986331, 2.055450483, 2.401592671],
        [0.2967800148, 0.2428787978, 0.2592131905],
        [0.5980805785, 0.9975235429, 0.5951561583],
        [-0.5444411609, -0.9128292109, -1.194086156],
    ),
    "of_boolean": (
        [1.784533551, 2.956516885],
        [0.1197012054, 0.2008673209],
        [3.045915321e-06],
        [-1.63742592],
    ),
    "weights": (
        [1.687719668, 3.12545217, 2.056245097],
        [0.1935555951, 0.2109866338, 0.2161211424],
        [6.432302296e-06, 0.4112605301, 0.001818693119],
        [-2.111343349, -1.056429554, 0.350734899],
    ),
    "HC3": (
        [1.574848695, 2.879721865, 1.685255645],
        [0.20740204, 0.198018673, 0.2207470736],
        [6.641447814e-05, 0.9296370506, 0.0003396629012],
        [-1.997951883, -0.8342762169, 0.4898863314],
    ),
    "cluster": (
        [1.574848695, 2.879721865, 1.685255645],
        [0.2532360509, 0.1486189235, 0.2072731036],
        [0.001050642495, 0.9501792479, 0.001422100906],
        [-2.00781375, -1.087449814, 0.5252613524],
    ),
    "empty": (
        [1.616826731, 2.908419198, nan],
        [0.1958245274, 0.2274049193, nan],
        [5.726347825e-05, nan, nan],
        [-1.891517129, nan, nan],
    ),
    "empty_cells": (
        [1.557358723, 2.633880656, 1.860457356, 1.676294738, 3.18295774, nan],
        [0.2464980696, 0.2820181382, 0.3288532144, 0.3029595084, 0.3567064999, nan],
        [0.04197053527, 0.9475912564, 0.998062293],
        [-2.127205579, -1.459628201, -1.210852927],
    ),
}


def trial():
    """An unbalanced factorial experiment in 12 blocks, with a covariate."""
    rng = np.random.default_rng(28)
    rows = pd.DataFrame(
        {
            "seed": rng.choice(["a", "b", "c"], 90, p=[0.5, 0.3, 0.2]),
            "soil": rng.choice(["clay", "sand"], 90, p=[0.6, 0.4]),
            "dose": rng.choice([1, 2, 4], 90),
            "wet": rng.random(90) < 0.3,
            "rain": rng.uniform(1, 9, 90),
            "w": rng.uniform(0.5, 3, 90),
            "block": np.arange(90) % 12,
        }
    )
    signal = (rows.seed == "b") * (1 + (rows.soil == "sand")) + np.log(rows.rain) + rows.wet
    return rows.assign(y=signal + rng.normal(size=90), z=rng.normal(size=90))


ROWS = trial()
GAPPY = ROWS[(ROWS.seed != "c") | (ROWS.soil != "sand")]


def assert_like_emmeans(model, categories, case):
    means, pairs = model.means(categories), model.means(categories, pairs=True)
    found = means["estimate"], means["stderr"], pairs["p"][:3], pairs["low"][:3]
    # R finds the studentized range's tail to about 1e-8, and its quantile to four decimals.
    for ours, theirs, atol in zip(found, EMMEANS[case], [0, 0, 1e-8, 1e-5], strict=True):
        assert_allclose(ours, theirs, rtol=1e-8, atol=atol)


def assert_same(table, expected, rows=slice(None)):
    for name in STATISTICS:
        assert_allclose(table[name][rows], expected[name], rtol=1e-8)


@pytest.mark.parametrize(
    ("case", "formula", "categories", "weights"),
    [
        ("factorial", FACTORIAL, "seed", None),
        ("cells", FACTORIAL, ["seed", "soil"], None),
        ("transforms", "y ~ seed * log(rain) + poly(w, 2) + soil", "seed", None),
        ("slopes", "y ~ 0 + seed + seed:rain + I(rain^2)", "seed", None),
        ("spline", "y ~ seed * ns(rain, df=3) + scale(w) + soil", "seed", None),
        ("boolean", "y ~ C(dose) * wet + soil", "dose", None),
        ("of_boolean", "y ~ seed * wet + sqrt(rain)", "wet", None),
        ("weights", "y ~ seed * soil + log(rain)", "seed", "w"),  # at rain's weighted mean
    ],
)
def test_means_and_pairs(case, formula, categories, weights):
    assert_like_emmeans(steepest.fit(formula, ROWS, weights=weights), categories, case)


def test_terms_without_a_formula():
    terms = ["seed", "soil", "rain", {"seed": 1, "soil": 1}]
    assert_like_emmeans(steepest.fit(ROWS, "y", terms=terms), "seed", "factorial")


def test_robust_errors():
    model = steepest.fit(FACTORIAL, ROWS)
    assert_like_emmeans(model.robust(ROWS), "seed", "HC3")
    assert_like_emmeans(model.robust(ROWS, cluster="block"), "seed", "cluster")


def test_an_empty_cell():
    with pytest.warns(steepest.RankWarning):
        model = steepest.fit(FACTORIAL, GAPPY)
    assert_like_emmeans(model, "seed", "empty")
    assert_like_emmeans(model, ["seed", "soil"], "empty_cells")
    assert "no row has" in model.means("seed").notes[-1]
    assert np.isnan(model.estimate("seed[c]:soil[sand]")["estimate"]).all()


@pytest.mark.filterwarnings("ignore::steepest.RankWarning")
def test_a_dropped_feature_does_not_fill_an_empty_cell():
    model = steepest.fit(FACTORIAL, GAPPY, redundant="drop")
    assert_like_emmeans(model, "seed", "empty")
    rows = ROWS.assign(total=ROWS.rain + ROWS.w)
    model = steepest.fit("y ~ rain + w + total", rows, redundant="drop")
    smaller = steepest.fit("y ~ rain + w", rows)
    assert_same(model.estimate(["w", "rain + total"]), smaller.estimate(["w", "rain"]))
    assert np.isnan(model.estimate("total")["estimate"]).all()


def test_a_difference_may_be_determined_where_no_mean_is():
    rows = GAPPY.assign(dose=GAPPY.dose.astype("category"))
    with pytest.warns(steepest.RankWarning):
        model = steepest.fit("y ~ seed * soil + dose", rows)
    assert np.isnan(model.means("dose")["estimate"]).all()
    expected = model.estimate(["-dose[2]", "-dose[4]", "dose[2] - dose[4]"])
    assert_allclose(model.means("dose", pairs=True)["stderr"], expected["stderr"])
    assert np.isfinite(expected["stderr"]).all()


def test_labels():
    model = steepest.fit("y ~ seed * p", ROWS.assign(p=ROWS.soil))
    cells = model.means(["seed", "p"])
    assert list(cells) == ["seed", "p level", *STATISTICS]
    assert (cells["seed"][1], cells["p level"][1]) == ("b", "clay")
    assert model.means("seed", pairs=True)["pair"].tolist() == ["a - b", "a - c", "b - c"]
    table = model.estimate(["seed", "seed[b] = 2 * seed[c] + 1", "seed[b] - seed[a]"])
    labels = ["seed[b]", "seed[c]", "seed[b] - 2 * seed[c] - 1", "seed[b] - seed[a]"]
    assert table["combination"].tolist() == labels


def test_estimate_like_car():
    model, text = steepest.fit(FACTORIAL, ROWS), "seed[b] - 2 * seed[c] + rain = 1"
    found = [model.estimate(text)[name][0] for name in ("estimate", "stderr", "p")]
    assert_allclose(found, [-0.344813044, 0.7390880565, 0.6420523252], rtol=1e-8)


@pytest.mark.parametrize("errors", [None, {"kind": "HC3"}, {"cluster": "block"}, {"lags": 2}])
def test_single_coefficients_are_those_of_the_table(errors):
    rows = ROWS.assign(year=2000 + ROWS.rain)
    model = steepest.fit("y + z ~ seed * year + I(year^2)", rows, weights="w")
    model = model.robust(rows, **errors) if errors else model
    table = model.table(0.9)
    expected = table | {"estimate": table["coef"], "low": table["lower"], "high": table["upper"]}
    assert_same(model.estimate(["Intercept", *model.feature_names], 0.9), expected)


@pytest.mark.parametrize("pairs", [False, True])
def test_several_targets(pairs):
    both, alone = (
        steepest.fit(f"{y} ~ seed * rain", ROWS).robust(ROWS).means("seed", pairs)
        for y in ("z + y", "y")
    )
    assert_same(both, alone, both["target"] == "y")


def test_streams_and_files_keep_the_means_of_columns():
    rows = ROWS.assign(y=ROWS.y.mask(ROWS.index % 7 == 0))
    whole = steepest.fit(CURVED, rows.dropna(), weights="w")
    first, second = (
        steepest.Accumulator(formula=CURVED, missing="drop").update(part, weights="w")
        for part in (rows[:20], rows[20:50])
    )
    stream = pickle.loads(pickle.dumps(first)).merge(second).update(rows[50:], weights="w")
    file = io.BytesIO()
    whole.save(file)
    dropping = steepest.fit(CURVED, rows, weights="w", missing="drop")
    for model in (stream.fit(), dropping, steepest.load(io.BytesIO(file.getvalue()))):
        assert_same(model.means("seed"), whole.means("seed"))


def test_an_older_file_lacks_the_means_of_columns():
    fields = model_fields(steepest.fit(CURVED, ROWS)._fitted)
    fields.header, fields.is_old = json.loads(fields.header_text()), True
    del fields.header["column_means"]
    older = steepest.Model(read_model(fields))
    with pytest.raises(ValueError, match="files of older versions"):
        older.means("seed")


def test_a_model_that_lacks_a_mean_says_so():
    model = steepest.fit_groups("y ~ seed + log(rain)", ROWS, by="soil")["clay"]
    with pytest.raises(ValueError, match="'rain' at its mean, which this model lacks"):
        model.means("seed")
    alone = steepest.fit("y ~ seed + log(rain)", ROWS[ROWS.soil == "clay"])
    assert_same(model.means("seed", pairs=True), alone.means("seed", pairs=True))


def test_absorbed_categories():
    absorbed = steepest.fit("y ~ seed * rain + wet | block", ROWS)
    dummies = steepest.fit("y ~ seed * rain + wet + C(block)", ROWS)
    assert_same(absorbed.means("seed", pairs=True), dummies.means("seed", pairs=True))
    assert_same(absorbed.estimate("seed[b] - rain"), dummies.estimate("seed[b] - rain"))
    with pytest.raises(ValueError, match="pairs=True gives the differences"):
        absorbed.means("seed")
    with pytest.raises(ValueError, match="'block' was absorbed"):
        absorbed.means("block", pairs=True)


def test_a_saturated_model_has_means_but_no_errors():
    model = steepest.fit("y ~ g", {"g": list("abc"), "y": [1, 2, 4]})
    pairs = model.means("g", pairs=True)
    assert_allclose(pairs["estimate"], [-1, -3, -2])
    assert np.isnan([pairs[name] for name in STATISTICS[1:]]).all()


def test_a_comparison_inside_c_has_levels():
    table = steepest.fit("y ~ C(I(soil == 'clay'))", ROWS).means("soil")
    is_clay = np.asarray(ROWS["soil"]) == "clay"
    y = np.asarray(ROWS["y"])
    assert_allclose(table["estimate"], [y[~is_clay].mean(), y[is_clay].mean()])


def test_refusals():
    model = steepest.fit(FACTORIAL, ROWS)
    ridge = steepest.fit(FACTORIAL, ROWS, ridge=1)
    twice = steepest.fit("y ~ C(dose) + dose:rain", ROWS)
    text = steepest.fit("y ~ seed + I(soil == 'clay')", ROWS)
    many = steepest.fit("y ~ C(g)", {"g": np.arange(602) // 2, "y": np.arange(602) % 3})
    for call, message in [
        (lambda: model.means("rain"), "fitted as a number"),
        (lambda: model.means("town"), "no category 'town'; it has 'seed', 'soil'"),
        (lambda: model.means(["seed", "seed"]), "named twice"),
        (lambda: model.means([]), "a category's name"),
        (lambda: model.means("seed", "soil"), "one list"),
        (lambda: model.means("seed", level=95), "level must"),
        (lambda: model.estimate([]), "nothing to estimate"),
        (lambda: model.estimate("rain * seed[b]"), "not linear"),
        (lambda: ridge.means("seed"), "ridge"),
        (lambda: ridge.estimate("rain"), "ridge"),
        (lambda: twice.means("dose"), "all come from the column 'dose'"),
        (lambda: text.means("seed"), "'soil' is text"),
        (lambda: text.means("soil"), "'soil' is text that the model only compares"),
        (lambda: many.means("g", pairs=True), "300 means, but there are 301"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            call()


@pytest.mark.parametrize(("means", "df"), [(3, 1), (50, 100), (300, 11)])
def test_the_studentized_range_is_scipys(means, df):
    tukey, t = Tukey(means, df), np.array([0, 0.5, 3, 5])
    theirs = stats.studentized_range(means, df)
    assert_allclose(tukey.p_values(t), theirs.sf(t * 2**0.5), atol=1e-10)
    assert_allclose(theirs.cdf(tukey.quantile(0.9) * 2**0.5), 0.9, atol=1e-10)


@pytest.mark.parametrize("df", [1, 7, 1e4, 1e9])
def test_the_range_of_two_keeps_the_digits_of_small_p(df):
    t = np.array([0.1, 2, 10, 30])
    assert_allclose(Tukey(2, df).p_values(t), 2 * stats.t.sf(t, df), rtol=1e-10)
