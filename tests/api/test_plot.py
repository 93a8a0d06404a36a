"""The plots draw the right numbers, whatever the size and form of the data."""

import subprocess
import sys

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal

import steepest
from steepest import plot


@pytest.fixture(autouse=True)
def rendered():
    """Whatever a test drew must also render."""
    matplotlib.use("agg")
    yield
    try:
        for number in plt.get_fignums():
            plt.figure(number).draw_without_rendering()
    finally:
        plt.close("all")


@pytest.fixture
def houses(rng):
    X = rng.normal(size=(80, 3)) * [400, 1, 20] + [1500, 3, 40]
    return X, X @ [0.25, -30, -1.5] + 200 + 10 * rng.normal(size=80)


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def points(ax, layer=0):
    return np.asarray(ax.collections[layer].get_offsets())


def line(ax, label):
    return next(each for each in ax.lines if each.get_label() == label).get_xydata()


def test_cost_history(houses):
    model = steepest.fit(*houses, method="descent")
    ax = plot.cost_history({"_model": model, "$x^$": [3, 2, 0]})
    assert_array_equal(ax.lines[0].get_ydata(), model.history)
    assert_array_equal(ax.lines[1].get_xydata(), [[1, 3], [2, 2], [3, 0]])
    assert (legend(ax), ax.get_yscale()) == (["_model", "$x^$"], "log")
    assert plot.cost_history([0, 0]).get_yscale() == "linear"


@pytest.mark.usefixtures("backend")
def test_learning_rates_follow_gradient_descent(houses):
    X, y = steepest.zscore_normalize_features(houses[0])[0], houses[1]
    ax = plot.learning_rates(X, y, [0.1, 3, 1e30, 1e300], 500)
    *_, history = steepest.gradient_descent(X, y, [0, 0, 0], 0, alpha=0.1, verbose=False)
    first = steepest.compute_cost(X, y, [0, 0, 0], 0)
    assert_allclose(ax.lines[0].get_ydata(), [first, *history[:500]], rtol=1e-9)
    assert ["diverges" in text for text in legend(ax)] == [False, True, True, True]
    assert first < ax.get_ylim()[1] < min(each.get_ydata()[-1] for each in ax.lines[1:])


def test_learning_rates_when_there_is_nothing_to_learn():
    assert not plot.learning_rates([1, 2, 3], [0, 0, 0], 0.1).lines[0].get_ydata().any()


def test_contour_of_one_feature_is_the_whole_descent(houses):
    x, y = houses[0][:, :1], houses[1]
    axes = plot.contour(x, y, alphas=(1e-7, 0.3), num_iters=7)
    scaled = steepest.zscore_normalize_features(x)[0]
    for ax, data, alpha in zip(axes, (x, scaled), (1e-7, 0.3), strict=True):
        w, b, _ = steepest.gradient_descent(
            data, y, [0], 0, alpha=alpha, num_iters=7, verbose=False
        )
        assert_allclose(line(ax, "descent")[-1], [*w, b], rtol=1e-9)
        best = steepest.fit(data, y)
        assert_allclose(line(ax, "minimum")[0], [*best.coef, best.intercept])


def test_contours_are_lines_of_equal_cost(houses):
    X, y = houses
    scaled = steepest.zscore_normalize_features(X)[0]
    for ax, data in zip(plot.contour(X, y, [2, 0]), (X, scaled), strict=True):
        best = steepest.fit(data, y)
        ring = ax.lines[3].get_xydata()[::50]
        costs = [
            steepest.compute_cost(data, y, [w0, best.coef[1], w2], best.intercept)
            for w2, w0 in ring
        ]
        assert_allclose(costs, costs[0], rtol=1e-9)


