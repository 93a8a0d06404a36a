"""Tests of the residuals, against R's lmtest and by simulation."""

import numpy as np
import polars as pl
import pytest
import scipy.sparse
import scipy.stats
from numpy.testing import assert_allclose

import steepest
from steepest._inference import durbin_watson
from steepest._inference.durbin_watson import _chance_of_negative
from steepest._inference.whitening import Whitening
from tests.inference.plots import plots

pytestmark = pytest.mark.filterwarnings("ignore::steepest.RankWarning")

# The statistics and the p of bptest, bgtest and dwtest. A weighted fit was given to them as rows
# times the roots of their weights, with the features as they were for bptest's variance.
LMTEST = {
    (12, "y ~ x * c + z", None): (
        [2.53875009, 3.184700143, 2.625984831],
        [0.6377106904, 0.07433063371, 0.7943398072],
    ),
    (12, "y ~ x * c + z", "w"): (
        [2.719106627, 2.74986985, 2.615806267],
        [0.6058753626, 0.09726234529, 0.817265977],
    ),
    (12, "y ~ 0 + x + z", None): (
        [0.6825793346, 1.502219313, 2.366838378],
        [0.7108529675, 0.2203301998, 0.7348443548],
    ),
    (12, "y ~ 0 + x + z", "w"): (
        [0.2455719133, 1.282234217, 2.391849627],
        [0.8844529536, 0.2574840335, 0.7357277],
    ),
    (60, "y ~ x * c + z", None): (
        [9.764416908, 0.3028955805, 2.050219044],
        [0.04458863936, 0.5820728205, 0.5784508065],
    ),
    (60, "y ~ x * c + z", "w"): (
        [7.693968438, 0.6496811927, 2.135740022],
        [0.1034540715, 0.4202266845, 0.7090660162],
    ),
    (60, "y ~ 0 + x + z", None): (
        [8.557934259, 0.09167982367, 2.010983872],
        [0.01385696715, 0.762052372, 0.5182231951],
    ),
    (60, "y ~ 0 + x + z", "w"): (
        [6.256107061, 0.7498105201, 2.178275179],
        [0.04380297547, 0.3865362278, 0.7607842517],
    ),
    (400, "y ~ x * c + z", None): (
        [82.55408075, 0.4328098029, 2.056444187],
        [5.008569596e-17, 0.5106134318, 0.717271902],
    ),
    (400, "y ~ x * c + z", "w"): (
        [50.4409517, 0.7279758721, 2.080320879],
        [2.920969863e-10, 0.3935400749, 0.7935703872],
    ),
    (400, "y ~ 0 + x + z", None): (
        [78.55407727, 0.3167428677, 2.047535728],
        [8.753845069e-18, 0.5735716686, 0.6841883216],
    ),
    (400, "y ~ 0 + x + z", "w"): (
        [48.2360908, 0.495819363, 2.06624083],
        [3.354794864e-11, 0.4813428402, 0.7491672302],
    ),
}
FORMULA = "y ~ x * c + z"


def figures(table):
    return np.array([table["statistic"], table["p"]])


@pytest.mark.parametrize(("rows", "formula", "weights"), LMTEST)
def test_against_lmtest(rows, formula, weights):
    df = plots(rows)
    table = steepest.fit(formula, df, weights=weights).check(df)
    assert list(table) == ["test", "statistic", "p"]
    assert table["test"].tolist() == ["Breusch-Pagan", "Breusch-Godfrey", "Durbin-Watson"]
    assert_allclose(figures(table), LMTEST[rows, formula, weights], rtol=1e-7)


@pytest.mark.parametrize("rows", [60, 400])
def test_what_changes_nothing(rows, tmp_path):
    df, expected = plots(rows), LMTEST[rows, FORMULA, "w"]
    model = steepest.fit(FORMULA, df, weights="w")
    model.save(tmp_path / "model")
    stream = steepest.Accumulator(formula=FORMULA).update(df[:9], weights="w")
    streamed = stream.update(df[9:], weights="w").fit()
    for same in (model.robust(df), steepest.load(tmp_path / "model"), streamed):
        assert_allclose(figures(same.check(df, weights="w")), expected, rtol=1e-7)

    gaps = df.iloc[np.sort([*range(rows), 0, 20, 30])].reset_index(drop=True)
    gaps.loc[0, "x"], gaps.loc[21, "y"], gaps.loc[32, "w"] = np.nan, np.nan, 0
    scaled = df.assign(w=df.w * 1e200, y=df.y * 1e-150, z=df.z + 1e5)
    for data, more in (gaps, ""), (scaled, ""), (df, " + I(2 * z + x)"), (df, " - 1"):
        table = steepest.fit(FORMULA + more, data, weights="w", missing="drop").check(data)
        assert_allclose(figures(table), expected, rtol=1e-7)


