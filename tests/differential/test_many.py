"""Drawn problems, as one group among others and as one window, must get the oracle's answer."""

import dataclasses
import os
import pickle

import numpy as np
import pytest

import steepest
from tests.differential.cases import CONTAINERS, draw
from tests.differential.group_routes import GROUP_ROUTES, KeyedTable
from tests.differential.routes import ROUTES, Route
from tests.differential.test_differential import SEEDS, Comparison, check_refusal, close, same

pytestmark = pytest.mark.filterwarnings(
    "ignore::steepest.RankWarning", "ignore:.* for every target"
)


def arguments(case, rows):
    """Some of the case's rows again, which bring no new level, and then the case itself."""
    X, y, weights = case.data(np.append(rows, np.arange(case.rows)))
    return dict(X=X, y=y, weights=weights, ridge=case.ridge, **case.settings)


def as_group(case):
    by = np.repeat([7, 3], [4, case.rows])
    return steepest.fit_groups(by=by, **arguments(case, np.arange(4))), 0


def as_window(case):
    given = arguments(case, np.arange(4))
    if case.targets and case.missing == "drop":  # the oracle fits all targets on the same rows
        given["y"][np.isnan(given["y"]).any(axis=1)] = np.nan
    min_rows = 1 if case.flaw else case.counted.sum()
    return steepest.fit_rolling(window=case.rows, min_rows=min_rows, **given), -1


def as_window_of_time(case):
    """The earliest rows come last in the data, and the case's own have tied and uneven times."""
    X, y, weights = case.data(np.append(np.arange(case.rows), np.arange(4)))
    if case.targets and case.missing == "drop":
        y[np.isnan(y).any(axis=1)] = np.nan
    hours = np.append(np.arange(case.rows) ** 2 * 24 // case.rows**2, [-40] * 4)
    on = np.datetime64("2024-01-01T00") + hours.astype("m8[h]")
    options = dict(on=on, weights=weights, ridge=case.ridge, min_rows=case.counted.sum())
    return steepest.fit_rolling(X, y, "1D", **options, **case.settings), case.rows - 1


@pytest.mark.parametrize("seed", SEEDS if "STEEPEST_SEEDS" in os.environ else SEEDS[:36])
def test_both_calls_agree_with_the_oracle(seed):
    check_many(draw(seed))


def check_many(case):
    if case.flaw:
        for send in as_group, as_window:
            check_refusal(case, Route(send))
        return
    comparison = Comparison(case)
    for backend in "native", "numpy":
        for send in as_group, as_window, as_window_of_time:
            with steepest.config(backend=backend):
                check_fit(comparison, ROUTES["fit"], *send(case))


def sound_seeds(seeds):
    """A flaw may be a missing y, which is none for `fit_targets`."""
    return [seed for seed in seeds if not draw(seed).flaw]


@pytest.mark.parametrize(
    "seed", sound_seeds(SEEDS if "STEEPEST_SEEDS" in os.environ else SEEDS[:20])
)
def test_a_target_with_gaps_agrees_with_the_oracle(seed):
    """The case's own rows follow four in which only another target is present."""
    case = draw(seed)
    several = case.y.reshape(case.rows, -1)
    y = np.where(np.isnan(several).any(axis=1), np.nan, several[:, 0])
    case = dataclasses.replace(case, y=y, targets=None)
    given, comparison = arguments(case, np.flatnonzero(case.counted)[:4]), Comparison(case)
    y = given.pop("y")
    Y = np.column_stack([y + 1, y])
    Y[: len(y) - case.rows, 1] = np.nan
    for backend in "native", "numpy":
        with steepest.config(backend=backend):
            check_fit(
                comparison, ROUTES["fit"], steepest.fit_targets(Y=Y, **given), 1, of_targets=True
            )


def check_fit(comparison, route, fits, i, of_targets=False):
    case, answer, tolerance = comparison.case, comparison.answer, comparison.tolerance(route)
    key, rows = fits.keys[i], comparison.rows
    saved = pickle.loads(pickle.dumps(fits))[key]
    predicted = saved.predict(rows)
    if not fits.is_rolling:
        comparison.check_numbers(route, saved.coef, predicted)
        by = np.full(len(predicted), key)
        predicted = fits.predict(rows)[:, i] if of_targets else fits.predict(rows, by=by)
    comparison.check_numbers(route, fits.coef[i], predicted)
    same("feature_names", fits.feature_names, comparison.model.feature_names)
    same("n_rows", set(np.ravel(fits.n_rows[i])), {case.counted.sum()})
    is_gap = np.isnan(case.y) if of_targets else np.False_  # which is no row of that target
    same("n_dropped", saved.n_dropped, (~case.complete & ~is_gap).sum())
    same(
        "rank", set(np.ravel(fits.rank[i])), {comparison.model.rank if case.ridge else answer.rank}
    )
    close("r2", fits.r2[i], answer.r2, tolerance * (1 + np.abs(answer.r2)))
    stderr = answer.stderr
    if np.isnan(comparison.model.stderr).all():
        stderr = np.nan * stderr  # none are promised for more features than rows
    for found in fits.stderr[i], saved.stderr, fits[key].stderr:
        close("stderr", found, stderr, 10 * tolerance * stderr)
    for model in saved, fits[key]:
        for name in "sigma", "tvalues", "pvalues":
            found, expected = np.ravel(getattr(fits, name)[i]), np.ravel(getattr(model, name))
            close(name, found, expected, 100 * np.max(tolerance) * (1 + np.abs(expected)))


def as_keyed_table(case):
    """As `as_group` arranges it, with everything in one table."""
    rows = np.append(np.arange(4), np.arange(case.rows))
    table = case.typed(case.table.iloc[rows]).reset_index(drop=True)
    y = [f"y{j}" for j in range(case.targets or 1)]
    table[y] = case.y.reshape(case.rows, -1)[rows]
    table["key"] = np.repeat([7, 3], [4, case.rows])
    weights = None if case.weights is None else "w"
    if weights:
        table[weights] = case.weights[rows]
    y, held = y if case.targets else y[0], CONTAINERS[case.container]
    return KeyedTable(table, y, "key", weights, case.ridge, case.settings, case.cuts, held)


@pytest.mark.parametrize("seed", SEEDS if "STEEPEST_SEEDS" in os.environ else SEEDS[:10])
def test_groups_in_chunks_agree_with_the_oracle(seed):
    case = draw(seed)
    if case.container == "array":  # the keys need a named column
        case = dataclasses.replace(case, container="dict")
    keyed, comparison = as_keyed_table(case), None if case.flaw else Comparison(case)
    for name, send in GROUP_ROUTES.items():
        if "parquet" in name and {"integers", "declared"} & set(case.kinds.values()):
            continue  # the engines do not restore these categorical types
        for backend in "native", "numpy":
            try:
                with steepest.config(backend=backend):
                    if case.flaw:
                        check_refusal(case, Route(lambda _, send=send: send(keyed)))
                    else:
                        check_fit(comparison, Route(send, one_pass=True), send(keyed), 0)
            except Exception as error:
                error.add_note(f"by the route {name} on {backend}:\n{case}")
                raise