def test_contour_copes_with_diverging_rates_and_timestamps(houses):
    for ax in plot.contour(*houses, alphas=(1e-6, 1e300), num_iters=10_000):
        assert "diverges" in ax.get_title()
        assert np.abs([*ax.get_xlim(), *ax.get_ylim()]).max() < 1e4
    before, _ = plot.contour(1.7e12 + np.arange(9), np.arange(9) / 2)
    assert_allclose(line(before, "minimum")[0], [0.5, -8.5e11])


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, dict])
def test_frames_and_awkward_names(frame, houses):
    names = ["$ per $m^", "_rooms"]
    X, y = frame(dict(zip(names, houses[0].T[:2], strict=True))), houses[1]
    assert plot.contour(X, y, names[::-1])[0].get_ylabel() == f"weight of {names[0]}"
    assert [ax.get_xlabel() for ax in plot.features(steepest.fit(X, y), X, y)] == names
    assert plot.curve(steepest.fit(X, y, terms=names[:1]), X, y).get_xlabel() == names[0]
    assert len(plot.learning_rates(X, y, [1e-8]).lines[0].get_ydata()) == 101


@pytest.mark.parametrize("intercept", [True, False])
def test_features_with_categories_and_incomplete_rows(intercept, rng):
    X = pd.DataFrame({"town": ["$a^$", "_b", "c", None] * 10, "size": rng.normal(size=40)})
    y = pd.Series(rng.normal(size=40), name="$price^$")
    X.loc[0, "size"] = y[1] = np.nan
    kept = X.notna().all(axis=1) & y.notna()
    model = steepest.fit(X, y, missing="drop", intercept=intercept)
    town, size = plot.features(model, X, y)
    assert_array_equal(points(size).T, [X["size"][kept], y[kept]])
    assert_allclose(points(size, 1)[:, 1], model.predict(X[kept]))
    ticks = np.array([text.get_text() for text in town.get_xticklabels()])
    assert ticks[points(town)[:, 0].round().astype(int)].tolist() == X["town"][kept].tolist()
    assert town.get_ylabel() == y.name
    assert len(points(plot.residuals(model, X, y))) == kept.sum()


def test_curve_draws_the_models_own_intervals(houses):
    x, y = houses[0][:, 0], houses[1]
    model = steepest.fit(x, y, degree=3).robust(x, y)
    ax = plot.curve(model, x, y, 0.9)
    grid, fitted = ax.lines[0].get_data()
    assert_allclose(fitted, model.predict(grid))
    for band, kind in zip(ax.collections[1:], ("confidence", "prediction"), strict=True):
        edge = np.unique(band.get_paths()[0].vertices[:, 1])
        assert_allclose(edge, np.unique(model.predict_interval(grid, 0.9, kind=kind)))


def test_curve_leaves_out_bands_that_are_undefined(houses):
    x, y = houses[0][:, 0], houses[1]
    ridge = plot.curve(steepest.fit(x, y, ridge=1), x, y)
    assert legend(ridge) == ["data", "fit"]
    assert "ridge" in ridge.get_title()
    weighted = plot.curve(steepest.fit(x, y, weights=x), x, y)
    assert legend(weighted) == ["data", "fit", "95% for the mean"]
    plain, equal = (plot.curve(steepest.fit(x, y, weights=0 * x + w), x, y) for w in (1, 9))
    assert legend(equal)[-1] == "95% for a new observation"
    assert_allclose(equal.lines[-1].get_ydata(), plain.lines[-1].get_ydata())


def test_residuals_of_one_target(houses):
    X, Y = houses[0], np.column_stack([houses[1], houses[1] ** 2])
    model = steepest.fit(X, Y)
    predicted = model.predict(X)[:, 1]
    drawn = points(plot.residuals(model, X, Y, target=1))
    assert_allclose(drawn.T, [predicted, Y[:, 1] - predicted])


def test_a_million_rows_are_thinned_but_keep_their_outliers(rng):
    x = rng.normal(size=1_000_000)
    y = x + rng.normal(size=len(x))
    outliers = [17, 500_000, 999_999]
    x[outliers], y[outliers] = [0, 4, -4], [15, -5, 6]  # only the first is extreme in y
    model = steepest.fit(x, y)
    for ax in plot.curve(model, x, y), *plot.features(model, x, y):
        assert len(points(ax)) <= 120**2
        assert np.isin(y[outliers], points(ax)[:, 1]).all()
    errors = (y - model.predict(x))[outliers]
    assert np.isin(errors, points(plot.residuals(model, x, y))[:, 1]).all()


