"""Time steepest beside its peers, and print each ratio beside its target.

The exit status is 1 if a call fails or answers differ. A missed target is only reported.
"""

import argparse
import sys
from collections import defaultdict
from fnmatch import fnmatch
from itertools import groupby, product
from pathlib import Path

from bench import machine, options, peers, report, runner
from bench.cases import CASES, ONEDAL, Case
from bench.data import FRAMES, INPUTS, SHAPES, Problem, Spec, dimensions

QUICK = ("tiny", "small", "tall", "cubic")


def parse() -> argparse.Namespace:
    names = ", ".join(case.name for case in CASES)
    parser = argparse.ArgumentParser("python -m bench", description=__doc__, epilog=names)
    add = parser.add_argument
    add("cases", nargs="*", help="names from the list below, or patterns such as 'fit*'")
    add("--shape", nargs="+", help=f"MxN, or {', '.join(SHAPES)}")
    add("--order", nargs="+", choices=["C", "F"], help="row-major, column-major (default: both)")
    add("--input", nargs="+", choices=INPUTS, help="default: float64, and pandas for the classes")
    add("--weighted", action="store_true", help="give the fits sample weights")
    add("--targets", type=int, default=1, help="columns of y in the fits")
    add("--after-matmul", action="store_true", help="call straight after a numpy matrix product")
    add("--fast", action="store_true", help="leave out peers that take seconds, and the probes")
    add("--quick", action="store_true", help="--fast, one round, row-major, four shapes")
    add("--rounds", type=int, help="samples per contender (default: 3)")
    add("--json", type=Path, metavar="FILE", help="also write the results here")
    args = options.parse(parser)
    for pattern in args.cases:
        if not any(fnmatch(case.name, pattern) for case in CASES):
            parser.error(f"no case matches {pattern!r}; there are {names}")
    try:
        for shape in args.shape or ():
            dimensions(shape)
    except ValueError as error:
        parser.error(str(error))
    args.fast |= args.quick
    args.rounds = args.rounds or (1 if args.quick else 3)
    return args


def specs(case: Case, args: argparse.Namespace) -> list[Spec]:
    """List the problems to run a case on: those asked for, else those with a target."""
    shapes = args.shape or [s for s in case.shapes or ["tall"] if s in QUICK or not args.quick]
    orders = args.order or (["C"] if args.quick else ["C", "F"])
    with_frames = case.frames and not (args.order or args.quick)
    inputs = args.input or ["float64", "pandas"][: 1 + with_frames]
    weighted, targets = (args.weighted, args.targets) if case.general else (False, 1)
    found = [
        Spec(shape, "F" if kind in FRAMES else order, kind, weighted, targets, args.after_matmul)
        for shape, kind, order in product(shapes, inputs, orders)
    ]
    if case.name == "import":  # it has no data
        return [Spec("tiny")] if args.cases or not args.shape else []
    if case.name == "step" and not (args.cases or args.shape or args.input):
        found.append(Spec("tall", orders[0], after_matmul=True))
    return [spec for spec in dict.fromkeys(found) if case.takes(spec)]


def main() -> int:
    args = parse()
    plan: dict[Spec, list[Case]] = defaultdict(list)
    for case in CASES:
        if any(fnmatch(case.name, p) for p in args.cases) if args.cases else case.shapes:
            for spec in specs(case, args):
                plan[spec].append(case)
    if not plan:
        sys.exit("None of these cases runs on these shapes.")

    facts = machine.describe() | ({} if args.fast else machine.limits())
    if any(ONEDAL in case.targets(spec) for spec in plan for case in plan[spec]):
        facts["oneDAL"] = peers.start_onedal()
    report.facts(facts)
    report.header(*report.COLUMNS)
    results = []
    for spec, cases in plan.items():
        problem = Problem(spec)
        for _, family in groupby(cases, lambda case: case.family):
            for result in runner.run(list(family), problem, args.rounds, args.fast):
                report.result(result)
                results.append(result)
            report.save(args.json, facts, results)
    report.summary(results)
    return any(result.fault for result in results)


if __name__ == "__main__":
    sys.exit(main())
