"""The scalers: one pass for the statistics and one for the map. NaN is a missing value.

All their state is in scikit-learn's public attributes, so chunks that go to the parent class and
chunks that do not may alternate in `partial_fit`.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn import preprocessing
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from steepest._backend import Array, Numbers
from steepest._inputs.values import is_sparse
from steepest._solvers.moments import Statistics, column_statistics
from steepest._solvers.running import merge_extremes, merge_moments, usable_deviation, usable_span
from steepest.sklearn._transformer import Transformer, float_type, mapped
from steepest.sklearn._validation import (
    Samples,
    are_flags,
    attempt,
    check_features,
    read_samples,
    record_features,
)


def _is_new(scaler: Any) -> bool:
    return not hasattr(scaler, "n_samples_seen_")


def _has_callbacks(scaler: Any) -> bool:
    """scikit-learn has no getter for callbacks, so they are known by their documented hook."""
    lists = (value for value in vars(scaler).values() if isinstance(value, Sequence))
    return any(hasattr(item, "on_fit_task_end") for items in lists for item in items)


def _read(scaler: Any, X: Any, weights: Any = None) -> Samples:
    """A scaler passes over a NaN, and refuses only infinity."""
    data = read_samples(scaler, X, weights=weights)
    data.allow_nan = True
    return data


def _read_for_us(scaler: Any, X: Any, weights: Any = None) -> Samples | None:
    """None for what the parent takes or rejects. Sparse X is not worth wording an error for."""
    return None if is_sparse(X) else attempt(_read, scaler, X, weights)


def _measure(scaler: Any, data: Samples, X: Any, first: bool) -> Statistics:
    """A chunk's statistics. The first chunk sets the features, and the others must match them."""
    if not first:
        check_features(scaler, data, X)
    with data:
        stats = column_statistics(data.X, data.weights, skip_nan=True)
    if first:
        record_features(scaler, data)
    return stats


def _read_to_transform(scaler: Any, X: Any, copy: Any, *parameters: Any) -> Samples | None:
    """None if the parent should transform: in place, or by parameters that `fit` did not make."""
    data = _read_for_us(scaler, X) if are_flags(copy) and copy else None
    if data is None or not all(
        isinstance(p, np.ndarray) and p.shape == (data.X.cols,) for p in parameters
    ):
        return None
    check_features(scaler, data, X)
    return data


class StandardScaler(Transformer, preprocessing.StandardScaler):  # type: ignore[misc]
    """Scale to mean 0 and deviation 1, as `sklearn.preprocessing.StandardScaler`.

    Parameters
    ----------
    copy, with_mean, with_std : bool, default True

    Attributes
    ----------
    mean_, var_, scale_ : ndarray of shape (n,), or None
    n_samples_seen_, n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> from steepest.sklearn import StandardScaler
    >>> StandardScaler().fit_transform([[1, 7], [5, 7]])
    array([[-1.,  0.],
           [ 1.,  0.]])
    """

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, **params: Any) -> Self:
        """Measure X of shape (m, n), with weights of shape (m,)."""
        parent = partial(super().fit, X, y, sample_weight, **params)
        return self._learn(X, sample_weight, True, parent)

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None, **params: Any) -> Self:
        """Take in more rows, X of shape (m, n), with weights of shape (m,)."""
        parent = partial(super().partial_fit, X, y, sample_weight, **params)
        return self._learn(X, sample_weight, _is_new(self), parent)

    def _learn(self, X: Any, sample_weight: Any, first: bool, parent: partial[Any]) -> Self:
        flags = self.with_mean, self.with_std
        recognised = are_flags(self.copy, *flags) and any(flags)
        if not (recognised and (data := _read_for_us(self, X, sample_weight))):
            parent()
            return self

        stats = _measure(self, data, X, first)
        if not first:
            stats = merge_moments(stats, self.n_samples_seen_, self.mean_, self._deviation())
        if parent.keywords or _has_callbacks(self):
            parent()  # only it can call callbacks and route their metadata; our statistics stand
        seen = stats.weight
        if sample_weight is None and not (seen % 1).any():
            seen = seen.astype(np.int64)
        self.n_samples_seen_: Any = seen[0] if (seen == seen[0]).all() else seen
        self.mean_: Array = stats.mean
        self.var_: Array | None = None
        self.scale_: Array | None = None
        if self.with_std:
            with np.errstate(over="ignore", under="ignore"):
                self.var_ = np.square(stats.deviation)
            self.scale_ = usable_deviation(stats)
        return self

    def _deviation(self) -> Array | float:
        if self.scale_ is None or self.var_ is None:
            return 0.0
        return np.where(self.scale_ == 1, np.sqrt(self.var_), self.scale_)  # var_ may overflow

    def transform(self, X: Any, copy: bool | None = None) -> Any:
        """Return ``(X - mean_) / scale_``, of shape (m, n)."""
        n = getattr(self, "n_features_in_", 0)
        shift = getattr(self, "mean_", None) if self.with_mean else np.zeros(n)
        divisor = getattr(self, "scale_", None) if self.with_std else np.ones(n)
        if data := _read_to_transform(self, X, self.copy if copy is None else copy, shift, divisor):
            return mapped(data, shift, divisor)
        return super().transform(X, copy)


