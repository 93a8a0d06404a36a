"""Z-score a table's features, run gradient descent and predict, beside the same job in numpy.

FILE is a table with the target last, and perhaps a header line. A column of text is a category, as
in steepest.fit. Without FILE, the table is scikit-learn's unscaled diabetes data.
"""

import argparse
import math
import os
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

import steepest

Array = NDArray[np.float64]
Table = tuple[Array, Array, list[str]]  # features, target, and the names of all columns

LAB_ALPHA, LAB_STEPS = 0.1, 1000
MOST_STEPS = 1_000_000  # unless more are asked for
TOLERANCE = 1e-10  # the share of the first error in w at which descent has converged
SEPARATORS = {"tab": "\t", "space": r"\s+"}
LAYOUT_OPTIONS = "--sep, --decimal, --header, --row-names and --skip-rows"


def with_steepest(X: Array, y: Array, alpha: float, steps: int) -> tuple[Array, float, Array]:
    Z, _, _ = steepest.zscore_normalize_features(X)
    w, b, _ = steepest.gradient_descent(
        Z, y, np.zeros(X.shape[1]), 0.0, alpha=alpha, num_iters=steps, verbose=False
    )
    return w, b, steepest.predict(Z, w, b)


def with_numpy(X: Array, y: Array, alpha: float, steps: int) -> tuple[Array, float, Array]:
    Z = (X - X.mean(axis=0)) / np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), np.inf)
    w, b, history = np.zeros(X.shape[1]), 0.0, []
    errors = -y
    for _ in range(steps):
        w = w - alpha / len(y) * (errors @ Z)
        b = b - alpha / len(y) * errors.sum()
        errors = Z @ w + b - y
        history.append(errors @ errors / (2 * len(y)))
    return w, b, Z @ w + b


def read_table(options: argparse.Namespace) -> Table:
    read = partial(
        pd.read_csv,
        options.file,
        sep=SEPARATORS.get(options.sep, options.sep),
        decimal=options.decimal,
        encoding=options.encoding,
        skiprows=options.skip_rows,
        skipinitialspace=True,
        low_memory=False,
    )
    first = read(header=None, nrows=1).iloc[0].dropna()
    if len(first) < 2:
        raise ValueError(
            "there must be at least two columns: features, then the target. Name the separator "
            "with --sep, or pass over a title with --skip-rows"
        )
    header = is_header(first) if options.header is None else options.header
    frame = read(header=0 if header else None, index_col=0 if options.row_names else None)
    if not options.row_names and (
        not frame.index.equals(pd.RangeIndex(len(frame))) or frame.columns[0] == "Unnamed: 0"
    ):
        raise ValueError("the header lacks a name; pass --row-names if the first column has those")

    # Spreadsheets leave empty rows, and empty columns without a name.
    unnamed = frame.columns.astype(str).str.startswith("Unnamed: " if header else "")
    frame = frame.loc[:, ~(unnamed & frame.isna().all())].dropna(how="all")
    if min(frame.shape) < 2:
        raise ValueError("there must be at least two rows and two columns")
    names = [str(name).strip() for name in frame.columns]
    if not header:
        names = [*(f"x{j}" for j in range(len(names) - 1)), "y"]
    *features, target = (frame.iloc[:, j].rename(name) for j, name in enumerate(names))
    y = as_numbers(target, options.decimal)
    if y.isna().all() and target.notna().any():
        raise ValueError(
            f"the last column, {target.name}, is the target, but holds no number like "
            f"1234{options.decimal}5; see {LAYOUT_OPTIONS}"
        )
    y = checked(target, y, options.decimal)
    X = pd.concat([encode(column, y, options.decimal) for column in features], axis=1)
    if X.empty:
        raise ValueError("there are no features, since each column of text has only one level")
    return X.to_numpy(float), y.to_numpy(float), [*X.columns, names[-1]]