def test_given_axes_are_used_and_returned(houses):
    x, y = houses[0][:, 0], houses[1]
    model, (_, axes) = steepest.fit(x, y), plt.subplots(1, 7)
    returned = [
        plot.cost_history([2, 1], ax=axes[0]),
        plot.learning_rates(x, y, [1e-8], ax=axes[1]),
        *plot.contour(x, y, ax=axes[2:4]),
        *plot.features(model, x, y, ax=axes[4]),
        plot.curve(model, x, y, ax=axes[5]),
        plot.residuals(model, x, y, ax=axes[6]),
    ]
    assert returned == list(axes)
    assert len(plt.get_fignums()) == 1


@pytest.mark.filterwarnings("ignore::steepest.RankWarning")
def test_bad_input_is_named_and_draws_nothing(houses, rng):
    X, y = houses
    model, wide, holed = steepest.fit(X, y), rng.normal(size=(80, 25)), y.copy()
    holed[4] = np.nan
    calls = {
        "no history": lambda: plot.cost_history(model),
        "one cost for each step": lambda: plot.cost_history(X),
        "alphas is empty": lambda: plot.learning_rates(X, y, []),
        "alphas must not be negative": lambda: plot.learning_rates(X, y, [-1]),
        "alphas must be a pair": lambda: plot.contour(X, y, alphas=0.1),
        "two different": lambda: plot.contour(X, y, [1, 1]),
        "no single minimum": lambda: plot.contour(X[:, [0, 0]], y),
        "change its units": lambda: plot.contour(X * 1e200, y),
        "columns has 'age'": lambda: plot.features(model, X, y, ["age"]),
        "1 to 24": lambda: plot.features(steepest.fit(wide, y), wide, y),
        "needs 3 axes": lambda: plot.features(model, X, y, ax=[]),
        "name one of them with column=": lambda: plot.curve(model, X, y),
        "target must be below 1": lambda: plot.residuals(model, X, y, target=1),
        "y contains NaN in row 4": lambda: plot.residuals(model, X, holed),
        "model must be": lambda: plot.residuals(X, y, model),
    }
    for message, call in calls.items():
        with pytest.raises((ValueError, TypeError), match=message):
            call()
    assert not plt.get_fignums()


def test_missing_matplotlib_names_the_extra():
    code = "import sys; sys.modules['matplotlib'] = None; import steepest.plot"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert 'pip install "matplotlib"' in result.stderr.splitlines()[-1]


def test_diagnostics_draw_the_influence_of_each_row(houses):
    X, y = houses
    y[17] += 200
    X[3, 0] = np.nan
    model = steepest.fit(X, y, missing="drop")
    table = pd.DataFrame(model.influence(X, y)).dropna()
    residuals, quantiles, scale, leverage = plot.diagnostics(model, X, y)
    assert_allclose(points(residuals), table[["fitted", "residual"]])
    assert_allclose(points(scale)[:, 1], table["studentized"].abs() ** 0.5)
    assert_allclose(points(leverage), table[["leverage", "studentized"]])
    theory, found = points(quantiles).T
    assert_array_equal(theory.argsort(), found.argsort())
    assert theory.max() == pytest.approx(scipy.stats.norm.ppf(1 - 0.5 / 79))
    assert "17" in [text.get_text() for text in leverage.texts]


def test_cooks_contours_pass_through_rows_of_that_distance(houses):
    X, y = houses
    X[0] = X[0] + [2000, 0, 0]
    model = steepest.fit(X, y)
    h, t = plot.diagnostics(model, X, y)[3].lines[1].get_xydata()[-1]
    df = model.df_residual
    internal_sq = df * t**2 / (df - 1 + t**2)
    assert internal_sq * h / (4 * (1 - h)) == pytest.approx(0.5)


