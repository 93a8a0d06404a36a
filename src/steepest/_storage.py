"""Models and accumulators as the fields of a file. docs/file-format.md describes each of them.

Every field is spelled out here, so that no change to a class can change the format unnoticed.
"""

import os
from typing import Any, TypeAlias, TypeVar

from steepest import _archive
from steepest._archive import Contents
from steepest._backend import Term
from steepest._inputs.design import Design, Input
from steepest._inputs.layout import Column, Layout, Settings
from steepest._solvers.basis import Basis
from steepest._solvers.solution import Dependence, Solution
from steepest._solvers.summary import Summary
from steepest._tally import Tally, Variables

Fields: TypeAlias = dict[str, Any]
T = TypeVar("T")


def save(path: str | os.PathLike[str], obj: Any) -> None:
    """Write a `Model` or an `Accumulator`."""
    fields = _of_model(obj) if hasattr(obj, "_solution") else _of_accumulator(*obj.__getstate__())
    _archive.write(path, *fields)


def read(path: str | os.PathLike[str]) -> tuple[str, Fields]:
    """The kind, with the arguments of `Model` or else the settings and state of an accumulator."""
    with _archive.reading(path) as contents:
        kind = contents.header["kind"]
        return kind, {"model": _model, "accumulator": _accumulator}[kind](contents)


def _of_model(model: Any) -> tuple[Fields, Fields]:
    design, basis, solution = model._design, model._basis, model._solution
    found, (robust, sandwich) = solution.dependence, model._robust or (None, None)
    header = {
        "kind": "model",
        "names": design.names,
        "width": design.width,
        "inputs": design.inputs
        and [
            {"name": i.name, "position": i.position, "levels": i.levels, "reference": i.reference}
            for i in design.inputs
        ],
        "terms": design.terms,
        "missing": design.missing,
        "intercept": model.has_intercept,
        "ridge": float(model.ridge),
        "target_shape": [] if model._one_target else [len(solution.theta)],
        "rows": int(solution.rows),
        "dropped": int(model.n_dropped),
        "solver": solution.solver,
        "rank": None if solution.rank is None else int(solution.rank),
        "steps": None if solution.history is None else len(solution.history),
        "converged": bool(solution.converged),
        "shifted": basis is not None and basis.scale is not None,
        "factored": solution.inverse_root is not None,
        "dependence": found
        and {
            "constant": found.constant,
            "groups": found.groups,
            "directions": found.null is not None,
            "above_noise": bool(found.above_noise),
            "near": found.near,
        },
        "robust": robust,
    }
    return header, {
        "scale": basis and basis.scale,
        "shift": basis and basis.shift,
        "theta": solution.theta,
        "weight": solution.weight,
        "mean": solution.mean,
        "norms": solution.norms,
        "residual_norm": solution.residual_norm,
        "inverse_root": solution.inverse_root,
        "directions": found and found.null,
        "history": solution.history,
        "sandwich": sandwich,
    }


def _model(contents: Contents) -> Fields:
    header, array = contents.header, contents.array
    design, basis = _design(header), None
    (k,), intercept = _target_shape(header) or (1,), _typed(header["intercept"], bool)
    c = len(design.columns) if design.inputs else design.width
    p = c if design.terms is None else len(design.terms)
    if design.terms is not None:
        basis = Basis(c, design.terms)
        if header["shifted"]:
            basis = Basis(c, design.terms, array("scale", c), array("shift", c))
    rank = None if header["rank"] is None else _index(header["rank"], p + 1)
    dependence = robust = None
    if (found := header["dependence"]) is not None:
        dependence = Dependence(
            constant=tuple(_index(j, p) for j in found["constant"]),
            groups=tuple(tuple(_index(j, p) for j in group) for group in found["groups"]),
            null=array("directions", p, len(found["groups"])) if found["directions"] else None,
            above_noise=_typed(found["above_noise"], bool),
            near=tuple(_index(j, p) for j in found["near"]),
        )
    if header["robust"] is not None:
        q = header["rank"] + intercept
        robust = _typed(header["robust"], str), array("sandwich", k, q + 1, q)
    solution = Solution(
        theta=array("theta", k, p + 1),
        solver=_typed(header["solver"], str),
        rank=rank,
        rows=_index(header["rows"]),
        weight=float(array("weight")),
        mean=array("mean", p + k),
        norms=array("norms", p + k),
        residual_norm=array("residual_norm", k),
        inverse_root=array("inverse_root", p, header["rank"]) if header["factored"] else None,
        dependence=dependence,
        history=None if header["steps"] is None else array("history", header["steps"]),
        converged=_typed(header["converged"], bool),
    )
    return {
        "_design": design,
        "_basis": basis,
        "_solution": solution,
        "ridge": float(header["ridge"]),
        "has_intercept": intercept,
        "_one_target": not header["target_shape"],
        "n_dropped": _index(header["dropped"]),
        "_robust": robust,
    }


