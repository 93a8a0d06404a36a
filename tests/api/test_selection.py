"""Cross-validation against refitting fold by fold, with scikit-learn and with `fit`."""

import itertools
import pickle
import pickletools

import dask
import dask.array as da
import dask.dataframe as dd
import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import ElasticNet, LinearRegression, Ridge
from sklearn.metrics import mean_squared_error
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

import steepest
import steepest.dask
from steepest import cross_validate
from steepest._solvers.selection.folds import deal

matplotlib.use("agg")


@pytest.fixture(autouse=True)
def _one_thread_and_no_figures_left():
    with dask.config.set(scheduler="sync"):
        yield
    plt.close("all")


def arrays(m=150, n=3, k=None):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(m, n)) * np.geomspace(0.5, 3, n) + 1
    shape = (k,) if k else ()
    y = X @ rng.normal(size=(n, *shape)) + rng.normal(size=(m, *shape))
    return X, (y.T + X[:, 0] ** 2).T, rng.integers(3, size=m), rng.uniform(0.2, 3, m)


def houses(m=120):
    rng = np.random.default_rng(1)
    df = pd.DataFrame({"size": rng.uniform(1, 4, m), "town": rng.choice(["b", "c", "d"], m)})
    df["price"] = df["size"] ** 2 + 2 * (df["town"] == "c") + rng.normal(size=m)
    return df.assign(w=rng.uniform(0.5, 2, m), fold=rng.choice(["x", "y", "z"], m))


def by_sklearn(X, y, labels, degree, ridge, lasso, weights=None, standardize=True, intercept=True):
    X = PolynomialFeatures(degree, include_bias=False).fit_transform(X)
    w = np.ones(len(X)) if weights is None else weights
    errors = []
    for label in np.unique(labels):
        out = labels == label
        Z = X / StandardScaler().fit(X[~out], sample_weight=w[~out]).scale_ if standardize else X
        alpha = lasso + ridge / w[~out].sum()
        peer = Ridge(ridge, solver="svd") if ridge else LinearRegression()
        if lasso:
            peer = ElasticNet(alpha, l1_ratio=lasso / alpha, tol=1e-14, max_iter=10**6)
        peer.set_params(fit_intercept=intercept).fit(Z[~out], y[~out], sample_weight=w[~out])
        errors.append(mean_squared_error(y[out], peer.predict(Z[out]), sample_weight=w[out]))
    return errors


def by_fit(df, **options):
    errors = []
    for _, out in df.groupby("fold"):
        model = steepest.fit(df.drop(out.index).drop(columns="fold"), "price", **options)
        errors.append(np.average((model.predict(out) - out["price"]) ** 2, weights=out["w"]))
    return errors


def assert_same_model(ours, theirs):
    assert ours.feature_names == theirs.feature_names
    assert (ours.n_rows, ours.n_dropped) == (theirs.n_rows, theirs.n_dropped)
    assert_allclose(ours.coef, theirs.coef, rtol=1e-11)  # and so with the same exact zeros
    assert_allclose(ours.intercept, theirs.intercept, rtol=1e-11)
    assert_allclose(ours.r2, theirs.r2, rtol=1e-11)


def chosen(selection):
    return {name: getattr(selection, name) for name in ("degree", "ridge", "lasso")}


@pytest.mark.parametrize(
    ("weighted", "standardize", "intercept", "k"),
    [
        (False, True, True, None),
        (True, True, True, 2),
        (True, False, True, None),
        (False, False, False, 2),
        (True, True, False, 1),
    ],
)
def test_errors_are_those_of_scikit_learn(weighted, standardize, intercept, k):
    X, y, labels, w = arrays(k=k)
    grid = {"degree": [2, 1], "ridge": [0, 7], "lasso": [0.02, 0, 0.4]}
    options = {"weights": w if weighted else None, "standardize": standardize}
    options["intercept"] = intercept
    found = cross_validate(X, y, folds=labels, **grid, **options)
    candidates = list(itertools.product(*grid.values()))
    expected = np.array([by_sklearn(X, y, labels, *each, **options) for each in candidates])
    assert_allclose(found.errors, expected, rtol=1e-9)
    assert tuple(chosen(found).values()) == candidates[expected.mean(axis=1).argmin()]
    assert_same_model(found.model, steepest.fit(X, y, **chosen(found), **options))
    for lasso, coef in zip(grid["lasso"], found.path, strict=True):
        alone = steepest.fit(X, y, **chosen(found) | {"lasso": lasso}, **options)
        assert_allclose(coef, alone.coef, rtol=1e-9)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("bounds", [None, {"size": (None, 1.5)}])
