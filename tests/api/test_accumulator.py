"""A stream gives the model that `fit` gives for all its rows, however they are cut and merged."""

import copy
import itertools
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from functools import reduce

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import steepest
from steepest import Accumulator
from steepest._jobs import stream_state
from steepest._solvers.gram import Gram
from tests import nist

pytestmark = pytest.mark.usefixtures("backend")


def pieces(cuts, *data):
    """`cuts` is a chunk's size, or the rows at which chunks start."""
    rows = len(data[0])
    cuts = range(cuts, rows, cuts) if isinstance(cuts, int) else sorted(cuts)
    spans = itertools.pairwise([0, *cuts, rows])
    return [[each[a:b] for each in data if each is not None] for a, b in spans]


def streamed(chunks, **settings):
    return reduce(lambda total, chunk: total.update(*chunk), chunks, Accumulator(**settings))


def merged(chunks, **settings):
    if len(chunks) == 1:
        return streamed(chunks, **settings)
    half = len(chunks) // 2
    return merged(chunks[half:], **settings).merge(merged(chunks[:half], **settings))


both_ways = pytest.mark.parametrize("gather", [streamed, merged])


def assert_close(found, expected, rtol=1e-7):
    """Also in shape and type, which numpy 1's assert_allclose cannot check."""
    found, expected = np.asarray(found), np.asarray(expected)
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    assert_allclose(found, expected, rtol)


def assert_same(model, expected, rtol=1e-9):
    assert model.feature_names == expected.feature_names
    assert (model.rank, model.n_rows) == (expected.rank, expected.n_rows)
    assert model.n_dropped == expected.n_dropped
    for name in ("coef", "intercept") + ("stderr",) * (not expected.ridge):
        assert_close(getattr(model, name), getattr(expected, name), rtol)


def houses(rng, rows=120):
    town = np.sort(rng.choice(["Ayr", "Bath", "Cork", "Derry"], rows))[::-1]  # the reference last
    X = pd.DataFrame({"year": rng.uniform(1990, 2020, rows), "town": town})
    X["size"], X["garden"] = rng.uniform(50, 200, rows), rng.random(rows) < 0.5
    return X, X["size"] * (1 + (X["town"] == "Cork")) + X["year"] + 9 * rng.normal(size=rows)


@given(st.data())
def test_any_split_gives_the_fit_of_all_rows(data):
    draw, rng = data.draw, np.random.default_rng(data.draw(st.integers(0, 999)))
    m, n = draw(st.sampled_from([60, 400, 3000])), draw(st.integers(1, 3))
    X = (rng.normal(size=(m, n)) + rng.normal(size=(m, 1)) + 3) * 10 ** rng.uniform(-2, 2, n)
    X = X[np.argsort(X[:, 0])] if draw(st.booleans()) else X
    Y = X @ rng.normal(size=(n, 2)) + rng.normal(size=(m, 2))
    y = Y if draw(st.booleans()) else Y[:, 0]
    weights = rng.integers(0, 4, m) if draw(st.booleans()) else None
    settings = {"degree": draw(st.integers(1, 3)), "intercept": draw(st.booleans())}
    ridge = draw(st.sampled_from([0, 0.5]))
    chunks = draw(st.permutations(pieces(draw(st.lists(st.integers(0, m))), X, y, weights)))
    expected = steepest.fit(X, y, weights=weights, ridge=ridge, **settings)
    for gather in streamed, merged:
        assert_same(gather(chunks, **settings).fit(ridge), expected, 1e-7)


