"""The cases of docs/benchmarks.md."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

import steepest
from bench import ours
from bench.case import Call, Case, Peer, Yardstick
from bench.cases import races
from bench.cases.races import OURS, estimator
from bench.data import FOLDS, PLAIN, Problem, Spec
from bench.peers import by_hand, compiled, descent, packages

SHAPES = {
    "tall": Spec(1_000_000, 50),
    "narrow": Spec(5_000_000, 4),
    "broad": Spec(100_000, 500),
    "square": Spec(20_000, 2_000),
}
BY_COLUMN = {f"{n}.F": replace(SHAPES[n], container="F") for n in ("tall", "broad", "square")}
SHORT_ROWS = {"odd": Spec(700_001, 37), "slim": Spec(2_000_000, 16)}
TALL, ANALYSED = SHAPES["tall"], Spec(150_000, 33)
FORMULA = "np.log(price) ~ size * town + age + I(age**2) + np.log(lot) + C(zip)"


def descent_and_scaling() -> Iterator[Case]:
    shapes = SHAPES | {"flat": Spec(2_000, 20_000)}
    for (name, data), target in zip(shapes.items(), (4, 3, 2, 4, 30), strict=True):
        yield Case(f"descent.{name}", data, ours.descent, descent.DESCENT, target)
    for name, data in (SHAPES | BY_COLUMN | SHORT_ROWS).items():
        yield Case(f"step.{name}", data, ours.step, descent.STEP)
    yield Case("sgd", replace(TALL, scaled=False), *races.SGD, 4)
    yield Case("zscore", TALL, ours.zscore, descent.ZSCORE, 2)
    yield Case("standard_scaler", TALL, *races.transformer("StandardScaler"), 6)


def curve(name: str, degree: int, target: float) -> Case:
    def mine(p: Problem) -> Call:
        x = p.X[:, 0]
        return Call(partial(steepest.fit, x, p.y, degree=degree), lambda model: model.predict(x))

    def polyfit(p: Problem) -> Call:
        x = p.X[:, 0]
        return Call(partial(np.polyfit, x, p.y, degree), lambda coef: np.polyval(coef, x))

    return Case(name, Spec(100, 1), mine, [Peer("polyfit", polyfit)], target)


def exact_fits() -> Iterator[Case]:
    onedal = packages.onedal("sklearnex.linear_model.LinearRegression")
    targets = {"tall": 2.5, "narrow": 4, "broad": 1.3}
    for name, data in (SHAPES | BY_COLUMN | {"short": Spec(2_000, 1_000)}).items():
        target = targets.get(name.removesuffix(".F"), 1)
        yield Case(f"fit.{name}", data, *races.EXACT.beside(onedal), target)
    yield Case("fit.small", Spec(100, 10), ours.fit(), [by_hand.LSTSQ], 1.5)
    yield curve("fit.line", 1, 1.5)
    yield curve("fit.cubic", 3, 1)
    yield Case("ridge.tall", TALL, *estimator("Ridge"), 6)
    yield Case("ridge.targets", Spec(100_000, 50, targets=100), *estimator("Ridge"), 3)
    yield Case("predict", TALL, *races.PREDICT_CLASS, 2)
    numpy = Yardstick("import numpy", ours.importer("numpy"), within=1.3)
    yield Case("import", Spec(10, 1), ours.importer("steepest"), [numpy])


def categories_and_sparse_data() -> Iterator[Case]:
    table = Spec(1_000_000, 10, "pandas", levels=(50, 20))
    alone = partial(Yardstick, "numbers alone", ours.fit_numbers)
    large = replace(table, levels=(1000, 50, 20))
    yield Case("categories.large", large, ours.fit(), [packages.TABMAT], 3)
    yield Case("categories.small", table, ours.fit(), [alone(within=3)])
    yield Case("categories.stream", table, ours.stream, [alone(within=5)])
    for name, links in [("random", "random"), ("ring", "near")]:
        panel = Spec(2_000_000, 5, "pandas", levels=(100_000, 1_000), links=links, **PLAIN)
        yield Case(f"absorb.{name}", panel, *races.ABSORB.beside(packages.PYFIXEST), 2)
    even = Spec(1_000_000, 2_000, "csr", scaled=False)
    yield Case("sparse.even", even, *estimator("Ridge"), 1.2)
    uneven = replace(even, words="zipf", scaled=True)
    yield Case("sparse.uneven", uneven, estimator("Ridge").ours, [compiled.SPARSE_RIDGE], 2)


def formula_to_summary(fit: Any, answer: Any, p: Problem) -> Call:
    """Every call parses its formula anew. The answer is sorted, as the features' order varies."""
    import pandas as pd

    rng, rows = np.random.default_rng(0), p.spec.rows
    size, age, lot = rng.uniform(1, 100, (3, rows))
    town = rng.choice(["Ayr", "Bath", "Cork", "Derry", "Ely"], rows)
    zips = 1000 + rng.integers(10 if rows < 1000 else 20, size=rows)
    price = np.exp(size / 50 - age / 200 + np.log(lot) / 5 + rng.normal(size=rows) / 4)
    houses = pd.DataFrame(dict(price=price, size=size, age=age, lot=lot, town=town, zip=zips))

    def run() -> Any:
        model = fit(houses)
        str(model.summary())
        return model

    return Call(run, lambda model: tuple(map(np.sort, answer(model))))


