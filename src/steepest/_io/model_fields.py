"""The fields of a model, and what every fit satisfies but an edited file may not."""

import math
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from steepest._backend import Array
from steepest._fitted.connections import Connections
from steepest._fitted.fitted import Fitted
from steepest._fitted.fixed_effects import FixedEffects
from steepest._fitted.penalty import Penalty
from steepest._fitted.robust import KINDS, Robust
from steepest._inference.absorbed import Absorbed
from steepest._inputs.encoding import Design
from steepest._io.declarations import (
    COUNT,
    FLAG,
    INDEXES,
    SIZE,
    TEXT,
    TEXTS,
    Floats,
    Form,
    Parts,
    Sizes,
    Value,
    check_arrays,
    check_below,
    index,
    list_of,
    nested,
    optional,
    read_arrays,
    read_values,
    record,
    require,
    typed,
    write_arrays,
    write_values,
)
from steepest._io.design_fields import (
    DESIGN,
    check_change_of_variable,
    check_design,
    check_names,
    design_sizes,
    read_design,
    target_count,
)
from steepest._io.fields import Fields
from steepest._io.key_fields import LEVELS
from steepest._solvers.result import Decay, Dependence, Solution
from steepest._solvers.shifted_basis import Basis
from steepest._solvers.span import Span
from steepest._solvers.tolerances import NULL_PROBES

_FACTORED = ("cholesky", "qr")
_ITERATIVE = ("descent", "cg")


def _target_shape(fitted: Fitted) -> list[int]:
    return [] if fitted.one_target else [len(fitted.solution.theta)]


def _steps(fitted: Fitted) -> int | None:
    return None if fitted.solution.history is None else len(fitted.solution.history)


def _is_shifted(fitted: Fitted) -> bool:
    return fitted.basis is not None and fitted.basis.scale is not None


def _decay_counts(fitted: Fitted) -> list[float] | None:
    decay = fitted.solution.decay
    return None if decay is None else [decay.rows, decay.divisor, decay.df]


def _column_mean(saved: Any) -> tuple[str, float]:
    name, mean = saved
    require(math.isfinite(typed(mean, float)), "the mean of a column is not finite")
    return typed(name, str), mean


COLUMN_MEANS = list_of(Form(_column_mean))
_DEPENDENCE = record(
    lambda constant, groups, _, *others: Dependence(constant, groups, None, *others),
    Value("constant", INDEXES),
    Value("groups", list_of(INDEXES)),
    Value("directions", FLAG, lambda dependence: dependence.null is not None),
    Value("above_noise", FLAG),
    Value("near", INDEXES),
)
_ABSORBED = nested(
    Value("categories", list_of(LEVELS), "levels"),
    Value("rank", COUNT, "absorbed.rank"),
)

# The places are in a `Fitted`. The header begins with `DESIGN`.
_VALUES = (
    Value("intercept", FLAG),
    Value("ridge", SIZE, "penalty.ridge"),
    Value("lasso", SIZE, "penalty.lasso", older=0.0),
    Value("standardize", FLAG, "penalty.standardize", older=False),
    Value("target_shape", INDEXES, _target_shape),
    Value("rows", COUNT, "solution.rows"),
    Value("dropped", COUNT),
    Value("column_means", COLUMN_MEANS, older=[]),
    Value("solver", TEXT, "solution.solver"),
    Value("rank", optional(COUNT), "solution.rank"),
    Value("steps", optional(COUNT), _steps),
    Value("converged", FLAG, "solution.converged"),
    Value("uniform_weights", FLAG, "solution.uniform_weights"),
    Value("shifted", FLAG, _is_shifted),
    Value("factored", FLAG, lambda fitted: fitted.solution.inverse_root is not None),
    Value("dependence", optional(_DEPENDENCE), "solution.dependence"),
    Value("robust", optional(TEXT), "robust?.kind"),
    Value("clusters", optional(INDEXES), "robust?.clusters", older=None),
    Value("cluster_names", optional(TEXTS), "robust?.cluster_names", older=None),
    Value("lags", optional(COUNT), "robust?.lags", older=None),
    Value("periods", optional(COUNT), "robust?.periods", older=None),
    Value("absorbed", optional(_ABSORBED), lambda fitted: fitted.effects, older=None),
)
# `_sizes` gives the dimensions.
_ARRAYS = (
    Floats("scale", "shifted", "basis?.scale", "positive"),
    Floats("shift", "shifted", "basis?.shift", "finite"),
    Floats("theta", "k, p+1", "solution.theta"),
    Floats("user_coef", "k, p", "solution.user_coef", lacking=None),
    Floats("weight", "", "solution.weight", "positive"),
    Floats("weight_unit", "", "solution.weight_unit", "positive"),
    Floats("log_weights", "", "solution.log_weights"),
    Floats("mean", "p+k", "solution.mean", "finite"),
    Floats("norms", "p+k", "solution.norms", "finite"),
    Floats("residual_norm", "k", "solution.residual_norm"),
    Floats("inverse_root", "p, factored", "solution.inverse_root", "finite"),
    Floats("directions", "p, cut", "solution.dependence?.null", "finite"),
    Floats("history", "steps", "solution.history"),
    Floats("undetermined", "p+1", "solution.undetermined", "flags", lacking=None),
    Floats("dropped_features", "p", "solution.dropped_features", "flags", lacking=None),
    Floats("decay_root", "decayed, decayed", "solution.decay?.root"),
    Floats("decay_counts", "counts", _decay_counts),
    Floats("sandwich", "k, q+1, q", "robust?.sandwich"),
)

