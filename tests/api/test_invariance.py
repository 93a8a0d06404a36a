"""An answer depends on the table, and not on the order of its parts or on how it is held."""

import datetime as dt
import itertools
import pickle
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from numpy.testing import assert_allclose

import steepest

pd, pl, pa = map(pytest.importorskip, ["pandas", "polars", "pyarrow"])

pytestmark = pytest.mark.filterwarnings("ignore:The two-way clustered covariance")

ROWS = 240
TOKYO, YORK = ZoneInfo("Asia/Tokyo"), ZoneInfo("America/New_York")
TOWNS, SHOPS = ["Ash", "Ely", "Érd"], [3, 10, 2**40, -7]
# Two of these read 01:30 on the clocks of New York, which went back in between.
TIMES = [dt.datetime(2024, 11, 3, hour, 30, tzinfo=dt.UTC) for hour in (4, 5, 6, 20)]


def make_table():
    rng = np.random.default_rng(0)
    town, shop, time = (rng.integers(len(each), size=ROWS) for each in (TOWNS, SHOPS, TIMES))
    x, z, noise = rng.normal(size=(3, ROWS))
    return {
        "x": x.tolist(),
        "town": [TOWNS[k] for k in town],
        "z": z.tolist(),
        "shop": [SHOPS[k] for k in shop],
        "time": [TIMES[k] for k in time],
        "y": (x * (1 + town) - z + shop + time**2 + noise).tolist(),
    }


def in_zone(table, zone):
    return table | {"time": [time.astimezone(zone) for time in table["time"]]}


def as_pandas(table, town, shop, zone, unit):
    frame = pd.DataFrame(table).astype({"town": town, "shop": shop})
    return frame.assign(time=frame["time"].dt.tz_convert(zone).dt.as_unit(unit))


def as_polars(table, town, shop, zone, unit):
    time = pl.col("time").dt.convert_time_zone(zone).dt.cast_time_unit(unit)
    return pl.DataFrame(table).with_columns(time).cast({"town": town, "shop": shop})


def as_dictionaries(table):
    """Two chunks, each with dictionaries of its own that repeat their values and hold a null."""

    def encoded(values):
        return pa.DictionaryArray.from_arrays(np.arange(len(values)) + 1, pa.array([None, *values]))

    labels = {
        name: pa.chunked_array([encoded(table[name][:9]), encoded(table[name][9:])])
        for name in ("town", "shop", "time")
    }
    return pa.table(table | labels)


HOLDERS = {
    "lists": lambda t: in_zone(t, YORK),
    "arrays": lambda t: {name: np.array(column) for name, column in in_zone(t, TOKYO).items()},
    "pandas objects": lambda t: pd.DataFrame(in_zone(t, YORK), dtype=object),
    "pandas": lambda t: as_pandas(t, "string", float, "Asia/Tokyo", "ns"),
    "pandas nullable": lambda t: as_pandas(t, "string[pyarrow]", "Int64", "America/New_York", "s"),
    "pandas categorical": lambda t: as_pandas(t, "category", "category", "-03:30", "ms").astype(
        {"time": "category"}
    ),
    "pandas on arrow": lambda t: pa.table(t).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": lambda t: as_polars(t, pl.String, pl.Int64, "America/New_York", "ns"),
    "polars categorical": lambda t: as_polars(t, pl.Categorical, pl.Float64, "UTC", "ms"),
    "polars enum": lambda t: as_polars(
        t, pl.Enum([*TOWNS, "Unused"]), pl.Int64, "Asia/Tokyo", "us"
    ),
    "arrow": lambda t: pa.table(in_zone(t, TOKYO)),
    "arrow dictionaries": as_dictionaries,
}
TABLE = make_table()
DUMMIES = "y ~ x * town + z + C(shop) + C(time)"
FITS = {
    "dummies": lambda data: steepest.fit(DUMMIES, data),
    "absorbed": lambda data: steepest.fit("y ~ x + z | town + shop + time", data),
    "groups": lambda data: steepest.fit_groups("y ~ x + z", data, by=["time", "town"]),
    "shops": lambda data: steepest.fit_groups("y ~ x + town", data, by="shop"),
}


