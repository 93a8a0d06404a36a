import datetime
import itertools
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import steepest
from steepest import RankWarning, fit
from steepest._inputs.arrays import as_matrix

pytestmark = pytest.mark.usefixtures("backend")


def in_chunks(columns):
    table = pa.table(columns)
    return pa.concat_tables([table[:1], table[1:]])


LIBRARIES = {
    "pandas": pd.DataFrame,
    "nullable": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "pandas on arrow": lambda columns: in_chunks(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "object": lambda columns: pd.DataFrame(columns, dtype=object),
    "polars": pl.DataFrame,
    "polars in chunks": lambda columns: pl.from_arrow(in_chunks(columns), rechunk=False),
    "arrow": in_chunks,
    "batch": pa.record_batch,
    "dict": dict,
}


@pytest.fixture(params=LIBRARIES)
def make(request):
    return LIBRARIES[request.param]


SIZE = [1.5, 2, 4, 3, 7, 5, 6, 9]
TOWN = ["b", "a", "c", "a", "b", "c", "a", "b"]
PRICE = [1 + 2 * size + {"a": 0, "b": 10, "c": 20}[t] for size, t in zip(SIZE, TOWN, strict=True)]
HOUSES = {"size": SIZE, "town": TOWN}


def test_numeric_columns_wherever_arrays_are_taken(make, rng):
    X, y = rng.integers(0, 9, (20, 4)), rng.integers(1, 9, 20)
    X[:, 2] %= 2
    kinds = {"a": float, "b": int, "c": bool, "d": Decimal}
    columns = {k: list(map(kinds[k], x)) for k, x in zip(kinds, X.T.tolist(), strict=True)}
    frame, target = make(columns), make({"y": list(map(Decimal, y.tolist()))})["y"]
    model = fit(frame, target, weights=target)
    assert model.feature_names == tuple("abcd")
    assert_allclose(model.coef, fit(X, y, weights=y).coef, rtol=1e-12)
    if make is not dict:
        w = make({"w": [1, 2, 3, 4]})["w"]
        assert_allclose(fit(X, frame).coef, np.eye(4), atol=1e-12)
        assert_allclose(steepest.predict(frame, w, 1), X @ [1, 2, 3, 4] + 1)
        assert steepest.compute_cost(frame, target, w, 1) == steepest.compute_cost(X, y, w, 1)
        assert_allclose(np.asarray(steepest.max_normalize_features(frame)[0]["d"]), X[:, 3] / 8)


@pytest.mark.parametrize("kind", [float, int, bool, Decimal, "ab".__getitem__])
def test_a_null_of_any_type(make, kind):
    frame = make({"size": SIZE, "v": [kind(0), kind(1), None, *map(kind, [1, 0, 0, 1, 1])]})
    y = np.multiply(SIZE, 2)
    with pytest.raises(ValueError, match="in row 2, column 'v'; missing='drop'"):
        fit(frame, y)
    model = fit(frame, y, missing="drop")
    assert model.n_dropped == 1
    assert_allclose(model.predict(frame), [*y[:2], np.nan, *y[3:]])
    assert model.score(frame, y) == pytest.approx(1)
    assert np.isnan(model.predict(make({"size": [1.0], "v": [None]}))).all()


def test_an_empty_column_is_named(make):
    with pytest.raises(ValueError, match="column 'v' of X is empty"):
        fit(make({"size": SIZE, "v": [None] * 8}), SIZE, missing="drop")


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("second", ["f8", "i8"])
def test_tall_numeric_frames_are_not_copied(library, second):
    frame = library({"a": np.arange(20_000.0), "b": np.arange(20_000, dtype=second)})
    parts = as_matrix(frame).parts
    assert np.shares_memory(parts[0], frame["a"].to_numpy())
    assert np.shares_memory(parts[-1], frame["b"].to_numpy())


def test_text_is_encoded_against_its_first_level(make):
    model = fit(make(HOUSES), PRICE)
    assert model.feature_names == ("size", "town[b]", "town[c]")
    assert_allclose([*model.coef, model.intercept], [2, 10, 20, 1])
    new = {"when": [datetime.date(2020, 1, 1)], "town": ["c"], "size": [1]}
    assert_allclose(model.predict(make(new)), [23])
    with pytest.raises(ValueError, match="'town' of X has the level 'z' in row 1"):
        model.predict(make({"size": [1, 2], "town": ["a", "z"]}))
    with pytest.raises(ValueError, match="X lacks 'town'"):
        model.predict(make({"size": [1]}))
    with pytest.raises(TypeError, match="'size' of X holds numbers stored as text"):
        model.predict(make({"size": ["1"], "town": ["a"]}))


CODES = [{"a": 2, "b": 10, "c": 30}[town] for town in TOWN]
ORDERED = pd.Categorical(TOWN, ["z", "c", "b", "a"], ordered=True)
TWO_DICTIONARIES = pa.chunked_array([pa.array(t).dictionary_encode() for t in (TOWN[:2], TOWN[2:])])
IN_ORDER = pa.table(pd.DataFrame({"v": ORDERED}))


@pytest.mark.parametrize(
    ("frame", "levels"),
    [
        (pd.DataFrame({"v": ORDERED}), ["b", "a"]),
        (pd.DataFrame({"v": pd.Categorical(CODES)}), ["10", "30"]),
        (pd.DataFrame({"v": pd.cut(CODES, [0, 5, 20, 40])}), ["(5, 20]", "(20, 40]"]),
        (pd.DataFrame({"v": TOWN}, dtype="string[python]"), ["b", "c"]),
        (IN_ORDER, ["b", "a"]),
        (IN_ORDER.to_pandas(types_mapper=pd.ArrowDtype), ["b", "a"]),
        (pl.DataFrame({"v": TOWN}, {"v": pl.Categorical}), ["b", "c"]),
        (pl.DataFrame({"v": TOWN}, {"v": pl.Enum(["z", "c", "b", "a"])}), ["b", "a"]),
        (pa.table({"v": pa.array(CODES).dictionary_encode()}), ["10", "30"]),
        (pa.table({"v": pa.array(TOWN, pa.string_view())}), ["b", "c"]),
        (pa.table({"v": TWO_DICTIONARIES}), ["b", "c"]),
    ],
)
def test_categorical_types(frame, levels):
    model = fit(frame, CODES)
    assert model.feature_names == tuple(f"v[{level}]" for level in levels)
    assert_allclose(model.predict(frame), CODES)


def test_levels_that_look_like_numbers(make):
    rooms = pd.DataFrame({"v": ["1", "2", "many", "few"] * 2})
    assert_allclose(fit(rooms, [1, 2, 5, 3] * 2).predict(make({"v": ["2"]})), [2])
    codes = fit(pd.DataFrame({"v": pd.Categorical(CODES)}), CODES)
    for level in (10, 10.0, "10"):
        assert_allclose(codes.predict(make({"v": [level]})), [10])


def test_rows_of_numbers_and_text_go_by_position():
    frame = pd.DataFrame(HOUSES)
    model = fit(frame, PRICE)
    assert_allclose(model.predict(frame.to_numpy()), PRICE)
    assert_allclose(model.predict([4, "c"]), [29])
    assert_allclose(fit(frame["town"], CODES).predict(["c", "a"]), [30, 2])


def test_one_row():
    frame = pd.DataFrame({"when": pd.Timestamp("2020"), "town": TOWN, "size": SIZE})
    model = fit(frame[["size", "town"]], PRICE)
    for row in (frame.iloc[2], frame.iloc[2].to_dict(), frame.iloc[[2]]):
        assert_allclose(model.predict(row), [PRICE[2]])
    y = np.multiply(SIZE, 2)
    for line in (fit(frame["size"], y), fit(frame, y, terms=["size"])):
        assert_allclose(line.predict(frame.iloc[2]), [8])
        assert_allclose(line.predict(frame["size"]), y)


@pytest.mark.parametrize("labels", [[2, 0, 1], pd.MultiIndex.from_product([["a"], [1, 2, 3]])])
@pytest.mark.parametrize("kind", ["f8", "Float64"])
def test_labels_that_are_not_text(rng, labels, kind):
    frame = pd.DataFrame(rng.normal(size=(9, 3)), columns=labels, dtype=kind)
    y = 2 * frame.iloc[:, 0].rename(None)
    model = fit(frame, y)
    assert model.feature_names == tuple(map(str, labels))
    assert_allclose(model.predict(frame.iloc[:, ::-1]), y.to_numpy(float))
    assert_allclose(model.predict(frame.iloc[4, ::-1]), [y[4]])
    assert_allclose(fit(frame, y, terms=[labels[0]]).coef, [2])


def test_a_column_is_not_taken_for_a_row():
    model = fit(pd.DataFrame([0, 1]), [1, 3])
    assert_allclose(model.predict(pd.Series([5, 6, 7])), [11, 13, 15])


def test_columns_of_one_name():
    frame = pd.DataFrame([[1, 2, 3], [2, 2, 2]], columns=["a", "b", "b"])
    assert_allclose(fit(frame[["a"]], [3, 5]).predict(frame), [3, 5])
    with pytest.raises(ValueError, match="2 columns called 'b'"):
        fit(frame, [1, 2])
    with pytest.raises(ValueError, match="2 columns called 'b'"):
        fit({"b": [1, 2]}, [3, 5]).predict(frame)


def test_an_index_as_the_feature():
    series = pd.Series([1, 3, 5], pd.Index([2000, 2001, 2002], name="year"))
    model = fit(series.index, series)
    assert (model.feature_names, model.coef) == (("year",), pytest.approx([2]))
    assert_allclose(model.predict(series.index), series)


@pytest.mark.parametrize("flag", ["boolean", "bool[pyarrow]", object])
@pytest.mark.parametrize("intercept", [True, False])
def test_no_dummy_squares(rng, intercept, flag):
    frame = pd.DataFrame({"x": rng.random(80), "t": TOWN * 10, "f": rng.random(80) < 0.5})
    frame["f"] = frame["f"].astype(flag).mask(frame.index == 0)
    model = fit(frame, rng.random(80), degree=2, intercept=intercept, missing="drop")
    names = "x t[a] t[b] t[c] f x^2 x*t[b] x*t[c] x*f t[b]*f t[c]*f".split()  # noqa: SIM905
    assert model.feature_names == tuple(n for n in names if n != "t[a]" or not intercept)
    chosen = fit(frame, 2 * frame.x, terms=[{"x": 2, "t": 1}])
    assert chosen.feature_names == ("x^2*t[a]", "x^2*t[b]", "x^2*t[c]")
    with pytest.raises(ValueError, match="raises 't' to the power 2"):
        fit(frame, frame.x, terms=[{"t": 2}])


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([f"id{k}" for k in range(40)], "looks like an identifier: it has 40 levels in 40 rows"),
        ([datetime.date(2020, 1, 1 + k % 4) for k in range(40)], "holds dates.*convert"),
        ([datetime.timedelta(k) for k in range(40)], "holds dates.*convert"),
        (["2020-01-02", "2021-03-04 10:00", "1/5/20", "Jan 5, 2020"] * 10, "holds dates.*convert"),
        (["1.5", "$2,000", " 3", "4%"] * 10, "holds numbers stored as text.*convert"),
        (["1", "2", "?", "1"] * 10, r"holds numbers stored as text, such as '1' \(beside '\?'\)"),
    ],
)
def test_what_is_not_a_feature(make, values, message):
    frame = make({"x": list(range(40)), "v": values})
    with pytest.raises((TypeError, ValueError), match=f"column 'v' of X {message}"):
        fit(frame, range(1, 41))
    assert_allclose(fit(frame, range(1, 41), terms=["x"]).coef, [1])


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (pl.LazyFrame({"v": [1, 2]}), "lazy source"),
        (pl.DataFrame({"v": [[1], [2]]}), "'v' of X holds lists"),
        (pd.DataFrame({"v": [1, "n/a"]}), "'v' of X must .* the text 'n/a' in row 1"),
        (pd.DataFrame({"v": [1j, 2]}), "'v' of X must .* not complex"),
        (pd.DataFrame({"v": pd.period_range("2020-01", periods=2)}), "'v' of X holds dates"),
        (pd.DataFrame({"v": []}), "X has 0 rows, but y has 2"),
    ],
)
def test_other_refusals(frame, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fit(frame, [1, 2])


def test_indexes_must_agree():
    X, y = pd.DataFrame({"size": SIZE}), pd.Series(PRICE)
    for call in (
        lambda: fit(X, y[::-1]),
        lambda: fit(X, y, weights=y[::-1]),
        lambda: fit(X.to_numpy(), y, weights=y[::-1]),
        lambda: fit({"a": y, "b": y[::-1]}, PRICE),
        lambda: fit(X, y).score(X, y[::-1]),
        lambda: steepest.compute_cost(X, y[::-1], [1], 0),
    ):
        with pytest.raises(ValueError, match=r"indexes of .* disagree"):
            call()


def test_rows_that_do_not_count_bring_no_level(make):
    frame = make({"size": [None, 1.0, *SIZE], "town": ["A", "B", *TOWN]})
    y, weights = [0, 0, *PRICE], [1, 0, *[1] * 8]
    model = fit(frame, y, weights=weights, missing="drop")
    assert_allclose(model.coef, [2, 10, 20])
    assert model.score(frame, y, weights) == pytest.approx(1)
    assert_array_equal(model.predict({"size": None, "town": "A"}), [np.nan])
    with pytest.raises(ValueError, match="level 'B' in row 1"):
        model.score(frame, y)
    with pytest.raises(ValueError, match="y contains inf in row 9"):
        fit(frame, [*y[:9], np.inf], weights=weights, missing="drop")


def test_names_in_warnings():
    with pytest.warns(RankWarning, match="'one' is constant; 'm', 'cm' depend on each other"):
        fit(pl.DataFrame({"m": SIZE, "one": 1, "cm": np.multiply(SIZE, 100)}, strict=False), PRICE)


@pytest.mark.parametrize(
    ("file", "target", "separator"),
    [
        ("housing", "median_house_value", ","),
        ("insurance", "charges", ","),
        ("winequality-red", "quality", ";"),
    ],
)
def test_real_tables(reference_data, file, target, separator):
    table = pd.read_csv(reference_data / "tables" / f"{file}.csv", sep=separator)
    dummies = pd.get_dummies(table.dropna(), drop_first=True, dtype=float)
    y = dummies.pop(target)
    expected = np.linalg.lstsq(dummies.assign(one=1.0), y, rcond=None)[0]
    X = table.drop(columns=target)
    for frame in (X, pl.from_pandas(X), pa.table(X)):
        model = fit(frame, table[target], missing="drop")
        names = [name.replace("[", "_").removesuffix("]") for name in model.feature_names]
        ours = pd.Series(model.coef, names)[dummies.columns]
        assert_allclose([*ours, model.intercept], expected, rtol=1e-7)
        assert model.n_dropped == np.isnan(model.predict(frame)).sum() == len(table) - len(y)


def test_a_rare_level_under_a_polynomial_warns_once(reference_data):
    X = pd.read_csv(reference_data / "tables" / "housing.csv")
    y = X.pop("median_house_value")
    with pytest.warns(RankWarning, match="ISLAND.* rank is 76 of 80") as caught:
        fit(X, y, degree=2, missing="drop")
    assert len(caught) == 1 and str(caught[0].message).count("depend on") == 1


NUMBER_TYPES = ["f8", "f4", "i8", "i4", "i2", "i1", "u1", "u2", "u4", "u8", "?"]


@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize("library", ["pandas", "nullable", "pandas on arrow", "polars"])
def test_short_and_long_frames_are_read_alike(library, gaps, monkeypatch):
    """A short frame is converted in one step, and a long one column by column."""
    from steepest._inputs import frames

    def frame_of(kinds):
        mask = np.array([False, gaps, False])
        values = [np.array([1.1, 0, 100.3]).astype(kind) for kind in kinds]
        table = pa.table({f"x{j}": pa.array(v, mask=mask) for j, v in enumerate(values)})
        if library == "polars":
            return pl.from_arrow(table)
        frame = table.to_pandas(types_mapper=None if library == "pandas" else pd.ArrowDtype)
        return frame.convert_dtypes() if library == "nullable" else frame

    tables = list(map(frame_of, itertools.combinations_with_replacement(NUMBER_TYPES, 2)))
    short = [as_matrix(table) for table in tables]
    monkeypatch.setattr(frames, "_SHORT", 0)
    for whole, table in zip(short, tables, strict=True):
        by_columns = as_matrix(table)
        assert_array_equal(whole.block(), by_columns.block(), str(table.dtypes))
        assert_array_equal(whole.noise(), by_columns.noise(), str(table.dtypes))


def test_large_integers_among_numbers_stay_labels(make, rng):
    x, y = rng.normal(size=(2, 12))
    ids = 2**53 + np.arange(12) // 6
    assert fit("y ~ x + C(k)", make({"x": x, "y": y, "k": ids})).rank == 2


@pytest.mark.parametrize("in_pieces", [False, True])
def test_a_wide_mixed_frame_is_read_as_its_columns_are(in_pieces):
    rng = np.random.default_rng(0)
    draws = {
        "f8": lambda: rng.normal(size=200),
        "f4": lambda: rng.normal(size=200).astype(np.float32),
        "i8": lambda: rng.integers(9, size=200),
        "flag": lambda: rng.random(200) < 0.5,
    }
    columns = {}
    for j in range(9):
        columns |= {f"{kind}_{j}": draw() for kind, draw in draws.items()}
        if j % 4 == 0:
            columns[f"text_{j}"] = rng.choice(["a", "b", "c"], 200)
    frame, y = pd.DataFrame(columns), rng.normal(size=200)
    if in_pieces:
        frame = pd.concat([frame[name] for name in frame], axis=1)
    model, expected = steepest.fit(frame, y), steepest.fit(columns, y)
    assert model.feature_names == expected.feature_names
    assert_allclose(model.coef, expected.coef, rtol=1e-10)
    A = np.column_stack([pd.get_dummies(frame, drop_first=True).to_numpy(float), np.ones(200)])
    fitted = A @ np.linalg.lstsq(A, y, rcond=None)[0]
    assert_allclose(model.predict(frame.iloc[:, ::-1]), fitted, atol=1e-10)


@pytest.mark.parametrize("order", "CF")
def test_rare_gaps_are_left_out(order):
    rng = np.random.default_rng(0)
    X, y = np.asarray(rng.normal(size=(4000, 3)), order=order), rng.normal(size=4000)
    gaps = [0, 1700, 1701, 3999]
    X[gaps, 1] = np.nan
    expected = steepest.fit(np.delete(X, gaps, axis=0), np.delete(y, gaps))
    assert_allclose(steepest.fit(X, y, missing="drop").coef, expected.coef, rtol=1e-12)
