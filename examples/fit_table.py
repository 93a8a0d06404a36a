"""Z-score a table's features, run gradient descent and predict, beside the same job in numpy.

FILE holds numbers separated by commas, semicolons or white space, with the target last and
perhaps a header line. Without FILE, the table is scikit-learn's unscaled diabetes data.
"""

import argparse
import csv
import math
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import steepest

Array = NDArray[np.float64]
Table = tuple[Array, Array, list[str]]  # features, target, and the names of all columns

LAB_ALPHA = 0.1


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


def read_table(path: Path, skip_rows: int) -> Table:
    lines = path.read_text(encoding="utf-8-sig").split("\n")
    numbered = [(at, line) for at, line in enumerate(lines, 1) if at > skip_rows and line.strip()]
    sample = numbered[len(numbered) // 2][1] if numbered else ""
    delimiter = next((mark for mark in ";\t," if mark in sample.strip()), None)
    rows = [(at, cells) for at, line in numbered if (cells := split(line, delimiter))]
    header = rows.pop(0)[1] if rows and not any(map(is_number, rows[0][1])) else []
    if len(rows) < 2:
        raise ValueError("there must be at least two rows of numbers")

    width = len(rows[0][1])
    for at, cells in rows:
        for column, cell in enumerate(cells, 1):
            if not is_number(cell) or not math.isfinite(float(cell)):
                hint = "write numbers like 1234.5"
                if at == rows[0][0] and not any(map(is_number, cells)):
                    hint += f", or pass --skip-rows {at} if the table starts further down"
                raise ValueError(f"line {at}, column {column}: {cell!r:.40} is no number; {hint}")
        if len(cells) != width:
            raise ValueError(
                f"line {at} has {len(cells)} numbers, but line {rows[0][0]} has {width}"
            )
    if width < 2:
        raise ValueError("there must be at least two columns: features, then the target")
    if header and delimiter and (len(header) != width or not all(header)):
        raise ValueError(
            f"the header must name each of the {width} columns; remove any column of row "
            "numbers, or leave the header out with --skip-rows"
        )
    names = header if len(header) == width else [*(f"x{j}" for j in range(width - 1)), "y"]
    table = np.array([cells for _, cells in rows], float)
    return table[:, :-1].copy(), table[:, -1].copy(), names


def split(line: str, delimiter: str | None) -> list[str]:
    """The line's cells, less any empty ones at its end."""
    reader = csv.reader([line.rstrip()], delimiter=delimiter or " ", skipinitialspace=True)
    cells = [cell.strip() for cell in next(reader)]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def diabetes() -> Table:
    try:
        from sklearn.datasets import load_diabetes
    except ImportError:
        raise ValueError("it comes with scikit-learn: install that, or name a FILE") from None
    data = load_diabetes(scaled=False)
    return data.data, data.target, [*data.feature_names, "progression"]


def stable_alpha(Z: Array) -> float:
    """The lab's rate, unless the features are so correlated that it nears the limit of 2 / λ."""
    curvature = float(np.linalg.norm(Z, 2)) ** 2 / len(Z)
    return LAB_ALPHA if LAB_ALPHA * curvature < 1.9 else 1 / curvature


def best_time(job: Callable[[], object]) -> float:
    """The best of up to five runs, or of as many as fit in a second."""
    times: list[float] = []
    while len(times) < 5 and sum(times) < 1:
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times)


def report(table: Table, alpha: float | None, steps: int) -> None:
    X, y, names = table
    Z, mu, sigma = steepest.zscore_normalize_features(X)
    alpha = stable_alpha(Z) if alpha is None else alpha
    w, b, predictions = with_steepest(X, y, alpha, steps)

    print(f"{len(y):,} rows, {len(w):,} features, target {names[-1]}")
    print(f"{steps:,} steps at alpha {alpha:.3g}\n")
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
    ours = best_time(lambda: with_steepest(X, y, alpha, steps))
    theirs = best_time(lambda: with_numpy(X, y, alpha, steps))
    print(f"steepest  {ours * 1e3:.3f} ms")
    print(f"numpy     {theirs * 1e3:.3f} ms ({theirs / ours:.1f} times as long)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, metavar="FILE")
    parser.add_argument(
        "--skip-rows", type=int, default=0, metavar="N", help="skip the first N lines"
    )
    parser.add_argument("--alpha", type=float, help="the learning rate (0.1 where that is stable)")
    parser.add_argument("--steps", type=int, default=1000, help="the number of steps (1000)")
    options = parser.parse_args()
    if options.skip_rows < 0 or options.steps < 1:
        parser.error("--skip-rows must be at least 0, and --steps at least 1")
    if options.skip_rows and not options.file:
        parser.error("--skip-rows needs a FILE")
    source = options.file or "the diabetes table"
    try:
        table = read_table(options.file, options.skip_rows) if options.file else diabetes()
        report(table, options.alpha, options.steps)
    except UnicodeDecodeError:
        sys.exit(f"{source}: this is not UTF-8 text; save it as CSV in UTF-8")
    except OSError as error:
        sys.exit(f"{source}: {error.strerror}")
    except (ValueError, OverflowError, csv.Error) as error:
        sys.exit(f"{source}: {error}")


if __name__ == "__main__":
    main()