def test_runs_of_rows_join_up(monkeypatch):
    whole = Whitening.centred_blocks

    def in_sevens(self, X):
        ((_, block),) = whole(self, X)
        return ((slice(at, at + 7), block[:, at : at + 7]) for at in range(0, X.rows, 7))

    df = plots(400)
    model = steepest.fit(FORMULA, df, weights="w")
    monkeypatch.setattr(Whitening, "centred_blocks", in_sevens)
    assert_allclose(figures(model.check(df)), LMTEST[400, FORMULA, "w"], rtol=1e-7)


def test_many_levels_and_sparse_columns_agree_with_plain_ones():
    df = plots(3000).assign(g=np.arange(3000) ** 2 // 11 % 40)
    X = np.column_stack([df.x, np.equal.outer(df.g.to_numpy(), np.unique(df.g)[1:])])
    expected = figures(steepest.fit(X, df.y, weights=df.w).check(X, df.y, weights=df.w))
    assert_allclose(figures(steepest.fit("y ~ x + C(g)", df, weights="w").check(df)), expected)
    X = scipy.sparse.csr_array(X)
    assert_allclose(
        figures(steepest.fit(X, df.y, weights=df.w).check(X, df.y, weights=df.w)), expected
    )


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize(
    "terms", ["C(g)", "x + C(g) + I(z + 1e6)", "0 + C(g) + x + c", "z:C(g) + x", "C(g) + C(h)"]
)
def test_many_levels_are_never_written_out(monkeypatch, terms, weights):
    g = np.random.default_rng(0).integers(150, size=1025)  # the last run has one row
    df = plots(len(g)).assign(g=g, h=g // 2)
    model = steepest.fit(f"y ~ {terms}", df, weights=weights)
    with monkeypatch.context() as patch:
        patch.setattr(durbin_watson, "pairs_are_quicker", lambda *_: False)
        expected = figures(model.check(df))
    monkeypatch.delattr(Whitening, "centred_blocks")
    assert_allclose(figures(model.check(df)), expected, rtol=1e-9)
    monkeypatch.setattr(durbin_watson, "_RUN_NUMBERS", 0)
    assert_allclose(figures(model.check(df)), expected, rtol=1e-9)


def test_several_targets_of_which_one_is_fitted_perfectly():
    df = plots().assign(line=lambda df: 2 * df.x)
    X, Y = df[["x", "a"]], df[["y", "line", "z"]]
    table = steepest.fit(X, Y).check(X, Y)
    for name in "yz":
        alone = steepest.fit(X, Y[name]).check(X, Y[name])
        assert_allclose(figures(table)[:, table["target"] == name], figures(alone))
    assert np.isnan(figures(table)[:, 3:6]).all()
    assert "perfect" in repr(table)


def test_what_is_undefined_says_why():
    df = plots()
    table = steepest.fit("y ~ 1", df).check(df)
    assert np.isnan(table["p"]).tolist() == [True, False, False]
    assert "no feature that varies" in repr(table)
    pairs = {"g": list("aabbcc"), "y": [1, 3, 4, 6, 9, 7]}
    table = steepest.fit("y ~ g", pairs).check(pairs)
    assert np.isnan(table["p"][0])
    assert "one size" in repr(table)


def test_refusals():
    df = plots()
    for model, data, message in [
        (steepest.fit("y ~ x", df), df[1:], "not the data that were fitted"),
        (steepest.fit("y ~ x", df), df.assign(y=df.z), "not the data that were fitted"),
        (steepest.fit("y ~ x", df), df.assign(x=df.x.mask(df.index == 3)), "row 3"),
        (steepest.fit("y ~ x", df, ridge=1), df, "ridge"),
        (steepest.fit("y ~ x | a", df), df, "after absorbing"),
        (steepest.fit("y ~ x", df[:3]), df[:3], "at least 2 residual degrees"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.check(data)
    with pytest.raises(TypeError, match="collect X"):
        steepest.fit("y ~ x", df).check(pl.LazyFrame({"x": df.x.tolist(), "y": df.y.tolist()}))


@pytest.mark.parametrize(("above", "below"), [(1, 1), (1, 30), (40, 2), (50, 48)])
@pytest.mark.parametrize("ratio", [1e-4, 0.1, 1, 20])
def test_the_exact_chance_keeps_its_digits_in_the_tail(above, below, ratio):
    found = _chance_of_negative(np.repeat([1.0, -ratio], [above, below]))
    assert_allclose(found, scipy.stats.f.cdf(ratio * below / above, above, below), rtol=1e-9)


@pytest.mark.parametrize("weighted", [False, True])
def test_sound_noise_is_rejected_one_time_in_twenty(weighted):
    df, draws = plots(400), 2000
    X, w = df[["x", "a"]], df.x.to_numpy() ** (3 * weighted)
    Y = np.random.default_rng(4).normal(size=(400, draws)) / np.sqrt(w)[:, None]
    p = steepest.fit(X, Y, weights=w).check(X, Y, weights=w)["p"].reshape(draws, 3)
    assert_allclose((p < 0.05).mean(axis=0), 0.05, atol=4 * np.sqrt(0.05 * 0.95 / draws))