def test_categories_weights_and_missing_rows(intercept, bounds):
    df = houses()
    df.loc[3, "size"], df.loc[5, "town"], df.loc[7, "fold"] = np.nan, None, None
    grid = {"degree": [1, 2], "ridge": [0.5], "lasso": [0, 0.05]}
    options = {"weights": "w", "intercept": intercept, "bounds": bounds, "standardize": True}
    found = cross_validate(df, "price", folds="fold", missing="drop", **grid, **options)
    expected = [
        by_fit(df.dropna(), degree=degree, ridge=ridge, lasso=lasso, **options)
        for degree, ridge, lasso in itertools.product(*grid.values())
    ]
    assert_allclose(found.errors, expected, rtol=1e-10)
    assert found.model.n_dropped == 3
    alone = steepest.fit(df.dropna().drop(columns="fold"), "price", **chosen(found), **options)
    assert_allclose(found.model.predict(df.dropna()), alone.predict(df.dropna()), rtol=1e-11)


def test_a_lower_degree_is_an_ordinary_model(tmp_path):
    df = houses().drop(columns=["w", "fold"])
    df["price"] += 3 * df["size"] - df["size"] ** 2
    found = cross_validate(df, "price", degree=[1, 6])
    alone = steepest.fit(df, "price")
    assert_same_model(found.model, alone)
    assert_allclose(found.model.stderr, alone.stderr, rtol=1e-11)
    assert_allclose(found.model.robust(df).stderr, alone.robust(df).stderr, rtol=1e-10)
    found.model.save(tmp_path / "model")
    assert_allclose(steepest.load(tmp_path / "model").predict(df), alone.predict(df), rtol=1e-12)
    bounded = cross_validate(df, "price", degree=[1, 6], bounds={"size^6": (1, 2)})
    assert_same_model(bounded.model, alone)


def test_the_three_spellings_agree():
    df = houses()
    options = {"lasso": [0.01, 0.1], "ridge": 2}
    named = options | {"weights": "w", "folds": "fold"}
    values = options | {"weights": df["w"], "folds": list(df["fold"])}
    expected = cross_validate(df[["size", "town"]], df["price"], **values).errors
    assert_allclose(cross_validate(df, "price", **named).errors, expected, rtol=1e-12)
    assert_allclose(cross_validate("price ~ size + town", df, **named).errors, expected, rtol=1e-12)
    by_terms = cross_validate(df, "price", terms=["size", "town"], **named)
    assert_allclose(by_terms.errors, expected, rtol=1e-12)


@pytest.mark.parametrize("level", ["a", "e"], ids=["reference", "other"])
@pytest.mark.parametrize("m", [120, 3000])
@pytest.mark.parametrize("standardize", [True, False])
def test_a_level_that_a_training_fold_lacks(level, m, standardize):
    df = houses(m).drop(columns="w")
    df.loc[:1, ["town", "fold"]] = level, "x"
    options = {"folds": "fold", "ridge": [0, 3], "standardize": standardize}
    found = cross_validate(df, "price", **options)
    X = pd.get_dummies(df[["size", "town"]], drop_first=True).to_numpy(float)
    data = X, df["price"].to_numpy(), df["fold"].to_numpy()
    assert_allclose(found.errors[0], by_sklearn(*data, 1, 0, 0, None, False), rtol=1e-9)
    assert_allclose(found.errors[1], by_sklearn(*data, 1, 3, 0, None, standardize), rtol=1e-9)
    options |= {"lasso": [0, 0.01], "degree": [1, 2]}
    errors = cross_validate(df, "price", **options).errors
    assert errors.max() < 3
    lazy = steepest.dask.cross_validate(dd.from_pandas(df, npartitions=3), "price", **options)
    assert_allclose(lazy.errors[::2], errors[::2], rtol=1e-8)  # a lasso's answer is not unique
    assert lazy.errors.max() < 3


