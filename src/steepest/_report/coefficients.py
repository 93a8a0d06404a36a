"""A model's statistics laid out for reading, as a table and as a summary."""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Self

import numpy as np

from steepest._backend import Numbers
from steepest._fitted.fitted import Fitted
from steepest._fitted.term_tests import INTERCEPT
from steepest._inference.inference import CLIPPED_NOTE, Inference
from steepest._inputs.terms import listing
from steepest._io.result_fields import COEFFICIENT_TABLE
from steepest._report.descriptions import (
    Targets,
    describe_penalties,
    describe_weights,
    targets_shown,
)
from steepest._report.table import (
    CellGrid,
    Report,
    counted,
    show_cell,
    show_figure,
    show_probability,
    show_ratio,
    show_share,
)

_METHODS = {"descent": "gradient descent", "cg": "conjugate gradients"}
# By whether there is a ridge, and a lasso.
_PENALISED = {
    (True, False): "Ridge regression",
    (False, True): "Lasso",
    (True, True): "Elastic net",
}


class CoefficientTable(dict[str, Numbers]):
    """Columns by name, with a row for each coefficient of each target."""

    __module__ = "steepest"  # the address in a pickle

    _level: float
    _kind: str | None
    _notes: Sequence[str]

    def __getstate__(self) -> object:
        return COEFFICIENT_TABLE.pack(self)

    def __setstate__(self, state: object) -> None:
        vars(self).update(COEFFICIENT_TABLE.unpack(state)[""])

    @classmethod
    def of(cls, fitted: Fitted, level: float, first: int | None = None) -> Self:
        """Of all the targets, or of the `first` so many."""
        fit, names, targets = fitted.inference, fitted.design.feature_names, Targets.of(fitted)
        kind = fitted.robust.kind if fitted.robust else None
        order = [-1] * fit.intercept + list(range(len(names)))
        lower, upper = np.moveaxis(fit.conf_int(level), -1, 0)
        columns = {
            "feature": np.array([*names, INTERCEPT]),
            "coef": fit.theta,
            "stderr": fit.stderr,
            "t": fit.tvalues,
            "p": fit.pvalues,
            "lower": lower,
            "upper": upper,
            "vif": np.append(fit.vif, np.nan),
        }
        if (dropped := fitted.solution.dropped_features) is not None:
            columns["dropped"] = np.append(dropped, False)
        columns = {name: np.atleast_2d(each)[:first, order] for name, each in columns.items()}
        table = cls(targets.stack(columns, first))
        table._level, table._kind, table._notes = level, kind, list(_notes(fit, names))
        return table

    def _rows_by_target(self, labels: Sequence[object]) -> list[tuple[object, Numbers]]:
        rows = np.arange(len(self["feature"])).reshape(len(labels), -1)
        return list(zip(labels, rows, strict=True))

    def _grid(self, rows: Numbers, defined: Collection[str]) -> CellGrid:
        tail = 50 * (1 - self._level)
        layout: dict[str, tuple[str, Callable[[float], str]]] = {
            "coef": ("coef", show_figure),
            "stderr": (f"{self._kind or 'std'} error", show_figure),
            "t": ("t", show_ratio),
            "p": ("p", show_probability),
            "lower": (f"{tail:g}%", show_figure),
            "upper": (f"{100 - tail:.10g}%", show_figure),
            "vif": ("VIF", show_ratio),
        }
        shown = {key: form for key, form in layout.items() if key in defined}
        header = ["", *(title for title, _ in shown.values())]
        names = self["feature"][rows].tolist()
        cells = {
            key: [show_cell(value, form) for value in self[key][rows].tolist()]
            for key, (_, form) in shown.items()
        }
        if "vif" in cells and names[:1] == [INTERCEPT]:
            cells["vif"][0] = ""
        if "dropped" in self:
            for at in np.flatnonzero(self["dropped"][rows]):
                for key, column in cells.items():
                    column[at] = "dropped" if key == "coef" else ""
        return CellGrid(header, list(zip(names, *cells.values(), strict=True)))

    def _layout(
        self,
        groups: Sequence[tuple[object, Numbers]],
        above: Sequence[CellGrid] = (),
        sparse: bool = False,
    ) -> Iterator[str | CellGrid]:
        """The rows of some targets, each below its grid in `above`. If `sparse`, less the zeros."""
        numbers = {key: values for key, values in self.items() if values.dtype.kind == "f"}
        defined = [key for key, values in numbers.items() if not np.isnan(values).all()]
        for at, (label, rows) in enumerate(groups):
            if "target" in self:
                yield f"Target {label}"
            yield from above[at : at + 1]
            zero = (self["coef"][rows] == 0) & (self["feature"][rows] != INTERCEPT) & sparse
            if not zero.all():
                yield self._grid(rows[~zero], defined)
            if count := int(zero.sum()):
                yield f"Not listed: {counted(count, 'feature')} whose coefficient is zero."

    def _report(self, in_full: bool = False) -> Report:
        if not len(self["feature"]):
            return Report(self._notes)
        labels = dict.fromkeys(self["target"].tolist()) if "target" in self else [None]
        groups = self._rows_by_target(list(labels))
        shown = len(groups) if in_full else targets_shown(len(groups))
        more = _more_targets(shown, len(groups), "The table's columns hold")
        return Report([*self._layout(groups[:shown]), *more, *self._notes])

    def to_markdown(self) -> str:
        """Write all the rows in Markdown, as `Table.to_markdown` does."""
        return self._report(in_full=True).to_markdown()

    def to_latex(self) -> str:
        """Write all the rows in LaTeX, as `Table.to_latex` does."""
        return self._report(in_full=True).to_latex()

    def __repr__(self) -> str:
        return repr(self._report())

    def _repr_html_(self) -> str:
        return self._report()._repr_html_()