def is_header(first: pd.Series) -> bool:
    numbers = pd.to_numeric(first, errors="coerce").to_numpy(float)
    if numbers[0] % 1 == 0 and (np.diff(numbers) == 1).all():  # as column numbers and years do
        raise ValueError(
            f"the first line counts up from {numbers[0]:g}; pass --header if it names the "
            "columns, or --no-header if it is data"
        )
    return bool(np.isnan(numbers).all())


def as_numbers(column: pd.Series, decimal: str) -> pd.Series:
    """With NaN for each cell that holds no number."""
    if pd.api.types.is_numeric_dtype(column) or pd.api.types.infer_dtype(column) == "boolean":
        return column.astype(float)
    marks = str.maketrans(decimal + ".", "." + decimal)
    return pd.to_numeric(column.astype(str).str.translate(marks), errors="coerce")


def checked(column: pd.Series, numbers: pd.Series, decimal: str) -> pd.Series:
    """The column's numbers, if every cell holds a finite one."""
    check_present(column)
    if len(bad := np.flatnonzero(~np.isfinite(numbers))):
        raise ValueError(
            f"{place(column, bad[0])}: {str(column.iloc[bad[0]])!r:.40} is no number like "
            f"1234{decimal}5; see {LAYOUT_OPTIONS}"
        )
    return numbers


def check_present(column: pd.Series) -> None:
    if len(gaps := np.flatnonzero(column.isna())):
        raise ValueError(
            f"{place(column, gaps[0])}: the value is missing (an empty cell, or a word such as NA "
            "or None)"
        )


def place(column: pd.Series, row: int) -> str:
    return f"row {row + 1} of the data, column {column.name}"


def encode(column: pd.Series, y: pd.Series, decimal: str) -> pd.DataFrame:
    """A feature's numbers or, if it is mostly text, a column of 0 and 1 for all levels but one."""
    numbers = as_numbers(column, decimal)
    if numbers.notna().mean() >= 0.5:
        return checked(column, numbers, decimal).to_frame()
    check_present(column)
    # An accent can be stored with its letter or after it, and both are one level.
    labels = column.astype(str).str.normalize("NFKC").str.strip().replace("", None)
    check_present(labels)
    if labels.nunique() == 1:
        return pd.DataFrame(index=labels.index)
    try:  # fit chooses the levels, and refuses dates, identifiers and numbers such as "$18"
        model = steepest.fit(labels.to_frame(), y.to_numpy())
    except (TypeError, ValueError) as error:
        raise ValueError(f"{error}. See also {LAYOUT_OPTIONS}") from None
    dummies = pd.get_dummies(labels).rename(columns=lambda level: f"{column.name}[{level}]")
    return dummies[list(model.feature_names)]


def diabetes() -> Table:
    try:
        from sklearn.datasets import load_diabetes
    except ImportError:
        raise ValueError("it comes with scikit-learn: install that, or name a FILE") from None
    data = load_diabetes(scaled=False)
    return data.data, data.target, [*data.feature_names, "progression"]


def curvatures(Z: Array) -> Array:
    """The cost's eigenvalues λ, less the zeros of redundant columns. The intercept's is 1."""
    singular = np.linalg.svd(Z, compute_uv=False)
    noise = singular[0] * max(Z.shape) * np.finfo(float).eps
    return np.append(singular[singular > noise] ** 2 / len(Z), 1)


def stable_alpha(curvature: Array) -> float:
    """The lab's rate, unless the features are so correlated that it nears the limit of 2 / λ."""
    return LAB_ALPHA if LAB_ALPHA * curvature.max() < 1.9 else 1 / curvature.max()


def steps_to_converge(curvature: Array, alpha: float) -> float:
    """Each step multiplies the error along an eigenvector by 1 - alpha λ."""
    slowest = max(np.abs(1 - alpha * curvature).max(), TOLERANCE)
    return math.ceil(math.log(TOLERANCE) / math.log(slowest)) if slowest < 1 else math.inf


def best_time(job: Callable[[], object]) -> float:
    """The best of up to five runs, or of as many as fit in a second."""
    times: list[float] = []
    while len(times) < 5 and sum(times) < 1:
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times)