def _design(header: Fields) -> Design:
    names, width = _columns(header)
    inputs = None
    if header["inputs"] is not None:
        inputs = tuple(
            Input(
                name=_typed(item["name"], str),
                position=_index(item["position"], width),
                levels=_texts(item["levels"]),
                reference=_typed(item["reference"], bool),
            )
            for item in header["inputs"]
        )
    terms = _terms(header["terms"], sum(len(i.columns) for i in inputs) if inputs else width)
    missing = _typed(header["missing"], str)
    return Design(names=names, width=width, inputs=inputs, terms=terms, missing=missing)


def _of_accumulator(settings: Settings, state: tuple[Tally | None, int]) -> tuple[Fields, Fields]:
    tally, dropped = state
    header: Fields = {
        "kind": "accumulator",
        "degree": settings.degree,
        "asked_terms": settings.terms and [list(term.items()) for term in settings.terms],
        "intercept": settings.intercept,
        "missing": settings.missing,
        "rows": 0 if tally is None else int(tally.summary.rows),
        "dropped": dropped,
    }
    if tally is None:
        return header, {}
    layout, summary, variables = tally.layout, tally.summary, tally.variables
    header |= {
        "names": layout.names,
        "width": layout.width,
        "inputs": [
            {"position": j, "levels": c.levels, "order": c.order, "boolean": bool(c.boolean)}
            for j, c in zip(layout.positions, layout.columns, strict=True)
        ],
        "chosen": layout.chosen,
        "terms": layout.stored.terms,
        "target_names": layout.target_names,
        "target_shape": layout.target_shape,
        "root": bool(summary.is_root),
    }
    return header, {
        "weight": summary.weight,
        "mean_high": summary.shift,
        "mean_low": summary.offset,
        "matrix": summary.matrix,
        "noise": tally.noise,
        "input_mean": variables and variables.mean,
        "input_deviation": variables and variables.deviation,
        "scale": variables and variables.scale,
        "shift": variables and variables.shift,
    }


def _accumulator(contents: Contents) -> Fields:
    header = contents.header
    asked = header["asked_terms"] and list(map(dict, header["asked_terms"]))
    settings = Settings.checked(header["degree"], asked, header["intercept"], header["missing"])
    tally = _tally(contents, settings) if _index(header["rows"]) else None
    return {"settings": settings, "tally": tally, "dropped": _index(header["dropped"])}


def _tally(contents: Contents, settings: Settings) -> Tally:
    header, array = contents.header, contents.array
    (names, width), inputs = _columns(header), header["inputs"]
    n, chosen = len(inputs), _terms(header["chosen"], len(inputs))
    layout = Layout(
        settings=settings,
        names=names,
        width=width,
        positions=[_index(i["position"], width) for i in inputs] if chosen else range(width),
        chosen=list(chosen) if chosen else None,
        columns=tuple(
            Column(_texts(i["levels"]), _texts(i["order"]) or (), _typed(i["boolean"], bool))
            for i in inputs
        ),
        target_names=_texts(header["target_names"]),
        target_shape=_target_shape(header),
    )
    terms, variables = layout.stored.terms, None
    if terms != _terms(header["terms"], sum(layout.widths)):
        raise ValueError("its terms do not follow from its settings")
    if terms is not None:
        variables = Variables(
            mean=array("input_mean", n),
            deviation=array("input_deviation", n),
            scale=array("scale", n),
            shift=array("shift", n),
        )
    p, (k,) = len(layout.stored.feature_names), layout.target_shape or (1,)
    summary = Summary(
        features=p,
        rows=header["rows"],
        weight=float(array("weight")),
        shift=array("mean_high", p + k),
        offset=array("mean_low", p + k),
        matrix=array("matrix", p + k, p + k),
        is_root=_typed(header["root"], bool),
        eps=0.0,  # a tally keeps its own
    )
    return Tally(layout, summary, array("noise", n), variables)


def _typed(value: Any, kind: type[T]) -> T:
    if type(value) is not kind:
        raise TypeError(f"{value!r:.40} stands where a {kind.__name__} should")
    return value


def _index(value: Any, stop: int = 1 << 63) -> int:
    if not 0 <= (index := _typed(value, int)) < stop:
        raise ValueError(f"{index} is out of range")
    return index


def _texts(values: Any) -> tuple[str, ...] | None:
    return None if values is None else tuple(_typed(text, str) for text in _typed(values, list))


def _columns(header: Fields) -> tuple[tuple[str, ...] | None, int]:
    names, width = _texts(header["names"]), _index(header["width"])
    if names is not None and len(names) != width:
        raise ValueError(f"it has {len(names)} names for {width} columns")
    return names, width


def _target_shape(header: Fields) -> tuple[int, ...]:
    return tuple(map(_index, header["target_shape"]))


def _terms(terms: Any, columns: int) -> tuple[Term, ...] | None:
    """The native code trusts these indexes."""
    if terms is None:
        return None
    return tuple(
        tuple((_index(j, columns), e if type(e) is int else _typed(e, float)) for j, e in term)
        for term in terms
    )