@pytest.mark.filterwarnings("ignore:.*nearly depend:steepest.RankWarning")
@pytest.mark.parametrize("name", nist.REGRESSION)
def test_nist_three_rows_at_a_time(name, reference_data, rng):
    from statsmodels.regression.linear_model import OLS

    X, y, intercept, certified, _ = nist.load(name)
    A = np.column_stack([np.ones(len(y)), X]) if intercept else X
    ours, theirs = [], []
    for order in (rng.permutation(len(y)) for _ in range(15)):
        model = streamed(pieces(3, X[order], y[order]), intercept=intercept).fit()
        ours.append(nist.digits(np.append([model.intercept][:intercept], model.coef), certified))
        theirs.append(nist.digits(OLS(y[order], A[order]).fit(method="qr").params, certified))
    assert np.median(ours) >= np.median(theirs) - 1.5


@both_ways
@pytest.mark.parametrize("size", [1, 3])
def test_filip_from_sorted_x_alone(gather, size, reference_data):
    X, y, _, certified, _ = nist.load("Filip")
    order = np.argsort(X[:, 0])
    model = gather(pieces(size, X[order, 0], y[order]), degree=10).fit()
    assert nist.digits(np.append(model.intercept, model.coef), certified) >= 11


@both_ways
@pytest.mark.parametrize("degree", [1, 3])
@pytest.mark.parametrize("size", [1, 50])
def test_sorted_timestamps(gather, degree, size, rng):
    t = 1.7e12 + np.arange(300.0)
    y = np.sin(np.arange(300) / 100) + rng.normal(size=300) / 100
    model, expected = (
        gather(pieces(size, t, y), degree=degree).fit(),
        steepest.fit(t, y, degree=degree),
    )
    assert_same(model, expected, 1e-11)
    assert_allclose(model.predict(t), expected.predict(t), atol=1e-13 if degree > 1 else 1e-5)


@both_ways
def test_a_tight_first_chunk_does_not_blur_the_rank(gather, rng):
    X = np.vstack([5 + 1e-14 * rng.normal(size=(5, 2)), rng.normal(size=(95, 2))])
    y = rng.normal(size=100)
    assert_same(gather(pieces([5], X, y), degree=3).fit(), steepest.fit(X, y, degree=3))


@both_ways
@pytest.mark.parametrize("size", [1, 7, 1000])
@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_dependent_and_constant_columns(gather, size, dtype, rng):
    a = rng.random(max(100, 3 * size))
    X = np.column_stack([a, a + 7, np.full(len(a), 0.1)]).astype(dtype)
    with pytest.warns(steepest.RankWarning, match="'x2' is constant.*'x0', 'x1' depend"):
        model = gather(pieces(size, X, 2 * a)).fit()
    assert model.rank == 1
    assert_allclose(model.coef, [1, 1, 0], atol=1e-5 if dtype == "f4" else 1e-12)


@both_ways
@pytest.mark.parametrize("size", [7, 100, 330])
@pytest.mark.parametrize(("low", "high"), [(0, 1), (-1, 1), (2019, 2020)])
def test_the_square_of_a_sorted_binary_column(gather, size, low, high, rng):
    x = np.where(np.arange(1000) >= 470, high, low)
    y = 3 * x + rng.normal(size=1000)
    with pytest.warns(steepest.RankWarning) as caught:
        expected = steepest.fit(x, y, degree=2)
        model = gather(pieces(size, x, y), degree=2).fit()
    assert [str(warning.message) for warning in caught] == [str(caught[0].message)] * 2
    assert model.rank == 1
    assert_allclose(model.coef, expected.coef, rtol=1e-9, atol=1e-12)


@both_ways
@pytest.mark.parametrize("intercept", [True, False])
def test_a_product_that_is_always_zero(gather, intercept, rng):
    x, g = np.append(rng.uniform(1, 2, 20), np.zeros(980)), np.repeat(["a", "b"], 500)
    X, y = pd.DataFrame({"x": x, "g": g}), rng.normal(size=1000)
    X = X.iloc[np.r_[:15, 990:1000, 15:990]]
    settings = {"degree": 2, "intercept": intercept}
    with pytest.warns(steepest.RankWarning):
        model, expected = gather(pieces(25, X, y), **settings).fit(), steepest.fit(X, y, **settings)
    assert model.rank == expected.rank
    assert_allclose(model.coef, expected.coef, atol=1e-10)


