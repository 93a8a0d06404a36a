"""Clustered errors and absorbed fits, against statsmodels and pyfixest."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyfixest
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import steepest
from steepest._backend import View
from steepest._fitted.fitted import Fitted
from steepest._fitted.penalty import Penalty
from steepest._fitted.robust import Robust
from steepest._inference.absorbed import Absorbed, nested_rank
from steepest._inference.clusters import count_clusters
from steepest._inference.inference import Inference
from steepest._inference.scores import OtherData
from steepest._inputs.dataset import Dataset
from steepest._inputs.encoding import Design
from steepest._jobs.robust_errors import by_clusters, by_rows
from steepest._solvers.least_squares import least_squares
from steepest._solvers.options import SolverOptions

pytestmark = pytest.mark.usefixtures("backend")
FEATURES = ["a", "b"]


@pytest.fixture(params=["equal", "weighted"])
def panel(request, rng):
    m = 900
    frame = pd.DataFrame({"firm": np.arange(m) % 60, "year": rng.integers(0, 25, m)})
    frame["region"] = frame["firm"] // 3
    frame["branch"] = np.arange(m) % 180
    for name in [*FEATURES, "y"]:
        shared = rng.normal(size=60)[frame["firm"]] + rng.normal(size=25)[frame["year"]]
        frame[name] = 5 + shared + rng.normal(size=m)
    frame["y"] += frame["a"] / 3
    frame["w"] = rng.uniform(0.2, 1, m) if request.param == "weighted" else 1.0
    return frame


def coded(frame, names):
    return [(frame[name].to_numpy(np.int32), int(frame[name].max()) + 1) for name in names]


def dummies(frame, names):
    return np.hstack([np.eye(count)[codes] for codes, count in coded(frame, names)])


def fit(frame, absorb=(), features=FEATURES, targets=("y",)):
    Z, w = frame[[*features, *targets]].to_numpy(), frame["w"].to_numpy().copy()
    n, absorbed = len(features), None
    if absorb:
        D, root = dummies(frame, absorb), np.sqrt(w)[:, None]
        effects, _, rank, _ = np.linalg.lstsq(D * root, Z * root, rcond=1e-10)
        means = w @ Z[:, n:] / w.sum()
        counts = tuple(count for _, count in coded(frame, absorb))
        norms = np.sqrt(w @ (Z[:, n:] - means) ** 2)
        absorbed, Z = Absorbed(tuple(absorb), counts, int(rank), norms, means), Z - D @ effects
    data = Dataset(View.of(Z[:, :n]), Z[:, n:], None if (w == 1).all() else w)
    solution = least_squares(data, SolverOptions(intercept=not absorb))
    return Inference(solution, None, not absorb, 0.0, absorbed=absorbed), data


def cluster(frame, by, absorb=(), **options):
    classical, data = fit(frame, absorb, **options)
    ways = coded(frame, by)
    nested = nested_rank(coded(frame, absorb), ways, classical.absorbed.rank) if absorb else 0
    sandwich = by_clusters(classical, data, ways, nested).sandwich
    return replace(classical, sandwich=sandwich, clusters=count_clusters(ways, data.weights))


def summary(found):
    design = Design(None, found.features, None, None, "raise")
    robust = Robust("cluster", found.sandwich, found.clusters) if found.clusters else None
    fitted = Fitted(design, None, found.solution, Penalty(), found.intercept, True, 0, None, robust)
    fitted.inference = found
    return " ".join(repr(steepest.Model(fitted).summary()).split())


@pytest.mark.parametrize("by", [["firm"], ["firm", "year"], ["region", "year"]])
def test_clustered_errors_match_statsmodels(panel, by):
    ours = cluster(panel, by)
    X = sm.add_constant(panel[FEATURES], prepend=False)
    groups = {"groups": panel[by].to_numpy().squeeze()}
    theirs = sm.WLS(panel["y"], X, panel["w"]).fit(cov_type="cluster", cov_kwds=groups, use_t=True)
    assert_allclose(ours.stderr[0], theirs.bse, rtol=1e-10)
    assert_allclose(ours.pvalues[0], theirs.pvalues, rtol=1e-8)
    assert_allclose(ours.conf_int(0.95)[0], theirs.conf_int(), rtol=1e-9)
    assert_allclose(ours.fvalue, theirs.fvalue, rtol=1e-9)
    assert_allclose(ours.f_pvalue, theirs.f_pvalue, rtol=1e-8)
    assert_allclose(ours.sigma**2, theirs.scale, rtol=1e-11)


@pytest.mark.filterwarnings("ignore:The inplace keyword")  # from pandas, inside pyfixest
@pytest.mark.parametrize(
    ("absorb", "by"),
    [
        (["firm"], ["firm"]),
        (["firm"], ["year"]),
        (["firm", "year"], ["region"]),
        (["firm", "year"], ["firm", "year"]),
        (["branch", "firm"], ["region"]),
    ],
)
def test_clustered_errors_of_an_absorbed_fit_match_pyfixest(panel, absorb, by):
    ours = cluster(panel, by, absorb)
    formula = f"y ~ a + b | {' + '.join(absorb)}"
    theirs = pyfixest.feols(formula, panel, vcov={"CRV1": "+".join(by)}, weights="w")
    assert_allclose(ours.stderr[0, :-1], theirs.se(), rtol=1e-6)  # it demeans to about that
    assert_allclose(ours.conf_int(0.95)[0, :-1], theirs.confint(), atol=1e-6)


def test_an_absorbed_fit_has_the_statistics_of_its_dummies(panel):
    ours, data = fit(panel, ["firm", "year"])
    D = dummies(panel, ["firm", "year"])[:, 1:]
    model = sm.WLS(panel["y"].to_numpy(), np.hstack([panel[FEATURES], D]), panel["w"])
    theirs, effects = model.fit(), sm.WLS(panel["y"], D, panel["w"]).fit()
    assert ours.df_residual == theirs.df_resid
    assert_allclose(ours.stderr[0, :-1], theirs.bse[:2], rtol=1e-10)
    assert_allclose([ours.r2[0], ours.adjusted_r2[0]], [theirs.rsquared, theirs.rsquared_adj])
    assert_allclose(ours.within_r2, 1 - theirs.ssr / effects.ssr)
    assert_allclose([ours.fvalue[0], ours.f_pvalue[0]], theirs.compare_f_test(effects)[:2])
    robust = replace(ours, sandwich=by_rows(ours, data, "HC1").sandwich)
    assert_allclose(robust.stderr[0, :-1], model.fit(cov_type="HC1").bse[:2], rtol=1e-10)
    with pytest.raises(ValueError, match="HC3 needs"):
        by_rows(ours, data, "HC3")
    assert np.isnan(ours.interval(data.X, np.zeros((900, 1)), 0.95, 0.0)).all()
    text = summary(ours)
    assert "absorbing firm (60 levels), year (25 levels)" in text
    assert "within R-squared" in text
    assert "intercept" not in text


@pytest.mark.parametrize("absorb", [(), ["firm"]])
def test_redundant_columns_and_other_targets_change_nothing(panel, absorb):
    wider = panel.assign(c=2 * panel["b"], other=panel["year"] * panel["b"])
    ours = cluster(wider, ["firm"], absorb, features=["a", "b", "c"], targets=["other", "y"])
    plain = cluster(panel, ["firm"], absorb)
    assert_allclose(ours.stderr[1], [plain.stderr[0, 0], np.nan, np.nan, plain.stderr[0, -1]])
    assert_allclose(ours.fvalue[1], plain.fvalue[0])


def test_clusters_of_weight_zero_do_not_count(panel):
    kept = panel["firm"] < 50
    muted = cluster(panel.assign(w=panel["w"] * kept), ["firm", "year"])
    assert muted.clusters == (50, 25)
    assert_allclose(muted.stderr, cluster(panel[kept], ["firm", "year"]).stderr, rtol=1e-11)


def test_too_few_clusters(panel):
    with pytest.raises(ValueError, match="at least 2 clusters"):
        cluster(panel.assign(firm=0), ["firm"])
    two = cluster(panel.assign(firm=panel["firm"] % 2), ["firm"])
    assert np.isfinite(two.stderr).all()
    assert np.isnan(two.fvalue).all()
    assert "needs more clusters" in summary(two)


def test_scores_that_cancel_in_every_cluster_give_no_error(panel):
    halves = cluster(panel.assign(half=panel["firm"] % 2), ["half"], features=["half"])
    assert np.isnan(halves.stderr).all()
    assert "no variation to measure" in summary(halves)


def test_an_indefinite_covariance_is_clipped_openly(panel):
    few = panel.assign(firm=panel["firm"] % 2, year=panel["year"] % 2)
    with pytest.warns(RuntimeWarning, match="not positive semi-definite"):
        ours = cluster(few, ["firm", "year"])
    assert "not positive semi-definite" in summary(ours)
    X = sm.add_constant(few[FEATURES], prepend=False)
    groups = {"groups": few[["firm", "year"]].to_numpy()}
    raw = sm.WLS(few["y"], X, few["w"]).fit(cov_type="cluster", cov_kwds=groups).cov_params()
    R = np.linalg.cholesky(X.T * few["w"] @ X).T
    values, V = np.linalg.eigh(R @ raw.to_numpy() @ R.T)
    root = np.linalg.solve(R, V * np.sqrt(values.clip(0)))
    assert_allclose(ours.stderr[0], np.linalg.norm(root, axis=1), rtol=1e-8)


def test_effects_alone_have_no_slopes_to_test(panel):
    alone = cluster(panel, ["firm", "year"], ["firm"], features=[])
    assert_allclose(alone.within_r2, 0, atol=1e-14)
    assert "no feature varies" in summary(alone)


def test_categories_as_codes_give_the_errors_of_their_dummies(panel):
    coded_frame = panel[FEATURES].assign(year=panel["year"].astype("category"))
    dense = np.hstack([panel[FEATURES], dummies(panel, ["year"])[:, 1:]])
    ours, expected = (
        steepest.fit(X, panel["y"], weights=panel["w"]).robust(X, panel["y"], weights=panel["w"])
        for X in (coded_frame, dense)
    )
    assert_allclose(ours.stderr, expected.stderr, rtol=1e-10)


def test_other_data_are_refused(panel):
    classical, data = fit(panel, ["firm"])
    with pytest.raises(OtherData):
        by_clusters(classical, data.with_targets(-data.Y), coded(panel, ["firm"]))
