"""A spline in one column, beside our fit of as many plain columns."""

import steepest
from bench.case import Call, Case, Yardstick
from bench.data import PLAIN, Problem, Spec

SPEC = Spec(1_000_000, 8, "pandas", **PLAIN)


def _case(kind: str) -> Case:
    def spline(p: Problem) -> Call:
        table = p.X.assign(y=p.y)
        formula = f"y ~ {kind}({table.columns[0]}, df={p.spec.features})"
        return Call(lambda: steepest.fit(formula, table), lambda model: model.coef)

    def plain(p: Problem) -> Call:
        table = p.X.assign(y=p.y)
        return Call(lambda: steepest.fit("y ~ .", table))

    return Case(f"spline.{kind}", SPEC, spline, [Yardstick("plain columns", plain, within=3)])


CASES = [_case("bs"), _case("ns")]
