"""Pictures of a descent and of a fit. Each takes axes, or makes them, and returns them."""

from steepest._errors import importing_extra

with importing_extra("steepest.plot", "matplotlib"):
    import matplotlib  # noqa: F401

from steepest.plot._coefficient_plots import coefficients
from steepest.plot._curve_plots import curve
from steepest.plot._descent_plots import contour, cost_history, learning_rates
from steepest.plot._diagnostic_plots import diagnostics
from steepest.plot._model_plots import features, residuals
from steepest.plot._selection_plots import path, selection

__all__ = [
    "coefficients",
    "contour",
    "cost_history",
    "curve",
    "diagnostics",
    "features",
    "learning_rates",
    "path",
    "residuals",
    "selection",
]
