"""Each target must get the fit that it gets alone, on the rows where it is present."""

import io
import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import steepest
from steepest import RankWarning, fit, fit_targets

pd = pytest.importorskip("pandas")


@pytest.fixture(autouse=True, params=["native", "numpy"])
def on_each_backend(request):
    with steepest.config(backend=request.param):
        yield


def gappy(rows=40, features=2, targets=11, share=0.2):
    rng = np.random.default_rng(rows + features)
    X = rng.normal(3, 1, (rows, features))
    Y = X @ rng.normal(size=(features, targets)) + rng.normal(5, 1, (rows, targets))
    Y[rng.random(Y.shape) < share] = np.nan
    return X, Y


def check_alone(X, Y, weights=None, **options):
    fits = fit_targets(X, Y, weights=weights, **options)
    saved, predicted = pickle.loads(pickle.dumps(fits)), fits.predict(X)
    for j in range(0, Y.shape[1], 1 + Y.shape[1] // 12):
        own = ~np.isnan(Y[:, j])
        alone = fit(X[own], Y[own, j], weights=None if weights is None else weights[own], **options)
        for name in "coef", "intercept", "stderr", "pvalues", "sigma", "r2", "n_rows", "rank":
            for found in getattr(fits, name)[j], getattr(fits[j], name), getattr(saved[j], name):
                assert_allclose(found, getattr(alone, name), 1e-8, err_msg=name)
        assert_allclose(saved[j].aic, alone.aic, 1e-9)
        assert_allclose(predicted[:, j], alone.predict(X), 1e-9, 1e-9)
    assert_array_equal(saved.predict(X), predicted)
    assert_array_equal(fits.residuals(X, Y), Y - predicted)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "options",
    [{}, {"ridge": 2.0}, {"intercept": False}, {"degree": 2}, {"degree": 2, "ridge": 0.5},
     {"terms": [{0: 1, 1: 1}, 1]}],
)  # fmt: skip
def test_each_target_gets_its_own_fit(options, weighted):
    X, Y = gappy()
    check_alone(X, Y, np.arange(40) % 7 * 0.5 if weighted else None, **options)


@pytest.mark.parametrize(
    "shape", [(9, 1, 1), (300, 1, 333), (4500, 2, 19), (150, 20, 9), (200, 130, 2), (40000, 9, 2)]
)
def test_shapes(shape):
    check_alone(*gappy(*shape))


@pytest.mark.parametrize(
    "store",
    [np.asfortranarray, np.float32, lambda Y: Y[:, ::-1], lambda Y: Y[::-1, ::2],
     lambda Y: np.asfortranarray(Y, np.float32), lambda Y: np.nan_to_num(Y).astype(int)],
)  # fmt: skip
def test_layouts_and_types(store):
    X, Y = gappy(301, 1, 37)
    check_alone(X, store(Y))


def test_threads_change_no_bit_and_every_instruction_set_agrees():
    X, Y = gappy(700, 2, 403)
    with steepest.config(threads=1):
        expected = fit_targets(X, Y).coef
    with steepest.config(threads=5):
        assert_array_equal(fit_targets(X, Y).coef, expected)
    with steepest.config(isa="baseline"):
        for stored in Y, np.asfortranarray(Y):
            assert_allclose(fit_targets(X, stored).coef, expected, 1e-10)


def test_short_spans_far_from_the_origin():
    _, Y = gappy(1500, 1, 24)
    rows, starts = np.arange(1500.0), 61 * np.arange(24)
    Y[(rows[:, None] < starts) | (rows[:, None] > starts + 90)] = np.nan
    check_alone(1e6 + rows, Y)
    check_alone(rows, Y, degree=2)


def test_a_perfect_fit_has_the_tests_that_it_has_alone():
    X, Y = gappy(targets=3)
    Y[:, 1] = np.where(np.isnan(Y[:, 1]), np.nan, 0.1 + 0.3 * X[:, 0])
    assert_allclose(fit_targets(X, Y).tvalues, [fit(X, y, missing="drop").tvalues for y in Y.T])


def test_weights_of_any_size():
    check_alone(*gappy(), 1e-200 * np.arange(1, 41))


def test_a_dependence_in_all_rows_is_settled_as_in_fit():
    X, Y = gappy()
    with pytest.warns(RankWarning):
        check_alone(np.column_stack([X, 2 * X[:, 0]]), Y)


