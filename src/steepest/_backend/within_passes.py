"""The passes over a `WithinMatrix` X - D E, for either backend. `reference` has the formulas.

They are passes over the sparse [X D], whose slopes and sums E then converts.
"""

import numpy as np
from scipy.sparse import csr_array

from steepest._backend.double_double import compensated_sum, cut_into_slices, sliced_products
from steepest._backend.matrix import Array, Numbers, View
from steepest._backend.passes import Backend
from steepest._backend.reference.effects import EFFECT_COLUMNS, Levels, Table
from steepest._backend.reference.gram import CrossProducts
from steepest._backend.within_matrix import WithinMatrix, keeps_digits, level_table

_RUN_LEVELS = 1024  # whose products are summed at a time, which keeps the sums short
_ROWS_PER_COLUMN = 4  # of a run that ends in a square matrix of sums, which it must repay
_DENSE_SPEED = 16  # a product that skips zeros takes so many times as long for each other number


class WithinPasses(Backend):
    """What it inherits reads a few dense rows at a time. `passes` must take a `DesignMatrix`."""

    def __init__(self, passes: Backend) -> None:
        self.passes = passes

    def statistics(self, X: View, weights: Array | None, skip_nan: bool) -> Array:
        assert isinstance(X, WithinMatrix)
        groups = (X.take_columns(j, j + EFFECT_COLUMNS) for j in range(0, X.cols, EFFECT_COLUMNS))
        return np.hstack([self.passes.statistics(g.written(), weights, skip_nan) for g in groups])

    def predict(
        self, X: View, w: Array, b: Array, shift: Array | None = None
    ) -> tuple[Array, bool]:
        assert isinstance(X, WithinMatrix)
        b = b if shift is None else b - np.einsum("kj,j->k", w, shift)
        of_levels = (-self.passes.multiply(values, w.T).T for _, values in X.effects)
        return self.passes.predict(X.beside_dummies(), np.hstack([w, *of_levels]), b)

    def rmatvec(self, X: View, v: Numbers, shift: Array | None = None) -> Array:
        assert isinstance(X, WithinMatrix)
        sums = self._less_effects(X, self.passes.rmatvec(X.beside_dummies(), v)[None])[0]
        found: Array = sums if shift is None else sums - shift * v.sum(dtype=np.float64)
        return found

    def compensated_gradient(
        self, X: View, Y: Numbers, weights: Array | None, high: Array, low: Array, centre: Array
    ) -> Array:
        assert isinstance(X, WithinMatrix)
        n, joined = X.cols, X.beside_dummies()
        of_levels = [
            _exact_products(values[begin : begin + _RUN_LEVELS], -high[:, :n], -low[:, :n])
            for _, values in X.effects
            for begin in range(0, len(values), _RUN_LEVELS)
        ]
        high = np.hstack([high[:, :n], *(pair[0] for pair in of_levels), high[:, n:]])
        low = np.hstack([low[:, :n], *(pair[1] for pair in of_levels), low[:, n:]])
        centre = np.append(centre, np.zeros(joined.cols - n))
        sums = self.passes.compensated_gradient(joined, Y, weights, high, low, centre)
        return np.hstack([self._less_effects(X, sums[:, :-2]), sums[:, -2:]])

    def transformed_cross_products(
        self,
        X: View,
        Y: Numbers,
        weights: Array | None,
        shift: Array,
        offset: Array,
        order: Numbers,
        T: Array,
    ) -> Array:
        """Each run is centred by itself, so the products of the runs' means are added."""
        assert isinstance(X, WithinMatrix)
        total, means, sizes = np.zeros(T.shape), [], []
        for rows, run in X.runs(_ROWS_PER_COLUMN * len(T)):
            w = None if weights is None else weights[rows]
            if w is None or w.any():
                arguments = run, Y[rows], w, shift, offset, order, T
                total += self.passes.transformed_cross_products(*arguments)
                found = [self.passes.statistics(v, w, False) for v in (run, View.of(Y[rows]))]
                sizes.append(found[0][0, 0])
                means.append(np.hstack(found)[1, order])
        gaps = (means - np.average(means, axis=0, weights=sizes)) * np.sqrt(sizes)[:, None]
        between = self.passes.multiply(gaps, T)
        total += self.passes.multiply(between.T, between)
        return total

    @np.errstate(all="ignore")
    def cross_products(self, X: View, Y: Numbers, weights: Array | None) -> CrossProducts:
        """They are centred by algebra, so Y too must be less its effects.

        Two columns of the blocks have the product X'WX - S'E - E'S + E'D'WD E, for S = D'WX. That
        cancels in a column which the effects nearly explain. Such columns, like the dense ones,
        are read less their effects.
        """
        assert isinstance(X, WithinMatrix)
        n, Y = X.cols, Y.reshape(X.rows, -1)
        cross, kept = self._of_blocks(X, weights)
        written = np.flatnonzero(~kept)
        columns = np.append(written, n + np.arange(Y.shape[1]))
        weight, sums, products, corner = self._with_written(X, written, Y, weights)

        cross = np.hstack([cross, np.empty((n, Y.shape[1]))])
        cross[:, columns] = products
        cross[written, :n] = products[:, : len(written)].T
        offset = sums / weight
        cross -= weight * np.outer(offset[:n], offset)
        return weight, np.zeros(len(offset)), offset, cross, corner - weight * offset[n:] ** 2

    def _of_blocks(self, X: WithinMatrix, weights: Array | None) -> tuple[Array, Numbers]:
        """(n, n) products, and a mask of the features among which they are accurate."""
        raw, n = X.raw, X.cols
        in_blocks = raw.stored_features()[raw.dense.cols :]
        cross = np.zeros((n, n))
        self.passes.sparse_gram(raw, weights, in_blocks, cross)
        categories = [Levels(codes, len(values)) for codes, values in X.effects]
        for i, (codes, values) in enumerate(X.effects):
            table = level_table(raw, codes, len(values), weights)
            totals = np.bincount(codes, weights, len(values))[:, None]
            shared = [
                (self._crosstab(categories[i], categories[j], weights), X.effects[j].values)
                for j in range(i)
            ]
            # These are 2 S - D'WD E, with each pair of categories once. Symmetry supplies the rest.
            for begin in range(0, len(values), _RUN_LEVELS):
                levels = slice(begin, begin + _RUN_LEVELS)
                sums = 2 * table[levels] - totals[levels] * values[levels]
                for crosstab, others in shared:
                    sums -= 2 * (crosstab[levels] @ others)
                cross -= self._transposed_times(values[levels], sums)
        kept = np.zeros(n, bool)
        kept[in_blocks] = keeps_digits(X.squares_of_effects(weights), cross.diagonal())[in_blocks]
        return (cross + cross.T) / 2, kept

    def _crosstab(self, first: Levels, second: Levels, weights: Array | None) -> Table:
        arrays = self.passes.crosstab(first, [second], weights)
        return csr_array(arrays, (first.count, second.count))

    def _transposed_times(self, table: Array, values: Array) -> Array:
        if _DENSE_SPEED * np.count_nonzero(table) > table.size:
            return self.passes.multiply(table.T, values)
        return np.asarray(csr_array(table).T @ values)

    def _with_written(
        self, X: WithinMatrix, written: Numbers, Y: Numbers, weights: Array | None
    ) -> tuple[float, Array, Array, Array]:
        """The weight, the column sums of [X Y], X'W[X[:, written] Y], and the diagonal of Y'WY."""
        n, d, a, k = X.cols, X.raw.dense.cols, len(written), Y.shape[1]
        joined, in_blocks = X.beside_dummies(), X.raw.stored_features()[d:]
        mixed = np.zeros((joined.cols - d, a + k + 1))
        own = np.zeros((a + 1, a + k + 1))  # [Z 1]'W[Z Y 1], for the written columns Z
        corner = np.zeros(k)
        nothing = View.of(np.empty((X.rows, 0)))
        # Each run ends in sums for every level, which it must repay.
        for rows, Z in X.select(written).runs(len(mixed)) if a else [(slice(None), nothing)]:
            w = None if weights is None else weights[rows]
            if w is not None and not w.any():
                continue
            blocks = joined.take_rows(rows)
            mixed += self.passes.sparse_products(blocks, Z, Y[rows], np.zeros(a + k), w)
            beside = Z if a else View.of(Y[rows, :1])  # the dense pass needs a column
            weight, shift, offset, cross, squares = self.passes.cross_products(beside, Y[rows], w)
            mean = np.append((shift + offset)[beside.cols - a :], 1)
            own += weight * np.outer(np.append(mean[:a], 1), mean)
            own[:a, :-1] += cross[:a, beside.cols - a :]
            corner += squares + weight * mean[a:-1] ** 2

        of_joined = np.zeros((a + k + 1, joined.cols))
        of_joined[:, in_blocks] = mixed[: n - d].T
        of_joined[:, n:] = mixed[n - d :].T
        products = self._less_effects(X, of_joined).T
        products[written] = own[:a]
        sums = np.append(products[:, -1], own[a, a:-1])
        return float(own[a, -1]), sums, products[:, :-1], corner

    def _less_effects(self, X: WithinMatrix, sums: Array) -> Array:
        """From v'[X D] to v'(X - D E), for each row."""
        found, begin = sums[:, : X.cols].copy(), X.cols
        for _, values in X.effects:
            found -= self.passes.multiply(sums[:, begin : begin + len(values)], values)
            begin += len(values)
        return found


@np.errstate(all="ignore")
def _exact_products(values: Array, high: Array, low: Array) -> tuple[Array, Array]:
    """(high + low) values', in two doubles."""
    slices, unit = cut_into_slices(values)
    high, low = (np.pad(each, ((0, 0), (0, 1))) * unit.T for each in (high, low))
    return compensated_sum(sliced_products(high, low, slices))
