"""Written and drawn formulas against the rank and the residual sum of squares of R's lm."""

import pickle
import random

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import steepest
import steepest.dask

# Each with its spelling in R, if that differs.
WRITTEN = {
    "y - z ~ x": None,
    "y^2 ~ x": None,
    "-y / z ~ x": None,
    "(y + z) ~ x": None,
    "y - z ~ .": None,
    "y ~ x + x^2": "y ~ x + I(x^2)",
    "y ~ g * x**3 + log(z)^2 + z^-0.5": "y ~ g * I(x^3) + I(log(z)^2) + I(z^-0.5)",
    "y ~ I(-z^2^0.5 + 2^-x * 3)": None,
    "y ~ on:x": None,
    "y ~ 0 + on * x": None,
    "y ~ on:g": None,
    "y ~ on / x": None,
    "y ~ I(z > 2):x": None,
    "y ~ x + z %in% g": None,
    "y ~ x * z %in% (g + on)": None,
    "y ~ (. - h - z)^2 - x:g": None,
}
# For the written formulas, and then for those drawn with the seeds 0, 1, ... For seed 29, R was
# given a dummy for every level: by default it drops one from log(z):on:g that no other term spans.
IN_R = [
    *((2, 766.62292318), (2, 11065.146009), (2, 292.09634584), (2, 686.07345756)),
    *((6, 763.97982216), (3, 607.63710773), (8, 600.69944206), (2, 607.25811024)),
    *((3, 607.19597175), (4, 606.6515188), (6, 605.70199723), (4, 606.6515188)),
    *((3, 607.78759233), (5, 601.56212233), (14, 595.72605831), (8, 604.70911732)),
    *((12, 603.49282686), (13, 603.28924182), (36, 565.6998233), (10, 592.10421977)),
    *((7, 602.70498658), (8, 602.64652687), (12, 603.49282686), (11, 598.36705493)),
    *((30, 574.67888915), (7, 599.27123346), (18, 585.06381911), (8, 598.86276019)),
    *((5, 604.68253701), (9, 602.55453428), (11, 601.86390817), (7, 598.96222468)),
    *((8, 605.70984664), (24, 573.26350835), (5, 604.2236432), (6, 606.0193721)),
    *((21, 578.39208915), (6, 604.45707149), (9, 601.46761192), (21, 585.80149223)),
    *((10, 603.33343149), (8, 605.35906699), (28, 573.34723143), (8, 603.94886648)),
    *((4, 607.48335791), (14, 592.76171934), (7, 599.27123346), (13, 592.67884603)),
    *((7, 606.09638009), (5, 602.55215569), (6, 599.59756794), (36, 573.03124302)),
    *((5, 606.52091929), (24, 577.77762472), (16, 581.71017431), (12, 592.03432314)),
    *((7, 606.44668462), (19, 586.4256938), (6, 910.90090968), (14, 602.5115994)),
    *((6, 606.49239258), (12, 603.08544689), (13, 590.51775122), (22, 587.32857293)),
    *((4, 603.48043167), (19, 589.95153637), (8, 600.67023026), (7, 605.4667974)),
    *((13, 596.82544498), (15, 598.74285618), (7, 598.96222468), (8, 602.39235873)),
    *((24, 1526.3108482), (7, 602.76230004), (7, 602.69947276), (18, 583.75887426)),
]


def table():
    i = np.arange(240)
    return pd.DataFrame(
        {
            "y": np.sin(i**2) + i % 5,
            "x": np.sin(i),
            "z": 2 + np.cos(3 * i),
            "g": np.array(list("abc"))[i % 3],
            "h": np.array(list("uv"))[i // 7 % 2],
            "on": i % 2 == 0,
        }
    )


def drawn_formula(seed):
    """Each factor occurs once. Python keeps the stream of `random` the same in all versions."""
    draw = random.Random(seed).random

    def join(factors):
        if len(factors) == 1:
            return factors[0]
        cut = 1 + int(draw() * (len(factors) - 1))
        operator = ["+", "+", ":", "*", "/", "%in%"][int(draw() * 6)]
        text = f"{join(factors[:cut])} {operator} {join(factors[cut:])}"
        if draw() < 0.5:
            return text
        return f"({text})^2" if operator == "+" and draw() < 0.5 else f"({text})"

    factors = sorted(["x", "log(z)", "g", "h", "on"], key=lambda _: draw())
    return f"y ~ {join(factors[: 3 + seed % 3])}" + " - 1" * (seed % 7 == 0)


def assert_as_in_r(model, rank, rss):
    assert len(model.feature_names) + model.has_intercept == rank
    assert model.rss == pytest.approx(rss, rel=1e-9)


@pytest.mark.parametrize(("formula", "expected"), list(zip(WRITTEN, IN_R, strict=False)))
def test_a_written_formula_on_every_route(formula, expected):
    df = table()
    stream = steepest.Accumulator(formula=formula)
    for _, chunk in df.groupby(["on", "g"]):
        stream = pickle.loads(pickle.dumps(stream.update(chunk)))
    assert_as_in_r(stream.fit(), *expected)
    assert_as_in_r(steepest.dask.fit(formula, dd.from_pandas(df, npartitions=2)), *expected)
    for data in (df, pl.from_pandas(df), pa.table(df), df.to_dict("list")):
        model = pickle.loads(pickle.dumps(steepest.fit(formula, data)))
        assert_as_in_r(model, *expected)
        assert model.score(df) == pytest.approx(model.r2)


@pytest.mark.parametrize(("seed", "expected"), list(enumerate(IN_R[len(WRITTEN) :])))
def test_a_drawn_formula(seed, expected):
    assert_as_in_r(steepest.fit(drawn_formula(seed), table()), *expected)
