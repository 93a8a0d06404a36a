"""The README's chart: each of a few cases beside its fastest peer, and beside the usual one."""

from pathlib import Path
from typing import Any, NamedTuple

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from bench.measure import Outcome
from bench.report import Result, rounded


class Job(NamedTuple):
    title: str
    usual: str | None = None  # the peer that most users have, which is drawn however slow it is
    call: str | None = None  # what that peer is, where its name does not say


def _sklearn(title: str, estimator: str) -> Job:
    return Job(title, "scikit-learn", f"scikit-learn's {estimator}")


JOBS = {
    "descent.tall": Job("1,000 descent steps, 1,000,000 × 50", "numpy", "the course's numpy loop"),
    "step.tall": Job("One gradient step, 1,000,000 × 50", "numpy", "the course's step in numpy"),
    "zscore": Job("Z-score, 1,000,000 × 50", "numpy", "the course's formula in numpy"),
    "standard_scaler": _sklearn("Scaler, 1,000,000 × 50", "StandardScaler"),
    "sgd": _sklearn("Stochastic descent, 1,000,000 × 50", "SGDRegressor"),
    "fit.tall": _sklearn("Exact fit, 1,000,000 × 50", "LinearRegression"),
    "fit.small": Job("Exact fit, 100 × 10"),
    "ridge.tall": _sklearn("Ridge, 1,000,000 × 50", "Ridge"),
    "ridge.leave_one_out": _sklearn("Choosing a ridge, 150,000 × 33", "RidgeCV"),
    "lasso.folds": _sklearn("Choosing a lasso, 200,000 × 100", "LassoCV"),
    "sparse.even": _sklearn("Sparse ridge, 1,000,000 × 2,000", "Ridge"),
    "formula.large": Job("Formula to summary, 1,000,000 rows"),
    "categories.large": Job("1,070 levels, 1,000,000 rows"),
    "absorb.random": Job("Fixed effects, 2,000,000 rows"),
    "groups.large": Job("1,000 groups of 5,000 × 20"),
    "groups.small": Job("100,000 groups of 50 × 5", "polars-ds"),
    "rolling.250": Job("Rolling fits, 1,000,000 × 5", "polars-ds"),
}
PEERS = {
    "by hand": "numpy on XᵀX, written by hand",
    "XᵀX by hand": "numpy on XᵀX, written by hand",
    "Numba": "a Numba loop, written by hand",
    "JAX": "the formula, compiled by JAX",
    "lstsq": "numpy's lstsq",
    "oneDAL": "Intel's extension of scikit-learn",
    "statsmodels": "statsmodels' ols",
    "tabmat": "tabmat, a package for mixed tables",
    "fereg": "fereg, a package for fixed effects",
    "polars-ds": "polars-ds, a plugin for Polars",
}
INK, FAINT, GRID, AHEAD, BEHIND = "#24292f", "#6e7781", "#e4e7eb", "#2f6fb5", "#b5532f"
LABEL: dict[str, Any] = {"textcoords": "offset points", "va": "center", "color": INK, "size": 9}
FASTEST: dict[str, Any] = {"marker": "o", "ms": 7, "lw": 2.5}
USUAL: dict[str, Any] = {"marker": "o", "ms": 6, "lw": 1, "markerfacecolor": "white"}
GAP = 0.5  # between jobs, in lines


def _shown(result: Result, job: Job) -> list[Outcome]:
    """The fastest peer, then the usual one if it is another and gave our answer."""
    others = (peer for peer in result.peers if peer is not result.fastest and not peer.failure)
    return [result.fastest, *(peer for peer in others if peer.name == job.usual and peer.ratio)]


def _draw_peer(axes: Axes, place: float, job: Job, peer: Outcome, style: dict[str, Any]) -> None:
    # Dots, not bars: on a logarithmic axis, the line from 1× is the only honest length.
    colour = AHEAD if peer.ratio >= 1 else BEHIND
    axes.plot([1, peer.ratio], [place, place], color=colour, markevery=[1], **style)
    what = job.call if job.call and peer.name == job.usual else PEERS.get(peer.name, peer.name)
    axes.annotate(f"{rounded(peer.ratio)}×  {what}", (max(peer.ratio, 1), place), (8, 0), **LABEL)


def draw(machine: dict[str, str], results: list[Result], path: Path) -> None:
    timed = {result.case: result for result in results if result.ratio}
    rows = [(job, _shown(timed[case], job)) for case, job in JOBS.items() if case in timed]
    if not rows:
        raise SystemExit(f"The chart needs some of these cases: {', '.join(JOBS)}")
    ratios = [peer.ratio for _, peers in rows for peer in peers]
    lines = len(ratios) + GAP * len(rows)

    figure = Figure(figsize=(9, 1.3 + 0.17 * lines), layout="constrained")
    axes = figure.subplots()
    top, middles = 0.0, []
    for job, peers in rows:
        for line, peer in enumerate(peers):
            _draw_peer(axes, top + line, job, peer, USUAL if line else FASTEST)
        middles.append(top + (len(peers) - 1) / 2)
        top += len(peers) + GAP

    left, right = min(1, *ratios) * 0.85, max(10, *ratios) * 200  # with room for the labels
    axes.set(xscale="log", xlim=(left, right), ylim=(lines - GAP, -1))
    axes.set_yticks(middles, [job.title for job, _ in rows])
    ticks = [10**power for power in range(-3, 9) if left <= 10**power <= max(10, *ratios)]
    axes.set_xticks(ticks, [f"{tick:,g}×" for tick in ticks])
    axes.tick_params(which="both", length=0, colors=INK)
    axes.tick_params(axis="x", which="minor", labelbottom=False)
    axes.grid(axis="x", color=GRID)
    axes.axvline(1, color=INK, lw=0.8)
    axes.spines[:].set_visible(False)
    axes.set_xlabel(machine["CPU"], color=FAINT, size=9, parse_math=False)
    keys = [Line2D([], [], color=AHEAD, **style) for style in (FASTEST, USUAL)]
    names = ["the fastest peer that was timed", "the usual call, where it is slower"]
    axes.legend(keys, names, loc="lower center", bbox_to_anchor=(0.4, 1), ncols=2, frameon=False)
    figure.suptitle("How many times faster steepest is than its peers")
    with mpl.rc_context({"svg.hashsalt": "steepest"}):  # the same results give the same file
        figure.savefig(path, metadata={"Date": None})