def test_more_features_than_rows():
    with pytest.warns(steepest.RankWarning):
        model = streamed(pieces(1, [[1, 0, 1], [0, 1, 1]], [1, 2]), intercept=False).fit()
    assert_allclose(model.coef, [0, 1, 1], atol=1e-14)


def test_no_intercept_far_from_the_origin(rng):
    X = rng.normal(size=(60_000, 3)) + 2000
    y = X @ [1, 2, 3] + rng.normal(size=len(X))
    model = streamed(pieces(20_000, X, y), intercept=False).fit()
    assert_same(model, steepest.fit(X, y, intercept=False), 1e-9)
    assert_allclose(model.coef, steepest.fit(X, y, intercept=False).coef, rtol=1e-11)


@both_ways
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"intercept": False},
        {"degree": 2},
        {"terms": ["town", {"size": 0.5}, {"town": 1, "year": 1}]},
        {"terms": ["year", {"year": 2}, {"size": 1, "town": 1}], "intercept": False},
    ],
    ids=str,
)
def test_chunks_that_lack_levels(gather, settings, rng):
    X, y = houses(rng)
    model = gather(pieces([1, 2, 3, 25, 50, 75, 100, 119], X, y), **settings).fit()
    expected = steepest.fit(X, y, **settings)
    assert_same(model, expected, 1e-7)
    assert_allclose(model.predict(X), expected.predict(X), rtol=1e-10)


@both_ways
@pytest.mark.parametrize("kind", [lambda X: X, pl.from_pandas, pa.Table.from_pandas])
def test_a_declared_order_sets_the_reference(gather, kind, rng):
    X, y = houses(rng)
    order = ["Cork", "Nowhere", "Derry", "Ayr", "Bath"]
    X["town"] = pd.Categorical(X["town"], order, ordered=True)
    X, y = kind(X), y.to_numpy()
    assert_same(gather(pieces(10, X, y)).fit(ridge=3), steepest.fit(X, y, ridge=3))


@both_ways
def test_dropped_and_weightless_rows(gather, rng):
    X, y = houses(rng)
    X.loc[:11, "town"], X.loc[50:61, "size"] = None, np.nan
    X.loc[[55, 70], "town"] = "Dropped", "Weightless"
    weights = rng.random(len(y))
    weights[70] = weights[90:100] = 0
    model = gather(pieces(10, X, y, weights), missing="drop").fit()
    assert_same(model, steepest.fit(X, y, weights=weights, missing="drop"))
    assert model.n_dropped == 24


@pytest.mark.parametrize("settings", [{}, {"degree": 2}, {"terms": ["town", {"size": 2}]}], ids=str)
@pytest.mark.parametrize("how", ["update", "merge"])
def test_columns_and_targets_match_by_name(settings, how, rng):
    X, y = houses(rng)
    Y = pd.DataFrame({"price": y, "rent": rng.normal(size=len(y))})
    total = Accumulator(**settings).update(X[:50], Y[:50])
    rest = X[50:][["town", "size", "garden", "year"]], Y[50:][["rent", "price"]]
    if how == "update":
        total.update(*rest)
    else:
        total.merge(Accumulator(**settings).update(*rest))
    assert_same(total.fit(), steepest.fit(X, Y, **settings), 1e-7)


def test_names_are_kept_from_the_first_chunk_that_has_them(rng):
    X, y = pd.DataFrame(rng.normal(size=(30, 2)), columns=["a", "b"]), rng.normal(size=30)
    chunks = [X[:10].to_numpy(), X[10:20], X[20:][["b", "a"]]]
    assert_same(streamed(zip(chunks, np.split(y, 3), strict=True)).fit(), steepest.fit(X, y))


