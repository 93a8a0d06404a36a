"""A model's statistics laid out for reading, as text and as HTML."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Self

import numpy as np

from steepest._backend import Numbers
from steepest._fitted.fitted import Fitted
from steepest._fitted.term_tests import INTERCEPT
from steepest._inference.inference import CLIPPED_NOTE, Inference
from steepest._inputs.terms import listing
from steepest._io.result_fields import COEFFICIENT_TABLE
from steepest._report.descriptions import Targets, describe_penalties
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
    def of(cls, fitted: Fitted, level: float) -> Self:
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
        table = cls(targets.stack({name: each[..., order] for name, each in columns.items()}))
        table._level, table._kind, table._notes = level, kind, list(_notes(fit, names))
        return table

    def _grids(self) -> Iterator[tuple[int | str, CellGrid]]:
        """Each target, with its rows."""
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
        shown = {key: form for key, form in layout.items() if not np.isnan(self[key]).all()}
        header = ["", *(title for title, _ in shown.values())]
        targets = self.get("target", np.zeros(len(self["feature"]), int)).tolist()
        for target, group in itertools.groupby(range(len(targets)), targets.__getitem__):
            rows = list(group)
            names = self["feature"][rows].tolist()
            cells = {
                key: [show_cell(value, form) for value in self[key][rows].tolist()]
                for key, (_, form) in shown.items()
            }
            if "vif" in cells and names[0] == INTERCEPT:
                cells["vif"][0] = ""
            yield target, CellGrid(header, list(zip(names, *cells.values(), strict=True)))

    def _layout(self, above: Sequence[CellGrid] = ()) -> list[str | CellGrid]:
        """`above` is empty, or has a grid for each target."""
        parts: list[str | CellGrid] = []
        for at, (target, grid) in enumerate(self._grids()):
            title = [f"Target {target}"] if "target" in self else []
            parts += [*title, *above[at : at + 1], grid]
        return [*parts, *self._notes]

    def report(self, fitted: Fitted) -> Report:
        """This table below the statistics of the whole fit."""
        fit, dropped, names = fitted.inference, fitted.dropped, fitted.design.target_names
        lags = fitted.robust.lags if fitted.robust else None
        name = [f"Target {names[0]}"] if fitted.one_target and names and names[0] else []
        notes = [*robust_notes(fit, self._kind, lags), *_overall_notes(fit)]
        return Report([_title(fit, dropped), *name, *self._layout(_overall(fit)), *notes])

    def __repr__(self) -> str:
        return repr(Report(self._layout()))

    def _repr_html_(self) -> str:
        return Report(self._layout())._repr_html_()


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


def _overall(fit: Inference) -> list[CellGrid]:
    """The statistics of each target's whole fit."""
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
        for target in range(fit.targets)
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
    if fit.redundant.any():
        redundant = [names[j] for j in np.flatnonzero(fit.redundant[:-1]).tolist()]
        yield (
            f"Redundant: {listing(redundant)}. "
            "Other coefficients would fit as well, so their statistics are undefined"
            f"{', as are those of the intercept' if fit.redundant[-1] else ''}."
        )
    if not fit.why_no_inverse and (np.isnan(fit.vif) & ~fit.redundant[:-1]).any():
        yield "VIF is undefined for a power or product of a redundant feature."


def robust_notes(fit: Inference, kind: str | None, lags: int | None) -> Iterator[str]:
    """What kind of errors the model has, unless they are the classical ones."""
    if fit.clusters:
        counts = " and by ".join(counted(count, "cluster") for count in fit.clusters)
        yield (
            f"Errors, tests and intervals are clustered, by {counts}, "
            f"with {counted(min(fit.clusters) - 1, 'degree')} of freedom."
        )
    elif lags is not None:
        df = f", with {counted(fit.periods - 1, 'degree')} of freedom" if fit.periods else ""
        yield (
            "Errors, tests and intervals are robust to unequal noise, and to its correlation over "
            f"{counted(lags, 'lag')} (Newey-West){df}."
        )
    elif kind:
        yield f"Errors, tests and intervals are robust to unequal noise ({kind})."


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
