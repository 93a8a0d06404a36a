"""Fit, cross-validate and predict on Dask arrays and frames, on any of Dask's schedulers.

Each partition is reduced to a few sums where it lies, and only those travel.
"""

from steepest._errors import importing_extra

with importing_extra("steepest.dask", "dask[array,dataframe]"):
    import dask.array  # noqa: F401

from steepest.dask._functions import cross_validate, fit, fit_groups, predict, robust

__all__ = ["cross_validate", "fit", "fit_groups", "predict", "robust"]
