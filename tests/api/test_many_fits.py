"""`fit_groups` and `fit_rolling` give what a loop of `fit` gives."""

import pickle
import warnings
from pathlib import Path

import dask.array as da
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from statsmodels.regression.rolling import RollingOLS

import steepest
from steepest import RankWarning, fit, fit_groups, fit_rolling
from steepest._io import archive

SAVED = Path(__file__).parent / "saved"
both_backends = pytest.mark.usefixtures("backend")


def shops(rows=90):
    """Also the rows behind the files in saved/."""
    i = np.arange(rows)
    table = pd.DataFrame(
        {
            "shop": np.array(["Oak", "Ash", "Elm"])[i * i % 7 % 3],
            "price": 1 + i * 7 % 31 / 8,
            "day": np.array(["Mon", "Sat"])[i // 2 % 2],
            "w": 1 + i % 5,
        }
    )
    return table.assign(sold=40 - table["price"] * (1 + i * i % 7 % 3) + i * 5 % 11 / 4)


def quietly(call, *arguments, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RankWarning)
        return call(*arguments, **options)


def assert_same(fits, i, model):
    key = list(fits)[i]
    assert (fits.n_rows[i], fits.rank[i]) == (model.n_rows, model.rank)
    assert fits.feature_names == model.feature_names
    for name in "coef", "intercept", "stderr", "r2":
        expected = getattr(model, name)
        for found in getattr(fits, name)[i], getattr(fits[key], name):
            assert_allclose(found, expected, rtol=1e-9, atol=1e-10, err_msg=name)
    assert_allclose(fits.conf_int(0.9)[i], model.conf_int(0.9), rtol=1e-8, atol=1e-10)
    assert_allclose(fits[key].aic, model.aic, rtol=1e-9)
    assert fits[key].n_dropped == model.n_dropped


OPTIONS = [{}, {"weights": "w"}, {"ridge": 2.0}, {"intercept": False}, {"degree": 2}]


@both_backends
@pytest.mark.parametrize("options", OPTIONS)
def test_groups_are_a_loop_of_fit(options):
    table = shops()
    fits = fit_groups(table, "sold", "shop", **options)
    assert fits.keys.tolist() == ["Ash", "Elm", "Oak"]
    predicted = fits.predict(table)
    for i, (_, rows) in enumerate(table.groupby("shop")):
        model = fit(rows.drop(columns="shop"), "sold", **options)
        assert_same(fits, i, model)
        assert_allclose(predicted[rows.index], model.predict(rows), rtol=1e-10)


def test_every_spelling_and_container_agrees():
    table = shops()[["shop", "price", "sold"]]
    expected = fit_groups(table["price"].to_numpy(), table["sold"].to_numpy(), table["shop"])
    for held in table, pl.from_pandas(table), table.to_dict("list"):
        for X, y in (held, "sold"), ("sold ~ price", held), ("sold ~ .", held):
            fits = fit_groups(X, y, by="shop")
            assert_allclose(fits.coef, expected.coef, rtol=1e-13)
            assert (fits.key_names, fits.feature_names) == (("shop",), ("price",))


def test_a_key_without_a_name():
    table = shops().rename(columns={"shop": ""})
    assert tuple(fit_groups("sold ~ price", table, by=["", "day"]).keys[0]) == ("Ash", "Mon")


def test_several_keys():
    table = shops()
    table["when"] = pd.to_datetime("2024-01-31") + pd.to_timedelta(table["w"] % 2, "D")
    fits = fit_groups("sold ~ price", table, by=["shop", "when"])
    assert fits.keys["shop"].tolist() == ["Ash", "Ash", "Elm", "Elm", "Oak", "Oak"]
    for i, (key, rows) in enumerate(table.groupby(["shop", "when"])):
        assert_same(fits, i, fit("sold ~ price", rows))
        assert_array_equal(fits[key].coef, fits[fits.keys[i]].coef)
    assert ("Ash", "2024-01-31") in fits
    assert "Ash" not in fits
    with pytest.raises(KeyError):
        fits["Fir", "2024-01-31"]


@both_backends
def test_a_stack_with_weights_and_several_targets(rng):
    X, y, w = rng.normal(size=(4, 12, 3)), rng.normal(size=(4, 12, 2)), rng.random((4, 12))
    fits = fit_groups(X, y, weights=w)
    assert fits.coef.shape == (4, 2, 3)
    for i in fits:
        model = fit(X[i], y[i], weights=w[i])
        assert_same(fits, i, model)
        assert_allclose(fits.predict(X)[i], model.predict(X[i]), rtol=1e-10)
        assert_allclose(fits.predict(X[0, 0], by=[i]), model.predict(X[0, 0]), rtol=1e-10)
    assert_array_equal(fits.table()["x1"], fits.coef[:, :, 1].T.ravel())


@both_backends
def test_bad_groups_stop_no_other_and_warn_once(rng):
    sizes = {"constant": 9, "copy": 9, "empty": 3, "giant": 30_000, "one": 1, "short": 2}
    by = rng.permutation(np.repeat(list(sizes), list(sizes.values())))
    X, y = rng.normal(size=(len(by), 2)), rng.normal(size=len(by))
    X[by == "constant", 0], X[by == "copy", 0], y[by == "empty"] = 3, X[by == "copy", 1], np.nan
    with pytest.warns(
        RankWarning, match=r"1 \(key empty\) has no rows.*4 \(first: key constant\)"
    ) as told:
        fits = fit_groups(X, y, by, missing="drop")
    assert len(told) == 1
    assert (fits.rank.tolist(), fits.n_rows[2]) == ([1, 1, 0, 2, 0, 1], 0)
    assert np.argwhere(~np.isnan(fits.coef)).tolist() == [[0, 1], [3, 0], [3, 1]]
    for i in 0, 1, 3, 4, 5:
        rows = by == fits.keys[i]
        model = quietly(fit, X[rows], y[rows])
        assert_allclose(fits.predict(X, by)[rows], model.predict(X[rows]), rtol=1e-10, atol=1e-14)
    assert_array_equal(np.isnan(fits.predict(X, by)), by == "empty")
    with pytest.raises(ValueError, match="no fit for empty"):
        fits["empty"]
    strict = quietly(fit_groups, X, y, by, missing="drop", min_rows=4)
    assert np.isnan(strict.r2).tolist() == [False, False, True, False, True, True]


@both_backends
def test_categories_held_as_codes(rng):
    rows = 12_000
    table = {"by": rng.integers(2, size=rows), "x": rng.normal(size=rows), "y": rng.random(rows)}
    table = pd.DataFrame(table | {"c": rng.choice(list("abcdefgh"), rows)})
    for formula in "y ~ x + c", "y ~ x * c":
        fits, part = fit_groups(formula, table, "by"), table[table["by"] == 1]
        assert_same(fits, 1, fit(formula, part))
        assert_allclose(fits.predict(table)[part.index], fits[1].predict(part), rtol=1e-10)


def test_predictions_with_terms_do_not_cancel(rng):
    t, by = 1.7e9 + np.arange(40.0), np.arange(40) // 20
    y = (t - t[10]) ** 3 * (1 + by)
    assert_allclose(fit_groups(t, y, by, degree=3).predict(t, by), y, atol=1e-8)


def test_unseen_and_missing_in_predictions():
    table = shops()
    new = pd.DataFrame({"shop": ["Ash", "Fir", "Ash"], "day": ["Mon", "Mon", "Sun"], "price": 1.0})
    fits = fit_groups("sold ~ price + day", table, "shop")
    assert np.isnan(fits.predict(new, unseen="nan")).tolist() == [False, True, True]
    with pytest.raises(ValueError, match="row 1 has the key 'Fir'"):
        fits.predict(new[:2])
    with pytest.raises(ValueError, match="'Sun'"):
        fits.predict(new)
    with pytest.raises(ValueError, match="pass the rows' keys"):
        fits.predict(new[:1].drop(columns="shop"))
    lenient = fit_groups("sold ~ price + day", table, "shop", missing="drop")
    for gap in {"shop": [None, "Ash"]}, {"price": [np.nan, 1]}:
        assert np.isnan(lenient.predict(table[:2].assign(**gap))).tolist() == [True, False]
        with pytest.raises(ValueError, match="row 0"):
            fits.predict(table[:2].assign(**gap))


@both_backends
@pytest.mark.parametrize("gaps", [False, True])
def test_rolling_agrees_with_statsmodels(rng, gaps):
    X, y = rng.normal(size=(60, 2)), rng.normal(size=60)
    if gaps:
        y[[0, 4, 30]], X[31, 1] = np.nan, np.nan
    fits = fit_rolling(X, y, 12, missing="drop")
    theirs = RollingOLS(y, np.c_[X, np.ones(60)], 12).fit(use_t=True)
    assert_allclose(np.c_[fits.coef, fits.intercept], theirs.params, rtol=1e-9)
    assert_allclose(fits.stderr, theirs.bse[:, :2], rtol=1e-9)
    assert_allclose(fits.r2, theirs.rsquared, rtol=1e-9)
    assert_same(fits, 35, fit(X[24:36], y[24:36], missing="drop"))


@both_backends
@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("reach", [{"window": 12}, {}, {"half_life": 6}])
def test_rolling_within_groups_is_a_loop_of_fit(reach, options):
    table = shops(60).drop(columns="day")
    table.loc[40, "shop"], table.loc[45, "price"] = None, np.nan
    fits = quietly(fit_rolling, table, "sold", by="shop", missing="drop", **reach, **options)
    assert np.isnan(fits.coef[40]).all()
    assert fits.table()["shop"][39:41].tolist() == [table["shop"][39], None]
    for i in 45, 52, 59:
        rows = table[: i + 1].query(f"shop == '{table['shop'][i]}'").tail(reach.get("window", 60))
        weights = 0.5 ** (np.arange(len(rows))[::-1] / reach.get("half_life", np.inf))
        settings = options | {"weights": weights * (rows["w"] if "weights" in options else 1)}
        rows = rows.drop(columns=["shop", *["w"] * ("weights" in options)])
        model = fit(rows, "sold", missing="drop", **settings)
        if "half_life" in reach:  # test_decay.py has its errors
            assert_allclose(fits.coef[i], model.coef, rtol=1e-9)
            assert_allclose(fits.r2[i], model.r2, rtol=1e-9)
        else:
            assert_same(fits, i, model)


@both_backends
def test_a_spike_leaves_with_its_window(rng):
    t = 1.7e9 + np.arange(200.0)
    y = 2 * (t - t[0]) + rng.normal(size=200)
    y[50] = 1e15
    assert_allclose(fit_rolling(t, y, 20).coef[70], fit(t[51:71], y[51:71]).coef, rtol=1e-11)


def test_when_rolling_fits_begin_and_warn(rng):
    X, y = rng.normal(size=(30, 2)), rng.normal(size=30)
    for options, first in ({}, 2), ({"window": 9}, 8), ({"window": 9, "min_rows": 5}, 4):
        assert np.isnan(fit_rolling(X, y, **options).r2).tolist() == [i < first for i in range(30)]
    with pytest.warns(RankWarning, match="every fit is NaN"):
        fit_rolling(X, y, 31)
    y[10:15] = np.nan
    with pytest.warns(RankWarning, match=r"5 \(first: row 12\) have fewer than 3 rows"):
        fit_rolling(X, y, 5, missing="drop")


def test_a_lag_predicts_by_an_earlier_fit_of_the_group():
    table = shops()
    fits = fit_rolling("sold ~ price", table, 6, by="shop")
    rows = fits.groups["Elm"]
    assert_array_equal(rows, np.flatnonzero(table["shop"] == "Elm"))
    for lag in 0, 2:
        predicted = fits.predict(table, lag=lag)[rows]
        assert np.isnan(predicted).sum() == 5 + lag
        assert_allclose(predicted[-1], fits[rows[-1 - lag]].predict(table)[rows[-1]], rtol=1e-11)
    with pytest.raises(ValueError, match="needs 90 rows"):
        fits.predict(table[:5])


@pytest.mark.parametrize("call", [fit_groups, lambda X, y: fit_rolling(X[0], y[0], 6)])
@pytest.mark.parametrize("value", [7.0, np.nan])
def test_changed_data_are_noticed(rng, call, value):
    X, y = rng.normal(size=(2, 6, 2)), rng.normal(size=(2, 6))
    fits = call(X, y)
    last, before = fits.keys[-1], fits.coef.copy()
    with steepest.config(backend="numpy"):  # which changes no bit of the second solve
        copy = pickle.loads(pickle.dumps(fits))
    X[:, 3, 0] = value
    for ask in lambda: fits.stderr, lambda: fits[last], lambda: pickle.dumps(fits):
        with pytest.raises(RuntimeError, match="data have changed"):
            ask()
    assert_array_equal(fits.coef, before)
    assert_allclose(copy[last].stderr, copy.stderr[-1], rtol=1e-12)
    with pytest.raises(ValueError, match="read-only"):
        fits.coef[0] = 0


@pytest.mark.parametrize("call", [fit_groups, fit_rolling])
@pytest.mark.parametrize(
    "change",
    ["weights", "one weight", "no weight", "residuals", "two residuals", "shift", "idle feature"],
)
def test_changes_that_leave_the_coefficients_alone_are_noticed(call, change):
    x, by = np.tile([-1.0, -1, 1, 1], 128), np.arange(512) // 4
    noise, w = np.tile([-1.0, 1], 256), np.ones(512)
    y = noise + x * (change != "idle feature")
    fits = call(x, y, by=by, weights=w, min_rows=4)
    if change == "weights":
        w *= 4
    elif change in ("one weight", "no weight"):
        w[-4:] = 4 * (change == "one weight")
    elif change == "residuals":
        y += noise
    elif change == "two residuals":
        y[-2:] += noise[-2:]
    elif change == "shift":
        x += 8
        y += 8
    else:
        x *= 2
    for ask in lambda: fits.stderr, lambda: fits[fits.keys[-1]], lambda: pickle.dumps(fits):
        with pytest.raises(RuntimeError, match="data have changed"):
            ask()


@pytest.mark.parametrize("call", [fit_groups, fit_rolling])
def test_the_keys_may_be_overwritten(rng, call):
    x, y, by = rng.normal(size=12), rng.normal(size=12), np.arange(12) % 2
    fits, expected = call(x, y, by=by), call(x, y, by=by.copy())
    by[:] = 7
    assert str(fits.table(stderr=True)) == str(expected.table(stderr=True))


def test_a_rolling_fit_refuses_rows_in_another_order():
    table = shops()
    fits, by_shop = fit_rolling("sold ~ price", table, 6, by="shop"), table.sort_values("shop")
    for copy in fits, pickle.loads(pickle.dumps(fits)):
        for X, by in (by_shop, None), (by_shop[["price"]], by_shop["shop"].to_numpy()):
            with pytest.raises(ValueError, match=r"row 0 has another .*shop"):
                copy.predict(X, by, lag=1)
        assert_array_equal(copy.predict(table[["price"]], table["shop"]), fits.predict(table))
    with pytest.raises(ValueError, match="fitted rows in another order"):
        fits.predict(by_shop[["price"]])
    for shift in 0, 0.1:
        moved = table.assign(price=table["price"] + shift)
        assert_array_equal(fits.predict(moved[["price"]]), fits.predict(moved))
    with pytest.raises(ValueError, match="no groups"):
        fit_rolling("sold ~ price", table, 6).predict(table, "shop")


MADE = {
    "groups": lambda: fit_groups(
        "sold ~ price + I(price**2)", shops(), ["shop", "day"], weights="w"
    ),
    "rolling": lambda: fit_rolling("sold ~ price", shops(30), 5, by="shop"),
}


@pytest.mark.parametrize("kind", MADE)
def test_saved_and_pickled_fits_are_whole(kind, tmp_path):
    fits, table = MADE[kind](), shops(30)
    fits.save(tmp_path / "fits")
    key = list(fits)[-1]
    for copy in steepest.load(tmp_path / "fits"), pickle.loads(pickle.dumps(fits)):
        assert repr(copy) == repr(fits)
        for name, column in fits.table(stderr=True).items():
            assert_array_equal(copy.table(stderr=True)[name], column, strict=True)
        assert_array_equal(copy.predict(table), fits.predict(table))
        assert str(copy[key].summary()) == str(fits[key].summary())
    assert b"steepest._" not in pickle.dumps(fits)

    kept = steepest.load(SAVED / f"fits-{kind}-v2.steepest")
    assert_same(kept, -1, fits[key])
    assert_allclose(kept.predict(table), fits.predict(table), rtol=1e-11)


@pytest.mark.parametrize(
    "labels",
    [[False, True], np.float32([0.1, 7]), [b"a", b"\xff"], np.array([3, 9], "M8[ns]"), [0, 2**62]],
)
def test_keys_of_any_type_are_saved(labels):
    by, table = np.repeat(labels, 4), {"x": [0, 1, 2, 4] * 2, "c": list("abababab")}
    fits = pickle.loads(pickle.dumps(fit_groups(table, [0, 1, 2, 4, 0, 2, 4, 8], by)))
    expected = np.asarray(labels, object if isinstance(labels[0], bytes) else None)
    assert_array_equal(fits.keys, expected, strict=True)
    assert_allclose([fits[key].coef[0] for key in fits], [1, 2])
    assert_allclose(fits.predict([[3, "a"], [3, "b"]], by[[7, 0]]), [6, 3])


@pytest.mark.parametrize(("name", "value"), [("rank", 9), ("order", 0), ("bounds", 3)])
def test_a_damaged_file_is_refused(name, value, tmp_path):
    steepest.load(SAVED / "fits-rolling-v2.steepest").save(tmp_path / "whole")
    with archive.reading(tmp_path / "whole") as fields:
        fields.arrays[name] = np.full_like(fields.arrays[name], value)
    archive.write(tmp_path / "fits", fields)
    with pytest.raises(ValueError, match=f"damaged: .*{name}"):
        steepest.load(tmp_path / "fits")


def test_tables_keep_the_users_names_as_text():
    table = shops().rename(columns={"price": "rank", "shop": "<b>"})[["<b>", "rank", "sold"]]
    fits = fit_groups(table, "sold", "<b>")
    for frame in pd.DataFrame(fits.table()), pl.DataFrame(fits.table()):
        assert list(frame.columns) == ["<b>", "intercept", "rank", "r2", "n_rows", "rank_"]
        assert_array_equal(frame["rank"], fits.coef[:, 0])
    assert repr(fits).startswith("3 fits of sold, by <b>")
    assert "<b>" not in fits._repr_html_()


X3 = np.arange(6.0).reshape(3, 2)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: fit_groups(X3, [1, 2, 3]), TypeError, "by"),
        (lambda: fit_groups(X3[None], [1, 2, 3]), ValueError, r"shape \(1, 3\)"),
        (lambda: fit_groups(X3, [1, 2, 3], np.ones(2)), ValueError, "by has 2"),
        (lambda: fit_groups(X3, [1, 2, 3], [1, None, 1]), ValueError, "missing value in row 1"),
        (lambda: fit_groups(X3, [1, np.nan, 3], [1, 2, 1], min_rows=2), ValueError, "NaN.*row 1"),
        (lambda: fit_groups("sold ~ price | day", shops(), "shop"), ValueError, r"no \|"),
        (lambda: fit_groups(da.ones((3, 2)), [1, 2, 3], [1, 1, 1]), TypeError, "Dask"),
        (lambda: fit_rolling(scipy.sparse.csr_array(X3), [1, 2, 3]), TypeError, "sparse"),
        (lambda: fit_rolling(X3, [1, np.inf, 3], 2), ValueError, "inf.*row 1"),
        (lambda: fit_rolling(X3, [1, np.nan, 3], 9), ValueError, "NaN.*row 1"),
        (lambda: fit_rolling(X3, [1, 2, 3], 2, half_life=1), ValueError, "not both"),
        (lambda: fit_rolling(X3, [1, 2, 3], 2, min_rows=3), ValueError, "only 2 rows"),
        (lambda: fit_rolling(X3, [1, 2, 3], half_life=0), ValueError, "above 0"),
        (lambda: fit_rolling(X3, [1, 2, 3], "30D"), ValueError, "each row's time"),
    ],
)
def test_refusals(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_a_result_too_large_is_refused():
    X = np.broadcast_to(1.0, (10**9, 2000))
    with pytest.raises(MemoryError, match="1,000,000,000 fits"):
        fit_rolling(X, X[:, 0], 5000)


def test_plots(rng):
    plt.switch_backend("agg")
    table = shops().replace({"Ash": "$a^$"})
    fits = fit_groups("sold ~ price + day", table, "shop")
    _, day = steepest.plot.coefficients(fits)
    assert_array_equal(day.lines[-1].get_xdata(), fits.coef[:, 1])
    day.figure.canvas.draw()

    many = fit_groups(rng.normal(size=(50, 9, 1)), rng.normal(size=(50, 9)))
    (ax,) = steepest.plot.coefficients(many)
    assert ax.patches[0].get_data().values.sum() == 50

    rolling = fit_rolling("sold ~ price", table, 8, by="shop")
    (ax,) = steepest.plot.coefficients(rolling)
    assert_array_equal(ax.lines[1].get_ydata()[::2], rolling.coef[rolling.groups["Elm"], 0])
    ax.figure.canvas.draw()
    plt.close("all")
