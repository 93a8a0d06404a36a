"""What every fit satisfies, and an edited file may not.

The readers check each field's type and shape. These checks are of their values, and of how they
agree, so that nothing which loads fails later.
"""

import math
from collections import deque
from collections.abc import Collection, Sequence

import numpy as np

from steepest._backend import Array, Numbers, Term
from steepest._fitted.robust import KINDS, Robust
from steepest._fitted.subject import Subject
from steepest._inputs.encoding import Design
from steepest._inputs.schema import DesignSettings
from steepest._io.fields import Fields
from steepest._jobs.stream_state import StreamState
from steepest._solvers.result import Dependence, Solution
from steepest._solvers.shifted_basis import multiplied_out
from steepest._solvers.span import Span
from steepest._solvers.tolerances import MOST_EXPONENT_BITS

_POSITIVE = {"weight", "weight_unit", "own_weight_unit", "heaviest", "scale"}
_FINITE = {
    *("shift", "mean", "norms", "inverse_root", "directions"),
    *("mean_high", "mean_low", "matrix", "noise", "input_mean", "input_deviation"),
}
_FACTORED = ("cholesky", "qr")
_ITERATIVE = ("descent", "cg")


def _require(holds: object, complaint: str) -> None:
    if not holds:
        raise ValueError(complaint)


def _are_distinct(items: Collection[object]) -> bool:
    return len(set(items)) == len(items)


def check_numbers(fields: Fields, fitted: Numbers | None = None) -> None:
    """Of many fits, only those that were `fitted` have numbers."""
    fields.header_text()  # which refuses NaN and infinity, as JSON does
    for name in "ridge", "lasso":
        _require(0 <= float(fields.header.get(name, 0)) < math.inf, f"its {name} is out of range")
    for name in sorted(fields.arrays.keys() & (_POSITIVE | _FINITE)):
        values = fields.arrays[name]
        values = values[fitted] if fitted is not None and values.ndim else values
        _require(np.isfinite(values).all(), f"{name} is not finite")
        _require(name not in _POSITIVE or (values > 0).all(), f"{name} is not positive")
    for name in fields.arrays.keys() & {"decay_root", "decay_meat"}:
        known = ~np.isnan(fields.arrays["decay_counts"]).any(axis=-1)
        _require(np.isfinite(fields.arrays[name][known]).all(), f"{name} is not finite")


def check_design(design: Design) -> None:
    _require(design.missing in ("raise", "drop"), "missing is neither 'raise' nor 'drop'")
    inputs = design.inputs or ()
    _require(_are_distinct([item.position for item in inputs]), "two inputs have one position")
    for item in inputs:
        valid = item.levels is None or (item.levels and _are_distinct(item.levels))
        _require(valid, f"the levels of {item.name!r:.40} are absent or repeated")
    _check_terms(design.terms or ())
    _require(_are_distinct(design.terms or ()), "it has a term twice")
    if design.formula:
        _check_terms(design.formula.terms)
        try:
            design.term_groups  # noqa: B018, since it finds each feature's term
        except (LookupError, ValueError):
            raise ValueError("its features do not follow from its formula") from None


def _check_terms(terms: Sequence[Term]) -> None:
    for term in terms:
        _require(term and _are_distinct([j for j, _ in term]), "a term lacks or repeats a factor")
        _require(all(power for _, power in term), "a term has the power 0")


def check_change_of_variable(span: Span, scale: Array, shift: Array) -> None:
    """There must be a way back to the user's units. Many fits have a row each."""
    changed = np.atleast_2d((scale != 1) | (shift != 0)).any(axis=0)
    bits = np.maximum(np.abs(np.log2(scale)), np.log2(1 + np.abs(shift)))
    most_bits = np.atleast_2d(bits).max(axis=0, initial=0)
    for j, power in {factor for term in span for factor in term if changed[factor[0]]}:
        in_range = 0 < power < 1024 and power * most_bits[j] <= MOST_EXPONENT_BITS
        _require(in_range and power % 1 == 0, "its powers do not allow its scale and shift")
    shifted = np.atleast_2d(shift).any(axis=0)
    try:
        deque(multiplied_out(span, tuple(shifted.tolist())), maxlen=0)
    except AssertionError:
        raise ValueError("its terms do not allow its shift") from None


def check_solution(found: Solution, is_penalised: bool, robust: Robust | None) -> None:
    solver, root = found.solver, found.inverse_root
    _require(found.rows, "it has no rows")
    _require(solver in (*_FACTORED, *_ITERATIVE, "dual", "active-set"), "its solver is unknown")
    _require((solver in _ITERATIVE) == (found.history is not None), "steps do not suit its solver")
    _require(solver not in _FACTORED or root is not None, "it lacks the factor of its solver")
    if robust is not None:
        _require(robust.kind in KINDS and root is not None, "it cannot have such robust errors")
        _require(not np.isinf(robust.sandwich).any(), "sandwich is infinite")  # NaN has a meaning
        _require((robust.kind == "cluster") == bool(robust.clusters), "clusters do not suit it")
        _require((robust.kind == "HAC") == (robust.lags is not None), "lags do not suit it")
    if solver in _FACTORED and root is not None and not is_penalised:
        _check_null_space(found, root)


def _check_null_space(found: Solution, root: Array) -> None:
    """Each feature adds to the rank, is constant, or gives a direction that was cut."""
    dependence = found.dependence or Dependence()
    features, rank = root.shape
    constant = list(set(dependence.constant))
    cut = np.zeros((features, 0)) if dependence.null is None else dependence.null
    adds_up = rank + len(constant) + cut.shape[1] == features
    apart = not (root[constant].any() or cut[constant].any())
    _require(adds_up and apart, "its redundant features do not agree with its rank")


def check_stream(settings: DesignSettings, stream: StreamState | None) -> None:
    if settings.formula is not None:
        settings.for_formula(settings.intercept)
        _require(stream is None or stream.schema.spelling.formula, "it lacks its formula's terms")
    if stream is not None:
        check_design(stream.schema.stored)


def check_keys(subject: Subject) -> None:
    names = subject.keys.names if subject.keys else ()
    _require(_are_distinct(names), "two of its keys have one name")