class MinMaxScaler(Transformer, preprocessing.MinMaxScaler):  # type: ignore[misc]
    """Scale each column to a range, as `sklearn.preprocessing.MinMaxScaler`.

    Parameters
    ----------
    feature_range : tuple (low, high), default (0, 1)
    copy : bool, default True
    clip : bool, default False

    Attributes
    ----------
    min_, scale_, data_min_, data_max_, data_range_ : ndarray of shape (n,)
    n_samples_seen_, n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> from steepest.sklearn import MinMaxScaler
    >>> MinMaxScaler().fit_transform([[2], [3], [6]]).ravel()
    array([0.  , 0.25, 1.  ])
    """

    def fit(self, X: Any, y: Any = None) -> Self:
        """Measure X of shape (m, n)."""
        return self._learn(X, True, partial(super().fit, X, y))

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Take in more rows, X of shape (m, n)."""
        return self._learn(X, _is_new(self), partial(super().partial_fit, X, y))

    def _learn(self, X: Any, first: bool, parent: partial[Any]) -> Self:
        ends = self.feature_range
        recognised = (
            are_flags(self.copy, self.clip)
            and isinstance(ends, tuple)
            and len(ends) == 2
            and ends[0] < ends[1]
        )
        if not (recognised and (data := _read_for_us(self, X))):
            parent()
            return self
        stats = _measure(self, data, X, first)
        seen = 0 if first else self.n_samples_seen_
        earlier = (self.data_min_, self.data_max_) if seen else ()
        low, high = merge_extremes(stats, float_type(data), *earlier)
        self.data_min_: Numbers = low
        self.data_max_: Numbers = high
        self.data_range_ = high - low
        self.scale_, self.min_ = self._scale_and_offset()
        self.n_samples_seen_: int = seen + data.X.rows
        return self

    def _scale_and_offset(self) -> tuple[Numbers, Numbers]:
        low, high = np.array(self.feature_range, self.data_min_.dtype)
        scale = (high - low) / usable_span(self.data_min_, self.data_max_).astype(low.dtype)
        return scale, low - self.data_min_ * scale

    def _is_as_fitted(self) -> bool:
        """Programs do set `scale_` and `min_` by hand, and those two then define the map."""
        fitted = all(hasattr(self, name) for name in ("scale_", "min_", "data_min_", "data_max_"))
        return fitted and all(
            np.array_equal(ours, theirs, equal_nan=True)
            for ours, theirs in zip(self._scale_and_offset(), (self.scale_, self.min_), strict=True)
        )

    def transform(self, X: Any) -> Any:
        """Return ``X * scale_ + min_``, of shape (m, n)."""
        data = _read_to_transform(self, X, self.copy, getattr(self, "data_min_", None))
        if data is None or not self._is_as_fitted():
            return super().transform(X)
        # Subtracting first keeps the digits of offset columns, and hits the range's ends exactly.
        low, high = self.feature_range
        n = data.X.cols
        stretch = () if (low, high) == (0, 1) else (np.full(n, high - low), np.full(n, low))
        span = usable_span(self.data_min_, self.data_max_)
        result = mapped(data, self.data_min_, span, *stretch)
        return np.clip(result, low, high, out=result) if self.clip else result


class MaxAbsScaler(Transformer, preprocessing.MaxAbsScaler):  # type: ignore[misc]
    """Divide each column by its largest magnitude, as `sklearn.preprocessing.MaxAbsScaler`.

    Parameters
    ----------
    copy : bool, default True
    clip : bool, default False
        Where the installed scikit-learn has it.

    Attributes
    ----------
    scale_, max_abs_ : ndarray of shape (n,)
    n_samples_seen_, n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> from steepest.sklearn import MaxAbsScaler
    >>> MaxAbsScaler().fit_transform([[1], [-4], [2]]).ravel()
    array([ 0.25, -1.  ,  0.5 ])
    """

    def fit(self, X: Any, y: Any = None) -> Self:
        """Measure X of shape (m, n)."""
        return self._learn(X, True, partial(super().fit, X, y))

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Take in more rows, X of shape (m, n)."""
        return self._learn(X, _is_new(self), partial(super().partial_fit, X, y))

    def _learn(self, X: Any, first: bool, parent: partial[Any]) -> Self:
        recognised = are_flags(self.copy, getattr(self, "clip", False))
        if not (recognised and (data := _read_for_us(self, X))):
            parent()
            return self
        stats = _measure(self, data, X, first)
        seen = 0 if first else self.n_samples_seen_
        earlier = (-self.max_abs_, self.max_abs_) if seen else ()
        self.max_abs_: Numbers = np.abs(merge_extremes(stats, float_type(data), *earlier)).max(0)
        self.scale_ = np.where(self.max_abs_ == 0, 1, self.max_abs_)
        self.n_samples_seen_: int = seen + data.X.rows
        return self

    def transform(self, X: Any) -> Any:
        """Return ``X / scale_``, of shape (m, n)."""
        data = _read_to_transform(self, X, self.copy, getattr(self, "scale_", None))
        if data is None:
            return super().transform(X)
        result = mapped(data, np.zeros(data.X.cols), self.scale_)
        return np.clip(result, -1, 1, out=result) if getattr(self, "clip", False) else result