def our_summary(p: Problem) -> Call:
    return formula_to_summary(partial(steepest.fit, FORMULA), lambda m: (m.coef, m.stderr), p)


def statsmodels_summary(p: Problem) -> Call:
    from statsmodels.formula.api import ols

    def fit(table: Any) -> Any:
        return ols(FORMULA, table).fit()

    return formula_to_summary(fit, lambda m: (m.params[1:], m.bse[1:]), p)


def statistics() -> Iterator[Case]:
    yield Case("stderr", TALL, ours.stderr, [packages.STDERR], 30)
    statsmodels = Peer("statsmodels", statsmodels_summary)
    yield Case("formula.large", Spec(1_000_000, 3, "pandas"), our_summary, [statsmodels], 50)
    yield Case("formula.small", Spec(100, 3, "pandas"), our_summary, [statsmodels], 5)
    our_fit = Yardstick("our fit", ours.fit(), within=3)
    yield Case("influence", ANALYSED, *races.influence().beside(our_fit), 2)
    for kind in ("hc3", "cluster", "two_way", "newey_west"):
        yield Case(f"robust.{kind}", ANALYSED, *races.robust(kind).beside(our_fit), 2)


def penalties() -> Iterator[Case]:
    data = Spec(200_000, 100, scaled=False, active=20, noise=0.25)
    onedal = packages.onedal("daal4py.sklearn.linear_model.Lasso", True, alpha=ours.last_lasso)
    lasso = races.LASSO_CLASS.beside(by_hand.LASSO, onedal)
    yield Case("lasso.large", data, *lasso, 2)
    yield Case("lasso.small", replace(data, rows=442, features=10, active=2), *lasso)
    path = replace(data, penalty=1e-3)
    parent = Peer(packages.SKLEARN, ours.lasso_path(f"{packages.LINEAR}.LassoCV"), iterates=True)
    yield Case("lasso.path", path, ours.lasso_path(f"{OURS}.LassoCV"), [parent, by_hand.PATH], 2)
    yield Case("lasso.folds", path, *races.LASSO_CV.beside(by_hand.LASSO_SEARCH), 2)
    positive = races.POSITIVE.beside(packages.glum(0, np.inf), packages.NNLS)
    yield Case("bounds.positive", data, *positive, 2)
    yield Case("bounds.box", data, *races.BOUNDS.beside(packages.glum(*races.BOX)), 2)
    folds = estimator("RidgeCV", alphas=ours.RIDGES, cv=FOLDS)
    yield Case("ridge.folds", ANALYSED, *folds.beside(Yardstick("our fit", ours.fit(), within=3)))
    yield Case("ridge.leave_one_out", ANALYSED, *estimator("RidgeCV"), 10)


def many_fits() -> Iterator[Case]:
    """Numba always has sorted rows, so shuffled ones may take us three times as long."""
    peers = [compiled.GROUPS, packages.POLARS_GROUPS]
    sizes = [("small", 5, 50, 1), ("large", 20, 5_000, 2)]
    for suffix, allowance in [("", 1), (".shuffled", 3)]:
        for name, features, span, target in sizes:
            data = Spec(5_000_000, features, span=span, shuffled=bool(suffix), **PLAIN)
            yield Case(f"groups.{name}{suffix}", data, ours.groups, peers, target / allowance)
    peers = [compiled.ROLLING, packages.POLARS_ROLLING]
    for span in (25, 250, 25_000):
        yield Case(f"rolling.{span}", Spec(1_000_000, 5, span=span, **PLAIN), ours.rolling, peers)
    line = Spec(2_000_000, 1, span=250, **PLAIN)
    yield Case("rolling.slope", line, ours.rolling, [packages.POLARS_SLOPE], 2)


def crossover_and_scale() -> Iterator[Case]:
    cg = Peer('"cg"', ours.fit(method="cg"), iterates=True)
    for features in (300, 1_000, 2_000):
        yield Case(f"crossover.{features}", Spec(20_000, features), ours.fit(), [cg], None)
    yield Case("scale.stream", Spec(50_000, 50), ours.long_stream, [])
    yield Case("scale.dask", TALL, ours.dask_fit, [packages.DASK], 3)


CASES = [
    *descent_and_scaling(),
    *exact_fits(),
    *categories_and_sparse_data(),
    *statistics(),
    *penalties(),
    *many_fits(),
    *crossover_and_scale(),
]
