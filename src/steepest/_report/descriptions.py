"""What a model is called in print: its targets, its equation and its penalties."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from steepest._backend import Array
from steepest._fitted.fitted import Fitted
from steepest._inference.inference import Inference
from steepest._inputs.terms import listing

_MOST_TERMS = 8  # that fit on a line
_MOST_TARGETS = 10  # whose tables all print
_FIRST_TARGETS = 3  # that print if there are more


class Targets(NamedTuple):
    given: tuple[str, ...] | None  # the names that came with the data
    size: int
    is_one: bool  # y was 1-D

    @classmethod
    def of(cls, fitted: Fitted) -> Self:
        return cls(fitted.design.target_names, len(fitted.solution.theta), fitted.one_target)

    @property
    def names(self) -> tuple[str, ...]:
        return self.given or (("y",) if self.is_one else tuple(f"y{j}" for j in range(self.size)))

    @property
    def labels(self) -> tuple[str | int, ...]:
        """For tables: the names given, or numbers if there are none that tell the targets apart."""
        if self.given and len(set(self.given)) == self.size:
            return self.given
        return tuple(range(self.size))

    @property
    def are_few(self) -> bool:
        """Whether a table may print all the rows of each."""
        return self.size <= _MOST_TARGETS

    def find(self, target: Any) -> int:
        """The position of a target that is given by its name or its position."""
        if isinstance(target, str) and target in self.names:
            return self.names.index(target)
        if hasattr(target, "__index__") and -self.size <= target < self.size:
            return int(target) % self.size
        raise KeyError(f"there is no target {target!r:.60} among {listing(self.names)}")

    def stack(
        self, columns: Mapping[str, NDArray[Any]], first: int | None = None
    ) -> dict[str, NDArray[Any]]:
        """Columns that are (k, m), or (m,) if shared, with one target below another.

        They may hold only the `first` so many targets.
        """
        if self.is_one:
            return {name: values.ravel() for name, values in columns.items()}
        columns = {"target": np.array(self.labels[:first])[:, None], **columns}
        full = np.broadcast_arrays(*columns.values())
        return {name: values.flatten() for name, values in zip(columns, full, strict=True)}

    def stack_rows(self, columns: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
        """The same for columns that are (m, k) or (m,). Several targets number their rows."""
        rows = {} if self.is_one else {"row": np.arange(len(next(iter(columns.values()))))}
        return self.stack(rows | {name: values.T for name, values in columns.items()})


def targets_shown(count: int) -> int:
    return count if count <= _MOST_TARGETS else _FIRST_TARGETS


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


def describe_weights(fitted: Fitted) -> str:
    """The name of their column, if they came from one. Empty if all the rows count alike."""
    return fitted.design.weights_name or ("" if fitted.solution.uniform_weights else "unequal")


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
