"""The fields of a `Model`."""

import numpy as np

from steepest._backend import Array
from steepest._fitted.connections import Connections
from steepest._fitted.fitted import Fitted
from steepest._fitted.fixed_effects import FixedEffects
from steepest._fitted.penalty import Penalty
from steepest._fitted.robust import Robust
from steepest._inference.absorbed import Absorbed
from steepest._inputs.encoding import Design
from steepest._inputs.key import Key
from steepest._io.design_fields import design_header, read_design
from steepest._io.fields import (
    Fields,
    Header,
    index,
    indexes,
    target_count,
    typed,
)
from steepest._io.key_fields import key_fields, saved_labels
from steepest._solvers.result import Decay, Dependence, Solution
from steepest._solvers.shifted_basis import Basis
from steepest._solvers.span import Span
from steepest._solvers.tolerances import NULL_PROBES


def model_fields(model: Fitted) -> Fields:
    design = model.design
    basis = model.basis
    solution = model.solution
    dependence, decay = solution.dependence, solution.decay
    robust = model.robust
    absorbed, effects = _effects_fields(model.effects) if model.effects else (None, {})
    header = {
        "kind": "model",
        **design_header(design),
        "intercept": model.intercept,
        "ridge": float(model.penalty.ridge),
        "lasso": float(model.penalty.lasso),
        "standardize": model.penalty.standardize,
        "target_shape": [] if model.one_target else [len(solution.theta)],
        "rows": int(solution.rows),
        "dropped": int(model.dropped),
        "solver": solution.solver,
        "rank": None if solution.rank is None else int(solution.rank),
        "steps": None if solution.history is None else len(solution.history),
        "converged": bool(solution.converged),
        "uniform_weights": bool(solution.uniform_weights),
        "shifted": basis is not None and basis.scale is not None,
        "factored": solution.inverse_root is not None,
        "dependence": dependence and _dependence_header(dependence),
        "robust": robust and robust.kind,
        "clusters": robust and robust.clusters,
        "lags": robust and robust.lags,
        "periods": robust and robust.periods,
        "absorbed": absorbed,
    }
    arrays = {
        "scale": basis and basis.scale,
        "shift": basis and basis.shift,
        "theta": solution.theta,
        "user_coef": solution.user_coef,
        "weight": solution.weight,
        "weight_unit": solution.weight_unit,
        "log_weights": solution.log_weights,
        "mean": solution.mean,
        "norms": solution.norms,
        "residual_norm": solution.residual_norm,
        "inverse_root": solution.inverse_root,
        "directions": dependence and dependence.null,
        "history": solution.history,
        "undetermined": solution.undetermined,
        "decay_root": decay and decay.root,
        "decay_counts": decay and np.array([decay.rows, decay.divisor, decay.df]),
        "sandwich": robust and robust.sandwich,
    }
    return Fields(header, arrays | effects)


def _effects_fields(effects: FixedEffects) -> tuple[Header, dict[str, Array]]:
    absorbed = effects.absorbed
    categories = list(map(key_fields, effects.levels))
    arrays = {
        "total_norms": absorbed.total_norms,
        "total_means": absorbed.total_means,
        "feature_means": effects.feature_means,
        "category_r2": effects.category_r2,
        "explained_products": effects.explained_products,
    }
    for j, pair in enumerate(zip(effects.of_columns, effects.of_targets, strict=True)):
        arrays[f"column_effects_{j}"], arrays[f"effects_{j}"] = pair
    for j, pair in enumerate(zip(*effects.connections or (), strict=True)):
        arrays[f"null_effects_{j}"], arrays[f"level_shares_{j}"] = pair
    return {"categories": categories, "rank": int(absorbed.rank)}, arrays


def _dependence_header(dependence: Dependence) -> Header:
    return {
        "constant": dependence.constant,
        "groups": dependence.groups,
        "directions": dependence.null is not None,
        "above_noise": bool(dependence.above_noise),
        "near": dependence.near,
    }


def read_model(fields: Fields) -> Fitted:
    header = fields.header
    design = read_design(header)
    intercept = typed(header["intercept"], bool)
    columns = design.width if design.inputs is None else len(design.columns)
    features = columns if design.terms is None else len(design.terms)
    return Fitted(
        design=design,
        basis=_basis(fields, design, columns, intercept),
        solution=_solution(fields, features),
        penalty=Penalty(
            ridge=float(header["ridge"]),
            lasso=float(header["lasso"]),
            standardize=typed(header["standardize"], bool),
        ),
        intercept=intercept,
        one_target=not header["target_shape"],
        dropped=index(header["dropped"]),
        effects=_effects(fields, features),
        robust=_robust(fields, intercept and not header["absorbed"]),
    )


