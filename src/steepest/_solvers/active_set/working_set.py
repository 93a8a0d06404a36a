"""Many features: solve on a few, and add those that a pass shows to be wanted.

Along a path, one pass checks a whole stretch of penalties.
"""

import math
from collections.abc import Iterator

import numpy as np

from steepest._backend import Array, DesignMatrix, Numbers, View, backend
from steepest._cached import cached_property
from steepest._inputs.dataset import Dataset
from steepest._solvers.active_set.column_descent import ColumnDescent, FeatureSummary
from steepest._solvers.active_set.copies import Copies, may_be_many
from steepest._solvers.active_set.penalised import GramPath, solve_active_set
from steepest._solvers.algebra import QR_MATRICES, check_memory, product
from steepest._solvers.cost import PENALTIES_PER_PASS, Work
from steepest._solvers.gram_passes import form_gram
from steepest._solvers.moments import column_statistics
from steepest._solvers.options import SolverOptions
from steepest._solvers.penalties import limits
from steepest._solvers.plan import FEWEST_WORKING_FEATURES, MOST_PASSES
from steepest._solvers.result import Solution
from steepest._solvers.tolerances import GRADIENT_ROUNDING

# A feature whose pull is this share of the coming lasso is likely to enter, as in a strong rule.
_NEAR = 0.8
# While more features are missing than this share of those in use, an exact solve would be wasted.
_MANY_MISSING = 0.01
# Beyond this share of the columns, their copies and the passes cost more than the whole Gram.
_MOST_COPIED = 1 / 3
# Sparse columns hardly overlap. If this share of a set is in use, so will most that are missing be.
_NEARLY_ALL = 0.9
_FAR = 4  # times a set's room. A doubling or two costs less than a cold start.
# At most, since no rough round thins out a path's set before a Gram may be needed.
_PATH_GROWTH = 16
_FEWEST_DESCENT_PASSES = 120  # that descent and conjugate gradients need on easy columns
_FEWEST_SPARSE_PASSES = 60
_RETRY = 2  # times the passes that were too few. A larger set's Gram would cost that many.
_FINISHING_FACTORS = 2  # to check a single fit's active set again, and to refine it
_FEWEST_FOR_PRODUCT = 4  # residuals, for which one matrix product beats a pass for each
_BLOCK_NUMBERS = 1 << 22
_MOST_OFFSET = 10  # in deviations, for a column to be multiplied without being centred