def test_a_boolean_column_that_later_holds_numbers(rng):
    flags, counts = pd.DataFrame({"k": rng.random(20) < 0.5}), pd.DataFrame({"k": np.arange(20)})
    y = rng.normal(size=40)
    total = Accumulator(degree=2).update(flags, y[:20])
    assert total.fit().feature_names == ("k",)
    expected = steepest.fit(pd.concat([flags.astype(int), counts]), y, degree=2)
    assert_same(total.update(counts, y[20:]).fit(), expected)


def test_empty_chunks(rng):
    X, y = houses(rng)
    total = Accumulator().update([], []).update(X[:0], y[:0]).merge(Accumulator())
    with pytest.raises(ValueError, match="no rows to fit"):
        total.fit()
    assert_same(total.update(X, y).update(X[:0], y[:0]).fit(), steepest.fit(X, y))


@pytest.mark.parametrize("degree", [1, 2])
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda X, y: (X.assign(size=X["size"].mask(X.index == 3)), y), "NaN in row 3.*'size'"),
        (lambda X, y: (X, y.mask(y.index == 4, np.inf)), "y contains inf in row 4"),
        (lambda X, y: (X.assign(town=X["town"].mask(X.index == 2)), y), "missing value in row 2"),
        (lambda X, y: (X.assign(town=None), y), "only missing values in column 'town'"),
        (lambda X, y: (X.drop(columns="size"), y), "X lacks 'size'"),
        (lambda X, y: (X.assign(pool=1), y), "'pool', which earlier rows lacked"),
        (lambda X, y: (X.assign(town=1.0), y), "'town' of X holds numbers in some rows"),
        (lambda X, y: (X.assign(size="big"), y), "'size' of X holds numbers in some rows"),
        (lambda X, y: (np.ones((len(y), 3)), y), "3 columns, but earlier rows had 4"),
        (lambda X, y: (X, np.ones((len(y), 2))), "y has 2 columns, but earlier rows had 1"),
        (lambda X, y: (X, y[:-1]), "120 rows, but y has 119"),
        (lambda X, y: (X[:0], y), "0 rows, but y has 120"),
        (lambda X, y: (X, y, -np.ones(len(y))), "weights must not be negative"),
    ],
)
def test_a_rejected_chunk_changes_nothing(spoil, message, degree, rng):
    X, y = houses(rng)
    total = Accumulator(degree=degree).update(X, y)
    before = total.fit()
    with pytest.raises((TypeError, ValueError), match=message):
        total.update(*spoil(X.replace("Ayr", "Aber"), y))
    assert_same(total.fit(), before, 0)


def test_a_rejected_first_chunk_fixes_no_columns():
    total = Accumulator()
    with pytest.raises(ValueError, match="NaN in row 0"):
        total.update([[np.nan, 1]], [1])
    assert_allclose(total.update([0, 1, 2], [1, 3, 5]).fit().coef, [2])


@pytest.mark.parametrize(
    ("owner", "step"), [(stream_state, "chunk_gram"), (Gram, "transform"), (Gram, "__add__")]
)
def test_an_interrupted_chunk_changes_nothing(owner, step, rng, monkeypatch):
    X, y = houses(rng)
    total = Accumulator(degree=2).update(X[:80], y[:80])

    def interrupted(*args, work=getattr(owner, step)):  # noqa: B008
        work(*args)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(owner, step, interrupted)
        total.update(X[80:], y[80:])
    assert_same(total.update(X[80:], y[80:]).fit(), steepest.fit(X, y, degree=2), 1e-7)


