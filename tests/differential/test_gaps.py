"""On a long table too, missing="drop" gives the answer of the complete rows, and copies none."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import steepest

pytestmark = pytest.mark.usefixtures("backend")

HOLDERS = {
    "rows": np.asarray,
    "columns": np.asfortranarray,
    "nullable": lambda X: pd.DataFrame(X).astype("Float64"),
    "polars": lambda X: pl.DataFrame(X).fill_nan(None),
    "arrow": lambda X: pa.table(
        {f"x{j}": pa.array(x, from_pandas=True) for j, x in enumerate(X.T)}
    ),
}


def with_gaps(rng, rows, width):
    """The rows that lack a value hold infinities and huge numbers too."""
    X, weights = rng.normal(5, 1, (rows, width)), rng.uniform(1, 2, rows)
    y = X.sum(axis=1) + rng.normal(size=rows)
    gap = rng.integers(100, size=rows)
    X[gap == 0, 0], y[gap == 1], X[gap == 2, -1], weights[gap == 2] = (np.nan,) * 4
    X[gap == 0, 1], X[gap == 1, 1], y[gap == 2] = np.inf, 1e300, -np.inf
    return X, y, weights, gap > 2


@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize("shape", [(50_001, 3), (6001, 27), (2001, 70)])
@pytest.mark.parametrize("weighted", [False, True])
def test_the_answer_is_that_of_the_complete_rows(rng, holder, shape, weighted):
    X, y, weights, kept = with_gaps(rng, *shape)
    roots = np.sqrt(weights[kept]) if weighted else np.ones(kept.sum())
    A = np.c_[X[kept], np.ones(len(roots))] * roots[:, None]
    theta, squares, *_ = np.linalg.lstsq(A, y[kept] * roots, rcond=None)
    table, weights = HOLDERS[holder](X), weights if weighted else None
    fitted = steepest.fit(table, y, weights=weights, missing="drop")
    streamed = steepest.Accumulator(missing="drop").update(table, y, weights).fit()
    for model in fitted, streamed:
        assert model.n_dropped == np.sum(~kept)
        assert_allclose(np.append(model.coef, model.intercept), theta, 0, 1e-10)
        assert_allclose(model.sigma**2, squares[0] / (len(A) - len(theta)), 1e-10)


@pytest.mark.parametrize("options", [{}, {"lasso": 0.01}, {"method": "cg"}, {"degree": 2}])
def test_other_solvers_and_refinement_skip_the_same_rows(rng, options):
    X, y, _, kept = with_gaps(rng, 50_000, 3)
    X[kept, 2] = X[kept, 0] + 0.03 * X[kept, 2]
    X[y != y, 2] = 0
    Y = np.c_[y, 2 * y]
    ours = steepest.fit(X, Y, missing="drop", **options)
    expected = steepest.fit(X[kept], Y[kept], **options)
    assert_allclose(ours.predict(X[kept]), expected.predict(X[kept]), 1e-8)


def test_errors_name_the_row_as_the_user_counts(rng):
    X, y, weights, kept = with_gaps(rng, 50_000, 3)
    row = np.flatnonzero(kept)[-7]
    weights[row] = -1
    with pytest.raises(ValueError, match=f"row {row} has -1"):
        steepest.fit(X, y, weights=weights, missing="drop")
    weights[row], X[row, 1] = 0, np.inf
    with pytest.raises(ValueError, match=f"inf in row {row}"):
        steepest.fit(X, y, weights=np.nan_to_num(weights), missing="drop")


def test_the_rows_are_not_copied(rng):
    X, y, _, _ = with_gaps(rng, 200_000, 16)
    steepest.fit(X, y, missing="drop")
    tracemalloc.start()
    steepest.fit(X, y, missing="drop")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 3


@pytest.mark.parametrize("formula", ["y ~ a + b + g", "y ~ a * g + b", "y ~ a + b | g", "y ~ g"])
def test_numbers_beside_a_category_keep_in_step(rng, formula):
    X, y, _, _ = with_gaps(rng, 20_000, 3)
    labels = pd.Categorical.from_codes(rng.integers(-1, 12, len(y)), list("abcdefghijkl"))
    table = pd.DataFrame({"a": X[:, 0], "b": X[:, 2], "g": labels, "y": np.where(y < 0, np.nan, y)})
    complete = table.dropna(subset=[name for name in table if name in formula])
    ours = steepest.fit(formula, table, missing="drop")
    expected = steepest.fit(formula, complete)
    assert_allclose(ours.coef, expected.coef, 0, 1e-10)
    assert_allclose(ours.score(table, "y"), expected.score(complete, "y"), 0, 1e-10)
    assert_allclose(ours.robust(table, "y").stderr, expected.robust(complete, "y").stderr, 1e-9)


@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize("targets", [1, 2])
def test_the_score_is_that_of_the_complete_rows(rng, holder, targets):
    X, y, _, kept = with_gaps(rng, 60_000, 3)
    Y = np.c_[y, y + rng.normal(size=len(y))][:, :targets]
    table = HOLDERS[holder](X)
    model = steepest.fit(table, Y, missing="drop", lasso=0.05)
    residuals = Y[kept] - X[kept] @ model.coef.T - model.intercept
    expected = np.mean(1 - np.mean(residuals**2, axis=0) / Y[kept].var(axis=0))
    assert model.score(table, Y) == pytest.approx(expected, rel=1e-12)
    row = np.flatnonzero(kept)[-7]
    X[row, 1] = np.inf
    for call in (lambda X: model.score(X, Y)), model.predict:
        with pytest.raises(ValueError, match="inf in row"):
            call(HOLDERS[holder](X))
    with pytest.raises(ValueError, match="no rows"):
        model.score(table, Y * np.nan)


def test_an_undefined_value_in_an_incomplete_row_spoils_no_score():
    table = {"x": [1, 2, 3, 4, np.nan, -1], "y": [1, 3, 2, 5, -1, np.nan]}
    for formula in "log(y) ~ x", "y ~ log(x)":
        model = steepest.fit(formula, table, missing="drop")
        assert model.score(table) == pytest.approx(model.r2, rel=1e-12)