def summarize(fitted: Fitted, level: float) -> Report:
    """The table of coefficients below the statistics of the whole fit."""
    fit = fitted.inference
    shown = targets_shown(fit.targets)
    table = CoefficientTable.of(fitted, level, shown)
    groups = table._rows_by_target(Targets.of(fitted).labels[:shown])
    return Report(
        [
            _title(fit, fitted.dropped),
            *_specification(fitted),
            *table._layout(groups, _overall(fit, shown), sparse=bool(fit.lasso)),
            *_more_targets(shown, fit.targets, "table() has"),
            *table._notes,
            *robust_notes(fitted),
            *_overall_notes(fit),
        ]
    )


def _more_targets(shown: int, count: int, where: str) -> list[str]:
    return [f"These are the first {shown} targets. {where} all {count:,}."] if shown < count else []


def _specification(fitted: Fitted) -> Iterator[str]:
    """What was asked for, as far as the model knows it."""
    design, robust = fitted.design, fitted.robust
    if design.formula:
        yield f"Formula: {' '.join(design.formula.text.split())}"  # it may span lines
    elif fitted.one_target and design.target_names and design.target_names[0]:
        yield f"Target {design.target_names[0]}"
    if weights := describe_weights(fitted):
        yield f"Weights: {weights}"
    if robust and robust.cluster_names:
        yield f"Clusters: {' and '.join(robust.cluster_names)}"


def _title(fit: Inference, dropped: int) -> str:
    found = fit.solution
    title = "Bounded least squares" if fit.is_constrained else "Least squares"
    if penalties := describe_penalties(fit):
        title = f"{_PENALISED[bool(fit.ridge), bool(fit.lasso)]} ({', '.join(penalties)})"
    if found.solver in _METHODS:
        title += f" by {_METHODS[found.solver]}{'' if found.converged else ', not converged,'}"
    title += f" on {counted(found.rows, 'row')}"
    if dropped:
        title += f" ({counted(dropped, 'incomplete row')} left out)"
    title += f" and {counted(fit.features, 'feature')}"
    if not fit.is_constrained and found.rank not in (None, fit.features):
        title += f" of rank {found.rank:,}"
    if fit.absorbed:
        levels = (counted(count, "level") for count in fit.absorbed.counts)
        each = (f"{name} ({n})" for name, n in zip(fit.absorbed.names, levels, strict=True))
        return f"{title}, absorbing {', '.join(each)}"
    return title if fit.intercept else f"{title}, with no intercept"


