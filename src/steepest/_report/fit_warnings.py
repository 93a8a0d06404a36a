"""What a fit warns of: features that depend on each other, and iterations that fall short."""

from collections.abc import Iterable, Sequence

from steepest._errors import ConvergenceWarning, RankWarning, warn
from steepest._fitted.fitted import Fitted
from steepest._inputs.terms import listing
from steepest._solvers.iterative.by_steps import IterationSettings
from steepest._solvers.result import Dependence, Solution


def warn_unless_converged(solution: Solution, iteration: IterationSettings) -> None:
    if solution.converged:
        return
    if solution.stalled:
        why = (
            ": some features so nearly depend on each other that rounding hides the minimum; use "
            "method='exact', or more ridge"
        )
    else:
        better = "method='cg' or 'exact'" if iteration.method == "descent" else "method='exact'"
        why = (
            f" in {iteration.max_iter:,} steps; raise max_iter, or use {better}, which correlated "
            "features slow less"
        )
    warn(f"{iteration.method} did not converge{why}", ConvergenceWarning)


def warn_of_dependence(fitted: Fitted) -> None:
    found = fitted.solution.dependence
    if found is None or fitted.penalty.ridge or fitted.penalty.lasso:
        return
    names, rows = fitted.design.feature_names, fitted.solution.rows
    is_wide = len(names) > rows
    if is_wide:
        causes = [f"there are more features ({len(names):,}) than rows ({rows:,})"]
    else:
        causes = _causes(fitted, found)
    if causes and not fitted.penalty.drop:
        warn(
            f"redundant features: {'; '.join(causes)}. The rank is {fitted.rank} of {len(names)}, "
            "and coef is the minimum-norm answer; try redundant='drop'",
            RankWarning,
        )
    if found.near and not is_wide:
        warn(
            f"{listing([names[j] for j in found.near], most=6)} nearly depend on each other; they "
            "are kept, but their coefficients are very sensitive to the data",
            RankWarning,
        )


def _causes(fitted: Fitted, found: Dependence) -> list[str]:
    names = fitted.design.feature_names

    def named(columns: Sequence[int]) -> str:
        return listing([names[j] for j in columns], most=6)

    notes = []
    # Only in the shifted basis need a higher term be constant: (x - 1/2)² is, for a binary x.
    terms = fitted.design.terms
    higher = [j for j in found.constant if terms and sum(e for _, e in terms[j]) > 1]
    constant = sorted(set(found.constant) - set(higher))
    if fitted.effects is not None and found.constant:
        verb = "is" if len(found.constant) == 1 else "are"
        notes.append(f"{named(found.constant)} {verb} explained by the absorbed categories")
        constant = higher = []
    if constant:
        notes.append(f"{named(constant)} {'is' if len(constant) == 1 else 'are'} constant")
    if higher:
        verb = "adds" if len(higher) == 1 else "add"
        notes.append(f"{named(higher)} {verb} nothing to the lower terms")
    groups = _merged(found.groups)
    notes += [f"{named(group)} depend on each other" for group in groups[:3]]
    if len(groups) > 3:
        notes.append(f"there are {len(groups):,} such groups")
    return notes


def _merged(groups: Iterable[Sequence[int]]) -> list[list[int]]:
    """The groups, with those that share a column joined."""
    merged: list[set[int]] = []
    for group in map(set, groups):
        apart = [other for other in merged if other.isdisjoint(group)]
        overlapping = [other for other in merged if not other.isdisjoint(group)]
        merged = [*apart, group.union(*overlapping)]
    return sorted(map(sorted, merged))
