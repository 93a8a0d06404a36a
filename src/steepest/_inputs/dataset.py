"""The rows of one call, as `read` makes them and every solver takes them."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, Self, TypeAlias

import numpy as np

from steepest._backend import Array, Numbers, View, backend
from steepest._backend.reference.gram import CrossProducts
from steepest._cached import cached_property
from steepest._errors import NotFinite
from steepest._inputs.arrays import as_column, refuse_weights
from steepest._inputs.gaps import Gaps
from steepest._inputs.lazy_targets import LazyTargets, SummedTargets

if TYPE_CHECKING:  # the lab's functions need none of these, and `import steepest` stays quick
    from steepest._inputs.encoding import Design
    from steepest._inputs.key import Key
    from steepest._inputs.row_groups import RowGroups
    from steepest._inputs.row_times import RowTimes
    from steepest._inputs.schema import Schema

# Between these the largest weight leaves room for the squares. Beyond, the weights are rescaled.
_SMALLEST_WEIGHT, _LARGEST_WEIGHT = 1e-30, 1e30
_TARGETS_PER_PASS = 64  # a pass also multiplies its targets with each other, to no purpose


ColumnMeans: TypeAlias = tuple[tuple[str, float], ...]  # by name, and by the rows' weights


def weight_unit(heaviest: float) -> float:
    """A power of two near the root of the largest weight, or 1 if that is of ordinary size.

    Weights such as likelihoods can be anywhere in float64's range, and their sums beyond it.
    """
    if _SMALLEST_WEIGHT < heaviest < _LARGEST_WEIGHT:
        return 1.0
    return 2.0 ** (math.frexp(heaviest)[1] // 2)


def _unexplained() -> NoReturn:
    raise NotFinite


class _Tally(NamedTuple):
    heaviest: float
    rows: int  # that have weight
    logs: float  # Σ log w over those


class Dataset:
    """X, the targets and the weights of the complete rows, and what `read` knows of their origin.

    X has a column for each number or dummy until a basis expands it. Y is (m,) or (m, k).

    Nothing is scanned for NaN beforehand: a pass that meets one raises `NotFinite`. Inside
    `with data:`, that becomes the error which names the user's row and column.
    """

    # `read` sets these. A solver that takes some of the rows needs none of them.
    schema: Schema
    design: Design
    kept: Numbers | None = None  # a mask over the rows given; None if all were kept
    gaps: Gaps = Gaps()
    keys: Mapping[str, Sequence[Key]] = MappingProxyType({})  # by role, for all the rows given
    groups: RowGroups | None = None  # likewise, for many fits
    times: RowTimes | None = None  # likewise, for rolling fits
    unseen: dict[int, Numbers] | None = None  # by input, the rows of levels that a fit did not see
    # Raises the error that accounts for a NaN or infinity, if the user's data do.
    explain: Callable[[], None] = staticmethod(_unexplained)
    measure_columns: Callable[[Dataset], ColumnMeans] | None = None  # if a formula read them

    _lazy: LazyTargets | None = None  # they stand for Y until that is set or asked for
    _is_scaled = False  # whether `weights` are those given over the square of `unit`

    def __init__(self, X: View, Y: Numbers, weights: Array | None = None) -> None:
        self.X, self.Y, self.weights = X, Y, weights

    def take_lazy(self, targets: LazyTargets) -> None:
        """They become Y."""
        self._lazy = targets
        self.__dict__.pop("Y", None)

    @cached_property
    def Y(self) -> Numbers:
        assert self._lazy is not None
        return self._lazy.written_out()

    @property
    def target_view(self) -> View:
        """Y, with no copy made."""
        return View.of(self.Y) if self._lazy is None or "Y" in self.__dict__ else self._lazy.view

    @property
    def target_shape(self) -> tuple[int, ...]:
        return self.Y.shape[1:] if self._lazy is None or "Y" in self.__dict__ else self._lazy.shape

    def known_products(self) -> CrossProducts | None:
        """What `cross_products` would give, if reading has taken these very sums."""
        summed = self._lazy
        if summed is None or not isinstance(summed, SummedTargets):
            return None
        has_other_targets = "Y" in self.__dict__ and self.Y is not summed.array
        if has_other_targets or summed.X is not self.X or summed.weights is not self.weights:
            return None
        weight, shift, offset, cross, corner = summed.products
        return weight, shift.copy(), offset.copy(), cross.copy(), corner.copy()

    @property
    def arrays(self) -> tuple[View, Numbers, Array | None]:
        """As a pass takes them."""
        return self.X, self.Y, self.weights

    @property
    def rows(self) -> int:
        """The rows that count."""
        return self.X.rows if self.weights is None else self._tally.rows

    @property
    def targets(self) -> int:
        return math.prod(self.target_shape)

    def column_means(self) -> ColumnMeans:
        return () if self.measure_columns is None else self.measure_columns(self)

    def target_groups(self) -> list[tuple[slice, Numbers]]:
        """The indexes and the values of the targets of each pass."""
        size = max(_TARGETS_PER_PASS, self.X.cols)
        if self.targets <= size:
            return [(slice(0, self.targets), targets_to_read(self))]
        groups = (slice(j, j + size) for j in range(0, self.targets, size))
        return [(group, self.Y[:, group]) for group in groups]

    def keys_of(self, role: str) -> list[Key]:
        """The labels of the rows that were kept."""
        return [key.take_rows(self.kept) for key in self.keys.get(role, ())]

    # The same rows with other columns, and other rows.

    def with_features(self, X: View) -> Self:
        return self._but(X=X)

    def with_targets(self, Y: Numbers) -> Self:
        return self._but(Y=Y)

    def take_rows(self, rows: slice | Numbers) -> Dataset:
        """A problem of its own, whose weights have their own unit."""
        weights = None if self.weights is None else self.weights[rows]
        return Dataset(self.X.take_rows(rows), self.Y[rows], weights)

    def keeping(self, mask: Numbers) -> Dataset:
        """With the other rows left out, as if they had been incomplete."""
        kept = mask
        if self.kept is not None:
            kept = self.kept.copy()
            kept[self.kept] = mask
        unseen = self.unseen and {j: new[mask] for j, new in self.unseen.items() if new[mask].any()}
        X, Y, weights = self.take_rows(mask).arrays
        return self._but(X=X, Y=Y, kept=kept, unseen=unseen)._with_weights(weights)

    def _but(self, **changes: Any) -> Self:
        other = object.__new__(type(self))
        other.__dict__ = self.__dict__ | changes
        return other

    def _with_weights(self, weights: Array | None) -> Self:
        other = self._but(weights=weights)
        other.__dict__.pop("_tally", None)
        return other

    # The weights.

    def weigh(self, weights: Any, rows: int) -> None:
        """Take the user's weights, which one pass both checks and tallies."""
        self.weights = np.ascontiguousarray(as_column(weights, rows, "weights"), np.float64)
        tally = backend().tally_weights(self.weights)
        if tally is None:
            refuse_weights(self.weights)
        self.__dict__["_tally"] = _Tally(*tally)

    @cached_property
    def _tally(self) -> _Tally:
        assert self.weights is not None
        tally = backend().tally_weights(np.ascontiguousarray(self.weights))
        if tally is None:
            raise NotFinite
        return _Tally(*tally)

    @property
    def heaviest(self) -> float:
        """The largest weight, as the user gave it."""
        return 1.0 if self.weights is None else self._tally.heaviest

    @property
    def unit(self) -> float:
        return weight_unit(self.heaviest)

    @property
    def ordinary(self) -> Self:
        """With weights of an ordinary size: those given, over the square of `unit`."""
        if self.weights is None or self._is_scaled or (unit := self.unit) == 1:
            return self
        scaled = self._with_weights(self.weights / unit / unit)
        return scaled._but(_tally=scaled._tally._replace(heaviest=self.heaviest), _is_scaled=True)

    @property
    def log_weights(self) -> float:
        """Σ log w over the rows that count, of the weights given."""
        if self.weights is None:
            return 0.0
        total = self._tally.logs
        return total + 2 * self.rows * math.log(self.unit) if self._is_scaled else total

    # The errors for NaN and infinity.

    def fail(self) -> NoReturn:
        """Say why a pass met NaN or infinity."""
        self.explain()
        has_terms = hasattr(self, "design") and self.design.terms is not None
        what = "a term of X" if has_terms else "X or y"
        raise OverflowError(f"{what} is too large for float64; scale the data first") from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, NotFinite):
            self.fail()


def targets_to_read(data: Dataset) -> Any:
    """Y for a pass that loads it in tiles. On the native backend, that may be a `View`."""
    lazy = data._lazy
    if lazy is not None and "Y" not in data.__dict__ and lazy.can_pass_beside(data.X):
        return lazy.view
    return data.Y