def _overall(fit: Inference, first: int) -> list[CellGrid]:
    """The statistics of the whole fit, for each of the first targets."""
    df = fit.df_tests
    rows = [
        ("R-squared", fit.r2, show_share),
        ("adjusted R-squared", fit.adjusted_r2, show_share),
        *([("within R-squared", fit.within_r2, show_share)] if fit.absorbed else []),
        ("residual std error", fit.unit_sigma, show_figure),
        (f"F({fit.df_model}, {round(df, 1)})" if df else "F", fit.fvalue, show_ratio),
        ("p of F", fit.f_pvalue, show_probability),
    ]
    return [
        CellGrid((), [(label, show_cell(values[target], form)) for label, values, form in rows])
        for target in range(first)
    ]


def _notes(fit: Inference, names: Sequence[str]) -> Iterator[str]:
    """Why anything in the table is undefined."""
    if fit.why_no_stderr:
        what = "Standard errors, tests and intervals"
        what += ", and VIF," if fit.why_no_inverse else ""
        yield f"{what} are undefined: {fit.why_no_stderr}."
    elif fit.perfect.any():
        yield "Tests are undefined where the fit is perfect: the residuals are only rounding."
    elif (fit.stderr == 0).any():
        yield "Tests are undefined where the standard error is zero."
    if fit.is_clipped:
        yield CLIPPED_NOTE
    estimated = np.append(np.ones(fit.features, bool), fit.intercept) & ~fit.redundant
    if fit.clusters and not fit.has_lone_rows and np.isnan(fit.stderr[:, estimated]).any():
        yield "A clustered error is undefined where the clusters show no variation to measure."
    if fit.has_lone_rows:
        yield (
            "A row of leverage 1, such as a category's only member, shows nothing of its noise. "
            "Robust errors are undefined for the coefficients that rest on it."
        )
    redundant = [names[j] for j in np.flatnonzero(fit.redundant[:-1]).tolist()]
    if fit.solution.dropped_features is not None:
        yield (
            f"Dropped as redundant: {listing(redundant)}. The earlier features explain them, so "
            "their coefficients are 0, and the statistics are those of the model without them."
        )
    elif fit.redundant.any():
        yield (
            f"Redundant: {listing(redundant)}. "
            "Other coefficients would fit as well, so their statistics are undefined"
            f"{', as are those of the intercept' if fit.redundant[-1] else ''}."
        )


def robust_notes(fitted: Fitted) -> Iterator[str]:
    """What kind of errors the model has, unless they are the classical ones."""
    fit, robust = fitted.inference, fitted.robust
    if robust is None:
        return
    if fit.clusters:
        counts = " and by ".join(counted(count, "cluster") for count in fit.clusters)
        yield (
            f"Errors, tests and intervals are clustered, by {counts}, "
            f"with {counted(min(fit.clusters) - 1, 'degree')} of freedom."
        )
    elif robust.lags is not None:
        df = f", with {counted(fit.periods - 1, 'degree')} of freedom" if fit.periods else ""
        yield (
            "Errors, tests and intervals are robust to unequal noise, and to its correlation over "
            f"{counted(robust.lags, 'lag')} (Newey-West){df}."
        )
    else:
        yield f"Errors, tests and intervals are robust to unequal noise ({robust.kind})."


def _overall_notes(fit: Inference) -> Iterator[str]:
    if fit.absorbed:
        yield (
            "R-squared includes the absorbed effects. "
            "The within R-squared, F and VIF are of what they leave."
        )
    elif not fit.has_constant:
        yield "With no intercept, R-squared and VIF are taken about zero, not about the mean."
    elif not fit.intercept:
        yield "The features span a constant, so R-squared and F are taken about the mean."
    if fit.constant_target.any():
        yield "R-squared is undefined for a constant target."
    if fit.absorbed and np.isnan(fit.within_r2).any():
        yield "The within R-squared is undefined: the absorbed effects explain the whole target."
    if not fit.why_no_stderr and (np.isnan(fit.fvalue) & ~fit.perfect).any():
        if not fit.df_model:
            yield "F is undefined: no feature varies."
        elif fit.has_too_few_clusters:
            yield "F is undefined: it needs more clusters than the coefficients that it tests."
        elif fit.has_lone_rows:
            yield "F is undefined: it rests on a row of leverage 1."
        else:
            yield "F is undefined: the robust covariance is singular."