@pytest.mark.parametrize("m", [150, 5000])
def test_the_error_of_a_near_perfect_fit_keeps_its_digits(m):
    X, _, labels, _ = arrays(m)
    noise = np.random.default_rng(2).normal(size=m)
    found = cross_validate(X, X @ [1, 2, 3] + 1e-9 * noise, folds=labels)
    assert_allclose(found.errors[0], 1e-18 * np.array(by_sklearn(X, noise, labels, 1, 0, 0)), 1e-4)


def test_powers_of_years_are_scored_as_well_as_centred_ones():
    years = np.arange(1900.0, 2020)
    y = np.sin(years / 15) + np.random.default_rng(0).normal(size=120) / 10
    errors = [cross_validate(x, y, degree=range(1, 11)).errors for x in (years, years - 1960)]
    assert_allclose(*errors, rtol=1e-9)


def test_more_features_than_rows():
    X, y, labels, _ = arrays(24, 40)
    found = cross_validate(X, y, ridge=[1], lasso=[0, 0.3], folds=labels)
    expected = [by_sklearn(X, y, labels, 1, 1, lasso) for lasso in (0, 0.3)]
    assert_allclose(found.errors, expected, rtol=1e-9)
    assert_same_model(found.model, steepest.fit(X, y, standardize=True, **chosen(found)))


@pytest.mark.parametrize("X", [np.empty((150, 0)), {"town": ["a"] * 150}], ids=["none", "level"])
def test_without_features_the_mean_is_scored(X):
    _, y, labels, _ = arrays()
    found = cross_validate(X, y, degree=[1, 2], lasso=[0, 1], folds=labels)
    expected = [np.mean((y[labels == j] - y[labels != j].mean()) ** 2) for j in range(3)]
    assert_allclose(found.errors, [expected] * 4, rtol=1e-12)


def test_only_the_chosen_model_warns_of_its_rank():
    X, y, *_ = arrays()
    with pytest.warns(steepest.RankWarning) as caught:
        cross_validate(X[:, [0, 0, 1]], y)
    assert len(caught) == 1


def test_ties_go_to_the_simpler_model():
    x = np.linspace(0, 3, 50)
    assert cross_validate(x, 1 + x - x**2, degree=[5, 4, 2, 3, 1]).degree == 2
    assert cross_validate(x, np.sin(9 * x), lasso=[50, 70, 60]).lasso == 70
    assert cross_validate(x, np.full(50, 0.1), ridge=[1, 3, 2]).ridge == 3


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("name", ["ridge", "lasso"])
def test_auto_spans_the_useful_range(name, standardize):
    X, y, _, w = arrays(n=8)
    options = {"weights": w * 1e200, "standardize": standardize}
    found = cross_validate(X * 1e3, y, **{name: "auto"}, **options)
    plain = steepest.fit(X * 1e3, y, weights=w).coef
    assert np.abs(found.path[0]).max() < 0.02 * np.abs(plain).max()
    assert_allclose(found.path[-1], plain, atol=0.01 * np.abs(plain).max())
    assert found.path[1].any()
    assert_same_model(found.model, steepest.fit(X * 1e3, y, **chosen(found), **options))


@pytest.mark.parametrize(("m", "count"), [(7, 7), (100, 3), (20_011, 5)])
def test_dealt_folds_are_of_one_size_and_shuffled(m, count):
    codes = deal(m, count)
    assert_array_equal(np.bincount(codes), np.bincount(np.arange(m) % count))
    assert_array_equal(codes, deal(m, count))
    if m > 10_000:
        for lag in 1, count, 4100:
            assert abs(np.mean(codes[lag:] == codes[:-lag]) - 1 / count) < 0.02


def test_a_count_deals_the_rows_that_have_weight():
    X, y, _, w = arrays()
    w[::4] = 0
    kept, found = w > 0, cross_validate(X, y, weights=w, folds=4)
    expected = by_sklearn(X[kept], y[kept], deal(kept.sum(), 4), 1, 0, 0, w[kept])
    assert_allclose(found.errors[0], expected, rtol=1e-11)


