"""Problems on which a dense n × n or k × k matrix, or an exact rank, costs more than the answer."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

import steepest
from bench import machine, ours
from bench.case import Call, Case, Contender, Peer, Yardstick
from bench.cases import races
from bench.cases.races import estimator
from bench.data import FOLDS, PLAIN, Problem, Spec
from bench.peers import by_hand, packages

HALF_LIFE = 60


def lassos() -> Iterator[Case]:
    shapes = {"square": (5_000, 5_000), "broad": (3_000, 1_000), "wide": (500, 20_000)}
    for name, shape in shapes.items():
        data = Spec(*shape, "F", correlation="neighbours", scaled=False, active=40, noise=0.02)
        yield Case(f"lasso.{name}", data, *races.LASSO, 1.5)
        path = replace(data, penalty=0.01)
        yield Case(f"lasso_folds.{name}", path, ours.lasso_search, [packages.ADELIE], 1.5)


def sparse_designs() -> Iterator[Case]:
    text = Spec(20_000, 100_000, "csr", per_row=80, words="tfidf", noise=0.25)
    yield Case("tfidf.lasso", text, *estimator("Lasso", iterates=True, alpha=3e-5))
    yield Case("tfidf.ridge", text, *estimator("Ridge"))
    one_hot = Spec(50_000, 0, "csr", levels=(3_000, 1_000, 10))
    yield Case("one_hot", one_hot, *estimator("LinearRegression"))


def panels() -> Iterator[Case]:
    panel = Spec(2_000_000, 3, "pandas", levels=(200_000, 8_695, 10), **PLAIN)
    for links in ("random", "cycle", "near"):
        yield Case(f"absorb.{links}", replace(panel, links=links), *races.ABSORB)
    industries = replace(panel, rows=80_000, levels=(8_000, 4_000, 11_000), links="industry")
    yield Case("absorb.industry", industries, *races.ABSORB)
    yield Case("absorb.years", replace(panel, levels=(200_000, 10)), *races.ABSORB, 2)


def sums_at_peak(p: Problem) -> Call:
    """A triangle of XᵀX and the whole of XᵀY."""
    m, n, k = p.spec.rows, p.spec.features, p.spec.targets
    return machine.at_peak(m * n * n + 2 * m * n * k)


def decaying(p: Problem) -> Call:
    run = partial(steepest.fit_rolling, p.X, p.y, half_life=HALF_LIFE)
    return Call(run, lambda fits: fits.coef[HALF_LIFE:])


def decaying_one_by_one(p: Problem) -> Call:
    return Call(
        lambda: [steepest.fit_rolling(p.X, y, half_life=HALF_LIFE) for y in p.y.T],
        lambda each: np.stack([fits.coef[HALF_LIFE:] for fits in each], axis=1),
    )


def _with_listings(Y: np.ndarray) -> np.ndarray:
    """Each target begins and ends at a row of its own, and lacks one value in 50."""
    rng, (rows, targets) = np.random.default_rng(0), Y.shape
    first, last = rng.integers(rows // 4, size=(2, targets))
    row = np.arange(rows)[:, None]
    gaps = (row < first) | (row >= rows - last) | (rng.random(Y.shape) < 0.02)
    return np.where(gaps, np.nan, Y)


def _betas(X: np.ndarray, y: np.ndarray) -> steepest.Fits:
    with warnings.catch_warnings(action="ignore", category=steepest.RankWarning):
        return steepest.fit_rolling(X, y, 60, min_rows=30, missing="drop")


def own_rows(p: Problem) -> Call:
    return Call(partial(_betas, p.X, _with_listings(p.y)), lambda fits: fits.coef[len(fits) // 2])


def own_rows_one_by_one(p: Problem) -> Call:
    Y = _with_listings(p.y)
    return Call(
        lambda: [_betas(p.X, y) for y in Y.T],
        lambda each: np.stack([fits.coef[len(fits) // 2] for fits in each]),
    )


def many_targets() -> Iterator[Case]:
    noise = Spec(100_000, 768, dtype="float32", targets=1_000, noise=1, **PLAIN)
    peak = Yardstick("the float64 peak", sums_at_peak, compiles=True, within=1.25)
    yield Case("targets.ridge", noise, *estimator("Ridge").beside(peak), None)
    yield Case("targets.predict", noise, *races.PREDICT_CLASS)
    pixels = Spec(500, 10, targets=50_000, noise=1, **PLAIN)
    yield Case("targets.fit", pixels, ours.fit(), [by_hand.PINV], 0.5)
    yield Case("targets.folds", Spec(200, 6, targets=2_000), *estimator("RidgeCV", cv=FOLDS), 3)
    loop = Peer("our loop", decaying_one_by_one)
    yield Case("targets.rolling", Spec(750, 3, targets=500, **PLAIN), decaying, [loop], 2)
    loop = Peer("our loop", own_rows_one_by_one)
    yield Case("targets.gaps", Spec(750, 3, targets=500, **PLAIN), own_rows, [loop], 2)
    yield Case("targets.gaps.long", Spec(2_500, 3, targets=3_000, **PLAIN), own_rows, [loop], 2)


def rolling_without_a_dummy(p: Problem) -> Call:
    return Call(partial(steepest.fit_rolling, p.X[:, :-1].copy(), p.y, p.spec.span))


def groups_of_numbers(p: Problem) -> Call:
    return Call(partial(steepest.fit_groups, p.X.drop(columns="g0"), p.y, p.groups))


def categories() -> Iterator[Case]:
    fewer = Yardstick("one dummy fewer", rolling_without_a_dummy, within=3)
    yield Case("dummies.rolling", Spec(10_000, 0, levels=(3,), span=60), ours.rolling, [fewer])
    groups = Spec(2_000_000, 5, "pandas", levels=(11,), span=50, **PLAIN)
    alone = Yardstick("numbers alone", groups_of_numbers, within=4)
    yield Case("dummies.groups", groups, ours.groups, [alone])
    table = Spec(2_000_000, 8, "pandas", levels=(200,))
    our_fit = Yardstick("our fit", ours.fit(), within=3)
    for kind in ("hc1", "hc3"):
        yield Case(f"dummies.{kind}", table, ours.robust(kind), [our_fit])


def in_time(gaps: str, length: str) -> Contender:
    """The rows are a second apart on average, so the windows hold about as many as by rows."""

    def prepare(p: Problem) -> Call:
        rows, rng = len(p.y), np.random.default_rng(0)
        seconds = rng.exponential(size=rows)
        if gaps == "bursts":
            seconds *= np.where(np.arange(rows) % 5_000 < 2_500, 0.01, 1.99)
        if gaps == "uneven":
            seconds *= np.exp(rng.uniform(-5, 1.7, rows // 500 + 1)).repeat(500)[:rows]
        on = (seconds.cumsum() * 1e9).astype(np.int64).view("M8[ns]")
        return Call(partial(steepest.fit_rolling, p.X, p.y, on=on, **{length: f"{p.spec.span}s"}))

    return prepare


def in_rows(length: str) -> Contender:
    return lambda p: Call(partial(steepest.fit_rolling, p.X, p.y, **{length: p.spec.span}))


def calendar() -> Iterator[Case]:
    data = Spec(1_000_000, 5, span=250, **PLAIN)
    for length in ("window", "half_life"):
        by_rows = Yardstick("by rows", in_rows(length), within=1.3)
        for gaps in ("random", "bursts", "uneven"):
            yield Case(f"calendar.{length}.{gaps}", data, in_time(gaps, length), [by_rows])


CASES = [
    replace(case, name=f"cliff.{case.name}")
    for kind in (lassos, sparse_designs, panels, many_targets, categories, calendar)
    for case in kind()
]