class MeanNormalizer(Transformer, OneToOneFeatureMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Centre each column on its mean and divide it by its range. NaN passes through.

    Attributes
    ----------
    mean_, data_min_, data_max_ : ndarray of shape (n,)
    scale_ : ndarray of shape (n,)
        max − min, or 1 for a constant column.
    n_samples_seen_ : ndarray of shape (n,)
        The values in each column that were not missing.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n,)

    Examples
    --------
    >>> from steepest.sklearn import MeanNormalizer
    >>> MeanNormalizer().fit_transform([[0], [1], [2], [5]]).ravel()
    array([-0.4, -0.2,  0. ,  0.6])
    """

    def fit(self, X: Any, y: Any = None) -> Self:
        """Measure X of shape (m, n)."""
        fresh = MeanNormalizer().partial_fit(X)  # so that a rejected X changes nothing
        self.__dict__.pop("feature_names_in_", None)
        self.__dict__.update(vars(fresh))
        return self

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Take in more rows, X of shape (m, n)."""
        stats = _measure(self, _read(self, X), X, _is_new(self))
        earlier: tuple[Array, ...] = ()
        moments = stats
        if not _is_new(self):
            earlier = self.data_min_, self.data_max_
            moments = merge_moments(stats, self.n_samples_seen_, self.mean_, 0.0)
        low, high = merge_extremes(stats, np.dtype(np.float64), *earlier)
        self.data_min_: Array = low
        self.data_max_: Array = high
        self.mean_: Array = moments.mean
        self.scale_ = usable_span(low, high)
        self.n_samples_seen_: Numbers = moments.weight.astype(np.int64)
        return self

    def transform(self, X: Any) -> Numbers:
        """Return ``(X - mean_) / scale_``, of shape (m, n)."""
        check_is_fitted(self)
        data = _read(self, X)
        check_features(self, data, X)
        return mapped(data, self.mean_, self.scale_)

    def inverse_transform(self, X: Any) -> Numbers:
        """Return ``X * scale_ + mean_``, of shape (m, n)."""
        check_is_fitted(self)
        data, n = _read(self, X), self.n_features_in_
        if data.X.cols != n:
            raise ValueError(f"X has {data.X.cols} features, but MeanNormalizer has {n}")
        return mapped(data, np.zeros(n), np.ones(n), self.scale_, self.mean_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