def test_diagnostics_of_a_formula_and_of_a_second_target(houses):
    X, y = houses
    frame = pd.DataFrame({"size": X[:, 0], "$a$": y, "b": y**2})
    model = steepest.fit("log(b) ~ size", frame)
    assert plot.diagnostics(model, frame)[0].get_xlabel() == "fitted log(b)"
    assert plot.residuals(model, frame).get_xlabel() == "predicted log(b)"
    both = steepest.fit(frame, ["b", "$a$"])
    first = plot.diagnostics(both, frame, target=1)[0]
    assert first.get_xlabel() == "fitted $a$"
    assert_allclose(points(first)[:, 0], both.predict(frame)[:, 1])


def test_coefficients_with_their_intervals(houses):
    X, y = houses
    model = steepest.fit(X, y).robust(X, y)
    ax = plot.coefficients(model, ["x2", 0], level=0.9)
    assert [text.get_text() for text in ax.get_yticklabels()] == ["x2", "x0"]
    assert_allclose(ax.lines[1].get_xdata(), model.coef[[2, 0]])
    ends = np.array(ax.collections[0].get_segments())[:, :, 0]
    assert_allclose(ends, model.conf_int(0.9)[[2, 0]])
    assert plot.coefficients(steepest.fit(X, y, ridge=1)).get_title().startswith("No intervals")
    with pytest.raises(ValueError, match="target must be below 1"):
        plot.coefficients(model, target=1)


@pytest.mark.parametrize(
    "terms",
    ["log(size)", "poly(size, 2)", "size + sqrt(size)", "size * C(size > 1500)", "I(size**2)"],
)
def test_curve_of_a_formula_is_over_its_raw_column(terms, houses):
    frame = pd.DataFrame({"age": 1, "size": houses[0][:, 0], "price": houses[1]})
    frame.loc[2, "price"] = frame.loc[5, "size"] = np.nan
    model = steepest.fit(f"price ~ {terms}", frame, missing="drop")
    ax = plot.curve(model, frame)
    x, fitted = ax.lines[0].get_xydata().T
    assert ax.get_xlabel() == "size"
    assert_allclose(ax.collections[0].get_offsets(), frame.dropna()[["size", "price"]])
    assert_allclose(fitted, model.predict({"size": x}))


def test_curve_keeps_to_the_rows_if_a_term_has_no_value_between_them():
    data = {"x": [-4.0, -3, -2, 2, 3, 5], "y": [3, 2, 1, 1, 2, 4]}
    ax = plot.curve(steepest.fit("y ~ log(x * x - 1)", data), data)
    assert_array_equal(ax.lines[0].get_xdata(), data["x"])


@pytest.fixture
def workers(rng):
    data = pd.DataFrame(
        {
            "age": rng.uniform(18, 70, 121),
            "grade": rng.choice([1, 2, 5], 121, p=[0.2, 0.6, 0.2]),
            "town": rng.choice(["$x^$", "b", "c"], 121, p=[0.7, 0.15, 0.15]),
            "union": rng.random(121) < 0.8,
            "firm": rng.integers(10, 16, 121),
        }
    )
    return data.assign(pay=np.exp(data.age / 50 + data.firm / 5 + rng.normal(size=121) / 9))


@pytest.mark.parametrize("form", [pd.DataFrame, lambda d: pl.DataFrame(d.to_dict("list"))])
def test_curve_holds_the_other_columns_where_it_says(form, workers):
    workers.loc[4, "pay"] = np.nan
    data, complete = form(workers), workers.dropna()
    formula = "log(pay) ~ poly(age, 2) * town + C(grade) + union:sqrt(age)"
    model = steepest.fit(formula, data, missing="drop").robust(data)
    ax = plot.curve(model, data, column="age", at={"grade": 5})
    assert ax.get_title() == "At grade = 5, town = $x^$, union = True"
    assert (ax.get_ylabel(), legend(ax)[0]) == ("log(pay)", "fit + residual")
    held = {"grade": 5, "town": "$x^$", "union": True}
    x, fitted = ax.lines[0].get_data()
    new = pd.DataFrame({"age": x, **held})
    assert_allclose(fitted, model.predict(new))
    edge = np.unique(ax.collections[1].get_paths()[0].vertices[:, 1])
    assert_allclose(edge, np.unique(model.predict_interval(new, kind="confidence")))
    heights = model.predict(complete.assign(**held)) + model.residuals(complete)
    assert_allclose(points(ax).T, [complete.age, heights])


