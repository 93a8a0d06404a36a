"""Habits from other tools get an error that says what to write, and `help` is short."""

import copy
import inspect
import pickle
import pydoc
import re
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn.linear_model
import sklearn.preprocessing

import steepest
import steepest.sklearn
from steepest._api import habits
from tests.host.child import run

X = np.random.default_rng(0).normal(size=(12, 2))
Y = X @ [1.0, 2.0] + np.arange(12) % 3
TABLE = {"x": X[:, 0], "y": Y, "shop": list("ab" * 6)}
FITTERS = ["fit", "fit_groups", "fit_rolling", "fit_targets", "cross_validate"]


@pytest.mark.parametrize(
    ("name", "of_model", "of_fits"),
    [
        ("params", "model.coef and .intercept", "fits.coef and .intercept"),
        ("coef_", "model.coef", "fits.coef"),
        ("bse", "model.stderr", "fits.stderr"),
        ("resid", "model.residuals(X, y)", "fits.residuals(X, y)"),
        ("fit", "model.summary()", "fits[key].summary()"),
        ("rsquared", "model.r2", "fits.r2"),
        ("llf", "model.loglik", "fits[key].loglik"),
    ],
)
def test_an_attribute_gets_a_pointer_and_no_alias(name, of_model, of_fits):
    model, fits = steepest.fit(X, Y), steepest.fit_groups(X, Y, by=TABLE["shop"])
    for result, pointer in [(model, of_model), (fits, of_fits)]:
        with pytest.raises(AttributeError, match=re.escape(f"{name!r}; write {pointer}")):
            getattr(result, name)
        assert not hasattr(result, name)
        assert name not in dir(result)


def test_fits_point_to_the_members_of_their_models():
    with pytest.raises(AttributeError, match=r"write fits\[key\]\.summary"):
        steepest.fit_rolling(X, Y).summary()


@pytest.mark.parametrize(("name", "member"), [("predict", "predict"), ("coef_", "coef")])
def test_a_selection_points_to_its_model(name, member):
    with pytest.raises(AttributeError, match=rf"write selection\.model\.{member}$"):
        getattr(steepest.cross_validate(X, Y, ridge=[1, 2]), name)


def test_every_pointer_leads_to_a_member():
    for names, pointer in habits._ATTRIBUTES.items():
        assert hasattr(steepest.Model, re.match(r"\w+", pointer)[0])
        assert not set(names.split()) & {*dir(steepest.Model), *dir(steepest.Fits)}


def test_other_attributes_fail_as_usual():
    for result in steepest.fit(X, Y), steepest.fit_rolling(X, Y):
        with pytest.raises(AttributeError, match=r"has no attribute 'cofe'$"):
            _ = result.cofe
        for twin in pickle.loads(pickle.dumps(result)), copy.deepcopy(result):
            np.testing.assert_array_equal(twin.coef, result.coef)
        with pytest.raises(AttributeError, match=r"'_fitted'|'_found'"):  # not hidden as 'coef'
            _ = object.__new__(type(result)).coef


@pytest.mark.parametrize("name", FITTERS)
@pytest.mark.parametrize(
    ("keyword", "pointer"),
    [
        ("data", "by position"),
        ("cv", "folds="),
        ("min_periods", "min_rows="),
        ("cluster", "model.robust(X, y, cluster=...)"),
        ("vcov", "model.robust(X, y, 'HC1')"),
        ("alpha", "ridge="),
        ("num_iters", "max_iter="),
        ("loss", "squared errors only"),
        ("device", "CPU only"),
    ],
)
def test_a_keyword_gets_a_pointer(name, keyword, pointer):
    with pytest.raises(TypeError, match=rf"{name}\(\) has no {keyword}=; .*{re.escape(pointer)}"):
        getattr(steepest, name)("y ~ x", **{keyword: TABLE})


