"""With a half-life, old rows matter less but are no noisier. The oracle has n × n matrices."""

import pickle

import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose

from steepest import fit_groups, fit_rolling
from tests.api.test_archives import OLD

pytestmark = pytest.mark.filterwarnings("ignore::steepest.RankWarning")


def oracle(X, y, w, half_life):
    """The coefficients, their covariance, σ, the degrees of freedom, and the divisor of σ²."""
    d = 0.5 ** (np.arange(len(y))[::-1] / half_life)[w > 0]
    X, y, w = X[w > 0], y[w > 0], w[w > 0]
    root = np.sqrt(d * w)
    solver = np.linalg.pinv(X * root[:, None]) * root
    residuals = (np.eye(len(y)) - X @ solver) * root[:, None]
    form = residuals / w @ residuals.T
    variance = np.square(residuals @ y).sum() / form.trace()
    df = form.trace() ** 2 / np.square(form).sum()
    return solver @ y, variance * solver / w @ solver.T, np.sqrt(variance), df, form.trace()


@pytest.mark.usefixtures("backend")
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("options", [{}, {"intercept": False}, {"degree": 2}])
def test_every_statistic_is_the_sandwichs(rng, options, weighted):
    X, by = 3 + rng.normal(size=(240, 2)), rng.integers(2, size=240)
    w = rng.integers(4, size=240) * 1.0 if weighted else np.ones(240)
    X = X[:, :1] if "degree" in options else X
    Y, intercept = X[:, :1] + rng.normal(size=(240, 2)), options.get("intercept", True)
    fits = fit_rolling(X, Y, half_life=9, by=by, weights=w if weighted else None, **options)
    loaded = pickle.loads(pickle.dumps(fits))
    design = np.column_stack([X, *[X**2] * ("degree" in options), *[np.ones(240)] * intercept])
    for i in 20, 100, 239:
        rows = np.flatnonzero(by[: i + 1] == by[i])
        theta, cov, sigma, df, divisor = oracle(design[rows], Y[rows, 1], w[rows], 9)
        stderr, t = np.sqrt(cov.diagonal()[:2]), scipy.stats.t.ppf(0.95, df)
        ends = theta[:2, None] + np.outer(stderr, [-t, t])
        for each in fits, loaded:
            assert_allclose(each.stderr[i, 1], stderr, rtol=1e-9)
            assert_allclose(each.conf_int(0.9)[i, 1], ends, rtol=1e-8)
        F = theta[:2] @ np.linalg.solve(cov[:2, :2], theta[:2]) / 2
        margin = t * np.sqrt(design[0] @ cov @ design[0] + sigma**2 / 2)
        total = (0.5 ** (np.arange(len(rows)) / 9))[w[rows][::-1] > 0].sum()
        if intercept:
            total = oracle(design[rows, -1:], Y[rows, 1], w[rows], 9)[-1]
        for model in fits[i], loaded[i], pickle.loads(pickle.dumps(fits[i])):
            assert_allclose([model.sigma[1], model.df_residual], [sigma, df], rtol=1e-8)
            assert_allclose(model.cov()[1], cov[:2, :2], rtol=1e-8)
            assert_allclose(model.conf_int(0.9)[1], ends, rtol=1e-8)
            assert_allclose(model.fvalue[1], F, rtol=1e-8)
            assert_allclose(model.test(model.feature_names).fvalue[1], F, rtol=1e-8)
            assert_allclose(1 - model.adjusted_r2[1], (1 - model.r2[1]) * total / divisor)
            lower, upper = model.predict_interval(X[:1], 0.9, weights=[2])
            assert_allclose(upper[0, 1] - lower[0, 1], 2 * margin, rtol=1e-8)
            assert model.has_equal_weights != weighted
            assert np.isnan(model.aic).all()