def _basis(fields: Fields, design: Design, columns: int, intercept: bool) -> Basis | None:
    if design.terms is None:
        return None
    terms = Span(design.terms, intercept, design.dummies)
    if not fields.header["shifted"]:
        return Basis(columns, terms)
    return Basis(columns, terms, fields.array("scale", columns), fields.array("shift", columns))


def _solution(fields: Fields, p: int) -> Solution:
    header, array = fields.header, fields.array
    k = target_count(header)
    rank = None if header["rank"] is None else index(header["rank"], p + 1)
    return Solution(
        theta=array("theta", k, p + 1),
        user_coef=array("user_coef", k, p) if "user_coef" in fields.arrays else None,
        solver=typed(header["solver"], str),
        rank=rank,
        rows=index(header["rows"]),
        weight=fields.number("weight"),
        mean=array("mean", p + k),
        norms=array("norms", p + k),
        residual_norm=array("residual_norm", k),
        inverse_root=array("inverse_root", p, header["rank"]) if header["factored"] else None,
        dependence=_dependence(fields, p),
        history=None if header["steps"] is None else array("history", header["steps"]),
        converged=typed(header["converged"], bool),
        weight_unit=fields.number("weight_unit"),
        log_weights=fields.number("log_weights"),
        uniform_weights=typed(header["uniform_weights"], bool),
        decay=_decay(fields) if "decay_root" in fields.arrays else None,
        undetermined=array("undetermined", p + 1) != 0 if "undetermined" in fields.arrays else None,
    )


def _decay(fields: Fields) -> Decay:
    q = fields.header["rank"] + fields.header["intercept"]
    return Decay(fields.array("decay_root", q, q), *fields.array("decay_counts", 3).tolist())


def _dependence(fields: Fields, p: int) -> Dependence | None:
    saved = fields.header["dependence"]
    if saved is None:
        return None
    groups = tuple(indexes(group, p) for group in saved["groups"])
    return Dependence(
        constant=indexes(saved["constant"], p),
        groups=groups,
        null=fields.array("directions", p, len(groups)) if saved["directions"] else None,
        above_noise=typed(saved["above_noise"], bool),
        near=indexes(saved["near"], p),
    )


def _effects(fields: Fields, p: int) -> FixedEffects | None:
    saved, k = fields.header["absorbed"], target_count(fields.header)
    if saved is None:
        return None
    levels = tuple(Key.of_levels(*saved_labels(category)) for category in saved["categories"])
    counts = tuple(len(key.levels) for key in levels)
    absorbed = Absorbed(
        names=tuple(key.name for key in levels),
        counts=counts,
        rank=index(saved["rank"], sum(counts) + 1),
        total_norms=fields.array("total_norms", k),
        total_means=fields.array("total_means", k),
    )
    of_columns = (fields.array(f"column_effects_{j}", c, p + k) for j, c in enumerate(counts))
    of_targets = (fields.array(f"effects_{j}", c, k) for j, c in enumerate(counts))

    def if_known(name: str, *shape: int) -> Array:
        return fields.array(name, *shape) if name in fields.arrays else np.full(shape, np.nan)

    return FixedEffects(
        absorbed,
        levels,
        of_columns=tuple(of_columns),
        of_targets=tuple(of_targets),
        feature_means=fields.array("feature_means", p),
        connections=_connections(fields, counts),
        category_r2=if_known("category_r2", len(counts), k),
        explained_products=if_known("explained_products", p, k),
    )


def _connections(fields: Fields, counts: tuple[int, ...]) -> Connections | None:
    if "null_effects_0" not in fields.arrays:
        return None
    null = (fields.array(f"null_effects_{j}", c, NULL_PROBES) for j, c in enumerate(counts))
    shares = (fields.array(f"level_shares_{j}", c) for j, c in enumerate(counts))
    return Connections(tuple(null), tuple(shares))


def _robust(fields: Fields, intercept: bool) -> Robust | None:
    header = fields.header
    if header["robust"] is None:
        return None
    q = header["rank"] + intercept
    sandwich = fields.array("sandwich", target_count(header), q + 1, q)
    clusters = header["clusters"] and tuple(map(index, header["clusters"]))
    lags = None if header["lags"] is None else index(header["lags"])
    periods = None if header["periods"] is None else index(header["periods"])
    return Robust(typed(header["robust"], str), sandwich, clusters, lags, periods)
