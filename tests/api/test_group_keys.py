"""Keys of every type become the groups that sorting Python's own values gives."""

import datetime as dt

import numpy as np
import pytest

from steepest._inputs.input_table import read_table
from steepest._inputs.key_reading import read_key
from steepest._inputs.row_groups import GroupKeys, read_groups

pd, pl, pa = map(pytest.importorskip, ["pandas", "polars", "pyarrow"])

DAY = dt.datetime(2024, 1, 31)
LEVELS = {
    "integers": [-3, 0, 1, 7],
    "wide": [-(2**63) + 1, 5, 2**62, 2**62 + 1],
    "floats": [-np.inf, -2.5, -1e-300, 0.0, 0.1],
    "text": ["", "10", "9", "a", "é"],
    "booleans": [False, True],
    "dates": [DAY.date() + dt.timedelta(k) for k in (-40000, 0, 1)],
    "times": [DAY + dt.timedelta(seconds=k) for k in (0, 1, 10**6)],
    "zoned": [DAY.replace(tzinfo=dt.UTC) + dt.timedelta(hours=k) for k in (0, 1, 30)],
    "durations": [dt.timedelta(seconds=k) for k in (-1, 0, 5)],
}
HOLDERS = {
    "list": list,
    "array": np.array,
    "pandas": pd.Series,
    "nullable": lambda items: pd.Series(pd.array(items)),
    "categorical": lambda items: pd.Series(items, dtype=object).astype("category"),
    "polars": pl.Series,
    "arrow": lambda items: pa.chunked_array([items]),
}


def rows_of(groups):
    bounds, order = groups.grouping
    rows = np.arange(bounds[-1]) if order is None else order
    return [part.tolist() for part in np.split(rows, bounds[1:-1])]


@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize("kind", LEVELS)
@pytest.mark.parametrize("shuffled", [False, True])
def test_any_key_is_grouped_and_found(kind, holder, shuffled):
    levels = LEVELS[kind]
    codes = np.arange(40) % len(levels)
    codes = np.random.default_rng(0).permutation(codes) if shuffled else np.sort(codes)
    X, by = np.zeros((40, 1)), HOLDERS[holder]([levels[c] for c in codes])
    groups = read_groups(read_table(X), by)
    assert rows_of(groups) == [np.flatnonzero(codes == c).tolist() for c in range(len(levels))]
    assert (groups.grouping.order is not None) == shuffled
    labels = groups.keys[0].labels()
    assert (labels == np.array(levels, labels.dtype)).all()
    assert labels.dtype.kind in dict(zip(LEVELS, [*"iifOb", "MO", *"MOm"], strict=True))[kind]
    loaded = GroupKeys(groups.names, groups.keys)
    assert [loaded.find(level) for level in levels] == list(range(len(levels)))
    assert (
        loaded.match(read_groups(read_table(X), by, "drop")).tolist()
        == groups.codes.tolist()
        == codes.tolist()
    )


@pytest.mark.parametrize("holder", ["list", "nullable", "categorical", "polars", "arrow"])
@pytest.mark.parametrize("kind", LEVELS)
def test_missing_keys(kind, holder):
    low, high = LEVELS[kind][-2:]
    X, by = np.zeros((4, 1)), HOLDERS[holder]([high, None, low, high])
    with pytest.raises(ValueError, match="missing value in row 1"):
        read_groups(read_table(X), by)
    groups = read_groups(read_table(X), by, "drop")
    assert groups.codes.tolist() == [1, -1, 0, 1]
    assert groups.find(high) == 1
    assert rows_of(groups.take_rows(~groups.lacking)) == [[1], [0, 2]]
    assert rows_of(groups.take_rows(np.array([True, False, False, True]))) == [[], [0, 1]]


@pytest.mark.parametrize("frame", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_several_keys_sort_lexicographically(frame):
    rng = np.random.default_rng(1)
    columns = {kind: rng.choice(LEVELS[kind], 300) for kind in ("text", "wide", "floats")}
    rows = list(zip(*(column.tolist() for column in columns.values()), strict=True))
    distinct = sorted(set(rows))
    groups = read_groups(read_table(frame(columns)), list(columns))
    assert list(zip(*(key.labels().tolist() for key in groups.keys), strict=True)) == distinct
    assert groups.codes.tolist() == list(map(distinct.index, rows))
    assert groups.find(distinct[7]) == 7
    new = {name: [label, label] for name, label in zip(columns, distinct[7], strict=True)}
    new["wide"][1] = 6
    assert groups.match(
        read_groups(read_table(frame(new)), list(groups.names), "drop")
    ).tolist() == [7, -1]


def test_look_ups_cross_types_but_round_nothing():
    numbers = GroupKeys(("id",), (read_key([7, 2**62 + 1]),))
    assert numbers.find(7.0) == 0
    assert numbers.match(
        read_groups(read_table({"id": [7.5, 7.0, None]}), "id", "drop")
    ).tolist() == [-1, 0, -1]
    for absent in (7.5, float(2**62), None, "seven", (7, 7)):
        with pytest.raises(KeyError):
            numbers.find(absent)
    days = GroupKeys(("day",), (read_key(np.array(["2024-01-30", "2024-01-31"], "M8[ns]")),))
    assert days.find("2024-01-31") == days.find(DAY.date()) == days.find(pd.Timestamp(DAY)) == 1


@pytest.mark.parametrize(
    "by",
    [
        np.array([0.0, 1.0, -0.0], "f4"),
        np.array([1, 2**64 - 1, 1], "u8"),
        np.array([1, 256, 1], ">i8"),
        np.array([b"a", b"b", b"a"]),
        pd.Series(pd.Categorical(["z", "a", "z"], ["z", "unused", "a"])),
        pl.Series(["z", "a", "z"], dtype=pl.Enum(["z", "unused", "a"])),
        [1, "a", 1],
    ],
)
def test_unusual_keys(by):
    assert rows_of(read_groups(read_table(np.zeros((3, 1))), by)) == [[0, 2], [1]]


def test_labels_that_share_a_hash_stay_apart(monkeypatch):
    monkeypatch.setattr(pl.Series, "hash", lambda self: pl.Series([0] * len(self)))
    assert rows_of(read_groups(read_table(np.zeros((3, 1))), pl.Series(["a", "b", "a"]))) == [
        [0, 2],
        [1],
    ]