def test_curve_of_one_column_of_an_array(houses):
    X, y = houses[0][1:], houses[1][1:]
    model = steepest.fit(X, y, terms=[2, {2: 2}, 0])
    x, fitted = plot.curve(model, X, y, column="x2").lines[0].get_data()
    new = np.tile(np.median(X, axis=0), (len(x), 1))
    new[:, 2] = x
    assert_allclose(fitted, model.predict(new))


@pytest.mark.parametrize(("term", "column"), [("C(grade)", "grade"), ("town", "town")])
def test_curve_of_a_category_has_a_point_for_each_level(term, column, workers):
    ax = plot.curve(steepest.fit(f"pay ~ {term}", workers), workers)
    means = workers.groupby(column).pay.mean()
    assert [tick.get_text() for tick in ax.get_xticklabels()] == list(map(str, means.index))
    assert_allclose(ax.lines[0].get_ydata(), means)


@pytest.mark.parametrize("second", ["town", "union^grade"])
def test_curve_is_at_the_mean_of_absorbed_effects(second, workers):
    model = steepest.fit(f"pay ~ sqrt(age) | firm + {second}", workers)
    ax = plot.curve(model, workers)
    x, fitted = ax.lines[0].get_data()
    assert_allclose(fitted, model.intercept + model.coef[0] * np.sqrt(x))
    assert ax.get_title().startswith(f"At the mean effect of firm and {second}\nNo band")


@pytest.mark.filterwarnings("ignore::steepest.RankWarning")
def test_curve_leaves_out_rows_of_which_a_groups_fit_says_nothing(workers):
    data = workers.assign(part_time=np.where(workers.union, 0, workers.grade))
    model = steepest.fit_groups("pay ~ log(age) + part_time", data, by="union")[True]
    ax = plot.curve(model, data, column="age")
    assert_allclose(points(ax), data.loc[data.union, ["age", "pay"]])


def test_curve_names_a_bad_choice_and_draws_nothing(workers):
    model = steepest.fit("pay ~ age + town", workers)
    choices = {
        "column is 'firm'": {"column": "firm"},
        "column must be one": {"column": ["age"]},
        "at has 'age'": {"column": "age", "at": {"age": 3}},
        "at must be a dict": {"column": "age", "at": 3},
        "one value of 'town'": {"column": "age", "at": {"town": ["b", "c"]}},
        "the level 'z'": {"column": "age", "at": {"town": "z"}},
    }
    for message, choice in choices.items():
        with pytest.raises((ValueError, TypeError), match=message):
            plot.curve(model, workers, **choice)
    assert not plt.get_fignums()


def test_diagnostics_label_outliers_and_influential_rows_by_the_index(rng):
    x, noise = rng.uniform(-1, 1, 200), rng.normal(size=200) / 10
    x[[2, 50, 60, 70]], noise[[50, 60, 70]] = [np.nan, 0, 0, 0], [3, -3, 3]
    x[[80, 90, 99]], noise[[80, 90, 99]] = [9, 9, -9], [1, -1, 0.8]
    data = pd.DataFrame({"x": x, "y": x + noise}, [f"${k}^$" for k in range(200)])
    model, rows = steepest.fit("y ~ x", data, missing="drop"), [50, 60, 70, 80, 90, 99]
    for given, labels in (data, data.index[rows]), (data.to_dict("list"), map(str, rows)):
        found = {text.get_text(): text.xy[1] for text in plot.diagnostics(model, given)[0].texts}
        expected = dict(zip(labels, model.residuals(data)[rows], strict=True))
        assert found == pytest.approx(expected)


