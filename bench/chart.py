"""The README's chart: each of a few cases beside its fastest peer."""

from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure

from bench.report import Result, rounded

TITLES = {
    "descent.tall": "1,000 descent steps, 1,000,000 × 50",
    "step.tall": "One gradient step, 1,000,000 × 50",
    "sgd": "SGDRegressor, 1,000,000 × 50",
    "zscore": "Z-score, 1,000,000 × 50",
    "fit.tall": "Exact fit, 1,000,000 × 50",
    "fit.small": "Exact fit, 100 × 10",
    "ridge.leave_one_out": "RidgeCV, 150,000 × 33",
    "lasso.folds": "LassoCV, 200,000 × 100",
    "formula.large": "Formula to summary, 1,000,000 rows",
    "categories.large": "1,070 levels, 1,000,000 rows",
    "absorb.random": "Fixed effects, 2,000,000 rows",
    "sparse.even": "Sparse ridge, 1,000,000 × 2,000",
    "groups.large": "1,000 groups of 5,000 × 20",
    "groups.small": "100,000 groups of 50 × 5",
    "rolling.250": "Rolling fits, 1,000,000 × 5",
}
HAND_WRITTEN = {"Numba": "Numba by hand", "numpy": "numpy by hand"}
INK, AHEAD, BEHIND = "#24292f", "#2f6fb5", "#b5532f"
LABEL: dict[str, Any] = {"textcoords": "offset points", "va": "center", "color": INK, "size": 9}


def draw(machine: dict[str, str], results: list[Result], path: Path) -> None:
    peers = {result.case: result.fastest for result in results if result.ratio}
    rows = [(TITLES[case], peers[case].name, peers[case].ratio) for case in TITLES if case in peers]
    if not rows:
        raise SystemExit(f"The chart needs some of these cases: {', '.join(TITLES)}")

    # Dots, not bars: on a logarithmic axis, the line from 1× is the only honest length.
    figure = Figure(figsize=(8, 1.2 + 0.3 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for place, (_, peer, ratio) in enumerate(rows):
        colour = AHEAD if ratio >= 1 else BEHIND
        axes.plot([1, ratio], [place, place], "-o", color=colour, lw=3, markevery=[1], ms=8)
        label = f"{rounded(ratio)}× {HAND_WRITTEN.get(peer, peer)}"
        axes.annotate(label, (max(ratio, 1), place), (9, 0), **LABEL)
    titles, _, ratios = zip(*rows, strict=True)
    axes.set(xscale="log", xlim=(min(1, *ratios) * 0.85, max(10, *ratios) * 7))
    axes.set_yticks(range(len(rows)), titles)
    axes.invert_yaxis()
    axes.xaxis.set_major_formatter("{x:,g}×")
    axes.tick_params(which="both", length=0, colors=INK, labelbottom=False)
    axes.tick_params(axis="x", which="major", labelbottom=True)
    axes.grid(axis="x", color="#e4e7eb")
    axes.axvline(1, color=INK, lw=0.8)
    axes.spines[:].set_visible(False)
    axes.set_xlabel(machine["CPU"], color="#6e7781", size=9, parse_math=False)
    figure.suptitle("How many times faster steepest is than the fastest peer")
    with mpl.rc_context({"svg.hashsalt": "steepest"}):  # the same results give the same file
        figure.savefig(path, metadata={"Date": None})
