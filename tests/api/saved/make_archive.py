"""Writes version-N.tar.xz. Run it as a module, with N, and with the steepest that wrote format N.

That is commit 7589aeb (0.2.0) for version 2, d104a8a for version 3, and 1cc3ba3 for version 4.
The tests import the data and the measurements from here, and repeat them on what they load. Only
results that must never change are measured.
"""

import io
import json
import pickle
import sys
import tarfile
import tempfile
import warnings
from pathlib import Path

import joblib
import numpy as np
import pandas as pd

import steepest
import steepest.sklearn as estimators
from tests.api.saved import make_pickles
from tests.api.saved.make_pickles import HALF, REST, STATISTICS, WEIGHTS, X, Y, i, y

DAYS = pd.Timestamp("2024-03-01") + pd.to_timedelta(i % 4, unit="D")
DATA = pd.DataFrame(
    {
        "x": np.sin(i),
        "z": 2 + np.cos(3 * i),
        "floor area": X[:, 1],
        "k": i % 4,
        "big": 2**62 + i % 4,
        "share": i % 4 / 4,
        "on": i % 5 < 2,
        "town": make_pickles.TOWNS["town"],
        "grade": pd.Categorical.from_codes(i // 16, ["low", "mid", "high"]),
        "band": pd.cut(i * 7 % 48, [-1, 15, 31, 47]),
        "date": DAYS,
        "day": DAYS.date,
        "tokyo": DAYS.tz_localize("Asia/Tokyo"),
        "wait": pd.to_timedelta(i % 4, unit="h"),
        "w": WEIGHTS,
    }
)
DATA["y"] = DATA.x * DATA.k + DATA.z + i % 5 + 3
COLUMNS = DATA[["x", "on", "town", "grade", "band", "y"]]
LABELS = ["k", "big", "share", "on", "town", "grade", "band", "date", "day", "tokyo", "wait"]

FORMULAS = {
    "poly": "y ~ poly(x, 3) + poly(z, 2, raw=True)",
    "transforms": "log(y) ~ sqrt(`floor area`) + I(x / z) + I(x > 0)",
    "reference": "y ~ x + C(k, contr.treatment(2)) + C(town, Treatment('Bath'))",
    "product": "y ~ x * town",
    "nested": "y ~ 0 + grade / x",
    "boolean": "y ~ on:x",
    "booleans": "y ~ on * x + on:town",
    "difference": "y - z ~ x",
    "left_power": "y^2 ~ x",
    "square": "y ~ x + x^2",
    "within": "y ~ x + z %in% town",
    "targets": "y + z ~ x + town",
}
FORMULAS |= {f"levels_{name}": f"y ~ x + C({name})" for name in LABELS if name != "big"}
PENALTIES = {
    "lasso": {"lasso": 8.0},
    "net": {"lasso": 2.0, "ridge": 1.0, "standardize": True},
    "lasso_terms": {"lasso": 2.0, "degree": 2},
    "bounds": {"bounds": (0, 1)},
}
ERRORS = {
    "hc1": {"kind": "HC1"},
    "cluster": {"cluster": "k"},
    "two_clusters": {"cluster": ["k", "grade"]},
    "lags": {"lags": 2},
}


def archive_of(version):
    return Path(__file__).with_name(f"version-{version}.tar.xz")


def models():
    for case, formula in FORMULAS.items():
        yield case, steepest.fit(formula, DATA)
    yield "columns", steepest.fit(COLUMNS, "y")
    yield "dot", steepest.fit("y ~ . - z", DATA[["x", "z", "town", "w", "y"]], weights="w")
    for name in [*LABELS, "k + town", "tokyo + grade"]:
        yield f"absorbed_{name.replace(' + ', '_')}", steepest.fit(f"y ~ x + z | {name}", DATA)
    yield "absorbed_weighted", steepest.fit("y + z ~ x | town", DATA, weights="w")
    yield "absorbed_cluster", steepest.fit("y ~ x | k", DATA).robust(DATA, cluster="k")
    for case, settings in PENALTIES.items():
        yield case, steepest.fit(DATA[["x", "z", "town", "y"]], "y", **settings)
    for case, settings in ERRORS.items():
        yield case, steepest.fit("y ~ x + z", DATA).robust(DATA, **settings)
    gaps = DATA.assign(x=DATA.x.where(i != 5))
    yield "dropped", steepest.fit("y ~ x + town", gaps, missing="drop")


def many_fits():
    for name in LABELS:
        yield f"groups_{name}", steepest.fit_groups("y ~ x + z", DATA, by=name)
    yield "groups_keys", steepest.fit_groups("y ~ x", DATA, by=["town", "tokyo"])
    yield "groups_formula", steepest.fit_groups("y + z ~ poly(x, 2) + town", DATA, by="grade")
    yield "groups_boolean", steepest.fit_groups("y ~ on:x", DATA, by="town")
    yield "groups_ridge", steepest.fit_groups("y ~ x", DATA, by="k", ridge=1.0, weights="w")
    yield "stack", steepest.fit_groups(X.reshape(4, 12, 2), y.reshape(4, 12))
    for case, settings in {
        "expanding": {},
        "window": {"window": 10},
        "window_by": {"window": 8, "by": "town"},
        "window_tokyo": {"window": 8, "by": "tokyo"},
        "decay": {"half_life": 6},
        "decay_by": {"half_life": 6, "by": "town"},
    }.items():
        yield case, steepest.fit_rolling("y ~ x + z", DATA, min_rows=6, **settings)


def streams():
    cases = ["transforms", "reference", "product", "boolean", "difference", "square", "targets"]
    for case in cases + [f"levels_{name}" for name in ("on", "grade", "band", "date", "tokyo")]:
        yield case, steepest.Accumulator(formula=FORMULAS[case]).update(DATA[HALF])
    yield "empty", steepest.Accumulator(formula=FORMULAS["product"])
    yield "columns", steepest.Accumulator().update(COLUMNS[HALF], "y")


def results():
    model = steepest.fit("y ~ x * town", DATA)
    smaller = steepest.fit("y ~ x", DATA)
    lasso = steepest.cross_validate("y ~ x + z + town", DATA, lasso=[0.1, 1.0, 10.0], folds=4)
    degree = steepest.cross_validate(DATA[["x", "z", "y"]], "y", ridge=[0.0, 1.0], degree=[1, 2])
    yield "selection-lasso", lasso
    yield "selection-degree", degree
    yield "table-coefficients", model.table(0.9)
    yield "table-anova", model.anova()
    yield "table-comparison", steepest.compare(smaller, model)
    yield "table-influence", model.influence(DATA)
    yield "table-selection", lasso.table()
    yield "table-fits", steepest.fit_groups("y ~ x", DATA, by="town").table()
    yield "report-formula", model.summary()
    yield "test-one", model.test("x = 1")
    yield "test-targets", steepest.fit("y + z ~ x + town", DATA).test("town")


def new_in_version_3():
    panel = DATA.assign(t=i // 4)
    yield "model-panel", steepest.fit("y ~ x | k", panel).robust(panel, lags=2, on="t", by="k")
    yield "model-decayed", steepest.fit_rolling("y ~ x + z", DATA, half_life=6)[-1]
    yield "fits-half_life", steepest.fit_rolling("y ~ x + z", DATA, half_life=6, min_rows=6)
    yield "fits-undetermined", steepest.fit_groups("y ~ x + C(k)", DATA, by="k")


def new_in_version_4():
    for case, formula in {
        "splines": "y ~ ns(x, 2) + bs(z, df=4)",
        "standardised": "y ~ center(x) + scale(z) + cut(w, 2)",
        "events": "y ~ i(k, x, ref=1) + I(town == 'Bath' & !on)",
        "pairs": "y ~ x | town^grade",
    }.items():
        yield f"model-{case}", steepest.fit(formula, DATA)
    yield "model-drop", steepest.fit("y ~ x + z + I(x + z)", DATA, redundant="drop")
    gaps = DATA.assign(y=DATA.y.where(i % 7 > 0), z=DATA.z.where(i % 5 > 0))
    yield "fits-targets", steepest.fit_targets("y + z ~ x + k", gaps)
    dated = DATA.assign(t=pd.Timestamp("2024-03-01") + pd.to_timedelta(i + i // 3, unit="D"))
    yield "fits-duration", steepest.fit_rolling("y ~ x", dated, window="14D", on="t", min_rows=6)
    yield "keyed-town", steepest.Accumulator(formula="y ~ x + z", by="town").update(DATA[HALF])
    yield "selection-1se", steepest.cross_validate("y ~ x + z", DATA, lasso="auto", choose="1se")
    model = steepest.fit("y ~ x + town", DATA)
    yield "table-means", model.means("town", pairs=True)
    yield "table-models", steepest.tabulate(model, model.robust(DATA, cluster="k"))


def specimens(version):
    """Those of version 1 again, as "arrays", and all that came after."""
    if version >= 3:
        yield from new_in_version_3()
    if version >= 4:
        yield from new_in_version_4()
    for name, thing in make_pickles.specimens():
        if not name.endswith(("-used", "SGDRegressor")):  # which is seeded below
            yield f"arrays-{name}", thing
    for kind, things in ("model", models()), ("fits", many_fits()), ("accumulator", streams()):
        for case, thing in things:
            yield f"{kind}-{case}", thing
    yield from results()
    for name in "LinearRegression", "Ridge", "RidgeCV", "Lasso", "IncrementalLinearRegression":
        yield f"named-{name}", getattr(estimators, name)().fit(DATA[["x", "z"]], Y)
    yield "named-SGDRegressor", estimators.SGDRegressor(random_state=0).fit(DATA[["x", "z"]], y)


def measure_model(model):
    found = {statistic: getattr(model, statistic) for statistic in STATISTICS}
    found |= {"features": model.feature_names, "rows": model.n_rows, "dropped": model.n_dropped}
    return found | {"predictions": model.predict(DATA), "score": model.score(DATA)}


def measure_fits(case, fits):
    found = {name: getattr(fits, name) for name in ("coef", "intercept", "r2", "feature_names")}
    last = fits[list(fits)[-1]]
    if case == "stack":
        return found | {"stderr": fits.stderr, "last": last.predict(X)}
    if not case.startswith("decay"):  # whose errors were too small
        found |= {"stderr": fits.stderr, "rows": fits.n_rows, "sigma": last.sigma}
    return found | {"predictions": fits.predict(DATA), "last": last.predict(DATA)}


def measure(name, thing):
    """Numbers and text by name. A stream takes the rest of its rows first."""
    kind, _, case = name.partition("-")
    match kind:
        case "arrays":
            return make_pickles.measure(case, thing)
        case "model":
            return measure_model(thing)
        case "fits":
            return measure_fits(case, thing)
        case "accumulator":
            chunk = (COLUMNS[REST], "y") if case == "columns" else (DATA[REST],)
            return measure_model(thing.update(*chunk).fit())
        case "keyed":
            return measure_fits(case, thing.update(DATA[REST]).fit())
        case "selection":
            chosen = {"errors": thing.errors, "penalties": [thing.ridge, thing.lasso]}
            return chosen | measure_model(thing.model)
        case "table":
            return dict(thing)
        case "report":
            return {"text": str(thing)}
        case "test":
            return {a: getattr(thing, a) for a in ("fvalue", "pvalue", "df", "df_denom")}
        case "named":
            if case == "SGDRegressor":
                thing.partial_fit(DATA[["x", "z"]], y)
            return {"output": thing.predict(DATA[["x", "z"]]), "names": thing.feature_names_in_}


def stored(name, thing):
    """The bytes of each way to store it."""
    yield f"{name}.pickle", pickle.dumps(thing)
    joblib.dump(thing, buffer := io.BytesIO())
    yield f"{name}.joblib", buffer.getvalue()
    if hasattr(thing, "save"):
        with tempfile.TemporaryDirectory() as folder:
            thing.save(path := Path(folder, "saved"))
            yield f"{name}.steepest", path.read_bytes()


def main(version):
    warnings.simplefilter("ignore", steepest.RankWarning)
    members, expected = {}, {}
    for name, thing in specimens(version):
        members |= stored(name, thing)
        assert b"pandas" not in members[f"{name}.pickle"], name  # which older ones could not load
        found = measure(name, pickle.loads(members[f"{name}.pickle"]))
        expected[name] = {key: np.asarray(value).tolist() for key, value in found.items()}
    members["expected.json"] = json.dumps(expected).encode()
    with tarfile.open(archive_of(version), "w:xz") as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))


if __name__ == "__main__":
    main(int(sys.argv[1]))
