"""A model and its equation in one line of text."""

from collections.abc import Sequence

import numpy as np

from steepest._backend import Array
from steepest._fitted.fitted import Fitted
from steepest._inference.inference import Inference
from steepest._report.targets import Targets

_MOST_TERMS = 8  # that fit on a line


def _equation(theta: Array, names: Sequence[str], targets: Targets) -> str:
    """Such as "y = 1 + 2 x0", from a row [w b] for each target; only its size if it is long."""
    given = targets.given if len(theta) <= _MOST_TERMS else None
    if len(theta) > 1 or len(names) > _MOST_TERMS:
        return f"features={len(names)}, targets={list(given) if given else len(theta)}"
    *slopes, intercept = theta[0]
    text = f"{given[0] if given else 'y'} = {intercept:.6g}"
    for slope, name in zip(slopes, names, strict=True):
        sign = "-" if slope < 0 else "+"
        text += f" {sign} {abs(slope):.6g} {name}"
    return text


def describe_penalties(fit: Inference) -> list[str]:
    sizes = {"ridge": fit.ridge, "lasso": fit.lasso}
    parts = [f"{name}={size:g}" for name, size in sizes.items() if size]
    return [*parts, "standardize=True"] if parts and fit.standardize else parts


def describe_model(fitted: Fitted) -> str:
    fit, found = fitted.inference, fitted.solution
    equation = _equation(fitted.theta, fitted.design.feature_names, Targets.of(fitted))
    parts = [equation, f"rows={found.rows}"]
    if fitted.dropped:
        parts.append(f"dropped={fitted.dropped}")
    parts += describe_penalties(fit)
    if fit.absorbed:
        parts.append(f"absorbed={list(fit.absorbed.names)}")
    if fitted.robust:
        parts.append(f"errors={fitted.robust.kind!r}")
    if found.solver == "active-set":
        parts.append(f"nonzero={np.count_nonzero(fit.theta[:, :-1])}")
    elif found.history is None:
        parts.append(f"rank={fitted.rank}")
    else:
        parts += [f"n_iter={len(found.history)}", f"converged={found.converged}"]
    return f"Model({', '.join(parts)}, solver={found.solver!r})"
