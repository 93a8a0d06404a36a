"""Robust errors from rows that come in parts, such as Dask's partitions. Their sums add."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from steepest._api.model import Model
from steepest._backend import Array
from steepest._backend.reference.scores import ScoreSums, WhitenedFit
from steepest._fitted.prediction import rows_that_count
from steepest._fitted.robust import (
    Robust,
    classical,
    cluster_keys,
    fitted_data,
    robust_kind,
)
from steepest._inference.clusters import Coded, with_intersection
from steepest._inference.sandwich import POWERS, of_cluster_sums, of_row_sums
from steepest._inference.scores import OtherData, Scores, check_size, checked, read_scores, size_of
from steepest._inputs.key import Key, joined


class Cells(NamedTuple):
    """The sets of rows that share a cluster in every way."""

    keys: list[Key]  # for each way, the cluster of each cell
    sums: Array  # (cells, k, q): of the scores

    @classmethod
    def of(cls, keys: Sequence[Key], cells: Coded, sums: Array) -> "Cells":
        """From the clusters and the cell of each row."""
        codes, count = cells
        members = np.empty(count, np.intp)
        members[codes] = np.arange(len(codes))
        return cls([key.take_rows(members) for key in keys], sums)

    def merge(self, other: "Cells") -> "Cells":
        keys = list(map(joined, self.keys, other.keys))
        cells = _cells(keys)
        return Cells.of(keys, cells, _add_up(np.concatenate([self.sums, other.sums]), cells))

    def by_cluster(self) -> tuple[Array, ...]:
        """As `ScoreSums` has it. The cells are the intersection of two ways."""
        if len(self.keys) == 1:
            return (self.sums,)
        return (*(_add_up(self.sums, key.coded) for key in self.keys), self.sums)


def _cells(keys: Sequence[Key]) -> Coded:
    return with_intersection([key.coded for key in keys])[-1]


def _add_up(rows: Array, way: Coded) -> Array:
    codes, count = way
    totals = np.zeros((count, *rows.shape[1:]))
    np.add.at(totals, codes, rows)
    return totals


class Part(NamedTuple):
    rows: int
    weight: float
    sums: ScoreSums  # with none by cluster
    lone: Array
    cells: Cells | None

    def merge(self, other: "Part") -> "Part":
        return Part(
            self.rows + other.rows,
            self.weight + other.weight,
            self.sums + other.sums,
            np.hstack([self.lone, other.lone]),
            self.cells and other.cells and self.cells.merge(other.cells),
        )


@dataclass
class ScoreAccumulator:
    """It is updated and merged as an `Accumulator` is, and a shallow copy is independent."""

    model: Model
    fit: WhitenedFit
    power: int | None
    total: Part | None = None

    def update(self, X: Any, y: Any = None, weights: Any = None, **ways: Any) -> Self:
        clusters = [ways[name] for name in sorted(ways)]
        return self._add(self._read(X, y, weights, clusters) if len(X) else None)

    def merge(self, other: "ScoreAccumulator") -> Self:
        return self._add(other.total)

    def _add(self, part: Part | None) -> Self:
        if part is not None:
            self.total = part if self.total is None else self.total.merge(part)
        return self

    @np.errstate(all="ignore")
    def _read(self, X: Any, y: Any, weights: Any, clusters: list[Any]) -> Part | None:
        predictor, weights = (
            self.model._fitted.predictor,
            self.model._fitted.weights_or_own(weights),
        )
        given = predictor.read(X, y, weights, cluster=clusters or None)
        if not given.rows:
            return None  # a part, unlike the whole, may have no row that counts
        given = rows_that_count(given, len(predictor.solution.theta))
        data = predictor.as_fitted(given, [])
        keys = cluster_keys(given) if clusters else []
        ways = [_cells(keys)] if keys else []
        sums, lone, _, _ = read_scores(self.fit, data, self.power, ways)
        if not np.isfinite(sums.centred).all():
            given.fail()
        cells = Cells.of(keys, ways[0], sums.by_cluster[0]) if keys else None
        return Part(*size_of(data), replace(sums, by_cluster=()), lone, cells)


def robust_in_parts(
    model: Model,
    kind: str | None,
    cluster: Any,
    lags: int | None,
    accumulate: Callable[[ScoreAccumulator, dict[str, Any]], ScoreAccumulator],
) -> Model:
    """`accumulate` updates with every part of the data, and of the further arguments given it."""
    kind = robust_kind(kind, cluster, model._fitted.effects is not None, lags)
    if lags is not None:
        raise ValueError(
            "Newey-West errors pair rows across partitions, which are read apart. Compute the "
            "data and call Model.robust, or cluster by long spans of time"
        )
    if model._fitted.effects is not None:
        raise ValueError("a model that absorbed categories needs its data in memory: Model.robust")
    fit = classical(model._fitted.inference, "robust errors are")
    ways = {f"cluster{j or ''}": way for j, way in enumerate(_ways(cluster, model.n_rows))}

    def read(whitened: WhitenedFit) -> Scores:
        empty = ScoreAccumulator(model, whitened, POWERS.get(kind))
        if (total := accumulate(empty, ways).total) is None:
            raise OtherData("they have no rows that count")
        check_size(fit.solution, total.rows, total.weight)
        by_cluster = total.cells.by_cluster() if total.cells else ()
        return Scores(replace(total.sums, by_cluster=by_cluster), total.lone)

    with np.errstate(all="ignore"), fitted_data():
        found = checked(fit.whitening, fit.sigma, read)
        if not (counts := tuple(map(len, found.sums.by_cluster))):
            return Model(replace(model._fitted, robust=Robust(kind, of_row_sums(fit, found, kind))))
        return Model(
            replace(
                model._fitted, robust=Robust(kind, of_cluster_sums(fit, found, counts), counts[:2])
            )
        )


def _ways(cluster: Any, rows: int) -> list[Any]:
    """A list is of ways, unless it is long enough to have a label for each row."""
    if not isinstance(cluster, list | tuple):
        return [] if cluster is None else [cluster]
    ways = [cluster] if len(cluster) >= max(3, rows) else cluster
    if len(ways) not in (1, 2):
        raise ValueError(f"errors can be clustered one or two ways, not {len(ways)}")
    return [np.array(way, object) if isinstance(way, list | tuple) else way for way in ways]