def rows_of(table, rows):
    return {name: [column[i] for i in rows] for name, column in table.items()}


def shuffled(table, seed):
    rng = np.random.default_rng(seed)
    columns = {str(name): table[name] for name in rng.permutation(list(table))}
    return rows_of(columns, rng.permutation(ROWS))


def answers(data):
    found = {}
    for name, fit in FITS.items():
        result = fit(data)
        found[name] = np.append(result.coef, result.stderr)
    plain, absorbed = steepest.fit("y ~ x + z", data), FITS["absorbed"](data)
    for key in ("town", "shop", "time"):
        found[f"effects of {key}"] = absorbed.effects[key]["effect"]
        found[f"clusters by {key}"] = plain.robust(data, cluster=key).stderr
        chosen = steepest.cross_validate("y ~ x + z", data, ridge=[0.1, 10], folds=key)
        found[f"folds by {key}"] = chosen.errors
    found["two ways"] = absorbed.robust(data, cluster=["shop", "time"]).stderr
    return found


@pytest.fixture(scope="module")
def expected():
    return answers(TABLE)


@pytest.mark.usefixtures("backend")
@pytest.mark.parametrize(("seed", "holder"), list(enumerate(HOLDERS)))
def test_any_holder_in_any_order_gives_the_same_answers(expected, seed, holder):
    for name, found in answers(HOLDERS[holder](shuffled(TABLE, seed))).items():
        assert_allclose(found, expected[name], rtol=1e-8, atol=1e-10, err_msg=name)


@pytest.fixture(scope="module")
def held():
    return {name: hold(TABLE) for name, hold in HOLDERS.items()}


@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize("kind", FITS)
def test_a_saved_fit_predicts_from_any_other_holder(held, kind, holder):
    expected = FITS[kind](TABLE).predict(TABLE)
    result = pickle.loads(pickle.dumps(FITS[kind](held[holder])))
    for name, data in held.items():
        assert_allclose(result.predict(data), expected, atol=1e-8, err_msg=name)


def test_the_order_of_terms_and_of_absorbed_categories():
    first = steepest.fit(DUMMIES, TABLE)
    coef = dict(zip(first.feature_names, first.coef, strict=True))
    for terms in itertools.permutations(["x * town", "z", "C(shop)", "C(time)"]):
        model = steepest.fit(f"y ~ {' + '.join(terms)}", TABLE)
        assert_allclose(model.coef, [coef[name] for name in model.feature_names], atol=1e-10)
    dummies = steepest.fit("y ~ x + z + town + C(shop) + C(time)", TABLE)
    clustered = FITS["absorbed"](TABLE).robust(TABLE, cluster=["shop", "town"]).stderr
    for absorb in itertools.permutations(["town", "shop", "time"]):
        model = steepest.fit("y ~ z + x", TABLE, absorb=list(absorb))
        assert_allclose(model.stderr[::-1], dummies.stderr[:2], rtol=1e-8)
        assert_allclose(model.predict(TABLE), dummies.predict(TABLE), atol=1e-8)
        robust = model.robust(TABLE, cluster=["town", "shop"])
        assert_allclose(robust.stderr[::-1], clustered, rtol=1e-8)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("sorted_by", ["x", "time"])
def test_a_stream_whose_chunks_are_held_in_different_ways(seed, sorted_by):
    rng = np.random.default_rng(seed)
    parts = np.array_split(np.argsort(TABLE[sorted_by]), len(HOLDERS))
    pairs = zip(rng.permutation(list(HOLDERS)), parts, strict=True)
    chunks = [HOLDERS[holder](rows_of(TABLE, rows)) for holder, rows in pairs]
    updated, merged = steepest.Accumulator(formula=DUMMIES), steepest.Accumulator(formula=DUMMIES)
    for k in rng.permutation(len(chunks)):
        updated.update(chunks[k])
        merged.merge(steepest.Accumulator(formula=DUMMIES).update(chunks[k]))
    expected = steepest.fit(DUMMIES, TABLE)
    for model in (updated.fit(), merged.fit()):
        assert_allclose(model.coef, expected.coef, atol=1e-9)
        assert_allclose(model.predict(TABLE), expected.predict(TABLE), atol=1e-9)
