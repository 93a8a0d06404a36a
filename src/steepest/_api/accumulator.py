"""`Accumulator`: the exact fit from chunks."""

import os
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Generic, Literal, Self, TypeVar, cast, overload

from steepest._api.fit import model_of
from steepest._api.fits import Fits
from steepest._api.habits import points_keywords
from steepest._api.many import fits_of, key_columns_named
from steepest._api.model import Model
from steepest._api.signatures import DataLike, short_signature
from steepest._fitted.penalty import Bounds, Penalty, Redundant
from steepest._inputs.arrays import as_count
from steepest._inputs.schema import DesignSettings
from steepest._io import archive, pickles
from steepest._io.stream_fields import accumulator_fields, read_accumulator
from steepest._jobs.fitting import FitJob, FitPart, for_chunks
from steepest._jobs.grouping import GroupsJob, GroupsPart
from steepest._jobs.job import Job, reduce_chunk

# What `fit` returns. `typing` has no default for a type variable before Python 3.13.
if TYPE_CHECKING:
    import typing_extensions

    Result = typing_extensions.TypeVar("Result", covariant=True, default=Any)
else:
    Result = TypeVar("Result", covariant=True)

_DEFAULTS = DesignSettings(1, None, True, "raise")._asdict() | {"by": None}


@short_signature
class Accumulator(Generic[Result]):
    """Fit rows that come in chunks, in any order, in O(p²) memory for p features.

    The model is the one that `steepest.fit` gives for all the rows together, to rounding.
    Accumulators can be pickled, saved, merged, and updated from several threads.

    Parameters
    ----------
    formula : str, optional
        As in `steepest.fit`, but with no ``|``, and no transform that learns from the rows:
        give a spline its knots, ``cut`` its breaks, and ``poly`` ``raw=True``.
    degree, terms, intercept, missing
        As in `steepest.fit`.
    by : str or list of str, optional
        Columns of each chunk. `fit` then gives a fit for each key, as `steepest.fit_groups` does,
        and the memory is O(p²) for each. A chunk may bring new keys.
    absorb : None
        Any other value is refused.

    Attributes
    ----------
    n_rows, n_dropped : int
        The rows that have counted so far, and those that ``missing="drop"`` left out.

    Examples
    --------
    >>> from steepest import Accumulator
    >>> stream = Accumulator()
    >>> for X, y in [([[1, 1], [2, 0]], [4, 8]), ([[3, 5], [4, 2]], [6, 12])]:
    ...     _ = stream.update(X, y)
    >>> stream
    Accumulator(rows=4)
    >>> stream.fit().coef.round(9)
    array([ 3., -1.])
    """

    __module__ = "steepest"  # the address in a pickle

    @overload
    def __init__(
        self: "Accumulator[Model]",
        *,
        formula: str | None = None,
        degree: int = 1,
        terms: Sequence[Any] | None = None,
        intercept: bool = True,
        missing: Literal["raise", "drop"] = "raise",
        by: None = None,
        absorb: None = None,
    ) -> None: ...
    @overload
    def __init__(
        self: "Accumulator[Fits]",
        *,
        formula: str | None = None,
        degree: int = 1,
        terms: Sequence[Any] | None = None,
        intercept: bool = True,
        missing: Literal["raise", "drop"] = "raise",
        by: str | Sequence[str],
        absorb: None = None,
    ) -> None: ...
    def __init__(
        self,
        *,
        formula: str | None = None,
        degree: int = 1,
        terms: Sequence[Any] | None = None,
        intercept: bool = True,
        missing: Literal["raise", "drop"] = "raise",
        by: str | Sequence[str] | None = None,
        absorb: None = None,
    ) -> None:
        settings = DesignSettings.checked(degree, terms, intercept, missing)
        settings = for_chunks(settings, formula, absorb)
        if by is None:
            self._start(settings, FitPart())
        else:
            self._start(settings, GroupsPart(), key_columns_named(by))

    def _start(
        self, settings: DesignSettings, state: FitPart | GroupsPart, by: tuple[str, ...] = ()
    ) -> Self:
        self._settings, self._by = settings, by
        self._state = state  # replaced whole, so that a chunk either counts or leaves no trace
        self._locks: dict[int, threading.Lock] = {}  # by process: a fork may inherit one held
        return self

    def __getstate__(self) -> dict[str, Any]:
        return pickles.pack(accumulator_fields(self._settings, self._state, self._by))

    def __setstate__(self, state: Any) -> None:
        self._start(*read_accumulator(pickles.unpack(state)))

    def __copy__(self) -> Self:
        """The state never changes in place, so a copy can share it."""
        return object.__new__(type(self))._start(self._settings, self._state, self._by)

    @property
    def n_rows(self) -> int:
        if isinstance(state := self._state, GroupsPart):
            return state.rows
        stream = state.stream
        return 0 if stream is None else stream.gram.rows

    @property
    def n_dropped(self) -> int:
        return self._state.gaps.rows

    def update(
        self,
        X: DataLike,
        y: DataLike | None = None,
        weights: DataLike | None = None,
    ) -> Self:
        """Take in a chunk. One that is rejected or interrupted changes nothing.

        Parameters
        ----------
        X : array_like, data frame, dict or sparse matrix of shape (m, n) or (m,)
            m may be 0. Named columns are matched by name, and a chunk may lack levels of a
            category or bring new ones.
        y : array_like of shape (m,) or (m, k), or a name or a list of names
            Left out if the accumulator has a formula.
        weights : array_like of shape (m,) or a column's name, optional

        Returns
        -------
        Accumulator
            This one.

        Examples
        --------
        >>> from steepest import Accumulator
        >>> Accumulator().update([0, 1], [1, 3]).update([2], [5], weights=[0.5]).n_rows
        3
        """
        if isinstance(X, str) or (self._settings.formula is None) == (y is None):
            raise TypeError(
                "update takes X and y, a table and its target's name, or a table alone after "
                "Accumulator(formula=...)"
            )
        job: Job[Any, Any]
        if isinstance(state := self._state, GroupsPart):
            job = GroupsJob(self._settings, self._by, earlier=state)
        else:
            job = FitJob(self._settings, earlier=state.stream)
        return self._add(reduce_chunk(job, X, y=y, weights=weights))

    def merge(self, other: "Accumulator") -> Self:
        """Take in the rows of another accumulator, which stays as it is.

        Parameters
        ----------
        other : Accumulator
            With the same settings. Named columns are matched by name.

        Returns
        -------
        Accumulator
            This one.

        Examples
        --------
        >>> from steepest import Accumulator
        >>> east, west = Accumulator().update([0, 1], [1, 3]), Accumulator().update([4], [9])
        >>> east.merge(west).fit().predict([10]).round(9)
        array([21.])
        """
        if not isinstance(other, Accumulator):
            raise TypeError(f"merge takes an Accumulator, not a {type(other).__name__}")
        for name, a, b in zip(_DEFAULTS, self._arguments, other._arguments, strict=True):
            if a != b:
                raise ValueError(f"the accumulators differ in {name}: {a!r:.200} and {b!r:.200}")
        return self._add(other._state)

    @property
    def _arguments(self) -> tuple[Any, ...]:
        return (*self._settings, self._by[0] if len(self._by) == 1 else list(self._by) or None)

    def _add(self, part: Any) -> Self:
        """The part is of the same kind as the state."""
        with self._locks.setdefault(os.getpid(), threading.Lock()):
            self._state += part
        return self

    @points_keywords
    def fit(
        self,
        ridge: float = 0.0,
        *,
        lasso: float = 0.0,
        bounds: Bounds = None,
        standardize: bool = False,
        redundant: Redundant = "shortest",
        min_rows: int = 1,
    ) -> Result:
        """Fit the rows so far. More may follow.

        Parameters
        ----------
        ridge, lasso, bounds, standardize, redundant
            As in `steepest.fit`. With `by`, only `ridge` is taken.
        min_rows : int, default 1
            With `by`, as in `steepest.fit_groups`.

        Returns
        -------
        Model or Fits
            `Fits` if the accumulator has `by`.

        Warns
        -----
        RankWarning
            If features depend on each other, unless `redundant` is "drop".

        Examples
        --------
        >>> from steepest import Accumulator
        >>> stream = Accumulator().update([0, 1, 2], [1, 3, 5])
        >>> stream.fit().coef.round(9), stream.fit(ridge=2).coef.round(9)
        (array([2.]), array([1.]))
        """
        penalty = Penalty.checked(ridge, lasso, bounds, standardize, redundant)
        min_rows = as_count(min_rows, "min_rows", least=1)
        if not isinstance(state := self._state, GroupsPart):
            if min_rows != 1:
                raise ValueError("min_rows is for an accumulator that has `by`")
            return cast(Result, model_of(FitJob(self._settings, penalty).finish(state)))
        if penalty.lasso or penalty.bounds is not None or standardize:
            raise ValueError(
                "fits by group take a ridge, but no lasso, bounds or standardize; for those, keep "
                "an accumulator without `by` for each group"
            )
        if penalty.drop:
            raise ValueError(
                "fits by group do not take redundant='drop': each group would drop its own "
                "features, and their coefficients would not compare"
            )
        job = GroupsJob(self._settings, self._by, penalty.ridge, min_rows)
        return cast(Result, fits_of(job, state))

    def save(self, path: archive.File) -> None:
        """Write a file that `load` reads. If that fails, a file already there is untouched.

        Parameters
        ----------
        path : str, path-like or binary file object
            A file object is left open, and need not seek.

        Examples
        --------
        >>> import steepest
        >>> steepest.Accumulator().update([0, 1], [1, 3]).save("so-far.steepest")
        >>> steepest.load("so-far.steepest").update([2], [5])
        Accumulator(rows=3)
        """
        archive.write(path, accumulator_fields(self._settings, self._state, self._by))

    def __repr__(self) -> str:
        pairs = zip(_DEFAULTS.items(), self._arguments, strict=True)
        parts = [f"{name}={value!r}" for (name, default), value in pairs if value != default]
        parts.append(f"rows={self.n_rows}")
        if self.n_dropped:
            parts.append(f"dropped={self.n_dropped}")
        return f"Accumulator({', '.join(parts)})"
