"""Many fits of the same features, held as arrays."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

from steepest._api.habits import missing_attribute
from steepest._api.model import Model
from steepest._api.signatures import DataLike, short_signature
from steepest._backend import Array, Numbers
from steepest._cached import cached_property
from steepest._fitted.deferred import Live, Saved, where_determined
from steepest._fitted.fits_predictions import Equations, equations_of, predict, residuals
from steepest._fitted.robust import refuse_dask
from steepest._fitted.subject import Subject
from steepest._fitted.target_predictions import predict_targets
from steepest._inference.many_statistics import ManyStatistics, ManyTests
from steepest._inputs.arrays import as_count, as_level
from steepest._inputs.gappy_targets import observed_targets
from steepest._inputs.sources import Lazy
from steepest._inputs.values import is_source
from steepest._io import archive, pickles
from steepest._io.fits_fields import fits_fields, read_fits
from steepest._jobs.on_sources import predict_by_key
from steepest._report import listing
from steepest._report.descriptions import Targets
from steepest._report.table import Report, Table, counted
from steepest._solvers.batch.solutions import Solutions


@short_signature
@dataclass(frozen=True, eq=False, repr=False)
class Fits:
    """What `fit_groups`, `fit_rolling` and `fit_targets` return: g fits, each of p features.

    ``fits[key]`` is one of them as a whole `Model`, and iteration gives the keys. A 2-D y gives
    an axis of k targets. The arrays are read-only, and NaN for a fit that had too few rows.
    A coefficient that a fit's own rows do not determine is NaN too. Of a rolling fit,
    ``fits[row, target]`` is the `Model` of one target, which is given by name or position.

    Attributes
    ----------
    coef : ndarray of shape (g, p) or (g, k, p)
    intercept, r2 : ndarray of shape (g,) or (g, k)
    stderr, tvalues, pvalues : ndarray shaped like `coef`
        Standard errors, and the two-sided t test of each coefficient against zero. They are NaN
        wherever those of a `Model` are.
    intercept_stderr, intercept_tvalue, intercept_pvalue : ndarray shaped like `intercept`
        The same for the intercept.
    sigma : ndarray shaped like `intercept`
        The standard deviation of the noise in a row of weight 1.
    n_rows, rank : ndarray of shape (g,)
        The rows that counted, and the number of independent features. They are (g, k) for a
        rolling fit of a 2-D y with ``missing="drop"``, in which each target has its own rows.
    keys : ndarray of shape (g,)
        Each group's label, with a field for each key if there are several. Those of a stack and of
        a rolling fit are 0, 1, 2, ..., and those of `fit_targets` are the targets' names or places.
    key_names, feature_names, target_names : tuple of str
    groups : dict
        For a rolling fit with `by`, the positions of each key's rows. Otherwise empty.
    ridge : float
    has_intercept, is_rolling : bool

    Notes
    -----
    The fits refer to your data and do not copy them. Standard errors, tests, whole models, saved
    files and some predictions are computed from those data when you ask for them. If you have
    overwritten the data or the weights by then, you get a RuntimeError.

    Examples
    --------
    >>> import steepest
    >>> x, y = [0, 1, 2, 0, 1, 2], [1, 2, 6, 9, 5, 4]
    >>> fits = steepest.fit_groups(x, y, by=list("aaabbb"))
    >>> fits.coef.round(9).tolist(), fits.stderr.round(3).tolist()
    ([[2.5], [-2.5]], [[0.866], [0.866]])
    >>> fits["b"]
    Model(y = 8.5 - 2.5 x0, rows=3, rank=1, solver='cholesky')
    """

    __module__ = "steepest"  # the address in a pickle

    _subject: Subject
    _found: Solutions
    _source: Live | Saved

    @property
    def _statistics(self) -> ManyStatistics:
        return ManyStatistics(self.has_intercept, self.ridge)

    def _per_target(self, values: Array) -> Array:
        values = self._subject.by_target(values)
        return _read_only(values[:, 0] if self._subject.one_target else values)

    def _per_fit(self, values: Numbers) -> Numbers:
        return _read_only(self._subject.by_rows(values, self._targets.size))

    @cached_property
    def _theta(self) -> Array:
        return where_determined(self._found.theta, self._found)

    @property
    def coef(self) -> Array:
        return self._per_target(self._theta[..., :-1])

    @property
    def intercept(self) -> Array:
        return self._per_target(self._theta[..., -1])

    def _tests(self, which: slice) -> ManyTests:
        source, errors = self._source, self._source.errors
        assert errors.stderr is not None
        theta, stderr = self._theta[..., which], errors.stderr[..., which]
        return ManyTests(theta, stderr, self._statistics.df(errors), lambda: source.perfect)

    @cached_property
    def _of_features(self) -> ManyTests:
        return self._tests(slice(-1))

    @cached_property
    def _of_intercept(self) -> ManyTests:
        return self._tests(slice(-1, None))

    @property
    def stderr(self) -> Array:
        return self._per_target(self._of_features.stderr)

    @property
    def tvalues(self) -> Array:
        return self._per_target(self._of_features.tvalues)

    @property
    def pvalues(self) -> Array:
        return self._per_target(self._of_features.pvalues)

    @property
    def intercept_stderr(self) -> Array:
        return self._per_target(self._of_intercept.stderr[..., 0])

    @property
    def intercept_tvalue(self) -> Array:
        return self._per_target(self._of_intercept.tvalues[..., 0])

    @property
    def intercept_pvalue(self) -> Array:
        return self._per_target(self._of_intercept.pvalues[..., 0])

    @cached_property
    def _sigma(self) -> Array:
        rolling = self._subject.rolling
        decays = rolling is not None and rolling.half_life is not None
        found = self._source.errors if decays else self._found
        return self._statistics.sigma(found)

    @property
    def sigma(self) -> Array:
        return self._per_target(self._sigma)

    @property
    def r2(self) -> Array:
        return self._per_target(self._found.r2)

    @property
    def n_rows(self) -> Numbers:
        return self._per_fit(self._found.rows)

    @cached_property
    def rank(self) -> Numbers:
        return self._per_fit(self._statistics.rank(self._found))

    @cached_property
    def keys(self) -> Numbers:
        groups = self._subject.keys
        if groups is None or self.is_rolling:
            return _read_only(np.arange(len(self)))
        return _read_only(listing.as_records(groups))

    @property
    def groups(self) -> dict[Any, Numbers]:
        return listing.rows_by_key(self._subject)

    @property
    def key_names(self) -> tuple[str, ...]:
        return self._subject.keys.names if self._subject.keys else ()

    @property
    def feature_names(self) -> tuple[str, ...]:
        return self._subject.design.feature_names

    @property
    def target_names(self) -> tuple[str, ...]:
        return self._targets.names

    @property
    def _targets(self) -> Targets:
        subject = self._subject
        count = subject.apart or self._found.r2.shape[1]
        names = None if subject.of_targets else subject.design.target_names
        return Targets(names, count, subject.one_target)

    @property
    def ridge(self) -> float:
        return self._subject.ridge

    @property
    def has_intercept(self) -> bool:
        return self._subject.intercept

    @property
    def is_rolling(self) -> bool:
        return self._subject.rolling is not None

    def __len__(self) -> int:
        return len(self._found.theta) // (self._subject.apart or 1)

    def __iter__(self) -> Iterator[Any]:
        yield from self.keys if self.keys.dtype.names is None else map(tuple, self.keys)

    def __reversed__(self) -> Iterator[Any]:
        yield from list(self)[::-1]

    def __contains__(self, key: Any) -> bool:
        try:
            self._subject.index_of(key)
        except (LookupError, TypeError):
            return False
        return True

    def __getitem__(self, key: Any) -> Model:
        subject, (i, target) = self._subject, self._locate(key)
        if np.isnan(self._found.theta[i, 0, -1]):
            rows = counted(int(self._found.rows[i]), "row")
            raise ValueError(f"there is no fit for {key!s:.60}, which had only {rows} to fit")
        solution, basis = self._source.one(i)
        if target is not None:
            solution = solution if subject.apart else solution.of_target(target)
            subject = subject.of_target(target)
        return Model(subject.fitted(i, solution, basis))

    def _locate(self, key: Any) -> tuple[int, int | None]:
        """The fit's place among the solutions, and its target if the key names one."""
        subject, targets = self._subject, self._targets
        if self.is_rolling and isinstance(key, tuple) and len(key) == 2:
            row, target = subject.index_of(key[0]), targets.find(key[1])
            return (target * len(self) + row if subject.apart else row), target
        i = subject.index_of(key)
        if subject.apart:
            raise ValueError(
                "the targets have different gaps, so no one Model holds them all; choose a target "
                f"too, as in fits[{key}, {targets.labels[0]!r}]"
            )
        return i, None

    def conf_int(self, level: float = 0.95, *, intercept: bool = False) -> Array:
        """Compute a confidence interval for each of `coef`.

        Parameters
        ----------
        level : float, default 0.95
        intercept : bool, default False
            Whether to put the intercept's before the p others, as in `table`.

        Returns
        -------
        ndarray of shape (g, p, 2) or (g, k, p, 2)
            The lower and the upper ends.

        Examples
        --------
        >>> import steepest
        >>> steepest.fit_rolling([0, 1, 2, 3, 4], [1, 4, 4, 8, 9]).conf_int()[-1].round(2)
        array([[1.03, 2.97]])
        """
        level = as_level(level)
        if intercept:
            ends = np.roll(self._tests(slice(None)).conf_int(level), 1, axis=2)
        else:
            ends = self._of_features.conf_int(level)
        return self._per_target(ends).copy()

    @cached_property
    def _equations(self) -> Equations:
        return equations_of(self._subject, self._found, self._source)

    def predict(
        self,
        X: DataLike | Lazy,
        by: Any = None,
        *,
        lag: int = 0,
        unseen: Literal["raise", "nan"] = "raise",
    ) -> Array:
        """Predict each row by the fit of its group or, for a rolling fit, of its position.

        The fits of `fit_targets` each predict every row, and so give an array of shape (m, g).

        Parameters
        ----------
        X : array_like, data frame, dict or lazy source of shape (m, n), or a stack (g, m, n)
            As for `Model.predict`. A rolling fit needs a row for each of its fits, in their order.
            For later rows, use ``fits[-1].predict``.
        by : str, array_like or a list of those, optional
            The rows' keys, if X has no columns of their names. A rolling fit checks by them that
            the rows are in the fitted order.
        lag : int, default 0
            For a rolling fit: predict each row by the fit so many rows before it in its group.
            With 0, that fit has seen the row's own y. A forecast needs 1 or more.
        unseen : {"raise", "nan"}, default "raise"
            What a key or a level that was not fitted gives.

        Returns
        -------
        ndarray of shape (m,) or (m, k), or for a stack (g, m) or (g, m, k)
            NaN if the row's fit is NaN or does not determine the prediction, and for incomplete
            rows if ``missing="drop"``.

        Examples
        --------
        >>> import steepest
        >>> fits = steepest.fit_groups([0, 1, 0, 1], [0, 1, 5, 7], by=list("aabb"))
        >>> fits.predict([10, 10], by=["b", "a"]).round(9)
        array([25., 10.])
        >>> x, y = [0, 1, 2, 3], [0, 1, 4, 9]
        >>> steepest.fit_rolling(x, y, window=2).predict(x, lag=1).round(9)
        array([nan, nan,  2.,  7.])
        """
        if unseen not in ("raise", "nan"):
            raise ValueError(f"unseen must be 'raise' or 'nan' for many fits, not {unseen!r}")
        lag = as_count(lag, "lag")
        if self._subject.of_targets:
            if by is not None or lag:
                raise ValueError("each target's fit predicts every row, so it takes no by or lag")
            return predict_targets(self._subject.design, self._equations, X, unseen == "nan")
        fitted = self._source.batch.data if isinstance(self._source, Live) else None
        known = self._subject, self._equations, fitted
        of_table = partial(predict, *known, by=by, lag=lag, allow_unseen=unseen == "nan")
        values = predict_by_key(of_table, self._subject, X, by) if is_source(X) else of_table(X)
        return values[..., 0] if self._subject.one_target else values

    def residuals(
        self,
        X: DataLike,
        y: DataLike | None = None,
        by: Any = None,
        *,
        lag: int = 0,
        unseen: Literal["raise", "nan"] = "raise",
    ) -> Array:
        """Compute y minus what `predict` gives, on the fitted rows or any others.

        For the fits of `fit_targets`, y is spelled as Y was. The result is (m, g), with its gaps.

        Parameters
        ----------
        X : array_like, data frame or dict of shape (m, n), or a stack of shape (g, m, n)
        y : array_like shaped like the result, or a column's name, optional
            Several named columns are matched by name. By default, the fitted target is read from X.
        by, lag, unseen
            As for `predict`. With ``lag=1``, a rolling fit gives the errors of its forecasts.

        Returns
        -------
        ndarray of shape (m,) or (m, k), or for a stack (g, m) or (g, m, k)
            NaN where the prediction is, and where y is missing if ``missing="drop"``.

        Examples
        --------
        >>> import steepest
        >>> data = {"shop": list("aaabbb"), "x": [0, 1, 2, 0, 1, 2], "y": [1, 2, 6, 9, 5, 4]}
        >>> steepest.fit_groups("y ~ x", data, by="shop").residuals(data).round(9)
        array([ 0.5, -1. ,  0.5,  0.5, -1. ,  0.5])
        """
        refuse_dask("compute() the data first", X, y)
        if is_source(X):
            raise TypeError("residuals takes no lazy source; collect it, or pass each batch")
        values = self.predict(X, by, lag=lag, unseen=unseen)
        if self._subject.of_targets:
            observed = observed_targets(self._subject.design, X, y, values.shape)
            return np.subtract(observed, values, out=values)
        of_targets = values[..., None] if self._subject.one_target else values
        return residuals(self._subject.design, of_targets, X, y).reshape(values.shape)

    def table(self, *, stderr: bool = False, level: float = 0.95) -> Table:
        """List the fits, one to a row.

        Parameters
        ----------
        stderr : bool, default False
            Whether to add the statistics of the intercept and of each coefficient, in columns such
            as "stderr(size)", "t(size)", "p(size)", "lower(size)" and "upper(size)", and "sigma".
        level : float, default 0.95
            Of the confidence intervals.

        Returns
        -------
        Table
            The keys, "intercept", the features, "r2", "n_rows" and "rank". A rolling fit has "row"
            first. If y was 2-D, the targets follow each other, and "target" comes first. A name
            that is already taken gains an underscore. Any data frame can be made from it.

        Examples
        --------
        >>> import steepest
        >>> data = {"shop": list("aaabbb"), "x": [0, 1, 2, 0, 1, 2], "y": [1, 2, 6, 9, 5, 4]}
        >>> steepest.fit_groups("y ~ x", data, by="shop").table()
        shop  intercept        x      r2  n_rows  rank
        a       0.50000   2.5000  0.8929       3     1
        b        8.5000  -2.5000  0.8929       3     1
        """
        level, statistics = as_level(level), {}
        if stderr:
            tests = self._tests(slice(None))
            statistics = {"stderr": tests.stderr, "t": tests.tvalues, "p": tests.pvalues}
            ends = tests.conf_int(level)
            statistics |= {"lower": ends[..., 0], "upper": ends[..., 1], "sigma": self._sigma}
        shown, rank = replace(self._found, theta=self._theta), self._statistics.rank(self._found)
        return listing.table(self._subject, shown, rank, statistics, self._targets)

    def save(self, path: archive.File) -> None:
        """Write the fits to a file that `steepest.load` reads. It holds their sums, not the rows.

        Parameters
        ----------
        path : str, path-like or binary file object
            A file object is left open, and need not seek.

        Examples
        --------
        >>> import steepest
        >>> steepest.fit_groups([0, 1, 0, 1], [0, 1, 5, 7], by=list("aabb")).save("two.steepest")
        >>> steepest.load("two.steepest")["b"].predict([10]).round(9)
        array([25.])
        """
        archive.write(path, fits_fields(self._subject, self._source.detailed()))

    if not TYPE_CHECKING:  # or type checkers would accept any name

        def __getattr__(self, name: str) -> Any:
            return missing_attribute(self, name, Model, "fits[key]")

    def __getstate__(self) -> dict[str, Any]:
        return pickles.pack(fits_fields(self._subject, self._source.detailed()))

    def __setstate__(self, state: Any) -> None:
        self._restore(*read_fits(pickles.unpack(state)))

    def _restore(self, subject: Subject, found: Solutions) -> Self:
        source = Saved(found, subject.span, subject.intercept)
        vars(self).update(_subject=subject, _found=found, _source=source)
        return self

    def _report(self) -> Report:
        heading = listing.heading(self._subject, len(self), self._targets)
        return Report([heading, *self.table()._report().parts])

    def __repr__(self) -> str:
        return repr(self._report())

    def _repr_html_(self) -> str:
        return self._report()._repr_html_()


def _read_only(values: Numbers) -> Numbers:
    view = values.view()
    view.flags.writeable = False
    return view
