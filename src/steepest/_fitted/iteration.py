"""The arguments of an iterative fit, checked and given their defaults."""

from steepest._inputs.arrays import as_count, as_nonnegative
from steepest._solvers.iterative.by_steps import IterationSettings
from steepest._solvers.tolerances import ITERATIVE_TOL

_DEFAULT_MAX_ITER = {"descent": 100_000, "cg": 10_000}


def iteration_settings(
    method: str,
    max_iter: int | None,
    tol: float | None,
    learning_rate: float | None,
    callback: object,
) -> IterationSettings | None:
    """None for the exact method. The callback is checked, and left for the caller to attach."""
    if method not in ("exact", "descent", "cg"):
        raise ValueError(
            f"method must be 'exact', 'descent' or 'cg', not {method!r}. Each minimises the sum of "
            "squares: other losses and instrumental variables are not supported"
        )
    if learning_rate is not None and method != "descent":
        raise ValueError("learning_rate needs method='descent'")
    if method == "exact":
        if max_iter is not None or tol is not None or callback is not None:
            raise ValueError("max_iter, tol and callback need method='descent' or 'cg'")
        return None
    if callback is not None and not callable(callback):
        raise TypeError(f"callback must be callable, not {callback!r:.40}")
    if learning_rate is not None:
        learning_rate = as_nonnegative(learning_rate, "learning_rate")
        if learning_rate == 0:
            raise ValueError("learning_rate must be positive")
    if max_iter is None:
        max_iter = _DEFAULT_MAX_ITER[method]
    max_iter = as_count(max_iter, "max_iter", least=1)
    tol = ITERATIVE_TOL if tol is None else as_nonnegative(tol, "tol")
    return IterationSettings(method, max_iter, tol, learning_rate)