@pytest.mark.parametrize("terms", ["x + g", "x | g"])
@pytest.mark.parametrize("unseen", ["nan", "average"])
def test_plots_of_rows_with_an_unseen_level(terms, unseen):
    data = pd.DataFrame({"x": np.arange(9.0), "g": list("abababacd"), "y": np.arange(9) ** 2 % 7})
    model = steepest.fit(f"y ~ {terms}", data[:7])
    predicted = model.predict(data, unseen=unseen)
    expected = np.column_stack([predicted, data.y - predicted])[~np.isnan(predicted)]
    ax = plot.residuals(model, data, unseen=unseen)
    assert_allclose(ax.collections[0].get_offsets(), expected, atol=1e-13)
    panel = plot.features(model, data, unseen=unseen)[-1]
    places = panel.collections[0].get_offsets()[:, 0]
    assert len(places) == len(expected)
    if (terms, unseen) == ("x + g", "average"):
        assert [tick.get_text() for tick in panel.get_xticklabels()] == ["a", "b", "(unseen)"]
        assert_array_equal(places.round(), [0, 1, 0, 1, 0, 1, 0, 2, 2])


def marks(ax, axis):
    return {text.xy[axis]: text.get_text() for text in ax.texts}


@pytest.mark.filterwarnings("ignore::steepest.RankWarning")
def test_coefficients_mark_those_that_are_not_determined(workers):
    data = workers.assign(months=12 * workers.age, first=workers.index == 0)
    model = steepest.fit("pay ~ age + grade + months + first", data).robust(data, kind="HC1")
    ax = plot.coefficients(model)
    assert marks(ax, 1) == {0: "not determined", 2: "not determined", 3: "no interval"}
    assert_allclose(ax.lines[1].get_xdata(), model.coef * [np.nan, 1, np.nan, 1])
    assert not plot.coefficients(steepest.fit("pay ~ age + months", data, ridge=1)).texts


def test_coefficients_mark_those_that_were_dropped(workers):
    data = workers.assign(months=12 * workers.age)
    model = steepest.fit("pay + firm ~ age + months + grade", data, redundant="drop")
    ax = plot.coefficients(model, target=1)
    assert marks(ax, 1) == {1: "dropped"}
    assert_allclose(ax.lines[1].get_xdata(), model.coef[1] * [1, np.nan, 1])


@pytest.mark.parametrize("term", ["bs(age, df=5)", "ns(age, 3)", "cut(age, 3)", "scale(age)"])
def test_curve_keeps_what_a_transform_learnt(term, workers):
    model, young = steepest.fit(f"pay ~ {term}", workers), workers[workers.age < 50]
    x, fitted = plot.curve(model, young).lines[0].get_data()
    assert (x[0], x[-1]) == (young.age.min(), young.age.max())
    assert_allclose(fitted, model.predict({"age": x}))


@pytest.fixture
def panel(rng):
    firm, year = np.repeat(np.arange(30), 5), np.tile([2010, 2011, 2012, 2014, 2015], 30)
    x, y = rng.normal(size=(2, 150))
    return pd.DataFrame({"firm": firm, "year": year, "treated": firm < 12, "x": x, "y": y})


def test_an_event_study_has_time_across_and_shows_its_reference(panel):
    model = steepest.fit("y ~ x + i(year, treated, ref=2012) | firm + year", panel)
    model = model.robust(panel, cluster="firm")
    ax = plot.coefficients(model, level=0.9)
    _, estimates, reference, _ = ax.lines
    assert_allclose(estimates.get_data(), [[2010, 2011, 2014, 2015], model.coef[1:]])
    assert_array_equal(reference.get_xydata(), [[2012, 0]])
    assert_allclose(np.array(ax.collections[0].get_segments())[:, :, 1], model.conf_int(0.9)[1:])
    assert (ax.get_xlabel(), legend(ax)) == ("year", ["i(year, treated)", "reference: 2012"])
    assert [tick.get_text() for tick in plot.coefficients(model, ["x"]).get_yticklabels()] == ["x"]
    with pytest.raises(ValueError, match="either features, or i"):
        plot.coefficients(model, ["x", "i(year, treated)"])


def test_an_event_study_of_text_marks_a_dropped_period(panel):
    data = panel.assign(year=[f"${year}^$" for year in panel.year])
    ax = plot.coefficients(steepest.fit("y ~ i(year, treated) | firm", data, redundant="drop"))
    assert [tick.get_text() for tick in ax.get_xticklabels()] == sorted(set(data.year))
    assert marks(ax, 0) == {4: "dropped"}