@pytest.mark.parametrize(
    ("arguments", "keywords", "pointer"),
    [
        (["HC3"], {}, "kind='HC3'"),
        (["HC1"], {}, "kind='HC1'"),
        ([], {"kind": "HC0"}, "kind='HC0'"),
        ([], {}, "kind='HC3'"),
        ([TABLE, "HC2"], {}, "kind='HC2'"),
        ([], {"cluster": "shop"}, "cluster=..."),
        (["HAC"], {}, "lags=..."),
    ],
)
def test_robust_errors_without_the_rows(arguments, keywords, pointer):
    message = f"write model.robust(X, y, {pointer}), or model.robust(df, {pointer})"
    for model in steepest.fit("y ~ x", TABLE), steepest.fit(X, Y):
        with pytest.raises(TypeError, match=re.escape(message)):
            model.robust(*arguments, **keywords)


def test_a_target_may_have_the_name_of_a_kind():
    table = {"x": X[:, 0], "cluster": Y}
    model = steepest.fit(table, "cluster")
    assert model.robust(table, "cluster").stderr == model.robust(table).stderr
    with pytest.raises(ValueError, match="kind must be one of"):
        model.robust(table, "cluster", "HC9")


def test_other_keywords_fail_as_usual():
    with pytest.raises(TypeError, match="unexpected keyword argument 'rigde'"):
        steepest.fit(X, Y, rigde=1)
    assert pickle.loads(pickle.dumps(steepest.fit)) is steepest.fit


@pytest.mark.parametrize("tol", [None, 1e-3])
def test_swapped_functions(tol):
    swapped = steepest.compute_gradient, steepest.compute_cost
    with pytest.raises(TypeError, match="pass the cost function first"):
        steepest.gradient_descent(X, Y, [0, 0], 0, *swapped, 0.1, 10, tol=tol)


def test_other_estimators_are_scikit_learns_own():
    from steepest.sklearn import HuberRegressor, OneHotEncoder, StandardScaler

    assert OneHotEncoder is sklearn.preprocessing.OneHotEncoder
    assert HuberRegressor is sklearn.linear_model.HuberRegressor
    assert StandardScaler.__module__ == "steepest.sklearn"
    assert not hasattr(steepest.sklearn, "Pipeline")


def test_help_opens_with_a_short_signature():
    assert "fit(X, y, *, method='exact', degree=1," in f"fit{inspect.signature(steepest.fit)}"
    for name in steepest.__all__:
        assert "_SupportsArray" not in pydoc.render_doc(getattr(steepest, name)), name


def test_the_package_lists_and_maps_its_own_names():
    assert run("import steepest; print(*dir(steepest))").split() == sorted(
        [*steepest.__all__, "__version__"]
    )
    unmapped = {name for name in steepest.__all__ if f"`{name}`" not in steepest.__doc__}
    assert all(name.endswith(("Warning", "Error", "Info")) for name in unmapped)


def test_the_calls_that_mypy_checks_also_run():
    calls = runpy.run_path(str(Path(__file__).with_name("typed_calls.py")))
    assert calls["model"].n_dropped == 1


@pytest.mark.parametrize("name", FITTERS)
def test_a_formula_after_its_table(name):
    keys = {"by": "shop"} if name == "fit_groups" else {}
    with pytest.raises(ValueError, match=re.escape("it goes first, as in fit('y ~ x', df)")):
        getattr(steepest, name)(TABLE, "y ~ x", **keys)


@pytest.mark.parametrize("scale", ["zscore_normalize_features", "max_normalize_features"])
@pytest.mark.parametrize("table", [X, X[:, 0], pd.DataFrame(X)], ids=["2-D", "1-D", "frame"])
def test_a_scalers_tuple_as_x(scale, table):
    scaled = getattr(steepest, scale)(table)
    for call in [
        lambda: steepest.fit(scaled, Y),
        lambda: steepest.fit_groups(scaled, Y, by=TABLE["shop"]),
        lambda: steepest.fit(table, Y).predict(scaled),
        lambda: steepest.gradient_descent(scaled, Y, [0, 0], 0),
    ]:
        with pytest.raises(ValueError, match="X_norm, mu, sigma = zscore_normalize_features"):
            call()