def test_against_statsmodels():
    sm = pytest.importorskip("statsmodels.api")
    (X, Y), weights = gappy(), np.linspace(1, 3, 40)
    fits = fit_targets(X, Y, weights=weights)
    for j, y in enumerate(Y.T):
        theirs = sm.WLS(y, sm.add_constant(X), weights, missing="drop").fit()
        assert_allclose(fits.conf_int(intercept=True)[j], theirs.conf_int(), 1e-9)
        assert_allclose([fits.intercept_pvalue[j], *fits.pvalues[j]], theirs.pvalues, 1e-8)
        assert_allclose([fits.r2[j], fits.sigma[j] ** 2], [theirs.rsquared, theirs.scale], 1e-10)


def test_a_cube_against_xarray():
    xr = pytest.importorskip("xarray")
    _, Y = gappy(6, 1, 24, 0.1)
    cube = xr.DataArray(Y.reshape(6, 6, 4), {"time": np.arange(6.0)}, ("time", "lat", "lon"))
    slopes = cube.polyfit("time", 1).polyfit_coefficients.sel(degree=1)
    turned = cube.transpose("lat", "time", "lon")
    frame = pd.DataFrame({"t": cube.time.values}, cube.indexes["time"])
    for X, values in (cube.time, cube), (cube.time, turned), (frame, turned), (frame, cube.values):
        fits = fit_targets(X, values)
        assert_allclose(fits.coef.reshape(6, 4), slopes, 1e-9)
        assert_array_equal(fits.residuals(X, values), Y - fits.predict(X))
    assert fits.keys.tolist() == list(range(24))
    with pytest.raises(ValueError, match="indexes of X and Y disagree"):
        fit_targets(cube.time[::-1], turned)
    with pytest.raises(ValueError, match="which of the dimensions"):
        fit_targets(np.arange(6), turned)
    with pytest.raises(ValueError, match="lie along 'day'"):
        fit_targets(cube.time.rename(time="day"), cube)
    assert_allclose(fit_targets(xr.Dataset({"t": cube.time}), turned).coef, fits.coef)
    named = cube.isel(lat=0).assign_coords(lon=[40, 30, 20, 10])
    assert fit_targets(cube.time, named.T).keys.tolist() == [40, 30, 20, 10]


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow", "dict"])
def test_spellings_and_tables(library):
    X, Y = gappy(targets=3)
    wide = {n: [None if v != v else v for v in y] for n, y in zip("cab", Y.T, strict=True)}
    features, hold = {"x": X[:, 0], "z": X[:, 1]}, dict
    if library != "dict":
        module = pytest.importorskip(library)
        hold = getattr(module, "DataFrame", None) or module.table
    table, expected = hold(features | wide), fit_targets(X, Y)
    for fits in (
        fit_targets(hold(features), hold(wide)),
        fit_targets(table, ["c", "a", "b"]),
        fit_targets("c + a + b ~ x + z", table),
    ):
        assert list(fits) == list(fits.table()["target"]) == ["c", "a", "b"]
        assert fits["a"].target_names == ("a",)
        assert_allclose(fits.coef, expected.coef, 1e-12)
        shuffled = hold(dict(sorted(wide.items())))
        assert_allclose(fits.residuals(table, shuffled), expected.residuals(X, Y), 1e-9)
    fits.save(file := io.BytesIO())
    loaded = steepest.load(io.BytesIO(file.getvalue()))
    assert repr(loaded) == repr(fits)
    assert repr(fits).startswith("3 fits, one for each target")
    assert_array_equal(loaded.residuals(table), fits.residuals(table))
    assert_allclose(fit_targets("a ~ x + z", table).coef, expected.coef[[1]], 1e-12)


def test_masks_and_labels_that_are_no_text():
    X, Y = gappy(targets=2)
    masked = np.ma.array(np.nan_to_num(Y), mask=np.isnan(Y))
    assert_array_equal(fit_targets(X, masked).coef, fit_targets(X, Y).coef)
    pairs = pd.MultiIndex.from_tuples([("b", 1), ("a", 2)])
    for labels in [70, 3], pairs:
        fits = fit_targets(X, pd.DataFrame(Y, columns=labels))
        assert list(fits) == list(pickle.loads(pickle.dumps(fits))) == list(labels)
        assert_allclose(fits[labels[1]].coef, fits.coef[1])


