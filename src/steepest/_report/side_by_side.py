"""Several models in one table: coefficients over their errors, and what each model is below."""

from collections.abc import Iterator, Sequence
from itertools import compress
from typing import NamedTuple

from steepest._fitted.fitted import Fitted
from steepest._fitted.robust import Robust
from steepest._fitted.term_tests import INTERCEPT
from steepest._report.descriptions import Targets, describe_penalties, describe_weights
from steepest._report.table import Table, counted, show_cell, show_figure, show_share

_MOST_COLUMNS = 100  # far more than any page holds


class _ModelColumn(NamedTuple):
    """One target of one model."""

    fitted: Fitted
    target: int

    def estimates(self) -> dict[str | None, tuple[str, str]]:
        """Each feature's coefficient and its error. None stands for the intercept."""
        fit = self.fitted.inference
        names = [*self.fitted.design.feature_names, None]
        coef, stderr = fit.theta[self.target].tolist(), fit.stderr[self.target].tolist()
        cells = {
            names[j]: (show_cell(coef[j], show_figure), f"({show_cell(stderr[j], show_figure)})")
            for j in range(fit.features + fit.intercept)
        }
        if (dropped := fit.solution.dropped_features) is not None:
            cells |= dict.fromkeys(compress(names, dropped), ("dropped", ""))
        return cells

    def facts(self) -> dict[str, str]:
        """Those that do not apply to this model are empty."""
        fitted, fit, target = self.fitted, self.fitted.inference, self.target
        within = show_cell(fit.within_r2[target], show_share) if fit.absorbed else ""
        return {
            "target": Targets.of(fitted).names[target],
            "rows": f"{fitted.solution.rows:,}",
            "R-squared": show_cell(fit.r2[target], show_share),
            "within R-squared": within,
            "absorbed": ", ".join(fit.absorbed.names) if fit.absorbed else "",
            "weights": describe_weights(fitted),
            "penalty": ", ".join(describe_penalties(fit)),
            "errors": "none" if fit.why_no_stderr else _kind_of_errors(fitted.robust),
            "clusters": ", ".join(_clusters(fitted.robust)),
        }


def _kind_of_errors(robust: Robust | None) -> str:
    if robust is None:
        return "classical"
    if robust.lags is not None:
        return f"Newey-West, {counted(robust.lags, 'lag')}"
    return "clustered" if robust.clusters else robust.kind


def _clusters(robust: Robust | None) -> list[str]:
    """Each way's name, if the model knows it, and its number of clusters."""
    if robust is None or robust.clusters is None:
        return []
    if robust.cluster_names is None:
        return [f"{count:,}" for count in robust.clusters]
    ways = zip(robust.cluster_names, robust.clusters, strict=True)
    return [f"{name} ({count:,})" for name, count in ways]


def side_by_side(models: Sequence[Fitted]) -> Table:
    if (count := sum(len(fitted.solution.theta) for fitted in models)) > _MOST_COLUMNS:
        raise ValueError(
            f"tabulate makes a column for each target of each model, up to {_MOST_COLUMNS}, but "
            f"these have {count:,}. A model's table() lists any number of targets"
        )
    columns = [
        _ModelColumn(fitted, j) for fitted in models for j in range(len(fitted.solution.theta))
    ]
    header = ["feature", *(f"({number})" for number in range(1, count + 1))]
    rows = [*_estimate_rows(columns), [""] * len(header), *_fact_rows(columns)]
    cells = dict(zip(header, zip(*rows, strict=True), strict=True))
    return Table(cells, _notes(columns), in_full=True)


def _estimate_rows(columns: Sequence[_ModelColumn]) -> Iterator[list[str]]:
    """The intercept is first, and the features follow in the order of their first appearance."""
    estimates = [column.estimates() for column in columns]
    names = dict.fromkeys(name for each in estimates for name in each)
    for name in sorted(names, key=lambda name: name is not None):
        coef, stderr = zip(*(each.get(name, ("", "")) for each in estimates), strict=True)
        yield [INTERCEPT if name is None else name, *coef]
        yield ["", *stderr]


def _fact_rows(columns: Sequence[_ModelColumn]) -> Iterator[list[str]]:
    facts = [column.facts() for column in columns]
    for label in facts[0]:
        if any(cells := [each[label] for each in facts]):
            yield [label, *cells]


def _notes(columns: Sequence[_ModelColumn]) -> list[str]:
    concerned: dict[str, list[str]] = {}
    for number, column in enumerate(columns, 1):
        for caveat in _caveats(column.fitted):
            concerned.setdefault(caveat, []).append(f"({number})")
    caveats = (f"In {', '.join(numbers)}, {caveat}." for caveat, numbers in concerned.items())
    return ["Standard errors are in parentheses.", *caveats]


def _caveats(fitted: Fitted) -> Iterator[str]:
    """What would mislead a reader who compares the columns."""
    fit = fitted.inference
    if not fitted.solution.converged:
        yield "the fit did not converge"
    if fit.why_no_stderr:
        yield f"standard errors are undefined: {fit.why_no_stderr}"
    if fit.is_clipped:
        yield "the two-way covariance had negative eigenvalues, which were set to zero"
    if fit.solution.dropped_features is not None:
        yield "redundant features were dropped"
    elif fit.redundant.any():
        yield "features are redundant, so the data do not determine their coefficients"
    if not (fit.absorbed or fit.has_constant):
        yield "R-squared is taken about zero, since there is no intercept"
