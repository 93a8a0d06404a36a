"""Groups that are awkward in each known way, by every route, against least squares in fractions."""

import dataclasses
import datetime as dt
import functools

import numpy as np
import pandas as pd
import pytest

from tests.differential import oracle
from tests.differential.cases import CONTAINERS
from tests.differential.group_routes import GROUP_ROUTES, KeyedTable
from tests.differential.test_differential import close, observe, same

pytestmark = pytest.mark.filterwarnings("ignore::steepest.RankWarning")

SIZES = {
    "plain": 30,
    "far from the others": 30,
    "one row": 1,
    "two rows": 2,
    "constant": 15,
    "dependent": 15,
    "lacks a level": 15,
    "lacks the reference": 15,
    "weightless": 4,
    "incomplete": 4,
    "keyless": 5,
    "late": 20,
}
# Each gives the key columns for the groups' numbers. These hours run through a repeated one.
FIRST_HOUR = pd.Timestamp("2024-10-26 20:00", tz="Europe/Paris")
KEYS = {
    "text": lambda n: {"shop": pd.array([f"shop {i}" for i in n], "string")},
    "zoned": lambda n: {"hour": FIRST_HOUR + pd.to_timedelta(n, "h")},
    "two": lambda n: {"id": pd.array(2**62 - n // 2, "Int64"), "half": n % 2 / 2},
}
MODELS = {
    "numbers": ([{"x": 1}, {"z": 1}], 1.7e9),
    "category": ([{"x": 1}, {"z": 1}, {"g": 1}], 1.7e9),
    "products": ([{"x": 1}, {"z": 1}, {"g": 1}, {"x": 2}, {"z": 1, "g": 1}], 2.0**20),
}


def hard_table(rng, keys, offset):
    """The last rows bring a new key, and the level that becomes the reference."""
    kind = rng.permutation(np.repeat(list(SIZES)[:-1], list(SIZES.values())[:-1]))
    kind = np.append(kind, ["late"] * SIZES["late"])
    rows = len(kind)
    x, z = np.round(rng.normal(size=(2, rows)) * 32) / 16
    x[kind == "constant"] = 2.5
    z[kind == "dependent"] = -2 * x[kind == "dependent"]
    g = rng.choice(["Elm", "Oak"], rows)
    g[kind == "lacks a level"] = "Elm"
    is_late = (np.arange(rows) > 0.6 * rows) & (rng.random(rows) < 0.5)
    g[is_late & (kind != "lacks the reference")] = "Ash"
    y = np.round(1024 * (100 + x - 3 * z + 5 * (g == "Oak") + rng.normal(size=rows))) / 1024
    x += np.where(kind == "far from the others", 0, offset)
    w = rng.integers(0, 9, rows) / 4
    w[kind == "weightless"], w[np.isin(kind, ["one row", "two rows"])] = 0, 1.5
    y[kind == "incomplete"] = np.nan
    table = pd.DataFrame({"x": x, "z": z, "g": pd.array(g, "string"), "y": y, "w": w})
    for name in table:
        table.loc[rng.choice(np.flatnonzero(kind == "plain")), name] = None
    labels = pd.DataFrame(KEYS[keys](np.array([list(SIZES)[::-1].index(each) for each in kind])))
    labels.iloc[kind == "keyless", 0] = None
    return table.join(labels), list(labels)


def matrix_of(table, feature_names):
    columns = {"x": table.x, "z": table.z, "x^2": table.x**2}
    columns |= {f"g[{level}]": table.g == level for level in ("Elm", "Oak")}
    factors = [[columns[f].to_numpy(float) for f in name.split("*")] for name in feature_names]
    return np.column_stack([np.prod(each, axis=0) for each in factors])


def exact_fit(X, y, weights):
    """The slopes and their errors, with NaN for those left open, the fitted values and the rank."""
    m, p = X.shape
    Z = np.c_[X, np.ones(m)]
    A = oracle.cross_products(np.c_[Z, y], weights)
    pivots = oracle.sweep(A, [p, *range(p)])
    free = [j for j in range(p) if j not in pivots]
    is_open = np.isin(np.arange(p), free) | (A[:p][:, free] != 0).any(axis=1)
    coef = np.where(is_open, np.nan, A[:p, -1].astype(float))
    variance = float(A[-1, -1]) / (m - len(pivots)) if m > len(pivots) else np.nan
    stderr = np.sqrt(np.where(is_open, np.nan, A.diagonal()[:p].astype(float)) * variance)
    return coef, stderr, (oracle.exact(Z[:, pivots]) @ A[pivots, -1]).astype(float), len(pivots) - 1


@functools.cache
def hard_case(keys, model):
    rng = np.random.default_rng([list(KEYS).index(keys), list(MODELS).index(model)])
    terms, offset = MODELS[model]
    table, by = hard_table(rng, keys, offset)
    cuts = (1, 1, 30, 90, len(table) - SIZES["late"])
    held = CONTAINERS[{"text": "polars", "zoned": "pandas", "two": "arrow"}[keys]]
    return KeyedTable(table, "y", by, "w", 0.0, dict(terms=terms, missing="drop"), cuts, held)


def in_utc(key):
    """DuckDB gives times in its own zone, and Python equates no repeated hour across zones."""
    return [each.astimezone(dt.UTC) if isinstance(each, dt.datetime) else each for each in key]


def check(fits, keyed):
    used = ["y", "w", *{name for term in keyed.settings["terms"] for name in term}]
    groups = list(keyed.table.groupby(keyed.by))
    same("the number of fits", len(fits), len(groups))
    for i, (ours, (key, group)) in enumerate(zip(fits, groups, strict=True)):
        same("a key", in_utc(ours if len(key) > 1 else (ours,)), in_utc(key))
        complete = group.dropna(subset=used)
        rows = complete[complete.w > 0]
        same(f"n_rows of {key}", fits.n_rows[i], len(rows))
        if rows.empty:
            assert np.isnan(fits.coef[i]).all()
            continue
        X = matrix_of(rows, fits.feature_names)
        coef, stderr, fitted, rank = exact_fit(X, rows.y.to_numpy(), rows.w.to_numpy())
        model = fits[ours]
        same(f"rank of {key}", fits.rank[i], rank)
        same(f"n_dropped of {key}", model.n_dropped, len(group) - len(complete))
        for found in fits.coef[i], model.coef:
            close(f"coef of {key}", found, coef, 1e-9 * (1 + np.abs(coef)))
        if len(rows) > len(coef):  # none are promised for more features than rows
            for found in fits.stderr[i], model.stderr:
                close(f"stderr of {key}", found, stderr, 1e-9 * stderr)
        # A prediction adds up terms that are as large as the offset.
        rounding = 1e-8 + 100 * np.finfo(float).eps * np.abs(X).max()
        close(f"predictions of {key}", fits.predict(rows), fitted, rounding)


@pytest.mark.parametrize("route", GROUP_ROUTES)
@pytest.mark.parametrize(("keys", "model"), list(zip(KEYS, MODELS, strict=True)))
def test_each_group_gets_the_exact_answer(keys, model, route, backend):
    keyed = hard_case(keys, model)
    fits, warned = observe(GROUP_ROUTES[route], keyed)
    assert "RankWarning" in warned
    check(fits, keyed)


@pytest.mark.parametrize("route", GROUP_ROUTES)
def test_a_null_key_is_refused_unless_it_may_be_dropped(route):
    keyed = hard_case("text", "numbers")
    table = keyed.table.dropna(subset=["x", "z", "y", "w"])
    keyed = dataclasses.replace(keyed, table=table, settings=keyed.settings | {"missing": "raise"})
    with pytest.raises(ValueError, match=r"missing value.*'shop'"):
        GROUP_ROUTES[route](keyed)