class WorkingSet:
    """The data have ordinary weights. No Gram is larger than a few times the non-zero features'."""

    def __init__(self, data: Dataset, options: SolverOptions) -> None:
        self.data, self.options = data, options
        (X, Y, weights), n = data.arrays, data.X.cols
        self.Y = Y.reshape(X.rows, -1)
        features, targets = column_statistics(X, weights), column_statistics(View.of(Y), weights)
        self.weight = float(targets.weight[0])
        self.mean = np.append(features.mean, targets.mean)
        deviation = np.append(features.deviation, targets.deviation)
        self.norms = math.sqrt(self.weight) * deviation
        if options.intercept:
            sizes = self.norms * ~np.append(features.constant, targets.constant)
        else:
            sizes = math.sqrt(self.weight) * np.hypot(deviation, self.mean)
        centre = self.mean * options.intercept
        scale = np.where(features.constant | (not options.standardize), 1, features.deviation)
        copies = np.ones(n) if options.copies is None else options.copies
        self.features = FeatureSummary(centre[:n], sizes[:n], scale, *limits(options, n), copies)
        self.target_centres, self.target_sizes = centre[n:], sizes[n:]
        self.origin = np.clip(0.0, self.features.low, self.features.high)
        self.too_few_passes = 0.0  # with which descent on the columns has last failed

    def solve(self, ridge: float, lasso: float) -> Solution:
        """`rank` is the most features that any target has free."""
        n, k = self.data.X.cols, self.data.targets
        theta, residual_norm, rank = np.zeros((k, n + 1)), np.empty(k), 0
        ridges, lassos = np.array([[ridge], [lasso]], float)
        working, copies = self.merged() if lasso else (self, None)
        for target in range(k):
            ((subset, near),) = working.follow(target, ridges, lassos)
            found, residual_norm[target], free = subset.finish(ridge, lasso, near[0, :-1])
            columns = subset.columns
            if copies is not None:
                columns, (found,) = copies.spread(columns, found[None], ridges)
                free = int(np.count_nonzero(found[:-1]))
            theta[target, np.append(columns, n)] = found
            rank = max(rank, free)
        rows, weight = self.data.rows, self.weight
        return Solution(
            theta, "active-set", rank, rows, weight, self.mean, self.norms, residual_norm
        )

    def merged(self) -> tuple["WorkingSet", Copies | None]:
        """The same lassos with one of each kind of column, if sparse X has many copies."""
        X, weights, features = self.data.X, self.data.weights, self.features
        if (stored := Work.of(X).stored) is None:
            return self, None
        mean = self.mean[: X.cols]
        root_mean_square = np.hypot(mean, self.norms[: X.cols] / math.sqrt(self.weight))
        entries = X.rows * np.square(mean / np.where(mean, root_mean_square, 1))  # or more
        if not may_be_many(self._first_gradient, entries, stored):
            return self, None
        ends = np.append(features.low, features.high)
        if ends[np.isfinite(ends)].any():  # only 0 and infinity bound a sum as they do its terms
            return self, None
        random = np.random.default_rng(0)
        roots = 1 if weights is None else np.sqrt(weights)[:, None]
        copies = Copies.among(
            features, lambda: self.gradients(roots * random.standard_normal((X.rows, 1)))[0]
        )
        kept, counts = copies.kept()
        bounds = self.options.bounds and (features.low[kept], features.high[kept])
        options = self.options._replace(bounds=bounds, copies=counts.astype(float))
        return WorkingSet(self.data.with_features(select_columns(X, kept)), options), copies

    def follow(self, target: int, ridges: Array, lassos: Array) -> Iterator[tuple["Subset", Array]]:
        """Stretch by stretch, some features and their θ. The other coefficients are zero.

        A feature leaves the set at most once between two stretches, so the rounds end.
        """
        n = self.data.X.cols
        # The Gram of √(2 n) features has as many products as one pass.
        affordable = min(math.isqrt(2 * n), self.data.rows // 2)
        coef, used = self.origin, self.origin != 0
        chosen, dropped = np.zeros((2, n), bool)
        gradient = self.gradient_at_origin(target) if target else self._first_gradient
        pulls, done = self._pulls(gradient[None], target), 0
        while done < len(lassos):
            excess = self._excess(pulls, lassos[done : done + len(pulls)])
            excess[:, chosen] = np.minimum(excess[:, chosen], 0)
            missing, in_use = int((excess[0] > 0).sum()), int(used.sum())
            room = max(FEWEST_WORKING_FEATURES, affordable, in_use)
            expected = in_use + int((excess > 0).any(axis=0).sum())
            is_far_too_small = in_use > _NEARLY_ALL * chosen.sum() and expected > _FAR * room
            if is_far_too_small and self._sweeps_are_cheap(target):
                most = n if len(lassos) == 1 else _PATH_GROWTH * in_use
                room = max(room, most if ridges.any() else min(most, self.data.rows - in_use))
            stretch = slice(done, done + (1 if missing > room else PENALTIES_PER_PASS))
            likely = self._likely(excess.max(axis=0), pulls[-1], lassos[stretch].min(), used, room)
            leaving = chosen & ~likely & ~dropped
            chosen, dropped = (chosen | likely) & ~leaving, dropped | leaving

            subset = Subset(self, target, chosen, len(lassos) - done, expected)
            columns = subset.columns
            chosen[columns] = True
            is_whole = bool((chosen | (self.features.sizes == 0)).all())
            stretch = slice(done, None) if is_whole else stretch
            roughly = missing > _MANY_MISSING * in_use and len(lassos) == 1 and not is_whole
            thetas, exact = subset.follow(ridges[stretch], lassos[stretch], coef[columns], roughly)
            if is_whole:
                yield subset, thetas
                return

            pulls = self._pulls(self.gradients(subset.residuals(thetas[:, :-1])), target)
            wanted = (self._excess(pulls, lassos[stretch]) > 0) & ~chosen
            good = int(np.append(wanted.any(axis=1) | (not exact), True).argmax())
            if good:
                yield subset, thetas[:good]
                done, dropped = done + good, np.zeros(n, bool)
            first = min(good, len(thetas) - 1)
            pulls, coef, used = pulls[first:], np.zeros(n), np.zeros(n, bool)
            coef[columns], used[columns] = thetas[first, :-1], thetas[first:, :-1].any(axis=0)

    def _sweeps_are_cheap(self, target: int) -> bool:
        """Whether descent can take any set of features, so that a large one needs no Gram."""
        X = self.data.X
        if self.too_few_passes or not Work.of(X).is_mostly_zeros:
            return False
        live = self.features.take(np.flatnonzero(self.features.sizes))
        return ColumnDescent.suits(X, live, self.target_sizes[target], self.weight)

    def gradient_at_origin(self, target: int) -> Array:
        residuals = self.residuals(self.data.X, self.features, self.origin[None], target)
        gradient: Array = self.gradients(residuals)[0]
        return gradient

    def residuals(self, X: View, features: FeatureSummary, coef: Array, target: int) -> Array:
        """(m, L) for L rows of coefficients: weighted, and with the best intercept."""
        weights = self.data.weights
        if coef.any():
            coef = np.ascontiguousarray(coef)
            residuals, _ = backend().predict(X, coef, np.zeros(len(coef)), features.centre)
        else:
            residuals = np.zeros((X.rows, len(coef)))
        residuals -= self.Y[:, target, None] - self.target_centres[target : target + 1]
        if weights is not None:
            residuals[weights == 0] = 0
        if self.options.intercept:
            residuals -= np.average(residuals, axis=0, weights=weights)
        return residuals if weights is None else residuals * weights[:, None]

    def gradients(self, residuals: Array) -> Array:
        """(L, n), of half the squared residuals."""
        centre = self.features.centre if self._is_far else None
        gradients = transposed_products(self.data.X, residuals, centre)
        gradients[:, self.features.sizes == 0] = 0
        return gradients

    @cached_property
    def _first_gradient(self) -> Array:
        return self.gradient_at_origin(0)

    @cached_property
    def _is_far(self) -> bool:
        """The residuals sum to zero, so the means matter only through their rounding."""
        centre, sizes = self.features.centre, self.features.sizes
        far = np.abs(centre) / _MOST_OFFSET > sizes / math.sqrt(self.weight)
        return bool((far & (sizes > 0)).any())

    @cached_property
    def whole(self) -> GramPath:
        """Of all the features, for the targets that come to need most of them."""
        return GramPath(form_gram(self.data), self.options, self.data)

    @cached_property
    def _inverse_sizes(self) -> Array:
        return 1 / np.where(self.features.sizes > 0, self.features.sizes, 1)

    @cached_property
    def _slopes(self) -> Array:
        """Of a lasso of 1, over each feature's norm."""
        return self.weight * (self.features.scale * self._inverse_sizes)

    def _pulls(self, gradients: Array, target: int) -> Array:
        """How fast the squares fall as each feature leaves zero, over its norm, less rounding."""
        if self.options.bounds is None:
            pulls = np.abs(gradients)
        else:
            rises = np.where(self.features.high > 0, -gradients, -np.inf)
            pulls = np.maximum(rises, np.where(self.features.low < 0, gradients, -np.inf))
        pulls *= self._inverse_sizes
        pulls -= GRADIENT_ROUNDING * self.target_sizes[target]
        return pulls

    @np.errstate(over="ignore")
    def _excess(self, pulls: Array, lassos: Array) -> Array:
        """How far each feature would break the optimality conditions at zero."""
        excess: Array = pulls - lassos[:, None] * self._slopes
        return excess

    def _likely(
        self, excess: Array, pulls: Array, lasso: float, used: Numbers, room: int
    ) -> Numbers:
        """A mask of the features in use, and of at most `room` that are the next to be wanted."""
        is_near = self._excess(pulls[None], np.array([_NEAR * lasso]))[0] > 0
        others = np.flatnonzero((is_near | (excess > 0)) & ~used)
        if len(others) > room:
            others = others[np.argpartition(-excess[others], room)[:room]]
        likely = used.copy()
        likely[others] = True
        likely[0] |= not likely.any()  # a Gram needs a column
        return likely


class Subset:
    """One target on some of the features, solved by their Gram or by descent on their columns."""

    def __init__(
        self, working: WorkingSet, target: int, chosen: Numbers, penalties: int, expected: int
    ) -> None:
        """At most about `expected` of the features will be in use."""
        self.working, self.target, X = working, target, working.data.X
        self.columns, self.expected = np.flatnonzero(chosen), expected
        work = Work.of(X)
        # The whole Gram and one factor would serve all the stretches that are left.
        is_reused = penalties > PENALTIES_PER_PASS and _has_room(X.cols)
        is_tall = X.cols <= working.data.rows and work.has_room
        # A single sparse fit has only a few rounds to save.
        share = _MOST_COPIED * (1.5 if work.stored is not None and penalties == 1 else 1)
        is_most = len(self.columns) > share * X.cols
        if is_most and work.stored is None and (is_tall or is_reused):
            self.columns = np.arange(X.cols)
        elif is_most and is_tall and _has_room(X.cols):
            # Descent takes no empty column.
            self.columns = np.flatnonzero(chosen | (working.features.sizes > 0))
            self.expected = len(self.columns) if penalties > 1 else expected
        self.is_whole = len(self.columns) == X.cols
        data = working.data.with_targets(working.Y[:, target])
        self.data = data if self.is_whole else data.with_features(select_columns(X, self.columns))
        self.features = working.features.take(self.columns)
        self.options = working.options
        if self.options.bounds is not None:
            self.options = self.options._replace(bounds=(self.features.low, self.features.high))
        if self.options.copies is not None:
            self.options = self.options._replace(copies=self.features.copies)
        self._descent: ColumnDescent | None = None  # if that found the last point

    def follow(
        self, ridges: Array, lassos: Array, start: Array, roughly: bool
    ) -> tuple[Array, bool]:
        """θ for each pair of penalties, and whether they are exact. They are, unless `roughly`."""
        thetas = np.empty((0, len(start) + 1))
        if passes := self._descent_passes(ridges, start):
            thetas, start = self._descend(ridges, lassos, start, 0 if roughly else passes)
        if (done := len(thetas)) == len(ridges):
            return thetas, not roughly
        rest = self._path.follow(self.target * self.is_whole, ridges[done:], lassos[done:], start)
        return np.vstack([thetas, rest]), True

    def finish(self, ridge: float, lasso: float, near: Array) -> tuple[Array, float, int]:
        """The last point refined against the rows: θ, the residual norm and the free count."""
        if self._descent is not None:
            theta, residual_norm = self._descent.refine(self.options.intercept)
            return theta, residual_norm, int(self._descent.free.sum())
        gram, options = self._path.gram, self.options._replace(ridge=ridge, lasso=lasso)
        gram = gram.select(targets=[self.target]) if len(gram.corner) > 1 else gram
        solution = solve_active_set(gram, options, self.data, near[None])
        return solution.theta[0], solution.residual_norm[0], solution.rank or 0

    def residuals(self, coef: Array) -> Array:
        return self.working.residuals(self.data.X, self.features, coef, self.target)

    @cached_property
    def _path(self) -> GramPath:
        if not _has_room(len(self.columns)):
            raise MemoryError(
                f"this fit needs {len(self.columns):,} features at once, whose cross-products do "
                "not fit in memory; use a larger lasso, or fewer features"
            )
        if self.is_whole:
            return self.working.whole
        return GramPath(form_gram(self.data), self.options, self.data)

    def _descent_passes(self, ridges: Array, start: Array) -> float:
        """How many each penalty may take before the Gram would have been quicker. 0 is none."""
        working, size = self.working, len(self.columns)
        if not _has_room(size):
            passes: float = MOST_PASSES
        else:
            doubled = 2 * int(np.count_nonzero(start)) + FEWEST_WORKING_FEATURES
            active = min(size, max(doubled, self.expected))
            active = active if ridges.any() else min(active, self.data.rows)
            factors = len(np.unique(ridges)) + _FINISHING_FACTORS * (len(ridges) == 1)
            passes = Work.of(self.data.X).passes_per_penalty(active, factors, len(ridges))
            passes = min(passes, MOST_PASSES)
            if passes < _RETRY * working.too_few_passes:
                return 0
        is_sparse = Work.of(self.data.X).is_mostly_zeros
        if passes < (_FEWEST_SPARSE_PASSES if is_sparse else _FEWEST_DESCENT_PASSES):
            return 0
        target_size = working.target_sizes[self.target]
        return passes * ColumnDescent.suits(self.data.X, self.features, target_size, working.weight)

    def _descend(
        self, ridges: Array, lassos: Array, start: Array, passes: float
    ) -> tuple[Array, Array]:
        """θ until a penalty takes too many passes, and the last point. With none, all are rough."""
        target_centre = self.working.target_centres[self.target]
        descent = ColumnDescent(self.data, self.features, target_centre, start)
        thetas = np.empty((len(ridges), len(start) + 1))
        for done, (theta, ridge, lasso) in enumerate(zip(thetas, ridges, lassos, strict=True)):
            if not passes:
                descent.approach(ridge, lasso)
            elif not descent.minimise(ridge, lasso, passes):
                self.working.too_few_passes = passes
                return thetas[:done], descent.x if np.isfinite(descent.x).all() else start
            theta[:-1] = descent.x
            theta[-1] = target_centre - (descent.x * self.features.centre).sum()
        self._descent = descent
        return thetas, descent.x


def transposed_products(X: View, vectors: Array, shift: Array | None = None) -> Array:
    """V'(X - shift) as (L, n), for V of shape (m, L)."""
    if vectors.shape[1] < _FEWEST_FOR_PRODUCT or isinstance(X, DesignMatrix):
        return np.array([backend().rmatvec(X, v, shift) for v in np.ascontiguousarray(vectors.T)])
    total = np.zeros((vectors.shape[1], X.cols))
    for rows, block in X.blocks(_BLOCK_NUMBERS):
        total += product(vectors[rows].T, block if shift is None else block - shift)
    return total


def _has_room(features: int) -> bool:
    try:
        check_memory(features, QR_MATRICES)
    except MemoryError:
        return False
    return True


def select_columns(X: View, columns: Numbers) -> View:
    """A copy of some columns, which are given in rising order."""
    eps = np.broadcast_to(X.noise(), X.cols)[columns]
    if isinstance(X, DesignMatrix):
        wanted = columns if X.columns is None else X.columns[columns]
        kept = np.sort(wanted)
        own = kept[kept < X.dense.cols]
        dense = select_columns(X.dense, own) if len(own) else View.of(np.empty((X.rows, 0)))
        spans = [(kept[(s.start <= kept) & (kept < s.stop)] - s.start, b) for s, b in X.spans()]
        blocks = [block.select(own) for own, block in spans if len(own)]
        return DesignMatrix(dense, blocks, np.searchsorted(kept, wanted), eps)
    if X.expansion or X.effects or X.muting is not None or X.index is not None:
        values = np.vstack([rows[:, columns] for _, rows in X.blocks()])
        return View((values,), X.rows, len(columns), eps=eps)
    starts = np.cumsum([0, *(part.shape[1] for part in X.parts)])
    owners = np.searchsorted(starts, columns, "right") - 1
    parts = []
    for owner in np.unique(owners).tolist():
        part, own = X.parts[owner], columns[owners == owner] - starts[owner]
        parts.append(backend().take_columns(part, own))
    return View(tuple(parts), X.rows, len(columns), eps=eps)