def test_as_many_folds_as_rows_leave_one_out():
    X, y, *_ = arrays(20)
    rows = steepest.fit(X, y).influence(X, y)
    press = (rows["residual"] / (1 - rows["leverage"])) ** 2
    assert_allclose(cross_validate(X, y, folds=np.arange(20)).errors[0], press, rtol=1e-10)


@pytest.mark.parametrize("formula", [False, True])
def test_dask_frames_give_what_memory_does(formula):
    df = houses().sort_values(["town", "fold"], ascending=False, ignore_index=True)
    df.loc[3, "size"], df.loc[7, "fold"], df.loc[9, "w"] = np.nan, None, 0
    options = {"lasso": "auto", "weights": "w", "folds": "fold", "missing": "drop"}
    options["degree"] = 1 if formula else [1, 2, 3]
    results = []
    for run, table in (cross_validate, df), (steepest.dask.cross_validate, dd.from_pandas(df, 7)):
        data = ("price ~ size * C(town)", table) if formula else (table, "price")
        results.append(run(*data, **options))
    assert_allclose(results[1].errors, results[0].errors, rtol=1e-9)
    assert results[1].best == results[0].best
    assert_allclose(results[1].model.coef, results[0].model.coef, rtol=1e-9)
    assert results[1].model.n_dropped == 2


def test_dask_arrays_with_labels_or_a_count():
    X, y, labels, w = arrays(k=2)
    lazy = da.from_array(X, chunks=(40, 2)), da.from_array(y, chunks=55)
    options = {"ridge": [0, 5], "degree": [1, 2], "weights": w}
    expected = cross_validate(X, y, folds=labels, **options)
    for folds in labels, list(labels), da.from_array(labels, chunks=33):
        found = steepest.dask.cross_validate(*lazy, folds=folds, **options)
        assert_allclose(found.errors, expected.errors, rtol=1e-10)
    assert_same_model(found.model, expected.model)
    # Partitions of one row go to the folds in turn.
    single = da.from_array(X[:20], chunks=(1, 3)), y[:20]
    expected = cross_validate(X[:20], y[:20], folds=np.arange(20) % 3).errors
    assert_allclose(steepest.dask.cross_validate(*single, folds=3).errors, expected, rtol=1e-10)


@pytest.mark.parametrize("lazy", [False, True])
def test_a_warning_about_the_columns_is_given_once(lazy):
    df = houses()[["size", "town", "price"]].assign(town=lambda t: np.resize(["a", "A"], len(t)))
    run, table = (steepest.dask, dd.from_pandas(df, 3)) if lazy else (steepest, df)
    with pytest.warns(UserWarning, match="differ only in case") as caught:
        run.cross_validate(table, "price", degree=[1, 2])
    assert len(caught) == 1


def test_dask_fit_takes_the_penalties():
    X, y, *_ = arrays()
    options = {"ridge": 2, "lasso": 0.1, "bounds": (0, 1), "standardize": True}
    lazy = steepest.dask.fit(da.from_array(X, chunks=(40, 3)), y, **options)
    assert_same_model(lazy, steepest.fit(X, y, **options))


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"ridge": []}, ValueError, "ridge lists no values"),
        ({"lasso": [1, -1]}, ValueError, "lasso must not be negative"),
        ({"lasso": "best"}, ValueError, "a number, a list or 'auto'"),
        ({"degree": [0, 1]}, ValueError, "degree must be at least 1"),
        ({"degree": [1, 10**6]}, ValueError, "the limit is 100,000"),
        ({"ridge": range(10**12)}, ValueError, "candidates, and the limit"),
        ({"ridge": range(2000), "lasso": "auto"}, ValueError, "200,000 candidates"),
        ({"folds": 1}, ValueError, "folds must be at least 2"),
        ({"folds": 10**9}, ValueError, "folds, and the limit"),
        ({"folds": 151}, ValueError, "151 folds need as many rows"),
        ({"folds": None}, TypeError, "folds must be a count"),
        ({"folds": np.zeros(150)}, ValueError, "two different labels"),
        ({"folds": np.arange(149)}, ValueError, "X has 150 rows, but folds has 149"),
        ({"folds": np.r_[np.nan, np.arange(149) % 2]}, ValueError, "folds has a missing value"),
        ({"absorb": np.arange(150) % 2}, ValueError, "takes no absorb"),
    ],
)
def test_bad_arguments(options, error, message, lazy):
    X, y, *_ = arrays()
    run = steepest.dask.cross_validate if lazy else cross_validate
    with pytest.raises(error, match=message):
        run(da.from_array(X) if lazy else X, y, **options)