def test_text_that_is_no_category():
    with pytest.raises(TypeError, match="dates"):
        Accumulator().update(pd.DataFrame({"day": ["2020-01-01", "2020-01-02"]}), [1, 2]).fit()
    total = Accumulator().update({"id": [f"a{i}" for i in range(2)]}, np.zeros(2))
    with pytest.raises(ValueError, match="identifier: it has 1,001 levels"):
        total.update({"id": [f"b{i}" for i in range(1001)]}, np.zeros(1001))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"degree": 0}, "degree"),
        ({"missing": "skip"}, "missing"),
        ({"terms": "age"}, "must be a list"),
        ({"terms": [["a", "b"]]}, "a term is"),
        ({"terms": ["a"], "degree": 2}, "not both"),
    ],
)
def test_bad_settings_fail_at_once(settings, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Accumulator(**settings)


def test_a_size_past_the_limit_is_refused():
    with pytest.raises(MemoryError, match="matrices"):
        Accumulator().update(np.zeros((1, 1_000_000)), [1])


def test_merge_refuses_another_kind_of_stream():
    with pytest.raises(ValueError, match="differ in degree: 1 and 2"):
        Accumulator().merge(Accumulator(degree=2))
    with pytest.raises(TypeError, match="not a Model"):
        Accumulator().merge(steepest.fit([0, 1], [0, 1]))
    a, b = (Accumulator(terms=[0]).update(dict.fromkeys(k, (1, 2)), [1, 2]) for k in ("ab", "ba"))
    with pytest.raises(ValueError, match="different columns"):
        a.merge(b)


@pytest.mark.parametrize("rows", [10, 3000])
def test_nothing_is_shared(rows, rng):
    X, y = rng.normal(size=(rows, 2)), rng.normal(size=rows)
    source = Accumulator().update(X, y)
    before = source.fit()
    for twin in Accumulator().merge(source), copy.copy(source), pickle.loads(pickle.dumps(source)):
        assert_array_equal(twin.fit().coef, before.coef)
        assert twin.update(X + 1, y).merge(source).merge(twin).n_rows == 6 * rows
    X[:] = y[:] = 0
    assert_same(source.fit(), before, 0)


def test_updates_from_several_threads(rng):
    X, y = rng.normal(size=(20_000, 2)).cumsum(axis=0), rng.normal(size=20_000)
    total = Accumulator(degree=2)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda chunk: total.update(*chunk), pieces(200, X, y)))
    assert_same(total.fit(), steepest.fit(X, y, degree=2))


@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize("order", "CF")
def test_a_memmap_is_read_in_place(order, dtype, rng, tmp_path):
    table = rng.normal(size=(400_000, 11)).astype(dtype, order=order)
    np.save(tmp_path / "table.npy", table)
    expected = steepest.fit(table[:, :-1], table[:, -1])
    mapped = np.load(tmp_path / "table.npy", mmap_mode="r")
    for fit in steepest.fit, lambda X, y: Accumulator().update(X, y).fit():
        peaks = []
        for rows in mapped[:200_000], mapped:
            tracemalloc.start()
            try:
                model = fit(rows[:, :-1], rows[:, -1])
                peaks.append(tracemalloc.get_traced_memory()[1])
            finally:
                tracemalloc.stop()
        # Working space is of a fixed size; a copy of even one column would grow with the rows.
        assert peaks[1] - peaks[0] < 0.05 * table.nbytes / 2
        assert_same(model, expected)


@pytest.mark.parametrize("degree", [1, 2])
@pytest.mark.parametrize("targets", [(), (1,), (2,)])
def test_arrays_are_read_as_lists_are(rng, degree, targets):
    X, y, weights = rng.normal(size=(90, 3)), rng.normal(size=(90, *targets)), rng.random(90)
    weights[30:60] = 0
    arrays, lists = Accumulator(degree=degree), Accumulator(degree=degree)
    for rows in (slice(0, 30), slice(30, 60), slice(60, 90)):
        arrays.update(X[rows], y[rows], weights=weights[rows])
        lists.update(X[rows].tolist(), y[rows].tolist(), weights=weights[rows].tolist())
    assert_array_equal(arrays.fit().coef, lists.fit().coef, strict=True)
    with pytest.raises(ValueError, match="X has 2 columns, but earlier rows had 3"):
        arrays.update(X[:, :2], y)
    with pytest.raises(ValueError, match="y has 3 columns"):
        arrays.update(X, X)