def test_forgotten_rows_are_no_degrees_of_freedom(rng):
    x = rng.normal(size=20_000)
    fits = fit_rolling(x, x + rng.normal(size=20_000), half_life=50)
    assert_allclose(fits.stderr[1000:].mean(), 0.083, rtol=0.03)
    model = fits[-1]
    assert 140 < model.df_residual < 145
    assert f"F(1, {model.df_residual:.1f})" in str(model.summary())
    assert_allclose(np.ptp(model.predict_interval([0])), 2 * 1.98 * model.sigma, rtol=0.01)
    for ask in model.robust, model.influence:
        with pytest.raises(ValueError, match="half-life"):
            ask(x, x)


@pytest.mark.parametrize("kind", ["gap", "rare", "copy", "offset", "heavy", "light", "no feature"])
def test_hard_data(rng, kind):
    X, y, w = rng.normal(size=(300, 2)), rng.normal(size=300), np.ones(300)
    if kind == "gap":
        w[200:] = 0
    if kind == "rare":  # only rows that are nearly forgotten tell the features apart
        X[200:, 1] = X[200:, 0]
    theta, cov, sigma, df, _ = oracle(np.c_[X, np.ones(300)], y, w, 4)
    if kind == "no feature":
        X, (theta, cov, sigma, df, _) = X[:, :0], oracle(np.ones((300, 1)), y, w, 4)
    if kind == "copy":
        X = X[:, [0, 1, 1]]
    if kind == "offset":
        X = X + 2.0**24
    scale = {"heavy": 1e300, "light": 1e-250}.get(kind, 1)
    table = {"y": y} | {f"x{j}": x for j, x in enumerate(X.T)}
    formula = "y ~ ." if X.size else "y ~ 1"
    fits = fit_rolling(formula, table, half_life=4, weights=w * scale)
    for model in fits[-1], pickle.loads(pickle.dumps(fits))[-1]:
        assert_allclose([model.sigma / scale**0.5, model.df_residual], [sigma, df], rtol=1e-7)
        if X.size:
            assert_allclose([model.stderr[0], fits.stderr[-1, 0]], cov[0, 0] ** 0.5, rtol=1e-7)
        assert_allclose(model.coef[:1], theta[:-1][:1], rtol=1e-7)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "reach", [None, {"window": 8}, {}, {"half_life": 3}, {"half_life": 12}], ids=str
)
def test_intervals_cover_what_they_claim(reach, weighted):
    """The last fits of 2,000 series, so a share of 0.95 has an error of 0.005."""
    rng, series, rows = np.random.default_rng(1), 2000, 30
    by, X = np.arange(series).repeat(rows), rng.normal(size=(series * rows, 2))
    w = rng.lognormal(size=len(by)) if weighted else np.ones(len(by))
    y = 1 + X @ [2, -1] + rng.normal(size=len(by)) / np.sqrt(w)
    given = {"by": by, "weights": w if weighted else None}
    fits = fit_groups(X, y, **given) if reach is None else fit_rolling(X, y, **given, **reach)
    last = np.arange(series) if reach is None else np.arange(rows - 1, len(by), rows)
    lower, upper = fits.conf_int()[last].T
    most = 0.98 if reach == {"half_life": 3} else 0.965  # on a handful of rows, t is cautious
    assert 0.935 < ((lower.T < [2, -1]) & (upper.T > [2, -1])).mean() < most

    # Given the interval, the chance that a new row falls in it is known exactly.
    chances = []
    for i in last[:400]:
        ends = np.ravel(fits[i].predict_interval([[1, 1]], weights=[4]))
        chances.append(np.diff(scipy.stats.norm.cdf(ends, 2, 0.5)))
    assert 0.935 < np.mean(chances) < most


@pytest.mark.parametrize("name", ["fits-decay", "fits-decay_by"])
def test_old_decaying_fits_have_no_errors(name):
    fits = pickle.loads(OLD[f"2/{name}.pickle"])
    assert np.isnan(fits.stderr).all() and np.isnan(fits.conf_int()).all()
    for model in (
        fits[-1],
        pickle.loads(pickle.dumps(fits))[-1],
        pickle.loads(pickle.dumps(fits[-1])),
    ):
        assert np.isfinite(model.coef).all()
        assert np.isnan([*model.stderr, model.sigma, model.fvalue, model.aic]).all()
        assert "fitted again" in str(model.summary())