@pytest.mark.parametrize("lazy", [False, True])
def test_too_little_memory(monkeypatch, lazy):
    monkeypatch.setattr("steepest._jobs.cross_validation.memory", lambda: 1e6)
    X, y, *_ = arrays()
    run = steepest.dask.cross_validate if lazy else cross_validate
    with pytest.raises(MemoryError, match=r"100 folds of .* features and 102 candidates"):
        run(da.from_array(X) if lazy else X, y, degree=[1, 50], ridge="auto", folds=100)


def test_bad_data():
    X, y, *_ = arrays()
    with pytest.raises(ValueError, match=r"no \| in a formula"):
        cross_validate("price ~ size | town", houses())
    with pytest.raises(TypeError, match=r"steepest\.dask\.cross_validate"):
        cross_validate(da.from_array(X), y)
    with pytest.raises(OverflowError, match="scale y"):
        cross_validate(X, y * 1e-200, ridge=[0, 1])
    X[17, 1] = np.nan
    with pytest.raises(ValueError, match="row 17"):
        cross_validate(X, y, degree=[1, 2])


def test_it_prints_the_choice_and_an_edge():
    X, y, *_ = arrays()
    inside = cross_validate(X, y, degree=[1, 2, 3])
    assert "chose degree 2 from 3 candidates" in repr(inside)
    assert "may be better" not in repr(inside)
    assert "<table" in inside._repr_html_()
    assert_allclose(inside.table()["stderr"], inside.errors.std(axis=1, ddof=1) / 5**0.5)
    assert "degree is the largest" in repr(cross_validate(X, y, degree=[1, 2]))
    assert "ridge is the smallest" in repr(cross_validate(X, y, ridge=[1e3, 1e4]))
    assert "may be better" not in repr(cross_validate(X, y, ridge=[0, 1e4]))
    assert "leaves no feature" in repr(cross_validate(X, y, lasso=[1e3, 1e4]))
    lines = repr(cross_validate(X, y, lasso="auto", degree=[1, 2, 3])).split("\n\n")
    assert [line.split()[-4] for line in lines[1].splitlines()] == ["degree", "1", "2", "3"]
    assert lines[2] == "table() has all 300 candidates."


def test_a_pickle_holds_only_public_names():
    found = cross_validate(houses(), "price", lasso=[0.1, 1], degree=[1, 2], folds="fold")
    pickled = pickle.dumps(found)
    assert not [arg for _, arg, _ in pickletools.genops(pickled) if "steepest._" in str(arg)]
    again = pickle.loads(pickled)
    assert repr(again) == repr(found)
    assert_array_equal(again.path, found.path)
    assert_array_equal(again.model.coef, found.model.coef)


def test_the_plots_draw_the_errors_and_the_path():
    X, y, *_ = arrays()
    df = pd.DataFrame(X, columns=["$a^$", "_b", "c"])
    found = cross_validate(df, y, degree=[2, 1], lasso=[0.1, 0, 1])
    errors = found.errors.mean(axis=1).reshape(2, 3)
    mean = steepest.plot.selection(found).lines[5]
    assert_allclose(mean.get_xydata().T, [[0, 0.1, 1], errors[0, [1, 0, 2]]])
    mean = steepest.plot.selection(found, "degree").lines[5]
    assert_allclose(mean.get_ydata(), errors[::-1, found.best % 3])
    ax = steepest.plot.path(found)
    ax.figure.canvas.draw()
    names = [text.get_text() for text in ax.get_legend().get_texts()]
    expected = found.path[[1, 0, 2], 1] * X[:, 1].std()
    assert_allclose(ax.lines[1 + names.index("_b")].get_ydata(), expected)
    with pytest.raises(ValueError, match="those that varied"):
        steepest.plot.selection(found, "ridge")
    with pytest.raises(ValueError, match="several penalties"):
        steepest.plot.path(cross_validate(X, y, degree=[1, 2]))
    with pytest.raises(TypeError, match="what cross_validate returns"):
        steepest.plot.selection(found.model)
