"""Transforms that learn from the rows, against R's lm and its package splines."""

import numpy as np
import pytest

import steepest

pytestmark = pytest.mark.filterwarnings("ignore:.*(left out|leaves out|dropp)")

# The last coefficient, the residual sum of squares, and the predictions for NEW.
IN_R = {
    "y ~ bs(x)": "0.2681578534 609.4498702 2.132661955 0.8148299217 7.35299333",
    "y ~ bs(x, df=7)": "0.1014983753 568.978985 -40.74503079 0.5757400895 21.70368458",
    "y ~ bs(x, 4, degree=1)": "-0.3291531432 582.8680322 1.406914906 0.4777915306 0.9583904251",
    "y ~ bs(x, df=9, degree=6)": "-4.834086237 567.7517466 516.2295786 0.6112403939 -3861.340541",
    "y ~ bs(x, knots=c(6, 2, 2))": "-1.011241006 571.0429964 -24.40081022 0.4458783825 -35.3572883",
    "y ~ bs(x, knots=5, degree=2, Boundary.knots=c(1, 8))": (
        "-0.5198782654 609.9501739 3.09407065 0.8246485527 5.600203997"
    ),
    "y ~ bs(x, df=6, Boundary.knots=c(1, 8))": (
        "-0.4662190836 571.7129808 -23.22479269 0.4535030473 -38.30927782"
    ),
    "y ~ 0 + bs(x, df=6, intercept=TRUE)": (
        "-0.4604821465 572.7131807 -18.39007493 0.4185988203 -42.71475993"
    ),
    "y ~ bs(k, df=4, degree=1)": "2.412507878 432.7039052 0.1619495437 0.04293532323 4.162984831",
    "y ~ ns(x)": "-0.5203382583 631.0276882 1.411227942 1.110320159 0.7007512314",
    "y ~ ns(x, 2)": "0.5991774726 606.4982905 3.150651535 0.7258762265 3.054598187",
    "y ~ ns(x, df=6)": "-1.598035112 574.3332933 -0.748354732 0.4130418484 -4.499691735",
    "y ~ ns(x, knots=c(3, 7), Boundary.knots=c(1, 9))": (
        "0.3579029734 606.5208691 2.839321684 0.7635437541 3.386335736"
    ),
    "y ~ 0 + ns(x, df=4, intercept=TRUE)": (
        "0.4995930479 607.3816824 2.88496113 0.7734069533 3.579163572"
    ),
    "y ~ ns(k, df=5)": "2.777083439 429.3968473 0.1685002428 0.07280010083 3.252001943",
    "y ~ ns(log(z), 3) + bs(x, 5)": "-1.48425305 418.2866658 -17.8804815 0.2520636337 -44.31219814",
    "y ~ g * ns(x, 3)": "0.5016060598 547.8341804 3.775133285 0.7286548314 3.616902179",
    "y ~ ns(x, 2) * ns(z, 2)": "-11.88586861 459.0957203 2.76271124 0.4167647068 4.913056871",
    "y ~ g + bs(x, 4):g": "-2.077496287 516.2053805 -5.981858358 0.3636819143 -33.42691881",
    "y ~ scale(x) * scale(z, scale=FALSE)": (
        "0.07704064548 516.3525437 0.9517240152 0.884909503 1.331680406"
    ),
    "y ~ scale(x, center=FALSE) + scale(z, center=1, scale=2)": (
        "0.8558643668 517.8841254 0.8073993431 0.8837897242 1.124466079"
    ),
    "y ~ cut(x, c(-Inf, 2, 5, Inf)) * z": (
        "0.005596305507 487.9704576 1.157823182 0.6001313264 1.420529315"
    ),
    "y ~ cut(k, c(0, 2, 7))": "2.032427363 375.8105029 nan -0.1820371857 nan",
    "y ~ cut(k, c(0, 2, 7), include.lowest=TRUE)": (
        "1.822872229 503.8027584 0.0275179483 0.0275179483 nan"
    ),
    "y ~ cut(k, c(0, 2, 7), right=FALSE)": "0.665459272 352.1733315 0.1179670276 0.7834262995 nan",
    "y ~ cut(k, c(0, 2, 7), right=FALSE, include.lowest=TRUE)": (
        "1.445424438 569.5866014 0.1179670276 1.563391466 nan"
    ),
    "y ~ cut(k, c(-1, 2, 4, 9), labels=c('end', 'mid', 'end'))": (
        "-0.4223314959 659.5103405 1.099916995 1.099916995 1.099916995"
    ),
    "y ~ cut(k, c(-1, 2, 4, 9), labels=FALSE)": (
        "1.123274895 454.8778363 -0.04008310084 -0.04008310084 2.206466689"
    ),
    "y ~ cut(x, 4)": "-0.2133447693 603.0687314",
    "y ~ cut(k, 7):z": "0.6460257651 471.8120096",
}
NEW = {"x": [-3.0, 4.2, 14.0], "z": [0.5, 1.0, 2.0], "k": [0, 2, 9], "g": ["a", "b", "c"]}


def table():
    """With gaps in y where x is largest, from which R learns all the same."""
    rng = np.random.default_rng(5)
    x, z = rng.uniform(0, 10, 200), rng.lognormal(size=200)
    k = np.clip(rng.integers(-3, 11, 200), 0, 7)  # many ties, most of all at its ends
    y = np.sin(x) + np.log(z) + k**2 / 20 + rng.normal(size=200)
    y[x > 9.7] = x[:5] = z[5:8] = np.nan
    return {"y": y, "x": x, "z": z, "k": k, "g": rng.choice(["a", "b", "c"], 200)}


@pytest.mark.parametrize("formula", IN_R)
def test_the_fit_and_its_predictions_are_those_of_r(backend, formula):
    model = steepest.fit(formula, table(), missing="drop")
    squares = np.nansum(model.residuals(table()) ** 2)
    expected = np.array(IN_R[formula].split(), float)
    found = [model.coef[-1], squares, *model.predict(NEW)]
    np.testing.assert_allclose(found[: len(expected)], expected, rtol=1e-8)


@pytest.mark.parametrize(
    ("call", "levels"),
    [
        ("cut(x, 3)", "(-0.000785,3.34];(3.34,6.66];(6.66,10]"),
        ("cut(k, 2, right=FALSE)", "[-0.007,3.5);[3.5,7.01)"),
        ("cut(x, c(-Inf, 2.5, Inf))", "(-Inf,2.5];(2.5, Inf]"),
        ("cut(k, c(0, 3, 7), include.lowest=TRUE)", "[0,3];(3,7]"),
        ("cut(k, c(0, 3, 7), right=FALSE, include.lowest=TRUE)", "[0,3);[3,7]"),
        ("cut(x * 1000, 2)", "(-0.785,5e+03];(5e+03,1e+04]"),
        ("cut(x * 1000, 2, dig.lab=5)", "(-0.78467,5000.5];(5000.5,10002]"),
        ("cut(x + 5000, 2)", "(5000,5005];(5005,5010]"),
        ("cut(x / 1000000, 2)", "(-7.85e-10,5e-06];(5e-06,1e-05]"),
    ],
)
def test_intervals_have_the_names_of_r(call, levels):
    model = steepest.fit(f"y ~ 0 + {call}", table(), missing="drop")
    assert [name[len(call) + 1 : -1] for name in model.feature_names] == levels.split(";")