# The places are in a `FixedEffects`.
_EFFECTS = (
    Floats("total_norms", "k", "absorbed.total_norms"),
    Floats("total_means", "k", "absorbed.total_means"),
    Floats("feature_means", "p"),
    Floats("category_r2", "categories, k", lacking=np.nan),
    Floats("explained_products", "p, k", lacking=np.nan),
)
# These two have an array for each category, and its number follows the name: "effects_0".
_OF_LEVELS = (
    Floats("column_effects", "levels, p+k", "of_columns"),
    Floats("effects", "levels, k", "of_targets"),
)
_CONNECTIONS = (
    Floats("null_effects", "levels, probes", "null"),
    Floats("level_shares", "levels", "shares"),
)


def _sizes(fields: Fields, design: Design, k: int, parts: Parts) -> Sizes:
    """None for the dimensions of the arrays that this model lacks."""
    sizes, derived = design_sizes(design, k), parts["derived"]
    rank, intercept = parts["solution"]["rank"], parts[""]["intercept"]
    sizes["shifted"] = sizes["columns"] if derived["shifted"] and design.terms is not None else None
    sizes["factored"] = typed(rank, int) if derived["factored"] else None
    sizes["steps"] = derived["steps"]
    sizes["cut"] = sizes["decayed"] = sizes["counts"] = sizes["q"] = sizes["q+1"] = None
    if (dependence := fields.header["dependence"]) and dependence["directions"]:
        sizes["cut"] = len(dependence["groups"])
    if "decay_root" in fields.arrays:
        sizes["decayed"], sizes["counts"] = rank + intercept, 3
    if parts["robust"]["kind"] is not None:
        q = rank + (intercept and not derived["absorbed"])  # the coefficients that have errors
        sizes["q"], sizes["q+1"] = q, q + 1
    return sizes


def model_fields(fitted: Fitted) -> Fields:
    header = {"kind": "model"} | write_values(DESIGN, fitted.design) | write_values(_VALUES, fitted)
    arrays = write_arrays(_ARRAYS, fitted)
    if effects := fitted.effects:
        arrays |= write_arrays(_EFFECTS, effects) | _write_each(_OF_LEVELS, effects)
        if effects.connections:
            arrays |= _write_each(_CONNECTIONS, effects.connections)
    return Fields(header, arrays)


def read_model(fields: Fields) -> Fitted:
    parts = read_values(_VALUES, fields.header, fields.is_old)
    shape, absorbed = parts["derived"]["target_shape"], parts["derived"]["absorbed"]
    design, k = read_design(fields), target_count(shape)
    sizes = _sizes(fields, design, k, parts)
    read_arrays(_ARRAYS, fields, sizes, parts)
    basis = None
    if design.terms is not None:
        span = Span(design.terms, parts[""]["intercept"], design.dummies)
        basis = Basis(sizes["columns"], span, **parts["basis"])
    return Fitted(
        design=design,
        basis=basis,
        solution=_solution(parts),
        penalty=Penalty(**parts["penalty"]),
        one_target=not shape,
        effects=absorbed and _effects(fields, sizes, absorbed),
        robust=None if parts["robust"]["kind"] is None else Robust(**parts["robust"]),
        **parts[""],
    )