def test_targets_that_fall_short_do_not_stop_the_others():
    X, Y = gappy(targets=4)
    table = pd.DataFrame({"x": X[:, 0], "town": list("abcd") * 10})
    Y[:, 0] = Y[1:, 1] = Y[2::4, 2] = np.nan
    with pytest.warns(RankWarning, match=r"of 4 targets, 2 \(first: key 0\) have fewer") as caught:
        fits = fit_targets(table, Y, min_rows=2)
    assert len(caught) == 1
    assert np.isnan(fits.coef).tolist() == [[1] * 4, [1] * 4, [0, 0, 1, 0], [0] * 4]
    assert_allclose(fits.coef[2, [0, 1, 3]], fit(table, Y[:, 2], missing="drop").coef)
    assert np.isnan(fits.predict(table[:4])).tolist() == [[1, 1, i == 2, 0] for i in range(4)]
    with pytest.raises(ValueError, match="no fit for 0"):
        fits[0]


def test_a_feature_that_is_constant_in_the_rows_of_a_target():
    X, Y = gappy(targets=2)
    X[10:30, 1], Y[:10, 0], Y[30:, 0] = 0.1, np.nan, np.nan
    with pytest.warns(RankWarning):
        fits = fit_targets(X, Y)
    assert np.isnan(fits.coef).tolist() == [[0, 1], [0, 0]]
    assert np.isnan(fits.intercept).tolist() == [1, 0]


def test_gaps_in_the_features():
    X, Y = gappy()
    X[3, 1] = np.nan
    with pytest.raises(ValueError, match="X contains NaN in row 3, column 1; missing='drop'"):
        fit_targets(X, Y)
    fits = fit_targets(X, Y, missing="drop")
    assert_allclose(fits.coef, [fit(X, y, missing="drop").coef for y in Y.T], 1e-10)
    assert [fits[j].n_dropped for j in fits] == (~np.isnan(Y[3])).tolist()
    assert np.flatnonzero(np.isnan(fits.predict(X)).any(axis=1)).tolist() == [3]


@pytest.mark.parametrize(
    "options", [{}, {"min_rows": 99}, {"degree": 2}, {"weights": np.arange(40) != 5}]
)
def test_infinity_is_an_error(options):
    X, Y = gappy()
    Y[5, 9] = np.inf
    with pytest.raises(ValueError, match="Y contains inf in row 5, column 9"):
        fit_targets(X, Y, **options)


def test_refusals():
    X, Y = gappy(targets=2)
    table = pd.DataFrame({"x": X[:, 0], "a": Y[:, 0], "b": -np.abs(Y[:, 1])})
    for given, message in [
        ((X, Y.T), "first axis of Y"),
        ((X, Y[:, :0]), "Y has no columns"),
        ((X, table[["a", "a"]]), "2 columns called 'a'"),
        ((table[["x"]], table[["a"]][::-1]), "indexes of X and Y disagree"),
        (("a + log(b) ~ x", table), r"log\(b\) has no finite value"),
        (("a ~ x | b", table), r"takes no \|"),
    ]:
        with pytest.raises(ValueError, match=message):
            fit_targets(*given)
    with pytest.raises(TypeError, match="lazy source"):
        fit_targets("a ~ x", iter([table]))
    with pytest.raises(ValueError, match="no by or lag"):
        fit_targets(X, Y).predict(X, lag=1)
    with pytest.raises(TypeError, match="not in Dask"):
        fit_targets(X, pytest.importorskip("dask.array").from_array(Y))


def test_changed_targets_are_noticed():
    X, Y = gappy()
    fits = fit_targets(X, Y)
    Y[:, 4] *= 2
    with pytest.raises(RuntimeError, match="have changed"):
        fits[4]


def test_neither_the_features_nor_the_targets_are_copied():
    X, Y = gappy(500, 1, 12000)
    assert fit_targets(X, Y[:, :9]).pvalues.shape == (9, 1)  # which loads all the modules
    tracemalloc.start()
    assert fit_targets(X, Y).pvalues.shape == (12000, 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < Y.nbytes / 2


def test_plot():
    pytest.importorskip("matplotlib").use("agg")
    X, Y = gappy(targets=3)
    axes = steepest.plot.coefficients(fit_targets(X, pd.DataFrame(Y, columns=list("cab"))))
    assert [label.get_text() for label in axes[0].get_yticklabels()] == list("cab")
    pytest.importorskip("matplotlib.pyplot").close("all")
