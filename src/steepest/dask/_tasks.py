"""What runs on the workers."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from steepest._api.accumulator import Accumulator
from steepest._api.model import Model
from steepest._backend import backend_info, config
from steepest._fitted.unseen import Unseen

SHUFFLED_APART = (
    "the rows of X, y and the weights cannot be matched: they do not come from the same merge or "
    "shuffle, which orders rows differently each time. Put them in one frame, and select them from "
    "it. To take arrays or to persist, call persist() on that whole frame first"
)


def required_backend() -> str | None:
    """A caller on numpy keeps the workers on it. Otherwise each takes the best that it has."""
    return "numpy" if backend_info().backend == "numpy" else None


@contextmanager
def as_task(backend: str | None) -> Iterator[None]:
    try:
        with config(backend=backend, threads=1, progress=False):
            yield
    except ValueError as error:
        error.add_note("Rows are counted from the start of their Dask partition.")
        raise


def update_copy(
    empty: Accumulator, named: dict[str, Any], roles: list[str], *blocks: Any
) -> Accumulator:
    """The arguments that are `named` columns of X have no blocks of their own."""
    given = named | dict(zip(roles, blocks, strict=True))
    data = [given.pop(name, None) for name in ("X", "y", "weights")]
    return copy.copy(empty).update(*data, **given)  # what is left are clusters or folds


def accumulate_blocks(
    update: Callable[..., Accumulator],
    backend: str | None,
    *data: Any,
    unique_labels: bool = False,
    unlabelled: bool | None = None,
) -> Accumulator | None:
    """None if the blocks turn out to be cut differently. `cut_alike` gives `unlabelled`."""
    if len(set(map(len, data))) > 1:
        return None
    indexes = [block.index for block in data if hasattr(block, "iloc")]
    if unique_labels and not all(index.is_unique for index in indexes):
        raise ValueError(SHUFFLED_APART)
    if unlabelled:
        data = tuple(b.reset_index(drop=True) if hasattr(b, "iloc") else b for b in data)
    elif unlabelled is None and not all(index.equals(indexes[0]) for index in indexes):
        return None
    with as_task(backend):
        return update(*data)


def merge_parts(*parts: Accumulator | None) -> Accumulator | None:
    """Into a copy: Dask may run a task again on the same inputs."""
    whole = [part for part in parts if part is not None]
    if len(whole) < len(parts):
        return None
    total = copy.copy(whole[0])
    with as_task(None):
        for part in whole[1:]:
            total.merge(part)
    return total


def predict_block(model: Model, unseen: Unseen, backend: str | None, X: Any) -> Any:
    with as_task(backend):
        values = (
            model.predict(X, unseen=unseen) if len(X) else np.empty((0, *np.shape(model.intercept)))
        )
    if not hasattr(X, "iloc"):
        return values
    import pandas

    return (pandas.Series if values.ndim == 1 else pandas.DataFrame)(values, index=X.index)