def _solution(parts: Parts) -> Solution:
    found = Solution(**parts["solution"])
    if dependence := found.dependence:
        dependence.null = parts["dependence"]["null"]
    if (root := parts["decay"]["root"]) is not None:
        found.decay = Decay(root, *parts["derived"]["decay_counts"].tolist())
    return found


def _effects(fields: Fields, sizes: Sizes, parts: Parts) -> FixedEffects:
    names = tuple([key.name for key in parts[""]["levels"]])
    counts = tuple([len(key.levels) for key in parts[""]["levels"]])
    index(parts["absorbed"]["rank"], sum(counts) + 1)
    sizes = sizes | {"categories": len(counts), "probes": NULL_PROBES}
    read_arrays(_EFFECTS, fields, sizes, parts)
    each = [sizes | {"levels": count} for count in counts]
    connections = None
    if "null_effects_0" in fields.arrays:
        connections = Connections(**_read_each(_CONNECTIONS, fields, each))
    return FixedEffects(
        absorbed=Absorbed(names, counts, **parts["absorbed"]),
        connections=connections,
        **parts[""],
        **_read_each(_OF_LEVELS, fields, each),
    )


def _write_each(table: Sequence[Floats], whole: object) -> dict[str, Array]:
    categories = zip(*[field.get(whole) for field in table], strict=True)
    return {
        f"{field.name}_{j}": values
        for j, arrays in enumerate(categories)
        for field, values in zip(table, arrays, strict=True)
    }


def _read_each(table: Sequence[Floats], fields: Fields, each: Sequence[Sizes]) -> dict[str, Any]:
    return {
        field.attribute: tuple([field.read(fields, own, f"_{j}") for j, own in enumerate(each)])
        for field in table
    }


def checked_model(fields: Fields) -> Fitted:
    """`read_model` checks types and shapes. This also checks that the values agree."""
    fitted = read_model(fields)
    check_arrays(_ARRAYS, fields)
    check_names(fitted.design, len(fitted.solution.theta))
    check_design(fitted.design)
    is_penalised = bool(fitted.penalty.ridge or fitted.penalty.lasso)
    _check_solution(fitted.solution, is_penalised, fitted.robust)
    if (decay := fitted.solution.decay) and not np.isnan(fields.arrays["decay_counts"]).any():
        require(np.isfinite(decay.root).all(), "decay_root is not finite")
    if (basis := fitted.basis) and basis.scale is not None and basis.shift is not None:
        check_change_of_variable(basis.terms, basis.scale, basis.shift)
    return fitted


def _check_solution(found: Solution, is_penalised: bool, robust: Robust | None) -> None:
    solver, root = found.solver, found.inverse_root
    p = found.theta.shape[1] - 1
    index(found.rank or 0, p + 1)
    if dependence := found.dependence:
        check_below(p, chain(dependence.constant, dependence.near, *dependence.groups))
    require(found.rows, "it has no rows")
    require(solver in (*_FACTORED, *_ITERATIVE, "dual", "active-set"), "its solver is unknown")
    require((solver in _ITERATIVE) == (found.history is not None), "steps do not suit its solver")
    require(solver not in _FACTORED or root is not None, "it lacks the factor of its solver")
    if robust is not None:
        require(robust.kind in KINDS and root is not None, "it cannot have such robust errors")
        require(not np.isinf(robust.sandwich).any(), "sandwich is infinite")  # NaN has a meaning
        require((robust.kind == "cluster") == bool(robust.clusters), "clusters do not suit it")
        if (names := robust.cluster_names) is not None:
            require(len(names) == len(robust.clusters or ()), "cluster_names do not suit it")
        require((robust.kind == "HAC") == (robust.lags is not None), "lags do not suit it")
    if solver in _FACTORED and root is not None and not is_penalised:
        _check_null_space(found, root)
    if (dropped := found.dropped_features) is not None:
        adds_up = solver in _FACTORED and not is_penalised and p - dropped.sum() == found.rank
        require(adds_up, "its dropped features do not agree with its rank")


def _check_null_space(found: Solution, root: Array) -> None:
    """Each feature adds to the rank, is constant, or gives a direction that was cut."""
    dependence = found.dependence or Dependence()
    features, rank = root.shape
    constant = list(set(dependence.constant))
    cut = np.zeros((features, 0)) if dependence.null is None else dependence.null
    adds_up = rank + len(constant) + cut.shape[1] == features
    apart = not (root[constant].any() or cut[constant].any())
    require(adds_up and apart, "its redundant features do not agree with its rank")
