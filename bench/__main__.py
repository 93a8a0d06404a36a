"""Time steepest beside its peers.

The exit status is 1 if a call of ours fails, or if no peer gives its answer. A missed target is
only reported.
"""

import argparse
import ast
import sys
from contextlib import closing, suppress
from dataclasses import fields, replace
from itertools import islice
from pathlib import Path
from typing import Any

from bench import cases, cores, machine, report
from bench.cases.sweep import numbers_of
from bench.data import Spec
from bench.measure import Method
from bench.worker import Worker

SWEEP = Method(pause=0.1, sample=0.02, race_all=False, slow=0.4, seconds=2)
QUICK = {"rounds": 1, "pause": 0, "sample": 0.01}


def setting(text: str) -> tuple[str, Any]:
    name, _, value = text.partition("=")
    known = [field.name for field in fields(Spec)]
    if name not in known:
        raise argparse.ArgumentTypeError(f"{name!r} is none of {', '.join(known)}")
    with suppress(ValueError, SyntaxError):
        return name, ast.literal_eval(value)
    return name, value


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("it must be at least 1")
    return int(text)


def parser() -> argparse.ArgumentParser:
    changes = {"type": setting, "nargs": "+", "default": [], "help": "change the data: rows=300"}
    timing = argparse.ArgumentParser(add_help=False)
    add = timing.add_argument
    add("--quick", action="store_true", help="one short round with no pauses")
    add("--rounds", type=positive, help="samples for each contender (default: 3)")
    add("--seconds", type=positive, help="the limit for one call (default: 60, and 2 in a sweep)")
    add("--gigabytes", type=positive, help="the limit for memory, on Linux (default: 12)")
    add("--threads", type=positive, help="threads for every contender (default: all)")
    add("--isa", choices=["avx2"], help="cap every contender's instruction set")
    add("--set", **changes)
    add("--json", type=Path, metavar="FILE", help="write the results here")

    main = argparse.ArgumentParser("python -m bench", description=__doc__)
    command = main.add_subparsers(dest="command", required=True).add_parser
    patterns = {"nargs": "*", "default": ["*"], "help": "names, or patterns such as 'fit.*'"}
    command("list", help="list named cases").add_argument("cases", **patterns)
    command("run", parents=[timing], help="time named cases").add_argument("cases", **patterns)
    sweep = command("sweep", parents=[timing], help="time cases of random structure")
    sweep.add_argument("--seed", type=int, default=0)
    sweep.add_argument("--count", type=positive, default=200)
    sweep.add_argument("--first", type=int, default=0, help="the first case's number")
    sweep.add_argument("--calls", nargs="+", default=["*"], help="draw only these: '*Scaler' fit")
    use = command("cores", help="measure how much of our call runs on one thread")
    use.add_argument("cases", **patterns)
    use.add_argument("--rounds", type=positive, default=5)
    use.add_argument("--set", **changes)
    show = command("show", help="print the table of a results file")
    show.add_argument("results", type=Path)
    show.add_argument("--chart", type=Path, metavar="FILE", help="draw it, as .svg or .png")
    command("accuracy", help="count the correct digits on NIST's least-squares sets")
    return main


def run(names: list[str], method: Method, args: argparse.Namespace) -> bool:
    """Time these cases, printing each as it ends, and say whether any had a fault."""
    method = replace(method, **QUICK) if args.quick else method
    asked = {name: getattr(args, name) for name in ("rounds", "seconds", "gigabytes")}
    method = replace(method, **{name: value for name, value in asked.items() if value})
    machine.level_the_field(args.threads, args.isa)
    changes, results = dict(args.set), []
    with closing(Worker(method)) as worker:
        facts = worker.describe(probe=args.command == "run" and not args.quick)
        report.facts(facts)
        report.header(*report.COLUMNS)
        for name in names:
            case = cases.named(name, changes)
            ours, *peers = worker.run(name, changes)
            results.append(report.Result(case.name, str(case.data), case.target, ours, peers))
            report.line(results[-1])
            if args.json:
                report.save(args.json, facts, results)
    report.spread(results)
    return any(result.ours.failure or result.disputed for result in results)


def main() -> int:
    args = parser().parse_args()
    match args.command:
        case "list":
            for case in map(cases.named, cases.matching(args.cases)):
                print(f"{case.name:32} {case.data}")
        case "run":
            return run(cases.matching(args.cases), Method(), args)
        case "sweep":
            numbers = islice(numbers_of(args.calls, args.seed, args.first), args.count)
            return run([f"sweep.{args.seed}.{number}" for number in numbers], SWEEP, args)
        case "cores":
            named = (cases.named(name, dict(args.set)) for name in cases.matching(args.cases))
            cores.table(named, args.rounds)
        case "show":
            facts, results = report.load(args.results)
            report.facts(facts)
            report.table(results)
            report.spread(results)
            if args.chart:
                from bench import chart

                chart.draw(facts, results, args.chart)
        case "accuracy":
            from bench import accuracy

            accuracy.main()
    return 0


if __name__ == "__main__":
    sys.exit(main())
