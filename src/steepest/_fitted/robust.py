"""What `Model.robust` leaves on a model, and the checks of any call that reads the fitted rows."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from steepest._backend import Array
from steepest._inference.inference import Inference
from steepest._inference.sandwich import POWERS
from steepest._inference.scores import OtherData
from steepest._inputs.values import is_dask

KINDS = (*POWERS, "cluster", "HAC")


class Robust(NamedTuple):
    kind: str
    sandwich: Array  # as `Inference` takes it
    clusters: tuple[int, ...] | None = None  # how many there are, each way
    lags: int | None = None
    periods: int | None = None  # the distinct times, if the lags were in a panel
    cluster_names: tuple[str, ...] | None = None  # of each way; older files lack them


def refuse_dask(advice: str, *data: Any) -> None:
    if any(map(is_dask, data)):
        raise TypeError(f"this would load a whole Dask collection into memory; {advice}")


def classical(fit: Inference, what: str) -> Inference:
    """The model's statistics without any robust errors. `what` names the caller's result."""
    if fit.why_no_stderr:
        raise ValueError(f"{what} undefined: {fit.why_no_stderr}")
    if fit.solution.decay is not None:
        raise ValueError(
            f"{what} undefined for a fit with a half-life; use `fit` on its rows, with their "
            "decays as weights"
        )
    return fit.classical


@contextmanager
def fitted_data() -> Iterator[None]:
    """Where a pass shows that the rows are other ones, tell the user what to pass."""
    try:
        yield
    except OtherData as error:
        raise ValueError(
            f"these are not the data that were fitted: {error}. Pass the X, y and weights that the "
            "fit was given"
        ) from None
