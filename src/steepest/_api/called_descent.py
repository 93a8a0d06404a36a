"""Gradient descent by the user's own cost and gradient functions."""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from steepest._api.lab_problem import start_descent
from steepest._backend import Array
from steepest._inputs.arrays import as_nonnegative, as_number, as_numbers, check_finite
from steepest._solvers.iterative.stepper import Stepper

_SWAPPED = "pass the cost function first, and the gradient function after it"


class CalledDescent(Stepper):
    """Steps by callables that are not ours. They get X and y as the user gave them."""

    other_cause = "the learning rate suits these data, so check the cost and gradient functions"

    def __init__(
        self,
        X: Any,
        y: Any,
        w: Any,
        b: Any,
        alpha: float | None,
        cost_function: Callable[..., Any],
        gradient_function: Callable[..., Any],
        dj_db_first: bool = True,
    ) -> None:
        if not (callable(cost_function) and callable(gradient_function)):
            raise TypeError(
                "cost_function and gradient_function must be callable or None; "
                "to leave them out, pass alpha and num_iters by name"
            )
        self._data = (X, y)
        self._dj_db_first = dj_db_first
        self._cost_function = cost_function
        self._gradient_function = gradient_function
        self._w = as_numbers(w, "w_in").astype(np.float64)[()]
        self._b = np.float64(as_number(b, "b_in"))
        check_finite(np.ravel(self._w), "w_in")
        self.alpha = self.limit() / 2 if alpha is None else as_nonnegative(alpha, "alpha")

    def parameters(self) -> tuple[Any, Any]:
        return self._w, self._b

    def limit(self) -> float:
        """The largest stable rate for the squared error. Finding it also checks the data."""
        return 2 * start_descent(*self._data, None, 0.0, None, 0).alpha

    def warn_if_rising(self) -> None:
        with suppress(TypeError, ValueError):  # data that only the user's functions can read
            super().warn_if_rising()

    def _run(self, costs: Array) -> int:
        try:
            with np.errstate(over="ignore", invalid="ignore"):
                self.cost = costs[0] = self._step()
        except OverflowError:
            self.cost = math.inf
        return 1

    def _step(self) -> float:
        gradient = self._gradient_function(*self._data, self._w, self._b)
        if not np.iterable(gradient):
            raise TypeError(f"gradient_function gave {gradient!s:.40}, not a pair; {_SWAPPED}")
        first, second = map(np.asarray, gradient)
        dj_db, dj_dw = (first, second) if self._dj_db_first else (second, first)
        if dj_db.size != 1 or dj_dw.size != self._w.size:
            raise ValueError(
                f"gradient_function gave dj_db of shape {dj_db.shape} and dj_dw of shape "
                f"{dj_dw.shape}, for w of shape {self._w.shape}; are they in the right order?"
            )
        self._w = self._w - self.alpha * dj_dw.reshape(self._w.shape)
        self._b = self._b - self.alpha * dj_db.item()
        if not (np.isfinite(self._w).all() and math.isfinite(self._b)):
            return math.nan
        return self.measure_cost()

    def measure_cost(self) -> float:
        cost = self._cost_function(*self._data, self._w, self._b)
        if isinstance(cost, tuple) and len(cost) == 2:
            raise TypeError(f"cost_function gave a pair, not one number; {_SWAPPED}")
        self.cost = float(np.asarray(cost).item())
        return self.cost
