"""`Selection`: what cross-validation found."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from steepest._api.habits import missing_attribute
from steepest._api.model import Model
from steepest._api.signatures import short_signature
from steepest._backend import Array, Numbers
from steepest._io.result_fields import SELECTION
from steepest._jobs.candidates import Grid, Rule, standard_errors
from steepest._report.table import Report, Table, counted, show_figure

_MOST_SHOWN = 12  # candidates, when a selection prints


@short_signature
@dataclass(frozen=True, repr=False, eq=False)
class Selection:
    """The result of `cross_validate`: the chosen model, and the errors of every candidate.

    Attributes
    ----------
    model : Model
        Fitted to all the rows, with the chosen values.
    degree : int
    ridge, lasso : float
        The chosen values. A penalty that was not asked for is 0.
    grid : named tuple of arrays
        The `degree`, `ridge` and `lasso` values that were tried. Each combination is a candidate.
    errors : ndarray of shape (candidates, folds)
        Mean squared errors on the held-out rows, averaged over the targets. The candidates are in
        the order of `table`, and labelled folds in the sorted order of their labels. With "loo"
        each row that was fitted is a fold, and its error is times its weight over the mean weight.
    best : int
        The chosen candidate's row in `errors` and in `table`.
    choose : {"best", "1se"}
        The rule that chose it.
    least : int
        The row of the candidate with the least mean error. It differs from `best` only by "1se".
    n_dropped : int
        The rows that were left out for a missing value.
    path : ndarray of shape (L, p) or (L, k, p)
        The coefficients on all the rows, for each of the L lassos, or else of the ridges if there
        is only one lasso. The degree and the other penalty are as chosen.
    deviations : ndarray of shape (p,)
        The standard deviation of each feature, or 1 for a constant one.

    Examples
    --------
    >>> import steepest
    >>> x, y = [0, 1, 2, 3, 4, 5], [1, 2, 6, 7, 8, 12]
    >>> selection = steepest.cross_validate(x, y, ridge=[0, 10], folds=[0, 1, 2, 0, 1, 2])
    >>> selection.ridge, selection.errors.shape
    (0.0, (2, 3))
    """

    __module__ = "steepest"  # the address in a pickle

    model: Model
    grid: Grid
    errors: Array
    best: int
    path: Array
    deviations: Array
    choose: Rule = "best"

    @property
    def least(self) -> int:
        return self.best if self.choose == "best" else self.grid.best(self.errors.mean(axis=1), 0)

    @property
    def n_dropped(self) -> int:
        return self.model.n_dropped

    @property
    def degree(self) -> int:
        return int(self._chosen("degree"))

    @property
    def ridge(self) -> float:
        return self._chosen("ridge")

    @property
    def lasso(self) -> float:
        return self._chosen("lasso")

    def _chosen(self, name: str) -> float:
        return self._value(name, self.best)

    def _value(self, name: str, candidate: int) -> float:
        axis = Grid._fields.index(name)
        return float(self.grid[axis][np.unravel_index(candidate, self.grid.shape)[axis]])

    def table(self) -> Table:
        """Get a row for each candidate.

        Returns
        -------
        Table
            Its columns are degree, ridge and lasso; error, the mean over the folds; and stderr,
            the standard error of that mean, or NaN if there was only one split.

        Examples
        --------
        >>> import steepest
        >>> x, y = [0, 1, 2, 3, 4, 5], [1, 2, 6, 7, 8, 12]
        >>> table = steepest.cross_validate(x, y, ridge=[0, 10], folds=3).table()
        >>> list(table), table["ridge"]
        (['degree', 'ridge', 'lasso', 'error', 'stderr'], array([ 0., 10.]))
        """
        error, stderr = self.errors.mean(axis=1), standard_errors(self.errors)
        columns = self.grid.combinations()._asdict() | {"error": error, "stderr": stderr}
        return Table(columns, self._edges())

    def _edges(self) -> list[str]:
        """A note for each choice beyond which there may be a better one."""
        notes, least = [], self.least
        which = "chosen" if least == self.best else "best"
        for name, values in self.grid._asdict().items():
            low, high, best = values.min(), values.max(), self._value(name, least)
            if low == high:
                continue
            if name == "lasso" and self.lasso == high and not self.model.coef.any():
                notes.append("The chosen lasso leaves no feature: none was seen to predict y.")
            elif best == high or (best == low and low > (name == "degree")):
                end, beyond = ("largest", "larger") if best == high else ("smallest", "smaller")
                notes.append(
                    f"The {which} {name} is the {end} that was tried, so a {beyond} one may be "
                    "better."
                )
        return notes

    def _shown(self, error: Array) -> Numbers:
        """Of many candidates, the best for each of some values of the first list that varies."""
        if len(error) <= _MOST_SHOWN:
            return np.arange(len(error))
        groups = error.reshape(next(size for size in self.grid.shape if size > 1), -1)
        count, size = groups.shape
        best = np.arange(count) * size + groups.argmin(axis=1)
        spaced = np.linspace(0, count - 1, _MOST_SHOWN).round().astype(int)
        return np.union1d(best[spaced[spaced != self.best // size]], [self.best, self.least])

    def _report(self) -> Report:
        table, (count, folds) = self.table(), self.errors.shape
        names = [n for n, values in self.grid._asdict().items() if values.max() > (n == "degree")]
        choice = ", ".join(f"{name} {self._chosen(name):.5g}" for name in names or ["degree"])
        error, stderr = (show_figure(table[name][self.best]) for name in ("error", "stderr"))
        opening = f"Cross-validation in {counted(folds, 'fold')} of "
        opening += counted(self.model.n_rows, "row")
        opening += f" chose {choice} from {count:,} candidates." if count > 1 else f", at {choice}."
        opening += f" The mean squared error on held-out rows is {error}"
        opening += f" ± {stderr}." if folds > 1 else "."
        if self.choose == "1se" and count > 1:
            least = show_figure(table["error"][self.least])
            opening += f" The choice is the simplest within one standard error of {least}."
        if self.n_dropped:
            opening += f" It dropped {counted(self.n_dropped, 'row')} with a missing value."
        if self.lasso:
            kept = np.atleast_2d(self.model.coef).any(axis=0)
            opening += f" The model keeps {kept.sum():,} of {counted(kept.size, 'feature')}."
        if count == 1:
            return Report([opening])
        shown = self._shown(table["error"])
        marks = np.where(shown == self.least, "least", "")
        columns = {"": np.where(shown == self.best, "chosen", marks)}
        columns |= {name: table[name][shown] for name in (*names, "error", "stderr")}
        more = [f"table() has all {count:,} candidates."] if len(shown) < count else []
        return Report([opening, *Table(columns, [*more, *table.notes])._report().parts])

    def __repr__(self) -> str:
        return repr(self._report())

    def _repr_html_(self) -> str:
        return self._report()._repr_html_()

    if not TYPE_CHECKING:  # or type checkers would accept any name

        def __getattr__(self, name: str) -> Any:
            return missing_attribute(self, name, Model, "selection.model")

    def __getstate__(self) -> dict[str, Any]:
        return SELECTION.pack(self) | {"model": self.model}

    def __setstate__(self, state: dict[str, Any]) -> None:
        parts = SELECTION.unpack(state)
        vars(self).update(parts[""], model=state["model"], grid=Grid(**parts["grid"]))