def report(table: Table, alpha: float | None, steps: int | None) -> None:
    X, y, names = table
    Z, mu, sigma = steepest.zscore_normalize_features(X)
    curvature = curvatures(Z)
    alpha = stable_alpha(curvature) if alpha is None else alpha
    needed = steps_to_converge(curvature, alpha)
    steps = steps or int(min(needed, MOST_STEPS))
    w, b, predictions = with_steepest(X, y, alpha, steps)

    print(f"{len(y):,} rows, {len(w):,} features, target {names[-1]}")
    verdict = "converged" if steps >= needed else f"NOT converged, which takes {needed:,} steps"
    print(f"{steps:,} steps at alpha {alpha:.3g}: {verdict}\n")
    width = max(map(len, [*names[:-1], "intercept"]))
    print(f"{'':{width}} {'z-scored':>14} {'original units':>16}")
    rows = [*zip(names[:-1], w, w / sigma, strict=True), ("intercept", b, b - mu @ (w / sigma))]
    for name, scaled, original in rows:
        print(f"{name:{width}} {scaled:14.8g} {original:16.8g}")
    print(f"\ncost {steepest.compute_cost(Z, y, w, b):.8g}")
    print(f"first row: predicted {predictions[0]:.6g}, actual {y[0]:.6g}\n")

    info = steepest.backend_info()
    details = f" ({info.isa}, threads: {info.threads})" if info.isa else ""
    print(f"backend   {info.backend}{details}")
    timed = min(steps, LAB_STEPS)
    ours = best_time(lambda: with_steepest(X, y, alpha, timed))
    theirs = best_time(lambda: with_numpy(X, y, alpha, timed))
    print(f"steepest  {ours * 1e3:.3f} ms to scale, take {timed:,} steps and predict")
    print(f"numpy     {theirs * 1e3:.3f} ms ({theirs / ours:.1f} times as long)")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("file", nargs="?", type=Path, metavar="FILE")
    add("--sep", default=",", help="the separator: a character, tab or space (a comma)")
    add("--decimal", default=".", choices=".,", metavar="MARK", help="the decimal mark (a point)")
    add("--encoding", default="utf-8", help="such as cp1252 or utf-16 (utf-8)")
    add("--skip-rows", type=int, default=0, metavar="N", help="skip the first N lines")
    add(
        "--header",
        action=argparse.BooleanOptionalAction,
        help="whether the first line names the columns (it does if it holds no number)",
    )
    add("--row-names", action="store_true", help="the first column only labels the rows")
    add("--alpha", type=float, help="the learning rate (0.1 where that is stable)")
    add("--steps", type=int, help="the number of steps (enough to converge, up to a million)")
    options = parser.parse_args()
    if options.skip_rows < 0 or (options.steps is not None and options.steps < 1):
        parser.error("--skip-rows must be at least 0, and --steps at least 1")
    if options.skip_rows and not options.file:
        parser.error("--skip-rows needs a FILE")
    if len(options.sep) != 1 and options.sep not in SEPARATORS:
        parser.error("--sep must be one character, or the word tab or space")
    if options.sep == options.decimal:
        parser.error("--sep and --decimal must differ")
    return options


def main() -> None:
    options = parse_options()
    source = options.file or "the diabetes table"
    try:
        table = read_table(options) if options.file else diabetes()
    except UnicodeError:
        sys.exit(f"{source}: this is not {options.encoding} text; name its --encoding")
    except OSError as error:
        sys.exit(f"{source}: {error.strerror or error}")
    except pd.errors.ParserError as error:
        sys.exit(f"{source}: {str(error).strip()}; see --sep and --skip-rows")
    except (ValueError, LookupError) as error:
        sys.exit(f"{source}: {error}")
    try:
        report(table, options.alpha, options.steps)
        sys.stdout.flush()
    except (ValueError, OverflowError) as error:
        sys.exit(f"{source}: {error}")
    except BrokenPipeError:  # the reader has seen enough; Python must not flush to it again
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


if __name__ == "__main__":
    main()
