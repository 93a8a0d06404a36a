"""The penalties and bounds of a fit, from the user's arguments to the solver's options."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, Self, TypeAlias

import numpy as np

from steepest._backend import Array
from steepest._inputs.arrays import as_nonnegative
from steepest._inputs.terms import label_of, listing
from steepest._solvers.options import SolverOptions
from steepest._solvers.shifted_basis import Basis

Bounds: TypeAlias = Sequence[Any] | Mapping[Any, Sequence[Any]] | None
Redundant: TypeAlias = Literal["shortest", "drop"]
_Ends: TypeAlias = tuple[Array, Array]


class Penalty(NamedTuple):
    ridge: float = 0.0
    lasso: float = 0.0
    bounds: _Ends | dict[str, _Ends] | None = None
    standardize: bool = False
    drop: bool = False  # whether later redundant features are held at zero

    @classmethod
    def checked(
        cls, ridge: Any, lasso: Any, bounds: Any, standardize: Any, redundant: Any = "shortest"
    ) -> Self:
        """All that can be judged before the data are read."""
        if bounds is not None and isinstance(bounds, Mapping):  # the first test is quicker
            names = map(label_of, bounds)
            pairs = zip(names, bounds.values(), strict=True)
            bounds = {name: _ends(pair, f"the bounds of {name!r}", 0) for name, pair in pairs}
        elif bounds is not None:
            bounds = _ends(bounds, "bounds", 1)
        ridge, lasso = as_nonnegative(ridge, "ridge"), as_nonnegative(lasso, "lasso")
        if not isinstance(redundant, str) or redundant not in ("shortest", "drop"):
            raise ValueError(f"redundant must be 'shortest' or 'drop', not {redundant!r:.60}")
        drop = redundant == "drop"
        if drop and (ridge or lasso or bounds):
            raise ValueError(
                "redundant='drop' is for plain least squares: a ridge, a lasso or bounds decide "
                "for themselves how redundant features share their effect"
            )
        return cls(ridge, lasso, bounds, bool(standardize), drop)

    @property
    def is_plain(self) -> bool:
        """Whether it is at most a ridge in the user's units, which every method takes."""
        return not (self.lasso or self.bounds or (self.standardize and self.ridge))

    def options(self, basis: Basis | None, intercept: bool, names: Sequence[str]) -> SolverOptions:
        """`names` are those of the features."""
        M = None if basis is None else basis.to_user
        M = None if M is None else M[:-1, :-1]
        bounds = _per_feature(self.bounds, names) if self.bounds else None
        return SolverOptions(
            self.ridge, intercept, M, 0.0, self.lasso, bounds, self.standardize, self.drop
        )


def _ends(pair: Any, what: str, most_axes: int) -> _Ends:
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise ValueError(f"{what} must be a pair (low, high), not {pair!r:.200}")
    low, high = _end(pair[0], -np.inf, what), _end(pair[1], np.inf, what)
    if max(low.ndim, high.ndim) > most_axes:
        raise ValueError(f"each end of {what} must be a number{' or a list' * most_axes}, or None")
    if low.ndim and high.ndim and low.shape != high.shape:
        raise ValueError(f"{what} have {len(low)} lower ends, but {len(high)} upper ones")
    if (impossible := (low > high) | (low == np.inf) | (high == -np.inf)).any():
        at = int(impossible.argmax())
        low, high = (end.flat[at] for end in np.broadcast_arrays(low, high))
        where = f" for feature {at}" if impossible.ndim else ""
        raise ValueError(f"{what} cannot be met{where}: no number lies from {low:g} to {high:g}")
    return low, high


def _end(given: Any, absent: float, what: str) -> Array:
    if hasattr(given, "keys"):  # a Series, whose labels would be lost
        raise TypeError(f"to give {what} by name, pass a dict such as {{'size': (0, None)}}")
    values = np.array(given, dtype=object)
    values[np.equal(values, np.array(None))] = absent
    try:
        end = values.astype(np.float64)
    except (TypeError, ValueError):
        raise TypeError(f"{what} must hold numbers or None, not {given!r:.200}") from None
    if np.isnan(end).any():
        raise ValueError(f"{what} contain NaN; None stands for no bound")
    return end


def _per_feature(bounds: _Ends | dict[str, _Ends], names: Sequence[str]) -> _Ends:
    low, high = np.full(len(names), -np.inf), np.full(len(names), np.inf)
    if isinstance(bounds, dict):
        index = {name: j for j, name in enumerate(names)}
        for name, ends in bounds.items():
            if name not in index:
                raise ValueError(f"bounds names {name!r}, but the features are {listing(names)}")
            low[index[name]], high[index[name]] = ends
        return low, high
    for end in bounds:
        if end.ndim and len(end) != len(names):
            raise ValueError(
                f"bounds are given for {len(end)} features, but there are {len(names)}"
            )
    low[:], high[:] = bounds
    return low, high
