"""`PolynomialFeatures`."""

import math
from typing import Any, Self

import numpy as np
from sklearn import preprocessing

from steepest._api.polynomial_features import MOST_CACHED_TERMS, compile_products
from steepest._backend import Expansion, View, backend
from steepest.sklearn._transformer import write_out
from steepest.sklearn._validation import (
    Samples,
    check_features,
    read_if_dense,
    reading_once,
    record_features,
)


class PolynomialFeatures(preprocessing.PolynomialFeatures):  # type: ignore[misc]
    """Products of the columns up to a degree, as `sklearn.preprocessing.PolynomialFeatures`.

    Parameters
    ----------
    degree : int or tuple (lowest, highest), default 2
    interaction_only : bool, default False
    include_bias : bool, default True
    order : {"C", "F"}, default "C"

    Attributes
    ----------
    powers_ : ndarray of shape (``n_output_features_``, n)
    n_output_features_, n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> from steepest.sklearn import PolynomialFeatures
    >>> PolynomialFeatures(2).fit_transform([[2, 3]])
    array([[1., 2., 3., 4., 6., 9.]])
    """

    def fit(self, X: Any, y: Any = None) -> Self:
        """Count the terms for X of shape (m, n)."""
        if data := read_if_dense(self, X):
            if not backend().all_finite(data.X):
                data.explain()
            return self._fit_shape(data)
        super().fit(X, y)
        return self

    def fit_transform(self, X: Any, y: Any = None, **fit_params: Any) -> Any:
        """Fit and transform in one pass over X."""
        overridden = type(self).fit is not PolynomialFeatures.fit
        if not (fit_params or overridden):
            with reading_once(X):
                if data := read_if_dense(self, X):
                    return self._fit_shape(data).transform(X)
        return self.fit(X, y, **fit_params).transform(X)

    def _fit_shape(self, data: Samples) -> Self:
        super().fit(np.zeros((1, data.X.cols)))
        record_features(self, data)
        return self

    def transform(self, X: Any) -> Any:
        """Return the terms of X, of shape (m, ``n_output_features_``)."""
        if (
            not hasattr(self, "n_output_features_")
            or self.order not in ("C", "F")
            or not (data := read_if_dense(self, X))
            or (expansion := self._expansion()) is None
        ):
            return super().transform(X)
        check_features(self, data, X)
        terms = View(data.X.parts, data.X.rows, self.n_output_features_, expansion)
        result, finite = write_out(data, terms, self.order)
        if not finite:
            data.explain()
        return result

    def _expansion(self) -> Expansion | None:
        """None for what the parent does: too many terms, or none that would show a NaN."""
        lowest, highest = self.degree if np.iterable(self.degree) else (0, self.degree)
        n, bias = self.n_features_in_, bool(self.include_bias)
        if self.n_output_features_ == bias or math.comb(n + highest, n) > MOST_CACHED_TERMS:
            return None
        found = compile_products(n, int(lowest), int(highest), bool(self.interaction_only), bias)
        return found if len(found.terms) == self.n_output_features_ else None
